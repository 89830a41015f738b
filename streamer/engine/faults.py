"""Setting aside a trigger on which the engine keeps failing, since each failure costs a restore of its whole shard."""

from __future__ import annotations

from collections.abc import Hashable

from streamer import times
from streamer.engine.trigger import TriggerState

SET_ASIDE = "the engine kept failing on it, so its events are dead-lettered until `triggers resume`"

_FAILURES, _WITHIN = 3, times.HOUR


class Fault(Exception):
    """A step raised, so the shard's memory cannot be trusted. Restore it, and feed it again with the step skipped."""

    def __init__(self, step: Hashable, cause: Exception) -> None:
        super().__init__(f"{type(cause).__name__}: {cause}")
        self.step = step


def note_failure(trigger: TriggerState, reason: str, is_stuck: bool) -> None:
    """It `is_stuck` if the step was one of its own timer's, which would be tried again at once."""
    if trigger.faults.set_aside:
        return
    now = trigger.context.now
    trigger.faults.failed_at = [*(at for at in trigger.faults.failed_at if at > now - _WITHIN), now]
    trigger.changed()
    if is_stuck or len(trigger.faults.failed_at) >= _FAILURES:
        trigger.faults.set_aside, trigger.paused_at = True, trigger.paused_at or now
        trigger.notify("set_aside", None, f"The trigger is paused and set aside: {SET_ASIDE}. {reason}")
