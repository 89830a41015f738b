"""A poll of a Delta and of an Iceberg table, of 1,000 and of 100,000 files. The files exist only in the metadata."""

import statistics
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from tests.support.watched_tables import Delta, Iceberg, Watched, rows

SIZES = {"small": 1_000, "large": 100_000}
LOADS, FILES_A_DAY, POLLS = 10, 100, 40


def tables(servers: str, events: int) -> Iterator[tuple[str, float]]:
    for kind, make in (("delta", _delta), ("iceberg", _iceberg)):
        with tempfile.TemporaryDirectory() as folder:
            sides = {}
            for size, count in SIZES.items():
                Path(folder, size).mkdir()
                watch, add = make(Path(folder, size))
                days = [str(number // FILES_A_DAY) for number in range(count)]
                for start in range(0, count, count // LOADS):
                    add(days[start : start + count // LOADS])
                sides[size] = (watched := Watched(**watch)), add
                yield f"{kind}_{size}_first_ms", _timed(watched, count // FILES_A_DAY)
            # The two sizes take turns, so that whatever else the machine does falls on both.
            for poll, days in (("idle", []), ("commit", ["new"])):
                samples = {size: [] for size in SIZES}
                for turn in range(POLLS):
                    for _, add in sides.values() if days else ():
                        add(days)
                    # The first poll after a write finds the processor's caches cold, so each size is first as often.
                    for size in sorted(SIZES, reverse=bool(turn % 2)):
                        samples[size].append(_timed(sides[size][0], len(days)))
                yield from ((f"{kind}_{size}_{poll}_ms", statistics.mean(samples[size])) for size in SIZES)


def _timed(watched: Watched, expected: int) -> float:
    started = time.perf_counter()
    observations = list(watched.source.look(watched.memory))
    elapsed = time.perf_counter() - started
    watched.memory |= {each.name: each.value for each in observations}
    assert sum(each.event is not None for each in observations) == expected
    return 1_000 * elapsed


def _delta(folder: Path):
    from deltalake import DeltaTable
    from deltalake.transaction import AddAction

    table = DeltaTable.create(folder, rows().schema, partition_by=["day"])

    def add(days: list[str]) -> None:
        stats = '{"numRecords": 5}'
        files = [AddAction(f"day={day}/{uuid.uuid4()}.parquet", 1, {"day": day}, 1, True, stats) for day in days]
        table.create_write_transaction(files, "append", rows().schema, partition_by=["day"])
        table.update_incremental()

    return Delta(folder).watch, add


def _iceberg(folder: Path):
    lake = Iceberg(folder)
    lake.create()
    return lake.watch, lambda days: lake.describe(*((day,) for day in days))
