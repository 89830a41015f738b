"""Sessions that were ended early. Servers share them through the topic of their notes, which outlasts a session."""

from __future__ import annotations

import logging
import threading
import time
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path

from streamer import times
from streamer.errors import StreamerError
from streamer.kafka.applied import text_key
from streamer.kafka.connection import Connection
from streamer.kafka.reading import ONE_PARTITION_WAIT_MS, Reader
from streamer.publish.sending import Sender
from streamer.query.index import files
from streamer.retries import Backoff
from streamer.web.access import SESSION_LENGTH

_KEY_PREFIX = "signed-out/"
_SENDING_SECONDS = 3

log = logging.getLogger("streamer.web")


def _digest(session: str) -> str:
    """Whoever reads the topic must not learn a cookie."""
    return sha256(session.encode(errors="replace")).hexdigest()


class SignOuts:
    """Those of all servers. This server's own are sent until Kafka has them, and wait in files through a restart."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._places = [path.with_suffix("") for path in files.possible_paths(connection)]
        self._lock = threading.Lock()
        self._unsent = self._left_over()
        self.digests = set(self._unsent)
        self._stop = threading.Event()
        self._sending: threading.Thread | None = None
        if self._unsent:
            self._start_sending()

    def __contains__(self, session: str) -> bool:
        return _digest(session) in self.digests

    def add(self, session: str) -> None:
        digest = _digest(session)
        self.digests.add(digest)
        file = self._file_for(digest)
        with self._lock:
            self._unsent[digest] = file
            if self._sending is None:
                self._start_sending()

    def close(self) -> None:
        """What is unsent gets a last try."""
        self._stop.set()
        if sending := self._sending:
            sending.join(2 * _SENDING_SECONDS + 1)

    def _start_sending(self) -> None:
        self._sending = threading.Thread(target=self._send_all, name="sharing sign-outs", daemon=True)
        self._sending.start()

    def _send_all(self) -> None:
        backoff, complaint, is_last_try = Backoff(), None, False
        while not is_last_try:
            with self._lock:
                if not (unsent := dict(self._unsent)):
                    self._sending = None
                    return
            is_last_try = self._stop.is_set()
            try:
                self._send(unsent)
            except StreamerError as error:
                if complaint is None:
                    log.warning("Other servers do not know of a sign-out yet. This one goes on trying. %s", error)
                complaint = error
                backoff.wait(self._stop)

    def _send(self, unsent: dict[str, Path | None]) -> None:
        with closing(Sender(self._connection, _SENDING_SECONDS)) as sender:
            sender.write(self._connection.names.lineage, [(b"", _KEY_PREFIX + each) for each in unsent], partition=0)
        for digest, file in unsent.items():
            with self._lock, suppress(OSError):
                del self._unsent[digest]
                if file:
                    file.unlink()

    def _file_for(self, digest: str) -> Path | None:
        """An empty one beside the index of runs, if any folder can be written to."""
        for place in self._places:
            with suppress(OSError), files.private_folder(place.parent):
                (file := place.with_name(f"{place.name}.{digest}.sign-out")).touch(0o600)
                return file
        return None

    def _left_over(self) -> dict[str, Path | None]:
        found: dict[str, Path | None] = {}
        for place in self._places:
            with suppress(OSError):
                for file in place.parent.glob(f"{place.name}.*.sign-out"):
                    if time.time() - file.stat().st_mtime > SESSION_LENGTH / times.SECOND:
                        file.unlink()
                    else:
                        found[file.stem.rpartition(".")[2]] = file
        return found


class SignOutReader:
    """Adds what all servers have shared."""

    def __init__(self, connection: Connection, sign_outs: SignOuts) -> None:
        self._topic, self._digests = connection.names.lineage, sign_outs.digests
        self._reader = Reader(connection, wait_ms=ONE_PARTITION_WAIT_MS)

    def close(self) -> None:
        self._reader.close()

    def refresh(self) -> None:
        if not self._reader.positions():
            self._reader.add_topics(self._topic)
        for message in self._reader.catch_up():
            if (key := text_key(message) or "").startswith(_KEY_PREFIX):
                self._digests.add(key.removeprefix(_KEY_PREFIX))
