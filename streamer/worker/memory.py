"""Freeing memory, and giving it back to the system."""

from __future__ import annotations

import ctypes
import gc
import sys


def return_freed_memory() -> None:
    """glibc keeps what large buffers leave behind, and Python's small objects cannot reuse it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):  # musl has none.
        trim(0)


def spare_survivors() -> None:
    """Move every object to the oldest generation, unexamined. In a burst, what survives a turn is state that stays."""
    gc.freeze()
    gc.unfreeze()


def collect_garbage() -> None:
    """A shard's parts refer to each other, so only a full collection frees one that was thrown away."""
    gc.collect()
    return_freed_memory()
