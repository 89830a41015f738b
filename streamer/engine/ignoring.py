"""The operands whose events are all being ignored, which would otherwise look as if nothing came."""

from __future__ import annotations

from collections.abc import Sequence

from streamer.engine.explanation import Readiness
from streamer.engine.trigger import TriggerState
from streamer.wording import shortened

_HARMLESS = frozenset({"duplicate", "already_fired", "unchanged"})
"""Such an event only repeats one that counted."""
_MOST_OPERANDS, _DETAIL_LENGTH = 20, 300  # They share the trigger's status, which is written often.
_TELLING = 10
"""So many in a row are worth saying, even of an operand that may have counted before."""


def note_ignored(trigger: TriggerState, operand: str, reason: str, detail: str) -> None:
    """The operand's next event that counts ends the streak."""
    earlier = trigger.ignored.streaks.get(operand)
    if reason not in _HARMLESS and (earlier or len(trigger.ignored.streaks) < _MOST_OPERANDS):
        count = earlier["count"] + 1 if earlier else 1
        trigger.ignored.streaks[operand] = {
            "asset": operand,
            "count": count,
            "detail": shortened(detail, _DETAIL_LENGTH),
        }


def with_ignoring(summary: str, trigger: TriggerState, shown: Sequence[Readiness], is_listing: bool) -> str:
    """The summary, after what is ignored. `shown` are the partitions that it speaks of, and that `trigger` holds."""
    words = []
    for name, streak in sorted(trigger.ignored.streaks.items()):
        count, is_missing = streak["count"], all(name in each["missing"] for each in shown)
        has_counted = trigger.runs.count or any(name in partition.waiting for partition in trigger.waiting.values())
        if (is_missing and not has_counted) or (count >= _TELLING and (is_missing or is_listing)):
            events = f"the last {count:,} events of {name} were all" if count > 1 else f"the last event of {name} was"
            words.append(f"{events} ignored ({streak['detail']})")
    return "; ".join([*words, summary])
