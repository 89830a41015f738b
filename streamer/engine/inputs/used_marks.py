"""Which runs a mark of a `latest` input was there for. They list no event for it, so a retraction cannot tell."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

from streamer.definitions.time_keys import is_within
from streamer.engine.trigger import TriggerState
from streamer.messages.records import MatchedEvent
from streamer.messages.stored import UsedMark

_KEPT = 100  # They share one record.
_ANY_KEY = ""


def runs_of(trigger: TriggerState, mark: UsedMark) -> range:
    """The numbers of those that fired while it met the input."""
    last = trigger.runs.count if mark["runs_by_end"] is None else mark["runs_by_end"]
    return range(mark["runs_before"] + 1, last + 1)


def is_retracted(mark: UsedMark, own_asset: str, key: str | None) -> bool:
    return mark["partition_key"] == _ANY_KEY or is_meant(mark, own_asset, key)


def is_meant(what: MatchedEvent | UsedMark, own_asset: str, key: str | None) -> bool:
    return is_within(what["partition_key"], key) and own_asset in ("", what["own_asset"])


def replaced_by(trigger: TriggerState, marks: Sequence[UsedMark], event: MatchedEvent | None) -> Sequence[UsedMark]:
    """The marks to keep, now that this is what meets the input. An event without an id is a mark."""
    count = trigger.runs.count
    if marks and marks[-1]["runs_by_end"] is None:
        *marks, last = marks
        if last["runs_before"] < count:
            marks = _merged(in_use(trigger, [*marks, {**last, "runs_by_end": count}]))
    if event is None or event["id"]:
        return marks
    key, own_asset = event["partition_key"], event["own_asset"]
    return [*marks, UsedMark(partition_key=key, own_asset=own_asset, runs_before=count, runs_by_end=None)]


def in_use(trigger: TriggerState, marks: Sequence[UsedMark]) -> list[UsedMark]:
    """Those that an unfinished run may have used."""
    numbers = sorted(trigger.runs.unfinished) if marks else []
    firsts = (bisect_right(numbers, mark["runs_before"]) for mark in marks)
    return [
        mark
        for mark, first in zip(marks, firsts, strict=True)
        if first < len(numbers) and numbers[first] in runs_of(trigger, mark)
    ]


def _merged(marks: list[UsedMark]) -> list[UsedMark]:
    """The oldest stand for any key, since a run that is cancelled in vain fires again."""
    if len(marks) <= _KEPT:
        return marks
    first, second, *rest = marks
    return [{**first, "partition_key": _ANY_KEY, "runs_by_end": second["runs_by_end"]}, *rest]
