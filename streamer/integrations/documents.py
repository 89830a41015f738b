"""Looking into other tools' JSON, whose optional parts come and go between releases."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from streamer import times
from streamer.errors import InputError, StreamerError


def write_json(path: Path, document: object) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document), encoding="utf-8")
    except OSError as error:
        raise StreamerError(f"Cannot write {path}: {error.strerror}.") from None


def value_at(document: object, *path: str) -> object:
    for name in path:
        document = document.get(name) if isinstance(document, Mapping) else None
    return document


def text_at(document: object, *path: str) -> str | None:
    value = value_at(document, *path)
    return value if isinstance(value, str) and value else None


def list_at(document: object, *path: str) -> list[Any]:
    value = value_at(document, *path)
    return value if isinstance(value, list) else []


def count_at(document: object, *path: str) -> int | None:
    """Some databases say -1 for "unknown"."""
    value = value_at(document, *path)
    return value if type(value) is int and value >= 0 else None


def time_at(document: object, *path: str) -> datetime | None:
    value = value_at(document, *path)
    return None if value is None else times.to_datetime(times.parse_instant(value, path[-1]))


def required_text(document: object, what: str, *path: str) -> str:
    if (text := text_at(document, *path)) is None:
        raise InputError(f"{what} needs text in {'.'.join(path)}")
    return text
