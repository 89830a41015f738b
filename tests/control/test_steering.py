"""The commands that change something. Each test has triggers and assets of its own."""

import base64

import pytest

from streamer.messages.formats import EVENT
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.terminal import with_worker

NEVER_AGAIN = {"start_date": "2001-01-01", "end_date": "2001-01-01"}
DEFINITIONS = {
    "assets": ["a", "b", "c", "d", "e", "late"],
    "triggers": {
        "pausing": {"when": "a"},
        "dropping": {"when": "b"},
        "clearing": {"when": "c & d", "partition_by": "identity"},
        "manual": {"when": "e"},
        "daily": {
            "schedule": {"kind": "cron_partition", "cron": "0 0 * * *", "timezone": "Europe/Berlin", **NEVER_AGAIN}
        },
        "held": {"schedule": {"kind": "cron", "cron": "0 0 * * *", **NEVER_AGAIN}},
    },
}


@pytest.fixture(scope="module")
def terminal(kafka, tmp_path_factory):
    with with_worker(kafka, tmp_path_factory.mktemp("steering"), DEFINITIONS) as terminal:
        yield terminal


def runs_of(terminal, trigger, reason):
    terminal.deployment.settle()
    return [run.to_dict() for run in terminal.deployment.runs() if (run.trigger, run.reason) == (trigger, reason)]


def test_a_pause_holds_events_until_it_ends(terminal):
    assert terminal("triggers", "pause", "pausing").out == "Paused pausing. Its events are still counted.\n"
    terminal.deployment.publish("a")
    terminal.deployment.publish("a")
    assert runs_of(terminal, "pausing", "assets") == []
    assert terminal("explain", "pausing").out.startswith("pausing: ready, but held back: paused since ")

    assert terminal("triggers", "resume", "pausing").out == "Resumed pausing.\n"
    assert [run["event_count"] for run in runs_of(terminal, "pausing", "assets")] == [2]


def test_resuming_can_drop_what_waits(terminal):
    terminal("triggers", "pause", "dropping")
    terminal.deployment.publish("b")
    terminal.deployment.settle()

    assert terminal("triggers", "resume", "dropping", "--drop").out == "Resumed dropping, discarding 1 event.\n"
    assert runs_of(terminal, "dropping", "assets") == []


def test_fire_returns_the_id_of_its_run(terminal):
    (outcome,) = terminal.json("triggers", "fire", "manual", "--partition", "k", "--logical-date", "2026-04-23")

    (run,) = runs_of(terminal, "manual", "manual")
    assert (outcome["status"], outcome["run_id"]) == ("done", run["run_id"])
    assert (run["partition_key"], run["ds"]) == ("k", "2026-04-23")


def test_a_backfill_fires_what_its_dry_run_lists(terminal):
    command = ("triggers", "backfill", "daily", "--from", "2026-03-29", "--to", "2026-03-30")
    planned = [(row["logical_date"], row["partition_key"]) for row in terminal.json(*command, "--dry-run")]
    assert planned == [
        ("2026-03-28T23:00:00+00:00", "2026-03-29T00:00:00"),
        ("2026-03-29T22:00:00+00:00", "2026-03-30T00:00:00"),
    ]

    assert terminal(*command).out == "Backfilled daily: 2 runs.\n"
    assert [(run["logical_date"], run["partition_key"]) for run in runs_of(terminal, "daily", "backfill")] == planned


def test_a_held_backfill_shows_its_progress_and_ends_with_the_pause(terminal):
    terminal("triggers", "pause", "held")
    command = ("triggers", "backfill", "held", "--from", "2026-04-01", "--to", "2026-04-03")

    backfill = terminal.deployment.spawn(*command, "--follow", "--wait", PATIENCE_SECONDS)

    wait_for(lambda: "Backfilling held: 0 of 3 runs" in backfill.log.read_text(), "progress")
    terminal.deployment.settle()
    assert "2026-04-03 23:59:59Z, 0 fired so far" in terminal("explain", "held").out
    assert "also cancel the backfills" in terminal("triggers", "clear", "held", "--dry-run").err
    assert "is queued" in terminal(*command, "--wait", 0).out
    terminal("triggers", "resume", "held")
    assert backfill.wait(PATIENCE_SECONDS) == 0
    assert backfill.log.read_text().endswith("Backfilled held: 3 runs.\n")
    assert len(runs_of(terminal, "held", "backfill")) == 6


def test_clear_discards_what_its_dry_run_lists(terminal):
    def known(*options):
        rows = terminal.json("triggers", "clear", "clearing", "--dry-run", *options)
        return [(row["partition_key"], row["state"]) for row in rows]

    for asset, key in (("c", "x"), ("c", "y"), ("c", "z"), ("d", "z")):
        terminal.deployment.publish(asset, partition_key=key)
    terminal.deployment.settle()
    assert known() == [("x", "waiting"), ("y", "waiting"), ("z", "fired")]
    assert known("--partition", "y") == [("y", "waiting")]

    assert "discarding 1 event" in terminal("triggers", "clear", "clearing", "--partition", "x").out
    assert "no partition x" in terminal("triggers", "clear", "clearing", "--partition", "x", code=1).err
    assert terminal("triggers", "clear", "clearing").out == "Cleared clearing, discarding 1 event.\n"
    terminal.deployment.settle()
    assert known() == []


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("pause pausin", "Did you mean pausing?"),
        ("fire manual --logical-date soon", "--logical-date must be"),
        (f"fire manual --partition {'k' * 251}", "250"),
        ("clear manual --partition k", "not partitioned"),
        ("clear manual --partition k --dry-run", "not partitioned"),
        ("backfill manual --from 2026-04-01 --to 2026-04-02", "has no schedule"),
        ("backfill daily --from 2026-04-01 --to yesterday", "--to must be"),
        ("backfill daily --from 2026-04-03 --to 2026-04-01", "ends before it starts"),
    ],
    ids=lambda text: text[:40],
)
def test_a_command_that_cannot_work_is_refused_before_it_is_sent(terminal, command, complaint):
    deployment = terminal.deployment
    sent = len(deployment.messages(deployment.names.control))

    assert complaint in terminal("triggers", *command.split(), code=2).err
    assert len(deployment.messages(deployment.names.control)) == sent


def test_updated_at_moves_with_each_event(terminal):
    seen = []
    for _ in range(2):
        terminal.deployment.publish("late")
        terminal.deployment.settle()
        seen += [line for line in terminal("assets", "details", "late").out.splitlines() if "updated_at" in line]

    assert seen[0] < seen[1]


def test_dead_letters_are_listed_and_replayed_once(terminal):
    deployment = terminal.deployment
    junk, bare = b"junk\x1b[2J\xff", EVENT.encode({"asset": "a"})[10:]
    assert terminal("dead-letters", "list").out == "No dead letters.\n"
    deployment.produce(deployment.names.events, junk, b"", bare)
    deployment.settle()

    first, empty, third = terminal.json("dead-letters", "list")
    assert (first["topic"], base64.b64decode(first["value_base64"])) == (deployment.names.events, junk)
    assert "bare Avro datum" in third["reason"]
    assert "junk\\x1b[2J\\xff" in terminal("dead-letters", "list").out
    assert [row["sent"] for row in terminal.json("dead-letters", "replay", "--all", "--dry-run")] == [True, False, True]

    assert terminal("dead-letters", "replay", first["id"]).out == f"{first['id']}: sent to {deployment.names.events}\n"
    assert "replayed already" in terminal("dead-letters", "replay", first["id"], code=1).out
    assert "is empty" in terminal("dead-letters", "replay", empty["id"], code=1).out
    assert "no dead letter 999" in terminal("dead-letters", "replay", 999, code=2).err
    deployment.settle()
    assert [message.value() for message in deployment.messages(deployment.names.events)].count(junk) == 2
    assert [row["replayed"] for row in terminal.json("dead-letters", "list")] == [True, False, False, False]
