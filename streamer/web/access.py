"""Who may read, who may publish, and who may steer."""

from __future__ import annotations

import hmac
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from streamer import times
from streamer.errors import InputError
from streamer.text import read_text_file
from streamer.web.hosts import is_loopback
from streamer.web.oidc.settings import OidcSettings

TOKEN_VARIABLE = "STREAMER_API_TOKEN"
OPERATOR_TOKEN_VARIABLE = "STREAMER_OPERATOR_TOKEN"
SESSION_LENGTH = 7 * times.DAY
OPERATOR_SESSION_LENGTH = 12 * times.HOUR
_SHORTEST_TOKEN = 16  # Attempts are not limited, so a shorter one could be guessed.
_LONGEST_TOKEN = 1_024


def read_token(path: Path | None, variable: str = TOKEN_VARIABLE) -> str | None:
    """It is read from the file if one is given, and otherwise from the environment."""
    if path is None:
        token, origin = os.environ.get(variable, ""), variable
        if not token:
            return None
    else:
        token, origin = read_text_file(path, f"the token file {path}", 8 * _LONGEST_TOKEN), str(path)
    if not re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},{_LONGEST_TOKEN}}}", token := token.strip()):
        raise InputError(
            f"The token in {origin} must be {_SHORTEST_TOKEN} to {_LONGEST_TOKEN:,} ASCII characters with no spaces. "
            "To make one: openssl rand -hex 32"
        )
    return token


@dataclass(frozen=True, slots=True)
class Access:
    host: str
    token: str | None = field(repr=False)
    allow_anonymous: bool = False
    operator_token: str | None = field(default=None, repr=False)
    trusts_loopback: bool = False
    """For `streamer dev`: where no token is set, whoever reaches it on loopback may steer."""
    token_file: Path | None = None
    operator_token_file: Path | None = None
    oidc: OidcSettings | None = None
    """With it, people sign in through the provider, and tokens serve only programs."""

    def __post_init__(self) -> None:
        if self.operator_token is not None and self.operator_token == self.token:
            raise InputError("The operator token must differ from the API token, or every reader could steer.")
        if self.allow_anonymous and self.oidc and any(grant.is_for_viewers for grant in self.oidc.grants):
            raise InputError("--allow-anonymous lets anyone read, so --viewers would keep nobody out. Leave one out.")
        if self.is_local_only and not is_loopback(self.host):
            raise InputError(
                f"Other machines can reach {self.host!r:.80}. Set a token with {TOKEN_VARIABLE} or --token-file, "
                "let people sign in with --oidc-issuer, or pass --allow-anonymous to let anyone read."
            )

    @property
    def is_local_only(self) -> bool:
        """Whether listening on loopback is all that keeps others out."""
        return not (self.token or self.oidc or self.allow_anonymous)

    @property
    def reading_needs_token(self) -> bool:
        """A session serves in place of the token."""
        return bool(self.token or self.oidc) and not self.allow_anonymous

    @property
    def has_sessions(self) -> bool:
        return bool(self.token or self.operator_token or self.oidc)

    @property
    def anyone_may_steer(self) -> bool:
        return self.trusts_loopback and self.is_local_only and self.operator_token is None

    @property
    def can_be_steered(self) -> bool:
        """Whether anybody could change something from the pages."""
        if self.oidc:
            return not all(grant.is_for_viewers for grant in self.oidc.grants)
        return self.anyone_may_steer or self.operator_token is not None

    def is_operator_token(self, given: str) -> bool:
        return self.operator_token is not None and _same(given.strip(), self.operator_token)

    def is_operator(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        return scheme.lower() == "bearer" and self.is_operator_token(given)

    def is_token(self, given: str) -> bool:
        return self.token is not None and _same(given.strip(), self.token)

    def is_bearer(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        return scheme.lower() == "bearer" and self.is_token(given)

    def session(self, ends_at: int, *, is_operator: bool = False) -> str:
        """A cookie's value. It is signed and not stored, so every replica accepts it, and a new token ends it."""
        token = self.operator_token if is_operator else self.token
        assert token is not None
        return f"{ends_at}.{hmac.digest(token.encode(), f'session {ends_at}'.encode(), 'sha256').hex()}"

    def is_session(self, cookie: str, *, is_operator: bool = False) -> bool:
        found = re.match(r"[0-9]{1,20}", cookie)
        if found is None or self.oidc or (self.operator_token if is_operator else self.token) is None:
            return False
        return int(found[0]) > times.now() and _same(cookie, self.session(int(found[0]), is_operator=is_operator))


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
