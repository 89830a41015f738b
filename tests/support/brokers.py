"""The broker that the tests share, whichever process runs them."""

from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from streamer.local.broker import LocalKafka
from streamer.local.errors import KafkaUnavailable
from tests.support import forks

_SETTINGS = {
    # The tests make thousands of partitions, which hold a few records each and are soon deleted.
    "log.segment.delete.delay.ms": "1000",
    # Requests are many and small, so handing them from thread to thread would cost more than serving them.
    "num.network.threads": "1",
    "num.io.threads": "3",
    "background.threads": "2",
    "group.coordinator.threads": "1",
    "group.coordinator.append.linger.ms": "0",
}
_JAVA_OPTIONS = ("-Xms1g", "-Xmx1g", "-XX:CompileThresholdScaling=0.2", "-XX:+UseTransparentHugePages")


class SharedKafka(NamedTuple):
    """It has no process id, because a test that froze or killed it would harm the others."""

    bootstrap_servers: str
    data_dir: Path
    node_id: int


def shared_kafka(folder):
    return LocalKafka(folder, settings=_SETTINGS, java_options=_JAVA_OPTIONS)


@contextmanager
def running(folder):
    broker = shared_kafka(folder)
    broker.start()
    try:
        yield broker
    finally:
        broker.kill()


def describe(broker):
    return broker.bootstrap_servers, str(broker.data_dir), broker.node_id


class OneForAllProcesses:
    """A plugin for xdist's controller. The broker and the fork servers start while the others collect their tests."""

    def __init__(self):
        self._broker = None

    def pytest_xdist_setupnodes(self, config):
        forks.start_servers()
        with suppress(KafkaUnavailable):  # The tests that need it say why.
            broker = shared_kafka(config._tmp_path_factory.mktemp("kafka"))
            broker.launch()
            self._broker = broker

    def pytest_configure_node(self, node):
        node.workerinput["kafka"] = self._broker and describe(self._broker)
        node.workerinput["fork_servers"] = forks.describe_servers()

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_node_collection_finished(self):
        if self._broker:
            self._broker.wait_until_ready()

    def pytest_unconfigure(self):
        if self._broker:
            self._broker.kill()
