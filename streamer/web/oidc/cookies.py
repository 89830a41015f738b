"""What the browser holds: a sign-in that is under way, and then a session.

Both are sealed with a key that comes from the client's secret. So every server can open them with nothing stored, and
a new secret ends them all.
"""

from __future__ import annotations

import hashlib
import json
import secrets
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Collection
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from fastapi import Request, Response

from streamer import times
from streamer.web.oidc.provider import Flow, SignInFailed
from streamer.web.oidc.roles import Person, person_with
from streamer.web.oidc.settings import OidcSettings

_SESSION_LENGTH = 12 * times.HOUR
_FLOW_LENGTH = 30 * times.MINUTE
_FLOWS_KEPT = 3  # Each tab has its own, and proxies limit the size of a header.
_LONGEST_ADDRESS = 1_200
_COOKIE_BYTES = 4_096  # A browser drops a larger one without a word.


class Cookies:
    def __init__(self, settings: OidcSettings, prefix: str) -> None:
        self._settings = settings
        # The prefix __Host- keeps other hosts of the domain from setting it. Browsers allow that only with TLS.
        self._session_name = f"{'__Host-' if settings.has_tls else ''}{prefix}.person"
        self._flow_prefix = f"{self._session_name}.flow."
        salt = json.dumps([settings.issuer.rstrip("/"), settings.client_id, prefix]).encode()
        secret = settings.client_secret.encode(errors="replace")
        self._fernet = Fernet(urlsafe_b64encode(hashlib.scrypt(secret, salt=salt, n=2**14, r=8, p=1, dklen=32)))
        self._digests = {grant.group: _digest(grant.group) for grant in settings.grants}

    def keep_flow(self, request: Request, response: Response, flow: Flow, wanted: str) -> None:
        earlier = [name for name in request.cookies if name.startswith(self._flow_prefix)]  # The oldest come first.
        for name in earlier[: 1 - _FLOWS_KEPT]:
            self._delete(response, name)
        wanted = wanted if len(wanted) <= _LONGEST_ADDRESS else "/"
        self._set(response, self._flow_prefix + flow.state, [flow, wanted], _FLOW_LENGTH)

    def flow(self, request: Request, state: str) -> tuple[Flow, str] | None:
        """The sign-in that this browser began with that state, and the address that it then wanted."""
        kept = self._open(request, self._flow_prefix + state)
        return kept and (Flow(*kept[0]), kept[1])

    def drop_flow(self, response: Response, flow: Flow) -> None:
        self._delete(response, self._flow_prefix + flow.state)

    def start_session(self, response: Response, name: str, groups: Collection[str]) -> None:
        """A person may have thousands of groups with long names, so it holds digests of those that grant a role."""
        digests = [digest for group, digest in self._digests.items() if group in groups]
        self._set(response, self._session_name, [name, secrets.token_hex(16), *digests], _SESSION_LENGTH)

    def person(self, request: Request) -> Person | None:
        """The roles follow from today's options, so a group that is taken out of them loses its role at once."""
        if not (session := self._open(request, self._session_name)):
            return None
        name, session_id, *digests = session
        return person_with(self._settings.grants, lambda group: self._digests[group] in digests, name, session_id)

    def end_session(self, response: Response) -> None:
        self._delete(response, self._session_name)

    def _set(self, response: Response, name: str, content: list[Any], length: int) -> None:
        plain = json.dumps([name, times.now() + length, content], separators=(",", ":"))
        sealed = self._fernet.encrypt(plain.encode()).decode().rstrip("=")  # With padding, it would be quoted.
        if len(name) + len(sealed) >= _COOKIE_BYTES:
            raise SignInFailed("You are in more groups that have a role here than a cookie can hold.")
        # With "lax", the cookie comes along from the provider's page, and from a link in an alert.
        response.set_cookie(
            name, sealed, length // times.SECOND, secure=self._settings.has_tls, httponly=True, samesite="lax"
        )

    def _open(self, request: Request, name: str) -> Any:
        if not (sealed := request.cookies.get(name)):
            return None
        try:
            sealed_as, ends_at, content = json.loads(self._fernet.decrypt(sealed + "=" * (-len(sealed) % 4)))
        except (InvalidToken, ValueError):
            return None
        return content if sealed_as == name and ends_at > times.now() else None

    def _delete(self, response: Response, name: str) -> None:
        response.delete_cookie(name, secure=self._settings.has_tls, httponly=True)


def _digest(group: str) -> str:
    return b64encode(hashlib.blake2b(group.encode(errors="replace"), digest_size=6).digest()).decode()
