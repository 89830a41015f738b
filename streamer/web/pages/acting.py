"""An action's page. Opening it previews the action by a dry run, and its form posts just what was previewed."""

import uuid
from collections.abc import Mapping
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from streamer.errors import InputError
from streamer.web.bodies import read_form
from streamer.web.operators import require_operator, steering_for
from streamer.web.pages.actions import ACTIONS, Submission
from streamer.web.parameters import Data
from streamer.web.rendering import address, render

_WAIT_SECONDS = 5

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
    answer, mistake = None, None
    if not (is_dry and action.needs_one_of) or values.keys() & action.needs_one_of:
        # The form's id is sent again with it, so a second click or a reload repeats nothing.
        options = {"dry_run": is_dry, **{each: given.get(each) or None for each in ("reason", "request_id")}}
        try:
            client = steering_for(request, given.get("by") or "the web UI", _WAIT_SECONDS)
            answer = action.perform(Submission(client, values, options))
        except InputError as error:
            mistake = str(error)
    return render(
        request,
        "action.html",
        400 if mistake else 200 if is_dry or (answer and answer["ok"]) else 409,
        name=name,
        action=action,
        values=values,
        answer=answer,
        mistake=mistake,
        is_preview=is_dry or mistake is not None,
        request_id=uuid.uuid4().hex,
    )
