"""Reading the applied definitions."""

from __future__ import annotations

from collections.abc import Iterable

from confluent_kafka import Message

from streamer.engine.catalogue import Catalogue
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader


def text_key(message: Message) -> str | None:
    key = message.key()
    return None if key is None else key.decode(errors="replace")


def take_definitions(catalogue: Catalogue, messages: Iterable[Message]) -> None:
    catalogue.take_all((text_key(message), message.value()) for message in messages)


def read_catalogue(connection: Connection) -> Catalogue:
    catalogue = Catalogue()
    with Reader(connection) as reader:
        reader.add_topics(connection.names.definitions)
        take_definitions(catalogue, reader.catch_up())
    return catalogue
