"""Where a new group can begin, without passing a run that is unfinished.

A trigger has none before the place where it was added, nor before the commit of a group that has done its runs.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import KafkaException

from streamer.kafka.group_admin import GroupAdmin
from streamer.kafka.names import Names, Partition
from streamer.query.selection import Selection
from streamer.runner.bookmarks import Commit, read_bookmark, selected_among
from streamer.times import CLOCK_MARGIN

_REQUEST_SECONDS = 3

OffsetsSince = Callable[[frozenset[Partition], int], dict[Partition, int]]


class HeadStart(NamedTuple):
    offset: int = 0
    statuses_from: int = 0


_Evidence = tuple[Collection[str], Partition, HeadStart]
"""The triggers for which it holds; none means all."""


def others_commits(admin: GroupAdmin, names: Names) -> list[Commit]:
    """Those of the groups that report. One that Kafka hides, or is slow to show, is left out at no cost but reading."""
    asked = []
    with suppress(KafkaException):
        for group in admin.client.list_consumer_groups(request_timeout=_REQUEST_SECONDS).result().valid:
            if group.group_id != names.worker_group:
                asked.append(admin.offsets(group.group_id, None, _REQUEST_SECONDS))
    commits = []
    for request in asked:
        with suppress(KafkaException):
            for commit in admin.result(request).topic_partitions or ():
                if (bookmark := read_bookmark(commit.metadata)) and bookmark.reports:
                    commits.append(Commit((commit.topic, commit.partition), commit.offset, bookmark))
    return commits


def head_starts(
    since: OffsetsSince, selection: Selection, commits: Iterable[Commit], partitions: frozenset[Partition]
) -> dict[Partition, HeadStart]:
    for_all = dict.fromkeys(partitions, HeadStart())
    for_one: dict[tuple[str, Partition], HeadStart] = {}
    for triggers, partition, start in (*_done(selection, commits), *_added(since, selection, partitions)):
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


def _done(selection: Selection, commits: Iterable[Commit]) -> Iterator[_Evidence]:
    triggers_of = selected_among(selection.applied | selection.triggers)
    for partition, offset, bookmark in commits:
        triggers = triggers_of(bookmark) if bookmark.is_whole else None
        if triggers is not None and bookmark.inheritance == selection.inheritance(triggers):
            yield triggers, partition, HeadStart(offset, bookmark.statuses_from)


def _added(since: OffsetsSince, selection: Selection, partitions: frozenset[Partition]) -> Iterator[_Evidence]:
    if added := selection.additions():
        # Offsets mean nothing if the topic has since been made anew, or copied to another cluster.
        limits = since(partitions, max(at for at, _ in added.values()) + CLOCK_MARGIN)
        for trigger, (_, landmark) in added.items():
            if all(landmark.ends.get(partition, 0) <= limit for partition, limit in limits.items()):
                for partition, end in landmark.ends.items():
                    yield [trigger], partition, HeadStart(end, landmark.statuses_from)
