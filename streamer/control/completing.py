"""Planning `assets complete`, which says that nothing more is expected for an asset before a time."""

from __future__ import annotations

from datetime import date

from streamer import times
from streamer.control.plans import ChangePlan, step_of
from streamer.control.requests import ChangeRequest
from streamer.engine.asset_commands import completed_asset
from streamer.engine.lineage import Lineage
from streamer.messages.control import NO_TRIGGER
from streamer.messages.markers import check_past
from streamer.query.view import View


def plan_complete(request: ChangeRequest, asset: str, through: date | str) -> ChangePlan:
    instant = times.parse_instant(through, "through")
    check_past(instant, times.now())
    with View(request.connection) as view:
        catalogue = view.catalogue
        asset = completed_asset(catalogue, asset)
        known = view.completeness(asset)
    command = request.command("complete", NO_TRIGGER, subject=asset, asset=asset, end=instant)
    would = f"Would say that {asset} is complete through {times.iso(instant)}."
    if known and (so_far := known["through"]) is not None and so_far >= instant:
        would = f"Would change nothing: {asset} is complete through {times.iso(so_far)} already."
    readers = Lineage(catalogue).readers.get(asset, ())
    is_awaited = any(operand in catalogue.triggers[trigger]["complete_operands"] for trigger, operand in readers)
    warning = None if is_awaited else f"No trigger has `complete: true` on {asset}, so none waits for this."
    return ChangePlan(request, [step_of(command, would)], [warning])
