import json
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from confluent_kafka import TopicPartition

from streamer import times
from streamer.control import applying
from streamer.control.steering import Steering
from streamer.definitions.loading import load_definitions
from streamer.errors import InputError, StreamerError
from streamer.local.broker import LocalKafka
from streamer.query.selection import Selection, selection_digest
from streamer.runner import admission
from streamer.runner.reports import Reports
from streamer.runner.runner import Runner
from tests.support.deployment import PATIENCE_SECONDS, Deployment, wait_for
from tests.support.runs import Stage, run_record, running


@pytest.fixture
def stage(deployment):
    return Stage(deployment)


@pytest.fixture
def gate():
    gate = threading.Event()
    yield SimpleNamespace(open=gate.set, wait=lambda: gate.wait(PATIENCE_SECONDS))
    gate.set()


def test_success_publishes_outlets_then_the_status_then_commits(stage):
    stage.fire("other", partition=0)
    stage.deployment.produce(stage.names.triggers, b"not a run", None)
    run_id = stage.fire("t", "2026-04-23", outlets=["a", "b"], partition=0)
    seen = []

    async def handle(run):
        seen.append(run)

    stage.runner(handle).run(count=1)

    group = stage.group("runners.t")
    assert [(run.run_id, run.partition_key) for run in seen] == [(run_id, "2026-04-23")]
    assert [(each["asset"], each["id"], each["partition_key"]) for each in stage.events()] == [
        ("a", run_id, "2026-04-23"),
        ("b", run_id, "2026-04-23"),
    ]
    assert [(each["status"], each["group"]) for each in stage.statuses()] == [("started", group), ("succeeded", group)]
    assert stage.committed(group) >= 2


def test_failures_are_retried_then_reported_with_no_outlets(stage):
    flaky, broken = stage.fire("t", "flaky", outlets=["a"]), stage.fire("t", "broken", outlets=["a"])
    attempts = []

    def handle(run):
        attempts.append(run.partition_key)
        if run.partition_key == "broken" or attempts.count("flaky") == 1:
            raise OSError("no postgres://ann:hunter2@db \udc80")

    stage.runner(handle, retries=2, retry_delay="1ms").run(count=2)

    assert (attempts.count("flaky"), attempts.count("broken")) == (2, 3)
    assert {each["run_id"]: (each["status"], each["message"]) for each in stage.finished(2)} == {
        flaky: ("succeeded", None),
        broken: ("failed", "OSError: no postgres://db \\udc80 (attempt 3)"),
    }
    assert [event["id"] for event in stage.events()] == [flaky]


def test_a_handler_that_times_out_fails_once_and_frees_its_slot(stage, gate):
    stage.fire_all([run_record(run_id="stuck", outlets=["a"]), run_record(run_id="next")])

    stage.runner(lambda run: run.run_id == "next" or gate.wait(), job_timeout=0.5, retries=3).run(count=2)

    assert [(each["run_id"], each["message"]) for each in stage.finished(2)] == [
        ("stuck", "timed out after 0.5s"),
        ("next", None),
    ]
    assert stage.events() == []


def test_a_slow_key_holds_up_only_itself_and_the_commit(stage, gate):
    slow = stage.fire_all([run_record("t", "slow") for _ in range(1_200)], partition=0)
    quick = stage.fire_all([run_record("t", "quick") for _ in range(3)], partition=0)
    done = []

    def handle(run):
        if run.partition_key == "slow":
            gate.wait()
        done.append(run.run_id)

    group = stage.group("g")
    with running(stage.runner(handle, concurrency=2, report=False, from_beginning=True, group=group)):
        wait_for(lambda: done == quick)
        assert stage.committed(group) == 0
        gate.open()
        wait_for(lambda: len(done) == 1_203)

    assert done == quick + slow
    assert stage.committed(group) == 1_203
    assert stage.statuses() == []


def test_a_long_backlog_is_worked_through_once(stage):
    fired = stage.fire_all([run_record("t", f"k{number % 50}") for number in range(2_500)])
    done = []

    stage.runner(lambda run: done.append(run.run_id), concurrency=8, report=False, from_beginning=True).run(count=2_500)

    assert sorted(done) == sorted(fired)


def test_triggers_take_turns_behind_a_backlog_larger_than_the_read_ahead(stage, monkeypatch):
    monkeypatch.setattr(admission, "READ_AHEAD_BYTES", 20_000)
    busy = stage.fire_all([run_record("busy") for _ in range(150)], partition=0)
    spread = stage.fire_all([run_record("busy", f"k{number}") for number in range(50)])
    quiet = stage.fire_all([run_record("quiet") for _ in range(3)], partition=0)
    done = []
    runner = stage.runner(lambda run: done.append(run.run_id), "busy", "quiet")

    runner.run(count=60)
    turns = [done.index(run_id) for run_id in quiet]
    assert turns == [turns[0], turns[0] + 2, turns[0] + 4]
    runner.run(count=143)  # What was left behind for want of room was not committed.

    assert sorted(done) == sorted(busy + spread + quiet)
    assert [run_id for run_id in done if run_id in busy] == busy


def test_runs_that_share_a_key_stay_in_order_and_others_pass_them(stage, gate):
    keys = {"ab": ["a", "b"], "bc": ["b", "c"], "c": ["c"], "de": ["d", "e"]}
    stage.fire_all([run_record(run_id=name, partition_keys=each) for name, each in keys.items()], partition=0)
    done = []

    def handle(run):
        if run.run_id == "ab":
            gate.wait()
        done.append(run.run_id)

    with running(stage.runner(handle, concurrency=4)):
        stage.finished(1)
        gate.open()
        stage.finished(4)

    assert done == ["de", "ab", "bc", "c"]


def test_a_cancelled_handler_keeps_its_slot_and_publishes_nothing(stage, gate):
    first, second = stage.fire_all([run_record(outlets=["a"]) for _ in range(2)])
    runner = stage.runner(lambda run: gate.wait())
    with running(runner):
        wait_for(stage.statuses)
        assert Steering.over(stage.deployment.connection, by="ann").cancel(first)["ok"]
        gate.open()
        stage.finished(1)

    assert [event["id"] for event in stage.events()] == [second]


def test_a_restart_skips_runs_that_were_finished_beyond_the_commit(stage):
    waiting, _ = stage.fire("t", "waiting", partition=0), stage.fire("t", "done", partition=0)

    def fail_or_stop(run):
        if run.partition_key == "waiting":
            raise OSError("not yet")
        first.stop()

    first = stage.runner(fail_or_stop, concurrency=2, retries=1, retry_delay="1h")
    first.run()
    assert stage.committed(stage.group("runners.t")) == 0

    last, again = stage.fire("t", "last", partition=0), []
    stage.runner(lambda run: again.append(run.run_id)).run(count=2)

    assert again == [waiting, last]


def test_a_new_group_skips_what_was_finished_before_it_began_and_nothing_later(stage):
    old, unfinished = stage.fire(), stage.fire()
    stage.report(old, "failed", group="retired")
    stage.report(unfinished, "started", group="retired")
    seen = []
    runner = stage.runner(lambda run: seen.append(run.run_id), group=stage.group("mine"))
    runner.run(count=1)

    shared = stage.fire()
    stage.report(shared, "succeeded", group="theirs")
    runner.run(count=1)

    assert seen == [unfinished, shared]


def test_a_group_that_selects_one_more_trigger_gets_its_earlier_runs(stage, caplog):
    passed_over, handled = stage.fire("u", partition=0), stage.fire("t", partition=0)
    seen, group = [], stage.group("g")

    stage.runner(lambda run: seen.append(run.run_id), "t", group=group).run(count=1)
    last = stage.fire("t", partition=0)
    stage.runner(lambda run: seen.append(run.run_id), "t", "u", group=group).run(count=2)

    assert seen == [handled, passed_over, last]
    assert "must select the same" in caplog.text
    with pytest.raises(InputError, match="belongs to runners that report"):
        stage.runner(seen.append, group=group, report=False).run()


@pytest.fixture
def examined(monkeypatch):
    """The ids of the runs that runners decode, and of the statuses that they look back on."""
    seen = SimpleNamespace(runs=[], statuses=[])
    read, judge = Selection.read, Reports._judge

    def read_run(selection, message):
        seen.runs.append((run := read(selection, message)) and run["run_id"])
        return run

    def judge_report(reports, subscription, report, *others):
        seen.statuses.append(report["run_id"])
        judge(reports, subscription, report, *others)

    monkeypatch.setattr(Selection, "read", read_run)
    monkeypatch.setattr(Reports, "_judge", judge_report)
    return seen


def done_by(stage, group, count, *triggers, **options):
    done = []
    stage.runner(lambda run: done.append(run.run_id), *triggers, group=stage.group(group), **options).run(count=count)
    return done


def test_a_new_group_reads_nothing_that_another_has_done_or_that_is_older_than_its_trigger(deployment, examined):
    def apply(*names):
        definitions = load_definitions({"assets": ["a"], "triggers": {name: {"when": "a"} for name in names}})
        applying.apply(deployment.connection, applying.Request(definitions=definitions))

    stage = Stage(deployment)
    apply("t", "u")
    old, unfinished = stage.fire("t", partition=0), stage.fire("u", partition=0)
    stage.report(old, "succeeded")
    assert done_by(stage, "first", 1, "t", "u") == [unfinished]
    apply("t", "u", "new")
    waiting = [stage.fire(trigger, partition=0) for trigger in ("new", "t")]
    examined.runs.clear(), examined.statuses.clear()

    assert done_by(stage, "second", 2, "t", "new") == waiting
    assert examined.runs == waiting
    assert old not in examined.statuses


@pytest.mark.parametrize("history", ["watched", "moved", "0.1.0", "other"])
def test_a_new_group_does_not_trust_a_commit_that_may_have_passed_unfinished_runs(stage, history):
    passed, name = stage.fire(partition=0), stage.group("before")
    if history == "watched":
        done_by(stage, "before", 1, report=False, from_beginning=True)
    elif history != "other":
        bookmark = {"selection": selection_digest(["t"]), "reports": True, "founded": 0, "running": {}}
        metadata = json.dumps(bookmark) if history == "0.1.0" else ""
        with closing(stage.deployment.connection.consumer(required={"group.id": name})) as consumer:
            consumer.commit(offsets=[TopicPartition(stage.names.triggers, 0, 1, metadata)], asynchronous=False)
    trigger = "u" if history == "other" else "t"
    later = stage.fire(trigger, partition=0)
    assert done_by(stage, "before", 1, trigger) == [later]
    stage.fire(partition=0)

    assert done_by(stage, "after", 1) == [passed]


def test_a_job_may_outlast_its_lease_and_the_poll_interval(stage):
    settings = {"max.poll.interval.ms": 3_000, "session.timeout.ms": 3_000, "heartbeat.interval.ms": 300}
    run_id, calls = stage.fire(partition=0), []

    def outlast(run):
        calls.append(run.run_id)
        wait_for(lambda: times.now() - stage.statuses()[0]["at"] > 4 * times.SECOND)

    with ExitStack() as runners:
        for _ in range(2):
            runners.enter_context(running(stage.runner(outlast, kafka_config=settings, lease=3)))
        stage.finished(1)

    assert calls == [run_id]
    assert [each["status"] for each in stage.statuses()] == ["started", "succeeded"]
    assert stage.committed(stage.group("runners.t")) == 1


def test_a_runner_that_joins_in_mid_job_waits_for_that_job(stage, gate):
    slow = [stage.fire("t", f"k{number}", partition=number) for number in range(3)]
    calls = []

    def handler(name):
        def handle(run):
            calls.append((run.run_id, name))
            if run.run_id in slow:
                gate.wait()

        return handle

    with running(stage.runner(handler("old"), concurrency=4)):
        wait_for(lambda: len(calls) == 3)
        later = [stage.fire("t", f"k{number}", partition=number) for number in range(3)]
        with running(stage.runner(handler("new"), concurrency=4)):

            def probe_until_the_new_one_works():
                stage.fire_all([run_record("t", f"probe{len(calls)}")], partition=len(calls) % 3)
                return any(name == "new" for _, name in calls)

            wait_for(probe_until_the_new_one_works)
            assert not {run_id for run_id, _ in calls} & {*later}
            gate.open()
            wait_for(lambda: {*later} <= {each["run_id"] for each in stage.statuses("succeeded")})

    assert len(dict(calls)) == len(calls)


def test_a_job_that_ends_while_kafka_is_down_is_reported_later_and_not_repeated(
    kafka_installed, tmp_path, gate, caplog
):
    calls = []

    def handle(run):
        calls.append(run.run_id)
        gate.wait()

    with (
        LocalKafka(tmp_path / "kafka") as broker,
        closing(Deployment(broker.bootstrap_servers, tmp_path)) as deployment,
    ):
        stage = Stage(deployment)
        first = stage.fire(outlets=["a"])
        with running(stage.runner(handle)):
            wait_for(lambda: calls)
            broker.stop()
            gate.open()
            wait_for(lambda: "Trying again" in caplog.text)
            broker.start()
            second = stage.fire()
            assert [status["run_id"] for status in stage.finished(2)] == [first, second]

        assert calls == [first, second]
        assert [event["id"] for event in stage.events()] == [first]


def test_a_missing_deployment_says_to_apply(deployment):
    runner = Runner(deployment.connection.bootstrap_servers, prefix=deployment.prefix)
    runner.on("t")(print)
    with pytest.raises(StreamerError, match="streamer apply"):
        runner.run()


def test_mistakes_are_refused_before_anything_is_contacted():
    runner = Runner()
    with pytest.raises(InputError, match="no handlers"):
        runner.run()
    with pytest.raises(InputError, match="Name the triggers"):
        runner.on(lambda run: None)
    runner.on("t")(print)
    with pytest.raises(InputError, match="has a handler already"):
        runner.on("t")(repr)
    for options, cause in [
        ({"concurrency": 0}, "concurrency"),
        ({"retries": -1}, "retries"),
        ({"job_timeout": "soon"}, "job_timeout must be a duration"),
        ({"retry_delay": float("nan")}, "finite"),
        ({"lease": "1h"}, "lease must be from 3s to 15m"),
    ]:
        with pytest.raises(InputError, match=cause):
            Runner(**options)
