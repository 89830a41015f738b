"""From an error to an answer: JSON for the API, a page for a browser."""

from __future__ import annotations

import logging
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from streamer.errors import Forbidden, InputError, KafkaTrouble, NotFound
from streamer.web.data.following import Unavailable
from streamer.web.masking import MaskedResponse
from streamer.web.rendering import render
from streamer.web.signing_in import sign_in_page

log = logging.getLogger("streamer.web")


class NeedsSignIn(HTTPException):
    """The browser is asked to sign in, and then goes to `wanted`."""

    def __init__(self, wanted: str, *, as_operator: bool) -> None:
        super().__init__(403 if as_operator else 401, headers=None if as_operator else needs_token().headers)
        self.wanted, self.as_operator = wanted, as_operator


def needs_token() -> HTTPException:
    message = "The token is missing or wrong. Send it in the header `Authorization: Bearer TOKEN`."
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def encodable(text: str) -> str:
    """JSON can spell lone surrogates, which then turn up in messages."""
    return text.encode(errors="backslashreplace").decode()


def refusal(request: Request, error: Exception) -> Response:
    status, message = _status_and_message(error)
    response: Response
    if request.scope["path"].startswith("/api/"):
        response = MaskedResponse({"error": encodable(message)}, status)
    elif isinstance(error, NeedsSignIn):
        response = sign_in_page(request, status, error.wanted, needs_operator=error.as_operator)
    elif not request.state.may_read:
        response = Response(message, status, media_type="text/plain")  # A page would show the deployment's state.
    elif isinstance(error, KafkaTrouble) and request.app.state.mirror.state.read_at:
        # Its own words advise on a first connection, and this server has had one.
        log.warning("%s", error)
        message = "Kafka did not answer, and this page needs it. The server's log has the cause."
        message += " The change may have been stored: look before you repeat it." if request.method == "POST" else ""
        response = render(request, "error.html", status, heading="Kafka cannot be reached", message=message)
    elif isinstance(error, Unavailable):
        response = render(request, "unavailable.html", message=message)
    else:
        response = render(request, "error.html", status, heading=HTTPStatus(status).phrase, message=message)
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


def _status_and_message(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        is_unrouted = error.status_code == HTTPStatus.NOT_FOUND
        return error.status_code, "There is nothing at this address." if is_unrouted else error.detail
    if isinstance(error, RequestValidationError):
        return 400, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
    if isinstance(error, Forbidden):
        return 403, str(error)
    return 404 if isinstance(error, NotFound) else 400 if isinstance(error, InputError) else 503, str(error)
