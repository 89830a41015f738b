"""The pages. Each shows what the API answers for the same path."""

from fastapi import APIRouter, Request, Response

from streamer.web.data.overview import overview
from streamer.web.data.paging import Window
from streamer.web.layout import lay_out
from streamer.web.parameters import (
    AssetName,
    Data,
    NoticeKind,
    Offset,
    PartitionKey,
    PartitionState,
    RunStatus,
    Search,
    TriggerState,
)
from streamer.web.rendering import render

_GRID_CELLS = 120
_GLANCE = Window(limit=10)

router = APIRouter()


@router.get("/")
def overview_page(request: Request, data: Data) -> Response:
    return render(request, "overview.html", **overview(data))


@router.get("/assets")
def assets_page(
    request: Request, data: Data, q: Search = "", declared: bool | None = None, offset: Offset = 0
) -> Response:
    return render(request, "assets.html", page=data.state.get().assets(q, declared, Window(offset)))


@router.get("/asset")
def asset_page(request: Request, data: Data, name: AssetName) -> Response:
    return render(request, "asset.html", asset=data.state.get().asset(name))


@router.get("/triggers")
def triggers_page(
    request: Request, data: Data, q: Search = "", state: TriggerState | None = None, offset: Offset = 0
) -> Response:
    return render(request, "triggers.html", page=data.state.get().triggers(q, state, Window(offset)))


@router.get("/triggers/{name}")
def trigger_page(
    request: Request,
    data: Data,
    name: str,
    partition_key: PartitionKey = None,
    q: Search = "",
    state: PartitionState | None = None,
    offset: Offset = 0,
) -> Response:
    stored = data.state.get()
    trigger = stored.explain_one(name, partition_key or None)
    key = trigger["partition_key"] if partition_key else None
    return render(
        request,
        "trigger.html",
        trigger=trigger,
        partitions=stored.partitions(name, state, q, Window(offset, _GRID_CELLS)) if trigger["partitioned"] else None,
        runs=data.runs.get().latest(_GLANCE.limit, name, key),
        runs_key=key,
        notices=data.problems.get().notices("", name, None, _GLANCE)["items"],
    )


@router.get("/runs")
def runs_page(
    request: Request,
    data: Data,
    q: Search = "",
    trigger: str | None = None,
    partition_key: PartitionKey = None,
    status: RunStatus | None = None,
    offset: Offset = 0,
) -> Response:
    return render(request, "runs.html", page=data.runs.get().page(q, trigger, partition_key, status, Window(offset)))


@router.get("/runs/{run_id}")
def run_page(request: Request, data: Data, run_id: str, offset: Offset = 0) -> Response:
    run = data.runs.get().run(run_id)
    return render(request, "run.html", run=run, page=Window(offset).of(run["events"]))


@router.get("/graph")
def graph_page(
    request: Request, data: Data, q: Search = "", asset: str | None = None, trigger: str | None = None
) -> Response:
    state = data.state.get()
    if q.strip():
        triggers, assets = state.triggers(q, None, _GLANCE)["items"], state.assets(q, None, _GLANCE)["items"]
        return render(request, "graph_search.html", triggers=triggers, assets=assets)
    graph = state.graph(asset, trigger)
    return render(request, "graph.html", graph=graph, drawing=lay_out(graph))


@router.get("/notices")
def notices_page(
    request: Request,
    data: Data,
    q: Search = "",
    trigger: str | None = None,
    kind: NoticeKind | None = None,
    offset: Offset = 0,
) -> Response:
    return render(request, "notices.html", page=data.problems.get().notices(q, trigger, kind, Window(offset)))


@router.get("/dead-letters")
def dead_letters_page(
    request: Request, data: Data, q: Search = "", replayed: bool | None = None, offset: Offset = 0
) -> Response:
    return render(request, "dead_letters.html", page=data.problems.get().dead_letters(q, replayed, Window(offset)))
