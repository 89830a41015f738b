"""Which runs a reader wants, and the topics that they are on."""

from __future__ import annotations

import hashlib
import logging
import re
from collections.abc import Iterable

from confluent_kafka import Message

from streamer.client.applied_topics import AppliedTopics
from streamer.client.landmarks import Landmark
from streamer.definitions.plan import NAME_PATTERN
from streamer.definitions.suggestions import closest
from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.kafka.names import check_topic_name
from streamer.kafka.reading import origin
from streamer.messages.formats import RUN
from streamer.messages.outputs import Run, run_from_record
from streamer.messages.records import RunRecord

log = logging.getLogger("streamer.runner")

FiringOrder = tuple[int, int, str]


def firing_order(run: RunRecord) -> FiringOrder:
    """Sorts runs from different partitions. Those of a catch-up fire at one instant."""
    return run["fired_at"], run["logical_date"] or 0, run["partition_key"] or ""


def selection_digest(triggers: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(sorted(triggers)).encode()).hexdigest()[:16]


def trigger_in_key(message: Message) -> str | None:
    """Whose run it is, without the cost of decoding it."""
    return (message.key() or b"").partition(b"/")[0].decode(errors="replace") or None


def usable_run(record: RunRecord) -> Run | None:
    try:
        return run_from_record(record)
    except (ValueError, OverflowError) as error:
        log.warning("Passing over the run %s, which Streamer cannot have written: %s.", record["run_id"], error)
        return None


class Selection:
    """No triggers means all. Without a `topic`, it follows the applied definitions to find the topics.

    Several selections may share one `applied_topics`, which is then theirs to use and not to close.
    """

    def __init__(
        self,
        connection: Connection,
        triggers: Iterable[str] = (),
        topic: str | None = None,
        applied_topics: AppliedTopics | None = None,
    ) -> None:
        self.triggers = frozenset(triggers)
        for name in self.triggers:
            if not re.fullmatch(NAME_PATTERN, name):
                raise InputError(f"{name!r:.80} cannot be a trigger's name: letters, digits, _, . and - only.")
        self._connection = connection
        self._wire = connection.wire
        self._topic = connection.names.triggers if topic is None else check_topic_name(topic, "The topic")
        self._follows = topic is None
        self._is_sharing = applied_topics is not None
        self._applied = applied_topics or AppliedTopics(connection)

    def __contains__(self, trigger: str) -> bool:
        return not self.triggers or trigger in self.triggers

    def __str__(self) -> str:
        return ", ".join(sorted(self.triggers)) or "every trigger"

    @property
    def digest(self) -> str:
        return selection_digest(self.triggers)

    def default_group(self, reports: bool) -> str:
        """Those that only watch get a group of their own, or they would take runs from those that work."""
        names = "+".join(sorted(self.triggers)) or "+all"
        label = names if len(names) <= 100 else f"{names[:80]}+{self.digest}"
        return f"{self._connection.names.prefix}.{'runners' if reports else 'watchers'}.{label}"

    def topics(self, *, wait: bool = False) -> set[str]:
        """Every topic that these runs have gone to. The first call always waits for the latest definitions."""
        if not self._follows:
            return {self._topic}
        self._applied.refresh(wait)
        return {self._topic, *self._applied.topics(self.triggers)}

    @property
    def applied(self) -> set[str]:
        """Every trigger that was applied when `topics` last looked."""
        return self._applied.triggers()

    def additions(self) -> dict[str, tuple[int, Landmark]]:
        return self._applied.additions(self.triggers)

    def unknown(self) -> list[str]:
        """A sentence for each selected trigger that was not applied when `topics` last looked."""
        sentences = []
        for name in sorted(self.triggers - self.applied) if self._follows else ():
            meant = closest(name, self.applied)
            sentences.append(f"No trigger {name} has been applied{f'; did you mean {meant}?' if meant else '.'}")
        return sentences

    def read(self, message: Message) -> RunRecord | None:
        """The run, if it is one and is selected. A Schema Registry's outage raises."""
        if (trigger := trigger_in_key(message)) and trigger not in self:
            return None
        try:
            run = self._wire.read_output(RUN, message.value())
        except InputError as error:
            log.warning("Passing over %s [%d] offset %d: %s.", *origin(message), error)
            return None
        return run if run["trigger"] in self else None

    def close(self) -> None:
        if not self._is_sharing:
            self._applied.close()
