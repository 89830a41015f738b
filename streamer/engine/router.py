"""Sends each input, once, to the shards that want it, with a time that never goes back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from streamer import limits
from streamer.engine.activity import Activity
from streamer.engine.admission import routed_size, too_large_to_route
from streamer.engine.catalogue import Catalogue, renames_for_secrets, shard_of, undeclared_name
from streamer.engine.ledger.recalls import Recalls
from streamer.engine.ledger.writing import Ledger
from streamer.engine.outbox import PACK_BYTES, Outbox
from streamer.engine.pools import Pools
from streamer.engine.watching import Watching
from streamer.errors import InputError
from streamer.messages import keys, signals
from streamer.messages.control import ASSET_ACTIONS, DATA_NOTES, FINAL_STATUSES, NO_ARGUMENTS, NO_TRIGGER, NOTES
from streamer.messages.event import record_from_fields
from streamer.messages.fields import NO_EXTRA
from streamer.messages.records import CommandRecord, EventRecord, RoutedDefinition, RunStatusRecord
from streamer.messages.stored import LedgerFact, RecallRequest
from streamer.redact import masked
from streamer.wording import counted, shortened

_FACTS_A_ROUND = 2_000  # of history, for all triggers together
_WORDS = {"mark": keys.MARK, "skip": keys.SKIP, "doubt": keys.DOUBT}


class Router:
    """Give it the inputs in the order they arrived."""

    def __init__(self, shards: int) -> None:
        self.catalogue = Catalogue()
        self.activity = Activity()
        self.pools = Pools()
        self.ledger = Ledger()
        self.recalls = Recalls(self.ledger)
        self.clock = 0
        self.undeclared = 0
        self.facts = 0
        """How many marks, skips, doubts and retractions it has taken since the last flush. One command has many."""
        self.statuses: Counter[tuple[str, str]] = Counter()
        self._outboxes = [Outbox() for _ in range(shards)]
        self._interested: dict[str, list[Outbox]] = {}
        self._defined: dict[str, RoutedDefinition] = {}
        """By the triggers' ids."""
        self._oversized: set[str] = set()
        self._watching = Watching(self.catalogue)
        self._has_patterns = self._has_makers = False

    @property
    def sent(self) -> list[int]:
        return [outbox.sent for outbox in self._outboxes]

    @property
    def has_links(self) -> bool:
        """Whether triggers may leave notes."""
        return bool(self._has_makers or self._watching.watched or self.catalogue.pools or self.pools.slots)

    def load(self, key: str, value: bytes) -> None:
        owners: dict[str, Pools | Ledger | Recalls] = {
            keys.SLOT: self.pools,
            keys.LEDGER: self.ledger,
            keys.LEDGER_ASSET: self.ledger,
            keys.RECALL: self.recalls,
        }
        owners.get(key.partition("/")[0], self.activity).load(key, value)

    def take_changes(self) -> Iterator[tuple[str, bytes | None]]:
        """What it has to store."""
        yield from self.pools.take_changes()
        yield from self.ledger.take_changes()
        yield from self.recalls.take_changes()
        yield from self.activity.take_changes(self.catalogue.assets, self.clock)

    def take_ledger_records(self) -> dict[str, bytes | None]:
        """What it has to write to the ledger. Call it before `flush`, since it also sends the history that is ready."""
        records, sent = self.ledger.take_records(), 0
        self.recalls.follow(records)
        for piece in self.recalls.pieces(self.clock):
            outbox = self._outboxes[shard_of(piece.trigger, len(self._outboxes))]
            for fact in piece.facts:
                fact.update({"arrived_at": self.clock, "trigger": piece.trigger, "recall": piece.id})
                outbox.add(signals.encode_fact(fact), self.clock)
            self._send(piece.trigger, {"id": piece.id, "action": "recalled", "partition_key": piece.after})
            if (sent := sent + len(piece.facts)) >= _FACTS_A_ROUND:
                break
        return records

    def resume(self, clock: int, sent: list[int]) -> None:
        """Go on from a checkpoint, once the catalogue is as it was then."""
        self.clock = clock
        for outbox, count in zip(self._outboxes, sent, strict=True):
            outbox.sent = count
        self.ledger.follow(self.catalogue, {}, clock)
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
            self.ledger.add_event(pattern, event["partition_key"], matched)
            for outbox in self._interested.get(pattern, ()):
                outbox.add(signals.MATCHED_BRANCH + matched, at)
        if declared is None:
            if patterns:  # Each file of a lake need not be listed as an asset.
                return
            self.undeclared += 1
        self.activity.note(name, encoded, at)
        self.ledger.add_event(name, event["partition_key"], encoded + signals.NO_OWN_ASSET)
        if outboxes := self._interested.get(name):
            encoded = signals.EVENT_BRANCH + encoded
            for outbox in outboxes:
                outbox.add(encoded, at)

    def control(self, record: CommandRecord | RunStatusRecord, at: int) -> None:
        """A command, a trigger's note or a run status."""
        self.clock = max(at, self.clock)
        if "action" in record:
            self._take_command(record)
        elif self.catalogue.id_of(record["trigger"]) in self._defined:
            status, message = record["status"], shortened(masked(record["message"] or ""), limits.REASON_LENGTH)
            self.statuses[self.catalogue.current_name(record["trigger"]), status] += 1
            report = {"id": record["run_id"], "trigger": record["trigger"], "status": status, "reason": message}
            self._instruct({**report, "action": "finish" if status in FINAL_STATUSES else "start"})

    def _take_command(self, command: CommandRecord) -> None:
        action = command["action"]
        if action in NOTES:
            self._take_note(command)
        elif action in DATA_NOTES:
            self._take_data_note(command)
        elif action in ASSET_ACTIONS:
            self._mark(command)
        else:
            if action == "retract" and not self.ledger.is_repeat(command["id"]):
                self.enter_retraction(command, self.clock)
            self._instruct(command)

    def _mark(self, command: CommandRecord) -> None:
        action, listed = command["action"], command["partition_keys"] or [""]
        asset = self.catalogue.listed_as(command["asset"] or "")
        if self.ledger.is_repeat(command["id"]):
            answer = "This command was received before, so it changes nothing now."
        else:
            for key in listed:
                self._tell(action, asset, key, command)
            which = f"{counted(len(listed), 'key')} of {asset}" if listed[0] else asset
            answer = f"Marked {which} as {'present' if action == 'mark' else 'skipped'}."
        self._send(NO_TRIGGER, {"id": command["id"], "action": "answer", "reason": answer})

    def _take_data_note(self, note: CommandRecord) -> None:
        action, asset, key = note["action"], self.catalogue.listed_as(note["asset"] or ""), note["partition_key"]
        if action == "recall":
            assets = [self.catalogue.listed_as(each) for each in (asset, *note["operands"])]
            request: RecallRequest = {"id": note["id"], "assets": assets, "after": key, "size": note["total"]}
            self.recalls.ask(self.catalogue.id_of(note["trigger"]), request)
        elif action == "publish":
            event = {"asset": asset, "id": note["id"], "partition_key": key, "source": note["trigger"]}
            self.event(record_from_fields(event), self.clock)
        else:
            self._tell("skip" if action == "skipped" else action, asset, key, note)

    def _tell(self, kind: str, name: str, key: str | None, command: CommandRecord) -> None:
        """Enter a fact in the ledger, and send it where an event for that key would go."""
        run_id = command["id"] if kind in ("doubt", "lift") else ""
        for asset, own_asset in self._standing_for(name):
            self.facts += 1
            if kind == "lift":
                self.ledger.lift_doubt(asset, key, run_id)
            else:
                self.ledger.add_fact(_WORDS[kind], asset, key, _ledger_fact(command, own_asset, self.clock), run_id)
            encoded = signals.encode_fact(signals.new_fact(kind, asset, own_asset, key, self.clock, id=run_id))
            for outbox in self._interested.get(asset, ()):
                outbox.add(encoded, self.clock)

    def enter_retraction(self, command: CommandRecord, at: int, suffix: str = "") -> None:
        """In the ledger only, since each reader gets a command of its own. One from the backlog has a `suffix`."""
        for asset, own_asset in self._standing_for(self.catalogue.listed_as(command["asset"] or "")):
            # Under `match`, a key that the ledger does not have for this asset may be another asset's.
            asked = [] if own_asset and not (command["total"] or suffix) else [command["partition_key"]]
            for key in (*asked, *command["partition_keys"]):
                self.facts += 1
                self.ledger.add_fact(keys.RETRACTION, asset, key, _ledger_fact(command, own_asset, at), suffix)

    def _standing_for(self, name: str) -> list[tuple[str, str]]:
        """The asset and each one with a `match` that it fits, with the `own_asset` that those are told."""
        return [(name, ""), *((pattern, name) for pattern in self.catalogue.patterns_of(name))]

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
            watched = self._watching.watched.get(self.catalogue.current_name(name)) or [name]
            asked = {shard_of(self.catalogue.id_of(each), len(self._outboxes)): each for each in watched}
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
        assets = self.catalogue.assets
        if not self.catalogue.take(key, value):
            return False
        assert self.catalogue.revision is not None
        self.clock = max(at, self.clock)
        before, oversized, revision_id = self._defined, self._oversized, self.catalogue.revision["id"]
        if self.ledger.follow(self.catalogue, assets, self.clock):
            self.recalls.drop_folds()
        self._index()
        for name in sorted(before.keys() - self._defined.keys()):
            self._send(name, {"id": revision_id, "action": "remove"})
        for name, definition in sorted(self._defined.items()):
            if before.get(name) != definition:
                if name in before and (renames := renames_for_secrets(before[name]["sources"])):
                    definition = {**definition, "renames": {**renames, **definition["renames"]}}
                self._define(name, definition, revision_id)
        for pool in sorted(self.catalogue.pools):  # It may have grown.
            self._grant(pool)
        if left_out := self._oversized - oversized:  # `apply` refuses this, so something else wrote it.
            raise InputError(f"{too_large_to_route(min(left_out))} The rest of this revision is in effect.")
        return True

    def repeat_definitions(self) -> None:
        """For shards that may have lost some. It changes nothing in those that have not."""
        if revision := self.catalogue.revision:
            for name in sorted(self.catalogue.removed - self._defined.keys()):
                self._send(name, {"id": revision["id"], "action": "remove"})
            for name, definition in sorted(self._defined.items()):
                self._define(name, definition, revision["id"])
        for ticket, slot in sorted(self.pools.slots.items()):
            if slot["granted"]:  # A trigger frees one that it does not know.
                self._instruct({"id": ticket, "trigger": slot["trigger"], "action": "grant"})

    def flush(self, clock: int, routed_at: int, *, to_all: bool) -> Iterator[tuple[int, bytes]]:
        """Signals for each shard that has inputs, or for all. No input from before `clock` is still to come."""
        self.clock, self.facts = max(clock, self.clock), 0
        for shard, outbox in enumerate(self._outboxes):
            if outbox.inputs or to_all:
                outbox.seal(self.clock)
            for inputs, until in outbox.full:
                yield shard, signals.pack(outbox.sent, inputs, until, routed_at)
                outbox.sent += len(inputs)
            outbox.full = []

    def _define(self, id: str, definition: RoutedDefinition, revision_id: str) -> None:
        # A trigger asks for history only where there may be some, so that in a new deployment it need not wait.
        known = [operand for operand, asset in definition["sources"].items() if self.ledger.may_know(asset)]
        self._send(id, {"id": revision_id, "action": "define", "definition": definition, "operands": known})

    def _instruct(self, instruction: Mapping[str, Any]) -> None:
        self._send(self.catalogue.id_of(instruction["trigger"]), instruction)

    def _send(self, id: str, instruction: Mapping[str, Any]) -> None:
        """To the trigger with this id."""
        encoded = signals.encode_instruction(
            {**NO_ARGUMENTS, "definition": None, **instruction, "trigger": id, "arrived_at": self.clock}
        )
        outbox = self._outboxes[shard_of(id, len(self._outboxes))]
        if outbox.inputs and len(encoded) > PACK_BYTES:  # A definition may need a message to itself.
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
            self._defined[id := self.catalogue.id_of(name)] = definition
            # A trigger also hears of what it makes, since that is not in doubt if its run then fails.
            for asset in (*definition["sources"].values(), *definition["makes"].values()):
                shards.setdefault(asset, set()).add(shard_of(id, len(self._outboxes)))
        self._has_makers = any(each["makes"] for each in self._defined.values())
        self._interested = {asset: [self._outboxes[each] for each in wanted] for asset, wanted in shards.items()}


def _ledger_fact(command: CommandRecord, own_asset: str, at: int) -> LedgerFact:
    return {"at": at, "own_asset": own_asset, "by": command["by"], "reason": command["reason"]}
