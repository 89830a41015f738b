"""A trigger takes back what an asset said for some keys."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from streamer.definitions.time_keys import finer_keys, is_within
from streamer.engine.giving_back import give_back, give_history_back, operands_of, relies_on
from streamer.engine.history import unfinished_runs
from streamer.engine.inputs.events import history_digest
from streamer.engine.partition.knowledge import unskip
from streamer.engine.partition.transitions import settle
from streamer.engine.partition.waking import history_of
from streamer.engine.reports import cancel_run
from streamer.engine.retracted_keys import note_retracted
from streamer.engine.state import UNPARTITIONED
from streamer.engine.trigger import Asker, TriggerState
from streamer.messages.formats import RUN
from streamer.messages.records import Instruction, RoutedEvent
from streamer.wording import counted


def retract(trigger: TriggerState, command: Instruction) -> None:
    """`partition_key` is what was asked for. `partition_keys` are the `total` keys in it that the ledger has."""
    asset, asked = command["asset"] or "", command["partition_key"]
    operands = [name for name in command["operands"] if name in trigger.sources]
    keys = dict.fromkeys([asked], False) | dict.fromkeys(command["partition_keys"], True)
    finer = [key for key in finer_keys(asked) if key not in keys]
    dropped: Counter[str] = Counter()
    used: set[int] = set()
    unkeyed: defaultdict[str, set[range]] = defaultdict(set)
    in_use = _possibly_used(trigger)
    spoilt: set[str] = set()
    for name in operands:
        own_asset = "" if trigger.sources[name] == asset else asset
        # The ledger lacks keys that are not remembered, and those that Kafka no longer held at an upgrade.
        unlisted = [key for key in finer if trigger.inputs[name].holds_key(trigger, key)]
        for key, is_known in (keys | dict.fromkeys(unlisted, False)).items():
            for touched, taken in trigger.inputs[name].retract(trigger, own_asset, key, is_known).items():
                dropped[touched] += sum(each.count for each in taken.dropped)
                partition = trigger.find(touched)
                spoilt.update([touched] * taken.was_used)
                unkeyed[name].update(taken.runs_on_marks)
                if taken.was_used and name in in_use:
                    unkeyed[name].add(range(1, trigger.runs.count + 1))
                    if not taken.dropped:  # Otherwise it is later news that is meant, and earlier runs may be rerun.
                        note_retracted(trigger, history_digest(trigger, name))
                if touched and taken.was_used and partition and partition.history:
                    used.update(unfinished_runs(partition.history))
    what = Asker.of(command).said(f"{asset}{f' [{asked}]' if asked else ''} was retracted")
    for touched, events in dropped.items():
        lost = f"{counted(events, 'event')} dropped" if events else "what was used of it no longer counts"
        trigger.notify("retracted", touched, f"{what}; {lost}", operands)
        if partition := trigger.find(touched):
            if touched in spoilt or not partition.has_run:  # Otherwise only later news is gone, and its run stands.
                history_of(trigger, touched)[1].retracted = True
            unskip(trigger, partition)
            settle(trigger, partition)
    cancelled = _cancel_runs(trigger, command, operands, used, unkeyed, what)
    effect = f"{counted(len(dropped), 'partition')}, dropping {counted(dropped.total(), 'event')}"
    effect += f" and cancelling {counted(cancelled, 'run')}" if cancelled else ""
    is_done = bool(dropped or cancelled or command["total"])
    message = f"Retracted from {trigger.name}: {effect if dropped or cancelled else 'it had nothing'}."
    trigger.acknowledge(command["id"], message, done=is_done)


def _possibly_used(trigger: TriggerState) -> Collection[str]:
    """The operands whose history an unpartitioned trigger's runs may have used. Under `rearm` that is on record."""
    if trigger.plan.partitioned or (partition := trigger.find(UNPARTITIONED)) is None:
        return ()
    return trigger.sources if trigger.remembers else partition.consumed


def _cancel_runs(
    trigger: TriggerState,
    command: Instruction,
    operands: Sequence[str],
    used: set[int],
    unkeyed: Mapping[str, set[range]],
    why: str,
) -> int:
    """A shard does not keep what its runs have consumed, so the command brings the runs that may be concerned.

    No partition's key tells which runs used the `unkeyed` operands. Each comes with the numbers of those that may have.
    """

    def is_meant(event: RoutedEvent) -> bool:
        sources = {trigger.sources[name] for name in operands_of(trigger, event) if name in operands}
        is_of_asset = event["asset"] == command["asset"] or command["asset"] in sources
        key = event["partition_key"]
        return is_of_asset and (is_within(key, command["partition_key"]) or key in command["partition_keys"])

    runs = {trigger.number_of(run["run_id"]): run for run in map(RUN.decode, command["runs"])}
    listing = {number for number, run in runs.items() if any(map(is_meant, run["events"]))}
    listing |= {number for number, run in runs.items() if relies_on(trigger, run, unkeyed)}
    numbers = sorted(number for number in used | listing if number in trigger.runs.unfinished and number is not None)
    partitions = {number: sorted(trigger.runs.unfinished[number]) for number in numbers}
    # Latest first, so that each one that never started gives its partition back the status from before it.
    for number in reversed(numbers):
        cancel_run(trigger, number, why)
    for number in numbers:
        run = runs.get(number)
        for key in partitions[number]:
            give_back(trigger, key, run, [each for each in run["events"] if not is_meant(each)] if run else [])
            if run:
                give_history_back(trigger, key, run, operands)
    return len(numbers)
