"""Freezing a process, as a long pause or a stalled machine would."""

import os
import signal
from contextlib import contextmanager

import psutil

from tests.support.deployment import wait_for


def freeze(pid):
    """One thread takes the signal, and on a busy machine the others go on until that one gets a core."""
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED, "the process to stop", pause=0.005)


def thaw(pid):
    os.kill(pid, signal.SIGCONT)


@contextmanager
def frozen(pid):
    try:
        freeze(pid)
        yield
    finally:
        thaw(pid)
