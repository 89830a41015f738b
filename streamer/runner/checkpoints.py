"""Where each group's unfinished runs begin, kept as that consumer group's offsets.

A checkpoint only saves reading: the statuses say what is finished, and the leases who does what. So no runner joins its
group, any of them may commit, and a commit that is lost or out of date does no harm.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache, partial

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingAcl, code_of, kafka_trouble
from streamer.kafka.group_admin import GroupAdmin, OffsetsRequest
from streamer.kafka.names import Partition
from streamer.kafka.reading import Offsets
from streamer.query.landmarks import Landmark
from streamer.query.selection import log
from streamer.runner.bookmarks import Bookmark, Commit, read_bookmark, tags_of
from streamer.runner.head_starts import HeadStart, OffsetsSince, head_starts, others_commits
from streamer.runner.reports import latest_report_time
from streamer.runner.subscription import Subscription

_REQUEST_SECONDS = 10
_COMMIT_SECONDS = 3
_PASSING_SECONDS = 60  # Passing over other triggers' runs is no reason to commit often.
_REPEAT_SECONDS = 600  # Kafka deletes the offsets that nobody commits again.
_COORDINATOR_SECONDS = 30
_NO_COORDINATOR = (
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.NOT_COORDINATOR,
)
_HAS_MEMBERS = (KafkaError.UNKNOWN_MEMBER_ID, KafkaError.ILLEGAL_GENERATION, KafkaError.REBALANCE_IN_PROGRESS)


@dataclass
class Checkpoint:
    """A group's, in one partition. `start` is where this process began to read for the group."""

    start: int
    bookmark: Bookmark
    heading_for: HeadStart = field(default_factory=HeadStart)
    """A landmark's place. It is kept until the commit has passed it, or a busy group would never pass one."""

    def advance(self, offset: int, landmark: HeadStart) -> tuple[int, str]:
        """What to commit when every run before the offset is finished."""
        offset = max(offset, self.start)
        for place in (self.heading_for, landmark):
            if offset >= place.offset:
                self.bookmark.statuses_from = max(self.bookmark.statuses_from, place.statuses_from)
        if self.bookmark.statuses_from >= self.heading_for.statuses_from:
            self.heading_for = landmark
        return offset, self.bookmark.to_text()


class Checkpoints:
    """Not thread-safe."""

    def __init__(self, connection: Connection) -> None:
        self.of: dict[Subscription, dict[Partition, Checkpoint]] = {}
        self._connection = connection
        self._admin = GroupAdmin(connection)
        self._committed: dict[Subscription, tuple[float, object, int]] = {}
        self._warned: set[str] = set()

    def load(self, offsets: Offsets, partitions: Mapping[Subscription, Collection[Partition]]) -> None:
        commits = self._commits_of(partitions)
        # The order matters, so that what the others have done was finished before a new group began.
        others = cache(partial(others_commits, self._admin, self._connection.names))
        founding_time = cache(partial(latest_report_time, self._connection))
        ends = offsets.ends({partition for its in partitions.values() for partition in its})
        since = cache(offsets.since)
        self.of = {each: _resumed(each, its, ends, since, others, founding_time) for each, its in commits.items()}
        self._committed = {}

    def commit(
        self, first_unfinished: Callable[[Subscription, Partition], int], landmark: Landmark, is_last: bool = False
    ) -> None:
        """Raises only if Kafka refuses a group for good."""
        asked = {}
        for subscription, checkpoints in self.of.items():
            places = {
                each: checkpoint.advance(
                    first_unfinished(subscription, each), HeadStart(landmark.ends[each], landmark.statuses_from)
                )
                for each, checkpoint in checkpoints.items()
            }
            at, before, finished = self._committed.get(subscription, (-math.inf, None, 0))
            is_urgent = is_last or finished != subscription.tally.total()
            interval = _REPEAT_SECONDS if places == before else 0 if is_urgent else _PASSING_SECONDS
            if time.monotonic() - at >= interval or not subscription.may_start:
                wanted = [TopicPartition(*each, offset, text) for each, (offset, text) in places.items()]
                request = self._admin.commit(subscription.group, wanted, _COMMIT_SECONDS)
                asked[subscription] = request, places, subscription.tally.total()
        for subscription, (request, places, finished) in asked.items():
            if self._was_taken(subscription, request):
                self._committed[subscription] = time.monotonic(), places, finished
                subscription.may_start = True

    def _commits_of(
        self, partitions: Mapping[Subscription, Collection[Partition]]
    ) -> dict[Subscription, dict[Partition, TopicPartition]]:
        """Kafka has no coordinator for a moment when it is new, and whenever a broker starts or stops."""
        deadline = time.monotonic() + _COORDINATOR_SECONDS
        while True:
            asked = {each: self._admin.offsets(each.group, its, _REQUEST_SECONDS) for each, its in partitions.items()}
            commits = {}
            for subscription, request in asked.items():
                try:
                    found = self._partitions_in(request)
                    commits[subscription] = {(each.topic, each.partition): each for each in found}
                except KafkaException as error:
                    if code_of(error) not in _NO_COORDINATOR or time.monotonic() > deadline:
                        purpose = f"Cannot read the offsets of the group {subscription.group}"
                        raise kafka_trouble(purpose, error) from None
            if len(commits) == len(asked):
                return commits
            time.sleep(0.1)

    def _was_taken(self, subscription: Subscription, request: OffsetsRequest) -> bool:
        try:
            self._partitions_in(request)
        except KafkaException as error:
            trouble = kafka_trouble(f"Cannot take part in the group {subscription.group}", error)
            if code_of(error) in _HAS_MEMBERS:
                subscription.may_start = False
                self._warn_once(
                    f"The group {subscription.group} has members that do runs without leases, such as runners of "
                    "Streamer 0.2.0. This runner starts none of its runs until they have stopped."
                )
            elif not subscription.may_start:
                if isinstance(trouble, MissingAcl):
                    raise trouble from None
                self._warn_once(f"{trouble} Trying again.")
            return False
        return True

    def _partitions_in(self, request: OffsetsRequest) -> list[TopicPartition]:
        found = self._admin.result(request).topic_partitions or []
        if failed := next((each.error for each in found if each.error), None):
            raise KafkaException(failed)
        return found

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            log.warning("%s", text)


def _resumed(
    subscription: Subscription,
    commits: Mapping[Partition, TopicPartition],
    ends: Mapping[Partition, int],
    since: OffsetsSince,
    others: Callable[[], list[Commit]],
    founding_time: Callable[[], int],
) -> dict[Partition, Checkpoint]:
    selection, options = subscription.selection, subscription.options
    inheritance = selection.inheritance(selection.triggers)
    bookmarks = {each: found for each, commit in commits.items() if (found := read_bookmark(commit.metadata))}
    _check_selection(subscription, bookmarks.values())
    changed = {
        each
        for each, bookmark in bookmarks.items()
        if options.report and (bookmark.selection, bookmark.inheritance) != (selection.digest, inheritance)
    }
    is_new = all(commit.offset < 0 for commit in commits.values())
    # A partition that is new to an old group is judged by when that group began.
    founded = max((bookmark.founded for bookmark in bookmarks.values()), default=0)
    ahead = dict.fromkeys(commits, HeadStart())
    if options.report and (changed or is_new):
        ahead, founded = head_starts(since, selection, others(), frozenset(commits)), founding_time()
    elif is_new and not (options.from_beginning or subscription.may_start):  # Offsets are deleted with their topic.
        ahead = {each: HeadStart(ends[each]) for each in commits}
    subscription.founded = founded

    checkpoints = {}
    for partition, commit in commits.items():
        bookmark, start = bookmarks.get(partition) or Bookmark(selection.digest, options.report), commit.offset
        if start < 0 or partition in changed:
            start, bookmark.statuses_from = ahead[partition]
            bookmark.is_whole = options.report
        elif start > ends[partition]:  # The topic has been made anew, or truncated.
            start, bookmark.statuses_from = 0, 0
        bookmark.selection, bookmark.tags = selection.digest, tags_of(selection.triggers)
        bookmark.reports, bookmark.founded, bookmark.inheritance = options.report, founded, inheritance
        checkpoints[partition] = Checkpoint(start, bookmark)
    return checkpoints


def _check_selection(subscription: Subscription, bookmarks: Collection[Bookmark]) -> None:
    if not subscription.options.report and any(bookmark.reports for bookmark in bookmarks):
        raise InputError(
            f"The group {subscription.group} belongs to runners that report, and would lose the runs that this one "
            "took. Choose another group."
        )
    if any(bookmark.selection != subscription.selection.digest for bookmark in bookmarks):
        log.warning(
            "The group %s last selected other triggers. All its members must select the same ones.", subscription.group
        )
