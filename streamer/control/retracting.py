"""Taking back what an asset said: from the ledger, from its readers, and from the runs that are using it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import cast

from streamer.control import consequences, failures
from streamer.control.answers import Outcome, Repair, outcome, repair
from streamer.control.catching_up import deadline_after, wait_for_workers
from streamer.control.requests import ChangeRequest, distinct, named
from streamer.definitions.mappers.base import some_of
from streamer.engine.asset_commands import declared_asset, retracted_keys, retraction_commands
from streamer.engine.lineage import Lineage
from streamer.engine.state import UNPARTITIONED
from streamer.engine.steering import obey
from streamer.kafka.applied import read_catalogue
from streamer.kafka.connection import Connection
from streamer.messages.control import NO_TRIGGER
from streamer.messages.records import CommandRecord, Instruction, RunRecord
from streamer.query import partition_queries
from streamer.query.ledger import backlog_warning, read_entries
from streamer.query.view import View
from streamer.wording import counted


def retract(request: ChangeRequest, asset: str, key: str | None, downstream: bool) -> Repair:
    distinct([] if key is None else [key], "the partition key")
    connection, catalogue = request.connection, read_catalogue(request.connection)
    asset, lineage = declared_asset(catalogue, asset), Lineage(catalogue)
    readers = {reader for reader, _ in lineage.readers_of(asset)}
    concerned = readers.union(*map(lineage.readers_below, readers)) if downstream else readers
    warnings = [wait_for_workers(connection, catalogue, deadline_after(request.wait), concerned)]
    with View(connection, partitions_of=concerned) as view:
        retracted = retracted_keys(view.catalogue, partial(read_entries, connection, view), asset, key, downstream)
    commands, pieces = [], Counter[tuple[str, str]]()
    for each in retraction_commands(view.catalogue, retracted, key, _UnfinishedRuns(connection, view)):
        pieces[each["asset"], each["trigger"]] += 1
        # By its place and not its keys, since those are no longer standing when the request is repeated.
        commands.append(request.command(subject=(each["asset"], pieces[each["asset"], each["trigger"]]), **each))
        source = "" if each["trigger"] == NO_TRIGGER else f" from {each['trigger']}"
        request.add(commands[-1], f"Would retract {_described(retracted, each['asset'], key)}{source}.")
    outcomes = request.send()
    if request.dry_run:
        is_known = bool(retracted[asset]) or any(_would_take_back(view, each) for each in commands)
    else:
        is_known = any(each["status"] != "refused" for each in outcomes)
    warnings.append(backlog_warning(view))
    if key is None and any(lineage.plan(each).partitioned for each in readers):
        warnings.append("Without --partition, only events that had no key are taken back.")
    if not is_known:
        why = f"Nothing to take back: neither the ledger nor any reader knows {named(asset, key)}"
        why += f", or it is retracted already. `streamer assets partitions {asset}` lists its keys."
        return repair([outcome("retract", None, "refused", why, asset=asset, partition_key=key)], warnings=warnings)
    wanted = {**retracted, asset: [key or "", *retracted[asset]]}
    used = consequences.runs_that_used(connection, view.catalogue, wanted)
    return repair(list(_summed_up(outcomes, retracted, key)), used, warnings)


def _described(retracted: Mapping[str, Sequence[str]], asset: str, key: str | None) -> str:
    keys = retracted[asset]
    if asset != next(iter(retracted)):
        return named(asset, some_of(filter(None, keys)))
    finer = [each for each in keys if each != (key or "")]
    return named(asset, key) + (f" and {counted(len(finer), 'key')} inside it" if finer else "")


def _summed_up(pieces: list[Outcome], retracted: Mapping[str, Sequence[str]], key: str | None) -> Iterator[Outcome]:
    """One for each asset and reader. It is no failure that a reader had nothing, since something else had."""
    by_reader: dict[tuple[str, str | None], list[Outcome]] = {}
    for piece in pieces:
        by_reader.setdefault((piece["asset"] or "", piece["trigger"]), []).append(piece)
    for (asset, _), own in by_reader.items():
        answer = own[-1]  # They are carried out in order, so it is queued if any is.
        if answer["status"] in ("done", "refused"):
            said = Counter(each["message"] for each in own)
            messages = (
                text if count == 1 else f"{text.rstrip('.')} ({count:,} times)." for text, count in said.items()
            )
            answer["status"], answer["message"] = "done", f"{_described(retracted, asset, key)}: {' '.join(messages)}"
        if len(retracted[asset]) > 1 and asset != next(iter(retracted)):
            answer["partition_key"] = None
        yield answer


def _would_take_back(view: View, command: CommandRecord) -> bool:
    """A reader may know of a key that the ledger does not, so the command is tried on a copy of it."""
    if (name := command["trigger"]) == NO_TRIGGER:
        return False
    state = view.trigger_state(name, view.stored[name].readiness)
    obey(state, cast(Instruction, {**command, "definition": None, "arrived_at": state.context.now}))
    return any(receipt["done"] for receipt in state.context.journal.receipts)


class _UnfinishedRuns:
    """A trigger keeps only their numbers, so they are read from the runs' topics."""

    def __init__(self, connection: Connection, view: View) -> None:
        self._connection, self._view = connection, view
        self._read: dict[str, RunRecord | None] = {}

    def __call__(self, trigger: str, keys: Collection[str] | None) -> list[RunRecord]:
        if keys is None:
            unfinished = partition_queries.with_status(self._view, trigger, ("pending", "started", "timed_out"))
            keys = {UNPARTITIONED, *(key for key, _ in unfinished)}
        state, sought = self._view.trigger_state(trigger, keys), {}
        for number, (key, *_) in state.runs.unfinished.items():
            history = partition.history if (partition := state.find(key)) else None
            # Of a run that has started, and is not its partition's latest, the time is not kept.
            fired_at = history.fired_at if history and history.run == number else state.runs.pending.get(number, 0)
            run_id = state.run_id(number)
            sought[run_id] = failures.FailedRun(run_id, trigger, key or None, fired_at, "pending", None)
        unread = sorted((each for id, each in sought.items() if id not in self._read), key=lambda each: each.fired_at)
        self._read |= dict.fromkeys(each.run_id for each in unread)
        self._read |= {run["run_id"]: run for run in failures.read_runs(self._connection, unread)}
        return [run for id in sought if (run := self._read[id])]
