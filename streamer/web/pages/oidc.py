"""The way to the identity provider, and back."""

import logging

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from streamer.web.oidc import provider
from streamer.web.oidc.claims import Identity
from streamer.web.oidc.cookies import Cookies
from streamer.web.oidc.provider import SignInFailed
from streamer.web.oidc.settings import CALLBACK_PATH, START_PATH, URL_VARIABLE, OidcSettings
from streamer.web.signing_in import own_address, sign_in_page

log = logging.getLogger("streamer.web")

router = APIRouter()


@router.get(START_PATH)
async def start(request: Request) -> Response:
    cookies: Cookies = request.app.state.cookies
    wanted = own_address(request.query_params.get("next"))
    try:
        address, flow = await provider.begin(request.state.access.oidc, asks_again="again" in request.query_params)
    except SignInFailed as error:
        return _failure(request, 503, wanted, str(error))
    response = RedirectResponse(address, 303)
    cookies.keep_flow(request, response, flow, wanted)
    return response


@router.get(CALLBACK_PATH)
async def callback(request: Request) -> Response:
    settings: OidcSettings = request.state.access.oidc
    cookies: Cookies = request.app.state.cookies
    if not (kept := cookies.flow(request, request.query_params.get("state", ""))):
        if request.state.person:  # The Back button leads here.
            return RedirectResponse("/", 303)
        problem = (
            "This sign-in took too long, or did not start in this browser. Try again. If it keeps happening, "
            f"allow cookies, and check that {URL_VARIABLE} is the address that you use. It is {settings.web_url}."
        )
        return sign_in_page(request, 400, "/", problem=problem)
    flow, wanted = kept
    response: Response = RedirectResponse(wanted, 303)
    try:
        identity = await provider.finish(settings, flow, request.query_params)
        if earlier := request.state.person:  # Its groups are out of date, and Sign out would no longer reach it.
            request.app.state.mirror.signed_out.add(earlier.session_id)
        if any(grant.group in (identity.groups or ()) for grant in settings.grants):
            cookies.start_session(response, identity.name, identity.groups or ())
            log.info("%s signed in.", identity.name)
        else:
            response = _failure(request, 403, wanted, _why_not(settings, identity))
    except SignInFailed as error:
        response = _failure(request, 403 if "error" in request.query_params else 503, wanted, str(error))
    cookies.drop_flow(response, flow)
    return response


def _failure(request: Request, status: int, wanted: str, problem: str) -> Response:
    log.warning("A sign-in failed. %s", problem)
    return sign_in_page(request, status, wanted, problem=problem, asks_again=status == 403)


def _why_not(settings: OidcSettings, identity: Identity) -> str:
    name = identity.name
    if identity.groups is None and identity.has_too_many_groups:
        return f"{name} is in too many groups for the provider to list. Have it send only this application's groups."
    if identity.groups is None:
        return (
            f"The provider listed no groups for {name} in the claim {settings.groups_claim!r}. If there should be "
            "some, check the provider's settings for this client, --oidc-groups-claim and --oidc-scopes."
        )
    why = f"{name} is in no group that may use this server. Ask whoever runs it."
    misread = (f"{grant.group}:{project}" for grant in settings.grants for project in grant.projects or ())
    if group := next((each for each in misread if each in identity.groups), None):
        why += f" For the group {group}, --operators needs :PROJECT or :* after that name."
    return why
