"""TCP ports on the loopback interface."""

import errno
import socket

from streamer.errors import InputError, StreamerError

LOOPBACK = "127.0.0.1"


def free_ports(count: int) -> list[int]:
    """Distinct ports that nothing uses, and that the system gives nobody else while a slow server starts."""
    return [_reserve_port() for _ in range(count)]


def _reserve_port() -> int:
    # The end that closes first stays in TIME_WAIT for a minute. A server that names the port may still have it.
    with socket.create_server((LOOPBACK, 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return int(server.getsockname()[1])


def require_free(port: int) -> None:
    """Fail now, with a plain message, where the broker would fail seconds later with a stack trace."""
    if not 0 < port < 65536:
        raise InputError(f"{port} is not a port number. Choose one from 1 to 65535.")
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StreamerError(
                f"Port {port} is already in use, perhaps by another Kafka. Stop what uses it, or choose another port."
            ) from error
        raise StreamerError(f"Cannot listen on port {port}: {error.strerror}. Choose another port.") from error
