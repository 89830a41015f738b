"""Copying what a function prints to its attempt's output, although other threads print too.

Only what would reach the console is copied, so log records keep the levels, filters and format that the program set.
"""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

from streamer.runner.output import Output

_STREAMS = ("stdout", "stderr")

_output: ContextVar[Output | None] = ContextVar("streamer_output", default=None)
_lock = threading.Lock()
_users = 0
# These are never freed, since `print` on another thread may use one without holding a reference to it.
_tees: dict[int, _Tee] = {}


class _Tee:
    """Stands in for a stream, and is like it in all but the copy."""

    def __init__(self, stream: TextIO) -> None:
        self.original = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def write(self, text: str) -> int:
        if (output := _output.get()) is not None and isinstance(text, str):
            output.add(text.encode(errors="backslashreplace"))
        token = _output.set(None)  # The stream may be somebody's wrapper around another of these.
        try:
            return self.original.write(text)
        finally:
            _output.reset(token)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)


@contextmanager
def captured() -> Iterator[None]:
    """`copied_to` has an effect only while some thread is inside this."""
    global _users
    with _lock:
        _users += 1
        for name in _STREAMS:
            if (stream := getattr(sys, name)) is not None and not isinstance(stream, _Tee):
                _replace(name, stream, _tees.setdefault(id(stream), _Tee(stream)))
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            for name in () if _users else _STREAMS:
                if isinstance(tee := getattr(sys, name), _Tee):
                    _replace(name, tee, tee.original)


@contextmanager
def copied_to(output: Output) -> Iterator[None]:
    """It holds for this thread and its asyncio tasks."""
    token = _output.set(output)
    try:
        yield
    finally:
        _output.reset(token)


def _replace(name: str, old: object, new: Any) -> None:
    """Log handlers keep the stream that they were made with, so they are given the new one too."""
    setattr(sys, name, new)
    for logger in (logging.root, *list(logging.root.manager.loggerDict.values())):
        for handler in getattr(logger, "handlers", ()):
            if isinstance(handler, logging.StreamHandler) and vars(handler).get("stream") is old:
                handler.stream = new
