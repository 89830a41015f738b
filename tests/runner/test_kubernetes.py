"""The parts of the `kubernetes` job that need no cluster. tests/deploy/test_kubernetes_jobs.py has the rest."""

import json
import re
import sys
from pathlib import Path

import pytest

from streamer.definitions.jobs import read_job
from streamer.definitions.loading import load_definitions
from streamer.errors import DefinitionError, InputError
from streamer.runner.building import build_work
from streamer.runner.jobs import InvalidResult
from streamer.runner.kubernetes import diagnosis
from streamer.runner.kubernetes.diagnosis import Outlook
from streamer.runner.kubernetes.manifests import JobTemplate, job_name
from tests.runner.kubernetes_jobs import attempt_of, job_of, run_of

POD = {"spec": {"containers": [{"name": "main", "image": "jobs"}]}}


def expanded(text, variables):
    """As the kubelet does it."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda found: variables.get(found[1], found[0]) if found[1] else "$", text)


def as_started(container, key):
    """The words and variables that the program gets, in a pod that also has a secret."""
    job = JobTemplate(job_of(container).kubernetes, "shop").render(attempt_of(run_of(key)))
    (container,) = job["spec"]["template"]["spec"]["containers"]
    variables = {"PASSWORD": "hunter2"}
    for each in container["env"]:
        variables[each["name"]] = expanded(each["value"], variables)
    return [expanded(word, variables) for word in container.get("command", []) + container.get("args", [])], variables


def test_a_name_is_valid_for_any_run_and_is_shared_by_none():
    ids = ["a-1-1", "A-1-1", "a_1-1", "a.1-1", "-", "日報-1-1", f"{'x' * 99}a{'x' * 99}-1", f"{'x' * 99}b{'x' * 99}-1"]
    names = [job_name(prefix, id, attempt) for prefix in ("a.b", "a-b") for id in ids for attempt in (1, 11, 10**9)]
    assert all(re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name) for name in names)
    assert len(set(names)) == len(names)
    # A runner of a later version must find the Jobs of this one.
    assert job_name("streamer", "daily_report-5f3a-12", 2) == "daily-report-5f3a-12-8f75a3b478-2"


@pytest.mark.parametrize("key", ["$(PASSWORD)", "$$(PASSWORD)", "a$", "$$$", "$(PASSWORD"])
def test_kubernetes_expands_what_the_author_wrote_and_nothing_of_a_key(key):
    words, variables = as_started(
        {
            "command": ["load", "{{ partition_key }}$(PASSWORD)"],
            "args": ["$$(PASSWORD)", "$(KEY)", "$(date)", "{{ partition_key }})"],
            "env": [{"name": "KEY", "value": "$(STREAMER_PARTITION_KEY)"}],
        },
        key,
    )
    assert words == ["load", f"{key}hunter2", "$(PASSWORD)", key, "$(date)", f"{key})"]
    assert variables["STREAMER_PARTITION_KEY"] == key
    assert json.loads(variables["STREAMER_PARTITION_KEYS"]) == [key]


@pytest.mark.parametrize(
    "container",
    [
        {"command": ["sh", "-c", "echo {{ partition_key }}"]},
        {"command": ["sh", "-c"], "args": ["echo {{ partition_key }}"]},
        {"args": ["-c", "echo {{ partition_key }}"]},
    ],
)
def test_a_key_never_becomes_a_shells_code(container):
    assert as_started(container, "eu")[0][-2:] == ["-c", "echo eu"]
    with pytest.raises(InputError, match="the shell might read 'a; b' as code"):
        as_started(container, "a; b")


@pytest.mark.parametrize("name", ["STREAMER_PARTITION_KEY", "KEY"])
def test_nor_does_it_through_a_variable_that_kubernetes_expands(name):
    variables = [{"name": "KEY", "value": "day=$(STREAMER_PARTITION_KEY)"}]
    with pytest.raises(InputError, match=f'use "\\${name}"'):
        as_started({"command": ["sh", "-c", f"echo $({name})"], "env": variables}, "eu")
    words, _ = as_started({"command": ["sh", "-c", 'echo "$1"', "sh", f"$({name})"], "env": variables}, "a; b")
    assert words[-1].endswith("a; b")


def test_what_the_author_set_stays_and_an_init_container_gets_the_run_too():
    setup = {"name": "setup", "image": "jobs", "args": ["{{ partition_key }}"]}
    own = {"env": [{"name": "STREAMER_PREFIX", "value": "other"}], "terminationMessagePath": "/tmp/result"}
    job = job_of(own, pod={"serviceAccountName": "loader", "initContainers": [setup]}, labels={"queue": 1})
    made = JobTemplate(job.kubernetes, "shop").render(attempt_of(run_of("eu"), timeout=0.5))
    pod = made["spec"]["template"]["spec"]
    variables = [(each["name"], each["value"]) for each in pod["containers"][0]["env"]]
    assert [value for name, value in variables if name[9:] in ("PREFIX", "RESULT")] == ["/tmp/result", "other"]
    assert pod["initContainers"][0]["args"] == ["eu"]
    assert "automountServiceAccountToken" not in pod
    assert made["metadata"]["labels"] == {"streamer/prefix": "shop", "streamer/trigger": "daily-report", "queue": "1"}
    assert (pod["restartPolicy"], made["spec"]["backoffLimit"], made["spec"]["activeDeadlineSeconds"]) == (
        "Never",
        0,
        1,
    )


@pytest.mark.parametrize(
    ("job", "complaint"),
    [
        ({"kubernetes": "jobs:1"}, "must be a mapping"),
        ({"kubernetes": {}}, "needs `template`"),
        ({"kubernetes": {"template": POD["spec"]}}, "unknown key 'containers'"),
        ({"kubernetes": {"template": {"spec": {"containers": []}}}}, "needs a container"),
        ({"kubernetes": {"template": {"spec": {"containers": [{"name": "main"}]}}}}, "needs `image`"),
        ({"kubernetes": {"template": {"spec": {"containers": [{"name": "a", "image": "b", "args": "c"}]}}}}, "a list"),
        ({"kubernetes": {"template": {"spec": {"containers": [{"name": "a", "image": "b", "env": [1]}]}}}}, "mapping"),
        ({"kubernetes": {"template": {"spec": POD["spec"] | {"restartPolicy": "OnFailure"}}}}, "must be Never"),
        ({"kubernetes": {"template": {"spec": POD["spec"] | {"priority": {1}}}}}, "mappings, lists, text and numbers"),
        ({"kubernetes": {"template": POD, "namespace": "../nodes"}}, "small letters"),
        ({"kubernetes": {"template": POD}, "env": {"TOKEN": "hunter2"}}, "secretKeyRef"),
        ({"kubernetes": {"template": POD}, "cwd": "jobs"}, "workingDir"),
    ],
)
def test_a_job_that_could_not_work_is_refused(job, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        read_job({"job": job}, None)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "kubernetes", None)
    for name in ("streamer.runner.kinds.kubernetes", "streamer.runner.kubernetes.api"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    with pytest.raises(InputError, match=r"pip install 'asset-streamer\[kubernetes\]'"):
        build_work(job_of(), None, {})


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "There is no kubeconfig"),
        ("users: [{token: hunter2", "not a valid kubeconfig"),
        ("{contexts: [], current-context: other}", "with name prod"),
    ],
)
def test_credentials_that_cannot_be_used_are_named_and_not_quoted(tmp_path, text, complaint):
    if text:
        (tmp_path / "config").write_text(text)
    with pytest.raises(InputError, match=complaint) as raised:
        build_work(job_of(context="prod"), None, {"KUBECONFIG": str(tmp_path / "config")})
    assert "hunter2" not in str(raised.value)


def test_the_manuals_example_makes_a_job(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/kubernetes.md").read_text()
    (tmp_path / "jobs.yaml").write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    job = load_definitions(tmp_path / "jobs.yaml").jobs["daily_report"]
    made = json.loads(json.dumps(JobTemplate(job.kubernetes, "streamer").render(attempt_of(run_of()))))
    (container,) = made["spec"]["template"]["spec"]["containers"]
    assert container["command"] == ["python", "report.py", "--day=2024-03-01"]
    assert container["resources"] == {"requests": {"cpu": 2, "memory": "8Gi"}}
    assert job_name("streamer", "daily_report-5f3a-12", 2) in manual


def pod_with(state, phase="Pending", beside=0):
    containers = [*({"name": f"added-{number}"} for number in range(beside)), {"name": "main"}]
    status = {"phase": phase, "containerStatuses": [{"name": "main", "state": state}]}
    return {"metadata": {}, "spec": {"nodeName": "one", "containers": containers}, "status": status}


def event(reason, message, second=0, type="Warning"):
    at = f"2024-03-01T00:00:{second:02}Z"
    return {"metadata": {"name": "a"}, "type": type, "reason": reason, "message": message, "lastTimestamp": at}


@pytest.mark.parametrize(
    ("waiting", "events", "outlook"),
    [
        ("InvalidImageName", [], Outlook.FAULT),
        ("ImagePullBackOff", [event("Failed", "Failed to pull image: pull access denied")], Outlook.FAULT),
        ("ImagePullBackOff", [event("Failed", "Failed to pull image: toomanyrequests")], Outlook.MAY_PASS),
        ("ImagePullBackOff", [event("Failed", "Failed to pull image: dial tcp: i/o timeout")], Outlook.MAY_PASS),
        ("ContainerCreating", [event("FailedAttachVolume", "Multi-Attach error for volume")], Outlook.MAY_PASS),
        ("ContainerCreating", [event("FailedMount", 'configmap "a" not found')], Outlook.FAULT),
        ("ContainerCreating", [event("FailedMount", 'secret "a" not found'), event("Pulling", "", 1, "Normal")], None),
        (
            None,
            [event("FailedCreate", "exceeded quota: q, requested: pods=1, used: pods=4, limited: pods=4")],
            Outlook.MAY_PASS,
        ),
        (
            None,
            [event("FailedCreate", "exceeded quota: q, requested: cpu=9, used: cpu=0, limited: cpu=4")],
            Outlook.FAULT,
        ),
        (None, [event("FailedCreate", 'Internal error occurred: failed calling webhook "a"')], Outlook.MAY_PASS),
        (None, [event("FailedCreate", 'admission webhook "a" denied the request')], Outlook.FAULT),
    ],
)
def test_trouble_that_may_pass_is_told_from_a_fault(waiting, events, outlook):
    pod = waiting and pod_with({"waiting": {"reason": waiting}})
    found = diagnosis.obstacle({"spec": {}}, pod, lambda subject: events)
    assert (found and found.outlook) is outlook


def test_a_result_has_less_room_among_many_containers():
    job, state = {"spec": {"template": POD}}, {"terminated": {"exitCode": 0, "message": "\n" * 2048}}
    assert len(diagnosis.result_text(job, pod_with(state, "Succeeded", beside=4))) == 2048
    with pytest.raises(InvalidResult, match="only 2,048 bytes"):
        diagnosis.result_text(job, pod_with(state, "Succeeded", beside=5))
