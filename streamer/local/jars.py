"""The cache of Kafka's jars. A file enters it only whole and with its pinned checksum, whoever fetched it."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from streamer.cache import cache_dir
from streamer.local.download import fetch_from, fetch_from_central
from streamer.local.errors import KafkaUnavailable
from streamer.local.locks import lock_file
from streamer.local.maven import fetch_with_maven
from streamer.local.pins import Jar

Progress = Callable[[int, int], None]
"""Gets the bytes done and the bytes in all. It is called only if something has to be downloaded."""

_Source = Callable[[Sequence[Jar], Path, Callable[[int], None]], Iterator[Jar]]


def cached_jars(jars: Sequence[Jar], progress: Progress | None = None) -> list[Path]:
    """The jars' paths in the cache, after fetching those that are absent or damaged."""
    folder = cache_dir() / "jars"
    if _missing(jars, folder):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with lock_file(folder / "lock", wait=True):
                _fill(folder, jars, progress or (lambda done, total: None))
        except OSError as error:
            raise KafkaUnavailable(
                f"Cannot store Kafka's jars in {folder}: {error.strerror}. Set STREAMER_CACHE_DIR to another folder."
            ) from error
    return [folder / jar.file_name for jar in jars]


def _missing(jars: Sequence[Jar], folder: Path) -> list[Jar]:
    return [jar for jar in jars if not jar.is_at(folder / jar.file_name)]


def _sources() -> dict[str, _Source]:
    if mirror := os.environ.get("STREAMER_MAVEN_URL"):
        return {"STREAMER_MAVEN_URL": partial(fetch_from, mirror)}
    if shutil.which("mvn"):
        return {"mvn": fetch_with_maven, "Maven Central": fetch_from_central}
    return {"Maven Central": fetch_from_central}


def _fill(folder: Path, jars: Sequence[Jar], progress: Progress) -> None:
    failures = []
    for name, source in _sources().items():
        try:
            _fill_from(source, folder, jars, progress)
        except KafkaUnavailable as failure:
            failures.append(f"  {name}: {failure}")
        else:
            return
    advice = "Check the network and try again, or set STREAMER_MAVEN_URL to a mirror of Maven Central that works."
    raise KafkaUnavailable("\n".join(["Cannot download Kafka's jars.", *failures, advice]))


def _fill_from(source: _Source, folder: Path, jars: Sequence[Jar], progress: Progress) -> None:
    missing = _missing(jars, folder)
    if not missing:  # Another process fetched them while this one waited for the lock.
        return
    total = sum(jar.size for jar in jars)
    present = total - sum(jar.size for jar in missing)
    progress(present, total)
    staging = folder / "staging"
    shutil.rmtree(staging, ignore_errors=True)  # A killed download leaves it behind.
    staging.mkdir()
    try:
        for jar in source(missing, staging, lambda fetched: progress(present + fetched, total)):
            if not jar.is_at(staging / jar.file_name):
                raise KafkaUnavailable(f"{jar.file_name} does not have its pinned SHA-256, so it was discarded")
            (staging / jar.file_name).replace(folder / jar.file_name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    progress(total, total)
