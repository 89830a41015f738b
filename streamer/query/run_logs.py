"""What a run's attempts have printed: all that is kept, or only what has come since an earlier reading."""

from __future__ import annotations

import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from streamer import limits, times
from streamer.errors import InputError, NotFound
from streamer.kafka.closing import Closing
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingAcl, MissingTopic
from streamer.kafka.names import Partition
from streamer.kafka.reading import Reader, origin
from streamer.messages.groups import share_of
from streamer.messages.logs import LogChunk, key_prefix, log_partition
from streamer.messages.statuses import FINAL_STATUSES, INTERRUPTED, STARTED, RunStatus
from streamer.query.run_answers import Attempt
from streamer.query.run_details import all_attempts
from streamer.query.runs import FoundRun, RunIndex, no_such_run

_CLOCK_SKEW = 5 * times.MINUTE  # An attempt's times are its runner's, and a chunk's is the broker's.

_AttemptKey = tuple[str | None, int]


@dataclass(frozen=True, kw_only=True)
class LogPage:
    attempts: list[Attempt]
    """Those that have printed more, or have ended, oldest first. `output` is only what is new.

    A line in square brackets stands where output is missing.
    """
    position: str
    """From here, `read` gives what follows. It holds none of the output."""
    status: RunStatus
    message: str | None
    running: int
    """How many attempts have not ended. A job takes a moment to notice that its run is cancelled."""
    warnings: list[str]

    @property
    def is_final(self) -> bool:
        return self.status in FINAL_STATUSES


@dataclass
class _Shown:
    """How much of one attempt the reader has been given."""

    began: int = 0
    end: int = 0
    last_line: int | None = None
    """A checksum, by which the place is found in the output that a status holds."""
    has_last_chunk: bool = False
    has_ended: bool = False


@dataclass
class _Position:
    offset: int | None = None
    shown: dict[str, _Shown] = field(default_factory=dict)

    def to_text(self) -> str:
        return json.dumps([self.offset, {name: [*vars(each).values()] for name, each in self.shown.items()}])

    @classmethod
    def from_text(cls, text: str) -> _Position:
        try:
            offset, shown = json.loads(text)
            numbers = {name: [None if each is None else int(each) for each in row] for name, row in shown.items()}
            return cls(
                None if offset is None else max(0, int(offset)),
                {name: _Shown(a or 0, b or 0, c, bool(d), bool(e)) for name, (a, b, c, d, e) in numbers.items()},
            )
        except (ValueError, TypeError, AttributeError, OverflowError):
            raise InputError("The position in the log cannot be read.") from None


class RunLogs(Closing):
    """Not thread-safe. It reads one partition of the logs, and only for the time in which the run was at work."""

    def __init__(self, connection: Connection, index: RunIndex) -> None:
        self._connection = connection
        self._index = index
        self._reader: Reader | None = None

    def close(self) -> None:
        if self._reader:
            self._reader.close()

    def read(self, run_id: str, position: str = "") -> LogPage:
        place = _Position.from_text(position) if position else _Position()
        # The statuses are read first, because a runner writes an attempt's last chunk before its status.
        self._index.refresh()
        if (found := self._index.find([run_id]).get(run_id)) is None:
            raise NotFound(no_such_run(run_id))
        attempts, chunks, warnings = all_attempts(found), defaultdict[_AttemptKey, list[LogChunk]](list), []
        try:
            for chunk in self._chunks(run_id, attempts, place) if attempts else ():
                chunks[_key(chunk.group, found.run["trigger"], chunk.attempt)].append(chunk)
        except MissingTopic:
            pass  # No runner of this deployment has sent any.
        except MissingAcl:
            warnings.append(
                "Only the end of each finished attempt's output is shown. "
                f"Give this client's principal the Read ACL on {self._connection.names.logs}."
            )
        known = {_key_of(attempt) for attempt in attempts}
        attempts += [_just_started(found, each[0]) for key, each in chunks.items() if key not in known]
        return LogPage(
            attempts=list(_news(attempts, chunks, place)),
            position=place.to_text(),
            status=found.status,
            message=found.message,
            running=sum(attempt["status"] == STARTED for attempt in attempts),
            warnings=warnings,
        )

    def _chunks(self, run_id: str, attempts: Sequence[Attempt], place: _Position) -> Iterable[LogChunk]:
        self._reader = reader = self._reader or Reader(self._connection, lean=True)
        partitions = reader.offsets.partitions(self._connection.names.logs)
        partition = partitions[log_partition(run_id, len(partitions))]
        start, end = _stretch(reader, partition, attempts, place.offset)
        prefix, latest = key_prefix(run_id), dict[bytes, bytes]()
        for message in reader.between({partition: start}, {partition: end}):
            if (key := message.key() or b"").startswith(prefix) and origin(message)[2] < end:
                latest.pop(key, None)  # As compaction will, which bounds the memory. The order stays that of writing.
                latest[key] = message.value() or b""
        place.offset = max(start, end)
        return (chunk for chunk in map(LogChunk.decode, latest.values()) if chunk and chunk.run_id == run_id)


def _stretch(reader: Reader, partition: Partition, attempts: Sequence[Attempt], offset: int | None) -> tuple[int, int]:
    known = (time for each in attempts for time in (each["started_at"], each["finished_at"]))
    instants = [times.parse_instant(each, "an attempt's time") for each in known if each] or [0]
    if offset is None:
        offset = reader.offsets.since([partition], min(instants) - _CLOCK_SKEW)[partition]
    if any(attempt["status"] == STARTED for attempt in attempts):
        return offset, reader.offsets.ends([partition])[partition]
    return offset, reader.offsets.since([partition], max(instants) + _CLOCK_SKEW)[partition]


def _key(group: str | None, trigger: str, number: int) -> _AttemptKey:
    """A runner of another group may take an attempt over, if the groups share the trigger's runs."""
    return group and share_of(group, trigger), number


def _key_of(attempt: Attempt) -> _AttemptKey:
    return _key(attempt["group"], attempt["trigger"], attempt["attempt"])


def _just_started(found: FoundRun, chunk: LogChunk) -> Attempt:
    """An attempt whose start was reported after the statuses were read."""
    return {
        **dict.fromkeys(Attempt.__annotations__),  # type: ignore[typeddict-item]
        "run_id": chunk.run_id,
        "trigger": found.run["trigger"],
        "attempt": chunk.attempt,
        "status": STARTED,
        "group": chunk.group,
        "started_at": times.iso(min(max(chunk.began, 0), times.LATEST)),
    }


def _news(attempts: list[Attempt], chunks: dict[_AttemptKey, list[LogChunk]], place: _Position) -> Iterator[Attempt]:
    # Runners that take no leases may report one number twice. Any chunks are those of the later attempt.
    total, seen = Counter(map(_key_of, attempts)), Counter[_AttemptKey]()
    for attempt in attempts:
        seen[key := _key_of(attempt)] += 1
        shown = place.shown.setdefault(f"{key[0] or ''}/{key[1]}/{seen[key]}", _Shown())
        text = _new_text(chunks.get(key, []) if seen[key] == total[key] else [], shown)
        if attempt["status"] != STARTED and not shown.has_ended:
            shown.has_ended = True
            # A runner that is stopped sends all that it has, though it marks no chunk as the last.
            is_whole = shown.has_last_chunk or (attempt["status"] == INTERRUPTED and shown.end > 0)
            if attempt["output"] is not None and not is_whole:
                text += _rest(attempt["output"], shown)
            elif not (text or shown.end):
                # One that was lost before it printed has no log, while one that reported its end was asked for none.
                yield from [attempt] if attempt["status"] in FINAL_STATUSES else []
                continue
        elif not text:
            continue
        yield {**attempt, "output": text}


def _new_text(chunks: list[LogChunk], shown: _Shown) -> str:
    if not chunks or (shown.has_ended and shown.has_last_chunk):
        return ""
    if (began := chunks[-1].began) != shown.began:
        shown.began, shown.end, shown.has_last_chunk = began, 0, False
    chunks = sorted((chunk for chunk in chunks if chunk.began == began), key=attrgetter("start", "end"))
    kept_from, parts = chunks[-1].end - limits.LOG_BYTES, list[str]()
    for chunk in chunks:
        # One that comes after what follows it has filled a gap that this reader has passed.
        if chunk.start >= shown.end and (chunk.end > kept_from or chunk.is_last):
            if chunk.start > shown.end:
                is_in_line = parts and not parts[-1].endswith(("\n", "\r"))
                parts.append("\n" * bool(is_in_line) + f"[{chunk.start - shown.end:,} bytes are left out]\n")
            parts += [chunk.text] if chunk.text else []
            shown.end, shown.has_last_chunk = chunk.end, chunk.is_last
    if lines := "".join(parts[-1:]).splitlines():
        shown.last_line = _checksum(lines[-1])
    return "".join(parts)


def _rest(output: str, shown: _Shown) -> str:
    """What a status holds beyond the chunks: all of a quick job's output, or an end that an outage held back."""
    shown.has_last_chunk = True
    if not shown.end:
        return output
    lines = output.splitlines(keepends=True)
    places = [index for index, line in enumerate(output.splitlines()) if _checksum(line) == shown.last_line]
    # Where lines repeat, the place is in doubt, and it is better to show some twice than to hide any.
    return "".join(lines[places[0] + 1 :]) if places else f"[some output is left out]\n{output}"


def _checksum(line: str) -> int:
    return zlib.crc32(line.encode(errors="replace"))
