import os
from contextlib import closing

import pytest

from streamer.local.broker import LocalKafka
from streamer.local.errors import KafkaUnavailable
from streamer.local.jars import cached_jars
from streamer.local.java import find_java
from streamer.local.pins import pinned_jars
from tests.support.deployment import Deployment

WHY_NO_KAFKA = pytest.StashKey[str]()


@pytest.fixture(scope="session")
def kafka_installed(pytestconfig):
    """For tests that start a broker of their own. Without Java or the jars they skip, or fail in CI."""
    try:
        find_java()
        cached_jars(pinned_jars())
    except KafkaUnavailable as error:
        if os.environ.get("CI", "").lower() in {"true", "1"}:
            pytest.fail(f"CI must run the tests that need Kafka. {error}", pytrace=False)
        pytestconfig.stash[WHY_NO_KAFKA] = str(error)
        pytest.skip(f"needs a real Kafka: {str(error).splitlines()[0]}")


@pytest.fixture(scope="session")
def kafka(kafka_installed, tmp_path_factory):
    """One real broker that the whole run shares."""
    with LocalKafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def deployment(kafka, tmp_path):
    with closing(Deployment(kafka.bootstrap_servers, tmp_path)) as deployment:
        yield deployment


def pytest_terminal_summary(terminalreporter, config):
    if reason := config.stash.get(WHY_NO_KAFKA, None):
        terminalreporter.section("THE TESTS THAT NEED KAFKA DID NOT RUN", red=True, bold=True)
        terminalreporter.line(reason)
