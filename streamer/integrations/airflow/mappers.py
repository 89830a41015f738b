"""Airflow's partition mappers as Streamer's, whose classes have the same names and arguments."""

from __future__ import annotations

from typing import Any

from streamer.definitions.mappers import MAPPERS, WINDOWS
from streamer.integrations.airflow.encoded import Encoded, NotCarried, unpack, zone_setting

_KINDS = {member.__name__: kind for family in (MAPPERS, WINDOWS) for kind, member in family.kinds.items()}
_AIRFLOWS_INPUT_FORMAT = "%Y-%m-%dT%H:%M:%S"  # Without one, Streamer reads this and every other ISO 8601 time.


def mapper_of(encoded: Encoded) -> object:
    """The mapper as it is written in YAML, without defaults. Raises NotCarried or Invalid."""
    return _shortest(MAPPERS.build(_written(encoded)).document)


def _written(encoded: Encoded) -> dict[str, Any]:
    name, fields = unpack(encoded)
    if name not in _KINDS:
        raise NotCarried(f"Streamer has no {name}")
    written: dict[str, Any] = {"kind": _KINDS[name]}
    for key, value in fields.items():
        if key == "timezone":
            written |= zone_setting(value)
        elif key == "wait_policy":
            written["min_count"] = unpack(value)[1].get("n")
        elif key == "mappers":
            written[key] = [_written(each) for each in value]
        elif isinstance(value, dict):
            written[key] = _written(value)
        elif (key, value) != ("input_format", _AIRFLOWS_INPUT_FORMAT):
            written[key] = value
    return written


def _shortest(document: object) -> object:
    if isinstance(document, list):
        return [_shortest(each) for each in document]
    if not isinstance(document, dict):
        return document
    return document["kind"] if document.keys() == {"kind"} else {key: _shortest(each) for key, each in document.items()}
