"""An asset's page. What it says of a key comes from the ledger."""

import heapq
from collections import Counter
from collections.abc import Mapping
from typing import NotRequired, TypedDict

from fastapi import APIRouter, Request, Response

from streamer import times
from streamer.engine.ledger.entries import Entry
from streamer.web.api import reading
from streamer.web.data.asset_events import AssetEvents, JudgedEvent, is_retracted
from streamer.web.drawing import statuses
from streamer.web.drawing.charts import MOST_DRAWN, chart
from streamer.web.parameters import AssetName, Data, Paging, PartitionKey, Search, Viewing
from streamer.web.rendering import render

_CELLS = 48
_TROUBLES = ("in_doubt", "retracted")

router = APIRouter()


class _ShownEvent(JudgedEvent):
    retracted: bool


class _Cell(TypedDict):
    partition_key: str
    standing: str


class _Cells(TypedDict):
    items: list[_Cell]
    total: int


class _Doubt(TypedDict):
    run_id: str


class _Standing(TypedDict):
    standing: str | None
    how: str | None
    doubts: list[_Doubt]
    at: NotRequired[times.Time]
    by: NotRequired[str | None]
    reason: NotRequired[str | None]


@router.get("/asset")
def asset_page(
    request: Request,
    data: Data,
    name: AssetName,
    window: Paging,
    viewpoint: Viewing,
    q: Search = "",
    partition_key: PartitionKey = None,
) -> Response:
    name, member = _with_a_page(data, name)
    asset = reading.get_asset(data, name)
    keys = data.keys_of(asset["name"])
    keyed = dict(keys.standings)
    keyed.pop("", None)
    key = partition_key or next((each for each in (q, q.strip()) if each in keyed), None)
    page = AssetEvents(data, name).page(q, key, window, member)
    events: list[_ShownEvent] = [{**each, "retracted": is_retracted(each, keys.entries)} for each in page["items"]]
    shape = statuses.shape_of_asset(data, asset, keyed)
    picture = chart(keyed, shape, key, viewpoint) if len(keyed) <= MOST_DRAWN else None
    return render(
        request,
        "asset.html",
        asset=asset,
        member=member,
        partition_key=key,
        page=window.holding(events, page["total"]),
        chart=picture,
        counts=dict(Counter(keyed.values())),
        cells=_cells(keyed, q, only_troubles=picture is not None),
        standing=_standing(keys.entries.get(key or "")) if keys.is_known else None,
        note=keys.note,
    )


def _with_a_page(data: Data, written: str) -> tuple[str, str | None]:
    """One that only a `match` stands for is shown as a member of that asset."""
    with data.state.get().held() as now:
        name, *patterns = now.assets.counted_for(written)
        return (patterns[0], name) if patterns and name not in now.view.catalogue.assets else (written, None)


def _cells(keyed: Mapping[str, str], search: str, only_troubles: bool) -> _Cells:
    """Those that need a repair come first, and then the greatest keys."""
    wanted = search.strip().casefold()
    troubled = [key for key, standing in keyed.items() if standing in _TROUBLES and wanted in key.casefold()]
    others = [] if only_troubles and not wanted else [key for key in keyed if wanted in key.casefold()]
    others = [key for key in others if keyed[key] not in _TROUBLES] if troubled else others
    # Keys mostly arrive in order, and `nlargest` does least work if it meets the greatest first.
    first = [key for group in (troubled, others) for key in heapq.nlargest(_CELLS, reversed(group))][:_CELLS]
    shown = [_Cell(partition_key=key, standing=keyed[key]) for key in first]
    return {"items": shown, "total": len(troubled) + len(others)}


def _standing(entry: Entry | None) -> _Standing:
    """With the record that decided it, and the failed runs that put it in doubt."""
    if entry is None or entry.standing is None:
        return {"standing": None, "how": None, "doubts": []}
    how = {"skipped": "skip", "retracted": "retraction"}.get(
        entry.data or "", "mark" if entry.mark > entry.event else "event"
    )
    record = getattr(entry, how)
    said = record.fact if record.value and how != "event" else {}
    return {
        "standing": entry.standing,
        "how": how if entry.data else None,
        "at": times.iso(record.at),
        "by": said.get("by"),
        "reason": said.get("reason"),
        "doubts": [{"run_id": run_id} for run_id in entry.doubts],
    }
