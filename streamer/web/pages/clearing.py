"""Clearing, as seen from an asset. It is triggers that wait and remember, so this leads to those of one key."""

from collections.abc import Iterator
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from streamer.query.triggers import PartitionSummary, keys_mapped_from, partition_summaries
from streamer.web.data.state import Indexes
from streamer.web.parameters import AssetName, Data, Paging, PartitionKey
from streamer.web.rendering import render

router = APIRouter()


class _Place(NamedTuple):
    trigger: str
    relation: str
    partition_key: str | None
    """None stands for the whole trigger."""


@router.get("/asset/clear")
def clearing_page(
    request: Request, data: Data, name: AssetName, window: Paging, partition_key: PartitionKey = None
) -> Response:
    with data.state.get().held() as now:
        asset = now.assets.find(name)
        page = window.of(list(_places(now, asset, partition_key or None)))
        rows = [(place, _summary(now, place)) for place in page["items"]]
    return render(request, "clearing.html", asset=asset, partition_key=partition_key, page=page, rows=rows)


def _places(now: Indexes, asset: str, key: str | None) -> Iterator[_Place]:
    """The makers come first, since clearing a failed one ends a doubt."""
    summary = now.assets.summary(asset)
    for relation, triggers in (("makes it", summary["producers"]), ("reads it", summary["consumers"])):
        for trigger in triggers:
            plan = now.view.catalogue.plan(trigger)
            if key is None or not plan.partitioned:
                yield _Place(trigger, relation, None)
                continue
            known = now.view.stored[trigger].readiness
            keys = [key] if relation == "makes it" else keys_mapped_from(plan, key)
            yield from (_Place(trigger, relation, each) for each in keys if each in known)


def _summary(now: Indexes, place: _Place) -> PartitionSummary | None:
    if place.partition_key is None:
        return None
    return next(iter(partition_summaries(now.view, place.trigger, [place.partition_key])), None)
