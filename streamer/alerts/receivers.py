"""The webhook that alerts go to. Unlike a job's, its refusal is read: Slack says why only in the body."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import parse_qsl, unquote, urlsplit

from streamer.errors import Interrupted
from streamer.http.webhooks import Webhook, WebhookFailed
from streamer.redact import Secrets
from streamer.wording import shortened

_POST_SECONDS = 20
_CHECK_SECONDS = 0.05
_READ_BYTES = 16_384
_LONGEST_REASON = 200
_SHORTEST_PART = 8
_LONGEST_WAIT = 3600  # A wrong header must not hold alerts for days.


class NotPosted(Exception):
    """`retry_after` is the seconds that the webhook asks to be left alone."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class AlertWebhook(Webhook):
    def post_alert(self, body: object, key: str, stop: threading.Event) -> None:
        """Raises NotPosted, or Interrupted once `stop` is set."""
        deadline = time.monotonic() + _POST_SECONDS

        def wait(has_ended: Callable[[float], bool]) -> None:
            while not has_ended(_CHECK_SECONDS):
                if stop.is_set():
                    raise Interrupted
                if time.monotonic() > deadline:
                    raise NotPosted(f"timed out after {_POST_SECONDS}s")

        try:
            self.post(body, key, _POST_SECONDS, wait, _READ_BYTES)
        except WebhookFailed as error:
            if error.answer is None:
                raise NotPosted(str(error)) from None
            said = self._masked(error.answer.body.decode(errors="replace"))
            reason = "".join(filter(str.isprintable, shortened(" ".join(said.split()), _LONGEST_REASON)))
            message = f"{error} ({reason})" if reason else str(error)
            raise NotPosted(message, seconds_asked(error.answer.retry_after)) from None

    def _masked(self, text: str) -> str:
        """A server may quote the request, any part of whose path, query or credentials may be the secret."""
        url = urlsplit(self.url)
        headers = [value for name, value in self.headers.items() if name not in ("content-type", "user-agent")]
        parts = [*url.path.split("/"), *(value for _, value in parse_qsl(url.query)), *" ".join(headers).split()]
        values = [url.path, url.query, *headers, *(part for part in parts if len(part) >= _SHORTEST_PART)]
        return Secrets({**os.environ, "secret": "\n".join([*values, *map(unquote, values)])}).masked(text)


def seconds_asked(header: str) -> float:
    """`Retry-After` has either seconds or a date."""
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(header)) else float(header)
    return min(seconds, _LONGEST_WAIT) if seconds > 0 else 0
