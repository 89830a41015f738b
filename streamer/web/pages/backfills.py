"""The pages of all backfills, and of one."""

from fastapi import APIRouter, Request, Response

from streamer.errors import NotFound
from streamer.query.runs import RunFilter
from streamer.web.data.runs import backfills, runs_page
from streamer.web.parameters import Data, Paging
from streamer.web.rendering import render

router = APIRouter()


@router.get("/backfills")
def backfills_page(request: Request, data: Data, window: Paging, trigger: str | None = None) -> Response:
    return render(request, "backfills.html", page=window.of(backfills(data, trigger)))


@router.get("/backfills/{id}")
def backfill_page(request: Request, data: Data, window: Paging, id: str) -> Response:
    found = backfills(data, only=id)
    if not (found or data.state.trouble):  # Whoever has just asked for it is here before this server has read of it.
        data.runs.get().index.refresh()
        found = backfills(data, only=id)
    if not found:
        raise NotFound(f"There is no backfill {id!r:.80}, or Kafka no longer holds it.")
    return render(request, "backfill.html", backfill=found[0], page=runs_page(data, RunFilter(request_id=id), window))
