"""The pages of one trigger or dead letter, and the graph around one."""

from fastapi import APIRouter, Request, Response

from streamer.query.backfills import UNFIRED_STATES
from streamer.query.health import PartitionStatus
from streamer.query.runs import RunFilter
from streamer.web.api import jobs, reading
from streamer.web.data.lineage import find_nodes
from streamer.web.data.paging import PageRange
from streamer.web.data.runs import backfills, runs_page
from streamer.web.drawing import statuses
from streamer.web.drawing.charts import MOST_DRAWN, chart
from streamer.web.drawing.labels import labels
from streamer.web.drawing.layout import box_width, lay_out
from streamer.web.parameters import Data, Offset, Paging, PartitionKey, PartitionState, Search, Viewing
from streamer.web.rendering import render

_CELLS, _CELLS_UNDER_A_CHART = 120, 24
_UNDER_WAY = (*UNFIRED_STATES, "running")
_GLANCE = PageRange(limit=10)

router = APIRouter()


@router.get("/triggers/{name}")
def trigger_page(
    request: Request,
    data: Data,
    name: str,
    viewpoint: Viewing,
    partition_key: PartitionKey = None,
    q: Search = "",
    state: PartitionState | None = None,
    status: PartitionStatus | None = None,
    offset: Offset = 0,
) -> Response:
    stored, runs = data.state.get(), data.runs.get().index
    notices = data.problems.get().notices("", name, None, _GLANCE)
    with stored.held() as now:
        catalogue = now.view.catalogue
        if name not in catalogue.triggers and (
            name in catalogue.removed or notices["total"] or runs.latest(RunFilter(triggers=[name]), 1)
        ):
            return render(request, "removed.html", name=name)
        row = now.triggers.row(name)
        is_unmatched = False
        if row["partitioned"] and q.strip() and not partition_key:
            partition_key = now.triggers.best_match(name, q)
            is_unmatched = partition_key is None
        trigger = stored.explain_one(name, partition_key or None if row["partitioned"] else None)
        size = len(now.view.stored[name].readiness)
    picture, partitions, has_periods = None, None, False
    if row["partitioned"]:
        if size <= MOST_DRAWN and not is_unmatched:
            known, shape = statuses.of_trigger(data, name)
            picture, has_periods = chart(known, shape, trigger["partition_key"], viewpoint), bool(shape.timeline)
        window = PageRange(offset, _CELLS_UNDER_A_CHART if picture else _CELLS)
        partitions = reading.list_partitions(data, name, window, q, state, status)
    key = trigger["partition_key"] if partition_key else None
    return render(
        request,
        "trigger.html",
        trigger=trigger,
        row=row,
        is_unmatched=is_unmatched,
        chart=picture,
        has_periods=has_periods,
        partitions=partitions,
        runs=runs_page(data, RunFilter(triggers=[name], partition_key=key), _GLANCE),
        runs_key=key,
        timings=jobs.get_timings(data, name),
        backfills=_GLANCE.of([each for each in backfills(data, name) if each["state"] in _UNDER_WAY]),
        notices=notices,
    )


@router.get("/dead-letters/{id}")
def dead_letter_page(request: Request, data: Data, id: int) -> Response:
    return render(request, "dead_letter.html", letter=reading.get_dead_letter(data, id))


@router.get("/graph")
def graph_page(
    request: Request, data: Data, window: Paging, q: Search = "", asset: str | None = None, trigger: str | None = None
) -> Response:
    if q.strip():
        with data.state.get().held() as now:
            page = find_nodes(now, q, window)
        return render(request, "graph_search.html", page=page)
    graph = reading.get_graph(data, asset, trigger, window.offset)
    names = labels(node["name"] for node in graph["nodes"])
    return render(request, "graph.html", graph=graph, drawing=lay_out(graph, box_width(names.values())), labels=names)
