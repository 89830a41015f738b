"""While Kafka is down, every page answers and says so."""

import os
import signal
from contextlib import closing

import pytest

from streamer.local.broker import LocalKafka
from tests.support.deployment import Deployment, wait_for
from tests.web.forms import preview
from tests.web.server import Page
from tests.web.works import OPERATOR_TOKEN, Works, signed_in

DEFINITIONS = {"assets": ["orders", "unseen"], "triggers": {"load": {"when": "orders", "partition_by": "start_of_day"}}}
DAY = "2026-04-20"


@pytest.mark.thorough
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_pages_show_what_was_known_and_actions_change_nothing(kafka_installed, tmp_path, how):
    with (
        LocalKafka(tmp_path / "kafka") as kafka,
        closing(Deployment(kafka.bootstrap_servers, tmp_path, shards=1)) as deployment,
    ):
        works = Works(deployment, DEFINITIONS)
        server, browser = works.server, signed_in(works.server, OPERATOR_TOKEN)
        works.publish("orders", DAY)
        works.publish("unseen", DAY)
        [run] = works.runs("load", 1)
        works.report(run, "started")
        works.steering.fire("load", "2026-04-21", reason="by hand")
        known = {
            "/asset?name=orders": "1 present",
            f"/asset/clear?name=orders&partition_key={DAY}": f"load {DAY} running",
            f"/runs/{run.run_id}": "Running for",
            "/activity": "by hand",
            "/runners": "No runner is up",
            "/slower": "No job has got slower",
        }
        for path, text in known.items():
            works.shows(path, text)
        pausing = preview(browser, "pause", trigger="load")

        os.kill(kafka.pid, how)
        try:
            server.wait_until("unreachable")
            wait_for(lambda: "Nothing was changed" in preview(browser, "pause", trigger="load").text, "all readers")
            for path, text in (known | {"/asset?name=unseen": "It is not known which keys exist"}).items():
                shown = server.page(path).text
                assert "Kafka cannot be read. This is the last known state" in shown and text in shown, shown
            log = server.http.get(f"/api/v1/runs/{run.run_id}/logs")
            assert (log.status_code, "Kafka" in log.json()["error"]) == (503, True)
            assert "Kafka" in Page(server.http.get(f"/runs/{run.run_id}/logs").text).text
            for answer in (
                preview(browser, "retract", asset="orders", partition_key=DAY),
                preview(browser, "rerun", run_id=run.run_id),
                pausing.confirm(),
            ):
                assert (answer.status, "Nothing was changed" in answer.text) == (503, True), answer.text
        finally:
            if how == signal.SIGSTOP:
                os.kill(kafka.pid, signal.SIGCONT)
        if how == signal.SIGSTOP:
            works.shows("/asset?name=unseen", "1 present")
            wait_for(lambda: pausing.confirm().status == 200, "the pause")
        assert "Traceback" not in server.process.log.read_text()
