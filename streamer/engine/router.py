"""Sends each input, once, to the shards that want it, with a time that never goes back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from streamer import limits
from streamer.engine.activity import Activity
from streamer.engine.admission import routed_size, too_large_to_route
from streamer.engine.catalogue import Catalogue, renames_for_secrets, undeclared_name
from streamer.engine.dispatch import Dispatch
from streamer.engine.ledger.completeness import Completeness
from streamer.engine.ledger.facts import Facts
from streamer.engine.ledger.recalls import Recalls
from streamer.engine.ledger.writing import Ledger, renamed_assets
from streamer.engine.pools import Pools
from streamer.engine.relay import Relay
from streamer.engine.upstream_waits import Watching
from streamer.errors import InputError
from streamer.messages import keys, signals
from streamer.messages.control import ASSET_ACTIONS, DATA_NOTES, DEEDS, NOTES
from streamer.messages.event import record_from_fields
from streamer.messages.fields import NO_EXTRA
from streamer.messages.leases import Offer
from streamer.messages.records import CommandRecord, EventRecord, MarkerRecord, RoutedDefinition, RunStatusRecord
from streamer.messages.statuses import CANCELLED, FINAL_STATUSES, STARTED
from streamer.redact import masked
from streamer.wording import shortened


class Router:
    """Give it the inputs in the order they arrived."""

    def __init__(self, shards: int) -> None:
        self.catalogue = Catalogue()
        self.activity = Activity()
        self.pools = Pools()
        self.ledger = Ledger()
        self.recalls = Recalls(self.ledger)
        self._dispatch = Dispatch(shards)
        self._relay = Relay(self.catalogue, self.pools, self._dispatch)
        self.facts = Facts(self.catalogue, self.ledger, self.recalls, self._dispatch)
        self.completeness = self.facts.completeness
        self.undeclared = 0
        self.statuses: Counter[tuple[str, str]] = Counter()
        self._defined: dict[str, RoutedDefinition] = {}
        """By the triggers' ids."""
        self._oversized: set[str] = set()
        self._has_patterns = self._has_makers = False

    @property
    def clock(self) -> int:
        return self._dispatch.clock

    @property
    def sent(self) -> list[int]:
        return [outbox.sent for outbox in self._dispatch.outboxes]

    @property
    def has_links(self) -> bool:
        """Whether triggers may leave notes."""
        return bool(self._has_makers or self._relay.watching.watched or self.catalogue.pools or self.pools.slots)

    def load(self, key: str, value: bytes) -> None:
        owners: dict[str, Pools | Ledger | Recalls | Completeness] = {
            keys.COMPLETENESS: self.completeness,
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
        yield from self.completeness.take_changes()
        yield from self.activity.take_changes(self.catalogue.assets, self.clock)

    def take_ledger_records(self) -> dict[str, bytes | None]:
        """What it has to write to the ledger. Call it before `flush`, since it also sends the history that is ready."""
        return self.facts.take_records()

    def resume(self, clock: int, sent: list[int]) -> None:
        """Go on from a checkpoint, once the catalogue is as it was then."""
        self._dispatch.clock = clock
        for outbox, count in zip(self._dispatch.outboxes, sent, strict=True):
            outbox.sent = count
        self.ledger.follow(self.catalogue, {}, clock)
        self._index()

    def event(self, checked: EventRecord, at: int) -> None:
        """It has an id. It becomes a `RoutedEvent` in place, which saves a copy of every event."""
        event: Any = checked
        dispatch = self._dispatch
        if at > dispatch.clock:
            if self.completeness.due is not None:
                self.completeness.release(at)
            dispatch.clock = at
        at = dispatch.clock
        is_declared, patterns = self._stamp(event, at)
        name, encoded = event["asset"], signals.encode_event(event)
        for pattern in patterns:
            self.activity.note(pattern, encoded, at)
            matched = _as_matched(event, pattern)
            self.ledger.add_event(pattern, event["partition_key"], matched)
            for outbox in dispatch.interested.get(pattern, ()):
                outbox.add(signals.MATCHED_BRANCH + matched, at)
        if not is_declared:
            if patterns:  # Each file of a lake need not be listed as an asset.
                return
            self.undeclared += 1
        self.activity.note(name, encoded, at)
        self.ledger.add_event(name, event["partition_key"], encoded + signals.NO_OWN_ASSET)
        if outboxes := dispatch.interested.get(name):
            encoded = signals.EVENT_BRANCH + encoded
            for outbox in outboxes:
                outbox.add(encoded, at)

    def marker(self, checked: MarkerRecord, at: int, hold: int = 0) -> None:
        """Completeness is held for so long, where events that were sent before it may still follow it."""
        self._advance(at)
        self.facts.take_marker(checked, hold)

    def enter_past_event(self, checked: EventRecord, at: int, suffix: str) -> None:
        """One of the ledger's backlog. It was routed when it came, so no trigger hears of it."""
        event: Any = checked
        _, patterns = self._stamp(event, at)
        key = event["partition_key"]
        for pattern in patterns:
            self.ledger.add_event(pattern, key, _as_matched(event, pattern), suffix)
        self.ledger.add_event(event["asset"], key, signals.encode_event(event) + signals.NO_OWN_ASSET, suffix)

    def _stamp(self, event: Any, at: int) -> tuple[bool, Sequence[str]]:
        """Make it a `RoutedEvent`. Returns whether its asset is declared, and the assets whose `match` it fits."""
        written = event["asset"]
        declared = self.catalogue.resolve(written)
        name = event["asset"] = declared or undeclared_name(written)
        event["arrived_at"] = at
        event["source"] = event["source"] or None
        event["extra"] = event["extra"] or NO_EXTRA
        if event["time"] is None:
            event["time"] = at
        return declared is not None, self.catalogue.patterns_of(name, written) if self._has_patterns else ()

    def control(self, record: CommandRecord | RunStatusRecord, at: int) -> None:
        """A command, a trigger's note or a run status."""
        self._advance(at)
        if "action" in record:
            self._take_command(record)
        # After a rename, another trigger may have taken the name. The one whose run it is knows that.
        elif ids := [id for id in self.catalogue.ids_of(record["trigger"]) if id in self._defined]:
            status, message = record["status"], shortened(masked(record["message"] or ""), limits.REASON_LENGTH)
            self.statuses[self.catalogue.current_name(record["trigger"]), status] += 1
            key = record["partition_key"] and record["partition_key"][: limits.KEY_LENGTH]
            report = {"id": record["run_id"], "status": status, "reason": message, "partition_key": key}
            for id in ids:
                self._dispatch.send(id, {**report, "action": "finish" if status in FINAL_STATUSES else "start"})
                if status in (STARTED, CANCELLED):
                    self._relay.note_started(id)

    def _take_command(self, command: CommandRecord) -> None:
        id, action = command["id"], command["action"]
        if action in NOTES:
            self._relay.take(command)
        elif action in ("publish", "failed"):
            asset, key = self.catalogue.listed_as(command["asset"] or ""), command["partition_key"]
            source = self.catalogue.name_of(command["trigger"])
            event: dict[str, Any] = {"asset": asset, "id": id, "partition_key": key, "source": source}
            if action == "failed":
                event["extra"] = {"run_id": command["target"], "trigger": source, "message": command["reason"] or ""}
            self.event(record_from_fields(event), self.clock)
        elif action in DATA_NOTES:
            self.facts.take_note(command)
        elif action == "complete":
            self.facts.complete(command)
        elif action in ASSET_ACTIONS:
            self.facts.mark(command)
        elif action not in DEEDS:
            if action == "retract" and not self.ledger.is_repeat(id):
                self.facts.enter_retraction(command, self.clock)
            self._dispatch.send(self.catalogue.id_of(command["trigger"]), command)

    def definition(self, key: str | None, value: bytes | None, at: int) -> bool:
        """A record of the definitions topic. Returns True if it brought new definitions into effect."""
        assets = self.catalogue.assets
        if not self.catalogue.take(key, value):
            return False
        assert self.catalogue.revision is not None
        self._advance(at)
        before, oversized, revision_id = self._defined, self._oversized, self.catalogue.revision["id"]
        if self.ledger.follow(self.catalogue, assets, self.clock):
            self.recalls.drop_folds()
        for old, new in renamed_assets(self.catalogue, assets):
            self.completeness.rename(old, new)
        self._index()
        for name in sorted(before.keys() - self._defined.keys()):
            self._dispatch.send(name, {"id": revision_id, "action": "remove"})
        for name, definition in sorted(self._defined.items()):
            if before.get(name) != definition:
                if name in before and (renames := renames_for_secrets(before[name]["sources"])):
                    definition = {**definition, "renames": {**renames, **definition["renames"]}}
                self._define(name, definition, revision_id)
        self._relay.grant_all()  # A pool may have grown.
        if left_out := self._oversized - oversized:  # `apply` refuses this, so something else wrote it.
            raise InputError(f"{too_large_to_route(min(left_out))} The rest of this revision is in effect.")
        return True

    def take_offers(self, offers: Sequence[Offer]) -> None:
        """What the live runners can do. It is not stored: a router that starts is told again."""
        self._relay.take_offers(offers)

    def repeat_definitions(self) -> None:
        """For shards that may have lost some. It changes nothing in those that have not."""
        if revision := self.catalogue.revision:
            for name in sorted(self.catalogue.removed - self._defined.keys()):
                self._dispatch.send(name, {"id": revision["id"], "action": "remove"})
            for name, definition in sorted(self._defined.items()):
                self._define(name, definition, revision["id"])
        self._relay.repeat_grants()

    def flush(self, clock: int, routed_at: int, *, to_all: bool) -> Iterator[tuple[int, bytes]]:
        """Signals for each shard that has inputs, or for all. No input from before `clock` is still to come."""
        self._advance(clock)
        yield from self._dispatch.flush(routed_at, to_all=to_all)

    def _advance(self, to: int) -> None:
        self.completeness.release(to)
        self._dispatch.clock = max(to, self._dispatch.clock)

    def _define(self, id: str, definition: RoutedDefinition, revision_id: str) -> None:
        # A trigger asks for history only where there may be some, so that in a new deployment it need not wait.
        assets = (asset for _, asset in sorted(definition["sources"].items()))
        known = [place for place, asset in enumerate(assets) if self.ledger.may_know(asset)]
        self._dispatch.send(id, {"id": revision_id, "action": "define", "definition": definition, "in_ledger": known})
        for operand in self.catalogue.triggers[definition["name"]]["complete_operands"]:
            asset = definition["sources"][operand]
            self.completeness.tell(id, asset, asset in self.ledger.remembered, self.activity.updated_at(asset))
        self._relay.tell_of_runners(id)

    def _index(self) -> None:
        self._defined, self._oversized, self._has_patterns = {}, set(), bool(self.catalogue.patterns)
        self._relay.watching = watching = Watching(self.catalogue)
        for name, trigger in self.catalogue.triggers.items():
            definition = self.catalogue.definition_of(trigger)
            if routed_size(definition) > limits.RUN_BYTES:
                self._oversized.add(name)
                continue
            definition["watched_for"], definition["lineage"] = watching.patience_with(name), watching.version_for(name)
            self._defined[self.catalogue.id_of(name)] = definition
        self._has_makers = any(
            each["outlets"] or each["produces"] or each["failure_outlets"] for each in self.catalogue.triggers.values()
        )
        self._relay.follow_definitions()
        # A trigger also hears of what it makes, since that is not in doubt if its run then fails.
        heard = {id: (*each["sources"].values(), *each["makes"].values()) for id, each in self._defined.items()}
        self._dispatch.subscribe(heard)


def _as_matched(event: Any, pattern: str) -> bytes:
    return signals.encode_matched({**event, "asset": pattern, "own_asset": event["asset"]})
