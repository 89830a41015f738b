"""The default group of `alerts`, and where a new one starts.

Each webhook has a group of its own, so that two never take alerts from each other. Nothing tells a webhook that
replaces another from one that is added, so a new group starts at the first alert that any like it has yet to post.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import ConsumerGroupState, KafkaException, TopicPartition

from streamer import times
from streamer.alerts.stream import AlertFilter
from streamer.kafka.connection import Connection
from streamer.kafka.errors import kafka_trouble
from streamer.kafka.group_admin import GroupAdmin
from streamer.kafka.groups import Committed
from streamer.kafka.names import Partition

_REQUEST_SECONDS = 10
_SETTLING = times.HOUR  # Until then, other webhooks that were replaced at the same time may still come.
_OVERLAP = 10 * times.MINUTE  # A rolling update stops the old process after the new one has started.


class Stamp(NamedTuple):
    """The metadata of each commit. `took_over_at` is 0 for a group that did not start from the others."""

    selection: str = ""
    took_over_at: int = 0
    alive_at: int = 0

    def to_text(self) -> str:
        return json.dumps(self)


class GroupPlace(NamedTuple):
    offsets: Mapping[Partition, int]
    stamp: Stamp
    is_running: bool

    def has_replaced(self, other: GroupPlace) -> bool:
        _, took_over_at, alive_at = self.stamp
        if not took_over_at or other is self:
            return False
        if alive_at - took_over_at > _SETTLING:
            return other.stamp.alive_at < took_over_at + _OVERLAP
        return not self.is_running and other.stamp.alive_at < took_over_at


def default_group(connection: Connection, url: str, wanted: AlertFilter) -> str:
    return f"{connection.names.prefix}.alerts.{_digest(url, wanted.triggers, wanted.kinds)}"


def selection_of(wanted: AlertFilter) -> str:
    return _digest(wanted.triggers, wanted.kinds)


def read_stamp(commits: Iterable[Committed | TopicPartition]) -> Stamp:
    """Gives the latest. A commit of release 0.2.0 has none, and such a group may have selected anything."""
    stamps = [Stamp()]
    for commit in commits:
        with suppress(ValueError, TypeError):
            selection, took_over_at, alive_at = json.loads(commit.metadata or "")
            stamps.append(Stamp(str(selection), int(took_over_at), int(alive_at)))
    return max(stamps, key=lambda stamp: stamp.alive_at)


def predecessors(places: Iterable[GroupPlace], selection: str) -> list[GroupPlace]:
    """The groups whose unposted alerts a new one must post."""
    alike = [each for each in places if each.stamp.selection in (selection, "")]
    return [each for each in alike if not any(other.has_replaced(each) for other in alike)]


def inherited_starts(
    connection: Connection, group: str, selection: str, ends: Mapping[Partition, int]
) -> dict[Partition, int]:
    """Where the group starts if it is new."""
    admin = GroupAdmin(connection)

    def place_of(name: str, is_running: bool) -> GroupPlace:
        answer = admin.result(admin.offsets(name, ends, _REQUEST_SECONDS))
        commits = [each for each in answer.topic_partitions or () if each.offset >= 0]
        offsets = {(each.topic, each.partition): each.offset for each in commits}
        return GroupPlace(offsets, read_stamp(commits), is_running)

    try:
        if place_of(group, False).offsets.keys() == ends.keys():
            return dict(ends)
        listing = admin.client.list_consumer_groups(request_timeout=_REQUEST_SECONDS).result()
        if listing.errors:
            raise KafkaException(listing.errors[0])
        is_default = re.compile(rf"{re.escape(connection.names.prefix)}\.alerts\.[0-9a-f]{{12}}").fullmatch
        others = [each for each in listing.valid if is_default(each.group_id) and each.group_id != group]
        places = [place_of(each.group_id, each.state != ConsumerGroupState.EMPTY) for each in others]
    except KafkaException as error:
        raise kafka_trouble(f"Cannot find out where the group {group} starts", error) from None
    before = predecessors(places, selection)
    return {part: min([end, *(each.offsets.get(part, end) for each in before)]) for part, end in ends.items()}


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]
