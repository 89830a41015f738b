import hashlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from streamer.local.errors import KafkaUnavailable
from streamer.local.jars import cached_jars
from streamer.local.pins import Jar
from streamer.local.ports import LOOPBACK, free_ports


def pin(artifact, content):
    return Jar("org.example", artifact, "1.0", len(content), hashlib.sha256(content).hexdigest())


CONTENTS = [b"small", b"large" * 200_000]
JARS = SMALL, LARGE = pin("small", CONTENTS[0]), pin("large", CONTENTS[1])
TOTAL = SMALL.size + LARGE.size


class Mirror(HTTPServer):
    def __init__(self):
        super().__init__((LOOPBACK, 0), MirrorHandler)
        self.url = f"http://{LOOPBACK}:{self.server_port}/"
        self.files = {jar.repository_path: content for jar, content in zip(JARS, CONTENTS, strict=True)}
        self.requests = []


class MirrorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.removeprefix("/")
        self.server.requests.append(path)
        if path not in self.server.files:
            self.send_error(404)
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.files[path])


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMER_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "jars"


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    with Mirror() as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("STREAMER_MAVEN_URL", server.url)
        monkeypatch.setenv("no_proxy", LOOPBACK)
        yield server
        server.shutdown()


@pytest.fixture
def install_mvn(tmp_path, monkeypatch, mirror):
    """Puts a script in mvn's place, and the mirror in Maven Central's."""
    monkeypatch.delenv("STREAMER_MAVEN_URL")
    monkeypatch.setattr("jgo.constants.MAVEN_CENTRAL_URL", mirror.url)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    def install(script):
        (tmp_path / "mvn").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "mvn").chmod(0o755)

    return install


def contents(paths):
    return [path.read_bytes() for path in paths]


def test_jars_are_downloaded_once_with_progress(mirror):
    reports = []
    assert contents(cached_jars(JARS, lambda *report: reports.append(report))) == CONTENTS
    assert (reports[0], reports[-1]) == ((0, TOTAL), (TOTAL, TOTAL))
    assert reports == sorted(reports)
    assert any(SMALL.size < done < TOTAL for done, _ in reports)

    reports.clear()
    cached_jars(JARS, lambda *report: reports.append(report))
    assert (reports, len(mirror.requests)) == ([], 2)


@pytest.mark.parametrize(
    ("served", "message"),
    [
        pytest.param(None, "large-1.0.jar: HTTP Error 404", id="absent"),
        pytest.param(CONTENTS[1][:1000], "ended after 1000 of 1000000 bytes", id="truncated"),
        pytest.param(CONTENTS[1].upper(), "large-1.0.jar does not have its pinned SHA-256", id="tampered"),
    ],
)
def test_a_bad_download_is_discarded_and_the_next_try_resumes(mirror, cache, served, message):
    del mirror.files[LARGE.repository_path]
    if served:
        mirror.files[LARGE.repository_path] = served
    with pytest.raises(KafkaUnavailable, match=message):
        cached_jars(JARS)
    assert [path.name for path in cache.rglob("*.jar")] == [SMALL.file_name]

    mirror.files[LARGE.repository_path] = CONTENTS[1]
    assert contents(cached_jars(JARS)) == CONTENTS
    assert mirror.requests.count(SMALL.repository_path) == 1


def test_a_jar_damaged_in_the_cache_is_fetched_again():
    cached_jars(JARS)[0].write_bytes(b"SMALL")
    assert contents(cached_jars(JARS)) == CONTENTS


def test_simultaneous_callers_share_one_download(mirror):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: contents(cached_jars(JARS)), range(4))) == [CONTENTS] * 4
    assert len(mirror.requests) == 2


def test_an_unreachable_mirror_is_named(monkeypatch):
    url = f"http://{LOOPBACK}:{free_ports(1)[0]}"
    monkeypatch.setenv("STREAMER_MAVEN_URL", url)
    with pytest.raises(KafkaUnavailable, match=f"{url}.*Connection refused"):
        cached_jars(JARS)


def test_a_password_in_the_mirror_url_is_not_printed(monkeypatch, mirror):
    monkeypatch.setenv("STREAMER_MAVEN_URL", mirror.url.replace("//", "//ada:secret@"))
    with pytest.raises(KafkaUnavailable, match="holds credentials") as failure:
        cached_jars(JARS)
    assert "secret" not in str(failure.value)


def test_an_unusable_cache_folder_names_the_way_out(cache):
    cache.parent.touch()
    with pytest.raises(KafkaUnavailable, match="Set STREAMER_CACHE_DIR"):
        cached_jars(JARS)


def test_mvn_is_preferred_and_its_downloads_move_the_progress(install_mvn, mirror, tmp_path):
    seen = tmp_path / "seen"
    install_mvn(f"""
        printf small > {SMALL.file_name}
        echo "[INFO] Downloaded from central: {mirror.url}{SMALL.repository_path} (5 B at 1 kB/s)"
        until [ -e "{seen}" ]; do sleep 0.02; done
    """)

    def progress(done, total):
        if done == total:
            seen.touch()

    assert contents(cached_jars([SMALL], progress)) == [b"small"]
    assert mirror.requests == []


@pytest.mark.parametrize("script", ["exit 1", f"printf SMALL > {SMALL.file_name}"], ids=["fails", "tampers"])
def test_a_direct_download_follows_when_mvn_does_not_deliver(install_mvn, script):
    install_mvn(script)
    assert contents(cached_jars(JARS)) == CONTENTS


def test_every_failed_route_is_explained(install_mvn, monkeypatch):
    install_mvn("echo '[INFO] Scanning'; echo '[ERROR] The mirror is down'; exit 1")
    monkeypatch.setitem(sys.modules, "jgo.constants", None)
    with pytest.raises(KafkaUnavailable, match=r"mvn: The mirror is down\n.*jgo is missing.*`local` extra"):
        cached_jars(JARS)
