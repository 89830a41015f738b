"""Sending one request through httpx.

This uses httpx's transport and not its client, which logs each URL. A webhook's URL is often its secret. So there are
no cookies, no `.netrc` and no redirects either: one would turn a POST into a GET, and hand credentials to another host.
"""

from __future__ import annotations

import socket
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx

HEADERS = {"User-Agent": "streamer", "Accept-Encoding": "identity"}
"""A body is not compressed, so that a limit on its size also limits memory."""
FAILURES = (httpx.RequestError, httpx.InvalidURL, OSError, ValueError)


class NoAnswer(Exception):
    """The message quotes neither the request nor what the server sent, since both may hold a secret."""


class Transport(httpx.BaseTransport):
    """Each request has a connection of its own, which trusts the system's authorities and obeys `https_proxy`."""

    def __init__(self, make_tls_context: Callable[[], ssl.SSLContext] = ssl.create_default_context) -> None:
        self._make_tls_context = make_tls_context

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        # Loading the authorities takes longer than a local request, so plain HTTP gets a context that trusts nobody.
        tls = self._make_tls_context() if request.url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        unpooled = httpx.Limits(max_keepalive_connections=0)
        return httpx.HTTPTransport(verify=tls, proxy=_proxy_for(request.url), limits=unpooled).handle_request(request)


class Exchange:
    """One request and its answer. Another thread can `abort` it, since a socket's time-out starts anew at each byte."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._is_aborted = False

    @contextmanager
    def open(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, silence: float
    ) -> Iterator[httpx.Response]:
        """Gives the answer once its headers have come, whatever its status. Raises NoAnswer after `silence` seconds."""
        extensions = {"timeout": httpx.Timeout(silence).as_dict(), "trace": self._trace}
        try:
            request = httpx.Request(method, url, headers=HEADERS, content=body, extensions=extensions)
            request.headers.update(headers)
            with closing(Transport().handle_request(request)) as response:
                yield response
        except FAILURES as error:
            raise NoAnswer(cause_of(error)) from None
        finally:
            self.abort()

    def abort(self) -> None:
        """Closes the connection. If there is none yet, nothing will be sent on it."""
        with self._lock:
            self._is_aborted = True
            if self._socket:
                with self._socket, suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
                self._socket = None

    def _trace(self, event: str, details: Mapping[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            with self._lock:  # It takes a copy, because TLS takes the socket itself over.
                self._socket = details["return_value"].get_extra_info("socket").dup()
            if self._is_aborted:
                self.abort()


def read_body(response: httpx.Response, most_bytes: int) -> bytes:
    """The start of the body, or as much as came before the connection broke."""
    body = bytearray()
    with suppress(httpx.TransportError):
        for chunk in response.iter_raw():
            body += chunk
            if len(body) >= most_bytes:
                break
    return bytes(body[:most_bytes])


def cause_of(error: Exception) -> str:
    """Only the network's own errors are quoted. The others may repeat a header, or what the server sent."""
    if isinstance(error, httpx.NetworkError | httpx.TimeoutException | httpx.UnsupportedProtocol | OSError):
        return str(error)
    if isinstance(error, httpx.ProxyError):
        return f"the proxy answered {str(error)[:3]}"
    if isinstance(error, httpx.RemoteProtocolError):
        return "it closed the connection early, or does not speak HTTP"
    return type(error).__name__


def _proxy_for(url: httpx.URL) -> str | None:
    """httpx's own reading of the variables fails on some that are common, such as IPv6 ranges in `no_proxy`."""
    proxy = getproxies().get(url.scheme)
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise OSError(f"{url.scheme}_proxy must name an HTTP proxy")
    return proxy
