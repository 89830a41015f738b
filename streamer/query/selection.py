"""Which runs a reader wants, and the topics that they are on."""

from __future__ import annotations

import hashlib
import logging
import re
from collections.abc import Iterable

from confluent_kafka import Message

from streamer import times
from streamer.definitions.plan import NAME_PATTERN
from streamer.definitions.suggestions import closest
from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.kafka.names import check_topic_name
from streamer.kafka.reading import appended_at, origin
from streamer.messages.formats import RUN
from streamer.messages.outputs import Run, run_from_record
from streamer.messages.records import RunRecord
from streamer.query.applied_topics import AppliedTopics
from streamer.query.landmarks import Landmark
from streamer.query.renames import Naming, Renames

log = logging.getLogger("streamer.runner")

FiringOrder = tuple[int, int, str]


def firing_order(run: RunRecord) -> FiringOrder:
    """Sorts runs from different partitions. Those of a catch-up fire at one instant."""
    return run["fired_at"], run["logical_date"] or 0, run["partition_key"] or ""


def selection_digest(triggers: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(sorted(triggers)).encode()).hexdigest()[:16]


def trigger_in_key(message: Message) -> str | None:
    """The name that a run bears, without the cost of decoding it."""
    return (message.key() or b"").partition(b"/")[0].decode(errors="replace") or None


def naming_of(message: Message, run: RunRecord) -> Naming:
    """A worker that catches up writes a run late, and one whose clock is ahead dates it late."""
    return Naming(trigger_in_key(message) or run["trigger"], min(run["fired_at"], appended_at(message)))


def usable_run(record: RunRecord) -> Run | None:
    try:
        return run_from_record(record)
    except (ValueError, OverflowError) as error:
        log.warning("Passing over the run %s, which Streamer cannot have written: %s.", record["run_id"], error)
        return None


class Selection:
    """No triggers means all. Without a `topic`, it follows the applied definitions to find the topics.

    A renamed trigger's past runs are among its own, and are read with its new name. It knows of the renames that had
    been applied when `topics` last looked.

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
        self.renames = Renames()
        self.former_names: set[str] = set()

    def __contains__(self, name: str) -> bool:
        """Whether a selected run, or its status, may bear this name."""
        return not self.triggers or name in self.triggers or name in self.former_names

    def __str__(self) -> str:
        return ", ".join(sorted(self.triggers)) or "every trigger"

    @property
    def digest(self) -> str:
        return selection_digest(self.triggers)

    def inheritance(self, triggers: Iterable[str]) -> int:
        """It changes whenever a rename gives one of these triggers runs of another name."""
        return max((self.renames.arrivals.get(name, 0) for name in triggers), default=0)

    def default_group(self, reports: bool) -> str:
        """Those that only watch get a group of their own, or they would take runs from those that work."""
        names = "+".join(sorted(self.triggers)) or "+all"
        label = names if len(names) <= 100 else f"{names[:80]}+{self.digest}"
        return f"{self._connection.names.prefix}.{'runners' if reports else 'watchers'}.{label}"

    def topics(self, *, wait: bool = False) -> set[str]:
        """Every topic that these runs have gone to. The first call always waits for the latest definitions."""
        (self._applied.refresh if self._follows else self._applied.refresh_if_allowed)(wait)
        if (renames := self._applied.renames) is not self.renames:
            self.renames, self.former_names = renames, renames.former_names(self.triggers)
        return {self._topic, *(self._applied.topics(self.triggers | self.former_names) if self._follows else ())}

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
            if (successor := self.renames.current(name, times.now())) != name:
                sentences.append(f"The trigger {name} is now {successor}.")
            else:
                sentences.append(f"No trigger {name} has been applied{f'; did you mean {meant}?' if meant else '.'}")
        return sentences

    def trigger_of(self, message: Message) -> str | None:
        """Whose run it is, if that is plain without decoding it."""
        name = trigger_in_key(message)
        return None if name in self.renames.tenures else name

    def now_gives(self, naming: Naming, trigger: str) -> bool:
        """Whether a run that was read as this trigger's still is."""
        return self._applied.renames.current(*naming) == trigger

    def read(self, message: Message) -> RunRecord | None:
        """The run, if it is one and is selected. A Schema Registry's outage raises."""
        if (trigger := trigger_in_key(message)) and trigger not in self:
            return None
        try:
            run = self._wire.read_output(RUN, message.value())
        except InputError as error:
            log.warning("Passing over %s [%d] offset %d: %s.", *origin(message), error)
            return None
        if run["trigger"] in self.renames.tenures:
            run["trigger"] = self.renames.current(*naming_of(message, run))
        return run if not self.triggers or run["trigger"] in self.triggers else None

    def close(self) -> None:
        if not self._is_sharing:
            self._applied.close()
