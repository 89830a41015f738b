"""A runner's place in its consumer group: which partitions it owns, and how far it may commit."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from confluent_kafka import KafkaException, Message

from streamer.errors import InputError, Interrupted
from streamer.kafka.connection import Connection
from streamer.kafka.errors import kafka_trouble
from streamer.kafka.groups import GroupConsumer
from streamer.kafka.names import Partition
from streamer.kafka.reading import Offsets
from streamer.query.bookmarks import Bookmark, Commit, read_bookmark, tags_of
from streamer.query.landmarks import Landmark
from streamer.query.selection import Selection, log
from streamer.query.tailing import existing_partitions
from streamer.retries import retry
from streamer.runner.head_starts import HeadStart, head_starts
from streamer.runner.options import Options
from streamer.runner.stopping import Stopping

if TYPE_CHECKING:
    from confluent_kafka.admin import AdminClient

_REQUEST_SECONDS = 10
_BATCH = 200
_REQUIRED = {"partition.assignment.strategy": "roundrobin", "enable.partition.eof": True}


class Mark(NamedTuple):
    appended_at: int
    offset: int


@dataclass
class PartitionPosition:
    """Runs before `inherited_until` were there when the partition was assigned, so they may be finished.

    Those before `held_from` had been deleted by then, or during a pause, so only the run history has them.
    `marks` says, by trigger, from where its runs were passed over for want of room.
    """

    bookmark: Bookmark
    position: int
    held_from: int
    inherited_until: int
    unfinished: set[int] = field(default_factory=set)
    marks: dict[str, Mark] = field(default_factory=dict)
    committed: tuple[int, str] | None = None
    was_paused: bool = False
    """Whether nothing has been taken since the consumer last resumed."""
    heading_for: HeadStart = field(default_factory=HeadStart)
    """A landmark's place. It is kept until the commit has passed it, or a busy group would never pass one."""

    @property
    def first_unread(self) -> int:
        return min((mark.offset for mark in self.marks.values()), default=self.position)

    def to_commit(self) -> tuple[int, str]:
        offset = min(self.first_unread, min(self.unfinished, default=self.position))
        if offset >= self.heading_for.offset:
            self.bookmark.statuses_from = max(self.bookmark.statuses_from, self.heading_for.statuses_from)
        self.bookmark.running = {at: member for at, member in self.bookmark.running.items() if at >= offset}
        return offset, self.bookmark.to_text()


class Membership:
    """`inbox` holds what was fetched, with the ends of partitions. `on_revoke` is called before a last commit."""

    def __init__(
        self,
        connection: Connection,
        selection: Selection,
        group: str,
        options: Options,
        stopping: Stopping,
        founding_time: Callable[[], int],
        others_commits: Callable[[], list[Commit]],
        on_revoke: Callable[[], None],
    ) -> None:
        self.owned: dict[Partition, PartitionPosition] = {}
        self.inbox: deque[Message] = deque()
        self.member = ""
        self._connection = connection
        self._selection = selection
        self._group = group
        self._options = options
        self._stopping = stopping
        self._founding_time = founding_time
        self._others_commits = others_commits
        self._on_revoke = on_revoke
        self._consumer = GroupConsumer(connection, group, reads=True, required=_REQUIRED)
        self._first_topics: set[str] = set()
        self._topics: set[str] = set()
        self._inheritance = 0
        self._announced = False

    def follow_topics(self) -> None:
        """Subscribing again makes the group rebalance, and so go back for the runs that a rename has given it."""
        topics = self._selection.topics()
        inheritance = self._selection.inheritance(self._selection.triggers)
        if topics != self._topics or inheritance != self._inheritance:
            with closing(Offsets(self._connection)) as offsets:
                existing = {topic for topic, _ in existing_partitions(offsets, topics)}
            self._consumer.subscribe(existing, self._assigned, self._revoked, self._lost)
            self._topics, self._first_topics = topics, self._first_topics or topics
            self._inheritance = inheritance

    def poll(self, timeout: float) -> None:
        for message in self._consumer.messages(timeout, _BATCH):
            self.inbox.append(message)

    def pause(self, paused: bool) -> None:
        if self._consumer.is_paused and not paused:
            for progress in self.owned.values():
                progress.was_paused = True
        self._consumer.pause(paused)

    def look_for_expired(self, partition: Partition, offset: int) -> bool:
        """Whether the history must be read before this offset, the first to be fetched after a pause.

        The consumer steps over what retention took meanwhile. Transactions leave gaps too, so only Kafka can tell.
        """
        progress = self.owned[partition]
        if offset > progress.position:
            with closing(Offsets(self._connection)) as offsets:
                start = min(offset, offsets.starts([partition])[partition])
            if start > progress.position:
                self._warn_of_deletion(partition)
                if self._options.report:
                    progress.held_from = start
        progress.was_paused = False
        return progress.held_from > progress.position

    def head_for(self, landmark: Landmark) -> None:
        for partition, progress in self.owned.items():
            if partition in landmark.ends and progress.bookmark.statuses_from >= progress.heading_for.statuses_from:
                progress.heading_for = HeadStart(landmark.ends[partition], landmark.statuses_from)

    def commit(self) -> None:
        """A commit that fails is only tried again later: the statuses say what was finished."""
        wanted = {partition: progress.to_commit() for partition, progress in self.owned.items()}
        changed = {partition: each for partition, each in wanted.items() if each != self.owned[partition].committed}
        for partition in self._consumer.commit(changed) & self.owned.keys():
            self.owned[partition].committed = wanted[partition]

    def members(self, other_groups: Iterable[str]) -> set[str]:
        asked = self._admin.describe_consumer_groups([self._group, *other_groups], request_timeout=_REQUEST_SECONDS)
        try:
            return {member.member_id for answer in asked.values() for member in answer.result().members}
        except KafkaException as error:
            raise kafka_trouble(f"Cannot list the members of the group {self._group}", error) from None

    def close(self) -> None:
        self._consumer.close()

    @cached_property
    def _admin(self) -> AdminClient:
        return self._connection.admin()

    def _assigned(self, partitions: list[Partition]) -> None:
        self.member = self._consumer.member_id
        try:
            self.owned = retry(lambda: self._look_up(partitions), self._stopping.requested, log)
        except Interrupted:
            self.owned = {}
        self._consumer.read_from({each: max(at.position, at.held_from) for each, at in self.owned.items()})
        self.commit()  # A new group's starting point must outlast this member.
        if not self._announced:
            self._announced = True
            log.info("Listening for runs of %s, in the group %s.", self._selection, self._group)

    def _revoked(self, partitions: list[Partition]) -> None:
        self._on_revoke()
        self.commit()
        self.owned = {}
        self.inbox.clear()

    def _lost(self, partitions: list[Partition]) -> None:
        self.owned = {}
        self._revoked(partitions)

    def _look_up(self, partitions: list[Partition]) -> dict[Partition, PartitionPosition]:
        if not partitions:
            return {}
        self._selection.topics(wait=True)  # Every member must know of the rename that caused this rebalance.
        self._inheritance = self._selection.inheritance(self._selection.triggers)
        commits = self._consumer.committed(partitions)
        bookmarks = {partition: read_bookmark(commit.metadata) for partition, commit in commits.items()}
        changed = self._changed_selection(bookmarks)
        report, digest = self._options.report, self._selection.digest
        # A partition that is new to an old group is judged by when that group began.
        founded = max((bookmark.founded for bookmark in bookmarks.values() if bookmark), default=0)
        ahead = dict.fromkeys(commits, HeadStart())
        with closing(
            Offsets(self._connection)
        ) as offsets:  # A process may be in hundreds of groups, so it is not kept.
            if report and (changed or all(commit.offset < 0 for commit in commits.values())):
                # The order matters, so that what the others have done was finished before this group began.
                ahead = head_starts(offsets, self._selection, self._others_commits(), commits)
                founded = self._founding_time()
            starts, ends = offsets.starts(commits), offsets.ends(commits)

        owned, tags = {}, tags_of(self._selection.triggers)
        for partition, commit in commits.items():
            bookmark, position = bookmarks[partition] or Bookmark(digest, report), commit.offset
            if position < 0 or (report and partition in changed):
                replays = report or self._options.from_beginning or partition[0] not in self._first_topics
                bookmark.founded, position = founded, ahead[partition].offset if replays else ends[partition]
                bookmark.is_whole, bookmark.statuses_from = report, ahead[partition].statuses_from
            elif position < starts[partition]:
                self._warn_of_deletion(partition)
            bookmark.selection, bookmark.reports, bookmark.tags = digest, report, tags
            bookmark.inheritance = self._inheritance
            # Only statuses tell which of the deleted runs were done, so a group that has none does not go back.
            position = position if report else max(position, starts[partition])
            owned[partition] = PartitionPosition(bookmark, position, starts[partition], ends[partition])
        return owned

    def _warn_of_deletion(self, partition: Partition) -> None:
        remedy = " It takes those that the run history holds from there." if self._options.report else ""
        log.warning("Kafka deleted runs from %s [%d] before this group had read them.%s", *partition, remedy)

    def _changed_selection(self, bookmarks: dict[Partition, Bookmark | None]) -> set[Partition]:
        known = {partition: bookmark for partition, bookmark in bookmarks.items() if bookmark}
        if not self._options.report and any(bookmark.reports for bookmark in known.values()):
            raise InputError(
                f"The group {self._group} belongs to runners that report, and would lose the runs that this one "
                "took. Choose another group."
            )
        changed = {partition for partition, bookmark in known.items() if bookmark.selection != self._selection.digest}
        if changed:
            log.warning(
                "The group %s last selected other triggers. All its members must select the same ones.", self._group
            )
        return changed | {each for each, bookmark in known.items() if bookmark.inheritance != self._inheritance}
