"""What `serve` is told about its identity provider."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import SplitResult, urlsplit

from streamer.errors import InputError
from streamer.web.hosts import is_loopback
from streamer.web.oidc.roles import Grant, read_grants

SECRET_VARIABLE = "STREAMER_OIDC_CLIENT_SECRET"
URL_VARIABLE = "STREAMER_WEB_URL"
START_PATH = "/sign-in/start"
CALLBACK_PATH = "/sign-in/callback"


@dataclass(frozen=True, kw_only=True)
class OidcSettings:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    web_url: str
    """The server's address as browsers know it, with no slash at its end."""
    grants: tuple[Grant, ...]
    groups_claim: str = "groups"
    scopes: str | None = None
    """None asks for the usual ones that the provider has."""

    @property
    def redirect_uri(self) -> str:
        return self.web_url + CALLBACK_PATH

    @property
    def has_tls(self) -> bool:
        return self.web_url.startswith("https://")


def read_settings(
    issuer: str | None,
    client_id: str | None,
    viewers: Sequence[str],
    operators: Sequence[str],
    groups_claim: str | None,
    scopes: str | None,
) -> OidcSettings | None:
    """The secret and the server's own address come from the environment."""
    if issuer is None:
        if client_id or viewers or operators or groups_claim or scopes:
            raise InputError("--viewers, --operators and the other options for signing in need --oidc-issuer.")
        return None
    parts = _split(issuer, "--oidc-issuer", "https://id.example.com")
    if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise InputError("--oidc-issuer must start with https://, or the client secret would travel in the clear.")
    if not client_id:
        raise InputError("--oidc-issuer needs --oidc-client-id: the id that the provider has for this server.")
    if not (secret := os.environ.get(SECRET_VARIABLE, "").strip()):
        raise InputError(f"--oidc-issuer needs the client's secret in {SECRET_VARIABLE}.")
    own = _split(os.environ.get(URL_VARIABLE, "").strip(), URL_VARIABLE, "https://streamer.example.com")
    if own.path.strip("/"):
        raise InputError(f"{URL_VARIABLE} must have no path: the server has to be at the root of its host name.")
    if not (grants := read_grants(viewers, operators)):
        raise InputError("Nobody could sign in. Name a group with --viewers or --operators.")
    return OidcSettings(
        issuer=issuer.removesuffix("/.well-known/openid-configuration"),
        client_id=client_id,
        client_secret=secret,
        web_url=f"{own.scheme}://{own.netloc}",
        grants=grants,
        groups_claim=groups_claim or "groups",
        scopes=scopes,
    )


def _split(url: str, what: str, example: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        is_plain = parts.port != 0 and not (parts.query or parts.fragment or "@" in parts.netloc)
    except ValueError:
        is_plain = False
    if not (is_plain and parts.scheme in ("http", "https") and parts.hostname and url.isprintable() and " " not in url):
        raise InputError(f"To sign in through a provider, {what} must be an address such as {example}.")
    return parts
