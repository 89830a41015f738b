"""Listing the files that fit a pattern, through fsspec."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import fsspec

from streamer import times
from streamer.definitions.file_patterns import FilePattern
from streamer.errors import InputError, StreamerError
from streamer.watches.failures import cause_of, secrets_in
from streamer.watches.walking import Details, Walk

_LOCAL = (None, "file", "local")
_S3, _GCS, _AZURE = ("s3", "s3a"), ("gs", "gcs"), ("az", "abfs", "abfss")
_EXTRAS = {**dict.fromkeys(_S3, "s3"), **dict.fromkeys(_GCS, "gcs"), **dict.fromkeys(_AZURE, "azure")}
# Each file system has its own words for these.
_TIME_FIELDS = ("mtime", "LastModified", "last_modified", "updated", "modify", "created")
_TAG_FIELDS = ("generation", "ETag", "etag")
# Consoles and Hadoop stand an empty object in for a folder.
_FOLDER_MARKERS = ("/", "_$folder$")


class Listed(NamedTuple):
    size: int | None
    version: str
    modified: int | None
    generation: str | None = None
    """GCS gives a new one with each write, and with nothing else."""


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
        self._secrets = secrets_in(options)
        self._system: Any = None
        self._root = ""
        self.unfollowed: dict[str, str] = {}
        """The links that the last listing did not follow, and why."""
        try:
            fsspec.get_filesystem_class(self._protocol)
        except (ValueError, ImportError) as error:
            extra = _EXTRAS.get(self._protocol)
            if isinstance(error, ValueError) and not extra:  # fsspec learns of abfss:// only from its library.
                raise InputError(f"fsspec knows no store called {self._protocol}://.") from None
            advice = f"Install Streamer with its `{extra}` extra" if extra else str(error).rstrip(".")
            raise InputError(f"The library for {self._protocol}:// is not installed. {advice}.") from None

    def list(self) -> dict[str, Listed] | None:
        """The files, by their paths below the root. It gives None if the root is a folder that does not exist."""
        try:
            return self._list()
        except Exception as error:  # Each store's library raises its own.
            self._system = None
            location, cause = self._secrets.masked(self.location), cause_of(error, self._secrets)
            raise StreamerError(f"Cannot list {location}: {cause}.") from None

    def _list(self) -> dict[str, Listed] | None:
        if self._system is None:
            fresh = {"use_listings_cache": False, "skip_instance_cache": True}
            self._system, root = fsspec.core.url_to_fs(self.location, **{**self._options, **fresh})
            self._root = root.rstrip("/") + "/"
        if self._protocol in _EXTRAS:
            return self._fitting(each for each in self._objects() if not each["name"].endswith(_FOLDER_MARKERS))
        walk = Walk(self._system, self._pattern, self._root, self._is_local)
        files, self.unfollowed = self._fitting(walk), walk.unfollowed
        return files if files or self._system.isdir(self._root) else None

    def _fitting(self, entries: Iterable[Details]) -> dict[str, Listed]:
        return {
            path: _listed(details)
            for details in entries
            if details["type"] == "file" and self._pattern.fits(path := details["name"][len(self._root) :])
        }

    def _objects(self) -> Iterable[Details]:
        """A bucket lists a thousand objects at any depth with one request, where a walk takes one for each folder."""
        bucket, _, prefix = self._root.partition("/")
        found: Iterable[Details]
        if len(self._pattern.segments) == 1:
            # These also mean that it is empty, since libraries then look around it. What follows tells which.
            with suppress(OSError):
                if found := list(self._system.ls(self._root, detail=True)):
                    return found
        if self._protocol not in _AZURE:
            # Asked in this way, they request the prefix and nothing else. Credentials are often limited to it.
            found = self._system.find(bucket, prefix=prefix, detail=True).values()
        elif not (found := self._system.find(self._root, detail=True).values()):
            self._system.ls(bucket)  # adlfs answers a missing or forbidden container with no objects.
        return found


def _listed(details: Details) -> Listed:
    """The time is part of the version, since a marker file that is written again has the same ETag."""
    generation = details.get("generation")
    # On GCS, `mtime` also moves with an object's class or metadata.
    modified = (generation and details.get("ctime")) or next(filter(None, map(details.get, _TIME_FIELDS)), None)
    tag = next(filter(None, map(details.get, _TAG_FIELDS)), None)
    at = times.to_instant(modified) if isinstance(modified, datetime) else None
    if isinstance(modified, float | int):
        at = round(modified * times.SECOND)
    version = "-".join(str(part).strip('"') for part in (at or modified, tag) if part)
    return Listed(details.get("size"), version, at, generation)
