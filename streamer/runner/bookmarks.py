"""What a group keeps with each committed offset."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from streamer.kafka.names import Partition
from streamer.query.selection import selection_digest

_MOST_TAGS = 200  # Kafka keeps only 4 KiB with an offset.
_TAG_LENGTH = 4


@dataclass
class Bookmark:
    """`founded` is the append time of the last status before the group began. A run that any group had finished by
    then is skipped; after that, only this group's own statuses count, so two groups each get every run.

    `tags` stand for the selected triggers, so that others can tell what the group reports for.

    `is_whole` says that every selected run before the offset is finished: the group has always reported, and nobody
    has moved it. `statuses_from` is that of a `Landmark` which the offset has passed. `inheritance` is the
    selection's: runs of a former name that were passed over before a rename are neither finished nor lost.
    """

    selection: str
    reports: bool
    founded: int = 0
    tags: str = ""
    is_whole: bool = False
    statuses_from: int = 0
    inheritance: int = 0

    def each_tag(self) -> list[str]:
        return [self.tags[start : start + _TAG_LENGTH] for start in range(0, len(self.tags), _TAG_LENGTH)]

    def to_text(self) -> str:
        return json.dumps(vars(self), separators=(",", ":"))


class Commit(NamedTuple):
    partition: Partition
    offset: int
    bookmark: Bookmark


def selected_among(names: Collection[str]) -> Callable[[Bookmark], list[str] | None]:
    """Finds a bookmark's triggers, or None. Two names may share a tag, so only the digest makes it certain."""
    by_tag = {_tag(name): name for name in names}

    def triggers_of(bookmark: Bookmark) -> list[str] | None:
        triggers = [by_tag[tag] for tag in bookmark.each_tag() if tag in by_tag]
        return triggers if selection_digest(triggers) == bookmark.selection else None

    return triggers_of


def tags_of(triggers: Collection[str]) -> str:
    return "".join(map(_tag, sorted(triggers)[:_MOST_TAGS]))


@cache
def _tag(trigger: str) -> str:
    return base64.b64encode(hashlib.sha256(trigger.encode()).digest()).decode()[:_TAG_LENGTH]


def read_bookmark(text: str | None) -> Bookmark | None:
    """None if something else made the commit, as Kafka's tool for resetting offsets does."""
    try:
        stored = json.loads(text or "")
        tags, is_whole = str(stored.get("tags", "")), stored.get("is_whole") is True
        founded, statuses_from = int(stored["founded"]), int(stored.get("statuses_from", 0))
        selection, reports, inheritance = stored["selection"], stored["reports"], int(stored.get("inheritance", 0))
        return Bookmark(selection, reports, founded, tags, is_whole, statuses_from, inheritance)
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
