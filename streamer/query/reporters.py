"""Which groups report for a trigger, and how far they have got. Each says so in the bookmarks that it commits."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress

from confluent_kafka import ConsumerGroupState, ConsumerGroupTopicPartitions, KafkaException, TopicPartition

from streamer.kafka.connection import Connection
from streamer.query.bookmarks import Bookmark, Commit, read_bookmark

_REQUEST_SECONDS = 3
_FRESH_SECONDS = 10
_LIVE = (ConsumerGroupState.STABLE, ConsumerGroupState.PREPARING_REBALANCING, ConsumerGroupState.COMPLETING_REBALANCING)


class Reporters:
    """Not thread-safe. Groups that Kafka hides, or is slow to show, are left out: no guarantee rests on them."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._topics = {connection.names.triggers}
        self._found: dict[str, Bookmark] = {}
        self._commits: list[Commit] = []
        self._found_at = self._commits_at = -math.inf

    def live(self, topics: Collection[str] = ()) -> dict[str, Bookmark]:
        """By group, of those that take runs from the shared topic or these. An answer serves for some seconds."""
        if time.monotonic() - self._found_at > _FRESH_SECONDS or not self._topics.issuperset(topics):
            self._topics.update(topics)
            commits = self._look_up([TopicPartition(topic, 0) for topic in self._topics], _LIVE)
            self._found, self._found_at = {group: commit.bookmark for group, commit in commits}, time.monotonic()
        return self._found

    def commits(self) -> list[Commit]:
        """Of groups with no members too. An answer serves for some seconds."""
        if time.monotonic() - self._commits_at > _FRESH_SECONDS:
            self._commits = [commit for _, commit in self._look_up(None, (*_LIVE, ConsumerGroupState.EMPTY))]
            self._commits_at = time.monotonic()
        return self._commits

    def live_commits(self) -> list[tuple[str, Commit]]:
        """Each with its group, as they are now."""
        return list(self._look_up(None, _LIVE))

    def _look_up(
        self, partitions: list[TopicPartition] | None, states: Collection[ConsumerGroupState]
    ) -> Iterator[tuple[str, Commit]]:
        admin = self._connection.admin()
        try:
            groups = admin.list_consumer_groups(request_timeout=_REQUEST_SECONDS).result().valid
        except KafkaException:
            return
        asked: dict[str, Future[ConsumerGroupTopicPartitions]] = {}
        for group in groups:
            if group.state in states and group.group_id != self._connection.names.worker_group:
                request = ConsumerGroupTopicPartitions(group.group_id, partitions)
                asked |= admin.list_consumer_group_offsets([request], request_timeout=_REQUEST_SECONDS)
        for name, answer in asked.items():
            with suppress(KafkaException):
                for commit in answer.result().topic_partitions or ():
                    if (bookmark := read_bookmark(commit.metadata)) and bookmark.reports:
                        yield name, Commit((commit.topic, commit.partition), commit.offset, bookmark)


def rivalry_notes(live: Mapping[str, Bookmark], trigger: str) -> list[str]:
    groups = [group for group, bookmark in live.items() if bookmark.selects(trigger)]
    return [rivalry(trigger, groups)] if len(groups) > 1 else []


def rivalry(trigger: str, groups: Iterable[str]) -> str:
    return (
        f"More than one live group reports for {trigger}: {', '.join(sorted(groups))}. Each runs every run, and the "
        "first final status counts, so one can turn the other's failure into a success. Stop one, or give it "
        "--no-report; to be told of failures, use `streamer alerts`."
    )
