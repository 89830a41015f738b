"""An OpenLineage dataset's names as assets, and its partitions as keys."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from urllib.parse import unquote

from streamer.definitions.assets import normalize_uri
from streamer.errors import InputError
from streamer.integrations.documents import list_at, text_at, value_at
from streamer.integrations.findings import KEY_DELIMITER
from streamer.redact import without_secrets

# In these namespaces a dataset's name is a path, which means nothing without its bucket or host.
_FILE_SYSTEMS = ("s3", "s3a", "s3n", "gs", "oss", "abfs", "abfss", "wasb", "wasbs", "hdfs", "dbfs", "file")

# What OpenLineage's clients trim off the end of a path, beside `name=value`: a day, perhaps with a time, or a month.
_YEAR, _MONTH, _DAY = r"(?:19|2\d)\d\d", "(?:0[1-9]|1[0-2])", "(?:0[1-9]|[12][0-9]|3[01])"
_DATE = re.compile(rf"{_YEAR}(-?){_MONTH}\1{_DAY}|{_DAY}\.{_MONTH}\.{_YEAR}|^{_YEAR}-?{_MONTH}$")
_DATE_CHARACTERS = re.compile(r"[\dTZ\s:.-]+")
_DATE_FOLDERS = re.compile(rf"(?<![^/]){_YEAR}/{_MONTH}(?:/{_DAY})?(?![^/])")


def asset_name(namespace: str, name: str) -> str:
    """Files go by their URI. Tables go by their name, so they are the same assets as dbt's."""
    scheme, _, location = namespace.partition(":")
    if scheme.lower() not in _FILE_SYSTEMS:
        return without_secrets(name)
    return normalize_uri(f"{scheme}://{location.removeprefix('//').rstrip('/')}/{name.lstrip('/')}")


def symlink_name(link: object) -> tuple[str, str] | None:
    """The namespace and the asset of an entry of the symlinks facet, if it has both."""
    namespace, name = text_at(link, "namespace"), text_at(link, "name")
    if namespace is None or name is None:
        return None
    namespace = without_secrets(namespace)
    # Without a metastore, Spark gives a table the warehouse's folder as its namespace. It is still no file.
    is_table = (text_at(link, "type") or "").upper() == "TABLE"
    return namespace, without_secrets(name) if is_table else asset_name(namespace, name)


def partition_keys(condition: object, dataset: str) -> list[str]:
    """The partitions that a subset facet's condition lists; none if it is of another kind."""
    keys = [_partition_key(partition) for partition in list_at(condition, "partitions")]
    keys += [_location_key(each, dataset) for each in list_at(condition, "locations") if isinstance(each, str)]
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


def _location_key(location: str, dataset: str) -> str:
    """The values of Hive-style folders, such as `day=2026-04-23/country=PL`, and the dates below the dataset."""
    path = normalize_uri(location).partition("?")[0]
    above, own, below = f"/{path}".partition(f"/{dataset.strip('/')}/")
    below = _DATE_FOLDERS.sub(lambda date: date[0].replace("/", "-"), below)
    folders = [folder for folder in (above + own).split("/") if "=" in folder]
    folders += [folder for folder in below.split("/") if "=" in folder or _is_date(folder)]
    return KEY_DELIMITER.join(unquote(folder.split("=", 1)[-1]) for folder in folders)


def _is_date(folder: str) -> bool:
    return bool(_DATE_CHARACTERS.fullmatch(folder) and _DATE.search(folder))
