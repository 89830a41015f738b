"""Streamer starts work when data is ready.

The names here, and `streamer.testing.simulate`, are the public API. They load on first use, so a job that only
publishes imports little.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from streamer.definitions.public import PUBLIC as _DEFINITIONS
from streamer.errors import DefinitionError as DefinitionError
from streamer.errors import InputError as InputError
from streamer.errors import StreamerError as StreamerError

_MODULES = {
    **_DEFINITIONS,
    "Event": "streamer.messages.event",
    "Notice": "streamer.messages.outputs",
    "Result": "streamer.messages.results",
    "Run": "streamer.messages.outputs",
    "Publisher": "streamer.publish.publisher",
    "Runner": "streamer.runner.runner",
    "Steering": "streamer.control.steering",
}

__all__ = ["DefinitionError", "InputError", "StreamerError", *_MODULES]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'streamer' has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name]), name)

    def __dir__():
        return __all__
