"""The process: starting, following what happens, and stopping."""

import json
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

from streamer.errors import InputError
from streamer.local.broker import LocalKafka
from streamer.local.ports import free_ports
from streamer.web.access import Access, read_token
from tests.support.deployment import PATIENCE_SECONDS, Deployment, wait_for
from tests.web.forms import preview
from tests.web.server import TOKEN, Server, announced_url

BOTH = {"when": "a & b", "partition_by": "identity"}
EMPTY_STATES = {
    "/": "No triggers yet",
    "/triggers": "No triggers yet",
    "/assets": "No assets yet",
    "/runs": "No runs yet",
    "/graph": "Nothing to draw yet",
    "/notices": "No notices",
    "/dead-letters": "No dead letters",
}


def test_it_follows_a_deployment_from_before_its_first_apply(deployment):
    server = Server(deployment, "--log-format", "json").wait_until("not_applied")
    assert "Nothing has been applied yet" in server.page("/").text
    assert server.http.get("/api/v1/triggers").status_code == 503
    wait_for(lambda: server.http.get("/readyz").is_success)

    deployment.create_topics()
    server.wait_until("stale")
    for path, shown in EMPTY_STATES.items():
        assert shown in server.page(path).text
    assert "No worker has run yet" in server.page("/").text

    deployment.apply({"assets": ["a", "b"], "triggers": {"both": BOTH | {"deadline": {"after": "1s"}}}})
    wait_for(lambda: server.column("/triggers", "state") == ["new"])
    assert "no partition is waiting all of a missing b missing" in server.page("/triggers/both").text

    deployment.worker()
    deployment.publish("a", partition_key="x/y")
    wait_for(lambda: server.column("/triggers/both/partitions", "partition_key", state="overdue") == ["x/y"])
    wait_for(lambda: server.column("/triggers", "state") == ["overdue"])
    deployment.publish("b", partition_key="x/y")
    deployment.publish("a", partition_key="z")
    deployment.publish("stray")
    wait_for(lambda: server.column("/triggers/both/partitions", "partition_key", state="settled") == ["x/y"])
    assert "x/y" not in server.column("/triggers/both/partitions", "partition_key", state="overdue")
    wait_for(lambda: server.column("/runs", "status") == ["pending"])
    wait_for(lambda: server.column("/assets", "event_count") == [2, 1, 1])

    deployment.produce(deployment.names.events, b"junk")
    wait_for(lambda: server.column("/dead-letters", "replayed") == [False])
    deployment.cli("dead-letters", "replay", "--all")
    wait_for(lambda: server.column("/dead-letters", "replayed", replayed=True) == [True])

    deployment.apply({"assets": ["a"], "triggers": {"other": {"when": "a"}}}, "--prune")
    wait_for(lambda: server.column("/triggers", "name") == ["other"])

    server.process.terminate()
    assert server.process.wait(PATIENCE_SECONDS) == 0
    assert {json.loads(line)["logger"] for line in server.process.log.read_text().splitlines()} == {"streamer.web"}


@pytest.mark.thorough
def test_it_outlives_kafka_and_says_so(kafka_installed, tmp_path):
    [port] = free_ports(1)
    with closing(Deployment(f"127.0.0.1:{port}", tmp_path, shards=1)) as deployment:
        server = Server(deployment, token=TOKEN).wait_until("unreachable")
        wait_for(lambda: f"Cannot reach Kafka at 127.0.0.1:{port}" in server.page("/").text)
        assert [server.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]

        with LocalKafka(tmp_path / "kafka", port) as kafka:
            deployment.apply({"assets": ["a", "b"], "triggers": {"both": BOTH}})
            server.wait_until("stale")
            wait_for(lambda: server.column("/triggers", "name") == ["both"])
            kafka.kill()
        refused = server.http.post("/api/v1/events", json={"asset": "a"})
        assert refused.status_code == 503
        assert "Kafka" in refused.json()["error"]
        server.wait_until("unreachable")
        shown = server.page("/triggers/both").text
        assert "Cannot read Kafka" in shown
        assert "This is the last known state, as of 20" in shown
        assert "streamer dev" not in shown
        wait_for(lambda: f"Cannot reach Kafka at 127.0.0.1:{port}" in server.api("/status")["message"])
        assert server.column("/triggers", "name") == ["both"]
        assert server.http.get("/readyz").is_success

        server.process.terminate()
        assert server.process.wait(PATIENCE_SECONDS) == 0
        assert "Traceback" not in server.process.log.read_text()
        assert "Unknown partition" not in server.process.log.read_text()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.test"])
def test_beyond_loopback_it_needs_a_token_or_an_opt_out(host):
    with pytest.raises(InputError, match="--allow-anonymous"):
        Access(host, None)
    assert Access(host, TOKEN).reading_needs_token
    assert not Access(host, None, allow_anonymous=True).reading_needs_token


def test_what_stops_it_starting_is_named(shop, server, tmp_path):
    assert "Cannot read the token file" in shop.cli("serve", "--token-file", tmp_path / "absent", code=2).stderr
    (tmp_path / "token").write_text("two words")
    refusal = shop.cli("serve", "--token-file", tmp_path / "token", code=2).stderr
    assert "no spaces" in refusal
    assert "two words" not in refusal
    assert "the port is in use" in shop.cli("serve", "--port", server.url.rpartition(":")[2], code=1).stderr


@pytest.mark.parametrize("variable", ["STREAMER_API_TOKEN", "STREAMER_OPERATOR_TOKEN"])
def test_a_token_that_could_be_guessed_is_refused(shop, variable, monkeypatch):
    refusal = shop.cli("serve", env={variable: "x" * 15}, code=2).stderr
    assert f"The token in {variable} must be 16 to" in refusal
    assert "openssl rand -hex 32" in refusal
    monkeypatch.setenv(variable, "x" * 16)
    assert read_token(None, variable) == "x" * 16


def test_without_the_extra_it_says_what_to_install():
    program = "import sys; sys.modules['fastapi'] = None; from streamer.cli.app import run; run(['serve'])"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "asset-streamer[web]" in done.stderr


def test_dev_serves_the_ui(kafka_installed, tmp_path):
    [port] = free_ports(1)
    (tmp_path / "shop.yaml").write_text("{assets: [a], triggers: {first: {when: a}}}")
    with closing(Deployment(f"127.0.0.1:{port}", tmp_path)) as deployment:
        options = ("--port", port, "--data-dir", tmp_path / "kafka", "--web-port", 0)
        dev = deployment.spawn("dev", tmp_path / "shop.yaml", *options, env={"STREAMER_API_TOKEN": ""})
        wait_for(lambda: "Kafka is at" in dev.log.read_text(), "Kafka to start")
        url = announced_url(dev)
        wait_for(lambda: "/triggers/first" in httpx.get(f"{url}/triggers", timeout=None, trust_env=False).text)
        with httpx.Client(base_url=url, timeout=None, trust_env=False) as browser:
            form = preview(browser, "pause", trigger="first").form
        for site, status in (("cross-site", 403), ("same-origin", 200)):
            headers = {"Sec-Fetch-Site": site}
            answer = httpx.post(f"{url}/do/pause", data=form, headers=headers, timeout=None, trust_env=False)
            assert answer.status_code == status
        dev.terminate()
        assert dev.wait(PATIENCE_SECONDS) == 0
