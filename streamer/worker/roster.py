"""Ending the transactions that workers leave open when they drop out of the group.

Until such a transaction ends, it hides every later run from readers, and Kafka takes up to 20 s to end it. This only
saves time, so it runs in the background and may fail: no guarantee rests on it.
"""

from __future__ import annotations

import logging
import threading
from contextlib import closing

from confluent_kafka import KafkaException

from streamer.errors import KafkaTrouble
from streamer.kafka.connection import Connection
from streamer.kafka.group_admin import GroupAdmin
from streamer.kafka.transactions import Transactor

_ATTEMPTS = 3
_REQUEST_SECONDS = 5
_log = logging.getLogger("streamer.group")


def end_transaction_of(connection: Connection, writer: str) -> None:
    """A writer that is still alive just restores its shards."""
    if writer.startswith(f"{connection.names.prefix}.evaluate."):
        _log.info("Ending any transaction that %s left open.", writer)
        with closing(Transactor(connection, writer)) as transactor:
            transactor.open()


def group_members(connection: Connection) -> set[str]:
    admin = GroupAdmin(connection)
    connection.metadata(admin.client, connection.names.definitions)
    found = admin.result(admin.describe(connection.names.worker_group, _REQUEST_SECONDS))
    return {member.client_id for member in found.members}


class Roster(threading.Thread):
    """Each member's client id is its transactional id."""

    def __init__(self, connection: Connection, own_id: str) -> None:
        super().__init__(name="roster", daemon=True)
        self._connection = connection
        self._own_id = own_id
        self.members: set[str] = set()
        self._known: set[str] = set()
        self._has_news = threading.Event()
        self._closing = threading.Event()

    def note_rebalance(self) -> None:
        self._has_news.set()

    def close(self) -> None:
        self._closing.set()
        self._has_news.set()
        self.join(_REQUEST_SECONDS)

    def run(self) -> None:
        while self._has_news.wait() and not self._closing.is_set():
            self._has_news.clear()
            for _ in range(_ATTEMPTS):
                if self._call_roll() or self._closing.wait(1):
                    break

    def _call_roll(self) -> bool:
        try:
            self.members = group_members(self._connection)
            self._known |= self.members
            for writer in sorted(self._known - self.members - {self._own_id}):
                end_transaction_of(self._connection, writer)
                self._known.remove(writer)
        except (KafkaException, KafkaTrouble) as error:
            _log.debug("Cannot look for workers that have left: %s", error)
            return False
        return True
