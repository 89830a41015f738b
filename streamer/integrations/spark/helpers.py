"""Publishing from the driver, once a write has succeeded."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from streamer import times
from streamer.definitions.assets import Asset
from streamer.errors import InputError
from streamer.integrations.findings import stable_id
from streamer.integrations.spark.output import DataFrame, SparkOutput, rows_held, rows_written, was_skipped
from streamer.integrations.spark.watermarks import UnknownCompleteness, covered_through
from streamer.publish.publisher import Publisher, checked_record

_log = logging.getLogger("streamer.spark")


@contextmanager
def publishing(
    frame: DataFrame,
    asset: Asset | str,
    *,
    partition_by: str | Sequence[str] = (),
    partition_key: str | None = None,
    extra: Mapping[str, Any] | None = None,
    id: str | None = None,
    publisher: Publisher | None = None,
) -> Iterator[SparkOutput]:
    """Write `frame` through the object this yields. If the block raises nothing, each partition gets an event.

    `partition_by` names the columns whose values make the keys; `partition_key` gives the one key instead.
    With an `id`, a repeat of the same work is ignored.
    """
    if partition_by and partition_key is not None:
        raise InputError("give partition_by or partition_key, not both")
    # A mistake shows before the write, not after it.
    checked_record({"asset": asset, "partition_key": partition_key, "extra": extra, "id": id})
    with _or_default(publisher) as publisher:
        output = SparkOutput(frame, _columns(partition_by), partition_key)
        yield output
        written = rows_written(output)
        if partition_key is not None:
            written = {partition_key: written[None]}
        publisher.publish_many(_events(asset, written, extra, id))


def publishing_batches(
    write: Callable[[SparkOutput, int], object],
    asset: Asset | str,
    *,
    partition_by: str | Sequence[str] = (),
    extra: Mapping[str, Any] | None = None,
    complete: bool = True,
    publisher: Publisher | None = None,
) -> Callable[[DataFrame, int], None]:
    """A function for `foreachBatch` that calls `write(output, batch_id)`, then publishes what it wrote.

    It publishes before Spark commits the batch, so no batch is lost, and a replayed one has the same ids.
    If `write` returns without using `output`, the batch counts as written before, and is published all the same.
    If the query has a watermark, the asset is then called complete as far as the batch covers it, unless `complete`
    is false.
    """
    checked_record({"asset": asset, "extra": extra})
    sender = publisher or Publisher()
    warned_of: set[str] = set()

    def pass_on_watermark(frame: DataFrame) -> None:
        try:
            through = covered_through(frame.sparkSession, _query_id(frame))
        except UnknownCompleteness as cause:
            if str(cause) not in warned_of:
                warned_of.add(str(cause))
                _log.warning("The query's watermark is not passed on as completeness: %s.", cause)
            return
        if through is not None:
            sender.complete(asset, times.to_datetime(through))

    def write_and_publish(frame: DataFrame, batch_id: int) -> None:
        work = f"{_query_id(frame)}/{batch_id}"
        output = SparkOutput(frame, _columns(partition_by))
        write(output, batch_id)
        if was_skipped(output):
            # The attempt that wrote it may have died before it published.
            if written := _not_empty(rows_held(frame, _columns(partition_by))):
                _log.warning("Batch %s was not written now, so it is published as one that was written before.", work)
        else:
            written = _not_empty(rows_written(output))
        sender.publish_many(_events(asset, written, extra, work))
        if complete:
            pass_on_watermark(frame)

    return write_and_publish


def _not_empty(written: Mapping[str | None, int | None]) -> dict[str | None, int | None]:
    return {key: rows for key, rows in written.items() if rows != 0}


def _or_default(publisher: Publisher | None) -> Publisher | nullcontext[Publisher]:
    return Publisher() if publisher is None else nullcontext(publisher)


def _columns(partition_by: str | Sequence[str]) -> Sequence[str]:
    return [partition_by] if isinstance(partition_by, str) else partition_by


def _query_id(frame: DataFrame) -> str:
    """Unlike the query's run id, this is kept in the checkpoint, so it survives a restart."""
    query_id = frame.sparkSession.sparkContext.getLocalProperty("sql.streaming.queryId")
    if not query_id:
        raise InputError("publishing_batches makes a function for foreachBatch; outside a stream, use publishing")
    return str(query_id)


def _events(
    asset: Asset | str, written: Mapping[str | None, int | None], extra: Mapping[str, Any] | None, work: str | None
) -> list[dict[str, Any]]:
    return [
        {
            "asset": asset,
            "partition_key": key,
            "id": None if work is None else stable_id("spark", work, key),
            "extra": {**({} if rows is None else {"rows": rows}), **(extra or {})},
        }
        for key, rows in written.items()
    ]
