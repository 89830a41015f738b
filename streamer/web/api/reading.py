"""The API's GET routes. Their docstrings are their descriptions in OpenAPI."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from streamer.engine.explanation import Explanation, PartitionedExplanation, PoolReport
from streamer.messages.records import NoticeKind, Row
from streamer.messages.statuses import RunStatus
from streamer.query.health import Health, PartitionStatus, TriggerState
from streamer.query.pools import pool_report
from streamer.query.run_answers import RunDetails, RunStats
from streamer.query.run_details import run_details
from streamer.query.run_stats import read_period, run_stats
from streamer.query.runs import RunFilter
from streamer.query.triggers import FailingPartition
from streamer.web.api import models
from streamer.web.api.models import Page
from streamer.web.data.asset_events import AssetEvents
from streamer.web.data.lineage import health_of, lineage
from streamer.web.data.overview import overview
from streamer.web.data.problems import LetterDetails
from streamer.web.data.runs import runs_page
from streamer.web.masking import MaskedResponse
from streamer.web.parameters import (
    AssetName,
    Data,
    Offset,
    Paging,
    PartitionKey,
    PartitionState,
    Search,
)

router = APIRouter(default_response_class=MaskedResponse)


@router.get("/status", response_model=models.Status)
def get_status(data: Data) -> Row:
    """How far behind the other answers are. It answers even when Kafka does not."""
    return data.status()


@router.get("/overview", response_model=models.Overview)
def get_overview(data: Data) -> Row:
    """What is late, waiting and failing: the counts, and the first few of each."""
    return overview(data)


@router.get("/failing", response_model=Page[FailingPartition])
def list_failing(data: Data, window: Paging, q: Search = "") -> Row:
    """The partitions, of all triggers, whose latest run failed or timed out. The latest first."""
    with data.state.get().held() as now:
        return now.triggers.failing(q, window)


@router.get("/assets", response_model=Page[models.Asset])
def list_assets(data: Data, window: Paging, q: Search = "", declared: bool | None = None) -> Row:
    """The declared ones by name, then the others."""
    with data.state.get().held() as now:
        page = now.assets.page(q, declared, window)
        return page | {"items": [row | {"health": health_of(now, row)} for row in page["items"]]}


@router.get("/asset", response_model=models.AssetDetails)
def get_asset(data: Data, name: AssetName) -> Row:
    """The name is in the query, since proxies and browsers rewrite slashes and dots in a path."""
    with data.state.get().held() as now:
        asset = now.assets.details(name)
        return {**asset, "health": health_of(now, asset)}


@router.get("/asset/events", response_model=Page[models.JudgedEvent])
def list_events(data: Data, name: AssetName, window: Paging, q: Search = "", partition_key: PartitionKey = None) -> Row:
    """An asset's events, newest first, each with the reasons why it did not count."""
    return AssetEvents(data, name).page(q, partition_key, window)


@router.get("/triggers", response_model=Page[models.Trigger])
def list_triggers(
    data: Data,
    window: Paging,
    q: Search = "",
    state: TriggerState | None = None,
    health: Health | None = None,
    awaits: Annotated[str | None, Query(description="Only those that wait for this asset.")] = None,
    updates: Annotated[str | None, Query(description="Only those that update this asset.")] = None,
    order: Literal["state", "health"] = "state",
) -> Row:
    """The most urgent first, then by name."""
    with data.state.get().held() as now:
        rows = now.triggers.rows(order)
        if awaits:
            readers = set(now.assets.summary(now.assets.find(awaits))["consumers"])
            rows = [row for row in rows if row["name"] in readers]
        if updates:
            makers = set(now.assets.summary(now.assets.find(updates))["producers"])
            rows = [row for row in rows if row["name"] in makers]
        return now.triggers.page(rows, q, state, health, window)


@router.get("/triggers/{name}", response_model=Explanation | PartitionedExplanation)
def explain_trigger(data: Data, name: str, partition_key: PartitionKey = None) -> Explanation | PartitionedExplanation:
    """Why it has or has not fired."""
    return data.state.get().explain(name, partition_key)


@router.get("/triggers/{name}/partitions", response_model=Page[models.Partition])
def list_partitions(
    data: Data,
    name: str,
    window: Paging,
    q: Search = "",
    state: PartitionState | None = None,
    status: PartitionStatus | None = None,
) -> Row:
    """The greatest key first. `settled` selects those with nothing waiting: fired, or idle after an expiry."""
    with data.state.get().held() as now:
        return now.triggers.partitions(name, state, status, q, window)


@router.get("/runs", response_model=Page[models.Run])
def list_runs(
    data: Data,
    window: Paging,
    q: Search = "",
    trigger: str | None = None,
    partition_key: PartitionKey = None,
    status: RunStatus | None = None,
    request_id: Annotated[str | None, Query(description="Only those of this backfill or other request.")] = None,
) -> Row:
    """Newest first."""
    triggers = [] if trigger is None else [trigger]
    wanted = RunFilter(triggers=triggers, partition_key=partition_key, status=status, request_id=request_id, text=q)
    return runs_page(data, wanted, window)


@router.get("/runs/stats", response_model=Page[RunStats])
def list_run_stats(
    data: Data,
    window: Paging,
    trigger: Annotated[list[str] | None, Query(description="It may be repeated. Without it, all.")] = None,
    period: Annotated[str, Query(max_length=100, description="How long each of the two periods is.")] = "7d",
) -> Row:
    """Counts of runs, and how long they queued and ran, in the latest period and the one before."""
    return window.of(run_stats(data.runs.get().index, trigger or (), read_period(period, "period")))


@router.get("/runs/{run_id}")
def get_run(data: Data, run_id: str) -> RunDetails:
    """A run, with who asked for it, its attempts and their logs, its reruns, and all of its inputs."""
    return run_details(data.runs.get().index, run_id)


@router.get("/pools", response_model=Page[PoolReport])
def list_pools(data: Data, window: Paging) -> Row:
    """Who holds each pool's slots, and who waits for one."""
    with data.state.get().held() as now:
        page = window.of(sorted(now.view.catalogue.pools))
        return page | {"items": [pool_report(now.view, name) for name in page["items"]]}


@router.get("/graph", response_model=models.Graph)
def get_graph(data: Data, asset: str | None = None, trigger: str | None = None, offset: Offset = 0) -> Row:
    """The lineage around an asset or a trigger. With neither: all of it if small, else around the most urgent.

    The neighbours in the worst health come first, and `offset` leads to the rest.
    """
    with data.state.get().held() as now:
        return lineage(now, asset, trigger, offset)


@router.get("/notices", response_model=Page[models.Notice])
def list_notices(
    data: Data, window: Paging, q: Search = "", trigger: str | None = None, kind: NoticeKind | None = None
) -> Row:
    """Newest first."""
    return data.problems.get().notices(q, trigger, kind, window)


@router.get("/dead-letters", response_model=Page[models.DeadLetter])
def list_dead_letters(data: Data, window: Paging, q: Search = "", replayed: bool | None = None) -> Row:
    """Newest first."""
    return data.problems.get().dead_letters(q, replayed, window)


@router.get("/dead-letters/{id}", response_model=models.DeadLetterDetails)
def get_dead_letter(data: Data, id: int) -> LetterDetails:
    """One of them, with its whole message."""
    return data.problems.get().dead_letter(id)
