"""Listening, and serving from a thread so that the caller keeps the signals."""

from __future__ import annotations

import asyncio
import errno
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import uvicorn

from streamer.errors import InputError, StreamerError
from streamer.kafka.connection import Connection
from streamer.publish.publisher import Publisher
from streamer.web.access import Access
from streamer.web.app import build_app
from streamer.web.data.mirror import Mirror
from streamer.web.hosts import is_loopback
from streamer.web.lineage.runs import RunMemory
from streamer.web.oidc.settings import URL_VARIABLE, OidcSettings

_FIRST_PORT = 8080
_PORTS_TO_TRY = 32
_GRACE_SECONDS = 15  # This is longer than a publish waits for the broker.

log = logging.getLogger("streamer.web")


@contextmanager
def serving(connection: Connection, access: Access, port: int | None) -> Iterator[None]:
    """Without a port it takes the first that is free."""
    logging.getLogger("uvicorn").setLevel(logging.WARNING)
    if access.oidc:
        _check_provider(access.oidc)
    with (
        Publisher.over(connection) as publisher,
        _listen(access.host, port) as listener,
        closing(Mirror(connection, has_sessions=access.has_sessions)) as mirror,
        closing(RunMemory(connection)) as lineage,
    ):
        config = uvicorn.Config(
            build_app(mirror, publisher, lineage, access),
            log_config=None,
            access_log=False,  # A query may hold a URI with its password.
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
        host = f"[{access.host}]" if ":" in access.host else access.host
        log.info("The web UI is at http://%s:%d", host, listener.getsockname()[1])
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()


def _check_provider(settings: OidcSettings) -> None:
    """A provider that is down does not stop the server, since sessions and tokens work without it."""
    from streamer.web.oidc.provider import SignInFailed, WrongIssuer, check_issuer

    for library in ("authlib", "httpx2", "httpcore2"):  # They would log each request, and a sign-in's secrets.
        logging.getLogger(library).setLevel(logging.WARNING)
    try:
        asyncio.run(check_issuer(settings))
    except WrongIssuer as error:
        raise InputError(str(error)) from None
    except SignInFailed as error:
        log.error("Nobody can sign in just now, though sessions and tokens work. %s", error)
    log.info("People sign in at %s, which must allow the redirect URI %s", settings.issuer, settings.redirect_uri)
    for grant in settings.grants:
        log.info("%s", grant)
    if not (settings.has_tls or is_loopback(urlsplit(settings.web_url).hostname or "")):
        log.warning("%s does not start with https://, so anyone on the network can copy a session.", URL_VARIABLE)


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in range(_FIRST_PORT, _FIRST_PORT + _PORTS_TO_TRY) if port is None else [port]:
        try:
            listener = socket.create_server((host, candidate), family=family)
        except (OSError, TypeError) as error:  # TypeError is for a name that cannot be encoded.
            is_taken = getattr(error, "errno", None) == errno.EADDRINUSE
            cause = "the port is in use. Choose another" if is_taken else str(error).partition(" (while")[0]
            if not is_taken:
                break
        else:
            # asyncio sets this only on sockets that it makes. Without it, each answer waits 40 ms for an ACK.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise StreamerError(f"Cannot serve the web UI on {host}:{candidate}: {cause}.")
