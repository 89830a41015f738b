"""The Compose file, and all of it but Grafana started as local processes."""

import json
import re
import time
from pathlib import Path
from urllib.parse import urlencode

import pytest

from streamer.local.broker import LocalKafka
from streamer.local.pins import pinned_jars
from tests.deploy.containers import Containers
from tests.deploy.scraping import get, wait_until_ready
from tests.deploy.tools import CHART, DASHBOARDS, ROOT, compose_services, read_yaml, run, tool
from tests.support.deployment import wait_for

pytestmark = pytest.mark.extended

WORKERS = ("worker-1", "worker-2")
# With the example's triggers nothing is ever late, and some panels show only what is.
LATE = """
project: late
assets: [orders, refunds]
triggers:
  late_report: {when: orders & refunds, deadline: {after: 1s}, sla: 1s}
"""
VARIABLES = {"$job": "streamer", "$__rate_interval": "1m", "$__interval": "5m", "$__range": "6h"}


@pytest.fixture(scope="module")
def services():
    return compose_services()


def mounted(service, path):
    """The file of this repository that the service sees at `path`."""
    (volume,) = (each for each in service["volumes"] if Path(path).is_relative_to(each["target"]))
    return Path(volume["source"]) / Path(path).relative_to(volume["target"])


def test_images_are_pinned_and_ports_are_on_loopback(services):
    (kafka,) = (jar for jar in pinned_jars() if jar.artifact == "kafka-clients")
    assert services["kafka"]["image"] == f"apache/kafka:{kafka.version}"
    for name, service in services.items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert "healthcheck" in service or name in ("apply", "alerts")  # They listen on no port.
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert re.match(r"FROM python:\d+\.\d+\.\d+-slim", dockerfile)
    assert 'ENTRYPOINT ["tini", "-s", "--", "streamer"]' in dockerfile
    assert f"USER {read_yaml(CHART / 'values.yaml')['podSecurityContext']['runAsUser']}\n" in dockerfile


def test_grafana_is_given_the_dashboards_of_the_chart_and_this_prometheus(services):
    grafana = services["grafana"]
    (provider,) = read_yaml(mounted(grafana, "/etc/grafana/provisioning/dashboards/streamer.yaml"))["providers"]
    assert mounted(grafana, provider["options"]["path"]) == CHART / "dashboards"
    assert mounted(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]).is_file()
    (source,) = read_yaml(mounted(grafana, "/etc/grafana/provisioning/datasources/prometheus.yaml"))["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"


def start_kafka(containers, service, folder):
    """The image turns each KAFKA_* variable into a broker property."""
    settings = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): containers.localise("kafka", value)
        for name, value in service["environment"].items()
    }
    assert settings.pop("log.dirs") == service["volumes"][0]["target"]
    published = containers.ports["kafka", service["ports"][0]["target"]]
    return containers.enter_context(LocalKafka(folder, published, settings=settings))


def start_prometheus(containers, service, folder):
    (folder / "prometheus-data").mkdir()
    mounts = containers.mounts["prometheus"]
    mounts["/prometheus"] = folder / "prometheus-data"
    config = next(target for target in mounts if target.endswith(".yaml"))
    (folder / "prometheus.yaml").write_text(containers.localise("prometheus", Path(mounts[config]).read_text()))
    mounts[config] = folder / "prometheus.yaml"
    containers.start("prometheus", [tool("prometheus"), *service["command"]])


@pytest.fixture(scope="module")
def stack(kafka_installed, services, image, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    with Containers(image, folder) as containers:
        for name, service in services.items():
            binds = (each for each in service.get("volumes", []) if each["type"] == "bind")
            containers.mounts[name] = {each["target"]: each["source"] for each in binds}
        containers.mounts["ui"][services["ui"]["volumes"][0]["target"]] = folder / "index"
        start_kafka(containers, services["kafka"], folder / "kafka")
        start_prometheus(containers, services["prometheus"], folder)
        containers.finish("apply", ["streamer", *services["apply"]["command"]], services["apply"]["environment"])
        for name in (*WORKERS, "run", "ui"):
            containers.start(name, ["streamer", *services[name]["command"]], services[name]["environment"])
        for name in (*WORKERS, "run", "ui"):
            check = services[name]["healthcheck"]["test"][1:]
            wait_for(lambda name=name, check=check: containers.start(name, check).wait() == 0, name, pause=0.5)
        wait_until_ready(containers.ports["prometheus", 9090], "/-/ready")
        yield containers


def streamer(stack, *arguments):
    """A command on the host, which reaches Kafka through its published port."""
    return stack.finish("host", ["streamer", *map(str, arguments)], {"STREAMER_BOOTSTRAP_SERVERS": "kafka:9092"})


def ask(stack, endpoint, **parameters):
    status, text = get(stack.ports["prometheus", 9090], f"/api/v1/{endpoint}?{urlencode(parameters)}")
    assert status == 200, text
    return json.loads(text)["data"]


def filled_in(query):
    for name, value in VARIABLES.items():
        query = query.replace(name, value)
    return re.sub(r'=~"\$\w+"', '=~".*"', query)


def has_data(stack, target):
    query, now = filled_in(target["expr"]), time.time()
    if target.get("instant"):
        values = [each["value"] for each in ask(stack, "query", query=query)["result"]]
    else:
        found = ask(stack, "query_range", query=query, start=now - 60, end=now, step=5)["result"]
        values = [value for each in found for value in each["values"]]
    return any(value != "NaN" for _, value in values)


def test_an_event_fires_a_run_that_the_ui_shows(stack):
    streamer(stack, "publish", "daily_sales", "--partition", "2026-04-23T06:00")
    printed = streamer(stack, "subscribe", "daily_report", "--from-beginning", "--count", 1, "--json")
    assert json.loads(printed.splitlines()[-1])["partition_key"] == "2026-04-23"
    wait_for(lambda: "2026-04-23" in get(stack.ports["ui", 8080], "/triggers/daily_report")[1], "the UI to show it")


def test_the_runner_does_the_examples_job(stack):
    streamer(stack, "publish", "returns")
    wait_for(lambda: "succeeded" in streamer(stack, "runs", "list", "book_returns"), "the job", pause=0.5)


def test_every_panel_and_variable_finds_data_and_a_first_failure_alerts(stack, tmp_path):
    (tmp_path / "late.yaml").write_text(LATE)
    streamer(stack, "apply", tmp_path / "late.yaml")
    wait_for(lambda: ask(stack, "query", query="sum(up) == 3")["result"], "all three to be scraped", pause=0.5)
    streamer(stack, "assets", "complete", "refunds", "--through", "2020-01-01T00:00:00Z")
    for event in (["orders"], ["sales"], ["returns"], ["regional_sales", "--partition", "mars"]):
        streamer(stack, "publish", *event)
    failing = ["streamer", "subscribe", "quick_refresh", "--count", "1", "--", "false"]
    assert stack.start("host", failing, {"STREAMER_BOOTSTRAP_SERVERS": "kafka:9092"}).wait() == 1

    for dashboard in DASHBOARDS.values():
        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                # A fallback to zero would hide a query that finds nothing. No run is parked here.
                if "parked" not in target["expr"]:
                    target = target | {"expr": target["expr"].removesuffix(" or vector(0)")}
                wait_for(lambda target=target: has_data(stack, target), f"data in {panel['title']}", pause=0.5)
        for variable in (each for each in dashboard["templating"]["list"] if each["type"] == "query"):
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", filled_in(variable["query"])).groups()
            assert ask(stack, f"label/{label}/values", **{"match[]": series})

    expected = {("StreamerRunsFailed", "quick_refresh"), ("StreamerTriggerOverdue", "late_report")}
    expected |= {("StreamerFailuresUnrepaired", "quick_refresh"), ("StreamerPartitionsLate", "late_report")}

    def alerts():
        return {(each["labels"]["alertname"], each["labels"].get("trigger")) for each in ask(stack, "alerts")["alerts"]}

    wait_for(lambda: alerts() == expected, "those alerts and no other", pause=0.5)
    for name in (*WORKERS, "run"):
        run("promtool", "check", "metrics", input=get(stack.ports[name, 9464], "/metrics")[1])
