"""Watching Spark's writer: how it is set up, and how its write ends."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from typing import Any

from streamer.errors import InputError
from streamer.integrations.spark.settings import WriteSettings

ONLY_ONCE = "an output can be written only once; give each write its own `publishing`"


class WatchedWriter:
    """Stands for Spark's writer. Spark reports metrics even for a write that failed, so they cannot say how it went."""

    def __init__(self, writer: Any, settings: WriteSettings) -> None:
        self._writer = writer
        self._settings = settings
        self.has_written = False
        self.has_failed = False

    def __getattr__(self, name: str) -> Callable[..., WatchedWriter | None]:
        method = getattr(self._writer, name)

        def call(*arguments: Any, **keywords: Any) -> WatchedWriter | None:
            if self.has_written or self.has_failed:
                raise InputError(ONLY_ONCE)
            try:
                self._settings.note(name, inspect.signature(method).bind(*arguments, **keywords).arguments)
                # This comes before the write, so that a job which makes this warning an error keeps its data.
                if warning := self._settings.overwrite_warning(name):
                    warnings.warn(warning, stacklevel=2)
                writer = method(*arguments, **keywords)
            except BaseException:
                self.has_failed = True
                raise
            if writer is None:  # Settings return the writer, and writes return nothing.
                self.has_written = True
                return None
            self._writer = writer
            return self

        return call
