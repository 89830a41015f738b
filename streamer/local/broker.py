"""A real Apache Kafka node on the loopback interface."""

import base64
import os
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from streamer.errors import StreamerError
from streamer.local.class_archive import ClassArchive
from streamer.local.diagnosis import cause_of_failure
from streamer.local.errors import KafkaUnavailable
from streamer.local.jars import Progress, cached_jars
from streamer.local.java import find_java
from streamer.local.locks import lock_file
from streamer.local.pins import pinned_jars
from streamer.local.ports import LOOPBACK, free_ports, require_free
from streamer.local.process import TetheredProcess
from streamer.local.properties import STORAGE_FOLDER, format_properties, node_properties

_START_SECONDS = 120
_STOP_SECONDS = 20
_PROPERTIES_FILE = "server.properties"
_STARTED = "Kafka Server started"

# No JMX option is given, so the JVM opens no port for it.
_JAVA_OPTIONS = (
    "-Xms128m",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:TieredStopAtLevel=1",  # The optimising compiler costs a short-lived broker more than it saves.
    "-XX:-UsePerfData",  # A killed JVM would leave its counters in the temporary folder.
    "-XX:+IgnoreUnrecognizedVMOptions",  # The options that tune a JVM differ between releases and systems.
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",  # It takes a third of the start, and the jars' checksums are pinned.
    "-Djava.awt.headless=true",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",  # It writes the line that `start` waits for.
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSZ",
)


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


@dataclass(eq=False, repr=False)  # Settings may hold passwords.
class LocalKafka:
    """One KRaft node that keeps its data in `data_dir` and never outlives this process.

    A `port` of 0 picks a free one at the first start, and restarts keep it. That port always speaks plain text.
    `listeners` adds others by security protocol, as in `{"SASL_SSL": 9093}`. `settings` override broker properties;
    relative paths in them start at `data_dir`. `format_args` go to Kafka's storage tool when the folder is new, and
    `java_options` to the JVM.

    For a cluster, give every node the same `cluster_id` and `controller.quorum.voters` setting, and its own `node_id`
    and `controller_port`. No node is ready without a quorum, so `launch` them all, then `wait_until_ready`.
    """

    data_dir: Path
    port: int = 0
    _: KW_ONLY
    settings: Mapping[str, str] = field(default_factory=dict)
    progress: Progress | None = None
    listeners: Mapping[str, int] = field(default_factory=dict)
    format_args: Sequence[str] = ()
    java_options: Sequence[str] = ()
    node_id: int = 1
    controller_port: int = 0
    cluster_id: str = field(default_factory=new_cluster_id)

    def __post_init__(self) -> None:
        self.data_dir = self.data_dir.absolute()
        self.log_path = self.data_dir / "kafka.log"
        self._jvm: TetheredProcess | None = None
        self._held = ExitStack()
        self._when_ready: Callable[[], None] = lambda: None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def bootstrap_servers(self) -> str:
        if not self.port:
            raise StreamerError("The local Kafka has no port until it has been started.")
        return f"{LOOPBACK}:{self.port}"

    @property
    def running(self) -> bool:
        return self.pid is not None

    @property
    def pid(self) -> int | None:
        """The JVM's process id while it runs."""
        return self._jvm.pid if self._jvm and self._jvm.exit_code is None else None

    def start(self) -> None:
        """Start the node unless it runs already, and return once it serves clients."""
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        """Start the node unless it runs already, without waiting for it."""
        if self.running:
            return
        if os.name != "posix":
            raise KafkaUnavailable("The local Kafka runs on Linux and macOS. On Windows, use WSL.")
        self.kill()  # A broker that died by itself has not released its folder.
        try:
            self._claim_data_dir()
            # Checked before a download that may take a while, though free ports are best picked after it.
            for port in filter(None, [self.port, self.controller_port, *self.listeners.values()]):
                require_free(port)
            java, jars = find_java(), cached_jars(pinned_jars(), self.progress)
            plain = [str(java), *_JAVA_OPTIONS, "-cp", os.pathsep.join(map(str, jars))]
            archive = ClassArchive(java, jars)
            command = [*plain, *archive.options(), *self.java_options]
            self._write_properties()
            if not (self.data_dir / STORAGE_FOLDER / "meta.properties").exists():
                self._format_storage(command)
            self._jvm = self._spawn([*command, *archive.listing_options(self._held), "kafka.Kafka", _PROPERTIES_FILE])
            self._when_ready = partial(archive.make, plain, self._held)
        except BaseException:
            self.kill()
            raise

    def wait_until_ready(self) -> None:
        """Return once the node serves clients. If it cannot, or the wait is interrupted, it is killed."""
        jvm = self._jvm
        if jvm is None:
            raise StreamerError("The local Kafka has not been launched.")
        deadline = time.monotonic() + _START_SECONDS
        try:
            while not (_STARTED in jvm.output() and self._serves_clients()):
                if jvm.wait(0.05):
                    raise self._failure(f"exited with code {jvm.exit_code} while starting", jvm)
                if time.monotonic() > deadline:
                    raise self._failure(f"was not ready after {_START_SECONDS} s", jvm)
            self._when_ready()
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """Shut down cleanly, and kill the node if that takes too long."""
        try:
            if self._jvm:
                self._jvm.stop(_STOP_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        """End the node at once, as a crash would."""
        self._jvm = None
        self._held.close()

    def _claim_data_dir(self) -> None:
        try:
            self.data_dir.mkdir(parents=True, exist_ok=True)
            self._held.enter_context(lock_file(self.data_dir / "lock", wait=False))
            self.log_path.touch()
        except BlockingIOError:
            raise StreamerError(
                f"Another local Kafka is using {self.data_dir}. Stop it, or choose another data folder."
            ) from None
        except OSError as error:
            raise self._unwritable(error) from error

    def _write_properties(self) -> None:
        spare_port, spare_controller_port = free_ports(2)
        self.port = self.port or spare_port
        client_ports = {"PLAINTEXT": self.port, **self.listeners}
        properties = node_properties(self.node_id, self.controller_port or spare_controller_port, client_ports)
        try:
            path = self.data_dir / _PROPERTIES_FILE
            path.touch(mode=0o600)  # Settings may hold passwords.
            path.write_text(format_properties({**properties, **self.settings}), encoding="ascii")
        except OSError as error:
            raise self._unwritable(error) from error

    def _format_storage(self, java: Sequence[str]) -> None:
        # The id may begin with a dash, so it must be joined to its option.
        options = [f"--cluster-id={self.cluster_id}", f"--config={_PROPERTIES_FILE}", "--ignore-formatted"]
        tool = self._spawn([*java, "kafka.tools.StorageTool", "format", *options, *self.format_args])
        tool.wait(_START_SECONDS)
        tool.kill()
        if tool.exit_code != 0:
            raise self._failure("could not set up its storage", tool)

    def _spawn(self, command: Sequence[str]) -> TetheredProcess:
        process = TetheredProcess(command, cwd=self.data_dir, log_path=self.log_path)
        self._held.callback(process.kill)
        return process

    def _serves_clients(self) -> bool:
        """A broker that has just started may not yet list itself, and clients would find nowhere to go."""
        admin = AdminClient({"bootstrap.servers": self.bootstrap_servers, "log_level": 0})
        with suppress(KafkaException):
            return self.node_id in admin.list_topics(timeout=2).brokers
        return False

    def _failure(self, what: str, process: TetheredProcess) -> StreamerError:
        return StreamerError(f"The local Kafka {what}: {cause_of_failure(process.output())}. Its log: {self.log_path}")

    def _unwritable(self, error: OSError) -> StreamerError:
        return StreamerError(f"Cannot write to {self.data_dir}: {error.strerror}. Choose another data folder.")
