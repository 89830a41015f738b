"""A job that is an HTTP request."""

from __future__ import annotations

import base64
import json
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import HTTPHandler, HTTPRedirectHandler, HTTPSHandler, Request, build_opener

from streamer.errors import InputError
from streamer.runner.jobs import Attempt, JobFailed, Patience

TOKEN_VARIABLE = "STREAMER_WEBHOOK_TOKEN"
_DEFAULT_TIMEOUT = 60.0
_WORTH_RETRYING = (408, 409, 425, 429)
_HEADER = re.compile(r"([A-Za-z0-9!#$%&'*+.^_`|~-]+):[ \t]*([\x20-\x7e]*)")
_KEPT_IN_URLS = "/%:=&?~+!$,;'@()*[]"


class NoRedirects(HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, and hand the credentials to another host."""

    def redirect_request(self, *arguments: Any, **keywords: Any) -> None:
        return None


class _Line(HTTPHandler, HTTPSHandler):
    """One request's connection, which another thread can cut: a socket's own time-out starts anew with each byte."""

    _connection: HTTPConnection | None = None
    _is_cut = False

    def do_open(self, http_class: Any, req: Request, **arguments: Any) -> HTTPResponse:
        def connect(*given: Any, **named: Any) -> HTTPConnection:
            self._connection = connection = http_class(*given, **named)
            send = connection.send

            def send_unless_cut(data: bytes) -> None:
                if connection.sock is None:
                    connection.connect()
                if self._is_cut:  # It was cut while there was no socket yet.
                    raise ConnectionAbortedError
                send(data)

            connection.send = send_unless_cut
            return connection  # type: ignore[no-any-return]

        return super().do_open(connect, req, **arguments)

    def cut(self) -> None:
        self._is_cut = True
        if sock := self._connection and self._connection.sock:
            with suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)  # Beneath TLS, whose state is the other thread's.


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
        self._host = host
        self._url = parts._replace(netloc=host, path=path, query=query, fragment="").geturl()
        self._headers = {"Content-Type": "application/json", "User-Agent": "streamer"}
        if parts.username is not None:
            user = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(user.encode()).decode()}"
        for line in [*([f"Authorization: Bearer {token.strip()}"] if token else []), *headers]:
            header = _HEADER.fullmatch(line)
            if not header:
                raise InputError("Write each header as 'Name: value'. A header or a token must be one line of ASCII.")
            self._headers[header[1]] = header[2]

    def __call__(self, attempt: Attempt) -> None:
        self.post(attempt.run.to_dict(), attempt.run.run_id, attempt)

    def post(self, body: object, key: str, patience: Patience) -> None:
        """`key` is the same each time that this body is sent. Raises what `patience` does, or JobFailed."""
        headers = {**self._headers, "Idempotency-Key": quote(key, safe="")}
        request = Request(self._url, json.dumps(body).encode(), headers, method="POST")
        line, timeout = _Line(), patience.timeout or _DEFAULT_TIMEOUT
        try:
            replace(patience, timeout=timeout).call(lambda: self._send(request, line, timeout), "webhook")
        finally:
            line.cut()

    def _send(self, request: Request, line: _Line, timeout: float) -> None:
        try:
            build_opener(NoRedirects, line).open(request, timeout=timeout).close()
        except HTTPError as answer:
            answer.close()
            final = answer.code < 500 and answer.code not in _WORTH_RETRYING
            hint = "; redirects are not followed" if answer.code < 400 else ""
            raise JobFailed(f"the webhook at {self._host} answered {answer.code}{hint}", final=final) from None
        except (OSError, HTTPException, ValueError) as error:
            cause = error.reason if isinstance(error, URLError) else error
            text = str(cause) if isinstance(cause, OSError) else type(cause).__name__
            raise JobFailed(f"the webhook at {self._host} did not answer: {text}") from None
