"""SASL/OAUTHBEARER tokens that come from Python: a function of the user's, or AWS's signer."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from streamer.errors import InputError, KafkaTrouble, StreamerError

Token = tuple[Any, ...]
"""The token and its expiry in seconds since 1970; then a principal and extensions, if there are any."""
Fetch = Callable[[str | None], Token]

_MSK_IAM = "AWS_MSK_IAM"
_BUILT_IN_SOURCES = ("sasl.oauthbearer.method", "enable.sasl.oauthbearer.unsecure.jwt")
_YEAR_9999 = 253_402_300_799
_log = logging.getLogger("streamer.oauth")


def with_tokens(properties: Mapping[str, Any], bootstrap_servers: str) -> dict[str, Any]:
    """The properties as the client takes them."""
    settings = dict(properties)
    # A variable's underscores have become dots.
    source = settings.pop("oauth_cb", settings.pop("oauth.cb", None))
    mechanism = str(settings.get("sasl.mechanism") or settings.get("sasl.mechanisms") or "").upper()
    if mechanism == _MSK_IAM and source is None:
        from streamer.kafka.msk import iam_tokens  # It needs an extra that may not be installed.

        source = iam_tokens(bootstrap_servers)
    elif source is None:
        if mechanism == "OAUTHBEARER" and _uses_sasl(settings) and not settings.keys() & _BUILT_IN_SOURCES:
            raise InputError("OAUTHBEARER needs tokens: set oauth_cb, or sasl.oauthbearer.method=oidc.")
        return settings
    elif mechanism not in ("", "OAUTHBEARER"):
        raise InputError(f"oauth_cb is for sasl.mechanism=OAUTHBEARER, not {mechanism:.80}.")
    settings.setdefault("security.protocol", "SASL_SSL")
    if not _uses_sasl(settings):
        raise InputError("Signing in with tokens needs security.protocol=SASL_SSL or SASL_PLAINTEXT.")
    settings.pop("sasl.mechanisms", None)
    return settings | {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": _Tokens(_function(source))}


def _uses_sasl(settings: Mapping[str, Any]) -> bool:
    return str(settings.get("security.protocol")).upper().startswith("SASL_")


def _function(source: Any) -> Fetch:
    if isinstance(source, str):
        from pkgutil import resolve_name

        try:
            source = resolve_name(source)
        except Exception as error:  # Importing runs the user's code.
            # What is no name at all may be a token, so it is not repeated.
            cause = str(error) if isinstance(error, ImportError) and ":" in source else type(error).__name__
            raise InputError(f"oauth_cb must name a function on Python's path, as MODULE:NAME ({cause}).") from None
    if not callable(source):
        raise InputError(f"oauth_cb must be a function, or name one as MODULE:NAME, not a {type(source).__name__}.")
    fetch: Fetch = source
    return fetch


class _Tokens:
    """One token serves all of a connection's clients, which are many and often short-lived."""

    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch
        self._held: tuple[Token, float] = ((), 0)

    def __call__(self, config: str | None) -> Token:
        token, fresh_until = self._held
        if time.time() < fresh_until:
            return token
        try:
            token = self._fetched(config)
        except StreamerError as error:
            if token:  # A renewal, whose failure the client keeps to itself.
                _log.warning("%s", error)
            raise
        # A client asks again after four fifths of a token's life, and must then get a new one.
        self._held = (token, (time.time() + token[1]) / 2)
        return token

    def _fetched(self, config: str | None) -> Token:
        try:
            token = self._fetch(config)
        except StreamerError:
            raise
        except Exception as error:  # Its text may quote a secret.
            raise KafkaTrouble(f"Cannot get a token for Kafka: oauth_cb raised {type(error).__name__}.") from None
        match token:
            case (str(), int() | float() as expiry, *rest) if len(rest) <= 2 and expiry < _YEAR_9999:
                if expiry <= time.time():
                    raise KafkaTrouble("oauth_cb gave a token that has expired. Its expiry is in seconds since 1970.")
                return tuple(token)
        raise InputError("oauth_cb must return the token, and its expiry in seconds since 1970.")
