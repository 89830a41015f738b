"""Exchanging a token for a cookie. The API token's can only read; the operator token's can also use the forms."""

import re

from fastapi import APIRouter, BackgroundTasks, Request, Response
from fastapi.responses import RedirectResponse

from streamer import times
from streamer.web.access import OPERATOR_SESSION_LENGTH, SESSION_LENGTH, Access
from streamer.web.bodies import read_form
from streamer.web.data.sign_outs import mark_of, share
from streamer.web.masking import Verbatim
from streamer.web.parameters import Data
from streamer.web.rendering import render

_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")

router = APIRouter()


def _cookie_name(request: Request, is_operator: bool) -> str:
    """Browsers share cookies between a host's ports, where two deployments may be."""
    return f"{request.app.state.mirror.prefix}.{'operator' if is_operator else 'session'}"


def session_of(request: Request, *, is_operator: bool) -> str | None:
    """The cookie, if it is good and has not been signed out."""
    access: Access = request.state.access
    cookie = request.cookies.get(_cookie_name(request, is_operator), "")
    is_good = access.is_session(cookie, is_operator=is_operator)
    return cookie if is_good and mark_of(cookie) not in request.app.state.mirror.signed_out else None


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    access: Access = request.state.access
    form = await read_form(request)
    wanted = form["next"] if _OWN_ADDRESS.fullmatch(form.get("next", "")) else "/"
    is_operator, needs_operator = access.is_operator_token(form.get("token", "")), "operator" in form
    if not is_operator and (needs_operator or not access.is_token(form.get("token", ""))):
        return render(request, "sign_in.html", 401, next=Verbatim(wanted), is_wrong=True, needs_operator=needs_operator)
    length = OPERATOR_SESSION_LENGTH if is_operator else SESSION_LENGTH
    response = RedirectResponse(wanted, 303)
    response.set_cookie(
        _cookie_name(request, is_operator),
        access.session(times.now() + length, is_operator=is_operator),
        max_age=length // times.SECOND,
        httponly=True,
        samesite="lax",  # This lets a link in an alert open signed in.
        secure=request.headers.get("origin", "").startswith("https://"),  # Only the browser knows of a proxy's TLS.
    )
    return response


@router.get("/sign-in")
async def leave_the_form() -> Response:
    return RedirectResponse("/", 303)


@router.post("/sign-out")
async def sign_out(request: Request, data: Data, afterwards: BackgroundTasks) -> Response:
    response, marks = RedirectResponse("/", 303), []
    for is_operator in (False, True):
        response.delete_cookie(_cookie_name(request, is_operator))
        if cookie := session_of(request, is_operator=is_operator):
            marks.append(mark_of(cookie))
    if marks:
        data.signed_out.update(marks)
        afterwards.add_task(share, data.connection, marks)
    return response
