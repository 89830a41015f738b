"""The `kubernetes` job on a real API server, with only the rights that the chart gives.

No container runs on kwok's node, so a test writes a pod's log, and reports what a kubelet would of its end.
"""

import signal
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from streamer.errors import Interrupted
from streamer.runner.building import build_work
from streamer.runner.jobs import Cancelled, InvalidResult, JobFailed, TimedOut
from streamer.runner.kubernetes import attempts
from streamer.runner.kubernetes.manifests import job_name
from tests.deploy.cluster import Cluster
from tests.deploy.tools import CHART
from tests.runner.kubernetes_jobs import attempt_of, job_of, run_of
from tests.support.deployment import PATIENCE_SECONDS, wait_for

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(900)]  # The first run builds kwok.

NAMESPACES = ("data", "restricted", "rationed")
CPUS = 4


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.start()
        cluster.add_node(CPUS)
        for name in (*NAMESPACES[1:], "foreign"):
            cluster.kubectl("create", "namespace", name)
        cluster.kubectl("label", "namespace", "restricted", "pod-security.kubernetes.io/enforce=restricted")
        cluster.kubectl("create", "quota", "none", "--namespace=rationed", "--hard=pods=0")
        cluster.helm(
            *("install", "shop", CHART, "--set=ui.enabled=false,worker.replicas=0,apply.enabled=false"),
            "--set=apply.existingConfigMap=jobs,run.enabled=true,run.replicas=0,run.kubernetesJobs.enabled=true",
            f"--set=run.kubernetesJobs.namespaces={{{','.join(NAMESPACES)}}}",
        )
        token = cluster.kubectl("create", "token", "shop-streamer-run").strip()
        cluster.runner_config = cluster.write_config("runner", token)
        yield cluster


class Pod:
    """The only pod of a Job, once it has a node."""

    def __init__(self, cluster, job, phase="Running"):
        def found():
            pods = pods_of(cluster, job)
            return pods and pods[0]["spec"].get("nodeName") and pods[0]["status"]["phase"] == phase and pods

        (self.manifest,) = wait_for(found, f"the pod to be {phase}")
        self.name, self._cluster = self.manifest["metadata"]["name"], cluster
        self.path = f"/api/v1/namespaces/data/pods/{self.name}"
        self._log = cluster.folder / f"{self.name}.log"
        self._log.touch()
        first, *others = (each["name"] for each in self.manifest["spec"]["containers"])
        (silence := cluster.folder / "silence.log").touch()
        logs = [{"containers": [first], "logsFile": str(self._log)}, {"containers": others, "logsFile": str(silence)}]
        kind = {"apiVersion": "kwok.x-k8s.io/v1alpha1", "kind": "Logs", "metadata": {"name": self.name}}
        cluster.request("POST", "/apis/kwok.x-k8s.io/v1alpha1/namespaces/data/logs", kind | {"spec": {"logs": logs}})

    def print(self, *lines):
        with self._log.open("a") as file:
            file.writelines(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}000Z stdout F {line}\n" for line in lines)

    def report(self, phase, *states, **more):
        containers = zip(self.manifest["spec"]["containers"], states, strict=True)
        statuses = [{"name": each["name"], "image": each["image"], "state": state} for each, state in containers]
        status = {"phase": phase, "containerStatuses": statuses, **more}
        self._cluster.request("PATCH", f"{self.path}/status", {"status": status})

    def exit(self, code=0, **state):
        self.report("Failed" if code else "Succeeded", {"terminated": {"exitCode": code, **state}})

    def warn(self, reason, message):
        subject = {"kind": "Pod", "namespace": "data", "name": self.name, "uid": self.manifest["metadata"]["uid"]}
        event = {"metadata": {"name": f"{self.name}.f{uuid.uuid4().hex}"}, "involvedObject": subject, "type": "Warning"}
        event |= {"reason": reason, "message": message, "lastTimestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        self._cluster.request("POST", "/api/v1/namespaces/data/events", event)

    def stop_lingering(self):
        self._cluster.request("PATCH", self.path, {"metadata": {"labels": {"lingering": None}}})

    def is_being_deleted(self):
        return "deletionTimestamp" in self._cluster.request("GET", self.path)["metadata"]


def pods_of(cluster, job):
    return cluster.request("GET", f"/api/v1/pods?labelSelector=job-name={job}")["items"]


class Holder:
    """A runner that holds a run, and does its attempt on a thread."""

    def __init__(self, cluster, threads, job, run, cancelled, **settings):
        work = build_work(job, None, {"KUBECONFIG": str(cluster.runner_config), "STREAMER_PREFIX": "shop"})
        self.cancel = threading.Event()
        if cancelled:
            self.cancel.set()
        self.run, self._cluster = run, cluster
        self.attempt = attempt_of(run, is_cancelled=self.cancel.is_set, **settings)
        self.name = job_name("shop", run.run_id, self.attempt.number)
        self.outcome = threads.submit(work, self.attempt)

    def pod(self, phase="Running"):
        return Pod(self._cluster, self.name, phase)

    def job(self):
        found = self._cluster.request("GET", f"/apis/batch/v1/jobs?fieldSelector=metadata.name={self.name}")["items"]
        return found[0] if found else None

    def says(self, text):
        wait_for(lambda: text in self.attempt.output.text() or self.outcome.done(), f"the output to have {text!r}")
        assert text in self.attempt.output.text(), self.outcome.exception()

    def succeeds(self):
        self.outcome.result(PATIENCE_SECONDS)

    def raises(self, kind, match=None):
        with pytest.raises(kind, match=match) as raised:
            self.outcome.result(PATIENCE_SECONDS)
        return raised.value

    def stop(self):
        self.attempt.interrupt.set()
        self.raises(Interrupted)

    def has_left_nothing(self):
        return self.job() is None and not pods_of(self._cluster, self.name)


@pytest.fixture
def hold(cluster, monkeypatch):
    monkeypatch.setattr(attempts, "FAULT_SECONDS", 1)
    monkeypatch.setattr(attempts, "_USUAL_WAIT_SECONDS", 0.5)
    monkeypatch.setattr(attempts, "LONGEST_POLL_SECONDS", 0.3)
    holders = []
    with ThreadPoolExecutor(8) as threads:

        def hold(job=None, run=None, cancelled=False, **settings):
            holders.append(Holder(cluster, threads, job or job_of(), run or run_of(), cancelled, **settings))
            return holders[-1]

        yield hold
        for holder in holders:
            holder.attempt.interrupt.set()
            print(holder.attempt.output.text())


def test_a_pod_gets_the_run_and_gives_its_log_while_it_runs_and_its_result(hold):
    container = {
        "command": ["report"],
        "args": ["--day={{ partition_key }}", 7],
        "env": [{"name": "API_KEY", "value": 12345}],
    }
    holder = hold(job_of(container, keep_for="1h"))
    pod = holder.pod()
    (given,) = pod.manifest["spec"]["containers"]
    variables = {each["name"]: each.get("value") for each in given["env"]}
    assert (given["command"], given["args"]) == (["report"], ["--day=2024-03-01", "7"])
    assert (variables["STREAMER_RUN_ID"], variables["STREAMER_ATTEMPT"]) == (holder.run.run_id, "1")
    assert variables["STREAMER_RESULT"] == given["terminationMessagePath"]
    assert "volumes" not in pod.manifest["spec"]  # A token would be one.
    assert holder.job()["spec"]["ttlSecondsAfterFinished"] == 30 * 24 * 3600

    pod.print("logging in with 12345")
    holder.says("logging in with ***\n")
    pod.print(*(f"row {number}" for number in range(200)))
    pod.exit(message='{"extra": {"rows": 200}}\n')
    holder.succeeds()
    assert [result.extra for result in holder.attempt.results] == [{"rows": 200}]
    rows = [line for line in holder.attempt.output.text().splitlines() if line.startswith("row")]
    assert rows == [f"row {number}" for number in range(200)]
    assert 3600 <= holder.job()["spec"]["ttlSecondsAfterFinished"] < 3600 + PATIENCE_SECONDS


def test_a_failure_has_no_second_pod_and_the_next_attempt_has_a_job_of_its_own(hold, cluster):
    first = hold()
    pod = first.pod()
    pod.print("out of room")
    first.says("out of room")
    pod.exit(137, reason="OOMKilled")
    assert not first.raises(JobFailed, r"the container main exited with 137 \(OOMKilled\)").final
    assert first.attempt.output.last_line() == "out of room"

    second = hold(job_of(keep_for="1s"), first.run, number=2)
    second.pod().exit()
    second.succeeds()
    assert len(pods_of(cluster, first.name)) == 1
    wait_for(second.has_left_nothing, "Kubernetes to clean up")


@pytest.mark.parametrize(("message", "cause"), [("done", "is not JSON"), ("{}\n" * 1365 + "\n", "only 4,096 bytes")])
def test_a_result_that_is_wrong_or_cut_short_fails_for_good(hold, message, cause):
    holder = hold()
    holder.pod().exit(message=message)
    assert holder.raises(InvalidResult, cause).final


def test_the_next_holder_finds_the_job_running_and_a_later_one_finds_its_result(hold, cluster):
    first = hold()
    pod = first.pod()
    pod.print("begun")
    first.stop()
    second = hold(run=first.run)
    second.says("begun")
    second.stop()
    pod.exit(message='{"skipped": true}')
    third = hold(run=first.run)
    third.succeeds()
    assert [result.skipped for result in third.attempt.results] == [True]
    assert [each["metadata"]["name"] for each in pods_of(cluster, first.name)] == [pod.name]


def test_an_attempt_starts_only_once_the_job_that_an_earlier_one_left_is_gone(hold):
    first = hold(job_of(labels={"lingering": "yes"}))
    pod = first.pod()
    first.stop()
    third = hold(run=first.run, number=3)
    third.says(f"Waiting for Kubernetes to remove {first.name}")
    assert pod.is_being_deleted()
    assert third.job() is None
    pod.stop_lingering()
    third.pod().exit()
    third.succeeds()
    assert first.has_left_nothing()


def test_two_holders_at_once_make_one_pod(hold, cluster):
    run = run_of()
    holders = [hold(run=run) for _ in range(4)]
    holders[0].pod().exit()
    for holder in holders:
        holder.succeeds()
    assert len(pods_of(cluster, holders[0].name)) == 1


def test_a_success_whose_result_is_gone_is_not_taken_for_one_with_no_result(hold, cluster):
    first = hold()
    pod = first.pod()
    first.stop()
    pod.exit(message='{"skipped": true}')
    wait_for(lambda: first.job()["status"].get("completionTime"), "the Job to be complete")
    cluster.request("DELETE", pod.path)
    wait_for(lambda: not pods_of(cluster, first.name), "the pod to go")
    hold(run=first.run).raises(JobFailed, "removed before a runner could read its result")


def test_cancelling_deletes_the_job_and_ends_only_when_its_pod_is_gone(hold):
    first = hold(job_of(labels={"lingering": "yes"}))
    pod = first.pod()
    first.cancel.set()
    first.says(f"Waiting for Kubernetes to remove {pod.name}")
    assert pod.is_being_deleted()
    first.stop()

    second = hold(run=first.run, cancelled=True)
    second.says(f"Waiting for Kubernetes to remove {pod.name}")
    pod.stop_lingering()
    second.raises(Cancelled)
    assert second.has_left_nothing()


def test_a_run_that_was_cancelled_while_nobody_held_it_loses_its_job_and_gets_none(hold):
    first = hold()
    first.pod()
    first.stop()
    for _ in ("with a Job", "with none"):
        holder = hold(run=first.run, cancelled=True)
        holder.raises(Cancelled)
        assert holder.has_left_nothing()
    assert holder.attempt.output.text() == ""


def test_a_time_out_holds_with_no_runner_and_counts_from_the_start_of_the_job(hold):
    first = hold(job_of(labels={"lingering": "yes"}), timeout=5)
    pod = first.pod()
    first.stop()
    wait_for(pod.is_being_deleted, "Kubernetes to end the pod")
    second = hold(run=first.run, timeout=3600)
    second.says("Waiting for Kubernetes to remove")
    pod.stop_lingering()
    second.raises(TimedOut, "timed out after 5s")
    assert second.has_left_nothing()


def test_a_pod_that_is_evicted_has_failed_though_it_exits_with_0(hold, cluster):
    holder = hold(job_of(labels={"lingering": "yes"}))
    pod = holder.pod()
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
    cluster.request("POST", f"{pod.path}/eviction", eviction)
    pod.exit()
    holder.raises(JobFailed, "the pod was ended: EvictionByEvictionAPI")
    assert len(pods_of(cluster, holder.name)) == 1


def test_a_job_that_somebody_deletes_fails_once_its_pod_is_gone_and_is_not_made_again(hold, cluster):
    holder = hold(job_of(labels={"lingering": "yes"}))
    pod = holder.pod()
    holder.says("Following the Job")
    cluster.kubectl("delete", "job", holder.name)
    holder.says(f"Waiting for Kubernetes to remove {pod.name}")
    pod.stop_lingering()
    holder.raises(JobFailed, "was deleted")
    assert holder.has_left_nothing()


def test_a_container_that_fails_ends_those_beside_it(hold):
    containers = [{"name": name, "image": "jobs"} for name in ("main", "proxy")]
    holder = hold(job_of(pod={"containers": containers}))
    holder.pod().report("Running", {"terminated": {"exitCode": 3}}, {"running": {}})
    holder.raises(JobFailed, "the container main exited with 3")
    assert holder.has_left_nothing()


@pytest.mark.parametrize(
    ("waiting", "event", "cause"),
    [
        ({"reason": "ImagePullBackOff"}, ("Failed", 'Failed to pull image "jobs:1": not found'), "jobs:1.: not found"),
        ({"reason": "CreateContainerConfigError", "message": 'secret "db" not found'}, None, 'secret "db" not found'),
        ({"reason": "ContainerCreating"}, ("FailedMount", 'volume "v" : secret "db" not found'), "FailedMount"),
    ],
)
def test_a_pod_that_its_node_cannot_start_fails_with_the_reason(hold, waiting, event, cause):
    holder = hold(job_of(labels={"unstarted": "yes"}))
    pod = holder.pod("Pending")
    if event:
        pod.warn(*event)
    pod.report("Pending", {"waiting": waiting})
    holder.raises(JobFailed, f"the pod could not start: .*{cause}")
    assert holder.has_left_nothing()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"namespace": "restricted"}, "violates PodSecurity"),
        ({"namespace": "rationed"}, "exceeded quota: none"),
        ({"pod": {"serviceAccountName": "nobody"}}, 'serviceaccount "nobody" not found'),
        ({"pod": {"nodeSelector": {"pool": "none"}}, "start_timeout": "1s"}, "didn't match Pod's node affinity"),
        ({"container": {"resources": {"requests": {"cpu": CPUS + 1}}}, "start_timeout": "1s"}, "Insufficient cpu"),
        ({"namespace": "foreign"}, 'cannot get resource "jobs"'),
        ({"container": {"resources": {"limit": {"cpu": 1}}}}, "unknown field .*resources.limit"),
        ({"container": {"name": "Not_A_Name"}}, "Invalid value"),
    ],
)
def test_a_pod_that_the_cluster_will_not_have_fails_with_the_reason(hold, settings, cause):
    holder = hold(job_of(**settings))
    holder.raises(JobFailed, cause)
    assert holder.has_left_nothing()


def test_a_pod_waits_for_a_busy_node_past_its_start_timeout_and_says_so(hold):
    whole_node = {"resources": {"requests": {"cpu": CPUS}}}
    first = hold(job_of(whole_node))
    running = first.pod()
    second = hold(job_of(whole_node, start_timeout="1s"))
    second.says("The pod waits to start: Unschedulable: 0/1 nodes are available: 1 Insufficient cpu")
    hold(job_of(whole_node, start_timeout="1s"), timeout=3).raises(TimedOut, "had not started: .*Insufficient cpu")
    running.exit()
    second.pod().exit()
    second.succeeds()


@pytest.mark.parametrize("request_", ["get secrets", "create pods", "delete pods", "create pods --subresource=exec"])
def test_the_runner_may_do_no_more_than_it_needs(cluster, request_):
    account = "--as=system:serviceaccount:data:shop-streamer-run"
    assert cluster.kubectl("auth", "can-i", account, *request_.split(), succeeds=False).strip() == "no"


def job_definitions(cluster, deployment):
    """Returns the file, and the variables with which a command finds the cluster."""
    template = {"spec": {"containers": [{"name": "main", "image": "jobs", "args": ["{{ partition_key }}"]}]}}
    trigger = {"when": "orders", "partition_by": "identity", "outlets": ["report"]}
    job = {"kubernetes": {"template": template}}
    triggers = {"daily": trigger | {"job": job}, "next": {"when": "report"}}
    deployment.apply({"assets": ["orders", "report"], "triggers": triggers})
    return deployment.folder / "definitions.yaml", {"KUBECONFIG": str(cluster.runner_config)}


def jobs_of(cluster, deployment):
    found = cluster.request("GET", f"/apis/batch/v1/jobs?labelSelector=streamer/prefix={deployment.prefix}")
    return [each["metadata"]["name"] for each in found["items"]]


def test_a_job_outlives_a_runner_that_is_killed_and_one_that_is_stopped(cluster, deployment):
    file, env = job_definitions(cluster, deployment)
    deployment.worker()
    killed = deployment.spawn("run", file, "--lease=5s", env=env)
    deployment.publish("orders", partition_key="eu")
    (run,) = deployment.runs(1)
    pod = Pod(cluster, name := job_name(deployment.prefix, run.run_id, 1))
    pod.print("first half")
    wait_for(lambda: "first half" in deployment.cli("runs", "logs", run.run_id).stdout, "the live log", pause=0.5)
    killed.kill()

    stopped = deployment.spawn("run", file, "--grace=1s", env=env)
    wait_for(lambda: "daily [eu] | first half" in stopped.log.read_text(), "the next runner to find the Job")
    stopped.terminate()
    assert stopped.wait(PATIENCE_SECONDS) == 0
    pod.print("second half")
    pod.exit(message='{"extra": {"rows": 7}}')

    deployment.spawn("run", file, env=env)
    wait_for(
        lambda: deployment.json("runs", "list", "daily")[0]["status"] == "succeeded", "the run to succeed", pause=0.5
    )
    assert jobs_of(cluster, deployment) == [name]
    assert len(pods_of(cluster, name)) == 1
    (following,) = deployment.runs_of("next")
    assert [event.extra for event in following.events] == [{"rows": 7}]
    logs = deployment.cli("runs", "logs", run.run_id).stdout
    assert (logs.count("first half"), logs.count("second half")) == (1, 1), logs


def test_a_run_that_is_cancelled_with_no_runner_loses_its_job_to_the_next(cluster, deployment):
    file, env = job_definitions(cluster, deployment)
    deployment.worker()
    killed = deployment.spawn("run", file, "--lease=5s", env=env)
    deployment.publish("orders", partition_key="eu")
    (run,) = deployment.runs(1)
    Pod(cluster, name := job_name(deployment.prefix, run.run_id, 1))
    killed.kill()
    deployment.cli("runs", "cancel", run.run_id)
    deployment.spawn("run", file, env=env)
    wait_for(lambda: not jobs_of(cluster, deployment) and not pods_of(cluster, name), "the Job to be deleted")


def test_try_makes_a_job_that_publishes_nothing_and_deletes_it_on_ctrl_c(cluster, deployment):
    file, env = job_definitions(cluster, deployment)
    tried = deployment.spawn("try", file, "daily", "--partition=eu", env=env)
    (name,) = wait_for(lambda: jobs_of(cluster, deployment), "the Job")
    pod = Pod(cluster, name)
    assert {"name": "STREAMER_TRY_FILE", "value": "/dev/null"} in pod.manifest["spec"]["containers"][0]["env"]
    pod.print("trying")
    wait_for(lambda: "trying" in tried.log.read_text(), "its log")
    tried.send_signal(signal.SIGINT)
    assert tried.wait(PATIENCE_SECONDS) != 0
    assert not jobs_of(cluster, deployment)


def test_a_deploy_starts_new_runners_while_the_old_ones_have_an_hour_for_their_jobs(cluster):
    def runners():
        found = cluster.request("GET", "/api/v1/pods?labelSelector=app.kubernetes.io/component=run")["items"]
        return sorted(
            (each["status"]["phase"], each["metadata"].get("deletionGracePeriodSeconds", 0)) for each in found
        )

    upgrade = ("upgrade", "shop", CHART, "--reuse-values")
    cluster.helm(*upgrade, "--set=run.replicas=2,podLabels.lingering=yes,run.resources.requests.cpu=0")
    wait_for(lambda: runners() == [("Running", 0)] * 2, "the runners")
    cluster.helm(*upgrade, "--set=image.tag=next")
    wait_for(lambda: runners() == [("Running", 0)] * 2 + [("Running", 3660)] * 2, "new runners beside the old")


def test_an_outage_of_the_api_server_ends_nothing_and_loses_no_line(hold, cluster, monkeypatch):
    monkeypatch.setattr(attempts, "FAULT_SECONDS", 15)
    running, cancelled = hold(), hold()
    pod = running.pod()
    cancelled.pod()
    pod.print("before")
    running.says("before")
    cluster.kill_api_server()
    try:
        pod.print("meanwhile")
        new = hold()
        cancelled.cancel.set()
        for holder in (running, cancelled, new):
            holder.says("does not answer")
    finally:
        cluster.start_api_server()
    running.says("meanwhile")
    pod.exit()
    new.pod().exit()
    running.succeeds()
    new.succeeds()
    cancelled.raises(Cancelled)
    assert cancelled.has_left_nothing()
    assert [line for line in running.attempt.output.text().split("\n") if " " not in line] == [
        "before",
        "meanwhile",
        "",
    ]
