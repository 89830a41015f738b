"""Who asks for a change, and whether they may. Every page and route that changes something starts here."""

from fastapi import HTTPException, Request

from streamer.control.steering import Steering
from streamer.errors import Forbidden
from streamer.web.access import OPERATOR_TOKEN_VARIABLE, Access
from streamer.web.oidc.roles import Person
from streamer.web.refusals import NeedsSignIn, needs_token

_OPERATOR_SETTINGS = f"{OPERATOR_TOKEN_VARIABLE} or --operator-token-file"


def require_operator(request: Request, preview: str | None = None) -> None:
    """Raises unless the request may change something. A page gives the `preview` to return to after signing in."""
    access: Access = request.state.access
    if access.anyone_may_steer:
        return
    if person := _person(request):
        if not person.is_operator:
            raise Forbidden(f"{person.name} is a viewer here. Changing anything needs one of the operators' groups.")
    elif preview is not None:
        if not (access.oidc or access.operator_token):
            raise HTTPException(403, f"These pages can only read until an operator token is set: {_OPERATOR_SETTINGS}.")
        if not request.state.is_operator:
            raise NeedsSignIn(preview, as_operator=True)
    elif not access.is_operator(authorization := request.headers.get("authorization", "")):
        if access.operator_token is None:
            raise HTTPException(403, f"Steering over HTTP is off until an operator token is set: {_OPERATOR_SETTINGS}.")
        raise HTTPException(403, "This needs the operator token.") if access.is_bearer(authorization) else needs_token()


def steering_for(request: Request, given_name: str, wait: float) -> Steering:
    """A client that records the right name, and raises `Forbidden` for a plan beyond the person's projects."""
    connection = request.app.state.mirror.connection
    if person := _person(request):
        return Steering.over(connection, by=person.name, wait=wait, is_verified=True, projects=person.projects)
    # Where people sign in, readers take a name for verified, so one that a program gives must not pass for such.
    return Steering.over(connection, by=f"{given_name} (token)" if request.state.access.oidc else given_name, wait=wait)


def _person(request: Request) -> Person | None:
    """Who has signed in, unless the request speaks with the operator token."""
    has_token = request.state.access.is_operator(request.headers.get("authorization", ""))
    return None if has_token else request.state.person
