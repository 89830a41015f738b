"""An action's page. Opening it previews the action, and confirming does just that, or shows a new preview."""

import uuid
from collections.abc import Mapping
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from streamer.control.answers import Repair
from streamer.control.confirming import Confirmation
from streamer.errors import Forbidden, InputError, KafkaTrouble
from streamer.kafka.errors import AccessDenied, MissingTopic
from streamer.web.bodies import read_form
from streamer.web.operators import require_operator, steering_for
from streamer.web.pages.actions import ACTIONS, Submission
from streamer.web.parameters import Data
from streamer.web.rendering import address, render

_WAIT_SECONDS = 3

router = APIRouter()


@router.get("/do/{name}")
def preview_page(request: Request, data: Data, name: str) -> Response:
    return _page(request, data, name, request.query_params, is_dry=True)


@router.post("/do/{name}")
def perform(request: Request, data: Data, name: str, form: Annotated[dict[str, str], Depends(read_form)]) -> Response:
    return _page(request, data, name, form, is_dry=False)


def _page(request: Request, data: Data, name: str, given: Mapping[str, str], *, is_dry: bool) -> Response:
    if (action := ACTIONS.get(name)) is None:
        raise HTTPException(404)
    values = {field.name: value for field in action.fields if (value := given.get(field.name))}
    require_operator(request, address(f"/do/{name}", **values))
    values = {field: typed for field, value in values.items() if (typed := _as_meant(data, values, field, value))}
    answer, mistake, status = None, None, 200
    if _is_cut_off(data):  # Finding that out again would take a quarter of a minute.
        message = "An action needs it, and so does its preview. Nothing was changed."
        return render(request, "error.html", 503, heading="Kafka cannot be reached", message=message)
    # The form's id is sent again with it, so a second click or a reload repeats nothing.
    request_id = (not is_dry and given.get("request_id")) or uuid.uuid4().hex
    confirmation = Confirmation(given.get("previewed", ""), action.follows_events and "accepts_events" in given)
    if not action.needs_one_of or values.keys() & action.needs_one_of:
        options = {"dry_run": is_dry, "reason": given.get("reason", "").strip() or None, "request_id": request_id}
        try:
            client = steering_for(request, given.get("by", "").strip() or "the web UI", _WAIT_SECONDS)
            answer = action.perform(Submission(client.through(confirmation), values, options))
            answer["warnings"] = list(map(action.in_its_words, answer["warnings"]))
        except (InputError, Forbidden) as error:  # The form stays, since a narrower choice may be allowed.
            mistake, status = action.in_its_words(str(error)), 403 if isinstance(error, Forbidden) else 400
    is_preview = answer is None or confirmation.token is not None
    if answer and not is_preview and (backfill := _started_backfill(answer)):
        return RedirectResponse(f"/backfills/{backfill}", 303)
    return render(
        request,
        "action.html",
        status if mistake or is_dry or (answer and answer["ok"] and not is_preview) else 409,
        name=name,
        action=action,
        values=values,
        answer=answer,
        mistake=mistake,
        is_preview=is_preview,
        has_changed=bool(answer and is_preview and not is_dry),
        previewed=confirmation.token,
        request_id=request_id,
        by=given.get("by", "") if not is_dry else "",
        reason=given.get("reason", ""),
    )


def _is_cut_off(data: Data) -> bool:
    """After an outage the state takes long to read again, but one reader that works shows that Kafka is back."""
    troubles = (each.trouble for each in (data.state, data.runs, data.problems))
    return all(
        isinstance(each, KafkaTrouble) and not isinstance(each, MissingTopic | AccessDenied) for each in troubles
    )


def _as_meant(data: Data, values: Mapping[str, str], field: str, value: str) -> str:
    """Space around a value comes from pasting it, unless there really is such a key."""
    if field != "partition_key" or value == value.strip():
        return value.strip()
    with data.state.get().held() as now:
        trigger, asset = values.get("trigger", ""), now.view.catalogue.listed_as(values.get("asset", ""))
        if trigger in now.view.stored and value in now.view.stored[trigger].readiness:
            return value
    return value if asset and value in data.keys_of(asset).standings else value.strip()


def _started_backfill(answer: Repair) -> str | None:
    first = answer["outcomes"][0] if answer["ok"] and answer["outcomes"] else None
    return first["request_id"] if first and first["action"] == "backfill" else None
