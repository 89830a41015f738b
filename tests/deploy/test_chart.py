import json
import re
import shutil
from pathlib import Path

import pytest

from streamer.runner import processes
from tests.deploy.tools import CHART, DASHBOARDS, ROOT, manual_values, missing, named, only, read_yaml, render, run

pytestmark = pytest.mark.extended

VALUES = {path.stem: path.read_text() for path in Path(__file__).with_name("values").iterdir()}
VALUES["manual"] = manual_values()
WORKLOADS = ("StatefulSet", "Deployment", "Job")
# Kubernetes' own schemas do not cover these.
CUSTOM_KINDS = ("ServiceMonitor", "PrometheusRule")
ANONYMOUS = "--set=ui.allowAnonymous=true"


@pytest.fixture
def values(tmp_path):
    def option(name):
        (tmp_path / "values.yaml").write_text(VALUES[name])
        return f"--values={tmp_path / 'values.yaml'}"

    return option


def container_of(workload):
    (container,) = workload["spec"]["template"]["spec"]["containers"]
    return container


@pytest.mark.parametrize("name", sorted(VALUES))
def test_the_chart_passes_lint_and_the_schemas_of_old_and_new_kubernetes(values, name):
    try:
        from kubernetes_validate import utils
    except ImportError:
        missing("kubernetes-validate")
    run("helm", "lint", "--strict", CHART, values(name))
    manifests = [manifest for manifest in render(values(name)) if manifest["kind"] not in CUSTOM_KINDS]
    assert only(manifests, "StatefulSet")
    for version in ("1.27", utils.latest_version()):
        for manifest in manifests:
            utils.validate(manifest, version, strict=True)


def test_every_pod_is_restricted_and_has_resources(values):
    manifests = render(values("everything"))
    for workload in (only(manifests, kind) for kind in WORKLOADS):
        pod, container = workload["spec"]["template"]["spec"], container_of(workload)
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert pod["automountServiceAccountToken"] is pod["enableServiceLinks"] is False
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
        assert container["resources"].keys() == {"requests", "limits"}
        assert {each["name"] for each in container["volumeMounts"]} == {each["name"] for each in pod["volumes"]}


def test_each_selector_finds_its_own_pods_and_port(values):
    manifests = render(values("everything"))

    def selected(selector, kinds=WORKLOADS):
        labelled = [(each, each["spec"].get("template", each)) for each in manifests if each["kind"] in kinds]
        (found,) = (each for each, holder in labelled if selector.items() <= holder["metadata"]["labels"].items())
        return found

    services = {each["metadata"]["name"]: each for each in manifests if each["kind"] == "Service"}
    for name, service in services.items():
        workload = selected(service["spec"]["selector"])
        assert workload["metadata"]["name"] == name
        assert service["spec"]["ports"][0]["targetPort"] == container_of(workload)["ports"][0]["name"]
    workers, monitor = only(manifests, "StatefulSet"), only(manifests, "ServiceMonitor")["spec"]
    assert selected(only(manifests, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"]) is workers
    scraped = selected(monitor["selector"]["matchLabels"], ["Service"])
    assert scraped is services[workers["spec"]["serviceName"]]
    assert monitor["endpoints"][0]["port"] == scraped["spec"]["ports"][0]["name"]
    backend = only(manifests, "Ingress")["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]
    assert backend["port"]["name"] == services[backend["name"]]["spec"]["ports"][0]["name"]


def test_settings_become_variables_and_credentials_stay_references(values):
    manifests = render(values("everything"))
    secrets = {kind: container_of(only(manifests, kind))["envFrom"][0]["secretRef"]["name"] for kind in WORKLOADS}
    assert secrets == {"StatefulSet": "kafka-login", "Deployment": "kafka-login", "Job": "apply-login"}
    env = {each["name"]: each.get("value") for each in container_of(only(manifests, "Deployment"))["env"]}
    assert env["STREAMER_API_TOKEN"] is None
    assert env["STREAMER_KAFKA_MESSAGE_MAX_BYTES"] == "2000000"
    assert env["STREAMER_KAFKA_SOCKET_KEEPALIVE_ENABLE"] == "true"


def test_the_rules_select_the_job_that_the_monitor_names_and_the_dashboards_are_the_files(values, tmp_path):
    manifests = render(values("everything"))
    job = only(manifests, "ServiceMonitor")["spec"]["endpoints"][0]["relabelings"][0]["replacement"]
    rules = only(manifests, "PrometheusRule")["spec"]
    assert job == "data/shop-streamer"
    assert rules == read_yaml((CHART / "rules/alerts.yaml").read_text().replace('job="streamer"', f'job="{job}"'))
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    run("promtool", "check", "rules", tmp_path / "rules.json")
    assert {name: json.loads(text) for name, text in only(manifests, "ConfigMap")["data"].items()} == DASHBOARDS


def test_new_definitions_make_a_new_job_and_restart_no_worker():
    before, after = (render(ANONYMOUS, rf"--set=apply.definitions.a\.yaml=project: {name}") for name in "ab")
    assert only(before, "Job")["metadata"]["name"] != only(after, "Job")["metadata"]["name"]
    assert only(before, "StatefulSet") == only(after, "StatefulSet")


def test_new_jobs_restart_the_runner_which_may_have_an_image_of_its_own(values):
    renders = (render(values("jobs"), rf"--set=apply.definitions.a\.yaml=project: {name}") for name in "ab")
    before, after = (named(each, "shop-streamer-run") for each in renders)
    assert before["spec"]["template"] != after["spec"]["template"]
    assert container_of(after)["image"] == "registry.example.com/jobs:1"


def test_runners_are_scraped_as_the_workers_are_and_may_be_left_to_an_autoscaler(values):
    manifests = render(values("jobs"), "--set=monitoring.serviceMonitor.enabled=true,run.replicas=null")
    runner, monitor = named(manifests, "shop-streamer-run"), named(manifests, "shop-streamer-runners")
    service = named(manifests, "shop-streamer-run-metrics")
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"] == named(manifests, "shop-streamer")["spec"]["endpoints"]
    assert service["spec"]["selector"] == runner["spec"]["selector"]["matchLabels"]
    assert service["spec"]["ports"][0]["targetPort"] == container_of(runner)["ports"][0]["name"]
    assert "replicas" not in runner["spec"]
    assert named(render(values("jobs"), "--set=run.replicas=0"), "shop-streamer-run")["spec"]["replicas"] == 0


def test_only_the_runner_gets_its_volumes_scratch_space_and_service_account(values):
    def given(workload):
        pod, container = workload["spec"]["template"]["spec"], container_of(workload)
        volumes = {each["name"]: each for each in pod["volumes"]}
        mounts = {each["mountPath"]: volumes[each["name"]] for each in container["volumeMounts"]}
        return (
            pod["serviceAccountName"],
            pod["automountServiceAccountToken"],
            mounts["/tmp"]["emptyDir"]["sizeLimit"],
            mounts.get("/data", {}).get("persistentVolumeClaim"),
            {"name": "TMPDIR", "value": "/data/tmp"} in container["env"],
        )

    found = {container_of(each)["name"]: given(each) for each in render(values("jobs")) if each["kind"] in WORKLOADS}
    assert found.pop("run") == ("jobs", True, "50Gi", {"claimName": "landing"}, True)
    assert found == dict.fromkeys(["apply", "worker", "alerts"], ("plain", False, "64Mi", None, False))


@pytest.mark.parametrize(
    ("settings", "account", "namespaces"),
    [
        ("", "shop-streamer-run", ["data"]),
        (",run.serviceAccountName=own,run.kubernetesJobs.namespaces={a,b}", "own", ["a", "b"]),
    ],
)
def test_only_the_runner_may_make_jobs_and_only_where_it_is_told(settings, account, namespaces):
    enabled = "run.enabled=true,apply.existingConfigMap=jobs,run.kubernetesJobs.enabled=true"
    manifests = render(ANONYMOUS, f"--set={enabled}{settings}")
    pods = {
        container_of(each)["name"]: each["spec"]["template"]["spec"] for each in manifests if each["kind"] in WORKLOADS
    }
    given = {name: (pod.get("serviceAccountName"), pod["automountServiceAccountToken"]) for name, pod in pods.items()}
    assert given == {"run": (account, True)} | dict.fromkeys(["apply", "worker", "ui"], (None, False))
    bindings = [each for each in manifests if each["kind"].endswith("RoleBinding")]
    assert [each["metadata"]["namespace"] for each in bindings] == namespaces
    assert all(
        each["subjects"] == [{"kind": "ServiceAccount", "name": account, "namespace": "data"}] for each in bindings
    )
    assert any(each["kind"] == "ServiceAccount" for each in manifests) is (account != "own")


@pytest.mark.parametrize(
    ("settings", "target"),
    [
        ("", ["/tmp/dbt/target"]),
        (",run.env.DBT_TARGET_PATH=null", []),
        (",extraEnv[0].name=DBT_TARGET_PATH,extraEnv[0].value=/tmp/mine", ["/tmp/mine"]),
    ],
)
def test_by_default_a_job_has_room_to_write_and_dbt_has_time_to_stop(settings, target):
    manifests = render(ANONYMOUS, f"--set=run.enabled=true,apply.existingConfigMap=jobs{settings}")
    runner = named(manifests, "shop-streamer-run")
    pod, env = runner["spec"]["template"]["spec"], container_of(runner)["env"]
    assert {"name": "tmp", "emptyDir": {"sizeLimit": "10Gi"}} in pod["volumes"]
    assert [each["value"] for each in env if each["name"] == "DBT_TARGET_PATH"] == target
    assert {"name": "DBT_LOG_PATH", "value": "/tmp/dbt/logs"} in env
    assert pod["automountServiceAccountToken"] is False
    assert "command" not in container_of(runner)  # It would replace the image's init.
    assert pod["terminationGracePeriodSeconds"] > 20 + processes._SECONDS_TO_WIND_UP + processes._SECONDS_TO_TERMINATE


def test_nothing_is_pruned_when_there_are_no_definitions():
    assert "--prune" not in container_of(only(render(ANONYMOUS, "--set=apply.prune=true"), "Job"))["args"]


def parent_chart(folder, dependencies, values):
    shutil.copytree(CHART, folder / "charts/streamer")
    (folder / "templates").mkdir()
    (folder / "Chart.yaml").write_text(f"apiVersion: v2\nname: platform\nversion: 1.0.0\n{dependencies}")
    (folder / "values.yaml").write_text(values)
    return folder


def test_the_manuals_subchart_is_the_chart_whatever_is_global_and_can_be_turned_off(tmp_path):
    section = (ROOT / "docs/deploying.md").read_text().partition("### As a subchart")[2]
    parent = parent_chart(tmp_path, *re.findall(r"```yaml\n(.*?)```", section, re.DOTALL))
    shared = "--set=global.imageRegistry=registry.example.com,global.kafka.password=text"
    run("helm", "lint", "--strict", "--with-subcharts", parent, shared)
    inside, alone = render(shared, chart=parent), render(ANONYMOUS)
    assert only(inside, "Job")["spec"] == only(alone, "Job")["spec"]  # Its name is a digest of all the values.
    assert [each for each in inside if each["kind"] != "Job"] == [each for each in alone if each["kind"] != "Job"]
    assert render("--set=streamer.enabled=false", chart=parent) == []
    assert "replica" in run("helm", "template", parent, "--set=streamer.worker.replica=3", succeeds=False)


@pytest.mark.parametrize("release", ["shop", "streamer", "x" * 53])
def test_two_copies_in_one_release_share_no_name_and_no_pod(tmp_path, release):
    copies = [{"name": "streamer", "version": "*", "alias": alias} for alias in ("east", "west")]
    values = {alias: read_yaml(VALUES["everything"]) | {"nameOverride": alias} for alias in ("east", "west")}
    parent = parent_chart(tmp_path, f"dependencies: {json.dumps(copies)}", json.dumps(values))
    manifests = render(chart=parent, release=release)
    assert len({(each["kind"], each["metadata"]["name"]) for each in manifests}) == len(manifests)
    east, west = (each for each in manifests if each["kind"] == "StatefulSet")
    assert east["spec"]["selector"] != west["spec"]["selector"]


@pytest.mark.parametrize("override", ["", "y" * 32])
def test_the_longest_release_name_still_fits(override):
    manifests = render(ANONYMOUS, f"--set=nameOverride={override}", release="x" * 53)
    assert max(len(manifest["metadata"]["name"]) for manifest in manifests) <= 63
    assert len(only(manifests, "StatefulSet")["metadata"]["name"]) <= 52


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("ui.allowAnonymous=false", "Set ui.tokenSecret"),
        ("ui.ingress.enabled=true", "needs ui.ingress.host"),
        (r"apply.existingConfigMap=mine,apply.definitions.a\.yaml=text", "not both"),
        (r"apply.definitions.a\.txt=text", "a.txt"),
        (r"kafka.properties.sasl\.password=text", "sasl.password"),
        ("kafka.schemaRegistry=https://ada:text@schemas.example.com", "schemaRegistry"),
        ("run.enabled=true", "needs the files that hold the jobs"),
        ("alerts.enabled=true", "needs alerts.webhookSecret"),
        ("worker.replica=3", "replica"),
        ("run.scratchSize=lots", "scratchSize"),
        ("run.volumes[0].name=tmp", "volumes"),
        ("apply.shards=0", "shards"),
        ("enabled=false", "condition: streamer.enabled"),
        ("nameOverride=Not_A_Name", "nameOverride"),
    ],
)
def test_values_that_cannot_work_or_would_show_a_secret_are_refused(setting, complaint):
    assert complaint in run("helm", "template", CHART, ANONYMOUS, f"--set={setting}", succeeds=False)


def test_the_ui_gets_its_provider_and_its_own_address(values):
    [ui] = (container_of(each) for each in render(values("oidc")) if each["kind"] == "Deployment")
    assert ui["args"][3:] == [
        "--oidc-issuer=https://id.example.com",
        "--oidc-client-id=0123",
        "--viewers=all staff",
        "--operators=acme:data:*",
        "--operators=shop-team:shop",
        "--oidc-groups-claim=realm_access.roles",
        "--oidc-scopes=email roles",
    ]
    env = {each["name"]: each.get("value") or each.get("valueFrom") for each in ui["env"]}
    assert env["STREAMER_WEB_URL"] == "https://streamer.example.com"
    assert env["STREAMER_OIDC_CLIENT_SECRET"] == {"secretKeyRef": {"name": "streamer-oidc", "key": "secret"}}
    refusal = run("helm", "template", CHART, values("oidc"), "--set=ui.ingress.enabled=false", succeeds=False)
    assert "needs ui.oidc.webUrl" in refusal
