"""Where a new group can begin, without passing a run that is unfinished.

A trigger has none before the place where it was added, nor before the commit of a group that has done its runs.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from streamer.kafka.names import Partition
from streamer.kafka.reading import Offsets
from streamer.query.bookmarks import Commit, selected_among
from streamer.query.selection import Selection
from streamer.times import CLOCK_MARGIN


class HeadStart(NamedTuple):
    offset: int = 0
    statuses_from: int = 0


_Claim = tuple[Collection[str], Partition, HeadStart]
"""The triggers for which it holds; none means all."""


def head_starts(
    offsets: Offsets, selection: Selection, commits: Iterable[Commit], partitions: Collection[Partition]
) -> dict[Partition, HeadStart]:
    for_all = dict.fromkeys(partitions, HeadStart())
    for_one: dict[tuple[str, Partition], HeadStart] = {}
    for triggers, partition, start in (*_done(selection, commits), *_added(offsets, selection, partitions)):
        if not triggers and partition in for_all:
            for_all[partition] = max(start, for_all[partition])
        for trigger in selection.triggers.intersection(triggers):
            for_one[trigger, partition] = max(start, for_one.get((trigger, partition), start))
    return {
        partition: max(
            start, min((for_one.get((each, partition), start) for each in selection.triggers), default=start)
        )
        for partition, start in for_all.items()
    }


def _done(selection: Selection, commits: Iterable[Commit]) -> Iterator[_Claim]:
    triggers_of = selected_among(selection.applied | selection.triggers)
    for partition, offset, bookmark in commits:
        triggers = triggers_of(bookmark) if bookmark.is_whole else None
        if triggers is not None and bookmark.inheritance == selection.inheritance(triggers):
            yield triggers, partition, HeadStart(offset, bookmark.statuses_from)


def _added(offsets: Offsets, selection: Selection, partitions: Collection[Partition]) -> Iterator[_Claim]:
    if added := selection.additions():
        # Offsets mean nothing if the topic has since been made anew, or copied to another cluster.
        limits = offsets.since(partitions, max(at for at, _ in added.values()) + CLOCK_MARGIN)
        for trigger, (_, landmark) in added.items():
            if all(landmark.ends.get(partition, 0) <= limit for partition, limit in limits.items()):
                for partition, end in landmark.ends.items():
                    yield [trigger], partition, HeadStart(end, landmark.statuses_from)
