"""The pages that only show one answer of the API."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from streamer.query.health import Health, TriggerState
from streamer.web.api import reading
from streamer.web.data.overview import overview
from streamer.web.data.paging import PageFacts
from streamer.web.parameters import Data, Paging, Search
from streamer.web.rendering import render

router = APIRouter()


@router.get("/")
def overview_page(request: Request, data: Data) -> Response:
    return render(request, "overview.html", **overview(data))


@router.get("/triggers")
def triggers_page(
    request: Request,
    data: Data,
    window: Paging,
    q: Search = "",
    state: TriggerState | None = None,
    health: Health | None = None,
    awaits: str | None = None,
    updates: str | None = None,
) -> Response:
    page = reading.list_triggers(data, window, q, state, health, awaits, updates, "health")
    return render(request, "triggers.html", page=page)


@router.get("/api-reference")
def reference_page(request: Request) -> Response:
    return render(
        request, "api_reference.html", description=request.app.openapi(), has_provider=bool(request.state.access.oidc)
    )


def _add_list(path: str, answer: Callable[..., PageFacts]) -> None:
    @router.get(path)
    def list_page(request: Request, page: Annotated[PageFacts, Depends(answer)]) -> Response:
        return render(request, f"{path[1:].replace('-', '_')}.html", page=page)


_add_list("/failing", reading.list_failing)
_add_list("/assets", reading.list_assets)
_add_list("/runs", reading.list_runs)
_add_list("/pools", reading.list_pools)
_add_list("/notices", reading.list_notices)
_add_list("/dead-letters", reading.list_dead_letters)
