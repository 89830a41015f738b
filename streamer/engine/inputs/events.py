"""The plain input: any event of its asset meets it. The other kinds build on it."""

from __future__ import annotations

import json
from functools import lru_cache
from hashlib import blake2b
from itertools import takewhile

from streamer import limits
from streamer.definitions.json_values import canonical_json
from streamer.definitions.mappers.targets import KeyRefused, Target
from streamer.definitions.plan import Operand
from streamer.definitions.where import MISSING, find_field
from streamer.engine.ignoring import note_ignored
from streamer.engine.journal import BYTES_A_WEIGHT
from streamer.engine.partition.transitions import arrive, set_version, settle, take, take_back, touch
from streamer.engine.readiness import is_closed, missing
from streamer.engine.state import UNPARTITIONED, Arrival, MatchedArrival, Partition
from streamer.engine.trigger import Draft, Standing, TriggerState
from streamer.errors import InputError
from streamer.messages.fields import NO_EXTRA, check_text
from streamer.messages.records import AnyEvent, own_asset_of
from streamer.wording import counted, shortened

WHOLE = (Target(UNPARTITIONED),)

parsed = lru_cache(maxsize=1)(json.loads)  # One event goes to many triggers in a row.
_shared = lru_cache(maxsize=4_096)(str)  # Many assets publish the same key.


def no_room(trigger: TriggerState, key: str) -> str | None:
    if len(trigger.waiting) < limits.WAITING_PARTITIONS or key in trigger.waiting:
        return None
    return f"{limits.WAITING_PARTITIONS:,} partitions are waiting already; `clear` or `expire_after` makes room"


def _number(*parts: object) -> int:
    """A digest that is stored as a long."""
    return int.from_bytes(blake2b(canonical_json(parts).encode(errors="replace"), digest_size=7).digest())


class EventInput:
    __slots__ = ("_first_name", "_is_usual", "is_plain", "name", "operand")
    noun = "event"

    def __init__(self, operand: Operand, trigger: TriggerState) -> None:
        self.name, self.operand, self.is_plain = operand.name, operand, type(self) is EventInput
        self._first_name = trigger.first_names.get(self.name, self.name)  # So that a rename forgets no id.
        self._is_usual = not (operand.changed or trigger.plan.max_events or trigger.plan.first_partition)

    @staticmethod
    def fits(operand: Operand) -> bool:
        return True

    def accept(self, trigger: TriggerState, event: AnyEvent) -> None:
        operand = self.operand
        if operand.where is not None and (failure := operand.where.failure(parsed(event["extra"]))):
            self._ignore(trigger, event, "filtered", failure)
        elif operand.mapper is None:
            self._count(trigger, event, WHOLE[0])
        elif operand.key_from is not None:
            self._accept_by_field(trigger, event, operand.key_from)
        elif (key := event["partition_key"]) is None:
            self._ignore(trigger, event, "no_key", "it has no partition key, and this trigger is partitioned")
        else:
            self._accept_by_key(trigger, event, key)

    def _accept_by_field(self, trigger: TriggerState, event: AnyEvent, field: str) -> None:
        value = find_field(parsed(event["extra"]), field)
        if type(value) is int or (type(value) is float and value.is_integer()):
            value = str(int(value))
        if not isinstance(value, str) or not value:
            is_absent = value in (MISSING, None, "")
            why = f"its extra has no {field}" if is_absent else f"its {field} is neither text nor a whole number"
            self._ignore(trigger, event, "no_key", f"{why}, and that is the key")
            return
        try:
            key = check_text(value, f"its {field}", limits.KEY_LENGTH)
        except InputError as error:
            self._reject(trigger, event, None, str(error))
            return
        keyed = event.copy()
        keyed["partition_key"] = key
        self._accept_by_key(trigger, keyed, key)

    def _accept_by_key(self, trigger: TriggerState, event: AnyEvent, key: str) -> None:
        mapper, shifted = self.operand.mapper, self.operand.shifted
        assert mapper is not None
        try:
            targets = (shifted or mapper).map(key)
        except KeyRefused as refusal:
            self._reject(trigger, event, key, str(refusal))
            return
        if not self._is_usual:
            targets = tuple(target for target in targets if not trigger.plan.is_before_first(target.key))
        if not targets and mapper.map(key):
            self._ignore(trigger, event, "before_first", "it is for a period before first_partition")
        elif not targets:
            self._ignore(trigger, event, "outside_window", "its key is not a member of the rollup's window")
        for target in targets:
            self._count(trigger, event, target)

    def is_met(self, trigger: TriggerState, partition: Partition) -> bool:
        return self.name in partition.waiting or (trigger.remembers and self.name in partition.consumed)

    def standing(self, trigger: TriggerState, partition: Partition) -> Standing:
        arrivals = partition.waiting.get(self.name)
        return Standing(arrivals[0].at if arrivals else None)

    def consume(self, trigger: TriggerState, partition: Partition, run: Draft) -> None:
        if self.name not in partition.waiting or run.leaves_events:
            return
        if (last := run.last_sequence) is None:
            run.events += take(trigger, partition, self.name)
        elif count := len(list(takewhile(lambda each: each.sequence <= last, partition.waiting[self.name]))):
            run.events += take(trigger, partition, self.name, count)

    def retract(self, trigger: TriggerState, own_asset: str, key: str | None) -> dict[str, list[Arrival]]:
        mapper, touched = self.operand.keys, {}
        try:
            targets = WHOLE if mapper is None else mapper.map(key) if key else ()
        except KeyRefused:
            return {}
        for target in targets:
            if (partition := trigger.find(target.key)) is None:
                continue
            # Its ids cannot be told from the others in `seen`, so from now on they are digested differently.
            set_version(trigger, partition, self._retraction(own_asset, key), trigger.context.next_number())
            set_version(trigger, partition, self._place(target), None)
            dropped = take_back(
                trigger,
                partition,
                self.name,
                target,
                lambda arrival: arrival.partition_key == key and own_asset in ("", arrival.asset),
            )
            if dropped is not None:
                touched[target.key] = dropped
        return touched

    def deadline_from(self, trigger: TriggerState, partition: Partition) -> int | None:
        # Data that comes early for a tick is not late. A correction has no tick to wait for.
        return None if trigger.plan.schedule and not partition.revision else partition.waiting[self.name][0].at

    def describe(self, arrival: Arrival) -> str:
        return f"{f'The event {arrival.id}' if arrival.id else counted(arrival.count, 'event')} of {self.name}"

    def _digest(self, id: str, own_asset: str) -> bytes:
        text = f"{self._first_name}\0{own_asset}\0{id}" if own_asset else f"{self._first_name}\0{id}"
        return blake2b(text.encode(), digest_size=limits.ID_DIGEST_BYTES).digest()

    def _retraction(self, own_asset: str, key: str | None) -> int:
        return _number("retracted", self._first_name, own_asset, key)

    def _place(self, target: Target) -> int:
        return _number(self._first_name, target.members)

    def _version(self, event: AnyEvent, own_asset: str) -> int | None:
        field = self.operand.changed
        value = MISSING if field is None else find_field(parsed(event["extra"]), field)
        return None if value is MISSING else _number(own_asset, event["partition_key"], field, value)

    def _count(self, trigger: TriggerState, event: AnyEvent, target: Target) -> None:
        context, id, key = trigger.context, event["id"], event["partition_key"]
        context.journal.weight += 1 + len(event["extra"]) // BYTES_A_WEIGHT
        partition = trigger.find(target.key) or Partition(target.key)
        own_asset = own_asset_of(event) if "own_asset" in event else ""
        if versions := partition.versions:
            retracted = max(versions.get(self._retraction(each, key), 0) for each in ("", own_asset))
            id = f"{id}\0{retracted}" if retracted else id
        digest = self._digest(id, own_asset)
        if digest in partition.seen:
            self._ignore(trigger, event, "duplicate", "an event with this id was counted already")
        elif partition.revision and is_closed(trigger, partition):
            touch(trigger, partition)  # Or steady repeats would outlast `retention`, and fire it again.
            self._ignore(trigger, event, "already_fired", f"{target.key} has fired, and on_repeat is ignore")
        elif refusal := no_room(trigger, target.key):
            self._reject(trigger, event, target.key, refusal)
        elif self._is_usual or self._admits(trigger, event, own_asset, partition, target):
            now, is_new = context.now, not (partition.waiting or partition.revision)
            # Equal values share one object: a shard may hold millions.
            time, extra = now if event["time"] == now else event["time"], event["extra"]
            body = (event["id"], time, key and _shared(key), event["source"], NO_EXTRA if extra == NO_EXTRA else extra)
            arrival = (MatchedArrival if own_asset else Arrival)(context.next_number(), self.name, now, *body, now)
            if type(arrival) is MatchedArrival:
                arrival.asset = own_asset
            arrive(trigger, partition, arrival, target, digest)
            self._note_counted(trigger)
            settle(trigger, partition, at_once=True)
            if is_new and trigger.forgotten is not None and partition.state == "waiting":
                self._warn_if_reopened(trigger, partition)

    def _note_counted(self, trigger: TriggerState) -> None:
        trigger.context.journal.outcomes[trigger.name, "counted"] += 1
        if trigger.ignored.streaks:
            trigger.ignored.streaks.pop(self.name, None)

    def _admits(
        self, trigger: TriggerState, event: AnyEvent, own_asset: str, partition: Partition, target: Target
    ) -> bool:
        if trigger.plan.max_events and sum(map(len, partition.waiting.values())) >= limits.UNBATCHED_EVENTS:
            why = f"{limits.UNBATCHED_EVENTS:,} events are waiting for runs already; raise max_events, or lift the hold"
            self._reject(trigger, event, target.key, why)
            return False
        if self.operand.changed:
            place, version = self._place(target), self._version(event, own_asset)
            if version is not None and version == (partition.versions or {}).get(place):
                touch(trigger, partition)  # As for a repeat
                self._ignore(trigger, event, "unchanged", f"its {self.operand.changed} is that of the event before")
                return False
            set_version(trigger, partition, place, version)
        return True

    def _warn_if_reopened(self, trigger: TriggerState, partition: Partition) -> None:
        start = trigger.plan.timeline.start_of(partition.key) if trigger.plan.timeline else None
        if start is not None and trigger.forgotten is not None and start <= trigger.forgotten:
            lacking = missing(trigger, partition)
            message = (
                f"An event of {self.name} came for a period that `retention` has forgotten, so it waits for "
                f"{', '.join(lacking)} afresh. `triggers fire` runs it now; a longer `retention` would have."
            )
            trigger.notify("reopened", partition.key, message, lacking)

    def _reject(self, trigger: TriggerState, event: AnyEvent, key: str | None, why: str) -> None:
        trigger.notify("rejected", key, f"The event {event['id']} of {self.name} was rejected: {why}")
        self._ignore(trigger, event, "rejected", why)

    def _ignore(self, trigger: TriggerState, event: AnyEvent, reason: str, detail: str) -> None:
        earlier = trigger.ignored.reasons.get(reason)
        trigger.ignored.reasons[reason] = {
            "reason": reason,
            "count": earlier["count"] + 1 if earlier else 1,
            "at": trigger.context.now,
            "asset": self.name,
            "id": event["id"],
            "partition_key": event["partition_key"],
            "detail": shortened(detail, limits.MESSAGE_LENGTH),
        }
        note_ignored(trigger, self.name, reason, detail)
        trigger.context.journal.outcomes[trigger.name, reason] += 1
        trigger.changed()
