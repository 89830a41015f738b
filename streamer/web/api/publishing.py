"""The API's POST routes. They answer only once the broker has the events."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from pydantic import Field
from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer import limits
from streamer.errors import InputError
from streamer.integrations.openlineage.events import TooManyEvents
from streamer.integrations.openlineage.reports import Report, read_report
from streamer.messages.event import Event
from streamer.publish.publisher import Publisher
from streamer.web.access import TOKEN_VARIABLE, Access
from streamer.web.bodies import parse_body, read_body
from streamer.web.data.mirror import Mirror
from streamer.web.lineage.runs import RunMemory
from streamer.web.refusals import encodable, needs_token

BODY_BYTES = 4 * limits.KIB * limits.KIB
MOST_EVENTS = 10_000

_KEY = {"type": ["string", "null"], "maxLength": limits.KEY_LENGTH}
_EVENT = {
    "type": "object",
    "required": ["asset"],
    "properties": {
        "asset": {"type": "string", "maxLength": limits.NAME_LENGTH, "description": "A name or a URI."},
        "id": _KEY | {"description": "A repeat of an id is ignored. By default it is random."},
        "time": {"type": ["string", "null"], "format": "date-time"},
        "partition_key": _KEY,
        "source": {"type": ["string", "null"], "maxLength": limits.NAME_LENGTH},
        "extra": {"type": ["object", "null"]},
    },
}
_EVENTS = {"oneOf": [_EVENT, {"type": "array", "items": _EVENT, "maxItems": MOST_EVENTS}]}
_RUN_EVENT = {"type": "object", "description": "An OpenLineage RunEvent."}
_RUN_EVENTS = {"type": "array", "items": _RUN_EVENT, "maxItems": MOST_EVENTS}

router = APIRouter()


class PublishedEvent(TypedDict):
    asset: str
    id: str
    partition_key: str | None


class Published(TypedDict):
    events: list[PublishedEvent]
    notes: Annotated[list[str], Field(description="What was left out and why, and names that look mistyped.")]


async def _permitted_body(request: Request) -> bytes:
    """A browser's cookie is not enough, so no page anywhere can publish through a visitor."""
    access: Access = request.state.access
    if access.token is None:
        raise HTTPException(403, f"Publishing over HTTP is off until a token is set: {TOKEN_VARIABLE} or --token-file.")
    if not access.is_bearer(request.headers.get("authorization", "")):
        raise needs_token()
    return await read_body(request, BODY_BYTES)


Body = Annotated[bytes, Depends(_permitted_body)]
Running = Annotated[bool, Query(description="Also publish at each RUNNING event, for a job that never completes.")]


def _taking(schema: Mapping[str, object]) -> dict[str, object]:
    # The body is described by hand, since events are checked by the same code as on every other way in.
    body = {"required": True, "content": {"application/json": {"schema": schema}}}
    return {"requestBody": body, "security": [{"token": []}]}


@router.post("/events", openapi_extra=_taking(_EVENTS))
def publish_events(request: Request, body: Body) -> Published:
    """Publish an event, or a list of them in order. If one is invalid, none is sent."""
    events = parse_body(body)
    if not isinstance(events, dict | list):
        raise InputError("The body must be an event, as a JSON object, or a list of them.")
    return _publish(request, events if isinstance(events, list) else [events], ())


@router.post("/lineage", openapi_extra=_taking(_RUN_EVENT))
def publish_lineage(request: Request, body: Body, running: Running = False) -> Published:
    """OpenLineage's HTTP transport. A run's outputs are published when it completes, unless it has failed."""
    return _publish_reports(request, [read_report(parse_body(body))], running)


@router.post("/lineage/batch", openapi_extra=_taking(_RUN_EVENTS))
def publish_lineage_batch(request: Request, body: Body, running: Running = False) -> Published:
    """A list of OpenLineage events, in order. If one is invalid, none is taken."""
    run_events = parse_body(body)
    if not isinstance(run_events, list):
        raise InputError("The body must be a list of OpenLineage events.")
    _check_count(run_events)
    reports = []
    for number, run_event in enumerate(run_events, 1):
        try:
            reports.append(read_report(run_event))
        except InputError as error:
            raise InputError(f"event {number}: {error}") from None
    return _publish_reports(request, reports, running)


def _publish_reports(request: Request, reports: Sequence[Report | None], include_running: bool) -> Published:
    memory: RunMemory = request.app.state.lineage
    try:
        found = memory.judge([report for report in reports if report], include_running, MOST_EVENTS)
    except TooManyEvents as error:
        raise HTTPException(413, str(error)) from None
    return _publish(request, found.events, found.notes)


def _check_count(events: Sequence[Any]) -> None:
    if len(events) > MOST_EVENTS:
        raise HTTPException(413, f"The request has {len(events):,} events; the limit is {MOST_EVENTS:,}.")


def _publish(request: Request, events: Sequence[Any], notes: Sequence[str]) -> Published:
    _check_count(events)
    publisher: Publisher = request.app.state.publisher
    published = [_published(event) for event in publisher.publish_many(events)]
    notes = [*notes, *_near_misses(request.app.state.mirror, [event["asset"] for event in published])]
    return {"events": published, "notes": [*map(encodable, notes)]}


def _published(event: Event) -> PublishedEvent:
    assert event.id is not None  # The publisher gives one to each event that has none.
    return {"asset": event.asset, "id": event.id, "partition_key": event.partition_key}


def _near_misses(mirror: Mirror, assets: list[str]) -> list[str]:
    if mirror.state.latest is None:
        return []
    with mirror.state.latest.held() as now:
        meant = now.assets.meant_by(list(dict.fromkeys(assets)))
    return [f"{name} is not declared, so its events start nothing. Did you mean {meant[name]}?" for name in meant]
