"""The chart against a real API server. It has no nodes, so pods are admitted and never run."""

import json

import pytest

from tests.deploy.cluster import Cluster
from tests.deploy.tools import CHART, ROOT
from tests.support.deployment import wait_for

pytestmark = pytest.mark.thorough

VALUES = [
    "--set=ui.tokenSecret=api,ui.ingress.enabled=true,ui.ingress.host=streamer.example.com",
    "--set=run.kubernetesJobs.enabled=true",
    "--set=run.enabled=true,alerts.enabled=true,alerts.webhookSecret=chat,monitoring.dashboards.enabled=true",
    rf"--set-file=apply.definitions.jobs\.yaml={ROOT / 'examples/shop_jobs.yaml'}",
]


class Installation(Cluster):
    def items(self, kinds):
        found = self.kubectl("get", kinds, "--selector=app.kubernetes.io/instance=shop", "--output=json")
        return json.loads(found)["items"]

    def pods(self):
        return sorted(each["metadata"]["labels"]["app.kubernetes.io/component"] for each in self.items("pods"))


@pytest.fixture
def cluster(tmp_path):
    with Installation(tmp_path) as cluster:
        cluster.start()
        cluster.kubectl("label", "namespace", "data", "pod-security.kubernetes.io/enforce=restricted")
        yield cluster


def test_install_upgrade_roll_back_and_uninstall_under_restricted_pod_security(cluster):
    def settles_at(*components):
        wait_for(lambda: cluster.pods() == list(components), f"the pods {components}", pause=0.5)

    cluster.helm("install", "shop", CHART, *VALUES)
    settles_at("alerts", "apply", "run", "ui", "worker", "worker")
    assert "violates PodSecurity" in cluster.kubectl("run", "plain", "--image=streamer", succeeds=False)

    cluster.helm("upgrade", "shop", CHART, *VALUES, "--set=worker.replicas=3,alerts.enabled=false")
    settles_at("apply", "run", "ui", "worker", "worker", "worker")
    cluster.helm("rollback", "shop", 1)
    settles_at("alerts", "apply", "run", "ui", "worker", "worker")

    cluster.helm("upgrade", "shop", CHART, *VALUES, "--set=image.tag=next")
    workloads = cluster.items("statefulsets,deployments,jobs")
    assert [each["spec"]["template"]["spec"]["containers"][0]["image"] for each in workloads] == ["streamer:next"] * 5

    cluster.helm("uninstall", "shop")
    wait_for(
        lambda: not cluster.items("all,configmaps,ingresses,poddisruptionbudgets,serviceaccounts,roles,rolebindings"),
        "nothing to be left",
        pause=0.5,
    )
