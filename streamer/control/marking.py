"""Saying that an asset's keys are present, or that there is nothing new for them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from streamer.control.answers import Outcome, Repair, outcome, repair
from streamer.control.catching_up import deadline_after, wait_for_workers
from streamer.control.requests import ChangeRequest, distinct, named
from streamer.definitions.mappers.base import some_of
from streamer.definitions.mappers.targets import KeyRefused
from streamer.engine.asset_commands import declared_asset, marking_commands, selected_keys, skippable
from streamer.engine.catalogue import Catalogue
from streamer.engine.lineage import Lineage
from streamer.engine.mapping import targets_for
from streamer.errors import InputError
from streamer.kafka.applied import read_catalogue
from streamer.query.ledger import backlog_warning, is_remembered, read_entries, why_not_remembered
from streamer.query.view import View
from streamer.wording import counted


def mark(
    request: ChangeRequest, assets: Sequence[str], listed: Iterable[str], first: str | None, last: str | None
) -> Repair:
    if not assets:
        raise InputError("Name at least one asset to mark.")
    selected, catalogue = _selected(listed, first, last), read_catalogue(request.connection)
    names, keys = dict.fromkeys(declared_asset(catalogue, each) for each in assets), list(selected)
    for asset in names:
        _add(request, "mark", asset, keys)
    outcomes = _summed_up(request.send(), keys, "present", is_range=first is not None)
    return repair(outcomes, warnings=(each for asset in names for each in _warnings(catalogue, asset, keys[0])))


def skip(request: ChangeRequest, asset: str, listed: Iterable[str], first: str | None, last: str | None) -> Repair:
    selected, catalogue = _selected(listed, first, last), read_catalogue(request.connection)
    asset, asked = declared_asset(catalogue, asset), list(selected)
    behind = wait_for_workers(request.connection, catalogue, deadline_after(request.wait))
    with View(request.connection) as view:
        keys = skippable(asked, read_entries(request.connection, view, [asset])[asset])
    _add(request, "skip", asset, keys)
    is_range = first is not None and len(keys) == len(asked)
    outcomes = _summed_up(request.send(), keys, "skipped", is_range)
    (answer,) = outcomes or [outcome("skip", None, "done", "Nothing to skip.", asset=asset)]
    if present := list(set(asked).difference(keys)):
        how = "is present, and stays" if len(present) == 1 else "are present, and stay"
        answer["message"] += f" {some_of(present) or asset} {how} so."
    return repair([answer], warnings=[behind, backlog_warning(view), *_warnings(catalogue, asset, asked[0])])


def _selected(listed: Iterable[str], first: str | None, last: str | None) -> Iterable[str]:
    distinct((each for each in (first, last) if each is not None), "the partition key")
    return selected_keys(distinct(listed, "the partition key"), first, last)


def _add(request: ChangeRequest, action: str, asset: str, keys: Sequence[str]) -> None:
    for number, arguments in enumerate(marking_commands(action, asset, keys)):
        request.add(request.command(subject=(asset, number), **arguments), "")


def _summed_up(pieces: list[Outcome], keys: Sequence[str], standing: str, is_range: bool) -> list[Outcome]:
    """One for each asset. Its pieces are carried out in order, so the last speaks for all."""
    outcomes = []
    for asset, own in groupby(pieces, itemgetter("asset")):
        *_, last = own
        what = named(asset, keys[0])
        if len(keys) > 1:
            what = (
                f"{counted(len(keys), 'key')} of {asset} ({f'{keys[0]} to {keys[-1]}' if is_range else some_of(keys)})"
            )
        if last["status"] == "planned":
            last["message"] = f"Would mark {what} as {standing}."
        elif last["message"].startswith("Marked"):  # A repeat, and one that is queued, keep their own words.
            last["message"] = f"Marked {what} as {standing}."
        last["partition_key"] = keys[0] or None if len(keys) == 1 else None
        outcomes.append(last)
    return outcomes


def _warnings(catalogue: Catalogue, asset: str, key: str) -> Iterator[str]:
    """A mark gives no notice where it does not count, so a key of the wrong form has to be caught here."""
    if asset in catalogue.assets and not is_remembered(catalogue, asset):
        yield f"{why_not_remembered(catalogue, asset)} Only the triggers that read it now hear of this."
    lineage = Lineage(catalogue)
    for trigger, name in lineage.readers_of(asset):
        plan = lineage.plan(trigger)
        operand = plan.operands[name]
        if operand.keys is None or operand.latest or operand.key_from:
            continue
        if not (key or targets_for(plan, name, None)):
            yield f"{trigger} is partitioned, so without --partition or a range this counts for nothing there."
        elif key:
            try:
                operand.keys.map(key)
            except KeyRefused as refusal:
                yield f"{trigger} does not count {named(asset, key)}: {str(refusal).rstrip('.')}."
