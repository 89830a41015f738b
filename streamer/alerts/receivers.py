"""The webhook that alerts go to. Unlike a job's, its refusal is read: Slack says why only in the body."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit
from urllib.request import Request

from streamer.redact import Secrets
from streamer.runner.jobs import JobFailed
from streamer.runner.webhooks import Webhook
from streamer.wording import shortened

_READ_BYTES = 16_384
_LONGEST_REASON = 200
_SHORTEST_PART = 8
_LONGEST_WAIT = 3600  # A wrong header must not hold alerts for days.


class Refused(JobFailed):
    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class AlertWebhook(Webhook):
    def _send(self, request: Request, line: Any, timeout: float) -> None:
        line.http_response = line.https_response = self._inspect  # urllib shows each answer to such methods.
        super()._send(request, line, timeout)

    def _inspect(self, request: Request, answer: HTTPResponse) -> HTTPResponse:
        if answer.status < 400:
            return answer
        body = b""
        with answer, suppress(OSError, HTTPException):
            body = answer.read(_READ_BYTES)
        reason = shortened(" ".join(_masked(body.decode(errors="replace"), request).split()), _LONGEST_REASON)
        reason = "".join(filter(str.isprintable, reason))
        said = f"the webhook at {self._host} answered {answer.status}{f' ({reason})' if reason else ''}"
        raise Refused(said, seconds_asked(answer.headers.get("Retry-After", "")))


def seconds_asked(header: str) -> float:
    """`Retry-After` has either seconds or a date."""
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(header)) else float(header)
    return min(seconds, _LONGEST_WAIT) if seconds > 0 else 0


def _masked(text: str, request: Request) -> str:
    """A server may quote the request, any part of whose path, query or credentials may be the secret."""
    url = urlsplit(request.full_url)
    headers = [value for name, value in request.header_items() if name.lower() not in ("content-type", "user-agent")]
    parts = [*url.path.split("/"), *(value for _, value in parse_qsl(url.query)), *" ".join(headers).split()]
    values = [url.path, url.query, *headers, *(part for part in parts if len(part) >= _SHORTEST_PART)]
    return Secrets({**os.environ, "secret": "\n".join([*values, *map(unquote, values)])}).masked(text)
