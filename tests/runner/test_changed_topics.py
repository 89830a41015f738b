"""Kafka changes under a runner that is starting or at work."""

from concurrent.futures import Future
from contextlib import suppress

import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, NewPartitions

from streamer.errors import StreamerError
from streamer.messages.formats import RUN_STATUS
from streamer.publish.sending import Sender
from streamer.runner import reports
from tests.support.deployment import wait_for
from tests.support.runs import Stage, run_record, running


def make_anew(deployment, *topics):
    admin = deployment.connection.admin()
    for answer in admin.delete_topics(list(topics)).values():
        answer.result()

    def are_made():
        with suppress(StreamerError):
            deployment.create_topics()
            return set(topics) <= admin.list_topics(timeout=10).topics.keys()

    wait_for(lambda: not set(topics) & admin.list_topics(timeout=10).topics.keys())
    wait_for(are_made)
    return Stage(deployment)


@pytest.mark.parametrize("report", [True, pytest.param(False, marks=pytest.mark.thorough)])
def test_the_runs_in_a_topic_that_was_made_anew_are_done(deployment, report):
    stage, done = Stage(deployment), []
    stage.fire_all([run_record("other") for _ in range(20)], partition=0)
    stage.fire(partition=0)
    stage.runner(print, report=report, from_beginning=True).run(count=1)

    with running(stage.runner(lambda run: done.append(run.run_id), report=report)):
        fired = [stage.fire(partition=0)]
        wait_for(lambda: done == fired)
        stage = make_anew(deployment, stage.names.triggers, stage.names.control, stage.names.leases)
        fired += stage.fire_all([run_record() for _ in range(3)], partition=0)
        wait_for(lambda: done == fired, "the runs of the new topic", seconds=30)


def test_a_report_in_a_partition_that_was_added_is_heard(deployment, monkeypatch):
    monkeypatch.setattr(reports, "_PARTITIONS_SECONDS", 0)
    stage, done = Stage(deployment), []
    control, admin = stage.names.control, deployment.connection.admin()

    with running(stage.runner(lambda run: done.append(run.run_id))):
        first = stage.fire(partition=0)
        stage.finished(1)
        admin.create_partitions([NewPartitions(control, 2)])[control].result()
        wait_for(lambda: len(admin.list_topics(control, timeout=10).topics[control].partitions) == 2)
        report = stage.statuses("succeeded")[0] | {"run_id": "done-elsewhere"}
        value = deployment.connection.wire.encode(control, RUN_STATUS, report)
        Sender(deployment.connection).write(control, [(value, "t")], partition=1)
        stage.fire_all([run_record(run_id="done-elsewhere"), run_record(run_id="last")], partition=0)
        wait_for(lambda: "last" in done)

    assert done == [first, "last"]


def test_a_runner_waits_for_its_groups_coordinator_at_its_start(deployment, monkeypatch):
    stage, done, ask = Stage(deployment), [], AdminClient.list_consumer_group_offsets
    run_id, refusals = stage.fire(), [KafkaError.COORDINATOR_LOAD_IN_PROGRESS, KafkaError.COORDINATOR_NOT_AVAILABLE]

    def refuse_at_first(admin, requests, **options):
        if not refusals:
            return ask(admin, requests, **options)
        (answer := Future()).set_exception(KafkaException(KafkaError(refusals.pop())))
        return {requests[0].group_id: answer}

    monkeypatch.setattr(AdminClient, "list_consumer_group_offsets", refuse_at_first)
    stage.runner(lambda run: done.append(run.run_id)).run(count=1)

    assert (done, refusals) == ([run_id], [])
