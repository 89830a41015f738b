"""What a shard has to commit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from typing import cast

from streamer.engine.journal import Failure, Journal, is_notice
from streamer.kafka.connection import Connection
from streamer.kafka.dead_letters import dead_letter
from streamer.kafka.topics import own_topics
from streamer.kafka.transactions import BY_KEY, Outgoing
from streamer.messages.control import NOTES
from streamer.messages.formats import COMMAND, EVENT, NOTICE, RUN, RUN_STATUS, Format
from streamer.messages.outputs import run_key
from streamer.messages.records import CommandRecord, EventRecord, own_asset_of
from streamer.worker.parking import ParkedRuns

# In a rollout the router may still be of 0.2.0. It would dead-letter a newer note, and a pool would lose that slot.
_PLAIN_NOTE = Format[CommandRecord]("internal/command.v2")


class Batch:
    """Runs are encoded soon after they are made. As bytes they take a tenth of the memory, and fresh memory is slow."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.records: list[Outgoing] = []
        self.custom_topics: set[str] = set()
        # For the metrics, which move only once it is committed
        self.outcomes: Mapping[tuple[str, str], int] = {}
        self.runs: list[tuple[str, str]] = []
        self.notices: list[tuple[str, str]] = []
        self.fired_at: Counter[int] = Counter()
        self.failures = 0

    def add_outputs(self, journal: Journal, parked: ParkedRuns, is_writable: Callable[[str], bool]) -> None:
        names, encode, add = self._connection.names, self._connection.wire.encode, self.records.append
        instants = []
        for topic, output in journal.outputs:
            trigger = output["trigger"]
            if is_notice(output):
                add((names.notices, encode(names.notices, NOTICE, output), trigger, BY_KEY))
                self.notices.append((trigger, output["kind"]))
                continue
            self.runs.append((trigger, output["reason"]))
            instants.append(output["fired_at"])
            key = trigger if trigger in journal.batching else run_key(output)
            if topic is None or topic in own_topics(names):  # `apply` allows only the shared trigger topic.
                add((names.triggers, encode(names.triggers, RUN, output), key, BY_KEY))
            elif topic not in parked.topics and is_writable(topic):
                add((topic, encode(topic, RUN, output), key, BY_KEY))
                self.custom_topics.add(topic)
            else:
                add(parked.park(topic, output, key))
        self.fired_at.update(instants)

    def add_notes_and_failures(self, journal: Journal) -> None:
        names = self._connection.names
        for note in journal.notes:  # Never through a registry: only the router reads them.
            format = _PLAIN_NOTE if note["action"] in NOTES else COMMAND
            self.records.append((names.control, format.encode(note), note["trigger"], 0))
        for status in journal.statuses:
            self.records.append((names.control, RUN_STATUS.encode(status), status["trigger"], 0))
        for failure in journal.failures:
            self.records.append(dead_letter(names, _as_published(failure), failure.reason, trigger=failure.trigger))
        self.failures += len(journal.failures)


def _as_published(failure: Failure) -> bytes | None:
    """A routed input has every field of the one that was published."""
    if failure.input is None:
        return None
    if "action" in failure.input:
        return COMMAND.encode(cast(CommandRecord, failure.input))
    asset = own_asset_of(failure.input) or failure.input["asset"]
    return EVENT.encode(cast(EventRecord, {**failure.input, "asset": asset}))
