"""Some triggers' runs, what to do with them, and the group in which that is shared."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from streamer.messages.run_ids import RunIds
from streamer.query.selection import Selection
from streamer.runner.jobs import Work
from streamer.runner.options import Options

_FEW_NAMES = 30


@dataclass(eq=False)
class Subscription:
    """`work` and `options` may be replaced, and count from the next attempt. The group never changes."""

    selection: Selection
    work: Work
    options: Options
    group: str = field(init=False)
    founded: int = 0
    """A run that any group had finished by then is not this group's to do."""
    finished: RunIds = field(default_factory=RunIds)
    may_start: bool = False
    """Kafka has taken the group's checkpoint, so the group has no member that does runs without a lease."""
    tally: Counter[str] = field(default_factory=Counter)
    """The runs that this process has finished, by their final status."""

    def __post_init__(self) -> None:
        self.group = self.options.group or self.selection.default_group(self.options.report)

    @property
    def outlives_runner(self) -> bool:
        """Whether the job goes on elsewhere without its runner, so that the run's next holder finds it again."""
        return bool(getattr(self.work, "outlives_runner", False))


class Subscriptions:
    """Those of one process, by the names that their runs may bear. It is made anew when a rename changes those."""

    def __init__(self, subscriptions: Iterable[Subscription] = ()) -> None:
        self.all = list(subscriptions)
        self._of_every_trigger = [each for each in self.all if not each.selection.triggers]
        self._by_name: dict[str, list[Subscription]] = {}
        for each in self.all:
            for name in each.selection.triggers | each.selection.former_names:
                self._by_name.setdefault(name, [*self._of_every_trigger]).append(each)

    def named(self, trigger: str | None) -> list[Subscription]:
        """With no name, the record must be decoded for each of them."""
        return self.all if trigger is None else self._by_name.get(trigger, self._of_every_trigger)

    def finder(self) -> Callable[[bytes], object]:
        """Tells most records of other triggers by their bytes. With many names, decoding them is quicker."""
        names = () if self._of_every_trigger or len(self._by_name) > _FEW_NAMES else self._by_name
        return re.compile("|".join(map(re.escape, names)).encode()).search
