"""The API's POST routes. They answer only once the broker has the events."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request

from streamer import limits
from streamer.client.publisher import Publisher
from streamer.errors import InputError
from streamer.integrations.openlineage import events_from
from streamer.messages.formats import Record
from streamer.web.access import TOKEN_VARIABLE, Access
from streamer.web.api.models import Published
from streamer.web.bodies import parse_body, read_body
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

router = APIRouter()


async def _permitted_body(request: Request) -> bytes:
    """A browser's cookie is not enough, so no page anywhere can publish through a visitor."""
    access: Access = request.app.state.access
    if access.token is None:
        raise HTTPException(403, f"Publishing over HTTP is off until a token is set: {TOKEN_VARIABLE} or --token-file.")
    if not access.is_bearer(request.headers.get("authorization", "")):
        raise needs_token()
    return await read_body(request, BODY_BYTES)


Body = Annotated[bytes, Depends(_permitted_body)]


def _taking(schema: Record) -> Record:
    # Described by hand: the events are checked by the same code as on every other way in.
    body = {"required": True, "content": {"application/json": {"schema": schema}}}
    return {"requestBody": body, "security": [{"token": []}]}


@router.post("/events", response_model=Published, openapi_extra=_taking(_EVENTS))
def publish_events(request: Request, body: Body) -> Record:
    """Publish an event, or a list of them in order. If one is invalid, none is sent."""
    events = parse_body(body)
    if not isinstance(events, dict | list):
        raise InputError("The body must be an event, as a JSON object, or a list of them.")
    return _publish(request, events if isinstance(events, list) else [events], ())


@router.post("/lineage", response_model=Published, openapi_extra=_taking(_RUN_EVENT))
def publish_lineage(request: Request, body: Body) -> Record:
    """OpenLineage's HTTP transport. Each output of a COMPLETE event is published; other events are passed over."""
    found = events_from(parse_body(body))
    return _publish(request, found.events, found.notes)


def _publish(request: Request, events: Sequence[Any], notes: Sequence[str]) -> Record:
    if len(events) > MOST_EVENTS:
        raise HTTPException(413, f"The request has {len(events):,} events; the limit is {MOST_EVENTS:,}.")
    publisher: Publisher = request.app.state.publisher
    return {"events": [event.to_dict() for event in publisher.publish_many(events)], "notes": [*map(encodable, notes)]}
