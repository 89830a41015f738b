"""What careless tools write to the topics. tests/messages/test_fuzzing.py has the many ways to damage bytes."""

import json
import random

import pytest

from streamer import limits, times
from streamer.control.commands import send_commands
from streamer.engine.inputs.events import EventInput
from streamer.kafka.applied import read_catalogue
from streamer.messages import keys
from streamer.messages.control import new_command
from streamer.messages.encoder import long
from streamer.messages.formats import COMMAND, EVENT, NOTICE, RUN, RUN_STATUS, SIGNALS
from streamer.query.dead_letters import list_dead_letters
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.terminal import Terminal
from tests.support.workers import worker_here

EACH = {"assets": ["a"], "triggers": {"each": {"when": "a"}}}
GARBAGE = [None, b"", b"hello", b"\0" * 20, b"\xff" * 20]


def gigabytes(format):
    return format.header + long(2**33) + b"short"


def applied_trigger(name, document, operands=("a",)):
    text = document if isinstance(document, str) else json.dumps(document)
    record = {"name": name, "project": "default", "document": text, "operands": operands, "outlets": []}
    return keys.encode(keys.APPLIED_TRIGGER, record)


def produce_raw(deployment, topic, records, partition=-1):
    """Compression lets a message far over 1 MB past the broker."""
    producer = deployment.connection.producer(required={"message.max.bytes": 10**8, "compression.type": "zstd"})
    failures = []
    for key, value in records:
        producer.produce(topic, value, key, partition, on_delivery=lambda error, _: failures.append(error))
    assert producer.flush(PATIENCE_SECONDS) == 0
    assert not any(failures)


def dead_letters(deployment, count):
    wait_for(lambda: len(deployment.messages(deployment.names.dead_letters)) >= count, f"{count} dead letters")
    return list_dead_letters(deployment.connection)


def test_nothing_on_the_input_topics_stops_a_worker_or_a_command(deployment):
    deployment.apply(EACH)
    names, revision = deployment.names, read_catalogue(deployment.connection).revision
    huge = EVENT.encode({"asset": "a", "extra": json.dumps({"x": "x" * 5_000_000})})
    events = [*GARBAGE, gigabytes(EVENT), huge, random.Random(0).randbytes(990_000)]
    events += [EVENT.encode({"asset": "a", **each}) for each in ({"time": 2**62}, {"partition_key": ""})]
    control = [*GARBAGE, gigabytes(COMMAND), gigabytes(RUN_STATUS), huge]
    triggers = {
        "each": b"hello",
        "event": EVENT.encode({"asset": "a"}),
        "claim": gigabytes(keys.FORMATS[keys.APPLIED_TRIGGER]),
        "json": applied_trigger("json", "{"),
        "disagrees": applied_trigger("disagrees", {"when": "b"}),
        "misnamed": applied_trigger("each", {"when": "a", "debounce": "1d"}),
        "typed": applied_trigger("typed", {"when": "a", "topic": 5}),
        "large": applied_trigger("large", {"when": "a", "description": "x" * 2_000_000}),
    }
    definitions = [(f"{keys.APPLIED_TRIGGER}/{name}", value) for name, value in triggers.items()]
    definitions += [("other", b"hello"), (b"\xff" * 100_000, b""), (keys.REVISION, b"\xc3\x01" + bytes(20))]
    definitions += [(keys.REVISION, keys.encode(keys.REVISION, revision | {"event_topics": ["not legal"]}))]
    produce_raw(deployment, names.events, [(None, value) for value in events])
    produce_raw(deployment, names.control, [(None, value) for value in control])
    produce_raw(deployment, names.definitions, definitions)

    # These are odd, but can be read.
    looping = {"shards": 7, "event_topics": [names.dead_letters, names.signals, "no-such-topic"]}
    deployment.produce(names.definitions, keys.encode(keys.REVISION, revision | looping), key=keys.REVISION)
    for trigger in ("each", "nobody"):
        status = {"run_id": "unknown", "trigger": trigger, "status": "succeeded", "at": times.LATEST}
        deployment.produce(names.control, RUN_STATUS.encode(status))
    for key, time in ((b"", times.EARLIEST), (b"k" * 500_000, times.LATEST)):
        deployment.produce(names.events, EVENT.encode({"asset": "a", "time": time}), key=key)

    first = deployment.worker()
    assert [run.events[0].time.year for run in deployment.runs(2)] in ([1, 9999], [9999, 1])
    first.terminate()
    assert first.wait(PATIENCE_SECONDS) == 0
    deployment.worker()
    deployment.publish("a", id="after")
    assert deployment.runs(3)[-1].events[0].id == "after"
    origins = [letter["topic"] for letter in list_dead_letters(deployment.connection)]
    expected = {names.events: len(events), names.control: len(control), names.definitions: len(definitions)}
    assert {topic: origins.count(topic) for topic in origins} == expected
    assert [row["name"] for row in deployment.json("triggers", "list")] == ["each"]
    assert len(deployment.json("subscribe", "--from-beginning", "--count", 3)) == 3


def test_garbage_on_the_signals_and_the_output_topics_is_passed_over(deployment):
    deployment.apply({"assets": ["a"], "triggers": {"daily": {"when": "a", "partition_by": "start_of_day"}}})
    names = deployment.names
    strays = [*GARBAGE, EVENT.encode({"asset": "a"}), SIGNALS.header + b"\0" + long(2**40)]
    for partition in range(deployment.shards):
        produce_raw(deployment, names.signals, [(None, value) for value in strays], partition)
    run = {"run_id": "r", "trigger": "daily", "reason": "manual", "fired_at": -(2**62), "events": [], "event_count": 0}
    run |= {"missing": [], "params": "{}", "outlets": []}
    notice = {"kind": "missed", "trigger": "daily", "at": -(2**62), "missing": [], "message": ""}
    odd_params = [RUN.encode(run | {"fired_at": 0, "params": params}) for params in ("5", "[" * 100_000)]
    deployment.produce(names.triggers, *GARBAGE, gigabytes(RUN), RUN.encode(run), *odd_params)
    deployment.produce(names.notices, *GARBAGE, gigabytes(NOTICE), NOTICE.encode(notice))
    deployment.produce(names.dead_letters, b"hello")

    deployment.worker()
    for key in ("2026-04-23", "never"):
        deployment.publish("a", partition_key=key)
    letters = dead_letters(deployment, 1 + len(strays) * deployment.shards)
    deployment.settle()
    assert [letter["topic"] for letter in letters] == [None] + [names.signals] * len(strays) * deployment.shards
    assert [run["partition_key"] for run in deployment.json("subscribe", "--from-beginning", "--count", 1)] == [
        "2026-04-23"
    ]
    assert [notice["kind"] for notice in deployment.json("notices")] == ["rejected"]
    assert "2026-04-23" in deployment.cli("runs", "list").stdout


@pytest.mark.parametrize(
    ("topic", "key", "value", "said"),
    [
        ("conditions", "definition/each", gigabytes(keys.FORMATS[keys.DEFINITION]), "'definition/each' is damaged"),
        ("conditions", "active/gone/r", keys.encode(keys.ACTIVE, {"number": 1, "fired_at": 0}), "state is damaged"),
        ("assets", "route", keys.FORMATS[keys.ROUTE].header, "'route' is damaged"),
        ("partitions", "hello", b"hello", "unknown key 'hello'"),
    ],
    ids=["cut short", "orphan", "checkpoint", "unknown key"],
)
def test_damaged_state_stops_a_worker_with_a_message(deployment, topic, key, value, said):
    deployment.create_topics()
    produce_raw(deployment, getattr(deployment.names, topic), [(key, value)], partition=0)
    assert said in deployment.cli("worker", "--metrics-port", 0, code=1).stderr


def test_a_backfill_over_millennia_holds_nothing_up_and_can_be_cleared(deployment, monkeypatch):
    monkeypatch.setattr(limits, "BURST_TICKS", 500)
    deployment.shards = 1
    seconds = {"schedule": {"kind": "cron", "cron": "* * * * * *", "start_date": "2100-01-01"}}
    deployment.apply(EACH | {"triggers": EACH["triggers"] | {"seconds": seconds | {"topic": deployment.prefix}}})
    backfill = new_command("backfill", "seconds", start=times.EARLIEST, end=times.LATEST)
    deployment.produce(deployment.names.control, COMMAND.encode(backfill))
    with worker_here(deployment):
        wait_for(lambda: len(deployment.messages(deployment.prefix)) > 500, "the backfill to pass its first burst")
        deployment.publish("a")
        (receipt,) = send_commands(deployment.connection, [new_command("clear", "seconds")], PATIENCE_SECONDS).values()
        assert receipt["done"]
        assert [run.trigger for run in deployment.runs(1)] == ["each"]


@pytest.mark.parametrize(("bound", "value"), [("_BATCH_WEIGHT", 1_000), ("_BATCH_SECONDS", 0)])
def test_one_event_that_is_more_than_a_transaction_fires_each_key_once(deployment, monkeypatch, bound, value):
    monkeypatch.setattr(f"streamer.worker.evaluating.{bound}", value)
    deployment.shards = 1
    window = {"kind": "segment", "segments": [f"s{number}" for number in range(1_000)]}
    mapper = {"kind": "fan_out", "upstream_mapper": "identity", "window": window, "downstream_mapper": "identity"}
    deployment.apply({"assets": ["a"], "triggers": {name: {"when": "a", "partition_by": mapper} for name in "tuvw"}})
    deployment.publish("a", partition_key="k")
    with worker_here(deployment):
        deployment.settle()
    runs = deployment.runs()
    assert len({(run.trigger, run.partition_key) for run in runs}) == len(runs) == 4_000
    checkpoints = [each for each in deployment.messages(deployment.names.conditions) if each.key() == b"shard"]
    assert {keys.decode(keys.SHARD, each.value())["delivered"] for each in checkpoints} == {0, 1, 2, 3}


def test_an_engine_exception_costs_one_trigger_one_event(deployment, monkeypatch):
    accept = EventInput.accept

    def count_then_fail(self, trigger, event):
        accept(self, trigger, event)
        if (trigger.name, event["id"]) == ("second", "poison"):
            raise ZeroDivisionError("a bug")

    monkeypatch.setattr(EventInput, "accept", count_then_fail)
    deployment.shards = 1
    deployment.apply({"assets": ["a"], "triggers": {name: {"when": "a"} for name in ("first", "second", "third")}})
    for id in ("before", "poison", "after"):
        deployment.publish("a", id=id)
    with worker_here(deployment):
        deployment.settle()
    everything = {(name, id) for name in ("first", "second", "third") for id in ("before", "poison", "after")}
    fired = sorted((run.trigger, run.events[0].id) for run in deployment.runs())
    assert fired == sorted(everything - {("second", "poison")})
    (letter,) = dead_letters(deployment, 1)
    assert (letter["trigger"], letter["reason"]) == ("second", "The engine failed on it. ZeroDivisionError: a bug")
    assert EVENT.decode(deployment.messages(deployment.names.dead_letters)[0].value())["id"] == "poison"


def test_a_trigger_that_keeps_failing_is_set_aside_until_it_is_resumed(deployment, monkeypatch):
    accept, failures = EventInput.accept, []

    def fail_for_one(self, trigger, event):
        if trigger.name == "faulty":
            failures.append(event["id"])
            raise ZeroDivisionError("a bug")
        accept(self, trigger, event)

    deployment.shards, terminal, ids = 1, Terminal(deployment), list("12345")
    terminal.apply({"assets": ["a"], "triggers": {name: {"when": "a"} for name in ("faulty", "sound")}})
    for id in ids:
        deployment.publish("a", id=id)
    monkeypatch.setattr(EventInput, "accept", fail_for_one)
    with worker_here(deployment):
        deployment.settle()
    monkeypatch.undo()
    assert failures == ids[:3]
    assert [run.trigger for run in deployment.runs()] == ["sound"] * 5
    (notice,) = terminal.json("notices", "--kind", "set_aside")
    assert notice["trigger"] == "faulty"
    assert "ZeroDivisionError: a bug" in notice["message"]
    assert "set aside since" in terminal("explain", "faulty").out

    with worker_here(deployment):
        terminal("triggers", "resume", "faulty", "--wait", PATIENCE_SECONDS)
        terminal("dead-letters", "replay", "--all")
        deployment.runs(10)
        deployment.settle()
    fired = sorted((run.trigger, run.events[0].id) for run in deployment.runs())
    assert fired == [(name, id) for name in ("faulty", "sound") for id in ids]
