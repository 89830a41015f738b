"""Talking to the identity provider. Authlib does the protocol, and this says in plain words what went wrong.

The provider's configuration and keys are read for each sign-in, so a change to either needs no restart.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth, StarletteOAuth2App
from joserfc.errors import JoseError

from streamer.errors import StreamerError
from streamer.web.oidc.claims import Identity, identity_in, is_enough
from streamer.web.oidc.settings import SECRET_VARIABLE, OidcSettings
from streamer.wording import shortened

_TIMEOUT_SECONDS = 10
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_CLIENT_ADVICE = f"Check --oidc-client-id and {SECRET_VARIABLE}."
_ADVICE = {
    "invalid_client": _CLIENT_ADVICE,
    "unauthorized_client": _CLIENT_ADVICE,
    "invalid_scope": "Name the scopes that this client may ask for with --oidc-scopes.",
    "invalid_grant": "The sign-in took too long, or was used already. Try again.",
    "expired_token": "Check this server's clock.",
}


class SignInFailed(StreamerError):
    """The provider refused, or its answer cannot be used."""


class WrongIssuer(SignInFailed):
    """The provider says that it has another name. No outage looks like that."""


class Flow(NamedTuple):
    """What the browser keeps while it is at the provider."""

    state: str
    nonce: str
    code_verifier: str


async def check_issuer(settings: OidcSettings) -> None:
    await _client(settings)


async def begin(settings: OidcSettings, *, asks_again: bool) -> tuple[str, Flow]:
    """The provider's address for the browser. `asks_again` lets a person who is signed in there use another account."""
    client = await _client(settings)
    made = await client.create_authorization_url(settings.redirect_uri, prompt="login" if asks_again else None)
    return made["url"], Flow(made["state"], made["nonce"], made["code_verifier"])


async def finish(settings: OidcSettings, flow: Flow, answer: Mapping[str, str]) -> Identity:
    """`answer` is the query that the browser came back with."""
    if "error" in answer or not answer.get("code"):
        raise _refusal("The provider did not sign you in", answer.get("error"), answer.get("error_description"))
    client = await _client(settings)
    with _explained("The provider gave no token for this sign-in"):
        token = await client.fetch_access_token(
            settings.redirect_uri, code=answer["code"], code_verifier=flow.code_verifier
        )
    with _explained("The provider's ID token cannot be trusted"):
        if not (claims := await client.parse_id_token(token, flow.nonce)):
            raise SignInFailed("The provider gave no ID token. Check that the client may use the scope openid.")
    if is_enough(claims, settings.groups_claim) or not client.server_metadata.get("userinfo_endpoint"):
        return identity_in(claims, settings.groups_claim)
    with _explained("The provider did not say who you are"):
        token["userinfo"] = claims  # Authlib checks that both speak of the same person.
        return identity_in({**await client.userinfo(token=token), **claims}, settings.groups_claim)


async def _client(settings: OidcSettings) -> StarletteOAuth2App:
    metadata = await _discover(settings.issuer)
    offered = metadata.get("scopes_supported") or ("profile", "email")
    scopes = settings.scopes.split() if settings.scopes else [s for s in ("profile", "email", "groups") if s in offered]
    methods = metadata.get("token_endpoint_auth_methods_supported") or ("client_secret_basic",)
    options = {
        "scope": " ".join(dict.fromkeys(["openid", *scopes])),
        "code_challenge_method": "S256",
        "token_endpoint_auth_method": f"client_secret_{'basic' if 'client_secret_basic' in methods else 'post'}",
        "timeout": _TIMEOUT_SECONDS,
    }
    client: StarletteOAuth2App = OAuth().register(
        "provider", client_id=settings.client_id, client_secret=settings.client_secret, client_kwargs=options
    )
    client.server_metadata.update(metadata)
    return client


async def _discover(issuer: str) -> dict[str, Any]:
    address = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
    with _explained(f"Cannot reach the identity provider at {issuer}"):
        async with httpx2.AsyncClient(timeout=_TIMEOUT_SECONDS) as http:
            response = await http.get(address)
        if response.is_server_error or response.status_code == httpx2.codes.TOO_MANY_REQUESTS:
            response.raise_for_status()
    try:
        metadata = response.json()
    except ValueError:
        metadata = None
    if not (isinstance(metadata, dict) and all(isinstance(metadata.get(key), str) for key in ("issuer", *_ENDPOINTS))):
        # A gateway answers 404 for a mistyped path, but also while the provider behind it restarts.
        raise SignInFailed(
            f"{address} is not a provider's configuration (status {response.status_code}). "
            "Unless the provider is down, check --oidc-issuer."
        )
    if metadata["issuer"].rstrip("/") != issuer.rstrip("/"):
        raise WrongIssuer(f"The provider at {issuer} calls itself {metadata['issuer']!r:.200}. Check --oidc-issuer.")
    return metadata


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError) as error:
        raise _refusal(failure, error.error, error.description) from None
    except httpx2.HTTPStatusError as error:
        advice = f" {_CLIENT_ADVICE}" if error.response.status_code == httpx2.codes.UNAUTHORIZED else ""
        raise SignInFailed(f"{failure}: it answered with the status {error.response.status_code}.{advice}") from None
    except httpx2.TimeoutException:
        raise SignInFailed(f"{failure}: no answer in {_TIMEOUT_SECONDS} s.") from None
    except (KeyError, TypeError) as error:  # Authlib takes the shape of a provider's JSON on trust.
        raise SignInFailed(f"{failure}: the provider's answer is malformed ({error!r:.200}).") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        advice = " SSL_CERT_FILE names the authorities to trust." if "CERTIFICATE_VERIFY" in str(error) else ""
        raise SignInFailed(f"{failure}: {str(error).rstrip('.') or type(error).__name__}.{advice}") from None


def _refusal(failure: str, code: str | None, description: str | None) -> SignInFailed:
    said = " ".join(": ".join(map(str, filter(None, [code, description]))).split()) or "it gave no reason"
    return SignInFailed(f"{failure} ({shortened(said, 400)}). {_ADVICE.get(code or '', '')}".strip())
