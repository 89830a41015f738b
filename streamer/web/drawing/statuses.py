"""What pictures are drawn from: the statuses of a trigger's partitions, and the shape of its keys or an asset's."""

from __future__ import annotations

from collections.abc import Collection
from itertools import islice

from streamer import times
from streamer.definitions.mappers import ProductMapper
from streamer.query.assets import AssetSummary
from streamer.web.data.mirror import Mirror
from streamer.web.drawing.charts import KeyShape

_MOST_PRODUCERS, _SAMPLE = 10, 100


def of_trigger(mirror: Mirror, name: str) -> tuple[dict[str, str], KeyShape]:
    """A partition that `retention` has dropped is still known by its run, for as long as that is."""
    with mirror.state.get().held() as now:
        plan, forgotten = now.view.catalogue.plan(name), now.triggers.forgotten_until(name)
        statuses = now.triggers.partitions_of(name).statuses()
    shape = KeyShape(plan.timeline, forgotten=forgotten)
    if isinstance(plan.partition_by, ProductMapper):
        shape = shape._replace(delimiter=plan.partition_by.delimiter)
    if forgotten is not None and (timeline := plan.timeline):
        ended = mirror.runs.get().index.statuses_by_key(name)
        dropped = (key for key in ended.keys() - statuses.keys() if (timeline.start_of(key) or 0) <= forgotten)
        statuses |= {key: ended[key] for key in dropped}
    statuses.pop("", None)
    return statuses, shape


def shape_of_asset(mirror: Mirror, asset: AssetSummary, keys: Collection[str]) -> KeyShape:
    """An asset has no mapper, but a producer's says which time zone and segments its keys have, if they fit it."""
    with mirror.state.get().held() as now:
        catalogue = now.view.catalogue
        plans = [catalogue.plan(name) for name in asset["producers"][:_MOST_PRODUCERS] if name in catalogue.triggers]
    through = asset["complete_through"]
    shape = KeyShape(complete=times.parse_instant(through, "a time") // times.SECOND if through else None)
    for plan in plans:
        if isinstance(plan.partition_by, ProductMapper):
            shape = shape._replace(delimiter=plan.partition_by.delimiter)
        if (timeline := plan.timeline) and any(timeline.start_of(key) is not None for key in islice(keys, _SAMPLE)):
            return shape._replace(timeline=timeline)
    return shape
