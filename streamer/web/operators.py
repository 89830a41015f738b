"""Who asks for a change, and whether they may. Every page and route that changes something starts here."""

from fastapi import HTTPException, Request

from streamer.control.steering import Steering
from streamer.web.access import OPERATOR_TOKEN_VARIABLE, Access
from streamer.web.refusals import NeedsOperator, needs_token


def require_operator(request: Request, preview: str | None = None) -> None:
    """Raises unless the request may change something. A page gives the `preview` to return to after signing in."""
    access: Access = request.state.access
    if access.anyone_may_steer:
        return
    how = f"{OPERATOR_TOKEN_VARIABLE} or --operator-token-file"
    if preview is not None:
        if not access.can_be_steered:
            raise HTTPException(403, f"These pages can only read until an operator token is set: {how}.")
        if not request.state.is_operator:
            raise NeedsOperator(preview)
    elif not access.is_operator(authorization := request.headers.get("authorization", "")):
        if not access.can_be_steered:
            raise HTTPException(403, f"Steering over HTTP is off until an operator token is set: {how}.")
        raise HTTPException(403, "This needs the operator token.") if access.is_bearer(authorization) else needs_token()


def steering_for(request: Request, given_name: str, wait: float) -> Steering:
    """A client that records the right name, and raises `Forbidden` for a plan beyond the person's projects."""
    return Steering.over(request.app.state.mirror.connection, by=given_name, wait=wait)
