"""The manual's values, rendered and started against a broker with TLS, SCRAM and the manual's ACLs."""

import json
from contextlib import closing

import pytest

from tests.deploy.containers import Containers
from tests.deploy.scraping import get, total, wait_for_total, wait_until_ready
from tests.deploy.secured import Acl, listed_acls, password_of
from tests.deploy.tools import ROOT, manual_values, named, only, render
from tests.support.deployment import PATIENCE_SECONDS, Deployment, wait_for
from tests.support.http_server import serving

pytestmark = pytest.mark.extended

TOKEN = "a-token-that-only-this-test-knows"


class Kubelet:
    """Gives a pod its variables and volumes, as Kubernetes would."""

    def __init__(self, containers, folder, manifests, secrets):
        self._containers = containers
        self._folder = folder
        self._secrets = secrets
        self._config_maps = {each["metadata"]["name"]: each["data"] for each in manifests if "data" in each}

    def start(self, name, workload):
        pod = workload["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        for mount in container["volumeMounts"]:
            if "emptyDir" not in (volume := volumes[mount["name"]]):
                self._containers.mounts[name][mount["mountPath"]] = self._project(name, volume)
        env = {}
        for source in container.get("envFrom", []):
            env |= self._secrets[source["secretRef"]["name"]]
        env |= {each["name"]: self._value(name, each) for each in container["env"]}
        return self._containers.start(name, ["streamer", *container["args"]], env)

    def probe(self, name, workload):
        """The pod's port, once it passes every probe."""
        (container,) = workload["spec"]["template"]["spec"]["containers"]
        ports = {each["name"]: self._containers.ports[name, each["containerPort"]] for each in container["ports"]}
        for probe in (name for name in ("startupProbe", "readinessProbe", "livenessProbe") if name in container):
            wait_until_ready(ports[container[probe]["httpGet"]["port"]], container[probe]["httpGet"]["path"])
        return ports["http"]

    def _value(self, pod_name, variable):
        match variable:
            case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                return pod_name
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key, "optional": True}}}:
                return self._secrets[name].get(key)
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return self._secrets[name][key]
        return variable["value"]

    def _project(self, pod_name, volume):
        if "secret" in volume:
            files = self._secrets[volume["secret"]["secretName"]]
        else:
            files = self._config_maps[volume["configMap"]["name"]]
        # Each file is there twice, in a hidden folder and as a link to it.
        folder = self._folder / pod_name / volume["name"]
        (folder / "..data").mkdir(parents=True)
        for name, text in files.items():
            (folder / "..data" / name).write_text(text)
            (folder / name).symlink_to(f"..data/{name}")
        return folder


@pytest.mark.parametrize("with_definitions", [True, False])
def test_the_rendered_pods_fire_a_run(secured, image, tmp_path, with_definitions):
    secrets = {
        f"streamer-{user}": {"STREAMER_KAFKA_SASL_USERNAME": user, "STREAMER_KAFKA_SASL_PASSWORD": password_of(user)}
        for user in ("apply", "worker", "ui")
    }
    secrets |= {"kafka-ca": {"ca.crt": (secured.folder / "ca.crt").read_text()}, "streamer-api": {"token": TOKEN}}
    (tmp_path / "values.yaml").write_text(manual_values())
    shop = ROOT / "examples/shop.yaml"

    with (
        closing(Deployment(secured.broker.bootstrap_servers, tmp_path)) as deployment,
        Containers(image, tmp_path) as containers,
    ):
        secured.grant(listed_acls(deployment.prefix))
        containers.ports["kafka", 9093] = int(secured.bootstrap_servers.rpartition(":")[2])
        definitions = [rf"--set-file=apply.definitions.shop\.yaml={shop}"] if with_definitions else []
        settings = f"--set=prefix={deployment.prefix},apply.shards=2"
        manifests = render("--values", tmp_path / "values.yaml", settings, *definitions)
        kubelet = Kubelet(containers, tmp_path, manifests, secrets)
        workers, ui = only(manifests, "StatefulSet"), only(manifests, "Deployment")
        names = [f"{workers['metadata']['name']}-{number}" for number in range(workers["spec"]["replicas"])]

        # Helm starts them all at once, so nothing may depend on the topics being there.
        processes = [kubelet.start(name, workers) for name in names]
        processes.append(kubelet.start("ui", ui))
        assert kubelet.start("apply", only(manifests, "Job")).wait(PATIENCE_SECONDS) == 0
        ports = [kubelet.probe(name, workers) for name in names]
        ui_port = kubelet.probe("ui", ui)
        wait_for(lambda: [total(port, "streamer_owned_shards") for port in ports] == [1, 1], "the shards to be shared")
        if not with_definitions:
            deployment.cli("apply", shop, env=secured.env("apply"))

        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        assert get(ui_port, "/api/v1/triggers")[0] == 401
        assert get(ui_port, "/api/v1/events", headers, b'{"asset": "s3://lake/sales"}')[0] in range(200, 300)
        assert [run.trigger for run in deployment.runs(1)] == ["quick_refresh"]

        for name, process in zip(names, processes, strict=False):
            process.terminate()
            assert process.wait(PATIENCE_SECONDS) == 0
            assert json.loads(process.log.read_text().splitlines()[-1])["message"] == f"Worker {name} has stopped."


def test_a_job_that_fails_in_the_runners_pod_is_posted_by_the_alerts_pod(secured, image, tmp_path):
    secrets = {
        f"streamer-{user}": {"STREAMER_KAFKA_SASL_USERNAME": user, "STREAMER_KAFKA_SASL_PASSWORD": password_of(user)}
        for user in ("apply", "worker", "runner", "alerts")
    }
    secrets["kafka-ca"] = {"ca.crt": (secured.folder / "ca.crt").read_text()}
    (tmp_path / "values.yaml").write_text(manual_values())
    (tmp_path / "jobs.yaml").write_text("{assets: [a], triggers: {load: {when: a, job: {command: [ls, /nowhere]}}}}")

    with (
        closing(Deployment(secured.broker.bootstrap_servers, tmp_path)) as deployment,
        Containers(image, tmp_path) as containers,
        serving(lambda request: (200, "")) as webhook,
    ):
        secured.grant(
            {*listed_acls(deployment.prefix), Acl("alerts", "group", f"{deployment.prefix}.alerts.*", "Read")}
        )
        containers.ports["kafka", 9093] = int(secured.bootstrap_servers.rpartition(":")[2])
        port = int(webhook.url.rpartition(":")[2])
        containers.ports["alerts", port] = port
        manifests = render(
            f"--values={tmp_path / 'values.yaml'}",
            rf"--set-file=apply.definitions.jobs\.yaml={tmp_path / 'jobs.yaml'}",
            f"--set=prefix={deployment.prefix},run.enabled=true,run.kafkaSecret=streamer-runner",
            "--set=alerts.enabled=true,alerts.kafkaSecret=streamer-alerts,alerts.webhookSecret=chat",
        )
        kubelet = Kubelet(containers, tmp_path, manifests, secrets | {"chat": {"url": webhook.url}})
        assert kubelet.start("apply", only(manifests, "Job")).wait(PATIENCE_SECONDS) == 0
        pods = [kubelet.start(name, named(manifests, f"shop-streamer-{name}")) for name in ("alerts", "run")]
        kubelet.start("worker", only(manifests, "StatefulSet"))
        wait_for(lambda: pods[0].log.read_text(), "alerts to start")
        deployment.publish("a")

        wait_for(lambda: webhook.requests, "the alert")
        assert "/nowhere" in webhook.requests[0].body.decode()
        metrics = kubelet.probe("run", named(manifests, "shop-streamer-run"))
        wait_for_total(metrics, 1, "streamer_runner_attempts_total", trigger="load", outcome="failed")
        for pod in pods:
            pod.terminate()
            assert pod.wait(PATIENCE_SECONDS) == 0
