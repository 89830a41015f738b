"""Input that Kafka deletes before it is read must stop the workers, and `--accept-data-loss` must get them past it.

Deleting records moves a log's start just as retention does, but at a moment of our choosing.
"""

import signal

from confluent_kafka import TopicPartition

from tests.chaos import topics
from tests.chaos.topics import now, persistently
from tests.chaos.workload import EVENT_PARTITIONS
from tests.support.deployment import wait_for

_FLAG = "--accept-data-loss"


def lose_events(rig):
    """Returns what went wrong, if anything."""
    rig.stop(*rig.fleet.workers)
    _publish_more(rig)
    _delete_all(rig, topics.EVENTS, EVENT_PARTITIONS)
    return _refuses_then_accepts(rig, topics.EVENTS)


def lose_signals(rig):
    """The router goes on while another worker is frozen, so that worker's signals are deleted unread."""
    router = rig.wait(rig.fleet.router, "a worker to route")
    next(worker for worker in rig.fleet.workers if worker is not router).signal(signal.SIGSTOP)
    _publish_more(rig)
    published_at = now()
    wait_for(lambda: len(rig.shards_silent_since(published_at)) < rig.fleet.shards, "the events to be routed")
    rig.fleet.close()
    _delete_all(rig, topics.SIGNALS, rig.fleet.shards)
    return _refuses_then_accepts(rig, topics.SIGNALS)


def _publish_more(rig):
    enough = len(rig.load.acknowledged) + 100
    wait_for(lambda: len(rig.load.acknowledged) > enough, "more events")


def _delete_all(rig, topic, partitions):
    def delete():
        ends = rig.ends(topic, range(partitions))
        wanted = [TopicPartition(topic, partition, end) for partition, end in ends.items()]
        for outcome in rig.admin.delete_records(wanted).values():
            outcome.result()

    persistently(delete, f"the records of {topic} to be deleted")


def _refuses_then_accepts(rig, topic):
    worker, started_at = rig.fleet.workers[0], now()
    worker.start()
    wait_for(lambda: worker.exit_code is not None or not rig.shards_silent_since(started_at), "an exit")
    code, output = worker.exit_code, worker.output()
    worker.kill()
    if code != 1 or topic not in output or _FLAG not in output or "Traceback" in output:
        return f"the worker did not refuse to go on (exit code {code}): {output[-500:]}"

    worker.start(_FLAG)
    rig.wait_for_runs(now())
    output = worker.output()
    rig.stop(worker)
    rig.heal()  # Once is enough: these start without the flag.
    return None if topic in output and _FLAG in output else f"the loss was accepted without a word: {output[-500:]}"
