"""Sends each input, once, to the shards that want it, with a time that never goes back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from streamer import limits
from streamer.engine.activity import Activity
from streamer.engine.admission import routed_size, too_large_to_route
from streamer.engine.catalogue import Catalogue, renames_for_secrets, shard_of, undeclared_name
from streamer.engine.pools import Pools
from streamer.engine.watching import Watching
from streamer.errors import InputError
from streamer.messages import keys, signals
from streamer.messages.control import FINAL_STATUSES, NO_ARGUMENTS, NOTES
from streamer.messages.fields import NO_EXTRA
from streamer.messages.records import CommandRecord, EventRecord, RoutedDefinition, RunStatusRecord
from streamer.redact import masked
from streamer.wording import shortened

_PACK_BYTES = 32 * limits.KIB  # A shard decodes a pack whole, and is faster while that fits the processor's cache.


class _Outbox:
    """One shard's inputs that have not been sent."""

    def __init__(self) -> None:
        self.sent = 0
        self.full: list[tuple[list[bytes], int]] = []
        self.inputs: list[bytes] = []
        self.size = 0

    def add(self, encoded: bytes, at: int) -> None:
        self.inputs.append(encoded)
        self.size += len(encoded)
        if self.size > _PACK_BYTES:
            self.seal(at)

    def seal(self, clock: int) -> None:
        self.full.append((self.inputs, clock))
        self.inputs, self.size = [], 0


class Router:
    """Give it the inputs in the order they arrived."""

    def __init__(self, shards: int) -> None:
        self.catalogue = Catalogue()
        self.activity = Activity()
        self.pools = Pools()
        self.clock = 0
        self.undeclared = 0
        self.statuses: Counter[tuple[str, str]] = Counter()
        self._outboxes = [_Outbox() for _ in range(shards)]
        self._interested: dict[str, list[_Outbox]] = {}
        self._defined: dict[str, RoutedDefinition] = {}
        self._oversized: set[str] = set()
        self._watching = Watching(self.catalogue)
        self._has_patterns = False

    @property
    def sent(self) -> list[int]:
        return [outbox.sent for outbox in self._outboxes]

    @property
    def has_links(self) -> bool:
        """Whether triggers may leave notes."""
        return bool(self._watching.watched or self.catalogue.pools or self.pools.slots)

    def load(self, key: str, value: bytes) -> None:
        (self.pools if key.startswith(f"{keys.SLOT}/") else self.activity).load(key, value)

    def take_changes(self) -> Iterator[tuple[str, bytes | None]]:
        """What it has to store."""
        yield from self.pools.take_changes()
        yield from self.activity.take_changes(self.catalogue.assets, self.clock)

    def resume(self, clock: int, sent: list[int]) -> None:
        """Go on from a checkpoint, once the catalogue is as it was then."""
        self.clock = clock
        for outbox, count in zip(self._outboxes, sent, strict=True):
            outbox.sent = count
        self._index()

    def event(self, checked: EventRecord, at: int) -> None:
        """It has an id. It becomes a `RoutedEvent` in place, which saves a copy of every event."""
        event: Any = checked
        if at > self.clock:
            self.clock = at
        at = event["arrived_at"] = self.clock
        written = event["asset"]
        declared = self.catalogue.resolve(written)
        name = event["asset"] = declared or undeclared_name(written)
        event["source"] = event["source"] or None
        event["extra"] = event["extra"] or NO_EXTRA
        if event["time"] is None:
            event["time"] = at
        encoded = signals.encode_event(event)
        patterns = self.catalogue.patterns_of(name, written) if self._has_patterns else ()
        for pattern in patterns:
            self.activity.note(pattern, encoded, at)
            matched = signals.encode_matched({**event, "asset": pattern, "own_asset": name})
            for outbox in self._interested.get(pattern, ()):
                outbox.add(matched, at)
        if declared is None:
            if patterns:  # Each file of a lake need not be listed as an asset.
                return
            self.undeclared += 1
        self.activity.note(name, encoded, at)
        if outboxes := self._interested.get(name):
            encoded = signals.EVENT_BRANCH + encoded
            for outbox in outboxes:
                outbox.add(encoded, at)

    def control(self, record: CommandRecord | RunStatusRecord, at: int) -> None:
        """A command, a trigger's note or a run status."""
        self.clock = max(at, self.clock)
        if "action" in record:
            (self._take_note if record["action"] in NOTES else self._instruct)(record)
        elif record["trigger"] in self._defined:
            status, message = record["status"], shortened(masked(record["message"] or ""), limits.REASON_LENGTH)
            self.statuses[record["trigger"], status] += 1
            report = {"id": record["run_id"], "trigger": record["trigger"], "status": status, "reason": message}
            self._instruct({**report, "action": "finish" if status in FINAL_STATUSES else "start"})

    def _take_note(self, note: CommandRecord) -> None:
        id, name, action = note["id"], note["trigger"], note["action"]
        if action == "ask":
            self.pools.ask(id, name, note["target"] or "")
            if self.pools.slots[id]["granted"]:  # It asks again in case the answer was lost.
                self._instruct({"id": id, "trigger": name, "action": "grant"})
            self._grant(note["target"])
        elif action == "free":
            self._grant(self.pools.free(id))
        elif action == "probe":
            # One trigger answers for its whole shard.
            asked = {shard_of(each, len(self._outboxes)): each for each in self._watching.watched.get(name) or [name]}
            for each in asked.values():
                self._instruct({"id": id, "trigger": each, "action": action, "target": name, "total": len(asked)})
        elif action == "echo":
            self._instruct({"id": id, "trigger": note["target"] or name, "action": action, "total": note["total"]})
        else:
            key = note["partition_key"] or ""
            for waiter, held in self._watching.held_by(name, key):
                listed = held if action == "busy" else ()
                self._instruct({"id": f"{name}/{key}", "trigger": waiter, "action": action, "partition_keys": listed})

    def _grant(self, pool: str | None) -> None:
        if applied := self.catalogue.pools.get(pool or ""):
            for ticket, trigger in self.pools.grant(applied["name"], applied["slots"]):
                self._instruct({"id": ticket, "trigger": trigger, "action": "grant"})

    def definition(self, key: str | None, value: bytes | None, at: int) -> bool:
        """A record of the definitions topic. Returns True if it brought new definitions into effect."""
        if not self.catalogue.take(key, value):
            return False
        assert self.catalogue.revision is not None
        self.clock = max(at, self.clock)
        before, oversized, revision_id = self._defined, self._oversized, self.catalogue.revision["id"]
        self._index()
        for name in sorted(before.keys() - self._defined.keys()):
            self._instruct({"id": revision_id, "trigger": name, "action": "remove"})
        for name, definition in sorted(self._defined.items()):
            if before.get(name) != definition:
                if name in before and (renames := renames_for_secrets(before[name]["sources"])):
                    definition = {**definition, "renames": {**renames, **definition["renames"]}}
                self._instruct({"id": revision_id, "trigger": name, "action": "define", "definition": definition})
        for pool in sorted(self.catalogue.pools):  # It may have grown.
            self._grant(pool)
        if left_out := self._oversized - oversized:  # `apply` refuses this, so something else wrote it.
            raise InputError(f"{too_large_to_route(min(left_out))} The rest of this revision is in effect.")
        return True

    def repeat_definitions(self) -> None:
        """For shards that may have lost some. It changes nothing in those that have not."""
        if revision := self.catalogue.revision:
            for name in sorted(self.catalogue.removed):
                self._instruct({"id": revision["id"], "trigger": name, "action": "remove"})
            for name, definition in sorted(self._defined.items()):
                self._instruct({"id": revision["id"], "trigger": name, "action": "define", "definition": definition})
        for ticket, slot in sorted(self.pools.slots.items()):
            if slot["granted"]:  # A trigger frees one that it does not know.
                self._instruct({"id": ticket, "trigger": slot["trigger"], "action": "grant"})

    def flush(self, clock: int, routed_at: int, *, to_all: bool) -> Iterator[tuple[int, bytes]]:
        """Signals for each shard that has inputs, or for all. No input from before `clock` is still to come."""
        self.clock = max(clock, self.clock)
        for shard, outbox in enumerate(self._outboxes):
            if outbox.inputs or to_all:
                outbox.seal(self.clock)
            for inputs, until in outbox.full:
                yield shard, signals.pack(outbox.sent, inputs, until, routed_at)
                outbox.sent += len(inputs)
            outbox.full = []

    def _instruct(self, instruction: Mapping[str, Any]) -> None:
        encoded = signals.encode_instruction(
            {**NO_ARGUMENTS, "definition": None, **instruction, "arrived_at": self.clock}
        )
        outbox = self._outboxes[shard_of(instruction["trigger"], len(self._outboxes))]
        if outbox.inputs and len(encoded) > _PACK_BYTES:  # A definition may need a message to itself.
            outbox.seal(self.clock)
        outbox.add(encoded, self.clock)

    def _index(self) -> None:
        self._defined, self._oversized, self._has_patterns = {}, set(), bool(self.catalogue.patterns)
        self._watching = watching = Watching(self.catalogue)
        shards: dict[str, set[int]] = {}
        for name, trigger in self.catalogue.triggers.items():
            definition = self.catalogue.definition_of(trigger)
            if routed_size(definition) > limits.RUN_BYTES:
                self._oversized.add(name)
                continue
            definition["watched_for"], definition["lineage"] = watching.patience_with(name), watching.version_for(name)
            self._defined[name] = definition
            for asset in definition["sources"].values():
                shards.setdefault(asset, set()).add(shard_of(name, len(self._outboxes)))
        self._interested = {asset: [self._outboxes[each] for each in wanted] for asset, wanted in shards.items()}
