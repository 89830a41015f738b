"""The plain input: any event of its asset meets it. The other kinds build on it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import takewhile
from operator import attrgetter

from streamer import limits
from streamer.definitions.json_values import canonical_json
from streamer.definitions.mappers.targets import KeyRefused, Target
from streamer.definitions.plan import Operand
from streamer.definitions.time_keys import is_within
from streamer.definitions.where import MISSING, find_field
from streamer.engine.chain_stalls import warn_if_chain_stalls, warn_of_waiters
from streamer.engine.ignoring import note_ignored
from streamer.engine.journal import BYTES_A_WEIGHT
from streamer.engine.mapping import WHOLE, key_in_extra, map_key, targets_for
from streamer.engine.partition.knowledge import add_doubt, learn, lift_doubt, note_once, skip_empty, take_back, unskip
from streamer.engine.partition.memory import recount, set_version
from streamer.engine.partition.transitions import arrive, drop_arrivals, settle, take, touch
from streamer.engine.partition.waking import wake
from streamer.engine.readiness import is_closed, is_sound, no_room
from streamer.engine.reopening import warn_if_reopened
from streamer.engine.retracted_keys import note_retracted, retracted_at
from streamer.engine.seen_ids import digest_of
from streamer.engine.state import NO_MEMBERS, PRESENT, SKIPPED, Arrival, Known, MatchedArrival, Partition, SharedArrival
from streamer.engine.trigger import Draft, Standing, TakenBack, TriggerState
from streamer.engine.verdicts import event_digest, with_last_of, with_verdict
from streamer.errors import InputError
from streamer.messages.fields import NO_EXTRA, check_text
from streamer.messages.records import AnyEvent, Fact, RoutedEvent, own_asset_of
from streamer.messages.stored import Doubt
from streamer.wording import counted, shortened

parsed = lru_cache(maxsize=1)(json.loads)  # One event goes to many triggers in a row.
_shared = lru_cache(maxsize=4_096)(str)  # Many assets publish the same key.
# A shared record is written again as its partitions take the event, so it is kept small.
_MOST_SHARING, _LONGEST_SHARED_EXTRA = 32, 2 * limits.KIB


def number_of(*parts: object) -> int:
    """A digest that is stored as a long."""
    return int.from_bytes(blake2b(canonical_json(parts).encode(errors="replace"), digest_size=7).digest())


def history_digest(trigger: TriggerState, operand: str) -> int:
    """It stands for whatever an unpartitioned trigger's runs used of this operand without listing it."""
    return number_of("history", trigger.first_names.get(operand, operand))


def _is_named_by(target: Target, key: str | None) -> bool:
    """Whether the key is the partition's or the member's own, and not just one of many that count for it."""
    if target.period:
        return target.period.describe(target.members) == [key]
    return key is None or target.key == key


def _follow_with_past(trigger: TriggerState, partition: Partition, arrival: Arrival, is_new: bool) -> None:
    """Settle a partition that may have run, been skipped or been forgotten, be in a chain, or be complete."""
    if partition.history:
        unskip(trigger, partition)
        if partition.history.retracted and not trigger.plan.max_events:
            _drop_restated(trigger, partition, arrival)
    settle(trigger, partition, at_once=True)
    if trigger.complete_inputs and partition.state == "waiting":
        skip_empty(trigger, partition)
    if (partition.history or (is_new and trigger.forgotten is not None)) and partition.state == "waiting":
        warn_if_reopened(trigger, partition, is_new)
    if is_new and partition.state == "waiting":
        warn_if_chain_stalls(trigger, partition)


def _drop_restated(trigger: TriggerState, partition: Partition, new: Arrival) -> None:
    """An event that a cancelled run gave back is not listed a second time beside a later one that says the same."""
    said = attrgetter("asset", "partition_key", "source", "extra")

    def is_restated(arrival: Arrival) -> bool:
        return arrival is not new and arrival.at <= partition.fired_at and said(arrival) == said(new)

    if drop_arrivals(trigger, partition, new.operand, is_restated):
        recount(trigger, partition)


def doubt_from(fact: Fact) -> Doubt:
    id = number_of(fact["id"], fact["partition_key"], fact["own_asset"])
    return {"id": id, "at": fact["at"], "run_id": fact["id"], "partition_key": fact["partition_key"] or ""}


class EventInput:
    __slots__ = ("_first_name", "_is_chain", "_is_usual", "is_plain", "name", "operand")
    noun = "event"

    def __init__(self, operand: Operand, trigger: TriggerState) -> None:
        self.name, self.operand, self.is_plain = operand.name, operand, type(self) is EventInput
        self._first_name = trigger.first_names.get(self.name, self.name)  # So that a rename forgets no id.
        self._is_chain = bool(trigger.plan.builds_on)
        self._is_usual = not (operand.changed or trigger.plan.max_events)

    @staticmethod
    def fits(operand: Operand) -> bool:
        return True

    def accept(self, trigger: TriggerState, event: AnyEvent) -> None:
        operand = self.operand
        if operand.where is not None and (failure := operand.where.failure(parsed(event["extra"]))):
            self._ignore(trigger, event, "filtered", failure)
        elif operand.mapper is None:
            self._count(trigger, event, WHOLE)
        elif operand.key_from is not None:
            self._accept_by_field(trigger, event, operand.key_from)
        elif (key := event["partition_key"]) is not None:
            self._accept_by_key(trigger, event, key)
        elif targets := self.targets_of(trigger, None):
            self._count(trigger, event, targets)
        else:
            self._ignore(trigger, event, "no_key", "it has no partition key, and this trigger is partitioned")

    def _accept_by_field(self, trigger: TriggerState, event: AnyEvent, field: str) -> None:
        value = key_in_extra(parsed(event["extra"]), field)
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
        try:
            targets = map_key(trigger.plan, self.operand, key)
        except KeyRefused as refusal:
            self._reject(trigger, event, key, str(refusal))
            return
        if len(targets) == 1:
            self._count(trigger, event, targets)
        elif targets:  # The event gets one verdict, and only if it counts in none of them.
            ignored, verdicts = trigger.ignored, trigger.ignored.verdicts
            has_counted = self._count(trigger, event, targets)
            ignored.verdicts = verdicts if has_counted else with_last_of(verdicts, ignored.verdicts or b"")
        elif self.operand.mapper and self.operand.mapper.map(key):
            self._ignore(trigger, event, "before_first", "it is for a period before first_partition")
        else:
            self._ignore(trigger, event, "outside_window", "its key is not a member of the rollup's window")

    def targets_of(self, trigger: TriggerState, key: str | None) -> Sequence[Target]:
        return targets_for(trigger.plan, self.name, key)

    def take_fact(self, trigger: TriggerState, fact: Fact) -> None:
        kind = fact["kind"]
        if self.operand.key_from or not self._heeds(trigger, fact):  # A fact has no field to take a key from.
            return
        for target in self.targets_of(trigger, fact["partition_key"]):
            if kind == "doubt":
                add_doubt(trigger, self.name, target, doubt_from(fact))
            elif kind == "lift":
                lift_doubt(trigger, self.name, target, doubt_from(fact)["id"])
            elif trigger.remembers or fact["recall"] or target.period or self._is_first(trigger, target, fact):
                known = SKIPPED if kind == "skip" else PRESENT
                known = Known(known.is_skipped, fact["at"]) if self.operand.expire_after else known
                learn(trigger, self.name, target, known, ends_doubts=kind == "mark" and not fact["recall"])
                warn_of_waiters(trigger, target.key)

    def _is_first(self, trigger: TriggerState, target: Target, fact: Fact) -> bool:
        """Under `rearm` a range counts once for a partition, or its second key would meet the round after."""
        return not fact["id"] or note_once(trigger, target, self.digest(fact["id"], "", fact["kind"]))

    def _heeds(self, trigger: TriggerState, fact: Fact) -> bool:
        operand, kind = self.operand, fact["kind"]
        if kind in ("complete", "retraction"):  # Only an input with `complete` has a use for these.
            return False
        if kind in ("doubt", "lift"):
            return not operand.use_after_failure
        if operand.count or (operand.expire_after and fact["at"] + operand.expire_after <= trigger.context.now):
            return False
        return kind != "event" or operand.where is None or not operand.where.failure(parsed(fact["extra"]))

    def is_met(self, trigger: TriggerState, partition: Partition) -> bool:
        name = self.name
        is_there = name in partition.waiting or (trigger.remembers and name in partition.consumed)
        return bool((is_there or partition.known_of(name)) and not partition.doubts_of(name))

    def is_skipped(self, trigger: TriggerState, partition: Partition) -> bool:
        return partition.known_of(self.name).get(NO_MEMBERS[0], PRESENT).is_skipped

    def standing(self, trigger: TriggerState, partition: Partition) -> Standing:
        arrivals = partition.waiting.get(self.name)
        return Standing(arrivals[0].at if arrivals else None)

    def consume(self, trigger: TriggerState, partition: Partition, run: Draft) -> None:
        if self.name not in partition.waiting or run.leaves_events:
            return
        if (doubted := partition.doubts_of(self.name)) and not partition.overdue:
            # News that is in doubt stays for the run that follows the repair.
            run.events += drop_arrivals(trigger, partition, self.name, lambda each: is_sound(each, doubted))
        elif (last := run.last_sequence) is None:
            run.events += take(trigger, partition, self.name)
        elif count := len(list(takewhile(lambda each: each.sequence <= last, partition.waiting[self.name]))):
            run.events += take(trigger, partition, self.name, count)

    def retract(self, trigger: TriggerState, own_asset: str, key: str | None, is_known: bool) -> dict[str, TakenBack]:
        def is_meant(arrival: Arrival) -> bool:
            return is_within(arrival.partition_key, key) and own_asset in ("", arrival.asset)

        touched = {}
        note_retracted(trigger, self._retraction(own_asset, key))
        for target in self.targets_of(trigger, key):
            if (partition := wake(trigger, target.key)) is None:
                continue
            waiting = {each.partition_key for each in partition.waiting.get(self.name, ()) if is_meant(each)}
            for each in sorted({key, *waiting}, key=lambda each: each or ""):
                self._note_retraction(trigger, partition, own_asset, each)
            if target.key == key and target.period and not self.operand.shifted:  # It is the rollup's whole period.
                target = target._replace(members=tuple(sorted(target.period.members)))
            elif not (is_known or waiting or _is_named_by(target, key)):
                continue
            for members in {target.members, *((each,) for each in target.members)} if self.operand.changed else ():
                set_version(trigger, partition, self._place(members), None)
            if taken := take_back(trigger, partition, self.name, target, is_meant):
                touched[target.key] = taken
        return touched

    def holds_key(self, trigger: TriggerState, key: str) -> bool:
        named = (target.key for target in self.targets_of(trigger, key) if _is_named_by(target, key))
        return any(trigger.find(each) or each in trigger.settled for each in named)

    def _note_retraction(self, trigger: TriggerState, partition: Partition, own_asset: str, key: str | None) -> None:
        """Its ids cannot be told from the others that were seen, so from now on they are digested with this time."""
        place = self._retraction(own_asset, key)
        set_version(trigger, partition, place, max(trigger.context.now, (partition.versions or {}).get(place, 0) + 1))

    def _retracted_at(self, partition: Partition, own_asset: str, key: str | None) -> int:
        versions = partition.versions or {}
        outer = [partition.key] if key != partition.key and is_within(key, partition.key) else []
        return max(
            versions.get(self._retraction(asset, each), 0) for asset in {"", own_asset} for each in (key, *outer)
        )

    def is_retracted(self, trigger: TriggerState, partition: Partition | None, event: RoutedEvent) -> bool:
        own_asset, key = "" if event["asset"] in trigger.inputs else event["asset"], event["partition_key"]
        if partition:
            return self._retracted_at(partition, own_asset, key) >= event["arrived_at"]
        return any(
            retracted_at(trigger, self._retraction(each, key)) >= event["arrived_at"] for each in {"", own_asset}
        )

    def note_expired(self, trigger: TriggerState, partition: Partition, arrival: Arrival) -> None:
        """No run has had its value, so the next event with that value is not "unchanged"."""
        later = partition.waiting.get(self.name, ())
        if self.operand.changed and not any(each.members == arrival.members for each in later):
            set_version(trigger, partition, self._place(arrival.members), None)

    def deadline_from(self, trigger: TriggerState, partition: Partition) -> int | None:
        # Data that comes early for a tick is not late. A correction has no tick to wait for.
        return None if trigger.plan.schedule and not partition.revision else partition.waiting[self.name][0].at

    def describe(self, arrival: Arrival) -> str:
        return f"{f'The event {arrival.id}' if arrival.id else counted(arrival.count, 'event')} of {self.name}"

    def digest(self, id: str, own_asset: str, key: str | None) -> bytes:
        text = f"{self._first_name}\0{own_asset}\0{id}" if own_asset else f"{self._first_name}\0{id}"
        return digest_of(f"{text}\0\0{key}" if key else text)

    def _retraction(self, own_asset: str, key: str | None) -> int:
        return number_of("retracted", self._first_name, own_asset, key)

    def _place(self, members: tuple[int, ...]) -> int:
        return number_of(self._first_name, members)

    def _version(self, event: AnyEvent, own_asset: str) -> int | None:
        field = self.operand.changed
        value = MISSING if field is None else find_field(parsed(event["extra"]), field)
        return None if value is MISSING else number_of(own_asset, event["partition_key"], field, value)

    def _count(self, trigger: TriggerState, event: AnyEvent, targets: Sequence[Target]) -> int:
        """Returns how many partitions it counted in. This is the hot path, so it makes no calls for what is rare."""
        context, name, key, extra = trigger.context, self.name, event["partition_key"], event["extra"]
        now, own_asset = context.now, own_asset_of(event) if "own_asset" in event else ""
        context.journal.weight += len(targets) * (1 + len(extra) // BYTES_A_WEIGHT)
        # Equal values share one object: a shard may hold millions.
        id, time, source = event["id"], now if event["time"] == now else event["time"], event["source"]
        key, extra = key and _shared(key), NO_EXTRA if extra == NO_EXTRA else extra
        usual_digest, count = self.digest(id, own_asset, key), 0
        shares, shared = len(targets) > 1 and len(extra) <= _LONGEST_SHARED_EXTRA, None
        for target in targets:
            partition = (
                trigger.waiting.get(target.key)
                or trigger.idle.get(target.key)
                or (trigger.settled.blocks and wake(trigger, target.key))
                or Partition(target.key)
            )
            known_as, digest = id, usual_digest
            if partition.versions and (salt := self._retracted_at(partition, own_asset, key)):
                known_as = f"{id}\0{salt}"
                digest = self.digest(known_as, own_asset, key)
            if digest in partition.ids or (
                (partition.earlier_ids and digest in partition.earlier_ids)
                or (partition.seen and self.digest(known_as, own_asset, None) in partition.seen)
            ):
                self._ignore(trigger, event, "duplicate", "an event with this id was counted already")
            elif (partition.revision or partition.history) and is_closed(trigger, partition):
                touch(trigger, partition)  # Or steady repeats would outlast `retention`, and fire it again.
                self._ignore(trigger, event, "already_fired", f"{target.key} has fired, and on_repeat is ignore")
            elif not partition.waiting and (refusal := no_room(trigger, target.key)):
                self._reject(trigger, event, target.key, refusal)
            elif self._is_usual or self._admits(trigger, event, own_asset, partition, target):
                context.sequence += 1
                kind = MatchedArrival if own_asset else Arrival
                arrival = kind(context.sequence, name, now, id, time, key, source, extra, now)
                if type(arrival) is MatchedArrival:
                    arrival.asset = own_asset
                if shares:
                    is_full = shared and arrival.sequence - shared.sequence >= _MOST_SHARING
                    if shared is None or is_full or shared.members != target.members:
                        shared = SharedArrival(arrival.sequence, target.members)
                    arrival.shared = shared
                is_new, count = not (partition.waiting or partition.revision), count + 1
                if trigger.ignored.streaks:
                    trigger.ignored.streaks.pop(name, None)
                is_short = arrive(trigger, partition, arrival, target, digest)
                if partition.history or trigger.complete_inputs or trigger.forgotten is not None or self._is_chain:
                    _follow_with_past(trigger, partition, arrival, is_new)
                elif is_short:
                    context.journal.weight -= 1  # That was little work, and the arrival has a weight of its own.
                else:
                    settle(trigger, partition, at_once=True)
        if count:
            context.journal.outcomes[trigger.name, "counted"] += count
        return count

    def _admits(
        self, trigger: TriggerState, event: AnyEvent, own_asset: str, partition: Partition, target: Target
    ) -> bool:
        if trigger.plan.max_events and sum(map(len, partition.waiting.values())) >= limits.UNBATCHED_EVENTS:
            why = f"{limits.UNBATCHED_EVENTS:,} events are waiting for runs already; raise max_events, or lift the hold"
            self._reject(trigger, event, target.key, why)
            return False
        if self.operand.changed:
            place, version = self._place(target.members), self._version(event, own_asset)
            if version is not None and version == (partition.versions or {}).get(place):
                touch(trigger, partition)  # As for a repeat
                self._ignore(trigger, event, "unchanged", f"its {self.operand.changed} is that of the event before")
                return False
            set_version(trigger, partition, place, version)
        return True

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
        digest = event_digest(self.operand, own_asset_of(event), event)
        trigger.ignored.verdicts = with_verdict(trigger.ignored.verdicts, reason, digest)
        note_ignored(trigger, self.name, reason, detail)
        trigger.context.journal.outcomes[trigger.name, reason] += 1
        trigger.changed()
