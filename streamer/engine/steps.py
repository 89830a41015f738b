"""A shard's triggers, and each kind of step that one can take: an event, a fact, an instruction or a timer."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from hashlib import blake2b
from typing import cast

from streamer.definitions.building import build_plan
from streamer.definitions.plan import Plan
from streamer.engine.alarms import index_trigger, ring_partition, ring_trigger
from streamer.engine.completeness import follow_completeness
from streamer.engine.defining import assemble, redefine
from streamer.engine.faults import SET_ASIDE, Fault, note_failure
from streamer.engine.inputs.ticks import start_ticking
from streamer.engine.journal import BYTES_A_WEIGHT, Failure
from streamer.engine.links import converse, free_tickets, rebuild_links
from streamer.engine.operand_changes import operand_changes
from streamer.engine.outputs import OutputListener
from streamer.engine.recalling import start_recall, take_recalled
from streamer.engine.sla import follow_sla
from streamer.engine.state import Partition
from streamer.engine.steering import obey
from streamer.engine.timers import PARTITION_PHASES, Timer, Timers
from streamer.engine.trigger import Context, Listener, TriggerState
from streamer.messages.control import ACTIONS, NO_TRIGGER, new_note
from streamer.messages.records import AnyEvent, Fact, Instruction, RoutedDefinition

_MADE = "\0"
"""Sets what a trigger makes apart from its operands. No name has this character."""

Listeners = Mapping[tuple[str, str], tuple[TriggerState, Listener]]


class Steps:
    """A step's `number` is that of its input. With the trigger's id, it names the step in a `Fault`."""

    def __init__(self, skipped: Mapping[Hashable, str]) -> None:
        self.context = Context(Timers(self.is_current))
        self.triggers: dict[str, TriggerState] = {}
        self._skipped = skipped
        self._listeners: dict[str, dict[tuple[str, str], tuple[TriggerState, Listener]]] = {}
        self._unsorted: set[str] = set()

    def adopt(self, trigger: TriggerState) -> None:
        assemble(trigger)
        self.triggers[trigger.id] = trigger
        for name, asset in _heard_by(trigger):
            listener = trigger.inputs.get(name) or OutputListener(name.removeprefix(_MADE))
            self._listeners.setdefault(asset, {})[trigger.id, name] = (trigger, listener)
            self._unsorted.add(asset)

    def _disown(self, trigger: TriggerState) -> None:
        del self.triggers[trigger.id]
        for name, asset in _heard_by(trigger):
            del self._listeners[asset][trigger.id, name]
            if not self._listeners[asset]:
                del self._listeners[asset]
        self.context.journal.definitions.add(trigger.id)

    def assets_of(self, id: str) -> list[str]:
        """Those that a trigger hears of. It may have been removed."""
        return [asset for _, asset in _heard_by(self.triggers[id])] if id in self.triggers else []

    def listeners_of(self, asset: str) -> Listeners | None:
        if asset in self._unsorted:  # A restored shard must visit them in the same order.
            self._unsorted.remove(asset)
            if asset in self._listeners:
                self._listeners[asset] = dict(sorted(self._listeners[asset].items(), key=lambda each: each[0]))
        return self._listeners.get(asset)

    def tell_trigger(self, id: str, event: AnyEvent | Fact, number: int) -> None:
        """All of one trigger's listeners for the asset."""
        asset = event["asset"]
        for name, heard in sorted(_heard_by(self.triggers[id])) if id in self.triggers else ():
            if heard == asset:
                self.tell(*self._listeners[asset][id, name], event, number)

    def tell(self, trigger: TriggerState, listener: Listener, event: AnyEvent | Fact, number: int) -> None:
        if trigger.faults.set_aside:
            if "kind" not in event and not isinstance(listener, OutputListener):
                journal = self.context.journal
                journal.failures.append(Failure(trigger.name, event, f"The trigger is set aside: {SET_ASIDE}."))
                journal.weight += 1 + len(event["extra"]) // BYTES_A_WEIGHT
                return
            if trigger.sweep:  # Its partitions may not fit its plan.
                return
        if self._skipped and self._skip((number, trigger.id), trigger.id, event):
            return
        try:
            if "kind" in event:
                listener.take_fact(trigger, cast(Fact, event))
            else:
                listener.accept(trigger, event)
            if trigger.is_linked:
                converse(trigger)
            index_trigger(trigger)
        except Exception as error:
            raise Fault((number, trigger.id), error) from error

    def recall(self, fact: Fact, number: int) -> None:
        name = fact["trigger"]
        self.context.journal.weight += 1
        if name in self.triggers and not self.triggers[name].sweep and not self._skip((number, name), name, fact):
            try:
                take_recalled(trigger := self.triggers[name], fact)
                if trigger.is_linked:
                    converse(trigger)
                index_trigger(trigger)
            except Exception as error:
                raise Fault((number, name), error) from error

    def instruct(self, instruction: Instruction, number: int) -> None:
        name, action, journal = instruction["trigger"], instruction["action"], self.context.journal
        journal.weight += 1
        if self._skip((number, name), name, instruction):
            return
        try:
            if definition := instruction["definition"]:
                self._define(name, definition, instruction)
            elif name in self.triggers and action != "probe":
                obey(self.triggers[name], instruction)
            else:
                self._answer_for(name, instruction)
                return
            if self.triggers[name].is_linked:
                converse(self.triggers[name])
            index_trigger(self.triggers[name])
        except Exception as error:
            raise Fault((number, name), error) from error

    def _answer_for(self, name: str, instruction: Instruction) -> None:
        """What needs no trigger, or finds none."""
        id, action, journal = instruction["id"], instruction["action"], self.context.journal
        if action == "probe":  # All that this shard had to say before it is on its way.
            journal.notes.append(
                new_note("echo", name, id=id, target=instruction["target"], total=instruction["total"])
            )
        elif action == "grant":
            journal.notes.append(new_note("free", name, id=id))
        elif action == "answer":
            journal.receipts.append({"id": id, "done": True, "message": instruction["reason"] or "", "run_id": None})
        elif action == "retract" and name == NO_TRIGGER:
            is_known, asset = instruction["total"] > 0, instruction["asset"]
            message = f"Retracted from {asset}, which no trigger reads." if is_known else f"{asset} has no such key."
            journal.receipts.append({"id": id, "done": is_known, "message": message, "run_id": None})
        elif action in ACTIONS:
            journal.receipts.append(
                {"id": id, "done": False, "message": f"No trigger is called {name}.", "run_id": None}
            )

    def _define(self, name: str, definition: RoutedDefinition, instruction: Instruction) -> None:
        revision_id = instruction["id"]
        plan = build_plan(definition["name"] or name, definition["project"], definition["document"])
        if trigger := self.triggers.get(name):
            self._disown(trigger)
            changes = redefine(trigger, plan, definition, revision_id)
        else:
            incarnation = blake2b(f"{revision_id}/{name}".encode(), digest_size=5).hexdigest()
            trigger = new_trigger(self.context, name, plan, definition, incarnation)
            changes = operand_changes(None, plan, {})
            start_ticking(trigger)
            follow_sla(trigger)
        self.adopt(trigger)
        rebuild_links(trigger)
        follow_completeness(trigger, changes)
        operands = sorted(trigger.sources)
        start_recall(trigger, changes, [operands[place] for place in instruction["in_ledger"]])
        self.context.journal.definitions.add(name)
        trigger.changed()

    def ring(self, timer: Timer) -> None:
        _, phase, name, _ = timer
        trigger, owner = self.triggers[name], self._owner(timer)
        assert owner is not None
        owner.timer = None
        if trigger.faults.set_aside or (self._skipped and self._skip(timer, name, None, is_stuck=owner is trigger)):
            return
        try:
            was_due = (
                ring_partition(trigger, owner, phase) if isinstance(owner, Partition) else ring_trigger(trigger, phase)
            )
            if was_due and trigger.is_linked:
                converse(trigger)
            if trigger.removed:
                self._disown(trigger)
            else:
                index_trigger(trigger)
        except Exception as error:
            raise Fault(timer, error) from error

    def _skip(
        self, step: Hashable, name: str, item: AnyEvent | Instruction | Fact | None, is_stuck: bool = False
    ) -> bool:
        if (reason := self._skipped.get(step)) is None:
            return False
        self.context.journal.failures.append(
            Failure(
                self.triggers[name].name if name in self.triggers else name,
                None if item is None or "kind" in item else item,
                reason,
            )
        )
        if name in self.triggers:
            note_failure(self.triggers[name], reason, is_stuck)
            if self.triggers[name].faults.set_aside:
                free_tickets(self.triggers[name])
        return True

    def _owner(self, timer: Timer) -> TriggerState | Partition | None:
        trigger = self.triggers.get(timer[2])
        return trigger.find(timer[3]) if trigger and timer[1] in PARTITION_PHASES else trigger

    def is_current(self, timer: Timer) -> bool:
        owner = self._owner(timer)
        return owner is not None and owner.timer is timer


def new_trigger(
    context: Context, name: str, plan: Plan, definition: RoutedDefinition, incarnation: str
) -> TriggerState:
    trigger = TriggerState(context, name, plan.name, plan, definition["sources"], incarnation, definition["renames"])
    trigger.watched_for, trigger.lineage = definition["watched_for"], definition["lineage"]
    trigger.makes = definition["makes"]
    return trigger


def _heard_by(trigger: TriggerState) -> Iterator[tuple[str, str]]:
    """The name of each of its listeners, and that of the asset."""
    yield from trigger.sources.items()
    yield from ((_MADE + name, asset) for name, asset in trigger.makes.items())
