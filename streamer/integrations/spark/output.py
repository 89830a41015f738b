"""Learning what a write wrote, in the same pass over the data."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from streamer.errors import InputError
from streamer.integrations.findings import KEY_DELIMITER

# pyspark's types are not named, so that type checks need not have it.
DataFrame = Any

METRICS_SECONDS = 60

_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"  # where Spark puts null and empty values
_COUNTED_PARTITIONS = 100_000
_ONLY_ONCE = "an output can be written only once; give each write its own `publishing`"
_NO_REPORT = 'nothing was published, because Spark reported no write, as when mode("ignore") skips it'


class Output:
    """A DataFrame that can only be written, once.

    Spark observes only the first action, so a `show()` or `isEmpty()` before the write would hide partitions.
    """

    def __init__(self, frame: DataFrame, partition_by: Sequence[str]) -> None:
        if frame.isStreaming:
            raise InputError("a streaming DataFrame is written in batches: use publishing_batches")
        sql = importlib.import_module("pyspark.sql")
        self._observation = sql.Observation()
        self._observed = frame.observe(self._observation, *_metrics(frame, partition_by))
        self._writer: _Writer | None = None

    @property
    def write(self) -> Any:
        """As `DataFrame.write`."""
        return self._watch(self._observed.write)

    def writeTo(self, table: str) -> Any:
        """As `DataFrame.writeTo`."""
        return self._watch(self._observed.writeTo(table))

    def _watch(self, writer: Any) -> _Writer:
        if self._writer is not None:
            raise InputError(_ONLY_ONCE)
        self._writer = _Writer(writer)
        return self._writer


class _Writer:
    """Spark's writer, remembering how its write ended. Spark reports metrics even for a write that failed."""

    def __init__(self, writer: Any) -> None:
        self._writer = writer
        self.has_written = False
        self.has_failed = False

    def __getattr__(self, name: str) -> Callable[..., _Writer | None]:
        method = getattr(self._writer, name)

        def call(*arguments: Any, **keywords: Any) -> _Writer | None:
            if self.has_written or self.has_failed:
                raise InputError(_ONLY_ONCE)
            try:
                writer = method(*arguments, **keywords)
            except BaseException:
                self.has_failed = True
                raise
            if writer is None:  # Settings return the writer, and writes return nothing.
                self.has_written = True
                return None
            self._writer = writer
            return self

        return call


def rows_written(output: Output) -> dict[str | None, int | None]:
    """The row count by partition key, where it is known. Without partition columns, the one key is None."""
    if output._writer is None or not output._writer.has_written:
        raise InputError(
            "nothing was published, because no write succeeded: end output.write or output.writeTo with save(), "
            "saveAsTable(), append() or the like"
        )
    metrics = _await_metrics(output._observation)
    if "rows" not in metrics:
        raise InputError(_NO_REPORT)
    if "keys" not in metrics:
        return {None: metrics["rows"]}
    if len(metrics["keys"]) == 1:
        return {metrics["keys"][0]: metrics["rows"]}
    counts = dict(metrics.get("counts") or ())
    is_exact = len(metrics["keys"]) <= _COUNTED_PARTITIONS
    return {key: counts.get(key) if is_exact else None for key in sorted(metrics["keys"])}


def _metrics(frame: DataFrame, partition_by: Sequence[str]) -> list[Any]:
    functions = importlib.import_module("pyspark.sql.functions")
    metrics = [functions.count(functions.lit(1)).alias("rows")]
    if not partition_by:
        return metrics
    # Cast inside Spark: Python would spell dates, times and decimals differently from the folders.
    texts = [frame[name].cast("string") for name in partition_by]
    key = functions.concat_ws(
        KEY_DELIMITER, *(functions.when(text != "", text).otherwise(_NULL_FOLDER) for text in texts)
    )
    metrics.append(functions.collect_set(key).alias("keys"))
    if _counts_by_key(frame):
        # An observation cannot group. This sketch is exact until it has more keys than room.
        most, room = functions.lit(_COUNTED_PARTITIONS), functions.lit(2 * _COUNTED_PARTITIONS)
        metrics.append(functions.call_function("approx_top_k", key, most, room).alias("counts"))
    return metrics


def _counts_by_key(frame: DataFrame) -> bool:
    return bool(frame.sparkSession.catalog.functionExists("approx_top_k"))


def _await_metrics(observation: Any) -> dict[str, Any]:
    """`Observation.get` never returns if no action ran, so it waits on a thread that can be left behind."""
    metrics: Future[dict[str, Any]] = Future()

    def get() -> None:
        try:
            metrics.set_result(observation.get)
        except Exception as error:
            metrics.set_exception(error)

    threading.Thread(target=get, name="streamer-spark-metrics", daemon=True).start()
    try:
        return metrics.result(METRICS_SECONDS)
    except TimeoutError:
        raise InputError(_NO_REPORT) from None
