"""An OpenLineage dataset as an asset and its partition keys."""

from __future__ import annotations

import json
from collections.abc import Mapping
from urllib.parse import unquote

from streamer.definitions.assets import normalize_uri, without_passwords
from streamer.errors import InputError
from streamer.integrations.documents import list_at, text_at, value_at
from streamer.integrations.findings import KEY_DELIMITER

# In these namespaces a dataset's name is a path, which means nothing without its bucket or host.
_FILE_SYSTEMS = ("s3", "s3a", "s3n", "gs", "oss", "abfs", "abfss", "wasb", "wasbs", "hdfs", "dbfs", "file")


def asset_name(namespace: str, name: str) -> str:
    """Files go by their URI. Tables go by their name, so they are the same assets as dbt's."""
    scheme, _, location = namespace.partition(":")
    if scheme.lower() not in _FILE_SYSTEMS:
        return without_passwords(name)
    return normalize_uri(f"{scheme}://{location.removeprefix('//').rstrip('/')}/{name.lstrip('/')}")


def partition_keys(condition: object) -> list[str]:
    """The partitions that a subset facet's condition lists; none if it is of another kind."""
    keys = [_partition_key(partition) for partition in list_at(condition, "partitions")]
    keys += [_location_key(location) for location in list_at(condition, "locations") if isinstance(location, str)]
    return list(dict.fromkeys(filter(None, keys)))


def _partition_key(partition: object) -> str:
    dimensions = value_at(partition, "dimensions")
    if isinstance(dimensions, Mapping) and dimensions:
        return KEY_DELIMITER.join(map(_dimension_text, dimensions.values()))
    if identifier := text_at(partition, "identifier"):
        return identifier
    raise InputError("a partition in the subset facet needs dimensions or an identifier")


def _dimension_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    raise InputError(f"a partition's dimension must be text or a number, not a {type(value).__name__}")


def _location_key(location: str) -> str:
    """The values of Hive-style folders, such as `day=2026-04-23/country=PL`."""
    folders = normalize_uri(location).partition("?")[0].split("/")
    return KEY_DELIMITER.join(unquote(folder.partition("=")[2]) for folder in folders if "=" in folder)
