"""Exchanging the token for a cookie, which can read and cannot publish."""

import re
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from streamer import limits, times
from streamer.web.access import SESSION_LENGTH, Access
from streamer.web.bodies import read_body
from streamer.web.rendering import render

_FORM_BYTES = 64 * limits.KIB
_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")

router = APIRouter()


def cookie_name(request: Request) -> str:
    """Browsers share cookies between a host's ports, where two deployments may be."""
    return f"{request.app.state.mirror.prefix}.session"


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    access: Access = request.app.state.access
    form = dict(parse_qsl((await read_body(request, _FORM_BYTES)).decode(errors="replace")))
    wanted = form["next"] if _OWN_ADDRESS.fullmatch(form.get("next", "")) else "/"
    if not access.is_token(form.get("token", "")):
        return render(request, "sign_in.html", 401, next=wanted, is_wrong=True)
    response = RedirectResponse(wanted, 303)
    response.set_cookie(
        cookie_name(request),
        access.session(times.now() + SESSION_LENGTH),
        max_age=SESSION_LENGTH // times.SECOND,
        httponly=True,
        samesite="lax",  # so that a link in an alert opens signed in
        secure=request.headers.get("origin", "").startswith("https://"),  # Only the browser knows of a proxy's TLS.
    )
    return response


@router.get("/sign-in")
async def leave_the_form() -> Response:
    return RedirectResponse("/", 303)


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    response = RedirectResponse("/", 303)
    response.delete_cookie(cookie_name(request))
    return response
