"""The API's GET routes. Their docstrings are their descriptions in OpenAPI."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from streamer.engine.explanation import Explanation, PartitionedExplanation, PoolReport
from streamer.messages.records import NoticeKind
from streamer.messages.statuses import RunStatus
from streamer.query import assets
from streamer.query.health import Health, PartitionStatus, TriggerState
from streamer.query.message_answers import Notice
from streamer.query.pools import pool_report
from streamer.query.run_answers import RunDetails, RunStats
from streamer.query.run_details import run_details
from streamer.query.run_stats import read_period, run_stats
from streamer.query.runs import RunFilter
from streamer.query.triggers import FailingPartition
from streamer.web.data.asset_events import AssetEvents, JudgedEvent
from streamer.web.data.graph import Graph
from streamer.web.data.lineage import health_of, lineage
from streamer.web.data.mirror import Status
from streamer.web.data.overview import Overview, overview
from streamer.web.data.paging import Page
from streamer.web.data.problems import DeadLetter, DeadLetterDetails
from streamer.web.data.runs import Run, runs_page
from streamer.web.data.triggers import Partition, Trigger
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


class Asset(assets.ListedAsset):
    """`health` is failing, late or untaken, if a trigger that updates it is."""

    health: Health | None


class AssetDetails(assets.AssetDetails):
    """`events` has the latest few, newest first."""

    health: Health | None


@router.get("/status")
def get_status(data: Data) -> Status:
    """How far behind the other answers are. It answers even when Kafka does not."""
    return data.status()


@router.get("/overview")
def get_overview(data: Data) -> Overview:
    """What is late, waiting and failing: the counts, and the first few of each."""
    return overview(data)


@router.get("/failing")
def list_failing(data: Data, window: Paging, q: Search = "") -> Page[FailingPartition]:
    """The partitions, of all triggers, whose latest run failed or timed out. The latest first."""
    with data.state.get().held() as now:
        return now.triggers.failing(q, window)


@router.get("/assets")
def list_assets(data: Data, window: Paging, q: Search = "", declared: bool | None = None) -> Page[Asset]:
    """The declared ones by name, then the others."""
    with data.state.get().held() as now:
        page = now.assets.page(q, declared, window)
        rows: list[Asset] = [{**row, "health": health_of(now, row)} for row in page["items"]]
        return window.holding(rows, page["total"], page["did_you_mean"])


@router.get("/asset")
def get_asset(data: Data, name: AssetName) -> AssetDetails:
    """The name is in the query, since proxies and browsers rewrite slashes and dots in a path."""
    with data.state.get().held() as now:
        asset = now.assets.details(name)
        return {**asset, "health": health_of(now, asset)}


@router.get("/asset/events")
def list_events(
    data: Data, name: AssetName, window: Paging, q: Search = "", partition_key: PartitionKey = None
) -> Page[JudgedEvent]:
    """An asset's events, newest first, each with the reasons why it did not count."""
    return AssetEvents(data, name).page(q, partition_key, window)


@router.get("/triggers")
def list_triggers(
    data: Data,
    window: Paging,
    q: Search = "",
    state: TriggerState | None = None,
    health: Health | None = None,
    awaits: Annotated[str | None, Query(description="Only those that wait for this asset.")] = None,
    updates: Annotated[str | None, Query(description="Only those that update this asset.")] = None,
    order: Literal["state", "health"] = "state",
) -> Page[Trigger]:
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


@router.get("/triggers/{name}")
def explain_trigger(data: Data, name: str, partition_key: PartitionKey = None) -> Explanation | PartitionedExplanation:
    """Why it has or has not fired."""
    return data.state.get().explain(name, partition_key)


@router.get("/triggers/{name}/partitions")
def list_partitions(
    data: Data,
    name: str,
    window: Paging,
    q: Search = "",
    state: PartitionState | None = None,
    status: PartitionStatus | None = None,
) -> Page[Partition]:
    """The greatest key first. `settled` selects those with nothing waiting: fired, or idle after an expiry."""
    with data.state.get().held() as now:
        return now.triggers.partitions(name, state, status, q, window)


@router.get("/runs")
def list_runs(
    data: Data,
    window: Paging,
    q: Search = "",
    trigger: str | None = None,
    partition_key: PartitionKey = None,
    status: RunStatus | None = None,
    request_id: Annotated[str | None, Query(description="Only those of this backfill or other request.")] = None,
) -> Page[Run]:
    """Newest first."""
    triggers = [] if trigger is None else [trigger]
    wanted = RunFilter(triggers=triggers, partition_key=partition_key, status=status, request_id=request_id, text=q)
    return runs_page(data, wanted, window)


@router.get("/runs/stats")
def list_run_stats(
    data: Data,
    window: Paging,
    trigger: Annotated[list[str] | None, Query(description="It may be repeated. Without it, all.")] = None,
    period: Annotated[str, Query(max_length=100, description="How long each of the two periods is.")] = "7d",
) -> Page[RunStats]:
    """Counts of runs, and how long they queued and ran, in the latest period and the one before."""
    return window.of(run_stats(data.runs.get().index, trigger or (), read_period(period, "period")))


@router.get("/runs/{run_id}")
def get_run(data: Data, run_id: str) -> RunDetails:
    """A run, with who asked for it, its attempts and their logs, its reruns, and all of its inputs."""
    return run_details(data.runs.get().index, run_id)


@router.get("/pools")
def list_pools(data: Data, window: Paging) -> Page[PoolReport]:
    """Who holds each pool's slots, and who waits for one."""
    with data.state.get().held() as now:
        names = sorted(now.view.catalogue.pools)
        return window.holding([pool_report(now.view, name) for name in window.cut(names)], len(names))


@router.get("/graph")
def get_graph(data: Data, asset: str | None = None, trigger: str | None = None, offset: Offset = 0) -> Graph:
    """The lineage around an asset or a trigger. With neither: all of it if small, else around the most urgent.

    The neighbours in the worst health come first, and `offset` leads to the rest.
    """
    with data.state.get().held() as now:
        return lineage(now, asset, trigger, offset)


@router.get("/notices")
def list_notices(
    data: Data, window: Paging, q: Search = "", trigger: str | None = None, kind: NoticeKind | None = None
) -> Page[Notice]:
    """Newest first."""
    return data.problems.get().notices(q, trigger, kind, window)


@router.get("/dead-letters")
def list_dead_letters(data: Data, window: Paging, q: Search = "", replayed: bool | None = None) -> Page[DeadLetter]:
    """Newest first."""
    return data.problems.get().dead_letters(q, replayed, window)


@router.get("/dead-letters/{id}")
def get_dead_letter(data: Data, id: int) -> DeadLetterDetails:
    """One of them, with its whole message."""
    return data.problems.get().dead_letter(id)
