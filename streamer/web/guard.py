"""What every request passes through: the checks before it, and the headers after."""

from __future__ import annotations

import re
from contextlib import suppress

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamer.errors import InputError
from streamer.web.access import Access
from streamer.web.bodies import read_form
from streamer.web.hosts import is_loopback
from streamer.web.oidc.settings import CALLBACK_PATH, START_PATH
from streamer.web.refusals import NeedsSignIn, needs_token, refusal
from streamer.web.rendering import address
from streamer.web.signing_in import person_of, session_of
from streamer.web.tokens import TokenFiles

_PROBES = ("/healthz", "/readyz")
_SIGNING_IN = (("POST", "/sign-in"), ("GET", START_PATH), ("GET", CALLBACK_PATH))
_RETRY = {"Refresh": "2"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._tokens = TokenFiles(access)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        is_static = scope["path"].startswith("/static/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"Cache-Control": "no-cache" if is_static else "no-store"}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        request = Request(scope, receive)
        state = request.state
        state.access = self._tokens.current()
        state.person = person_of(request)
        state.is_operator = session_of(request, is_operator=True) is not None
        state.is_signed_in = bool(state.person or state.is_operator or session_of(request, is_operator=False))
        objection = self._objection(request)
        state.may_read = objection is None
        is_stranger = objection is not None and objection.status_code == 401
        is_open = is_static or scope["path"] in _PROBES
        if objection is None or is_open or (is_stranger and (request.method, scope["path"]) in _SIGNING_IN):
            await self._app(scope, receive, send_with_headers)
            return
        if is_stranger and not scope["path"].startswith("/api/"):
            objection = NeedsSignIn(await _wanted(request), as_operator=False)
        await refusal(request, objection)(scope, receive, send_with_headers)

    def _objection(self, request: Request) -> HTTPException | None:
        access, host = request.state.access, re.sub(r":[0-9]*$", "", request.headers.get("host", "")).strip("[]")
        if access.is_local_only and not is_loopback(host):
            # Otherwise any site could point its own name at 127.0.0.1, and read these pages as its own.
            return HTTPException(
                403, "This server answers only as localhost. For another name, set a token or pass --allow-anonymous."
            )
        if request.method not in ("GET", "HEAD") and _is_cross_site(request):
            return HTTPException(403, "Another site's page may not post here.")
        needs_sign_outs = request.state.is_signed_in and request.scope["path"] != "/sign-out"
        if needs_sign_outs and (why := request.app.state.mirror.why_sign_outs_are_unknown()):
            return HTTPException(503, f"The server {why}, and does not know yet who has signed out.", _RETRY)
        authorization = request.headers.get("authorization", "")
        if not access.reading_needs_token or access.is_bearer(authorization) or access.is_operator(authorization):
            return None
        return None if request.state.is_signed_in else needs_token()


async def _wanted(request: Request) -> str:
    """Where to go after signing in. For a confirmation that came too late, that is its preview."""
    path, query = (request.scope[part].decode("latin-1") for part in ("raw_path", "query_string"))
    if request.method != "POST":
        return f"{path}?{query}" if query else path
    if path.startswith("/do/"):
        with suppress(HTTPException, InputError):
            form = await read_form(request)
            return address(path, **{name: value for name, value in form.items() if name not in ("by", "request_id")})
    return "/"


def _is_cross_site(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
