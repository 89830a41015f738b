import os
from contextlib import closing

import pytest

from streamer.local.broker import LocalKafka
from streamer.local.errors import KafkaUnavailable
from streamer.local.jars import cached_jars
from streamer.local.java import find_java
from streamer.local.pins import pinned_jars
from tests.support.deployment import Deployment

NO_KAFKA = "needs a real Kafka: "


@pytest.fixture(scope="session")
def kafka_installed():
    """For tests that start a broker of their own. Without Java or the jars they skip, or fail in CI."""
    try:
        find_java()
        cached_jars(pinned_jars())
    except KafkaUnavailable as error:
        if os.environ.get("CI", "").lower() in {"true", "1"}:
            pytest.fail(f"CI must run the tests that need Kafka. {error}", pytrace=False)
        pytest.skip(f"{NO_KAFKA}{error}")


@pytest.fixture(scope="session")
def kafka(kafka_installed, tmp_path_factory):
    """One real broker that all the tests of a process share."""
    with LocalKafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def deployment(kafka, tmp_path):
    with closing(Deployment(kafka.bootstrap_servers, tmp_path)) as deployment:
        yield deployment


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log lone surrogates, which could not be sent to the process that gathers the reports."""
    report = yield
    report.sections = [(title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections]
    return report


def pytest_terminal_summary(terminalreporter):
    skips = (report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    if reason := next((skip.partition(NO_KAFKA)[2] for skip in skips if NO_KAFKA in skip), None):
        terminalreporter.section("THE TESTS THAT NEED KAFKA DID NOT RUN", red=True, bold=True)
        terminalreporter.line(reason)
