"""`explain --upstream`. Each test has triggers and assets of its own."""

import pytest

from tests.support.deployment import wait_for
from tests.support.terminal import with_worker

DAY = "2026-04-23"
DAILY, HOURLY = {"partition_by": "start_of_day"}, {"partition_by": "start_of_hour"}
REGIONAL = {"partition_by": {"kind": "product", "mappers": ["identity", "start_of_day"]}}
OF_HOURS = {"kind": "rollup", "upstream_mapper": "start_of_day", "window": "day"}
OF_REGIONS = {
    "kind": "rollup",
    "upstream_mapper": {"kind": "fixed", "downstream_key": "all"},
    "window": {"kind": "segment", "segments": ["eu", "us"]},
}
TRIGGERS = {
    "clean": {"when": "raw", **HOURLY, "outlets": ["cleaned"]},
    "total": {"when": "cleaned", "partition_by": OF_HOURS, "outlets": ["totals"]},
    "report": {"when": "totals & (rates | guess)", **DAILY},
    "sell": {"when": "orders", **DAILY, "outlets": ["sales"]},
    "dimension": {"schedule": {"kind": "cron", "cron": "0 0 1 1 *"}, "outlets": ["customers"]},
    "window": {
        "when": "sales & customers",
        **DAILY,
        "inputs": {"sales": {"offsets": {"from": -2, "to": 0}}, "customers": {"latest": True}},
    },
    "regional": {
        "when": "visits",
        "partition_by": {"kind": "product", "mappers": ["identity", "start_of_day"]},
        "outlets": ["counted"],
    },
    "world": {"when": "counted", "partition_by": {"kind": "product", "mappers": [OF_REGIONS, "start_of_day"]}},
    "plan": {"manual": True, "partition_by": "start_of_month", "outlets": ["budget"]},
    "spend": {
        "when": "budget",
        "partition_by": {"kind": "fan_out", "upstream_mapper": "start_of_month", "window": "month"},
    },
    "load": {"when": "file", "partition_by": "identity", "outlets": ["loaded"]},
    "check": {"when": "loaded & approval", "partition_by": "identity"},
    "mail": {"when": "loaded & approval"},
    "branch": {"when": "feed", **DAILY, "outlets": ["branched"]},
    "join": {"when": "branched | feed", **DAILY, "wait_for_upstream": True},
    "balance": {
        "when": "bookings & balances",
        **DAILY,
        "first_partition": "2026-04-21",
        "inputs": {"balances": {"offsets": -1}},
        "outlets": ["balances"],
    },
    "sort": {"when": "scan", **REGIONAL, "outlets": ["sorted"]},
    "ship": {"when": "sorted & van", **REGIONAL},
    "stock": {"when": "sorted", "partition_by": "identity"},
    "copy": {"when": "original", "partition_by": "identity", "outlets": ["copied"]},
    "bill": {"when": "copied & meter", "partition_by": {"kind": "product", "mappers": ["identity", OF_HOURS]}},
    "parse": {"when": "logs", **DAILY, "outlets": ["parsed"]},
    "trend": {"when": "parsed", **DAILY, "inputs": {"parsed": {"offsets": {"from": -4, "to": 0}}}},
    "carry": {
        "when": "change & carried",
        **DAILY,
        "first_partition": "2026-04-21",
        "inputs": {"carried": {"offsets": -1}},
        "outlets": ["carried"],
    },
}
ASSETS = """
    raw cleaned totals rates guess orders sales customers visits counted budget file loaded approval bookings balances
    feed branched scan sorted van original copied meter logs parsed change carried
"""


@pytest.fixture(scope="module")
def terminal(kafka, tmp_path_factory):
    definitions = {"assets": ASSETS.split(), "triggers": TRIGGERS}
    with with_worker(kafka, tmp_path_factory.mktemp("upstream"), definitions) as terminal:
        yield terminal


@pytest.fixture
def place(terminal):
    return terminal.deployment


def causes(terminal, trigger, key=None):
    terminal.deployment.settle()
    (upstream,) = terminal.json("explain", trigger, "--upstream", *(["--partition", key] if key else []))
    return [(each["kind"], each["asset"] or each["trigger"], *each["partition_keys"]) for each in upstream["causes"]]


def test_each_missing_member_of_a_rollup_is_followed_to_its_own_cause(terminal, place):
    place.publish("rates", partition_key=DAY)
    for hour in range(22):
        place.publish("raw", partition_key=f"{DAY}T{hour:02}")
    *others, failed, cancelled, running, _ = place.runs_of("clean")
    for run in others:
        place.report(run, "succeeded")
    place.report(failed, "failed", "[bold]no space left")
    place.report(cancelled, "cancelled")
    place.report(running, "started")

    assert causes(terminal, "report") == [
        ("failed", "clean", f"{DAY}T18"),
        ("cancelled", "clean", f"{DAY}T19"),
        ("pending", "clean", f"{DAY}T21"),
        ("source", "raw", f"{DAY}T22", f"{DAY}T23"),
        ("running", "clean", f"{DAY}T20"),
    ]
    drawn = terminal("explain", "report", "--upstream").out
    assert f"── clean [{DAY}T18]: its run {failed.run_id} failed: [bold]no space left" in drawn
    assert "... and 3 more of clean" in drawn and "\n  streamer runs rerun --failed clean\n" in drawn


def test_offsets_a_pause_and_a_schedule(terminal, place):
    place.publish("orders", partition_key="2026-04-22")
    place.report(place.runs_of("sell")[0], "succeeded")
    terminal("triggers", "pause", "sell")
    place.publish("orders", partition_key=DAY)

    assert causes(terminal, "window", DAY) == [
        ("paused", "sell", "2026-04-21", DAY),
        ("source", "orders", "2026-04-21"),
        ("tick", "dimension"),
    ]


def test_segments_that_the_producer_does_not_declare(terminal, place):
    place.publish("visits", partition_key=f"eu|{DAY}")
    place.report(place.runs_of("regional")[0], "failed")

    assert causes(terminal, "world", f"all|{DAY}") == [
        ("failed", "regional", f"eu|{DAY}"),
        ("source", "visits", f"us|{DAY}"),
    ]


def test_a_fan_out_leads_back_to_its_one_period(terminal):
    assert causes(terminal, "spend", DAY) == [("manual", "plan", "2026-04")]


def test_keys_that_are_no_times_and_an_event_that_was_taken_back(terminal, place):
    for key in ("a.csv", "b.csv"):
        place.publish("file", partition_key=key)
        place.publish("approval", partition_key=key)
    first, second = place.runs_of("load")
    place.report(first, "failed")

    assert causes(terminal, "check", "a.csv") == [("failed", "load", "a.csv")]
    assert causes(terminal, "mail") == [("failed", "load", "a.csv"), ("pending", "load", "b.csv")]
    place.report(second, "succeeded")
    place.report(place.runs_of("check")[0], "succeeded")
    assert causes(terminal, "check", "b.csv") == []
    terminal("assets", "retract", "loaded", "--partition", "b.csv")
    assert causes(terminal, "check", "b.csv") == [("not_counted", "load", "b.csv")]


def test_a_trigger_that_builds_on_itself_leads_back_to_its_gap(terminal, place):
    for day in ("2026-04-22", DAY):
        place.publish("bookings", partition_key=day)

    assert causes(terminal, "balance", DAY) == [("source", "bookings", "2026-04-21")]


def test_a_run_that_waits_for_upstream_leads_to_the_work_that_holds_it(terminal, place):
    place.publish("feed", partition_key=DAY)

    wait_for(lambda: causes(terminal, "join", DAY) == [("pending", "branch", DAY), ("held", "join", DAY)], seconds=20)


def repairs(terminal, trigger, key):
    (upstream,) = terminal.json("explain", trigger, "--upstream", "--partition", key)
    return [each["repair"] for each in upstream["causes"]]


def test_a_doubt_leads_to_its_failure_in_that_segment_alone(terminal, place):
    for region in ("us", "eu"):
        place.publish("scan", partition_key=f"{region}|{DAY}")
    us, eu = place.runs_of("sort")
    place.report(eu, "succeeded")
    place.report(us, "failed")
    place.publish("scan", partition_key=f"eu|{DAY}")
    place.report(again := place.runs_of("sort")[2], "failed")
    wait_for(lambda: "in doubt" in terminal("explain", "ship", "--partition", f"eu|{DAY}").out)
    place.publish("van", partition_key=f"eu|{DAY}")
    place.settle()

    explained = terminal("explain", "ship", "--partition", f"eu|{DAY}").out
    assert f"the run {again.run_id} for eu|{DAY} did not succeed" in explained and "van  news, met since" in explained
    assert causes(terminal, "ship", f"eu|{DAY}") == [("failed", "sort", f"eu|{DAY}")]
    assert causes(terminal, "stock", f"eu|{DAY}") == [
        ("failed", "sort", f"eu|{DAY}"),
        ("pending", "stock", f"eu|{DAY}"),
    ]
    assert causes(terminal, "ship", f"asia|{DAY}") == [
        ("source", "van", f"asia|{DAY}"),
        ("source", "scan", f"asia|{DAY}"),
    ]


def test_members_keep_their_segments_whether_or_not_the_producer_says_what_its_keys_are(terminal, place):
    for hour in range(20):
        place.publish("copied", partition_key=f"eu|{DAY}T{hour:02}")
        place.publish("meter", partition_key=f"eu|{DAY}T{hour:02}")
    for region in ("eu", "us"):
        place.publish("original", partition_key=f"{region}|{DAY}T20")
    for run in place.runs_of("copy"):
        place.report(run, "failed")

    assert causes(terminal, "bill", f"eu|{DAY}") == [
        ("failed", "copy", f"eu|{DAY}T20"),
        ("source", "meter", f"eu|{DAY}T20 to eu|{DAY}T23"),
        ("source", "original", *(f"eu|{DAY}T{hour}" for hour in (21, 22, 23))),
    ]


def test_the_marks_that_it_suggests_for_days_from_before_the_pipeline_start_the_run(terminal, place):
    terminal("assets", "mark", "logs", "--partition", "2026-04-22")
    place.publish("logs", partition_key=DAY)
    place.report(place.runs_of("parse")[0], "succeeded")

    assert causes(terminal, "trend", DAY) == [
        ("source", "logs", "2026-04-19", "2026-04-20", "2026-04-21"),
        ("unannounced", "parse", "2026-04-22"),
    ]
    assert causes(terminal, "parse", "2026-04-22") == [("no_news", "parse", "2026-04-22")]
    commands = repairs(terminal, "trend", DAY)
    assert commands == [
        "streamer assets mark parsed --from-partition 2026-04-19 --to-partition 2026-04-21",
        "streamer assets mark parsed --partition 2026-04-22",
    ]
    assert f"never announced:\n  {commands[0]}\n" in terminal("explain", "trend", "--upstream", "--partition", DAY).out
    for command in commands:
        terminal(*command.split()[1:])
    assert [run.partition_key for run in place.runs_of("trend")] == [DAY]


def test_a_chain_backfill_says_which_run_stopped_it(terminal, place):
    terminal("triggers", "backfill", "carry", "--from-partition", "2026-04-21", "--to-partition", DAY)
    place.report(failed := place.runs_of("carry")[0], "failed")
    place.settle()

    assert f"1 fired so far; stopped by the run {failed.run_id}" in terminal("explain", "carry").out
