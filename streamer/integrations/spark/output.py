"""Learning what a write wrote, in the same pass over the data."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from streamer.errors import InputError
from streamer.integrations.findings import KEY_DELIMITER
from streamer.integrations.spark.settings import WriteSettings
from streamer.integrations.spark.writer import ONLY_ONCE, WatchedWriter

# pyspark's types are not named, so that type checks need not have it.
DataFrame = Any

METRICS_SECONDS = 60

_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"  # Spark puts null and empty values here.
_COUNTED_PARTITIONS = 100_000
_NO_REPORT = 'nothing was published, because Spark reported no write, as when mode("ignore") skips it'


class SparkOutput:
    """A DataFrame that can only be written, once.

    Spark observes only the first action, so a `show()` or `isEmpty()` before the write would hide partitions.
    """

    def __init__(self, frame: DataFrame, partition_by: Sequence[str], partition_key: str | None = None) -> None:
        if frame.isStreaming:
            raise InputError("a streaming DataFrame is written in batches: use publishing_batches")
        sql = importlib.import_module("pyspark.sql")
        self._observation = sql.Observation()
        self._observed = frame.observe(self._observation, *_metrics(frame, partition_by))
        self._settings = WriteSettings(frame.sparkSession, partition_by, partition_key)
        self._writer: WatchedWriter | None = None

    @property
    def write(self) -> Any:
        """As `DataFrame.write`."""
        return self._watch(self._observed.write)

    def writeTo(self, table: str) -> Any:
        """As `DataFrame.writeTo`."""
        return self._watch(self._observed.writeTo(table))

    def _watch(self, writer: Any) -> WatchedWriter:
        if self._writer is not None:
            raise InputError(ONLY_ONCE)
        self._writer = WatchedWriter(writer, self._settings)
        return self._writer


def rows_written(output: SparkOutput) -> dict[str | None, int | None]:
    """The row count by partition key, where it is known. Without partition columns, the one key is None."""
    metrics = _reported(output)
    if "rows" not in metrics:
        raise InputError(_NO_REPORT)
    return _rows_by_key(metrics)


def was_skipped(output: SparkOutput) -> bool:
    """Whether the job left the output alone, or asked for a write that Spark may skip and no rows went through."""
    return output._writer is None or (output._settings.may_skip and not _reported(output).get("rows"))


def rows_held(frame: DataFrame, partition_by: Sequence[str]) -> dict[str | None, int | None]:
    """What `rows_written` would say. It reads every row, which Spark requires of each batch of a stateful query."""
    output = SparkOutput(frame, partition_by)
    output.write.format("noop").mode("append").save()
    return rows_written(output)


def _reported(output: SparkOutput) -> dict[str, Any]:
    if output._writer is None or not output._writer.has_written:
        raise InputError(
            "nothing was published, because no write succeeded: end output.write or output.writeTo with save(), "
            "saveAsTable(), append() or the like"
        )
    return _await_metrics(output._observation)


def _rows_by_key(metrics: dict[str, Any]) -> dict[str | None, int | None]:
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
        return {}
