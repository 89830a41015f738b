"""A private PostgreSQL, with its durability (fsync, synchronous commit) left on."""

import os
import pwd
import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.airflow.processes import LOOPBACK, Processes, free_port

TUNING = ["-c", "shared_buffers=256MB", "-c", "jit=off"]


class Database:
    def __init__(self, address: str) -> None:
        self.address = address
        self._connection = psycopg.connect(f"postgresql://{address}", autocommit=True)

    def rows(self, query: str, *parameters: object) -> list[Any]:
        cursor = self._connection.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description else []

    def value(self, query: str, *parameters: object) -> Any:
        return self.rows(query, *parameters)[0][0]

    def close(self) -> None:
        self._connection.close()


@contextmanager
def running_postgres(programs: Path, folder: Path) -> Iterator[Database]:
    data, port = folder / "postgres", free_port()
    data.mkdir(mode=0o700)
    owner = _hand_to_nobody(data) if os.geteuid() == 0 else {}
    address = f"airflow@{LOOPBACK}:{port}/postgres"
    # SIGINT is the fast shutdown; on SIGTERM PostgreSQL waits for its clients.
    with closing(Processes(folder, {"LANG": "C.UTF-8"}, stop_signal=signal.SIGINT)) as processes:
        initdb = [programs / "initdb", "-D", data, "-U", "airflow", "-A", "trust", "-E", "UTF8"]
        processes.run("initdb", initdb, **owner)
        server = [programs / "postgres", "-D", data, "-h", LOOPBACK, "-p", port, "-k", "", *TUNING]
        processes.start("postgres", server, **owner)
        processes.wait_for("PostgreSQL", lambda: _accepts_connections(address))
        with closing(Database(address)) as database:
            yield database


def _hand_to_nobody(data: Path) -> dict[str, Any]:
    """PostgreSQL refuses to run as root. Return the options that start it as another user."""
    user = pwd.getpwnam("nobody")
    data.parent.chmod(0o711)
    os.chown(data, user.pw_uid, user.pw_gid)
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def _accepts_connections(address: str) -> bool:
    try:
        Database(address).close()
    except psycopg.OperationalError:
        return False
    return True
