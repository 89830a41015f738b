"""A worker as a process's main job, with its HTTP endpoints."""

from __future__ import annotations

import gc
import logging
import socket
import threading

from streamer.kafka.connection import Connection
from streamer.worker.metrics import STUCK_SECONDS, Metrics
from streamer.worker.probes import serving
from streamer.worker.tolerance import Tolerance
from streamer.worker.worker import Worker

_LOOK_SECONDS = 1
_log = logging.getLogger("streamer.worker")


def run_worker(
    connection: Connection,
    stop: threading.Event,
    *,
    name: str | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
    accept_data_loss: bool = False,
    max_transaction_wait: int | None = None,
) -> None:
    # A batch makes many short-lived objects and almost no cycles, so the default collects far too often.
    gc.set_threshold(100_000, 20, 20)
    metrics = Metrics()
    with serving(metrics, host, port) as port:
        _log.info("Metrics and health are at http://%s:%d/metrics", host, port)
        threading.Thread(target=_log_stalls, args=(metrics, stop), name="stalls", daemon=True).start()
        name = name or f"{socket.gethostname()}-{port}"
        Worker(connection, name, stop, metrics, Tolerance(accept_data_loss, max_transaction_wait)).run()


def _log_stalls(metrics: Metrics, stop: threading.Event) -> None:
    """A shard that hears nothing from the router meets no error, so nothing else would say that it waits."""
    before: list[str] = []
    while not stop.wait(_LOOK_SECONDS):
        stuck = sorted(metrics.stuck_stages())
        if stuck:
            _log.warning(
                "No progress for over %d s: %s. Check that Kafka is up, and that a worker routes.",
                STUCK_SECONDS,
                ", ".join(stuck),
            )
        elif before:
            _log.info("This worker makes progress again.")
        before = stuck
