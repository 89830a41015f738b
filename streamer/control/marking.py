"""Planning marks and skips, which say that an asset's keys are present, or that there is nothing new for them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from streamer import times
from streamer.control.answers import outcome
from streamer.control.catching_up import deadline_after, wait_for_workers
from streamer.control.consequences import future_warning
from streamer.control.plans import ChangePlan, Step, planned
from streamer.control.requests import ChangeRequest, distinct
from streamer.definitions.mappers.base import some_of
from streamer.definitions.mappers.targets import KeyRefused
from streamer.definitions.time_keys import read_time_key
from streamer.engine.asset_commands import declared_asset, marking_commands, selected_keys, skippable
from streamer.engine.catalogue import Catalogue
from streamer.engine.lineage import Lineage
from streamer.engine.mapping import targets_for
from streamer.errors import InputError
from streamer.kafka.applied import read_catalogue
from streamer.messages.records import Receipt
from streamer.query.ledger import backlog_warning, is_remembered, read_entries, why_not_remembered
from streamer.query.view import View
from streamer.wording import counted, named

_FARTHEST_ZONE_SECONDS = 14 * 3_600


def plan_mark(
    request: ChangeRequest, assets: Sequence[str], listed: Iterable[str], first: str | None, last: str | None
) -> ChangePlan:
    if not assets:
        raise InputError("Name at least one asset to mark.")
    selected, catalogue = _selected(listed, first, last), read_catalogue(request.connection)
    names, keys = dict.fromkeys(declared_asset(catalogue, each) for each in assets), list(selected)
    steps = [_step(request, "mark", asset, keys, is_range=first is not None) for asset in names]
    warnings = [each for asset in names for each in _warnings(catalogue, asset, keys[0])]
    return ChangePlan(request, steps, [*warnings, _ends_in_the_future(keys if first else (), "present")])


def plan_skip(
    request: ChangeRequest, asset: str, listed: Iterable[str], first: str | None, last: str | None
) -> ChangePlan:
    selected, catalogue = _selected(listed, first, last), read_catalogue(request.connection)
    asset, asked = declared_asset(catalogue, asset), list(selected)
    behind = wait_for_workers(request.connection, catalogue, deadline_after(request.wait))
    with View(request.connection) as view:
        keys = skippable(asked, read_entries(request.connection, view, [asset])[asset])
    remark = ""
    if present := list(set(asked).difference(keys)):
        how = "is present, and stays" if len(present) == 1 else "are present, and stay"
        remark = f" {some_of(present) or asset} {how} so."
    if keys:
        step = _step(request, "skip", asset, keys, first is not None and not present, remark)
    else:
        step = Step(outcome("skip", None, "done", f"Nothing to skip.{remark}", asset=asset))
    warnings = [*_warnings(catalogue, asset, asked[0]), _ends_in_the_future(asked if first else (), "skipped")]
    return ChangePlan(request, [step], warnings, staleness=[behind, backlog_warning(view)])


def _ends_in_the_future(in_order: Sequence[str], standing: str) -> str | None:
    latest = times.now() // times.SECOND + _FARTHEST_ZONE_SECONDS  # A key does not say which zone it is in.
    first = bisect_right(in_order, latest, key=lambda key: time.wall if (time := read_time_key(key)) else 0)
    return future_warning(in_order[first:], len(in_order), f"would count as {standing}")


def _selected(listed: Iterable[str], first: str | None, last: str | None) -> Iterable[str]:
    distinct((each for each in (first, last) if each is not None), "the partition key")
    return selected_keys(distinct(listed, "the partition key"), first, last)


@dataclass(kw_only=True)
class _MarkStep(Step):
    """Each command has up to a thousand keys, and its receipt speaks only of those."""

    effect: str

    def summary(self, receipts: Sequence[Receipt]) -> Receipt:
        last = receipts[-1]
        # The receipt of a repeat says that it is one, which is worth keeping.
        return last | {"message": f"Marked {self.effect}"} if last["message"].startswith("Marked") else last


def _step(
    request: ChangeRequest, action: str, asset: str, keys: Sequence[str], is_range: bool, remark: str = ""
) -> Step:
    commands = [
        request.command(subject=(asset, number), **arguments)
        for number, arguments in enumerate(marking_commands(action, asset, keys))
    ]
    what, only_key = named(asset, keys[0]), keys[0] or None
    if len(keys) > 1:
        which = f"{keys[0]} to {keys[-1]}" if is_range else some_of(keys)
        what, only_key = f"{counted(len(keys), 'key')} of {asset} ({which})", None
    effect = f"{what} as {'present' if action == 'mark' else 'skipped'}.{remark}"
    return _MarkStep(planned(commands[-1], f"Would mark {effect}", partition_key=only_key), commands, effect=effect)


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
