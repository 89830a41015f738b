"""Sending the output of a process's attempts to Kafka while they run."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from confluent_kafka import Producer

from streamer import limits
from streamer.errors import StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.delivery import deliver
from streamer.kafka.errors import MissingAcl, MissingTopic, kafka_trouble
from streamer.messages.logs import log_partition
from streamer.runner.jobs import Attempt, Cancelled, JobFailed
from streamer.runner.log_chunks import LogChunker

log = logging.getLogger("streamer.runner.logs")

ROUND_SECONDS = 0.5
QUICK_SECONDS = 1.0
_LAST_CHUNK_SECONDS = 2.0
_DELIVERY_SECONDS = 10
_REFUSED_SECONDS = 60.0
_MOST_ENDED = 64  # Each holds its output in memory through an outage.


@dataclass(eq=False)
class _Stream:
    run_id: str
    chunker: LogChunker
    is_stale: Callable[[], bool]
    began: float
    unconfirmed: list[tuple[bytes, bytes]] = field(default_factory=list)
    ended: threading.Event | None = None
    """The attempt is over once there is one, and it is set when nothing is left to send."""
    has_last_chunk: bool = False


class LiveLogs:
    """One thread sends for all attempts. A job only writes to memory, so Kafka cannot hold it up."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._topic = connection.names.logs
        self._lock = threading.Lock()
        self._streams: dict[_Stream, None] = {}
        self._thread: threading.Thread | None = None
        self._wake = threading.Event()
        self._is_closed = False
        self._producer: Producer | None = None
        self._partitions = 0
        self._trouble: StreamerError | None = None
        self._refused_at = -math.inf

    @contextmanager
    def sending(
        self, attempt: Attempt, group: str | None, is_stale: Callable[[], bool] | None = None
    ) -> Iterator[None]:
        """Leave it before the attempt's status is written, which must hold `attempt.output.text()`.

        Nothing is sent once `is_stale`, which by default is once the attempt is interrupted.
        """
        now = time.monotonic()
        stream = _Stream(attempt.run.run_id, LogChunker(attempt, group, now), is_stale or attempt.interrupt.is_set, now)
        with self._lock:
            self._streams[stream] = None
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="streamer-logs", daemon=True)
                self._thread.start()
        has_status = False
        try:
            yield
            has_status = True
        except (JobFailed, Cancelled):
            has_status = True
            raise
        finally:
            stream.chunker.may_go_on = not has_status
            self._end(stream, attempt.output.size <= (limits.OUTPUT_BYTES if has_status else 0))

    def close(self) -> None:
        self._is_closed = True
        self._wake.set()
        if self._thread and self._trouble is None:
            self._thread.join(_LAST_CHUNK_SECONDS)

    def _end(self, stream: _Stream, fits_status: bool) -> None:
        is_stale = stream.is_stale()
        with self._lock:
            if is_stale or (fits_status and not stream.chunker.has_begun):
                self._streams.pop(stream, None)
                return
            stream.ended = ended = threading.Event()
        self._wake.set()
        if self._trouble is None:  # A reader that sees the attempt's status then finds all of its output.
            ended.wait(_LAST_CHUNK_SECONDS)

    def _run(self) -> None:
        is_last_round = False
        while not is_last_round:
            self._wake.wait(ROUND_SECONDS)
            self._wake.clear()
            is_last_round = self._is_closed
            with self._lock:
                streams = list(self._streams)
            is_refused = time.monotonic() - self._refused_at < _REFUSED_SECONDS
            if not is_refused and (due := [stream for stream in streams if self._prepare(stream)]):
                self._send(due)
            ended = [stream for stream in streams if stream.ended]
            for age, stream in enumerate(reversed(ended)):
                if is_refused or age >= _MOST_ENDED or (stream.has_last_chunk and not stream.unconfirmed):
                    self._drop(stream)
        self._producer = None

    def _prepare(self, stream: _Stream) -> bool:
        """Whether it has records to send. It makes no new ones until Kafka has confirmed those before."""
        now, has_ended = time.monotonic(), stream.ended is not None
        if not stream.unconfirmed and (has_ended or now - stream.began >= QUICK_SECONDS):
            stream.unconfirmed, stream.has_last_chunk = stream.chunker.take(now, is_last=has_ended), has_ended
        return bool(stream.unconfirmed)

    def _drop(self, stream: _Stream) -> None:
        with self._lock:
            self._streams.pop(stream, None)
        if stream.ended:
            stream.ended.set()

    def _send(self, streams: list[_Stream]) -> None:
        try:
            self._write(streams)
        except StreamerError as trouble:
            self._producer = None
            if is_refused := isinstance(trouble, MissingAcl | MissingTopic):
                self._refused_at = time.monotonic()
            if self._trouble is None or (is_refused and type(trouble) is not type(self._trouble)):
                log.warning("Jobs go on without live logs. %s", self._explained(trouble))
            self._trouble = trouble
        else:
            self._trouble = None

    def _explained(self, trouble: StreamerError) -> str:
        if isinstance(trouble, MissingAcl):
            return f"Give this runner's principal the Write ACL on {self._topic}."
        if isinstance(trouble, MissingTopic):
            return f"There is no topic {self._topic}. `streamer apply` creates it."
        return str(trouble)

    def _write(self, streams: list[_Stream]) -> None:
        if self._producer is None:
            settings = {"message.timeout.ms": _DELIVERY_SECONDS * 1000, "compression.type": "lz4", "linger.ms": 1}
            self._producer = self._connection.producer(settings)
            self._partitions = len(self._connection.partitions(self._producer, self._topic))
        records = []
        for stream in streams:
            if not stream.ended and stream.is_stale():
                self._drop(stream)
                continue
            partition = log_partition(stream.run_id, self._partitions)
            records += [(value, key, partition) for key, value in stream.unconfirmed]
        if (failure := deliver(self._producer, self._topic, records, _DELIVERY_SECONDS)) is not None:
            raise kafka_trouble(f"Cannot write to {self._topic}", failure)
        for stream in streams:
            stream.unconfirmed = []
