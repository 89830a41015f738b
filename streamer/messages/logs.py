"""The pieces in which an attempt's output is stored. They are JSON, so any Kafka tool can show them."""

from __future__ import annotations

import json
import zlib
from typing import NamedTuple, Self

LOG_PARTITIONS = 4


class LogChunk(NamedTuple):
    """`start` and `end` count the bytes that the job wrote. `text` is those bytes, less their colours and secrets."""

    run_id: str
    group: str | None
    attempt: int
    began: int
    """When this runner took the attempt. One that takes it over starts its output afresh."""
    start: int
    end: int
    text: str
    is_last: bool

    def key(self, slot: int) -> bytes:
        """A chunk takes the slot of one that is no longer kept, and compaction then removes that one."""
        return key_prefix(self.run_id) + f"{self.group or ''}/{self.attempt}/{slot}".encode()

    def encode(self) -> bytes:
        return json.dumps(self._asdict(), ensure_ascii=False, separators=(",", ":")).encode()

    @classmethod
    def decode(cls, value: bytes) -> Self | None:
        """None for what a runner cannot have written. Fields that a later release has added are passed over."""
        try:
            fields = json.loads(value)
            chunk = cls(*(fields[name] for name in cls._fields))
        except (ValueError, LookupError, TypeError, RecursionError):
            return None
        return chunk if all(map(isinstance, chunk, (str, str | None, int, int, int, int, str, bool))) else None


def key_prefix(run_id: str) -> bytes:
    return f"{run_id}/".encode()


def log_partition(run_id: str, partitions: int) -> int:
    """All of a run's chunks are in one. It stays the same if somebody adds partitions to the topic."""
    return zlib.crc32(run_id.encode()) % min(partitions, LOG_PARTITIONS)
