"""Putting the routes together."""

from functools import cache
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from streamer.errors import StreamerError
from streamer.publish.publisher import Publisher
from streamer.web import api, signing_in
from streamer.web.access import Access
from streamer.web.api import activity, jobs, ledger, publishing, reading, repairing
from streamer.web.api.models import Problem
from streamer.web.data.mirror import Mirror
from streamer.web.deadline import PageDeadline
from streamer.web.guard import Guard
from streamer.web.lineage.runs import RunMemory
from streamer.web.pages import acting, asset, backfills, clearing, details, lists, upstream
from streamer.web.pages import activity as activity_page
from streamer.web.pages import jobs as job_pages
from streamer.web.parameters import Data
from streamer.web.refusals import refusal

_probes = APIRouter()


@_probes.api_route("/healthz", methods=["GET", "HEAD"])
async def health(data: Data) -> PlainTextResponse:
    return _verdict(data.is_alive(), "a thread that follows the topics has ended")


@_probes.api_route("/readyz", methods=["GET", "HEAD"])
async def readiness(data: Data) -> PlainTextResponse:
    return _verdict(data.is_ready(), "the topics have not been read yet")


def _verdict(is_well: bool, otherwise: str) -> PlainTextResponse:
    return PlainTextResponse("ok\n") if is_well else PlainTextResponse(f"{otherwise}\n", 503)


def build_app(mirror: Mirror, publisher: Publisher, lineage: RunMemory, access: Access) -> FastAPI:
    app = FastAPI(
        title="Streamer",
        version="1",
        openapi_url=f"{api.PREFIX}/openapi.json",
        docs_url=None,  # FastAPI's two pages load from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.mirror, app.state.publisher, app.state.lineage = mirror, publisher, lineage
    problem = {"model": Problem, "description": "`error` says what is wrong."}
    for router in (reading.router, jobs.router, ledger.router, activity.router, publishing.router, repairing.router):
        app.include_router(router, prefix=api.PREFIX, responses={"4XX": problem, 503: problem})
    for router in (
        lists.router,
        details.router,
        asset.router,
        clearing.router,
        backfills.router,
        job_pages.router,
        activity_page.router,
        upstream.router,
        acting.router,
        signing_in.router,
        _probes,
    ):
        app.include_router(router, include_in_schema=False)
    if access.oidc:  # Authlib is slow to import.
        from streamer.web.oidc.cookies import Cookies
        from streamer.web.pages import oidc

        app.state.cookies = Cookies(access.oidc, mirror.prefix)
        app.include_router(oidc.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    for kind in (StreamerError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, refusal)
    app.add_middleware(PageDeadline)
    app.add_middleware(Guard, access=access)

    @cache  # It is slow to make, and few ask for it.
    def describe() -> dict[str, Any]:
        description = FastAPI.openapi(app)
        description["components"]["securitySchemes"] = {
            name: {"type": "http", "scheme": "bearer"} for name in ("token", "operator_token")
        }
        description["security"] = [{"token": []}] if access.reading_needs_token else []
        return description

    app.openapi = describe  # type: ignore[method-assign]
    return app
