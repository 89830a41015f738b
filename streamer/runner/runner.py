"""Acting on runs from Python."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING, TypeVar

from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.kafka.settings import ConfigSource
from streamer.messages.outputs import Run
from streamer.query.applied_topics import AppliedTopics
from streamer.query.selection import Selection
from streamer.runner import prints
from streamer.runner.dispatcher import Dispatcher
from streamer.runner.handlers import call_handler
from streamer.runner.jobs import Attempt
from streamer.runner.metrics import exporting
from streamer.runner.options import Duration, Options, lease_seconds, optional_seconds, seconds
from streamer.runner.stopping import Stopping
from streamer.runner.subscription import Subscription
from streamer.runner.watchdog import Watchdog

if TYPE_CHECKING:
    from streamer.definitions.triggers import Trigger

Handler = TypeVar("Handler", bound=Callable[[Run], object])


class Runner:
    """Calls a function for each run, at least once. If it returns, the run has succeeded and its outlets are published.

    Up to `concurrency` functions run at a time, on threads, and the runs of one trigger and partition key stay in
    order. Durations are seconds, timedeltas or text such as `5m`. What is not given about the deployment comes from
    the `STREAMER_*` variables.
    """

    def __init__(
        self,
        bootstrap_servers: str | None = None,
        *,
        prefix: str | None = None,
        kafka_config: ConfigSource | None = None,
        schema_registry: str | None = None,
        group: str | None = None,
        topic: str | None = None,
        concurrency: int = 1,
        retries: int = 0,
        retry_delay: Duration = 10,
        job_timeout: Duration | None = None,
        report: bool = True,
        logs: bool = True,
        from_beginning: bool = False,
        lease: Duration = "2m",
        metrics_port: int | None = None,
        metrics_host: str = "127.0.0.1",
    ) -> None:
        self._lease = lease_seconds(lease, "lease")
        self._metrics_address = metrics_host, metrics_port
        self._connection = Connection(bootstrap_servers, prefix, kafka_config, schema_registry)
        self._topic = topic
        self._options = Options(
            group=group,
            concurrency=concurrency,
            retries=retries,
            retry_delay=seconds(retry_delay, "retry_delay"),
            job_timeout=optional_seconds(job_timeout, "job_timeout"),
            report=report,
            logs=logs,
            from_beginning=from_beginning,
            can_end_jobs=False,
        )
        self._handlers: dict[str, Callable[[Run], object]] = {}
        self._stopping = Stopping()
        self._busy = threading.Lock()

    def on(self, *triggers: str | Trigger) -> Callable[[Handler], Handler]:
        """A decorator for the function that handles these triggers' runs. It may be `async`."""
        names = [getattr(trigger, "name", trigger) for trigger in triggers]
        if not names or not all(isinstance(name, str) for name in names):
            raise InputError('Name the triggers to handle, as in @runner.on("daily_report").')

        def register(handler: Handler) -> Handler:
            if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
                raise InputError("A handler cannot be a generator: calling one does none of its work.")
            if self._busy.locked():
                raise InputError("Handlers must be added before run() is called.")
            for name in map(str, names):
                if self._handlers.setdefault(name, handler) is not handler:
                    raise InputError(
                        f"The trigger {name} has a handler already. Use a second Runner with its own group."
                    )
            return handler

        return register

    def run(self, *, count: int | None = None, timeout: Duration | None = None) -> None:
        """Handle runs until `stop()`, Ctrl-C or SIGTERM; or until `count` are finished or `timeout` has passed.

        It then waits for the functions that are running. A second signal ends that wait.
        """
        if not self._handlers:
            raise InputError('This runner has no handlers. Add one with @runner.on("daily_report").')
        applied = AppliedTopics(self._connection)
        selection = Selection(self._connection, self._handlers, self._topic, applied)
        limit = optional_seconds(timeout, "timeout")
        if not self._busy.acquire(blocking=False):
            raise InputError("This runner is running already. Use `concurrency` to do more at once.")
        try:
            with (
                self._stopping.on_signals(),
                closing(applied),
                closing(Watchdog()) as watchdog,
                exporting(*self._metrics_address) as metrics,
                prints.captured() if self._options.logs and self._options.report else nullcontext(),
            ):
                dispatcher = Dispatcher(
                    self._connection, applied, self._stopping, watchdog, lease=self._lease, metrics=metrics
                )
                dispatcher.subscribe([Subscription(selection, self._handle, self._options)])
                dispatcher.run(count, limit)
        finally:
            self._stopping = Stopping()
            self._busy.release()

    def stop(self) -> None:
        """Make `run()` return once the functions that are running have. Any thread or handler may call it."""
        self._stopping.requested.set()

    def _handle(self, attempt: Attempt) -> None:
        call_handler(self._handlers[attempt.run.trigger], attempt)
