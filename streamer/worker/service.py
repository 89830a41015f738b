"""A worker as a process's main job, with its HTTP endpoints."""

from __future__ import annotations

import gc
import logging
import socket
import threading

from streamer.kafka.connection import Connection
from streamer.worker.metrics import Metrics
from streamer.worker.probes import serving
from streamer.worker.worker import Worker


def run_worker(
    connection: Connection,
    stop: threading.Event,
    *,
    name: str | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
    accept_data_loss: bool = False,
) -> None:
    # A batch makes many short-lived objects and almost no cycles, so the default collects far too often.
    gc.set_threshold(100_000, 20, 20)
    metrics = Metrics()
    with serving(metrics, host, port) as port:
        logging.getLogger("streamer.worker").info("Metrics and health are at http://%s:%d/metrics", host, port)
        Worker(connection, name or f"{socket.gethostname()}-{port}", stop, metrics, accept_data_loss).run()
