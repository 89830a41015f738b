"""Giving freed memory back to the system."""

from __future__ import annotations

import ctypes
import sys


def return_freed_memory() -> None:
    """glibc keeps what large buffers leave behind, and Python's small objects cannot reuse it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):  # musl has none.
        trim(0)
