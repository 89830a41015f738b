"""The pages of one run, of the runners, and of the jobs that have got slower."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import PlainTextResponse

from streamer.messages.statuses import PENDING, STARTED
from streamer.query.queues import Obstacle, loss_of, obstacle_to
from streamer.query.run_answers import RunDetails
from streamer.redact import masked
from streamer.web.api import jobs, reading
from streamer.web.data.runs import queued_rerun_of, statuses_of
from streamer.web.parameters import Data, Paging
from streamer.web.rendering import render

_PATIENCE_SECONDS = 0.15  # The page refreshes itself, so it need not wait for a large comparison.

router = APIRouter()


@router.get("/runs/{run_id}")
def run_page(request: Request, data: Data, run_id: str, window: Paging) -> Response:
    run = reading.get_run(data, run_id)
    obstacle, state = _obstacle(data, run), data.state.latest
    holders = [each for each in obstacle.holders if each["run_id"] != run_id] if obstacle else []
    job = state.runners.workload.jobs.get(run_id) if state else None
    return render(
        request,
        "run.html",
        run=run,
        page=window.of(run["inputs"]),
        runner=job and job.runner["name"],
        obstacle=obstacle and obstacle.message,
        holders=holders,
        rerun=queued_rerun_of(data, run["trigger"], run_id),
        statuses=statuses_of(data, (each["run_id"] for each in holders)),
    )


def _obstacle(data: Data, run: RunDetails) -> Obstacle | None:
    if (state := data.state.latest) is None:
        return None
    with state.held() as now:
        if run["status"] == PENDING and run["trigger"] in now.view.catalogue.triggers:
            key = next(iter(run["partition_keys"]), None)
            return obstacle_to(now.view, state.runners, run["trigger"], key, run["run_id"])
        return loss_of(now.view, state.runners, run["run_id"]) if run["status"] == STARTED else None


@router.get("/runs/{run_id}/logs")
def log_as_text(data: Data, run_id: str) -> Response:
    log = data.log_of(run_id, "")
    parts = [f"--- attempt {each['attempt']}: {each['status']}\n{each['output'] or ''}" for each in log.attempts]
    text = "\n".join(part.removesuffix("\n") for part in [*log.warnings, *parts]) or "No attempt has printed anything."
    return PlainTextResponse(f"{masked(text)}\n".encode(errors="replace"))


@router.get("/runners")
def runners_page(
    request: Request, data: Data, page: Annotated[jobs.RunnerList, Depends(jobs.list_runners)]
) -> Response:
    statuses = statuses_of(data, (run["run_id"] for runner in page["items"] for run in runner["runs"]))
    return render(request, "runners.html", page=page, statuses=statuses)


@router.get("/slower")
def slower_page(request: Request, data: Data, window: Paging, period: jobs.Period = "7d") -> Response:
    comparison = jobs.compare(data, period, _PATIENCE_SECONDS)
    return render(request, "slower.html", page=comparison and jobs.slower_page(comparison, window), period=period)
