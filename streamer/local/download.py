"""Fetches jars straight from a Maven repository.

jgo supplies the default address only. Its downloader writes in place and merely warns of a bad checksum.
"""

import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from urllib.error import URLError
from urllib.parse import urlsplit
from urllib.request import urlopen

from streamer.local.errors import INSTALL_LOCAL_EXTRA, KafkaUnavailable
from streamer.local.pins import Jar

_SILENCE_SECONDS = 30
_CHUNK_BYTES = 256 * 1024


def fetch_from_central(jars: Sequence[Jar], folder: Path, report: Callable[[int], None]) -> Iterator[Jar]:
    try:
        from jgo.constants import MAVEN_CENTRAL_URL
    except ImportError:
        raise KafkaUnavailable(f"jgo is missing; {INSTALL_LOCAL_EXTRA}") from None
    return fetch_from(MAVEN_CENTRAL_URL, jars, folder, report)


def fetch_from(repository: str, jars: Sequence[Jar], folder: Path, report: Callable[[int], None]) -> Iterator[Jar]:
    """Put the jars in `folder`, unverified, and yield each as it arrives. `report` gets the bytes fetched so far."""
    tls = _tls_context()
    done = 0
    for jar in jars:
        with (folder / jar.file_name).open("wb") as file:
            for chunk in _chunks(repository, jar, tls):
                file.write(chunk)
                done += len(chunk)
                report(done)
        yield jar


def _chunks(repository: str, jar: Jar, tls: ssl.SSLContext) -> Iterator[bytes]:
    """Never more than the pinned size, so that a wrong answer cannot fill the disk."""
    url = f"{repository.rstrip('/')}/{jar.repository_path}"
    left = jar.size
    try:
        if "@" in urlsplit(url).netloc:
            raise KafkaUnavailable("the URL holds credentials, which only mvn can send; put them in its settings.xml")
        with urlopen(url, timeout=_SILENCE_SECONDS, context=tls) as response:
            while left and (chunk := response.read(min(left, _CHUNK_BYTES))):
                left -= len(chunk)
                yield chunk
    except (OSError, HTTPException, ValueError) as error:
        raise KafkaUnavailable(f"{url}: {error.reason if type(error) is URLError else error}") from error
    if left:
        raise KafkaUnavailable(f"{url} ended after {jar.size - left} of {jar.size} bytes")


def _tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Python's own installer for macOS trusts no authority at all. certifi comes with jgo.
    with suppress(ImportError):
        import certifi

        context.load_verify_locations(certifi.where())
    return context
