"""The API's routes about jobs: what they print, how long they take, and who runs them."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field
from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer import times
from streamer.messages.statuses import RunStatus
from streamer.query.run_answers import Attempt, RunTiming, Slowdown, Usual
from streamer.query.run_stats import read_period, timings, usual_times
from streamer.query.runners import RunnerSummary
from streamer.web.data.paging import PageFacts, PageRange
from streamer.web.data.slowdowns import Comparison
from streamer.web.masking import MaskedResponse
from streamer.web.parameters import Data, Paging, Search

Period = Annotated[Literal["1d", "7d", "14d", "30d"], Query(description="How long each of the two periods is.")]

router = APIRouter(default_response_class=MaskedResponse)


class Log(BaseModel):
    attempts: list[Attempt] = Field(description="Those that have printed more, or ended. `output` is only what is new.")
    position: str = Field(description="Send it back to get what follows.")
    status: RunStatus
    message: str | None
    running: int = Field(description="How many attempts have not ended. A cancelled run's job takes a moment to.")
    warnings: list[str]


class Timings(TypedDict):
    runs: Annotated[list[RunTiming], Field(description="The latest that have started, oldest first.")]
    current: Usual
    previous: Usual


class Slower(PageFacts):
    items: list[Slowdown]
    as_of: times.Time


class RunnerList(PageFacts):
    items: list[RunnerSummary]
    counts: Annotated[dict[str, int], Field(description="How many that fit `q` are in each state.")]
    warnings: Annotated[list[str], Field(description="Why no runner can be known.")]


@router.get("/runs/{run_id}/logs", response_model=Log)
def get_log(
    data: Data, run_id: str, position: Annotated[str, Query(description="From the answer before.")] = ""
) -> Response:
    """What each of a run's attempts has printed so far, or since an earlier answer."""
    # Masking a long log is slow. Here it is done on the request's thread, and FastAPI would do it on the loop.
    return MaskedResponse(vars(data.log_of(run_id, position)))


@router.get("/triggers/{name}/timings")
def get_timings(
    data: Data, name: str, period: Period = "7d", limit: Annotated[int, Query(ge=1, le=1_000)] = 60
) -> Timings:
    """How long its latest runs queued and ran, and the medians of the latest period and the one before."""
    with data.state.get().held() as now:
        now.triggers.row(name)
    runs, length, until = data.runs.get().index, read_period(period, "period"), times.now()
    return {
        "runs": timings(runs, name, limit),
        "current": usual_times(runs, name, until, length),
        "previous": usual_times(runs, name, until - length, length),
    }


@router.get("/slower")
def list_slower(data: Data, window: Paging, period: Period = "7d") -> Slower:
    """The triggers whose median running time is up by a fifth and by a second, with 3 successes in each period."""
    comparison = compare(data, period, None)
    assert comparison is not None
    return slower_page(comparison, window)


def compare(data: Data, period: str, patience: float | None) -> Comparison | None:
    data.runs.get()
    return data.slowdowns.get(read_period(period, "period"), patience)


def slower_page(comparison: Comparison, window: PageRange) -> Slower:
    return {**window.of(comparison.rows), "as_of": times.iso(comparison.as_of)}


@router.get("/runners")
def list_runners(
    data: Data, window: Paging, q: Search = "", state: Literal["lost", "working", "stopping"] | None = None
) -> RunnerList:
    """Each runner, with what it offers and the runs that it has. The lost ones come first."""
    runners, wanted = data.state.get().runners, q.strip().casefold()
    found = [each for each in runners.all if any(wanted in text.casefold() for text in _searched(each))]
    counts = {word: sum(each["state"] == word for each in found) for word in ("lost", "working", "stopping")}
    page = window.of([each for each in found if state in (None, each["state"])])
    return {**page, "counts": counts, "warnings": [runners.trouble] if runners.trouble else []}


def _searched(runner: RunnerSummary) -> list[str]:
    offered = (name for offer in runner["offers"] for name in offer["triggers"])
    return [runner["name"], *offered, *(run[field] for run in runner["runs"] for field in ("trigger", "run_id"))]
