"""After a rename, a runner under the old name may still be at a job. It is waited for, as a fellow member would be."""

from __future__ import annotations

from streamer.kafka.names import Partition
from streamer.query.selection import Selection
from streamer.runner.backlog import Delivery
from streamer.runner.control_listener import ControlListener
from streamer.runner.statuses import FinishedRuns


class Handover:
    """`groups` are those in which such a runner was found."""

    def __init__(self, listener: ControlListener, selection: Selection, finished: FinishedRuns) -> None:
        self.groups: set[str] = set()
        self._listener = listener
        self._selection = selection
        self._finished = finished
        self._members: dict[tuple[Partition, int], str] | None = None

    def member_at(self, delivery: Delivery) -> str | None:
        """Ask this before asking whether the run is finished, or one that ends in between would seem untaken."""
        if not delivery.is_of_former_name:
            return None
        if self._members is None:
            members: dict[tuple[Partition, int], str] = {}
            for group, (partition, _, bookmark) in self._listener.live_commits():
                is_former = any(map(bookmark.selects, self._selection.former_names))
                if is_former and bookmark.running and not any(map(bookmark.selects, self._selection.triggers)):
                    members |= {(partition, offset): member for offset, member in bookmark.running.items()}
                    self.groups.add(group)
            self._finished.refresh()
            self._members = members
        return self._members.get((delivery.partition, delivery.offset))

    def forget(self) -> None:
        self.groups, self._members = set(), None
