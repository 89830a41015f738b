"""The pages about jobs: logs, times, runners, and what a run waits behind."""

import threading
from collections import defaultdict
from contextlib import closing, contextmanager
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from streamer import Runner, Steering, times
from streamer.messages import leases
from streamer.messages.control import new_status
from streamer.messages.formats import RUN_STATUS
from streamer.web.api.jobs import get_log
from tests.support.deployment import PATIENCE_SECONDS, Deployment, wait_for
from tests.support.runs import Stage, run_record, running
from tests.support.terminal import Terminal
from tests.web.shop import MARKUP
from tests.web.works import Works

KEYED = {"partition_by": "identity"}
DAILY_TICKS = {"kind": "cron_partition", "cron": "0 6 * * *", "key_format": "%Y-%m-%d"}
TRIGGERS = {
    **{name: {"when": name, **KEYED} for name in ("talk", "hog", "starved", "stubborn", "orphan", "shown", "plain")},
    **{name: {"when": name, **KEYED, "pool": "db"} for name in ("holder", "crowd")},
    **{name: {"manual": True} for name in ("slowing", "steady", "mended")},
    "ticking": {"when": "schedule & ticking", "schedule": DAILY_TICKS},
}
DEFINITIONS = {"assets": list(TRIGGERS), "pools": {"db": 1}, "triggers": TRIGGERS}


@pytest.fixture(scope="module")
def works(kafka, tmp_path_factory):
    with closing(Deployment(kafka.bootstrap_servers, tmp_path_factory.mktemp("jobs"))) as deployment:
        yield Works(deployment, DEFINITIONS)


@contextmanager
def runner_of(works, *triggers):
    """It has one slot. Each job prints a line, waits until its key is let go, and prints another."""
    let_go, deployment = defaultdict(threading.Event), works.deployment
    runner = Runner(deployment.connection.bootstrap_servers, prefix=deployment.prefix, logs=True)

    @runner.on(*triggers)
    def job(run):
        print(f"first {MARKUP}")
        let_go[run.partition_key].wait(PATIENCE_SECONDS)
        print("second")

    with running(runner):
        try:
            yield let_go
        finally:
            for key in "abc":
                let_go[key].set()


def cause_of(works, trigger, key, kind, words=""):
    """The one cause, once it is of this kind. The command must tell the same."""

    def causes():
        found = works.server.api(f"/triggers/{trigger}/upstream", partition_key=key)["causes"]
        return [each["kind"] for each in found] == [kind] and words in found[0]["message"] and found

    found = wait_for(causes, f"{trigger} to be {kind}")
    assert works.steering.upstream(trigger, key)["causes"] == found
    return found[0]


def health_of(works, trigger):
    return works.server.column("/triggers", "health", q=trigger)[0]


def statuses_of(works, trigger):
    """What the command lists, what the API lists, and what each explains."""
    listed = {row["name"]: row["status"] for row in Terminal(works.deployment).json("triggers", "list")}
    explained = (works.steering.explain(trigger), works.server.api(f"/triggers/{trigger}"))
    return {listed[trigger], *works.server.column("/triggers", "status", q=trigger), *(e["status"] for e in explained)}


def test_a_log_is_read_while_its_job_runs_and_goes_on_from_a_position(works):
    with runner_of(works, "talk") as let_go:
        works.publish("talk", "a")
        [run] = works.runs("talk", 1)
        path = f"/runs/{run.run_id}/logs"
        first = wait_for(lambda: (log := works.server.http.get(f"/api/v1{path}").json()).get("attempts") and log)
        assert (first["attempts"][0]["output"], first["running"]) == (f"first {MARKUP}\n", 1)
        assert works.server.api(path, position=first["position"])["attempts"] == []
        let_go["a"].set()
        works.shows(f"/runs/{run.run_id}", "Attempt 1 succeeded")
    [rest] = works.server.api(path, position=first["position"])["attempts"]
    assert (rest["output"], rest["status"]) == ("second\n", "succeeded")
    text = works.server.http.get(path)
    assert text.headers["content-type"].startswith("text/plain")
    assert text.text == f"--- attempt 1: succeeded\nfirst {MARKUP}\nsecond\n"
    for wrong, status in (
        (f"{path}?position=x", 400),
        (f"{path}?position=[{10**30},{{}}]", 200),
        ("/runs/no/logs", 404),
    ):
        assert works.server.http.get(f"/api/v1{wrong}").status_code == status


def test_a_log_is_masked_before_it_is_handed_to_the_servers_loop():
    page = SimpleNamespace(attempts=[{"output": "db://ann:hunter2222@host/x"}])
    body = get_log(SimpleNamespace(log_of=lambda run_id, position: page), "a-run").body
    assert b"host/x" in body and b"hunter2222" not in body


def test_a_run_behind_a_busy_runner_is_queued_and_names_the_job_in_its_way(works):
    with runner_of(works, "hog", "starved"):
        works.publish("hog", "a")
        [hog] = works.runs("hog", 1)
        works.shows(f"/runs/{hog.run_id}", "Running for")
        works.publish("starved", "b", "c")
        starved = works.runs("starved", 2)[0]

        cause = cause_of(works, "starved", "b", "queued", "(2 runs of starved in all): the runner on")
        assert [(each["run_id"], each["partition_key"]) for each in cause["holders"]] == [(hog.run_id, "a")]
        for path in ("/triggers/starved/upstream?partition_key=b", f"/runs/{starved.run_id}"):
            page = works.shows(path, "is busy with 1 job")
            assert f"/runs/{hog.run_id}" in page.links and "no runner" not in page.text
        assert (
            f"held by hog [a]: {hog.run_id}, on " in Terminal(works.deployment)("explain", "starved", "--upstream").out
        )
        assert (health_of(works, "hog"), health_of(works, "starved")) == (["running"], ["queued"])
        assert statuses_of(works, "hog") == {"running"}
        assert f"/runs/{hog.run_id}" in works.shows("/runners?q=starved", "1 of 1 slot in use, for hog, starved").links


def test_a_job_that_is_reported_without_a_lease_is_running_until_it_ends(works):
    works.publish("plain", "a")
    [run] = works.runs("plain", 1)
    for reported, status in (("started", "running"), ("succeeded", "idle")):
        works.report(run, reported)
        wait_for(lambda expected=status: health_of(works, "plain") == [expected], f"it to be {status}")
        assert statuses_of(works, "plain") == {status}


def test_a_run_waits_for_the_job_of_a_cancelled_one_that_is_still_alive(works):
    with runner_of(works, "stubborn") as let_go:
        works.publish("stubborn", "a")
        [first] = works.runs("stubborn", 1)
        works.shows(f"/runs/{first.run_id}", "Running for")
        works.steering.cancel(first.run_id)
        works.publish("stubborn", "a")

        cause = cause_of(works, "stubborn", "a", "queued", "an earlier run of its partition, whose job is still alive")
        assert [each["run_id"] for each in cause["holders"]] == [first.run_id]
        works.shows("/triggers/stubborn/upstream?partition_key=a", f"{first.run_id} cancelled on")
        works.shows("/runners", "its job has yet to end")
        let_go["a"].set()
        wait_for(lambda: health_of(works, "stubborn") == ["idle"], "both jobs to end")


def test_a_lost_runner_is_listed_first_and_is_the_cause(works):
    works.publish("orphan", "a")
    [run] = works.runs("orphan", 1)
    wait_for(lambda: health_of(works, "orphan") == ["pending"], "a run that waits for a runner")
    works.report(run, "started")
    held = {"run_id": run.run_id, "trigger": "orphan", "partition_key": "a", "since": (now := times.now())}
    loss = {"runner": "gone", "name": MARKUP, "last_heard_at": now, "leased_until": now + times.MINUTE, "runs": [held]}
    beat = {"runner": "here", "name": "!first by name", "started_at": now, "state": "stopping", "offers": []}
    for format, record in ((leases.LOST_RUNNER, loss), (leases.HEARTBEAT, beat)):
        value, key = leases.entry(format, record, record["runner"], 0)
        works.deployment.produce(works.deployment.names.leases, value, key=key)

    cause_of(works, "orphan", "a", "runner_lost", f"another may take over from {times.iso(now + times.MINUTE)}")
    assert "Nobody has taken over its 1 run" in works.shows("/runners", "!first by name stopping").text
    assert works.server.column("/runners", "name")[:2] == [MARKUP, "!first by name"]
    assert works.server.column("/runners", "id", state="lost") == ["gone"]
    wait_for(lambda: health_of(works, "orphan") == ["lost"], "the trigger to show the loss")
    assert statuses_of(works, "orphan") == {"lost"}
    assert "Runs wait for 1 lost runner" in works.server.page("/").text
    assert f"the runner on {MARKUP} has its run" in works.server.page(f"/runs/{run.run_id}").text
    works.report(run, "started", attempt=1, message="lost: its runner died")
    works.report(run, "started")
    assert "Attempt 1 lost" in works.shows(f"/runs/{run.run_id}", "Attempt 2 running").text


def test_a_pool_names_its_holder_and_counts_all_that_wait(works):
    works.publish("holder", "a")
    [holder] = works.runs("holder", 1)
    works.publish("crowd", *(f"k{number}" for number in range(150)))
    works.shows("/pools", "150 runs of crowd")
    works.publish("holder", "b")
    Steering.over(works.deployment.connection, wait=0).backfill("holder", "x", "y", "z")

    cause = cause_of(works, "crowd", "k149", "held", "the pool db: 1 of 1 slot taken, 154 runs queued")
    assert [each["run_id"] for each in cause["holders"]] == [holder.run_id]
    assert f"/runs/{holder.run_id}" in works.server.page("/triggers/crowd/upstream").links
    assert works.steering.explain("holder")["pool"]["queued"] == {"crowd": 150, "holder": 4}
    works.report(holder, "succeeded")
    works.shows("/pools", "149 runs of crowd")


def test_a_partition_waits_for_its_own_tick_and_not_the_next(works):
    works.publish("ticking", "2020-03-04", "2999-03-04")

    past = cause_of(works, "ticking", "2020-03-04", "missed_tick", "was due at 2020-03-04T06:00:00")
    assert past["repair"] == "streamer triggers backfill ticking --partition 2020-03-04"
    repair = urlencode({"trigger": "ticking", "from_partition": "2020-03-04", "to_partition": "2020-03-04"})
    assert f"/do/backfill?{repair}" in works.server.page("/triggers/ticking/upstream?partition_key=2020-03-04").links
    cause_of(works, "ticking", "2999-03-04", "tick", "is due at 2999-03-04T06:00:00")


def test_times_are_charted_and_only_a_job_whose_successes_take_longer_is_slower(works):
    took = {
        "slowing": [("succeeded", 10)] * 3 + [("succeeded", 30)] * 3,
        "steady": [("succeeded", 100)] * 3 + [("succeeded", 110)] * 3,
        "mended": [("failed", 1)] * 3 + [("succeeded", 60)] * 3,
    }
    runs, reports, now = [], [], times.now()
    for name, outcomes in took.items():
        for days, (status, seconds) in zip((10, 9, 8, 3, 2, 1), outcomes, strict=True):
            runs.append(run := run_record(name, fired_at=now - days * times.DAY))
            for word, after in (("started", 5), (status, 5 + seconds)):
                reports.append(new_status(run["run_id"], name, word, run["fired_at"] + after * times.SECOND, "jobs"))
    Stage(works.deployment).fire_all(runs)
    works.deployment.produce(works.deployment.names.control, *map(RUN_STATUS.encode, reports), key="any")

    page = works.shows("/triggers/mended", "median 1 min in the last 7 days")
    assert [each["class"] for _, each in page.tags if each.get("class", "").startswith("bar ")][:4] == [
        *["bar failed"] * 3,
        "bar succeeded",
    ]
    timed = works.server.api("/triggers/slowing/timings", limit=4)["runs"]
    assert [(each["queued_seconds"], each["running_seconds"]) for each in timed] == [(5, 10), *[(5, 30)] * 3]
    works.shows("/slower", "slowing 3.0\N{MULTIPLICATION SIGN} 10 s → 30 s 5.0 s → 5.0 s 3 → 3")
    assert works.server.column("/slower", "trigger") == ["slowing"]
    works.shows("/slower?period=1d", "No job has got slower")
    assert works.server.http.get("/api/v1/slower?period=1s").status_code == 400


@pytest.mark.extended
def test_a_runs_page_follows_its_log(works, page):
    with runner_of(works, "shown") as let_go:
        works.publish("shown", "a")
        [run] = works.runs("shown", 1)
        works.shows(f"/runs/{run.run_id}", "Running for")
        page.goto(f"{works.server.url}/runs/{run.run_id}")
        page.evaluate("window.isSamePage = true")
        log = page.get_by_role("log")
        log.get_by_text(f"first {MARKUP}").wait_for()
        assert "second" not in log.inner_text()
        let_go["a"].set()
        log.get_by_text("It ended: succeeded.").wait_for()
    assert "".join(log.locator("pre").all_text_contents()) == f"first {MARKUP}\nsecond\n"
    assert page.evaluate("window.isSamePage") and page.locator("main img").count() == 0
