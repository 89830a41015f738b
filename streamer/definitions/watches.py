"""Where a runner looks for an asset's updates. Like a job, it is never stored."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamer import limits
from streamer.definitions import forms
from streamer.definitions.file_patterns import FilePattern
from streamer.definitions.problems import Invalid
from streamer.definitions.settings import Form, setting, settings_of
from streamer.definitions.values import read_duration, read_text

_OF_FILES = ("files", "is for a watch of `files`; remove it")


def _read_files(value: object, what: str) -> str:
    FilePattern(text := read_text(value, what, limits.NAME_LENGTH))
    return text


def _read_options(value: object, what: str) -> dict[str, Any]:
    if not (isinstance(value, Mapping) and all(isinstance(name, str) for name in value)):
        raise Invalid(f"{what} must be a mapping such as {{endpoint_url: URL}}")  # It may hold secrets.
    return dict(value)


@dataclass(frozen=True, kw_only=True)
class AssetWatch:
    """Durations are microseconds."""

    asset: str
    formerly: str | None = None
    home: Path
    """Where a relative path starts."""

    files: str | None = setting(Form(_read_files, {"type": "string"}), "A path or URL, with *, ?, ** and {key}.")
    every: int = setting(forms.DURATION, "The time between two looks.", "30s", needs=_OF_FILES)
    settle: int | None = setting(
        Form(read_duration, forms.DURATION.schema), "How long a file must stay unchanged.", needs=_OF_FILES
    )
    options: Mapping[str, Any] | None = setting(
        Form(_read_options, {"type": "object"}), "Arguments for the fsspec file system.", needs=_OF_FILES
    )
    topic: str | None = setting(forms.TOPIC, "A Kafka topic: each record is an update.")
    key: str | None = setting(
        forms.text(limits.NAME_LENGTH),
        "The field of a record that holds the partition key.",
        needs=("topic", "is for a watch of a `topic`; in a path, write {key}"),
    )
    catchup: bool = setting(forms.FLAG, "Whether what is there before the first look gives events.", True)


def read_watch(written: object, what: str = "watch") -> dict[str, Any]:
    """The values of its settings."""
    if not isinstance(written, Mapping):
        raise Invalid("watch must look like {files: PATH} or {topic: NAME}")
    values = settings_of(AssetWatch).read_mapping(written, what)
    if (values["files"] is None) == (values["topic"] is None):
        raise Invalid("a watch needs exactly one of files and topic")
    return values


def _checked(written: object, what: str) -> object:
    read_watch(written, what)
    return written


WATCH = Form(_checked, settings_of(AssetWatch).schema() | {"oneOf": [{"required": ["files"]}, {"required": ["topic"]}]})
