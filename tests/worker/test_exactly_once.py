import json
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from streamer import Publisher
from streamer.messages.formats import EVENT, SCHEMAS
from tests.support.deployment import wait_for

BOTH = {"assets": ["a", "b"], "triggers": {"both": {"when": "a & b"}}}


def test_an_event_survives_the_death_of_its_worker(deployment):
    deployment.apply(BOTH)
    worker = deployment.worker()
    deployment.publish("a", id="first")
    deployment.settle()
    worker.kill()
    deployment.publish("b", id="second")

    deployment.worker(name="two")
    deployment.settle()

    assert [[event.id for event in run.events] for run in deployment.runs()] == [["first", "second"]]


def test_both_halves_of_a_thousand_partitions_at_once_to_two_workers(deployment):
    pairs = range(10)
    triggers = {f"t{pair}": {"when": f"a{pair} & b{pair}", "partition_by": "identity"} for pair in pairs}
    deployment.apply({"assets": [f"{half}{pair}" for half in "ab" for pair in pairs], "triggers": triggers})
    workers = [deployment.worker(name=name) for name in ("one", "two")]
    wait_for(lambda: all("owns shards" in worker.log.read_text() for worker in workers), "both workers to own shards")

    def publish(half):
        with Publisher.over(deployment.connection) as publisher:
            for key in range(100):
                publisher.publish_many({"asset": f"{half}{pair}", "partition_key": str(key)} for pair in pairs)

    with ThreadPoolExecutor() as producers:
        list(producers.map(publish, "ab"))
    deployment.settle()

    fired = Counter((run.trigger, run.partition_key, run.event_count) for run in deployment.runs())
    assert fired == {(trigger, str(key), 2): 1 for trigger in triggers for key in range(100)}


def test_a_consumer_needs_only_kafka_avro_and_the_schemas(deployment):
    deployment.apply(BOTH)
    deployment.worker()
    deployment.publish("a")
    deployment.publish("b", extra='{"rows": 3}')
    (run,) = deployment.runs(1)
    program = Path(__file__).parents[2] / "examples" / "plain_consumer.py"
    without_streamer = f"import runpy, sys; sys.modules['streamer'] = None; runpy.run_path({str(program)!r})"

    arguments = [deployment.connection.bootstrap_servers, deployment.names.triggers, SCHEMAS / "run.avsc"]
    with subprocess.Popen([sys.executable, "-c", without_streamer, *arguments], stdout=subprocess.PIPE) as consumer:
        try:
            printed = json.loads(consumer.stdout.readline())
        finally:
            consumer.kill()

    assert printed["run_id"] == run.run_id
    assert [(event["asset"], event["extra"]) for event in printed["events"]] == [("a", "{}"), ("b", '{"rows": 3}')]


def test_garbage_is_dead_lettered_and_the_next_event_counts(deployment):
    deployment.apply(BOTH)
    deployment.worker()
    names, event = deployment.names, EVENT.encode({"asset": "a"})
    garbage = [b"\xff\xfe", None, event[10:], event[:-2], b'{"asset": "\\ud800"}', b'{"asset": "a", "time": "soon"}']

    deployment.produce(names.events, *garbage, event, b'{"asset": "b"}')
    deployment.produce(names.control, b"pause")
    deployment.produce(names.definitions, b"triggers: {}", key="revision")
    deployment.settle()

    assert [run.event_count for run in deployment.runs()] == [2]
    letters = deployment.json("dead-letters", "list")
    assert [(letter["topic"], letter["offset"]) for letter in letters[:6]] == [
        (names.events, each) for each in range(6)
    ]
    assert {letter["topic"] for letter in letters[6:]} == {names.control, names.definitions}
    reasons = ["not Avro", "empty", "bare Avro datum", "not a valid Avro event", "lone surrogate", "ISO 8601"]
    for letter, reason in zip(letters, reasons, strict=False):
        assert reason in letter["reason"]
    assert [message.value() for message in deployment.messages(names.dead_letters)[:6]] == garbage


def test_a_worker_stops_cleanly_and_hands_its_shards_over(deployment):
    deployment.apply(BOTH)
    first = deployment.worker()
    deployment.publish("a")
    deployment.settle()
    deployment.worker(name="two")

    first.send_signal(signal.SIGTERM)
    assert first.wait() == 0
    deployment.publish("b")
    deployment.settle()

    assert "Worker one has stopped." in first.log.read_text()
    assert [run.event_count for run in deployment.runs()] == [2]


def test_runs_wait_for_a_deleted_topic_while_other_triggers_go_on(deployment):
    topic = f"{deployment.prefix}-custom"
    definitions = {"assets": ["a"], "triggers": {"custom": {"when": "a", "topic": topic}, "shared": {"when": "a"}}}
    deployment.apply(definitions)
    admin = deployment.connection.admin()
    admin.delete_topics([topic])[topic].result()
    worker = deployment.worker()
    for number in range(3):
        deployment.publish("a", id=str(number))
    deployment.settle()
    assert [run.trigger for run in deployment.runs()] == ["shared"] * 3
    assert f"The topic {topic} cannot be written, so 3 runs must wait." in deployment.cli("explain", "custom").stdout

    worker.terminate()
    deployment.apply(definitions)
    deployment.worker(name="two")

    assert [run.events[0].id for run in deployment.runs(3, topic)] == ["0", "1", "2"]


def test_another_event_topic_is_read_from_when_it_is_added(deployment):
    topic = f"{deployment.prefix}-more"
    deployment.apply(BOTH)
    deployment.worker()
    deployment.publish("a")

    deployment.apply(BOTH, "--event-topic", topic)
    deployment.produce(topic, b'{"asset": "b"}')

    assert [event.asset for event in deployment.runs(1)[0].events] == ["a", "b"]
