import threading
from contextlib import contextmanager

from streamer.worker.metrics import Metrics
from streamer.worker.worker import Worker


@contextmanager
def worker_here(deployment, metrics=None):
    """In this process, so that it sees what a test has patched."""
    stop = threading.Event()
    thread = threading.Thread(target=Worker(deployment.connection, "one", stop, metrics or Metrics()).run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
