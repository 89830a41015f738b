"""Planning the commands that mark, skip or retract an asset's keys. The client and `simulate` send the same ones."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from streamer import limits
from streamer.definitions.time_keys import is_within, key_range
from streamer.definitions.values import did_you_mean, shown
from streamer.engine.catalogue import Catalogue
from streamer.engine.ledger.entries import Entries, Entry, ReadEntries
from streamer.engine.lineage import Lineage
from streamer.engine.mapping import keys_a_step, targets_for
from streamer.engine.state import UNPARTITIONED
from streamer.errors import InputError, NotFound
from streamer.messages.control import NO_TRIGGER
from streamer.messages.formats import RUN
from streamer.messages.outputs import keys_of
from streamer.messages.records import RunRecord

Arguments = dict[str, Any]
"""Those of `new_command`."""
UnfinishedRuns = Callable[[str], Iterable[RunRecord]]
"""Gives a trigger's unfinished runs."""

_RUNS_BYTES = limits.RERUN_BYTES // 2  # The command's keys share its record.


def declared_asset(catalogue: Catalogue, asset: str) -> str:
    """Its canonical name. One that a `match` stands for need not be declared itself."""
    name = catalogue.listed_as(asset)
    if name not in catalogue.assets and not catalogue.patterns_of(name):
        raise NotFound(f"No asset is called {shown(asset)}{did_you_mean(asset, catalogue.canonical) or '.'}")
    return name


def completed_asset(catalogue: Catalogue, asset: str) -> str:
    """The canonical name of one that is to be said to be complete."""
    if (name := declared_asset(catalogue, asset)) not in catalogue.assets:
        patterns = " and ".join(catalogue.patterns_of(name))
        raise InputError(f"{name} is not declared itself. Say how far all of {patterns} is complete, by that name.")
    return name


def selected_keys(keys: Sequence[str], first: str | None, last: str | None) -> Iterable[str]:
    """Listed keys, a range, or with neither the empty key, which stands for none."""
    if (first is None) != (last is None):
        raise InputError("A range needs both its first and its last partition.")
    if first is not None and last is not None:
        if keys:
            raise InputError("Give either a range or a list of partitions, not both.")
        return key_range(first, last)
    return dict.fromkeys(keys or [""])


def marking_commands(action: str, asset: str, keys: Iterable[str]) -> Iterator[Arguments]:
    """`action` is mark or skip."""
    remaining, shared = iter(keys), {"action": action, "trigger": NO_TRIGGER, "asset": asset}
    while some := list(islice(remaining, limits.BACKFILL_KEYS)):
        if len(some) == limits.BACKFILL_KEYS:
            shared.setdefault("target", uuid.uuid4().hex)  # Readers tell by it that the commands are one request.
        yield {**shared, "partition_keys": list(filter(None, some))}


def skippable(keys: Iterable[str], entries: Entries) -> list[str]:
    """A key that is present stays so, also for a reader that has not heard of it."""
    return [key for key in keys if key not in entries or entries[key].data != "present"]


def retracted_keys(
    catalogue: Catalogue, read: ReadEntries, asset: str, key: str | None, downstream: bool
) -> dict[str, list[str]]:
    """By asset, those that the ledger has of what is to be taken back. The first asset is the one that was named."""
    lineage, name = Lineage(catalogue), declared_asset(catalogue, asset)
    patterns = [] if name in catalogue.assets else catalogue.patterns_of(name)
    readers = {reader for reader, _ in lineage.readers_of(name)} if downstream else set()
    below = {*readers, *(each for reader in readers for each in lineage.readers_below(reader))}
    ledger = read({name, *patterns, *(made for each in below for made in catalogue.made_by(catalogue.triggers[each]))})
    entries = {key: entry for each in patterns for key, entry in ledger[each].items() if _own_asset(entry) == name}
    entries = _standing(entries or ledger[name])
    found = {name: {each: entry for each, entry in entries.items() if is_within(each or None, key)}}
    pending = [(name, dict(found[name]))] if downstream else []
    while pending:
        source, taken = pending.pop()
        for made, built in _built_from(catalogue, lineage, ledger, source, taken):
            if new := {each: entry for each, entry in built.items() if each not in found.get(made, ())}:
                found.setdefault(made, {}).update(new)
                pending.append((made, new))
    return {each: sorted(keys) for each, keys in found.items()}


def _own_asset(entry: Entry) -> str:
    if entry.event > entry.mark:
        return entry.event.event["own_asset"]
    return entry.mark.fact["own_asset"] if entry.mark.value else ""


def _standing(entries: Entries) -> Entries:
    return {key: entry for key, entry in entries.items() if entry.data in ("present", "skipped")}


def _built_from(
    catalogue: Catalogue, lineage: Lineage, ledger: Mapping[str, Entries], source: str, taken: Entries
) -> Iterator[tuple[str, Entries]]:
    for reader, name in lineage.readers_of(source) if taken else ():
        plan = lineage.plan(reader)
        is_keyed = plan.partitioned and not (plan.operands[name].latest or plan.operands[name].key_from)
        keys = {target.key for key in taken for target in targets_for(plan, name, key or None)} if is_keyed else ()
        for made in catalogue.made_by(catalogue.triggers[reader]):
            if is_keyed:
                yield made, _standing({key: ledger[made][key] for key in keys if key in ledger[made]})
                continue
            # Where keys do not tell, whatever was published after the data came may have been built from it.
            since = min(max(entry.event, entry.mark, entry.skip).at for entry in taken.values())
            yield made, _standing({key: entry for key, entry in ledger[made].items() if entry.event.at >= since})


def retraction_commands(
    catalogue: Catalogue, retracted: Mapping[str, Sequence[str]], key: str | None, unfinished: UnfinishedRuns
) -> list[Arguments]:
    """For each reader of each asset. `retracted` is what `retracted_keys` gave for this key."""
    lineage, commands = Lineage(catalogue), []
    taken = {asset: set(keys) for asset, keys in retracted.items()}
    for position, (asset, known) in enumerate(retracted.items()):
        readers: dict[str, list[str]] = {}
        for trigger, operand in lineage.readers_of(asset):
            readers.setdefault(trigger, []).append(operand)
        for trigger, operands in readers.items() or [(NO_TRIGGER, [])]:
            size = min(
                (keys_a_step(lineage.plan(trigger).operands[each]) for each in operands), default=limits.BACKFILL_KEYS
            )
            runs = list(unfinished(trigger)) if operands else []
            runs = [_less(run, {each: keys for each, keys in taken.items() if each != asset}) for run in runs]
            for asked, some in _pieces(known, size, key, is_named=position == 0):
                partitions = _partitions(lineage, trigger, operands, [asked, *some]) if operands else set()
                commands.append(
                    {
                        "action": "retract",
                        "trigger": trigger,
                        "asset": asset,
                        "operands": operands,
                        "partition_key": asked,
                        "partition_keys": some,
                        "total": len(some) + (asked is None and "" in known),
                        "runs": _concerned(runs, [asked, *some], partitions),
                    }
                )
    return commands


def _less(run: RunRecord, taken: Mapping[str, set[str]]) -> RunRecord:
    """Leave out the events that another command takes back, or cancelling the run would make them news again."""
    events = [each for each in run["events"] if (each["partition_key"] or "") not in taken.get(each["asset"], ())]
    return run | {"events": events, "event_count": run["event_count"] - len(run["events"]) + len(events)}


def _pieces(known: Sequence[str], size: int, key: str | None, is_named: bool) -> Iterator[tuple[str | None, list[str]]]:
    keyed = list(filter(None, known))
    if "" in known or (is_named and not keyed):
        yield (key if is_named else None), []
    for start in range(0, len(keyed), size):
        # The key that was named goes with the last piece, or it would take back at once what the others are for.
        is_last = start + size >= len(keyed)
        yield (key if is_named and is_last else keyed[start]), keyed[start : start + size]


def _partitions(lineage: Lineage, trigger: str, operands: Iterable[str], keys: Sequence[str | None]) -> set[str]:
    plan = lineage.plan(trigger)
    return {target.key for name in operands for key in keys for target in targets_for(plan, name, key)}


def _concerned(runs: Iterable[RunRecord], keys: Sequence[str | None], partitions: set[str]) -> list[bytes]:
    """Encoded, and as many as fit. Those that list such a key go first: a trigger may have no other way to tell."""
    exact, listing, others = set(keys), [], []
    for run in runs:
        listed = {event["partition_key"] for event in run["events"]}
        if not exact.isdisjoint(listed) or any(is_within(key, keys[0]) for key in listed):
            listing.append(run)
        elif UNPARTITIONED in partitions or not partitions.isdisjoint(keys_of(run)):
            others.append(run)
    encoded, room = [], _RUNS_BYTES
    for each in map(RUN.encode, listing + others):
        if len(each) <= room:
            encoded.append(each)
            room -= len(each)
    return encoded
