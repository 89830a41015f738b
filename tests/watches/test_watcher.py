import json
import threading
from contextlib import closing, contextmanager
from datetime import date
from io import BytesIO
from types import SimpleNamespace

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewTopic
from fastavro import schemaless_writer

from streamer import times
from streamer.definitions.loading import load_definitions
from streamer.kafka.connection import Connection
from streamer.kafka.transactions import TransactionFailed
from streamer.publish.publisher import checked_record
from streamer.query.watch_reports import WatchReport
from streamer.watches.memory import WatchMemory
from streamer.watches.sources import Observation
from streamer.watches.watchers import Watchers
from streamer.web.data.state import State
from tests.integrations.tools import code_blocks, published
from tests.support.deployment import wait_for
from tests.support.runs import wait_until_it_says
from tests.support.terminal import Terminal


def definitions(**asset):
    return {"assets": {"a": asset}, "triggers": {"t": {"when": "a"}}}


@contextmanager
def watching(deployment, document):
    with Watchers(deployment.connection, threading.Event()) as watchers:
        watchers.assign(watchers.prepare(load_definitions(document).watches))
        yield


def keys_once(deployment, last):
    """The keys of all events, once one has this key."""
    wait_for(lambda: last in [each.partition_key for each in published(deployment)], f"the event for {last}")
    return [each.partition_key for each in published(deployment)]


def marked(deployment):
    """The keys of each mark."""
    messages = deployment.messages(deployment.names.control)
    return [deployment.connection.wire.read_control(each.value(), each)["partition_keys"] for each in messages]


def wait_for_note(terminal, words):
    wait_for(lambda: words in " ".join(terminal.json("explain", "t")[0]["notes"]), words, pause=0.3)


def new_topic(deployment, partitions=1):
    topic, admin = f"orders-{deployment.prefix}", deployment.connection.admin()
    admin.create_topics([NewTopic(topic, partitions, 1)])[topic].result()
    return topic


def test_the_manuals_watch_starts_its_job(deployment):
    page = code_blocks("docs/watching.md", "yaml")[0]
    deployment.apply(page)
    deployment.worker()
    (folder := deployment.folder / "in/dt=2026-04-23").mkdir(parents=True)
    (folder / "a.csv").write_text("1")
    runner = deployment.spawn("run", deployment.folder / "definitions.yaml", "load")
    wait_until_it_says(runner, f"load [2026-04-23] | loading {folder}/a.csv")
    assert "exports" not in runner.log.read_text()
    runner.terminate()
    assert runner.wait(30) == 0


def test_two_runners_a_restart_and_a_rename_repeat_nothing_and_miss_nothing(deployment):
    terminal, folder = Terminal(deployment), deployment.folder / "in"
    document = definitions(watch={"files": f"{folder}/{{key}}", "every": "50ms"})
    terminal.apply(document)
    with watching(deployment, document):
        wait_for_note(terminal, f"The folder {folder}/ does not exist")
        with closing(State.read(deployment.connection)) as state:
            state.refresh()
            assert "does not exist" in " ".join(state.explain("t", None)["notes"])
        assert "does not exist" in terminal("explain", "t", "--upstream").out
        folder.mkdir()
        with watching(deployment, document):
            (folder / "1").touch()
            keys_once(deployment, "1")
        (folder / "2").touch()
        keys_once(deployment, "2")
    wait_for_note(terminal, "No runner has watched a since")

    (folder / "3").touch()
    renamed = {"assets": {"b": document["assets"]["a"] | {"formerly": "a"}}, "triggers": {"t": {"when": "b"}}}
    terminal.apply(renamed)
    with watching(deployment, renamed):
        assert keys_once(deployment, "3") == ["1", "2", "3"]
        assert "watch" not in " ".join(terminal.json("explain", "t")[0]["notes"])


def test_a_runner_that_wakes_after_it_has_lost_the_watch_cannot_publish(deployment):
    deployment.create_topics()
    watch = load_definitions(definitions(watch={"files": "*"})).watches["a"]
    former, next_one = (WatchMemory(deployment.connection, watch) for _ in range(2))
    former.open()
    former.commit([Observation("x", "1"), Observation("y", "1")])
    former.commit([Observation("y", None)])
    next_one.open()
    with pytest.raises(TransactionFailed):
        former.commit([Observation("z", "1", {"asset": "a"})])
    assert (next_one.entries, published(deployment)) == ({"x": "1"}, [])
    next_one.close()


def test_completeness_follows_its_transactions_events_and_is_never_in_the_future(deployment):
    deployment.create_topics()
    memory = WatchMemory(deployment.connection, load_definitions(definitions(watch={"files": "*"})).watches["a"])
    memory.open()
    event, past = checked_record({"asset": "a"}), times.now() - times.HOUR
    memory.commit(
        [Observation("x", "1", complete_through=past), Observation("y", "1", event, complete_through=past - 1)]
    )
    memory.commit([Observation("x", "2", complete_through=past + times.DAY)])
    memory.close()
    read = deployment.connection.wire.read_input
    first, second, third = (read(each.value(), each) for each in deployment.messages(deployment.names.events))
    assert (first["id"], second["complete"], second["through"]) == (event["id"], "a", past)
    assert past < third["through"] <= times.now()


def test_a_topics_records_give_one_event_each_and_trouble_is_explained(deployment):
    terminal, topic = Terminal(deployment), f"orders-{deployment.prefix}"
    document = definitions(watch={"topic": topic, "key": "order.day"})
    terminal.apply(document)

    def order(*days):
        deployment.produce(topic, *(json.dumps({"order": {"day": day}}).encode() for day in days))

    with watching(deployment, document):
        wait_for_note(terminal, f"has no topic {topic}")
        new_topic(deployment)
        order("one", 2)
        deployment.produce(topic, b"\xff", None, b"{}")
        order("three")
        assert keys_once(deployment, "three") == ["one", "2", "three"]
        wait_for_note(terminal, f"passed over 2 records, the last at offset 4 of {topic} [0]: it has no text")
    assert published(deployment)[1].extra == {"topic": topic, "partition": 0, "offset": 1}

    order("deleted", "four")
    admin = deployment.connection.admin()
    for outcome in admin.delete_records([TopicPartition(topic, 0, 7)]).values():
        outcome.result()
    with watching(deployment, document):
        assert keys_once(deployment, "four") == ["one", "2", "three", "four"]
        wait_for_note(terminal, "deleted unread")


def test_avro_records_after_the_first_look(deployment, registry):
    terminal, topic = Terminal(deployment), new_topic(deployment, 2)
    schema = {
        "type": "record",
        "name": "O",
        "fields": [{"name": "day", "type": {"type": "int", "logicalType": "date"}}],
    }
    header = b"\0" + registry.add(f"{topic}-value", schema).to_bytes(4)

    def order(day):
        schemaless_writer(datum := BytesIO(), schema, {"day": date(2026, 4, day)})
        deployment.produce(topic, header + datum.getvalue())

    order(1)
    document = definitions(watch={"topic": topic, "key": "day", "catchup": False})
    terminal.apply(document)
    with watching(deployment, document):
        wait_for(lambda: b"yes" in [each.value() for each in deployment.messages(deployment.names.watches)], "a look")
        order(2)
        assert keys_once(deployment, "2026-04-02") == ["2026-04-02"]
    assert marked(deployment) == [["2026-04-01"]]


def test_without_catchup_many_files_and_a_topic_without_keys_are_marked(deployment):
    terminal, topic, keys = Terminal(deployment), new_topic(deployment), [f"id-{number}" for number in range(2_500)]
    deployment.produce(topic, b"old")
    for key in keys:
        (deployment.folder / f"{key}.csv").touch()
    watches = {"a": {"files": f"{deployment.folder}/{{key}}.csv"}, "b": {"topic": topic}}
    document = definitions() | {
        "assets": {name: {"watch": each | {"catchup": False}} for name, each in watches.items()}
    }
    terminal.apply(document)
    deployment.worker()
    with watching(deployment, document):
        wait_for(lambda: sorted(map(len, marked(deployment))) == [0, 500, 1_000, 1_000], "the marks")
    assert [row["from_partition"] for row in terminal.json("assets", "partitions", "a", "--wait", 60)] == sorted(keys)
    assert [row["standing"] for row in terminal.json("assets", "partitions", "b")] == ["present"]
    assert (published(deployment), deployment.runs()) == ([], [])


def test_records_wait_for_a_registry_that_is_missing_or_refuses(deployment, registry):
    terminal, topic = Terminal(deployment), new_topic(deployment)
    schema = {"type": "record", "name": "O", "fields": [{"name": "day", "type": "string"}]}
    header = b"\0" + registry.add(f"{topic}-value", schema).to_bytes(4)
    deployment.produce(topic, b'{"day": "a"}', header + b"\2b", b'{"day": "c"}')
    document = definitions(watch={"topic": topic, "key": "day"})
    terminal.apply(document)
    without = Connection(deployment.connection.bootstrap_servers, deployment.prefix)
    without.registry = None
    with watching(SimpleNamespace(connection=without), document):
        wait_for_note(terminal, f"It waits at offset 1 of {topic} [0]. Its schema is in a Schema Registry, but none")
    registry.denied.add(f"{topic}-value")
    with watching(deployment, document):
        wait_for_note(terminal, "it answered 403")
        assert keys_once(deployment, "a") == ["a"]
        registry.denied.clear()
        assert keys_once(deployment, "c") == ["a", "b", "c"]


def test_without_catchup_what_comes_while_the_first_look_fails_is_new(deployment):
    terminal, topic = Terminal(deployment), f"orders-{deployment.prefix}"
    document = definitions(watch={"topic": topic, "key": "day", "catchup": False})
    terminal.apply(document)
    with watching(deployment, document):
        wait_for_note(terminal, f"has no topic {topic}")
    deployment.produce(new_topic(deployment), b'{"day": "first"}')
    with watching(deployment, document):
        assert keys_once(deployment, "first") == ["first"]


def test_a_new_file_waits_to_settle_and_not_for_the_next_regular_look(deployment):
    (deployment.folder / "a.csv").touch()
    document = definitions(watch={"files": f"{deployment.folder}/{{key}}.csv", "every": "1h", "settle": "100ms"})
    Terminal(deployment).apply(document)
    with watching(deployment, document):
        assert keys_once(deployment, "a") == ["a"]


def test_a_deployment_from_before_watches_works_and_says_to_apply(deployment):
    terminal, topic = Terminal(deployment), deployment.names.watches
    terminal.apply(definitions(watch={"files": "*.csv"}))
    admin = deployment.connection.admin()
    admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in admin.list_topics().topics, "the topic to go")
    deployment.worker()
    runner = deployment.spawn("run", deployment.folder / "definitions.yaml")
    deployment.publish("a")
    deployment.runs(1)
    assert terminal.json("explain", "t")[0]["trigger"] == "t"
    wait_until_it_says(runner, f"has no topic {topic}. Run `streamer apply` first")


def test_a_silent_runner_is_reported_for_a_week():
    notes = [WatchReport(0, times.MINUTE).note("a", now) for now in (times.MINUTE, times.HOUR, 8 * times.DAY)]
    assert [bool(note) for note in notes] == [False, True, False]


@pytest.mark.thorough
def test_runners_that_are_killed_in_mid_backlog_repeat_nothing_and_miss_nothing(deployment):
    deployment.apply(definitions(watch={"files": "in/{key}", "every": "100ms"}))
    (folder := deployment.folder / "in").mkdir()
    names = [str(number) for number in range(30_000)]
    for name in names:
        (folder / name).touch()
    runners = [deployment.spawn("run", deployment.folder / "definitions.yaml") for _ in range(3)]

    def count():
        return len(deployment.messages(deployment.names.events))

    for _ in range(2):
        before = count()
        wait_for(lambda: count() > before, "more events")  # noqa: B023
        # A rebalance at the start may have given several of them a turn, so each is replaced.
        for watcher in [each for each in runners if "Watching" in each.log.read_text()]:
            watcher.kill()
            runners[runners.index(watcher)] = deployment.spawn("run", deployment.folder / "definitions.yaml")
        assert count() < len(names)
    wait_for(lambda: count() >= len(names), "the rest")
    (folder / "last").touch()
    assert sorted(keys_once(deployment, "last")) == sorted([*names, "last"])
