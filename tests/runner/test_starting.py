"""A runner starts while a dead broker still leads a partition."""

import itertools

import pytest
from confluent_kafka import KafkaError

from streamer.kafka.errors import NoAnswer, kafka_trouble
from streamer.kafka.reading import Offsets
from streamer.runner.fleet import Assignment, Fleet
from streamer.runner.options import Options
from streamer.runner.stopping import Stopping
from tests.support.deployment import PATIENCE_SECONDS
from tests.support.runs import Stage

TIMED_OUT = KafkaError(KafkaError._TIMED_OUT)


def fail_look_ups(monkeypatch, numbers):
    look_up, count, failed = Offsets._look_up, itertools.count(), []

    def failing(*arguments):
        if (number := next(count)) in numbers:
            failed.append(number)
            raise kafka_trouble("Cannot look up the offsets", TIMED_OUT)
        return look_up(*arguments)

    monkeypatch.setattr(Offsets, "_look_up", failing)
    return failed


@pytest.mark.parametrize("number", range(6))
def test_a_runner_waits_for_a_new_leader_at_any_step_of_its_start(deployment, monkeypatch, number):
    stage, seen = Stage(deployment), []
    run_id = stage.fire("t")
    failed = fail_look_ups(monkeypatch, {number})

    stage.runner(lambda run: seen.append(run.run_id)).run(count=1, timeout=PATIENCE_SECONDS)

    assert (failed, seen) == ([number], [run_id])
    assert [each["status"] for each in stage.finished(1)] == ["succeeded"]


def test_a_runner_of_jobs_waits_too(deployment, monkeypatch):
    stage = Stage(deployment)
    stage.fire("t")
    failed = fail_look_ups(monkeypatch, {0, 1})

    with Fleet(deployment.connection, {}, 0, Stopping()) as fleet:
        fleet.assign({"t": Assignment(lambda attempt: None, Options())})
        assert failed == [0, 1]
        assert [each["status"] for each in stage.finished(1)] == ["succeeded"]


def test_the_wait_ends_with_the_runners_timeout(deployment, monkeypatch):
    runner = Stage(deployment).runner(lambda run: None)
    fail_look_ups(monkeypatch, range(1_000_000))

    with pytest.raises(NoAnswer, match="Cannot look up the offsets"):
        runner.run(timeout=0.5)
