"""The commands that only read, on one deployment whose events are all in."""

import re

import pytest

from streamer import times
from streamer.query.view import STALE_AFTER
from tests.support.terminal import Terminal, with_worker

HOSTILE = "[red]x[/] :smile: \x1b[2J\nforged"
SHOWN = "[red]x[/] :smile: \\x1b[2J\\nforged"
ISO_KEY = "2026-04-23T00:00:00+00:00"
HOURS = {"mapper": {"kind": "rollup", "upstream_mapper": "start_of_day", "window": "day"}, "where": {"rows": {"gt": 0}}}
DEFINITIONS = {
    "assets": {
        "sales": {"uri": "s3://lake/sales", "description": HOSTILE},
        "inventory": "s3://lake/inventory",
        **dict.fromkeys(["clicks", "daily", "odd", "busy"]),
    },
    "triggers": {
        "full": {"when": "sales & inventory", "deadline": {"after": "6h", "then": "fire"}},
        "quick": {"when": "sales | inventory", "outlets": ["daily"]},
        "report": {"when": "daily & clicks", "partition_by": "start_of_day", "inputs": {"clicks": HOURS}},
        "each": {"when": "odd", "partition_by": "identity"},
        "pair": {"when": "odd & daily", "partition_by": "identity"},
    },
}


@pytest.fixture(scope="module")
def terminal(kafka, tmp_path_factory):
    with with_worker(kafka, tmp_path_factory.mktemp("looking"), DEFINITIONS) as terminal:
        # An event that is appended just as a round of routing starts may arrive a moment later than Kafka says.
        terminal.worker.terminate()
        terminal.worker.wait()
        publish = terminal.deployment.publish
        publish("s3://lake/sales/", id="first")
        for name in ("s3://lake/inventry", "s3://lake/refunds", HOSTILE):
            publish(name)
        for hour, rows in ((0, 1), (1, 1), (7, 1), (8, 0)):
            publish("clicks", partition_key=f"2026-04-23T{hour:02}", extra=f'{{"rows": {rows}}}')
        for key in ("mars", "venus"):
            publish("clicks", partition_key=key, extra='{"rows": 1}')
        for key in (HOSTILE, ISO_KEY):
            publish("odd", partition_key=key)
        for number in range(25):
            publish("busy", id=str(number))
        terminal.worker = terminal.deployment.worker()
        terminal.deployment.settle()
        yield terminal


def timeless(printed):
    return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ", "TIME", re.sub(r"\(in \w+\)", "(in X)", printed.out)).splitlines()


def test_explain_draws_the_condition_the_timer_and_the_near_miss(terminal):
    assert timeless(terminal("explain", "full")) == [
        "full: waiting for inventory",
        "├── ✗ all of",
        "│   ├── ✓ sales  news, met since TIME",
        "│   └── ✗ inventory  missing",
        "└── at TIME (in X) the deadline passes, and it fires with what it has",
        "hint      an event came for s3://lake/inventry; did you mean s3://lake/inventory?",
    ]


def test_explain_lists_waiting_partitions_with_missing_ranges_and_ignored_events(terminal):
    lines = timeless(terminal("explain", "report"))

    assert lines[:7] == [
        "report: 1 partition waiting",
        "report [2026-04-23]: waiting for daily and 21 more of clicks",
        "└── ✗ all of",
        "    ├── ✗ daily  missing",
        "    └── ✗ clicks  3 of 24 members; only where rows gt 0",
        "        └── missing 2026-04-23T02 to 2026-04-23T06, 2026-04-23T08 to 2026-04-23T23",
        "ignored   clicks [2026-04-23T08] at TIME: rows is 0, not gt 0",
    ]
    assert lines[7].startswith("ignored   2 events, the latest clicks [venus] at TIME: 'venus' is not an ISO 8601 date")


@pytest.mark.parametrize(("day", "state"), [("2026-04-23", "waiting"), ("2026-04-29", "idle")])
def test_explain_follows_an_events_key_to_its_partition(terminal, day, state):
    (explanation,) = terminal.json("explain", "report", "--partition", f"{day}T05")

    assert (explanation["partition_key"], explanation["state"]) == (day, state)
    assert explanation["missing"] == ["clicks", "daily"]
    assert explanation["notes"][0] == f"An event with the key {day}T05 counts for the partition {day}."


def test_explain_says_what_is_wrong_with_a_question(terminal):
    assert "Known keys look like 2026-04-23." in terminal("explain", "report", "--partition", "23/4").out
    assert "not partitioned" in terminal("explain", "full", "--partition", "k", code=2).err
    assert "Did you mean report?" in terminal("explain", "reprot", code=2).err


def test_explain_counts_the_partitions_beyond_its_limit(terminal):
    assert "... and 1 more. --partition KEY" in terminal("explain", "pair", "--limit", 1).out


def test_explain_leaves_a_key_that_looks_like_a_time_as_it_is(terminal):
    assert f"last run  TIME for {ISO_KEY} (assets); 2 runs in all" in timeless(terminal("explain", "each"))


def test_explain_draws_in_ascii_where_it_must(terminal):
    drawn = terminal.deployment.cli("explain", "pair", "--partition", "é", env={"PYTHONIOENCODING": "ascii"}).stdout

    assert drawn.startswith("pair [\\xe9]: waiting")
    assert "[ ] odd  missing" in drawn


@pytest.mark.parametrize("command", ["explain pair", "assets list", "assets details sales", "assets events odd"])
def test_hostile_text_is_shown_as_text(terminal, command):
    printed = terminal(*command.split()).out

    assert SHOWN in printed
    assert "\x1b" not in printed


def test_old_state_is_shown_with_its_age(terminal, monkeypatch):
    now = times.now
    monkeypatch.setattr(times, "now", lambda: now() + times.HOUR)

    (explanation,) = terminal.json("explain", "full")

    assert explanation["lag_seconds"] * times.SECOND > STALE_AFTER
    assert re.fullmatch(r"This is the state of 1h\w* ago. Is a worker running\?", explanation["notes"][-1])
    assert "Is a worker running?" in terminal("triggers", "list").err


def test_triggers_are_listed_with_what_waits(terminal):
    rows = {row["name"]: (row["state"], row["waiting"], row["runs"]) for row in terminal.json("triggers", "list")}

    assert rows == {
        "each": ("idle", 0, 2),
        "full": ("waiting", 1, 0),
        "pair": ("waiting", 2, 0),
        "quick": ("idle", 0, 1),
        "report": ("waiting", 1, 0),
    }


def test_assets_are_listed_with_their_links_and_near_misses(terminal):
    rows = {row["name"]: row for row in terminal.json("assets", "list")}

    assert (rows["daily"]["producers"], rows["daily"]["consumers"]) == (["quick"], ["pair", "report"])
    assert (rows["sales"]["event_count"], rows["inventory"]["updated_at"]) == (1, None)
    undeclared = {name: row["did_you_mean"] for name, row in rows.items() if not row["declared"]}
    assert undeclared == {"s3://lake/inventry": "s3://lake/inventory", "s3://lake/refunds": None, HOSTILE: None}


def test_an_asset_is_found_by_its_uri(terminal):
    (details,) = terminal.json("assets", "details", "S3://lake/sales/")

    assert details["name"] == "sales"
    assert [(each["id"], each["arrived_at"]) for each in details["recent_events"]] == [("first", details["updated_at"])]
    assert "Did you mean sales?" in terminal("assets", "details", "sale", code=2).err


@pytest.mark.parametrize(
    ("options", "first"), [((), 5), (("--limit", 2), 23), (("--limit", 22), 3), (("--since", "1h"), 0)]
)
def test_events_come_from_the_topic_when_more_are_wanted_than_are_remembered(terminal, options, first):
    assert [int(event["id"]) for event in terminal.json("assets", "events", "busy", *options)] == list(range(first, 25))


def test_an_event_is_the_same_remembered_and_read_again(terminal):
    assert terminal.json("assets", "events", "clicks") == terminal.json("assets", "events", "clicks", "--since", "1h")


def test_notices_are_filtered(terminal):
    def keys(*options):
        return [notice["partition_key"] for notice in terminal.json("notices", *options)]

    assert keys() == keys("report", "--kind", "rejected", "--since", "1h") == ["mars", "venus"]
    assert keys("--limit", 1) == ["venus"]
    assert keys("full") == keys("--kind", "overdue") == keys("--since", "2999-01-01") == []
    assert terminal("notices", "reprot") == ("No notices.\n", "No trigger is called reprot. Did you mean report?\n")


def test_a_replay_shows_runs_added_lost_and_moved_and_writes_nothing(terminal):
    deployment = terminal.deployment
    triggers = DEFINITIONS["triggers"] | {"full": {"when": "sales"}, "quick": {"when": "sales", "debounce": "1m"}}
    del triggers["each"]
    changed = terminal.file(DEFINITIONS | {"triggers": triggers}, "changed.yaml")
    topics = (deployment.names.definitions, deployment.names.triggers)
    before = [len(deployment.messages(topic)) for topic in topics]
    soon = times.iso(times.now() + times.HOUR)

    runs = terminal.json("simulate", changed, "--replay", "--until", soon)

    assert [(run["change"], run["trigger"]) for run in runs] == [
        ("added", "full"),
        ("lost", "each"),
        ("lost", "each"),
        ("moved", "quick"),
    ]
    assert runs[-1]["was_fired_at"] == runs[0]["fired_at"]
    assert [len(deployment.messages(topic)) for topic in topics] == before
    same = terminal("simulate", terminal.file(DEFINITIONS), "--replay").out
    assert re.fullmatch(r"Over 37 events since .*: 0 runs added, 0 lost, 0 moved, 3 unchanged.\n", same)
    assert terminal.json("simulate", changed, "--replay", "--since", times.iso(times.now())) == []


def test_explain_says_first_that_an_operand_is_all_ignored(deployment):
    terminal = Terminal(deployment)
    terminal.apply(
        {"assets": ["a", "b", "c"], "triggers": {"t": {"when": "2 of (a, b, c)", "partition_by": "identity"}}}
    )
    deployment.worker()
    deployment.publish("a")
    deployment.publish("a")
    deployment.publish("b", partition_key="k")
    deployment.settle()

    lines = terminal("explain", "t").out.splitlines()

    assert lines[0].startswith("t: the last 2 events of a were all ignored (it has no partition key")
    assert lines[1:3] == ["t [k]: waiting for 1 more of (a, c)", "└── ✗ at least 2 of"]
