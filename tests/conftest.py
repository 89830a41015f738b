import compileall
import fcntl
import gc
import os
import socket
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from streamer.local.errors import KafkaUnavailable
from streamer.local.jars import cached_jars
from streamer.local.java import find_java
from streamer.local.pins import pinned_jars
from streamer.local.ports import LOOPBACK
from tests.support import forks, scheduling
from tests.support.brokers import OneForAllProcesses, SharedKafka, describe, running
from tests.support.deployment import Deployment
from tests.support.registry import fake_registry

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
    forks.start_servers()


@pytest.fixture(scope="session")
def kafka(kafka_installed, request, tmp_path_factory):
    """One real broker that all the tests share. A single process starts it only when a test asks for it."""
    with ExitStack() as stack:
        started = getattr(request.config, "workerinput", {}).get("kafka")
        address, folder, node_id = started or describe(stack.enter_context(running(tmp_path_factory.mktemp("kafka"))))
        yield SharedKafka(address, Path(folder), node_id)


@pytest.fixture(scope="module")
def own_kafka(kafka_installed, tmp_path_factory):
    """A broker that no other file uses, for tests that freeze it."""
    with running(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def nowhere():
    """An address that refuses connections. Its port is held, so that nothing else can answer there."""
    with socket.socket() as held:
        held.bind((LOOPBACK, 0))
        yield f"{LOOPBACK}:{held.getsockname()[1]}"


@pytest.fixture
def registry():
    with fake_registry() as registry:
        yield registry


@pytest.fixture
def deployment(kafka, tmp_path, request):
    """It has a Schema Registry if the test also asks for `registry`."""
    url = request.getfixturevalue("registry").url if "registry" in request.fixturenames else None
    with closing(Deployment(kafka.bootstrap_servers, tmp_path, schema_registry=url)) as deployment:
        yield deployment
    deployment.delete_topics()


@pytest.fixture(scope="session", autouse=True)
def registry_for_all(request):
    """Through the variable, so that it reaches every client and process, however a test makes it."""
    with ExitStack() as stack:
        if request.config.getoption("--with-registry"):
            url = stack.enter_context(fake_registry()).url
            stack.enter_context(pytest.MonkeyPatch.context()).setenv("STREAMER_SCHEMA_REGISTRY", url)
        yield


@pytest.fixture(scope="session", autouse=True)
def index_folder(tmp_path_factory):
    """Keeps the index of runs out of the real home folder, in every process that a test starts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAMER_INDEX_DIR", str(folder := tmp_path_factory.mktemp("index")))
        yield folder


def pytest_configure(config):
    # Under PYTHONDONTWRITEBYTECODE, which many images set, each new process would compile everything again.
    sys.dont_write_bytecode = False
    if hasattr(config, "workerinput"):
        forks.borrow_servers(config.workerinput["fork_servers"])
        return
    compileall.compile_dir(config.rootpath / "streamer", quiet=2)
    if config.pluginmanager.has_plugin("xdist"):
        config.pluginmanager.register(OneForAllProcesses())


def pytest_addoption(parser):
    parser.addoption("--with-registry", action="store_true", help="run the tests that use Kafka with a Schema Registry")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("--with-registry"):
        config.hook.pytest_deselected(items=[item for item in items if "kafka_installed" not in item.fixturenames])
        items[:] = [item for item in items if "kafka_installed" in item.fixturenames]
    if hasattr(config, "workerinput"):
        scheduling.order(items)


def pytest_collection_finish():
    if os.environ.get("PYTEST_XDIST_WORKER") == scheduling.FILLER:
        os.nice(scheduling.FILLER_NICENESS)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    return scheduling.FromBothEnds(config, log) if config.getvalue("dist") == "loadfile" else None


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Modules and tests are kept to the end, so looking for garbage among them would only cost time."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(10_000)
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """One process at a time imports a file of tests, so the first rewrites its assertions and caches them for all."""
    with ExitStack() as stack:
        if isinstance(collector, pytest.Module):
            fcntl.flock(stack.enter_context(collector.path.open("rb")), fcntl.LOCK_EX)
        return (yield)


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
