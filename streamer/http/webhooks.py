"""Posting JSON to a webhook, for jobs and for alerts."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from streamer.errors import InputError
from streamer.http.client import Exchange, NoAnswer, read_body
from streamer.supervisor import Supervisor

TOKEN_VARIABLE = "STREAMER_WEBHOOK_TOKEN"
_HEADER = re.compile(r"([A-Za-z0-9!#$%&'*+.^_`|~-]+):[ \t]*([\x20-\x7e]*)")
_KEPT_IN_URLS = "/%:=&?~+!$,;'@()*[]"

Wait = Callable[[Callable[[float], bool]], None]
"""Is given a function that blocks for some seconds and says whether the request has ended. It raises to give up."""


class Answer(NamedTuple):
    status: int
    retry_after: str
    body: bytes


class WebhookFailed(Exception):
    """There is no `answer` if the webhook gave none."""

    def __init__(self, message: str, answer: Answer | None = None) -> None:
        super().__init__(message)
        self.answer = answer


class Webhook:
    """No message quotes more of the URL than its host, nor any header: both often hold a secret."""

    def __init__(self, url: str, headers: Sequence[str] = (), token: str | None = None) -> None:
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
            host = parts.netloc.rpartition("@")[2]
            if re.search(r"[\x00-\x20\x7f]", host):
                raise ValueError
            path, query = quote(parts.path, _KEPT_IN_URLS), quote(parts.query, _KEPT_IN_URLS)
        except ValueError:
            raise InputError("The webhook must be a URL such as https://host/path.") from None
        self.host = host
        self.url = parts._replace(netloc=host, path=path, query=query, fragment="").geturl()
        self.headers: dict[str, str] = {}
        """The headers that the user gave, by their names in lower case."""
        if parts.username is not None:
            user = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self.headers["authorization"] = f"Basic {base64.b64encode(user.encode()).decode()}"
        for line in [*([f"Authorization: Bearer {token.strip()}"] if token else []), *headers]:
            header = _HEADER.fullmatch(line)
            if not header:
                raise InputError("Write each header as 'Name: value'. A header or a token must be one line of ASCII.")
            self.headers[header[1].lower()] = header[2].rstrip()

    def post(self, body: object, key: str, timeout: float, wait: Wait, refusal_bytes: int = 0) -> None:
        """Raises WebhookFailed unless it answers 2xx, with so many bytes of the body of a refusal.

        `key` is the same each time that this body is sent. `wait` must give up after `timeout` seconds, which closes
        the connection.
        """
        headers = {"content-type": "application/json", **self.headers, "idempotency-key": quote(key, safe="")}
        exchange, supervisor = Exchange(), Supervisor()

        def send() -> None:
            # The socket waits a little longer than `wait`, so that a time-out is always reported in the same way.
            with exchange.open("POST", self.url, headers, json.dumps(body).encode(), timeout + 1) as response:
                if not response.is_success:
                    said = read_body(response, refusal_bytes) if refusal_bytes and response.is_error else b""
                    answer = Answer(response.status_code, response.headers.get("Retry-After", ""), said)
                    hint = "; redirects are not followed" if answer.status < 400 else ""
                    raise WebhookFailed(f"the webhook at {self.host} answered {answer.status}{hint}", answer)

        try:
            supervisor.start("streamer-webhook", send)
            wait(supervisor.join)
            supervisor.check()
        except NoAnswer as error:
            raise WebhookFailed(f"the webhook at {self.host} did not answer: {error}") from None
        finally:
            exchange.abort()
