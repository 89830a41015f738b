"""Finding the runs in the history that nobody has reported on. It takes about a bit of memory for each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from streamer import times
from streamer.errors import InputError
from streamer.kafka.history.packs import History
from streamer.kafka.history.positions import Source
from streamer.kafka.history.reading import SourceReader
from streamer.kafka.reading import appended_at
from streamer.kafka.restoring import wait_until_stable
from streamer.messages.formats import RUN, RUN_STATUS
from streamer.messages.run_ids import RunIds
from streamer.messages.wire import leading_text


@dataclass
class Untaken:
    trigger: str
    first: str
    """The id of the first of them."""
    runs: int = 0


def untaken_runs(
    reader: SourceReader, fired: range, is_wanted: Callable[[Source], bool], on_pack: Callable[[], None]
) -> list[Untaken]:
    """By trigger, of the runs that fired in this stretch of time. `on_pack` may raise, to end a long reading."""
    names, wire = reader.connection.names, reader.connection.wire
    wait_until_stable(reader.connection, (names.history, 0))
    history = History(reader)

    def runs() -> Iterator[bytes]:
        for pack in history.packs(fired.start):
            on_pack()
            if history.has_runs(pack) and pack.oldest < fired.stop and is_wanted(pack.source):
                yield from (each.value() or b"" for each in pack.records() if appended_at(each) in fired)

    def reported() -> Iterator[str]:
        for pack in history.packs(fired.start - times.CLOCK_MARGIN):
            on_pack()
            for message in pack.records() if pack.source.topic == names.control else ():
                if RUN_STATUS.wrote(value := message.value() or b""):
                    yield _run_id_of(value)
                else:  # Another tool's schema may have the fields in another order.
                    with suppress(InputError):
                        if "status" in (report := wire.read_control(value)):
                            yield report["run_id"]

    waiting = RunIds()
    for run in runs():
        waiting.add(_run_id_of(run))
    for run_id in reported() if waiting else ():
        waiting.discard(run_id)
        if not waiting:
            break
    found: dict[str, Untaken] = {}
    for run in runs() if waiting else ():
        if (run_id := _run_id_of(run)) in waiting:
            with suppress(InputError):  # Somebody else wrote to the topic.
                trigger = wire.read_output(RUN, run)["trigger"]
                found.setdefault(trigger, Untaken(trigger, run_id)).runs += 1
    return list(found.values())


def _run_id_of(value: bytes) -> str:
    return leading_text(value).decode(errors="replace")
