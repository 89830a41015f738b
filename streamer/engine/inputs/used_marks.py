"""Which runs a mark of a `latest` input was there for. They list no event for it, so a retraction cannot tell."""

from __future__ import annotations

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


def is_meant(what: MatchedEvent | UsedMark, own_asset: str, key: str | None) -> bool:
    """By a retraction of this key."""
    if what["partition_key"] == _ANY_KEY:
        return True
    return is_within(what["partition_key"], key) and own_asset in ("", what["own_asset"])


def replaced_by(trigger: TriggerState, marks: Sequence[UsedMark], event: MatchedEvent | None) -> Sequence[UsedMark]:
    """The marks to keep, now that this is what meets the input. An event without an id is a mark."""
    count = trigger.runs.count
    if marks and marks[-1]["runs_by_end"] is None:
        *marks, last = marks
        if runs_of(trigger, last):
            marks = _merged([*marks, {**last, "runs_by_end": count}])
    if event is None or event["id"]:
        return marks
    key, own_asset = event["partition_key"], event["own_asset"]
    new = UsedMark(partition_key=key, own_asset=own_asset, runs_before=count, runs_by_end=None, is_retracted=False)
    return [*marks, new]


def _merged(marks: list[UsedMark]) -> list[UsedMark]:
    """The oldest stand for any key, since it is safer to take back too much than too little."""
    if len(marks) <= _KEPT:
        return marks
    first, second, *rest = marks
    is_retracted = first["is_retracted"] or second["is_retracted"]
    both: UsedMark = {**second, "partition_key": _ANY_KEY, "runs_before": first["runs_before"]}
    return [{**both, "is_retracted": is_retracted}, *rest]
