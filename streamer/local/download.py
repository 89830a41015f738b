"""Fetches jars straight from a Maven repository.

jgo supplies the default address only. Its downloader writes in place and merely warns of a bad checksum.
"""

import ssl
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import certifi
import httpx

from streamer.http.client import FAILURES, HEADERS, Transport, cause_of
from streamer.local.errors import INSTALL_LOCAL_EXTRA, KafkaUnavailable
from streamer.local.pins import Jar

_SILENCE_SECONDS = 30


def fetch_from_central(jars: Sequence[Jar], folder: Path, report: Callable[[int], None]) -> Iterator[Jar]:
    try:
        from jgo.constants import MAVEN_CENTRAL_URL
    except ImportError:
        raise KafkaUnavailable(f"jgo is missing; {INSTALL_LOCAL_EXTRA}") from None
    return fetch_from(MAVEN_CENTRAL_URL, jars, folder, report)


def fetch_from(repository: str, jars: Sequence[Jar], folder: Path, report: Callable[[int], None]) -> Iterator[Jar]:
    """Put the jars in `folder`, unverified, and yield each as it arrives. `report` gets the bytes fetched so far."""
    if "@" in repository.partition("//")[2].partition("/")[0]:
        raise KafkaUnavailable("the URL holds credentials, which only mvn can send; put them in its settings.xml")
    client = httpx.Client(
        transport=Transport(_tls_context), headers=HEADERS, timeout=_SILENCE_SECONDS, follow_redirects=True
    )
    done = 0
    for jar in jars:
        with (folder / jar.file_name).open("wb") as file:
            for chunk in _chunks(client, f"{repository.rstrip('/')}/{jar.repository_path}", jar.size):
                file.write(chunk)
                done += len(chunk)
                report(done)
        yield jar


def _chunks(client: httpx.Client, url: str, size: int) -> Iterator[bytes]:
    """They never add up to more than the pinned size, so that a wrong answer cannot fill the disk."""
    left = size
    try:
        with client.stream("GET", url) as response:
            if not response.is_success:
                raise KafkaUnavailable(f"{url}: HTTP Error {response.status_code}")
            for chunk in response.iter_raw():
                yield chunk[:left]
                if (left := left - len(chunk)) <= 0:
                    return
    except FAILURES as error:
        raise KafkaUnavailable(f"{url}: {cause_of(error)}") from error
    raise KafkaUnavailable(f"{url} ended after {size - left} of {size} bytes")


def _tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())  # Python's own installer for macOS trusts no authority at all.
    return context
