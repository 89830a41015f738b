"""Settled partitions, history and doubts on the pages. The state of a past month comes from a virtual clock."""

from collections import Counter

import pytest

from streamer import times
from streamer.definitions.loading import load_definitions
from streamer.engine import settled
from streamer.engine.revisions import records_of
from streamer.messages.control import NO_TRIGGER, new_command, new_status
from streamer.messages.event import record_from_fields
from streamer.query import partition_queries
from streamer.query.view import View
from tests.support.deployment import Deployment, wait_for
from tests.support.scenarios import StoringDriver
from tests.support.terminal import Terminal
from tests.web.server import Server

START = times.parse_instant("2025-01-01T00:00", "start")
DAYS = [times.iso(START + number * times.DAY)[:10] for number in range(300)]
DAILY = {"partition_by": "start_of_day"}
TRIGGERS = {
    "load": {"when": "raw", **DAILY, "outlets": ["sales"]},
    "report": {"when": "sales & rates & fees", **DAILY},
}
DEFINITIONS = {"assets": ["raw", "sales", "rates", "fees"], "triggers": TRIGGERS}


class Past:
    """Writes a driver's records to a deployment's topics, as a worker would have."""

    def __init__(self, deployment):
        self.deployment, self.now, self._written = deployment, START, {}
        self.driver = StoringDriver(budget=10_000, restarts=False)
        self.driver.revise(records_of(load_definitions(DEFINITIONS)), START)

    def event(self, asset, key):
        self.driver.router.event(
            record_from_fields({"asset": asset, "partition_key": key, "id": str(self.now)}), self.now
        )

    def command(self, action, asset, key):
        self.driver.router.control(new_command(action, NO_TRIGGER, asset=asset, partition_keys=[key]), self.now)

    def report(self, run, status):
        self.driver.router.control(new_status(run["run_id"], run["trigger"], status, self.now, "g", None), self.now)

    def wait(self, duration):
        self.now += duration
        return [each for each in self.driver.advance(self.now) if "events" in each]

    def store(self):
        names, stored = self.deployment.names, self.driver.stored
        for key in sorted({*stored, *self._written}):
            if stored.get(key) != self._written.get(key):
                is_of_partition = key.startswith(("readiness/", "arrival/", "shared/", "settled/", "ids/"))
                self.deployment.produce(
                    names.partitions if is_of_partition else names.conditions, stored.get(key), key=key
                )
        self._written = dict(stored)


@pytest.fixture(scope="module")
def past(kafka, tmp_path_factory):
    deployment = Deployment(kafka.bootstrap_servers, tmp_path_factory.mktemp("memory"), 1)
    Terminal(deployment).apply(DEFINITIONS)
    past = Past(deployment)
    past.command("skip", "raw", DAYS[0])
    for day in DAYS[1:]:
        past.event("raw", day)
    _, *runs = past.wait(times.HOUR)
    for run in runs:
        past.report(run, "succeeded")
    past.wait(40 * times.DAY)
    past.command("mark", "rates", DAYS[-1])
    past.command("skip", "fees", DAYS[-1])
    past.event("raw", DAYS[-1])
    (past.failed,) = past.wait(times.HOUR)
    past.report(past.failed, "failed")
    past.wait(times.HOUR)
    past.store()
    yield past
    deployment.close()


def test_a_view_has_settled_partitions_and_unpacks_only_those_it_is_asked_for(past, monkeypatch):
    deployment = past.deployment
    admin = deployment.connection.admin()
    admin.delete_topics([deployment.names.ledger])[deployment.names.ledger].result()  # 0.2.0 made none.
    with View(deployment.connection, partitions_of=["load"]) as view:
        readiness = view.stored["load"].readiness
        assert len(readiness.blocks) > 1 and list(readiness.live) == [DAYS[-1]]
        assert sorted(readiness) == DAYS and len(readiness) == len(DAYS) and "2024-12-31" not in readiness
        assert view.trigger_state("load", [DAYS[5]]).find(DAYS[5]).history.status == "succeeded"
        assert view.ledger_status() is None and view.ledger_assets() == {}

        monkeypatch.delattr(settled.Settled, "get")
        assert [key for key, _ in partition_queries.failing(view, "load")] == [DAYS[-1]]
        assert list(partition_queries.with_status(view, "load", ["pending"])) == []


def test_the_pages_show_settled_partitions_history_skips_and_doubts(past):
    server = Server(past.deployment).wait_until("stale")

    def counts():
        return Counter(server.column("/triggers/load/partitions", "status", limit=1000))

    assert counts() == {"failed": 1, "succeeded": 297, "fired": 1, "skipped": 1}
    assert server.column("/triggers/load/partitions", "partition_key", status="skipped") == [DAYS[0]]
    assert server.column("/triggers/load/partitions", "status", q=DAYS[1]) == ["fired"]
    page = server.page(f"/triggers/load?partition_key={DAYS[5]}")
    drawn = {
        each["data-key"]: each["class"] for _, each in page.tags if "square" in each.get("class", "") and "href" in each
    }
    assert "succeeded 297" in page.text.lower()
    assert [drawn[day] for day in DAYS[:3]] == ["square skipped", "square fired", "square succeeded"]
    assert "history, still met from an earlier run" in page.text and "forgotten" not in page.text.lower()

    assert (
        "fired over 30 days ago, was never reported on" in server.page(f"/triggers/load?partition_key={DAYS[1]}").text
    )

    text = server.page(f"/triggers/report?partition_key={DAYS[-1]}").text
    assert f"In doubt: the run {past.failed['run_id']} for {DAYS[-1]} did not succeed" in text
    assert "rates met by history" in text and "fees skipped: there is nothing new" in text
    assert "it holds only history" in text and server.api("/triggers/report/partitions", state="waiting")["total"] == 0

    past.event("raw", DAYS[5])
    past.wait(times.HOUR)
    past.store()
    wait_for(lambda: counts() == {"failed": 1, "pending": 1, "succeeded": 296, "fired": 1, "skipped": 1})

    renamed = {"ingest": TRIGGERS["load"] | {"formerly": "load"}, "report": TRIGGERS["report"]}
    Terminal(past.deployment).apply(DEFINITIONS | {"triggers": renamed})
    Terminal(past.deployment).apply(DEFINITIONS | {"triggers": renamed | {"load": {"when": "fees", **DAILY}}})
    wait_for(lambda: len(server.api("/triggers")["items"]) == 3)
    assert counts() == {} and server.api("/triggers/ingest/partitions")["total"] == len(DAYS)
