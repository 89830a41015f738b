"""The status of every partition of a trigger or an asset, which is what their pictures are drawn from."""

from __future__ import annotations

from collections.abc import Iterable

from streamer.definitions.mappers import ProductMapper
from streamer.web.data.mirror import Mirror
from streamer.web.drawing.charts import KeyShape
from streamer.web.drawing.grids import ORDER, UPDATED

_MOST_PRODUCERS = 10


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


def of_asset(mirror: Mirror, producers: list[str], updated: Iterable[str]) -> tuple[dict[str, str], KeyShape]:
    """A key is as its producer's partition is, the worst of them; else updated, if an event has it."""
    statuses, shape = dict.fromkeys(updated, UPDATED), KeyShape()
    for name in producers[:_MOST_PRODUCERS]:
        made, its_shape = of_trigger(mirror, name)
        shape = its_shape if made and shape.timeline is None else shape
        for key, status in made.items():
            if status != "idle" and not (status == "skipped" and key in statuses):  # What is present stays so.
                statuses[key] = min(status, statuses.get(key, status), key=ORDER.index)
    return statuses, shape
