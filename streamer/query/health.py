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

Health = Literal[
    "failing", "late", "lost", "untaken", "paused", "running", "queued", "pending", "waiting", "new", "idle"
]
HEALTHS: tuple[Health, ...] = get_args(Health)

TriggerState = Literal["overdue", "paused", "waiting", "new", "idle"]
STATES: tuple[TriggerState, ...] = get_args(TriggerState)

_Fact = Literal[Health, TriggerState, "has_pending"]
_PASSED_ON: tuple[Health, ...] = ("failing", "late", "lost", "untaken")
_STATUSES: dict[_Fact, str] = {
    "failing": "failed",
    "late": "late",
    "lost": "lost",
    "has_pending": "pending",
    "running": "running",
}
_UNTAKEN_AFTER = 5 * times.MINUTE  # A runner that is up and free takes a run within seconds.


class TriggerHealth:
    """All that holds of a trigger. The JSON fields `health`, `state` and `status` are three selections from it.

    `is_at_work` says that one of its runs is running, so that those behind it are waiting for their turn.
    `has_busy_runners` says that they are waiting behind other triggers' runs.
    `has_lost_runner` says that a lost runner has one of its runs, which nobody has taken over.
    """

    def __init__(
        self,
        stored: TriggerStatus | None,
        is_at_work: bool = False,
        has_busy_runners: bool = False,
        has_lost_runner: bool = False,
    ) -> None:
        holds: dict[_Fact, object] = {"new": True}
        if stored is not None:
            since, has_turn = stored["pending_since"], is_at_work or has_busy_runners
            is_untaken = since is not None and times.now() - since > _UNTAKEN_AFTER and not has_turn
            holds = {
                "failing": stored["failing"],
                "late": stored["overdue"] or stored["late"] or stored["is_late"],
                "overdue": stored["overdue"],
                "lost": has_lost_runner,
                "untaken": is_untaken,
                "running": is_at_work,
                "queued": stored["pending"] and has_busy_runners and not is_at_work,
                "pending": stored["pending"] and not (has_turn or is_untaken),
                "has_pending": stored["pending"],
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
        return next((word for fact, word in _STATUSES.items() if fact in self._facts), self.state)


def asset_health(of_producers: Iterable[Health]) -> Health | None:
    """An asset is not well if a trigger that makes it is failing or late, or has a lost or an untaken run."""
    found = set(of_producers)
    return next((each for each in _PASSED_ON if each in found), None)
