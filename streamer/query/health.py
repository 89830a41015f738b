"""How well triggers and partitions are. Each list of words is ordered from the worst news to the best."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, get_args

from streamer import times
from streamer.messages.stored import TriggerStatus

PartitionStatus = Literal[
    "failed",
    "timed_out",
    "late",
    "retracted",
    "held",
    "pending",
    "started",
    "waiting",
    "cancelled",
    "succeeded",
    "fired",
    "skipped",
    "idle",
]
STATUSES: tuple[str, ...] = get_args(PartitionStatus)

Health = Literal["failing", "late", "untaken", "paused", "running", "queued", "waiting", "new", "idle"]
HEALTHS: tuple[Health, ...] = get_args(Health)

TriggerState = Literal["overdue", "paused", "waiting", "new", "idle"]
STATES: tuple[TriggerState, ...] = get_args(TriggerState)

_Fact = Literal[Health, TriggerState, "pending"]
_PASSED_ON: tuple[Health, ...] = ("failing", "late", "untaken")
_UNTAKEN_AFTER = 5 * times.MINUTE  # A runner that is up and free takes a run within seconds.


class TriggerHealth:
    """All that holds of a trigger. The JSON fields `health`, `state` and `status` are three selections from it.

    `is_at_work` says that one of its runs is running, so that those behind it are waiting for their turn.
    `has_busy_runners` says that they are waiting behind other triggers' runs.
    """

    def __init__(self, stored: TriggerStatus | None, is_at_work: bool = False, has_busy_runners: bool = False) -> None:
        holds: dict[_Fact, object] = {"new": True}
        if stored is not None:
            since, has_turn = stored["pending_since"], is_at_work or has_busy_runners
            holds = {
                "failing": stored["failing"],
                "late": stored["overdue"] or stored["late"] or stored["is_late"],
                "overdue": stored["overdue"],
                "untaken": since is not None and times.now() - since > _UNTAKEN_AFTER and not has_turn,
                "running": is_at_work,
                "queued": stored["pending"] and has_busy_runners and not is_at_work,
                "pending": stored["pending"],
                "paused": stored["paused_at"] is not None,
                "waiting": stored["waiting"] > stored["overdue"],
            }
        self._facts = {fact for fact, is_so in holds.items() if is_so}

    @property
    def health(self) -> list[Health]:
        return [each for each in HEALTHS if each in self._facts] or ["idle"]

    @property
    def state(self) -> TriggerState:
        """This is about its condition alone, so a pause hides the rest."""
        return "paused" if "paused" in self._facts else next((each for each in STATES if each in self._facts), "idle")

    @property
    def status(self) -> str:
        """The worst news in one word. A pause hides no trouble."""
        words: dict[_Fact, str] = {"failing": "failed", "late": "late", "pending": "pending"}
        return next((word for fact, word in words.items() if fact in self._facts), self.state)


def asset_health(of_producers: Iterable[Health]) -> Health | None:
    """An asset is not well if a trigger that makes it is failing, late or has an untaken run."""
    found = set(of_producers)
    return next((each for each in _PASSED_ON if each in found), None)
