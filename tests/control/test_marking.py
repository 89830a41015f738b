"""Marks, skips, retractions and `--missing`, on three shards. Each test has triggers and assets of its own."""

from contextlib import closing

import pytest

from streamer import Steering, limits
from tests.support.deployment import Deployment, wait_for
from tests.support.terminal import Terminal

DAILY = {"partition_by": "start_of_day"}
DAY, NEXT = "2026-04-01", "2026-04-02"
DEFINITIONS = {
    "assets": {
        **dict.fromkeys(["hours", "other", "raw", "clean", "totals", "flaky", "made", "unread", "gappy", "long"]),
        **dict.fromkeys(["unused", "link"]),
        "ids": {"remember": False},
    },
    "triggers": {
        "hourly": {"when": "hours & other", "partition_by": "start_of_hour"},
        "cleaning": {"when": "raw", **DAILY, "outlets": ["clean"]},
        "adding": {"when": "clean", "partition_by": "start_of_month", "outlets": ["totals"]},
        "failing": {"when": "flaky", **DAILY, "outlets": ["made"]},
        "by_id": {"when": "ids", "partition_by": "identity"},
        "by_day": {"when": "ids", **DAILY},
        "filling": {"when": "gappy", **DAILY},
        "chain": {"when": "unused & link", **DAILY, "inputs": {"link": {"offsets": -1}}, "outlets": ["link"]}
        | {"first_partition": DAY},
        "first_name": {"manual": True},
    },
}


@pytest.fixture(scope="module")
def terminal(kafka, tmp_path_factory):
    with closing(Deployment(kafka.bootstrap_servers, tmp_path_factory.mktemp("marks"))) as deployment:
        terminal = Terminal(deployment)
        terminal.apply(DEFINITIONS)
        terminal.worker = deployment.worker()
        deployment.settle()
        yield terminal


@pytest.fixture
def place(terminal):
    return terminal.deployment


@pytest.fixture
def client(place):
    return Steering(place.connection.bootstrap_servers, prefix=place.prefix)


def standings(client, asset):
    return [(row["from_partition"], row["count"], row["standing"]) for row in client.partitions(asset)["ranges"]]


def test_a_day_takes_back_its_hours_and_cancels_the_run_that_uses_one(terminal, place, client):
    client.mark("hours", from_partition=f"{DAY}T01", to_partition=f"{NEXT}T00")
    place.publish("hours", partition_key=f"{DAY}T00")
    place.publish("other", partition_key=f"{DAY}T00", id="the-other")

    done, listed = terminal.json("assets", "retract", "hours", "--partition", DAY)

    assert "24 keys inside it" in done["message"] and "cancelling 1 run" in done["message"]
    assert standings(client, "hours") == [(f"{DAY}T00", 24, "retracted"), (f"{NEXT}T00", 1, "present")]
    place.publish("hours", partition_key=f"{DAY}T00")
    first, second = place.runs_of("hourly")
    assert listed["run_id"] == first.run_id and "the-other" in [event.id for event in second.events]


def test_downstream_takes_back_what_was_built_and_a_repeated_request_takes_nothing_more(place, client):
    for day in (DAY, NEXT):
        place.publish("raw", partition_key=day)
    for trigger in ("cleaning", "adding"):
        for run in place.runs_of(trigger):
            place.report(run, "succeeded")

    answer = client.retract("raw", DAY, downstream=True, request_id="once")

    assert [(each["asset"], each["trigger"], each["status"]) for each in answer["outcomes"]] == [
        ("raw", "cleaning", "done"),
        ("clean", "adding", "done"),
        ("totals", None, "done"),
    ]
    assert [row["trigger"] for row in answer["affected"]] == ["cleaning", "adding"]
    assert standings(client, "clean") == [(DAY, 1, "retracted"), (NEXT, 1, "present")]
    assert standings(client, "totals") == [("2026-04", 1, "retracted")]
    place.publish("raw", partition_key=DAY)
    assert client.retract("raw", DAY, downstream=True, request_id="once")["ok"]
    assert standings(client, "raw") == [(DAY, 2, "present")]


def test_a_key_that_only_one_reader_knows_is_taken_back_and_one_that_none_knows_is_refused(terminal, place):
    place.publish("ids", partition_key="order-7")
    command = ("assets", "retract", "ids", "--partition")

    assert "`remember: false`" in terminal("assets", "partitions", "ids").err
    for dry_run in (["--dry-run"], []):
        assert "nor any reader knows ids [order-8]" in terminal(*command, "order-8", *dry_run, code=1).err
        assert terminal(*command, "order-7", *dry_run).err == ""


def test_a_failure_is_a_doubt_and_is_not_rerun_on_retracted_data(terminal, place, client):
    for day in (DAY, NEXT):
        place.publish("flaky", partition_key=day)
    bad, good = place.runs_of("failing")
    for run in (bad, good):
        place.report(run, "failed")
    wait_for(lambda: [row["run_ids"] for row in client.partitions("made")["ranges"]] == [[bad.run_id], [good.run_id]])
    client.retract("flaky", DAY)

    for dry_run in (["--dry-run"], []):
        assert "has been retracted" in terminal("runs", "rerun", bad.run_id, *dry_run, code=1).err
    assert f"Passed over failing [{DAY}]" in terminal("runs", "rerun", "--failed", "failing").err
    assert [run.rerun_of for run in place.runs_of("failing")[2:]] == [good.run_id]
    terminal("triggers", "mark", "failing", "--partition", DAY)
    wait_for(lambda: standings(client, "made") == [(DAY, 1, "present"), (NEXT, 1, "in_doubt")])


def test_missing_partitions_are_backfilled_once(terminal, place, client):
    place.publish("gappy", partition_key=NEXT)
    place.report(*place.runs_of("filling"), "succeeded")
    client.mark("gappy", partition_keys=["2026-04-05", DAY])
    client.skip("gappy", partition_keys="2026-04-03")

    assert terminal("triggers", "backfill", "filling", "--missing").out == "Backfilled filling: 2 runs.\n"
    assert [run.partition_key for run in place.runs_of("filling")] == [NEXT, DAY, "2026-04-05"]
    assert terminal("triggers", "backfill", "filling", "--missing").out.startswith("Nothing to backfill")


def test_a_chains_backfill_names_the_failure_that_it_waits_for(terminal, place):
    terminal("triggers", "backfill", "chain", "--from-partition", DAY, "--to-partition", NEXT, "--wait", 0)
    (failed,) = place.runs_of("chain")
    place.report(failed, "failed")

    wait_for(lambda: f"waits until {failed.run_id}" in terminal("triggers", "backfills", "chain").err)
    terminal("triggers", "mark", "chain", "--partition", DAY)
    wait_for(lambda: [run.partition_key for run in place.runs_of("chain")] == [DAY, NEXT])


def test_a_long_mark_has_one_outcome_and_is_carried_out_once(client, monkeypatch):
    monkeypatch.setattr(limits, "BACKFILL_KEYS", 2)
    span = {"from_partition": "2025-01-01", "to_partition": "2025-12-31", "request_id": "a-year"}

    (answer,) = client.mark("long", **span)["outcomes"]
    client.retract("long", "2025-01")
    (again,) = client.mark("long", **span)["outcomes"]

    assert answer["message"] == "Marked 365 keys of long (2025-01-01 to 2025-12-31) as present."
    assert (again["status"], again["message"]) == ("done", "This command was sent before.")
    assert standings(client, "long") == [("2025-01-01", 31, "retracted"), ("2025-02-01", 334, "present")]


def test_a_renamed_trigger_answers(terminal):
    triggers = {name: each for name, each in DEFINITIONS["triggers"].items() if name != "first_name"}
    terminal.apply(DEFINITIONS | {"triggers": triggers | {"third_name": {"manual": True, "formerly": "first_name"}}})

    assert [each["status"] for each in terminal.json("triggers", "mark", "third_name")] == ["done"]


@pytest.mark.parametrize(
    ("command", "code", "said"),
    [
        ("assets mark raw --from-partition 1900-01-01T00 --to-partition 2026-01-01T00", 2, "more than 1,000,000"),
        ("assets skip raw --from-partition 2026-01-01 --to-partition 2026-01-02T00", 2, "of one grain"),
        ("assets mark raw --from-partition 2026-01-01", 2, "needs both"),
        ("assets mark raw rwa --partition 2026-01-01", 2, "No asset is called"),
        ("assets mark raw --dry-run", 0, "cleaning is partitioned"),
        ("assets mark raw --partition monday --dry-run", 0, "cleaning does not count raw [monday]"),
        ("assets partitions raw --to-partition 2026-01-01", 2, "needs both"),
        ("triggers mark cleaning", 2, "which partition"),
        ("triggers mark cleaning --partition 2026-01-01 --skipped --dry-run", 0, "as skipped, and skip clean."),
    ],
)
def test_a_mistake_or_a_dry_run_sends_nothing(terminal, place, command, code, said):
    sent = len(place.messages(place.names.control))

    assert said in "".join(terminal(*command.split(), code=code))
    assert len(place.messages(place.names.control)) == sent


def test_with_no_worker_the_ledger_is_read_with_a_warning_and_a_mark_is_queued(terminal, place):
    terminal("assets", "mark", "unread")
    terminal.worker.terminate()
    terminal.worker.wait()

    (queued,) = terminal.json("assets", "mark", "unread", "--partition", DAY, "--wait", 0)
    printed = terminal("assets", "partitions", "unread", "--wait", 0)

    assert queued["status"] == "queued" and queued["message"].startswith("The mark of unread is queued")
    assert printed.out.splitlines()[1:] == ["(no key)    present   1"] and "No worker has taken in" in printed.err
