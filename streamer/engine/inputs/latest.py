"""`latest`: an input whose newest event meets it for every partition, and is never consumed."""

from __future__ import annotations

from typing import cast

from streamer import times
from streamer.definitions.plan import Operand
from streamer.engine.inputs import used_marks
from streamer.engine.inputs.events import EventInput, doubt_from, parsed
from streamer.engine.partition.knowledge import with_doubt
from streamer.engine.retracted_keys import note_retracted
from streamer.engine.seen_ids import CHUNK_BYTES
from streamer.engine.state import MatchedArrival, Partition
from streamer.engine.sweeps import start_settling
from streamer.engine.trigger import Draft, Standing, TakenBack, TriggerState
from streamer.messages import keys
from streamer.messages.records import AnyEvent, Fact, MatchedEvent, own_asset_of
from streamer.messages.stored import LatestEvent, UsedMark

_SEEN_BYTES = CHUNK_BYTES  # A repeat of an older event starts no run, so one chunk will do.
_NOTHING = LatestEvent(order=0, event=None, seen=b"", version=None, doubts=(), marks=())


def kept(trigger: TriggerState, operand: str) -> LatestEvent:
    return trigger.shelf(keys.LATEST).get(operand, _NOTHING)


def _meets(latest: LatestEvent) -> bool:
    return latest["event"] is not None and not latest["doubts"]


def _with_event(trigger: TriggerState, latest: LatestEvent, event: MatchedEvent | None) -> LatestEvent:
    return {**latest, "event": event, "marks": used_marks.replaced_by(trigger, latest["marks"], event)}


def _event_of(fact: Fact) -> MatchedEvent:
    body = {name: fact.get(name) for name in MatchedEvent.__annotations__}
    return cast(MatchedEvent, body | {"arrived_at": fact["at"], "id": fact["id"] if fact["kind"] == "event" else ""})


class LatestInput(EventInput):
    __slots__ = ()

    @staticmethod
    def fits(operand: Operand) -> bool:
        return operand.latest

    def accept(self, trigger: TriggerState, event: AnyEvent) -> None:
        where, before, own_asset = self.operand.where, kept(trigger, self.name), own_asset_of(event)
        digest, version = self.digest(event["id"], own_asset, event["partition_key"]), self._version(event, own_asset)
        trigger.context.journal.weight += 1
        if where is not None and (failure := where.failure(parsed(event["extra"]))):
            self._ignore(trigger, event, "filtered", failure)
        elif digest in before["seen"]:
            self._ignore(trigger, event, "duplicate", "an event with this id was counted already")
        elif version is not None and version == before["version"]:
            self._ignore(trigger, event, "unchanged", f"its {self.operand.changed} is that of the event before")
        else:
            body: MatchedEvent = {**event, "arrived_at": trigger.context.now, "own_asset": own_asset}
            order, seen = trigger.context.next_number(), (before["seen"] + digest)[-_SEEN_BYTES:]
            trigger.context.journal.outcomes[trigger.name, "counted"] += 1
            trigger.ignored.streaks.pop(self.name, None)
            after = _with_event(trigger, before, body)
            self._keep(trigger, {**after, "order": order, "seen": seen, "version": version, "doubts": ()})

    def take_fact(self, trigger: TriggerState, fact: Fact) -> None:
        before, kind = kept(trigger, self.name), fact["kind"]
        newest = before["event"]["arrived_at"] if before["event"] else 0
        if kind == "skip" or not self._heeds(trigger, fact):  # A skip does not say that there is any data.
            return
        if kind == "lift":
            lifted = doubt_from(fact)["id"]
            if len(doubts := [each for each in before["doubts"] if each["id"] != lifted]) < len(before["doubts"]):
                self._keep(trigger, {**before, "doubts": doubts})
        elif kind == "doubt":
            if fact["at"] >= newest:  # History comes by key, and an event of any key ends the doubts before it.
                self._keep(trigger, {**before, "doubts": with_doubt(before["doubts"], doubt_from(fact))})
        else:
            is_later = not fact["recall"]
            after: LatestEvent = {
                **before,
                "doubts": [each for each in before["doubts"] if not is_later and each["at"] >= fact["at"]],
            }
            # A mark has no event for a run to list, so it takes the place of none.
            is_listed = bool(before["event"] and before["event"]["id"])
            if (fact["at"] >= newest or not is_listed) if kind == "event" else not is_listed and fact["at"] >= newest:
                after = {**_with_event(trigger, after, _event_of(fact)), "order": trigger.context.next_number()}
            self._keep(trigger, after)

    def _keep(self, trigger: TriggerState, latest: LatestEvent) -> None:
        was_met = _meets(kept(trigger, self.name))
        trigger.shelve(keys.LATEST, self.name, latest)
        if _meets(latest) != was_met:
            start_settling(trigger)

    def is_met(self, trigger: TriggerState, partition: Partition) -> bool:
        return _meets(kept(trigger, self.name))

    def is_skipped(self, trigger: TriggerState, partition: Partition) -> bool:
        return True

    def standing(self, trigger: TriggerState, partition: Partition) -> Standing:
        event = kept(trigger, self.name)["event"]
        return Standing(event["arrived_at"] if event else None)

    def consume(self, trigger: TriggerState, partition: Partition, run: Draft) -> None:
        latest = kept(trigger, self.name)
        if (event := latest["event"]) and event["id"]:
            body = (event["id"], event["time"], event["partition_key"], event["source"], event["extra"])
            arrival = MatchedArrival(latest["order"], self.name, event["arrived_at"], *body, event["arrived_at"])
            arrival.asset = event["own_asset"]
            run.events.append(arrival)

    def retract(self, trigger: TriggerState, own_asset: str, key: str | None, is_known: bool) -> dict[str, TakenBack]:
        latest = kept(trigger, self.name)
        note_retracted(trigger, self._retraction(own_asset, key))
        is_newest = latest["event"] is not None and used_marks.is_meant(latest["event"], own_asset, key)
        if is_newest:
            latest = _with_event(trigger, {**_NOTHING, "doubts": latest["doubts"], "marks": latest["marks"]}, None)
        meant = [each for each in latest["marks"] if used_marks.is_meant(each, own_asset, key)]
        if not (is_newest or meant):
            return {}
        marks: list[UsedMark] = [{**each, "is_retracted": True} if each in meant else each for each in latest["marks"]]
        self._keep(trigger, {**latest, "marks": marks})
        return {"": TakenBack([], was_used=False, runs_on_marks=[used_marks.runs_of(trigger, each) for each in meant])}


def runs_on_retracted_marks(trigger: TriggerState) -> dict[str, set[range]]:
    """Their numbers, for each `latest` operand."""
    return {
        name: {used_marks.runs_of(trigger, each) for each in latest["marks"] if each["is_retracted"]}
        for name, latest in trigger.shelf(keys.LATEST).items()
    }


def _expiries(trigger: TriggerState) -> list[tuple[int, str]]:
    return [
        (event["arrived_at"] + lifetime, name)
        for name, latest in trigger.shelf(keys.LATEST).items()
        if (event := latest["event"]) and (lifetime := trigger.plan.operands[name].expire_after)
    ]


def expiry_due(trigger: TriggerState) -> int | None:
    return min(_expiries(trigger), default=(None, ""))[0] if keys.LATEST in trigger.shelves else None


def expire_latest(trigger: TriggerState) -> None:
    _, name = min(_expiries(trigger))
    latest, lifetime = kept(trigger, name), times.format_duration(trigger.plan.operands[name].expire_after or 0)
    assert latest["event"] is not None
    what = f"event of {name}, {id}," if (id := latest["event"]["id"]) else f"mark of {name}"
    message = f"The latest {what} is {lifetime} old: runs now wait for a new one"
    trigger.notify("expired", None, message, [name])
    # Its version goes too, or data that had not changed could never be declared fresh again.
    trigger.shelve(keys.LATEST, name, {**_with_event(trigger, latest, None), "version": None})
    start_settling(trigger)
