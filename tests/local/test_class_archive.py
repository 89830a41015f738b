import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from streamer.local.class_archive import ClassArchive
from tests.support.deployment import wait_for

# It stands for `java -Xshare:dump`, and copies the list of classes to the archive.
DUMP = ["/bin/sh", "-c", 'cp "${2#*=}" "${3#*=}"', "java"]


@pytest.fixture
def jar(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMER_CACHE_DIR", str(tmp_path / "my cache"))
    (jar := tmp_path / "kafka.jar").touch()
    return jar


def archive_of(jar):
    return ClassArchive(Path("/bin/sh"), [jar])


def test_one_broker_makes_the_archive_of_whole_lines_and_it_serves_until_a_jar_changes(jar):
    first = archive_of(jar)
    with ExitStack() as held:
        (option,) = first.listing_options(held)
        assert archive_of(jar).listing_options(held) == archive_of(jar).options() == []
        Path(option.partition("=")[2]).write_text("kafka/Kafka\nkafka/ser")
        first.make(DUMP, held)
        shared, _ = wait_for(archive_of(jar).options, "the archive")
    assert Path(shared.partition("=")[2]).read_text() == "kafka/Kafka\n"

    os.utime(jar, (1, 1))
    assert archive_of(jar).options() == []


def test_a_cache_that_cannot_be_written_is_no_error(jar, monkeypatch):
    monkeypatch.setenv("STREAMER_CACHE_DIR", str(jar))
    with ExitStack() as held:
        assert archive_of(jar).listing_options(held) == []
