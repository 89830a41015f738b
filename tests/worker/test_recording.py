"""The run history outlasts the topics that it is copied from."""

import json
import subprocess
import sys
from contextlib import closing

import pytest

from streamer import times
from streamer.kafka.history.packs import History, packed
from streamer.kafka.history.reading import SourceReader
from streamer.kafka.history.sources import Excerpt
from streamer.kafka.reading import appended_at
from streamer.kafka.topics import Topics
from streamer.kafka.transactions import Transactor
from streamer.messages.formats import RUN
from streamer.query.renames import Renames
from streamer.query.run_records import RunRecords, StalePosition
from tests.support.deployment import PATIENCE_SECONDS
from tests.support.histories import Reading, expire, fire_long_ago, record, recording, wait_until_recorded
from tests.support.ledgers import define, delete_topic, send
from tests.support.runs import Stage, run_record
from tests.support.terminal import Terminal
from tests.support.workers import worker_here


def recorded_runs(deployment):
    """What the topic itself holds, with no reader to drop a repeat."""
    with SourceReader(deployment.connection) as reader:
        packs = [each for each in History(reader).packs() if each.source.topic == deployment.names.triggers]
    read = deployment.connection.wire.read_output
    return [read(RUN, record.value())["run_id"] for pack in packs for record in pack.records()]


def test_runs_reports_and_commands_outlast_their_topics(deployment, registry):
    names, own = deployment.names, f"{deployment.prefix}-jobs"
    slow = {"when": "a", "topic": own, "max_active_runs": 1, "run_timeout": "1s"}
    define(deployment, {"first": {"when": "a"}, "slow": slow})
    with worker_here(deployment):
        deployment.publish("a")
        (quick,), (late,) = deployment.runs(1), deployment.runs(1, own)
        deployment.report(quick, "failed")
        deployment.notices(1)
        send(deployment, {"action": "pause", "trigger": "first", "by": "ann"})
        define(deployment, {"second": {"when": "a", "formerly": "first"}, "slow": slow})
        send(deployment, {"action": "resume", "trigger": "second", "by": "bob"})
        wait_until_recorded(deployment, own, names.definitions)
    expire(deployment, names.triggers, own, names.control, names.notices)

    read = Reading(deployment).on()
    assert sorted(read.runs) == [quick.run_id, late.run_id]
    assert sorted(read.reports) == [(quick.run_id, "failed"), (late.run_id, "timed_out")]
    assert read.commands == [("pause", "ann"), ("resume", "bob")]  # The triggers' notes are not among them.
    renames = Renames()
    for each in read.definitions:
        renames = renames.after(each)
    assert renames.current("first", times.to_instant(quick.fired_at)) == "second"


def test_an_upgrade_makes_the_topic_and_keeps_what_kafka_holds_with_its_own_times(deployment):
    define(deployment, {}, topic_config={"retention.ms": "8640000000"})
    stage, names = Stage(deployment), deployment.names
    delete_topic(deployment, names.history)
    old = fire_long_ago(stage, 20)
    stage.report(old, "succeeded")
    before = Reading(deployment).on()

    with worker_here(deployment):
        wait_until_recorded(deployment)
    expire(deployment, names.triggers, names.control)

    for read in (before.on(), Reading(deployment).on()):
        assert (read.runs, read.reports) == ([old], [(old, "succeeded")])
    assert Topics(deployment.connection).retention(names.history) == 400 * times.DAY
    oldest = min(map(appended_at, deployment.messages(names.history)))
    assert (times.now() - oldest) // times.DAY == 20
    assert deployment.notices() == []


def test_each_record_comes_once_wherever_the_reader_stops_and_however_far_the_recorder_is(deployment):
    stage, read = Stage(deployment), Reading(deployment)
    fired = stage.fire_all([run_record(key=str(number)) for number in range(7_000)])
    assert 0 < len(read.on(most_batches=2).runs) < len(fired)
    record(deployment)
    expire(deployment, stage.names.triggers)
    fired += [stage.fire(extra={"large": "x" * 900_000}), stage.fire()]
    stage.deployment.produce(stage.names.triggers, b"no run")
    assert sorted(read.on().runs) == sorted(fired)
    record(deployment)

    assert sorted(read.on().runs) == sorted(Reading(deployment).on().runs) == sorted(fired)
    with RunRecords(deployment.connection) as records:
        assert list(records.read(read.position)) == []


@pytest.mark.parametrize("moment", ["in", "after"])
def test_a_worker_that_is_killed_while_it_records_loses_and_doubles_nothing(deployment, moment):
    define(deployment, {})
    fired = Stage(deployment).fire_all([run_record(key=str(each), extra={"x": "x" * 20_000}) for each in range(600)])
    dying = [sys.executable, "-m", "tests.support.dying", "recorded", "2", moment, "worker", "--metrics-port", "0"]
    assert subprocess.run(dying, env=deployment.environment(), timeout=PATIENCE_SECONDS).returncode == -9
    assert 0 < len(recorded_runs(deployment)) < len(fired)
    assert sorted(Reading(deployment).on().runs) == sorted(fired)

    record(deployment)
    assert sorted(recorded_runs(deployment)) == sorted(fired)


def test_a_topic_that_is_made_again_or_grows_is_followed_and_its_untaken_runs_are_named(deployment):
    stage, topic, read = Stage(deployment), deployment.names.triggers, Reading(deployment)
    with recording(deployment):
        done, untaken = stage.fire(partition=0), stage.fire(partition=0)
        stage.report(done, "succeeded")
        wait_until_recorded(deployment)
        read.on()
        delete_topic(deployment, topic)
        stage = Stage(deployment)
        later = [stage.fire(partition=0)]
        Topics(deployment.connection).grow(topic, 5)
        later.append(Stage(deployment).fire(partition=4))
        wait_until_recorded(deployment)
        deployment.notices(1)
    record(deployment)

    assert sorted(read.on().runs) == sorted(recorded_runs(deployment)) == sorted([done, untaken, *later])
    (notice,) = deployment.notices()
    assert (notice.kind, notice.run_id, "topic was deleted" in notice.message) == ("untaken", untaken, True)


def test_a_position_in_a_history_that_was_deleted_is_stale_and_the_recorder_starts_afresh(deployment):
    stage = Stage(deployment)
    with recording(deployment):
        fired = [stage.fire()]
        wait_until_recorded(deployment)
        read = Reading(deployment).on()
        admin = deployment.connection.admin()
        admin.delete_topics([stage.names.history])[stage.names.history].result()
        fired.append(stage.fire())
        wait_until_recorded(deployment)

    assert sorted(recorded_runs(deployment)) == sorted(fired)
    with pytest.raises(StalePosition):
        read.on()


def test_what_is_deleted_before_it_is_recorded_gives_one_notice(deployment):
    stage = Stage(deployment)
    record(deployment)
    stage.fire(partition=1)
    expire(deployment, stage.names.triggers)
    record(deployment)
    record(deployment)

    (notice,) = deployment.notices()
    assert notice.kind == "lost"
    assert f"offsets 0 to 0 of {stage.names.triggers} [1]" in notice.message


def test_untaken_runs_give_one_notice_before_they_leave_the_history(deployment):
    define(deployment, {}, keep_runs=30 * times.DAY)
    stage = Stage(deployment)
    done, first, _, _ = (fire_long_ago(stage, days) for days in (26, 25, 24, 2))
    stage.report(done, "cancelled")
    with recording(deployment):
        deployment.notices(1)
    with recording(deployment):
        for _ in range(2):  # The runs are checked between two rounds.
            stage.fire()
            wait_until_recorded(deployment)

    (notice,) = deployment.notices()
    assert (notice.kind, notice.trigger, notice.run_id) == ("untaken", "t", first)
    assert notice.message.startswith("No runner has taken 2 runs of t")


def test_the_reader_says_from_when_runs_are_kept(deployment):
    stage = Stage(deployment)
    fire_long_ago(stage, 20)
    with recording(deployment):
        wait_until_recorded(deployment)
        assert Reading(deployment).on().kept_since == 0
        expire(deployment, stage.names.triggers, stage.names.history)
        began = times.now() - times.SECOND
        kept = stage.fire()
        wait_until_recorded(deployment)

    read = Reading(deployment).on()
    assert read.runs == [kept]
    assert began < read.kept_since < times.now()


def write_packs(deployment, *excerpts):
    topic = deployment.names.history
    with closing(Transactor(deployment.connection, topic)) as writer:
        writer.open()
        writer.commit([pack for each in excerpts for pack in packed(topic, each)])


def first_run_source(deployment):
    with SourceReader(deployment.connection) as reader:
        return reader.find([deployment.names.triggers])[0]


def test_older_runs_in_a_later_pack_are_kept_too(deployment):
    stage = Stage(deployment)
    record(deployment)
    expire(deployment, stage.names.history)
    old, _ = fire_long_ago(stage, 20), stage.fire(partition=1)
    source, runs = (
        first_run_source(deployment),
        {each.partition(): each for each in deployment.messages(stage.names.triggers)},
    )
    write_packs(deployment, Excerpt(source._replace(number=1), [runs[1]], 1), Excerpt(source, [runs[0]], 1))

    read = Reading(deployment).on()
    assert old in read.runs
    assert read.kept_since == appended_at(runs[0])


def test_a_reader_that_is_past_the_end_of_a_topic_starts_afresh(deployment):
    Stage(deployment).fire(partition=0)
    read = Reading(deployment).on()
    place = json.loads(read.position)
    for each in place["sources"]["offsets"]:
        each["offset"] += 5 * (each["topic"] == deployment.names.triggers)
    read.position = json.dumps(place)

    with pytest.raises(StalePosition, match="truncated"):
        read.on()


def test_a_recorder_that_is_past_the_end_of_a_topic_says_so_once_and_goes_on_from_there(deployment):
    stage = Stage(deployment)
    fired = [stage.fire(partition=0)]
    record(deployment)
    write_packs(deployment, Excerpt(first_run_source(deployment), [], 50))
    read = Reading(deployment).on()
    with recording(deployment):
        deployment.notices(1)
    fired.append(stage.fire(partition=0))
    record(deployment)
    expire(deployment, stage.names.triggers)

    assert read.on().runs == Reading(deployment).on().runs == fired
    (notice,) = deployment.notices()
    assert (notice.kind, "up to offset 50, but now ends at 1" in notice.message) == ("lost", True)


def test_every_former_name_is_known_after_the_definitions_are_compacted(deployment):
    define(deployment, {"t1": {"when": "a"}})
    define(deployment, {"t2": {"when": "a", "formerly": "t1"}})
    define(deployment, {"t3": {"when": "a", "formerly": "t2"}})
    define(deployment, {"t3": {"when": "a"}, "t2": {"when": "b"}})
    define(deployment, {"t4": {"when": "a", "formerly": "t3"}, "t2": {"when": "b"}})
    whole = deployment.messages(deployment.names.definitions)
    last = {each.key(): each.offset() for each in whole}

    for messages in (whole, [each for each in whole if last[each.key()] == each.offset()]):
        renames = Renames()
        for each in messages:
            renames = Renames.from_json(renames.after(each).to_json())
        assert renames.former_names({"t4"}) == {"t1", "t2", "t3"}
        assert [renames.current(name, 0) for name in ("t1", "t2", "t3")] == ["t4"] * 3
        assert renames.current("t2", times.now()) == "t2"  # Another trigger has taken that name.


def test_apply_sets_how_long_runs_are_kept_only_when_it_is_told_to(deployment):
    terminal, shop = Terminal(deployment), {"assets": ["a"]}

    def kept():
        return times.format_duration(Topics(deployment.connection).retention(deployment.names.history))

    terminal.apply(shop, "--keep-runs", "90d")
    assert "keep_runs: 90d -> 730d" in terminal.apply(shop, "--keep-runs", "730d", "--dry-run").out
    assert "Nothing to change" in terminal.apply(shop).out
    assert kept() == "90d"
    assert "Applied 1 change" in terminal.apply(shop, "--keep-runs", "730d").out
    assert "Nothing to change" in terminal.apply(shop, "--keep-runs", "730d").out
    for wrong in ("0", "soon", "-1d", "P1Y"):
        assert "--keep-runs must be" in terminal.apply(shop, f"--keep-runs={wrong}", code=2).err
    assert kept() == "730d"
