"""Following runs outside any group, which leaves no trace and takes nothing from a runner."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress

from confluent_kafka import Message

from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingTopic
from streamer.kafka.names import Partition
from streamer.kafka.reading import Offsets, Reader
from streamer.messages.outputs import Run
from streamer.query.selection import Selection, firing_order, log, usable_run


def existing_partitions(offsets: Offsets, topics: Iterable[str]) -> list[Partition]:
    """The definitions may name a topic that has since been deleted. It is an error only if none exists."""
    topics = sorted(topics)
    found: list[Partition] = []
    for topic in topics:
        with suppress(MissingTopic):
            found += offsets.partitions(topic)
    return found or offsets.partitions(*topics)


def watch_runs(
    connection: Connection, selection: Selection, from_beginning: bool, stopped: Callable[[], bool]
) -> Generator[Run]:
    """Every run that is fired after it logs that it is listening; before those, the retained ones if asked."""

    def in_order(messages: Iterable[Message]) -> Iterator[Run]:
        runs = []
        for message in messages:
            if run := selection.read(message):
                runs.append(run)
            if stopped():
                break
        return filter(None, map(usable_run, sorted(runs, key=firing_order)))

    topics = selection.topics()
    with Reader(connection) as reader:
        partitions = existing_partitions(reader.offsets, topics)
        reader.add(reader.offsets.starts(partitions) if from_beginning else reader.offsets.ends(partitions))
        for sentence in selection.unknown():
            log.warning("%s Waiting for it all the same.", sentence)
        log.info("Listening for runs of %s.", selection)
        if from_beginning:
            yield from in_order(reader.catch_up())
        while not stopped():
            yield from in_order(reader.poll(0.1))
            if new := selection.topics() - topics:
                reader.add_topics(*new)
                topics |= new
