"""Reading the applied definitions."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from confluent_kafka import Message

from streamer.engine.catalogue import Catalogue
from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader


def text_key(message: Message) -> str | None:
    key = message.key()
    return None if key is None else key.decode(errors="replace")


def take_definitions(catalogue: Catalogue, messages: Iterable[Message]) -> None:
    for message in messages:
        with suppress(InputError):  # The router dead-letters it.
            catalogue.take(text_key(message), message.value())


def read_catalogue(connection: Connection) -> Catalogue:
    catalogue = Catalogue()
    with Reader(connection) as reader:
        reader.add_topics(connection.names.definitions)
        take_definitions(catalogue, reader.catch_up())
    return catalogue
