"""Saying why a store, a table or a catalog failed, without the secrets that it was given."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from streamer.redact import Secrets

_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # deltalake colours its errors.
_SECRET_OPTIONS = ("connection_string", "authorization")  # These are beside the names that `Secrets` knows.


def secrets_in(options: Mapping[str, Any]) -> Secrets:
    """Those of the environment too, where a library may also look for credentials."""
    texts = {f"{name}_{number}": value for number, (name, value) in enumerate(_texts(options))}
    return Secrets({**os.environ, **texts})


def cause_of(error: BaseException, secrets: Secrets) -> str:
    text = secrets.masked(_COLOUR.sub("", f"{type(error).__name__}: {error}"))
    return f"{' '.join(text.split()).rstrip('.'):.500}"


def _texts(options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _texts(value)
        elif isinstance(value, str):
            name = re.sub(r"[.-]", "_", str(name).lower())
            yield ("secret" if name.endswith(_SECRET_OPTIONS) else name), value
            if name == "credential":  # Iceberg's is ID:SECRET, and its parts are sent apart.
                yield name, value.partition(":")[2]
