"""Where a runner looks for an asset's updates. Like a job, it is never stored."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamer import limits
from streamer.definitions import forms
from streamer.definitions.file_patterns import FilePattern
from streamer.definitions.problems import Invalid, Problems
from streamer.definitions.settings import Form, Schema, setting, settings_of
from streamer.definitions.values import read_duration, read_text
from streamer.redact import may_hold_password, without_secrets

KINDS = ("files", "topic", "delta", "iceberg")
# The kinds of watch that take a setting. Those that are not listed here are for every kind.
_TAKEN_BY = {
    "every": ("files", "delta", "iceberg"),
    "settle": ("files",),
    "options": ("files", "delta"),
    "catalog": ("iceberg",),
    "key": ("topic", "delta", "iceberg"),
    "time": ("topic",),
    "complete_through": ("iceberg",),
}
_ADVICE = {
    ("key", "files"): "in a path, write {key}",
    ("options", "iceberg"): "put them in `catalog`",
}
_NAME = forms.text(limits.NAME_LENGTH)
_DURATION_OR_ZERO = Form(read_duration, forms.DURATION.schema)


def _read_files(value: object, what: str) -> str:
    FilePattern(text := read_text(value, what, limits.NAME_LENGTH))
    return text


def _read_delta(value: object, what: str) -> str:
    text = read_text(value, what, limits.NAME_LENGTH)
    if without_secrets(text) != text or may_hold_password(text):
        raise Invalid(f"{what} seems to hold a password or a token; put credentials in `options`")
    return text


def _read_iceberg(value: object, what: str) -> str:
    text = read_text(value, what, limits.NAME_LENGTH)
    if "://" in text or len(parts := text.split(".")) < 2 or not all(parts):
        raise Invalid(f"{what} must name a table as NAMESPACE.TABLE; say where it is in `catalog`")
    return text


def _read_options(value: object, what: str) -> dict[str, Any]:
    if not (isinstance(value, Mapping) and all(isinstance(name, str) for name in value)):
        raise Invalid(f"{what} must be a mapping of settings, such as {{NAME: VALUE}}")  # It may hold secrets.
    return dict(value)


@dataclass(frozen=True, kw_only=True)
class AssetWatch:
    """Durations are microseconds."""

    asset: str
    formerly: str | None = None
    home: Path
    """Where a relative path starts."""

    files: str | None = setting(Form(_read_files, {"type": "string"}), "A path or URL, with *, ?, ** and {key}.")
    topic: str | None = setting(forms.TOPIC, "A Kafka topic: each record is an update.")
    delta: str | None = setting(Form(_read_delta, {"type": "string"}), "The path or URL of a Delta table.")
    iceberg: str | None = setting(Form(_read_iceberg, {"type": "string"}), "An Iceberg table, as NAMESPACE.TABLE.")

    every: int = setting(forms.DURATION, "The time between two looks.", "30s")
    settle: int | None = setting(_DURATION_OR_ZERO, "How long a file must stay unchanged.")
    options: Mapping[str, Any] | None = setting(
        Form(_read_options, {"type": "object"}), "Arguments for the fsspec file system, or Delta's storage options."
    )
    catalog: Mapping[str, Any] | None = setting(
        Form(_read_options, {"type": "object"}), "The properties of the Iceberg catalog, as PyIceberg takes them."
    )
    columns: tuple[str, ...] | None = setting(
        forms.one_or_several(_NAME, 16, "columns"),
        "What holds the partition key: a record's field, or a table's partition columns.",
        key="key",
    )
    time: str | None = setting(_NAME, "The field of a record that holds its time. Records then count for their hour.")
    lateness: int = setting(
        _DURATION_OR_ZERO,
        "How far behind the newest a record's time may be before its period is taken to be complete.",
        "5m",
        needs=("time", "needs `time`, the field that it is measured by"),
    )
    complete_through: str | None = setting(
        _NAME, "The snapshot property with the time through which the table is complete, if not Kafka Connect's."
    )
    catchup: bool = setting(forms.FLAG, "Whether what is there before the first look gives events.", True)

    @property
    def key(self) -> str | None:
        """The field of a topic's records."""
        return self.columns[0] if self.columns else None

    @property
    def target(self) -> str:
        """What is watched."""
        return self.files or self.topic or self.delta or self.iceberg or ""


def read_watch(written: object, what: str = "watch") -> dict[str, Any]:
    """The values of its settings."""
    if not isinstance(written, Mapping):
        raise Invalid("watch must look like {files: PATH}, {topic: NAME}, {delta: PATH} or {iceberg: NAMESPACE.TABLE}")
    values = settings_of(AssetWatch).read_mapping(written, what)
    if len(kinds := [kind for kind in KINDS if values[kind] is not None]) != 1:
        raise Invalid("a watch needs exactly one of files, topic, delta and iceberg")
    with Problems() as problems:
        for key, takers in _TAKEN_BY.items():
            if written.get(key) is not None and kinds[0] not in takers:
                advice = _ADVICE.get((key, kinds[0]), "remove it")
                problems.add(Invalid(f"{key} is for a watch of `{'` or `'.join(takers)}`; {advice}"), key)
        if values["topic"] and isinstance(written.get("key"), list | tuple):
            problems.add(Invalid("key must be one field of the record; only a table takes a list"), "key")
    return values


def _checked(written: object, what: str) -> object:
    read_watch(written, what)
    return written


def _kind_schema(kind: str) -> Schema:
    refused: Schema = {key: False for key, takers in _TAKEN_BY.items() if kind not in takers}
    return {"properties": refused | ({"key": _NAME.schema} if kind == "topic" else {})}


WATCH = Form(
    _checked,
    settings_of(AssetWatch).schema()
    | {
        "oneOf": [{"required": [kind]} for kind in KINDS],
        "dependentSchemas": {kind: _kind_schema(kind) for kind in KINDS},
    },
)
