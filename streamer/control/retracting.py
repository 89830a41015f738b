"""Planning a retraction, which takes data back from the ledger, its readers and the runs that are using it."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache, partial
from itertools import groupby
from operator import itemgetter

from streamer.control.answers import Affected, Outcome, Repair, outcome
from streamer.control.catching_up import deadline_after, wait_for_workers
from streamer.control.plans import ChangePlan, Step, planned
from streamer.control.rehearsal import refusals
from streamer.control.requests import ChangeRequest, distinct
from streamer.definitions.mappers.base import some_of
from streamer.definitions.time_keys import finer_keys
from streamer.engine.asset_commands import Arguments, declared_asset, retracted_keys, retraction_commands
from streamer.engine.catalogue import Catalogue
from streamer.engine.ledger.entries import Entries
from streamer.engine.lineage import Lineage
from streamer.engine.mapping import targets_for
from streamer.engine.state import UNPARTITIONED
from streamer.kafka.applied import read_catalogue
from streamer.messages.control import NO_TRIGGER
from streamer.messages.records import Receipt, RunRecord
from streamer.messages.statuses import UNFINISHED
from streamer.query import partition_queries
from streamer.query.ledger import backlog_warning, read_entries
from streamer.query.runs import RunIndex
from streamer.query.view import View
from streamer.wording import counted, named

_COMPARED_KEYS, _NEAR_KEYS = 500, 3


def plan_retract(request: ChangeRequest, asset: str, key: str | None, downstream: bool) -> ChangePlan:
    distinct([] if key is None else [key], "the partition key")
    connection, catalogue = request.connection, read_catalogue(request.connection)
    asset, lineage = declared_asset(catalogue, asset), Lineage(catalogue)
    readers = {reader for reader, _ in lineage.readers_of(asset)}
    concerned = readers.union(*map(lineage.readers_below, readers)) if downstream else readers
    behind = wait_for_workers(connection, catalogue, deadline_after(request.wait), concerned)
    with View(connection, partitions_of=concerned) as view:
        ledger: dict[str, Entries] = {}

        def read(assets: Collection[str]) -> Mapping[str, Entries]:
            ledger.update(read_entries(connection, view, assets))
            return ledger

        retracted = retracted_keys(view.catalogue, read, asset, key, downstream)
    with RunIndex(connection) as runs:
        unfinished = cache(partial(_unfinished_runs, runs, view))
        pieces = list(retraction_commands(view.catalogue, retracted, key, unfinished))
    steps = [_step(request, list(own), retracted, key) for _, own in groupby(pieces, itemgetter("asset", "trigger"))]
    if not retracted[asset] and not _any_reader_knows(view, steps, asset, key):
        for step in steps:
            step.expected |= {"status": "refused"}
            # A worker may know better only if it is behind, or has had this very request before.
            step.commands = step.commands if behind or request.id else []
    warnings = []
    if key is None and any(lineage.plan(each).partitioned for each in readers):
        warnings.append("Without --partition, only events that had no key are taken back.")
    why = _why_not(asset, key, ledger[asset]) if not retracted[asset] else f"{named(asset, key)} is retracted already."
    refusal = outcome("retract", None, "refused", why, asset=asset, partition_key=key)
    taken = {**retracted, asset: [key or "", *retracted[asset]]}
    staleness = [behind, backlog_warning(view)]
    return _Retraction(
        request, steps, warnings, staleness=staleness, catalogue=view.catalogue, taken=taken, refusal=refusal
    )


def _why_not(asset: str, key: str | None, entries: Entries) -> str:
    why = f"Nothing to take back: neither the ledger nor any reader knows {named(asset, key)}"
    if (entry := entries.get(key or "")) and entry.data == "retracted":
        return f"Nothing to take back: {named(asset, key)} is retracted already."
    known = sorted(each for each, entry in entries.items() if each and entry.data in ("present", "skipped"))
    place = bisect_left(known, key or "")
    # Comparing is slow, and a key that is meant is likely to be close in the alphabet, or recent.
    likely = {*known[max(0, place - _COMPARED_KEYS) : place + _COMPARED_KEYS], *known[-_COMPARED_KEYS:]}
    if near := get_close_matches(key or "", likely, _NEAR_KEYS):
        return f"{why}. The nearest keys are {', '.join(near)}."
    return f"{why}. Its keys look like {known[-1]}." if known else f"{why}, or it is retracted already."


@dataclass(kw_only=True)
class _Retraction(ChangePlan):
    catalogue: Catalogue = field(compare=False)
    taken: Mapping[str, Sequence[str]]
    refusal: Outcome

    def _answer(self, outcomes: list[Outcome], affected: Iterable[Affected]) -> Repair:
        if all(each["status"] == "refused" for each in outcomes):
            return super()._answer([self.refusal], ())
        # It is no failure that one reader has nothing, since another has something.
        outcomes = [each | {"status": "done"} if each["status"] == "refused" else each for each in outcomes]
        # Runs may use the data until the commands arrive, so the list is made last.
        with RunIndex(self.request.connection) as runs:
            return super()._answer(outcomes, runs.that_used(self.catalogue, self.taken))


@dataclass(kw_only=True)
class _ReaderStep(Step):
    """Takes one asset's keys back from one reader."""

    subject: str

    def summary(self, receipts: Sequence[Receipt]) -> Receipt:
        said = Counter(each["message"] for each in receipts)
        messages = (text if count == 1 else f"{text.rstrip('.')} ({count:,} times)." for text, count in said.items())
        is_done = any(each["done"] for each in receipts)
        return receipts[-1] | {"done": is_done, "message": f"{self.subject}: {' '.join(messages)}"}


def _step(
    request: ChangeRequest, pieces: list[Arguments], retracted: Mapping[str, Sequence[str]], key: str | None
) -> Step:
    asset, reader = pieces[0]["asset"], pieces[0]["trigger"]
    # A command's id goes by its place and not its keys, since those are gone when the request is repeated.
    commands = [request.command(subject=(asset, place), **each) for place, each in enumerate(pieces, start=1)]
    keys, only_key = retracted[asset], commands[-1]["partition_key"]
    if asset == next(iter(retracted)):
        finer = [each for each in keys if each != (key or "")]
        subject = named(asset, key) + (f" and {counted(len(finer), 'key')} inside it" if finer else "")
    else:
        subject, only_key = named(asset, some_of(filter(None, keys))), None if len(keys) > 1 else only_key
    would = f"Would retract {subject}{'' if reader == NO_TRIGGER else f' from {reader}'}."
    return _ReaderStep(planned(commands[-1], would, partition_key=only_key), commands, subject=subject)


def _any_reader_knows(view: View, steps: Sequence[Step], asset: str, key: str | None) -> bool:
    """A reader may know of a key that the ledger does not."""
    lineage, partitions = Lineage(view.catalogue), defaultdict[str, list[str]](list)
    for reader, operand in lineage.readers_of(asset):
        for each in (key, *finer_keys(key)):
            partitions[reader] += (target.key for target in targets_for(lineage.plan(reader), operand, each))
    of_readers = [step for step in steps if step.expected["trigger"]]
    return len(list(refusals(view, of_readers, partitions))) < len(of_readers)


def _unfinished_runs(runs: RunIndex, view: View, trigger: str) -> list[RunRecord]:
    """A trigger keeps only their numbers, so the runs themselves have to be looked up."""
    unfinished = partition_queries.with_status(view, trigger, UNFINISHED)
    state = view.trigger_state(trigger, {UNPARTITIONED, *(key for key, _ in unfinished)})
    found = runs.find(list(map(state.run_id, state.runs.unfinished))) if state.runs.unfinished else {}
    return [each.run for each in found.values()]
