"""Timers on a real worker and broker."""

import random
from contextlib import closing
from datetime import timedelta
from itertools import pairwise

from streamer import Publisher, times
from streamer.kafka.reading import appended_at
from streamer.worker.inputs import Inputs
from streamer.worker.tolerance import Tolerance
from tests.support.deployment import Deployment, wait_for
from tests.support.workers import worker_here


def defined(**trigger):
    return {"assets": ["a", "b"], "triggers": {"t": trigger}}


def last_arrival(deployment):
    return appended_at(deployment.messages(deployment.names.events)[-1])


def test_a_debounce_that_spans_a_death_fires_once(deployment):
    deployment.apply(defined(when="a", debounce="6s"))
    worker = deployment.worker()
    deployment.settle()
    deployment.publish("a")
    deployment.publish("a")
    deployment.settle()
    worker.kill()
    assert not deployment.runs()

    deployment.worker(name="two")
    deployment.runs(1)
    deployment.settle()

    (run,) = deployment.runs()
    assert (run.event_count, run.fired_at) == (2, run.events[-1].arrived_at + timedelta(seconds=6))


def test_an_event_that_came_in_time_during_an_outage_is_not_late(deployment):
    deployment.apply(defined(when="a & b", partition_by="identity", deadline={"after": "2s"}))
    worker = deployment.worker()
    deployment.settle()
    worker.terminate()
    worker.wait()
    with Publisher.over(deployment.connection) as publisher:
        halves = [("a", "punctual"), ("a", "late"), ("b", "punctual")]
        publisher.publish_many({"asset": asset, "partition_key": key} for asset, key in halves)
    deadline = last_arrival(deployment) + 2 * times.SECOND
    wait_for(lambda: times.now() > deadline, "the deadline to pass")

    deployment.worker()
    deployment.settle()

    assert [run.partition_key for run in deployment.runs()] == ["punctual"]
    assert [(notice.kind, notice.partition_key) for notice in deployment.notices()] == [("overdue", "late")]


def test_the_clock_does_not_pass_an_event_that_is_appended_later_in_the_same_millisecond(deployment, monkeypatch):
    deployment.create_topics()
    append_time = times.now() // times.MILLISECOND * times.MILLISECOND
    with closing(Inputs(deployment.connection, {}, Tolerance())) as inputs:
        inputs.follow([], append_time)
        monkeypatch.setattr(times, "now", lambda: append_time + 943)

        assert list(inputs.next_round()) == []
        assert inputs.complete_until == append_time


def test_each_tick_fires_once_with_two_workers(deployment):
    every_second = {"schedule": {"kind": "cron", "cron": "* * * * * *", "catchup": True}}
    deployment.apply({"triggers": {f"t{number}": every_second for number in range(6)}})
    workers = [deployment.worker(name=name) for name in ("one", "two")]
    wait_for(lambda: all("owns shards" in worker.log.read_text() for worker in workers), "both workers to own shards")

    runs = deployment.runs(len(deployment.runs()) + 6 * 4)

    for number in range(6):
        ticks = [run.logical_date for run in runs if run.trigger == f"t{number}"]
        assert {(later - earlier).total_seconds() for earlier, later in pairwise(ticks)} == {1}


def test_a_catch_up_of_fifty_thousand_ticks_needs_no_long_transaction(deployment):
    start = times.parse_instant("2025-01-01", "")
    dates = {"start_date": times.iso(start), "end_date": times.iso(start + 49_999 * times.MINUTE)}
    deployment.apply(defined(schedule={"kind": "cron_partition", "cron": "* * * * *", "catchup": True, **dates}))

    worker = deployment.worker()
    deployment.settle()

    keys = [message.key() for message in deployment.messages(deployment.names.triggers)]
    assert len(keys) == len(set(keys)) == 50_000
    assert "failed" not in worker.log.read_text()


def test_a_backlog_gives_the_same_runs_as_the_same_events_live(deployment, kafka, tmp_path_factory):
    """The events go to two topics by turns, so their order rests on the merge."""
    rng = random.Random(1)
    script = [(rng.choice("abc"), str(number), rng.choice("xy")) for number in range(150)]
    triggers = {
        "whole": {"when": "a & b"},
        "either": {"when": "a & b | c"},
        "keyed": {"when": "a & b & c", "partition_by": "identity", "on_repeat": "rearm"},
    }

    def runs_of(deployment, is_live):
        other = f"{deployment.prefix}-more"
        deployment.apply({"assets": ["a", "b", "c"], "triggers": triggers}, "--event-topic", other)
        if is_live:
            deployment.worker()
            deployment.settle()
        for asset, id, key in script:
            event = f'{{"asset": "{asset}", "id": "{id}", "partition_key": "{key}"}}'
            deployment.produce(other if asset == "b" else deployment.names.events, event.encode())
            # Within one millisecond, the broker's times cannot tell which topic was first.
            acknowledged = times.now()
            wait_for(lambda since=acknowledged: times.now() > since + times.MILLISECOND, pause=0)
        if not is_live:
            deployment.worker()
        deployment.settle()
        return sorted((run.trigger, [event.id for event in run.events]) for run in deployment.runs())

    with closing(Deployment(kafka.bootstrap_servers, tmp_path_factory.mktemp("backlog"))) as behind:
        from_backlog = runs_of(behind, is_live=False)

    assert len(from_backlog) > 50
    assert from_backlog == runs_of(deployment, is_live=True)


def test_a_clock_that_ran_ahead_is_named_and_shards_still_hear_from_the_router(deployment, monkeypatch, caplog):
    deployment.apply(defined(when="a"))
    right, signals = times.now, deployment.names.signals
    with worker_here(deployment):
        with monkeypatch.context() as patch:
            patch.setattr(times, "now", lambda: right() + 3_600 * times.SECOND)
            deployment.settle()
        heard = len(deployment.messages(signals))
        wait_for(lambda: len(deployment.messages(signals)) >= heard + 2 * deployment.shards, "two more beats")
        deployment.publish("a")
        assert len(deployment.runs_of("t")) == 1

    explained = deployment.cli("explain", "t")
    for text in (caplog.text, " ".join((explained.stdout + explained.stderr).split())):
        assert "The deployment's time is 59m" in text
        assert "ticks and timers wait until" in text
