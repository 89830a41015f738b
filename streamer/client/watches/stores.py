"""Listing the files that fit a pattern, through fsspec."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import fsspec

from streamer import times
from streamer.definitions.file_patterns import ANY_FOLDERS, FilePattern
from streamer.errors import InputError, StreamerError
from streamer.redact import Secrets

_LOCAL = (None, "file", "local")
_S3, _GCS, _AZURE = ("s3", "s3a"), ("gs", "gcs"), ("az", "abfs", "abfss")
_EXTRAS = {**dict.fromkeys(_S3, "s3"), **dict.fromkeys(_GCS, "gcs"), **dict.fromkeys(_AZURE, "azure")}
# Each file system has its own words for these.
_TIME_FIELDS = ("mtime", "LastModified", "last_modified", "updated", "modify", "created")
_TAG_FIELDS = ("generation", "ETag", "etag")

Details = Mapping[str, Any]


class Listed(NamedTuple):
    size: int | None
    version: str
    modified: int | None


class Store:
    """Nothing is contacted before `list`."""

    def __init__(self, pattern: FilePattern, home: Path, options: Mapping[str, Any]) -> None:
        self._pattern, self._options = pattern, options
        self._protocol, path = fsspec.core.split_protocol(pattern.root)
        self._is_local = self._protocol in _LOCAL
        self.location = (
            f"{(home / Path(path).expanduser()).as_posix().rstrip('/')}/" if self._is_local else pattern.root
        )
        self.shows_whole_files = self._protocol in (*_S3, *_GCS)
        self._secrets = Secrets({**os.environ, **dict(_texts(options))})
        self._system: Any = None
        self._root = ""
        try:
            fsspec.get_filesystem_class(self._protocol)
        except ValueError:
            raise InputError(f"fsspec knows no store called {self._protocol}://.") from None
        except ImportError as error:
            extra = _EXTRAS.get(self._protocol)
            advice = f"Install Streamer with its `{extra}` extra" if extra else str(error).rstrip(".")
            raise InputError(f"The library for {self._protocol}:// is not installed. {advice}.") from None

    def list(self) -> dict[str, Listed] | None:
        """By path below the root. None if the root is a folder that does not exist."""
        try:
            return self._list()
        except Exception as error:  # Each store's library raises its own.
            self._system = None
            cause = self._secrets.masked(" ".join(f"{type(error).__name__}: {error}".split()))
            raise StreamerError(f"Cannot list {self.location}: {cause.rstrip('.'):.500}.") from None

    def _list(self) -> dict[str, Listed] | None:
        if self._system is None:
            fresh = {"use_listings_cache": False, "skip_instance_cache": True}
            self._system, root = fsspec.core.url_to_fs(self.location, **{**self._options, **fresh})
            self._root = root.rstrip("/") + "/"
        has_buckets = self._protocol in _EXTRAS
        # A bucket lists a thousand objects at any depth with one request, where a walk takes one for each folder.
        is_flat = has_buckets and len(self._pattern.segments) > 1
        entries = self._system.find(self._root, detail=True).values() if is_flat else self._walk(self._root, 0)
        files = {
            path: _listed(details)
            for details in entries
            if details["type"] == "file" and self._pattern.fits(path := details["name"][len(self._root) :])
        }
        if not files:
            if has_buckets:  # No objects is no fault, but libraries answer a missing or forbidden bucket with none.
                self._system.ls(self._root.partition("/")[0])
            elif not self._system.isdir(self._root):
                return None
        return files

    def _walk(self, folder: str, position: int) -> Iterator[Details]:
        """Not fsspec's own, which passes in silence over a folder that it may not read."""
        pattern = self._pattern
        segment, is_last = pattern.segments[position], position == len(pattern.segments) - 1
        try:
            # A bucket gives an object's time more coarsely when asked for it alone.
            if pattern.is_literal(position) and self._protocol not in _EXTRAS:
                entries = [self._system.info(folder + segment)]
            else:
                entries = self._system.ls(folder, detail=True)
        except (FileNotFoundError, NotADirectoryError):
            return
        if is_last:
            yield from entries
            return
        if segment == ANY_FOLDERS:
            yield from self._walk(folder, position + 1)
        for details in entries:
            name = details["name"].rstrip("/")
            if details["type"] == "directory" and pattern.fits_segment(position, name[len(folder) :]):
                if segment != ANY_FOLDERS:
                    yield from self._walk(f"{name}/", position + 1)
                elif not details.get("islink"):  # It may lead back up.
                    yield from self._walk(f"{name}/", position)


def _listed(details: Details) -> Listed:
    """The time is part of the version, since a marker file that is written again has the same ETag."""
    modified = next(filter(None, map(details.get, _TIME_FIELDS)), None)
    tag = next(filter(None, map(details.get, _TAG_FIELDS)), None)
    at = times.to_instant(modified) if isinstance(modified, datetime) else None
    if isinstance(modified, float | int):
        at = round(modified * times.SECOND)
    version = "-".join(str(part).strip('"') for part in (at or modified, tag) if part)
    return Listed(details.get("size"), version, at)


def _texts(options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _texts(value)
        elif isinstance(value, str):
            yield ("secret" if name == "connection_string" else name), value
