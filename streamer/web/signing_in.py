"""Exchanging a token for a cookie, and signing out of any session.

The API token's cookie can only read, and the operator token's can also use the forms.
"""

import re

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from streamer import times
from streamer.web.access import OPERATOR_SESSION_LENGTH, SESSION_LENGTH, Access
from streamer.web.bodies import read_form
from streamer.web.masking import Verbatim
from streamer.web.oidc.roles import Person
from streamer.web.oidc.settings import START_PATH
from streamer.web.parameters import Data
from streamer.web.rendering import address, render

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
    return cookie if is_good and cookie not in request.app.state.mirror.signed_out else None


def person_of(request: Request) -> Person | None:
    """Who has signed in through the provider, and has not signed out."""
    person: Person | None = request.app.state.cookies.person(request) if request.state.access.oidc else None
    return person if person and person.session_id not in request.app.state.mirror.signed_out else None


def own_address(wanted: str | None) -> str:
    return wanted if wanted and _OWN_ADDRESS.fullmatch(wanted) else "/"


def sign_in_page(
    request: Request,
    status: int,
    wanted: str,
    *,
    needs_operator: bool = False,
    problem: str | None = None,
    asks_again: bool = False,
) -> Response:
    """Signing in from it leads to `wanted`."""
    link = None
    if oidc := request.state.access.oidc:
        # It starts at the address that the provider will return to, since the cookie has to be there.
        link = address(oidc.web_url + START_PATH, next=wanted, again="yes" if asks_again else None)
    values = {"needs_operator": needs_operator, "problem": problem, "asks_again": asks_again}
    return render(request, "sign_in.html", status, next=Verbatim(wanted), provider_link=link, **values)


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    access: Access = request.state.access
    form = await read_form(request)
    wanted = own_address(form.get("next"))
    if access.oidc:
        return sign_in_page(request, 401, wanted, problem="On this server, tokens are only for programs.")
    is_operator, needs_operator = access.is_operator_token(form.get("token", "")), "operator" in form
    if not is_operator and (needs_operator or not access.is_token(form.get("token", ""))):
        problem = f"That is not the {'operator token' if needs_operator else 'token'}."
        return sign_in_page(request, 401, wanted, needs_operator=needs_operator, problem=problem)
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
def sign_out(request: Request, data: Data) -> Response:
    response = RedirectResponse("/", 303)
    for is_operator in (False, True):
        response.delete_cookie(_cookie_name(request, is_operator))
        if cookie := session_of(request, is_operator=is_operator):
            data.signed_out.add(cookie)
    if person := request.state.person:
        request.app.state.cookies.end_session(response)
        data.signed_out.add(person.session_id)
    return response
