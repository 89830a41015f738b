"""A relay that holds one `EndTxn` request back, and delivers it in the middle of a later transaction.

Toxiproxy cannot: it treats all of a link's connections alike, and does not know where a request ends.
"""

import socket
import struct
import threading
import time
from contextlib import suppress

from streamer.local.ports import LOOPBACK

_PRODUCE, _END_TXN = 0, 26
_SETTLE_SECONDS = 0.1
_ANSWER_SECONDS = 5


class Relay:
    """Once `armed`, it closes the client's side of the connection that carries the writer's next `EndTxn`.

    The client asks again on a new connection, and goes on. The first request reaches the broker only after `writes`
    more of that writer's `Produce` requests, while the rest of them wait.
    """

    def __init__(self, broker_ports, transactional_id, writes):
        self._id, self._writes = transactional_id.encode(), writes
        self._turn = threading.Lock()
        self._held = None
        self._sockets = []
        self.armed = False
        self.answer = None
        """The broker's error code for the late request. With 0, it has obeyed."""
        self.ports = {}
        for node_id, port in broker_ports.items():
            server = socket.create_server((LOOPBACK, 0))
            self._sockets.append(server)
            self.ports[node_id] = server.getsockname()[1]
            _spawn(self._accept, server, port)

    def close(self):
        for each in list(self._sockets):
            _hang_up(each)
            each.close()

    def _accept(self, server, port):
        while True:
            client, _ = server.accept()
            broker = socket.create_connection((LOOPBACK, port))
            for each in (client, broker):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets.append(each)
            _spawn(self._pass_requests, client, broker)
            _spawn(self._pass_answers, broker, client)

    def _pass_requests(self, client, broker):
        for request in _frames(client):
            if self._id not in request:
                broker.sendall(request)
                continue
            (kind,) = struct.unpack_from(">h", request, 4)
            with self._turn:
                if self.armed and kind == _END_TXN and not self._held:
                    self._held = broker, request
                    _hang_up(client)
                    return
                broker.sendall(request)
                if self._held and kind == _PRODUCE:
                    self._writes -= 1
                    if self._writes == 0:
                        self._deliver_late()
        _hang_up(broker)

    def _deliver_late(self):
        broker, request = self._held
        time.sleep(_SETTLE_SECONDS)  # For what was just written to be appended.
        broker.sendall(request)
        deadline = time.monotonic() + _ANSWER_SECONDS
        while self.answer is None and time.monotonic() < deadline:
            time.sleep(0.01)

    def _pass_answers(self, broker, client):
        for answer in _frames(broker):
            if self._held and self._held[0] is broker and answer[4:8] == self._held[1][8:12]:  # The correlation id.
                (version,) = struct.unpack_from(">h", self._held[1], 6)
                (self.answer,) = struct.unpack_from(">h", answer, 12 + (version >= 3))
            else:
                client.sendall(answer)
        _hang_up(client)


def _frames(source):
    """Each request or answer, with the length that comes before it."""
    with source.makefile("rb") as stream:
        while len(length := stream.read(4)) == 4:
            yield length + stream.read(int.from_bytes(length))


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _spawn(action, *arguments):
    def run():
        with suppress(OSError):  # Either side may hang up at any time.
            action(*arguments)

    threading.Thread(target=run, daemon=True).start()
