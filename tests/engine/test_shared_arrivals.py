"""An event that waits in several partitions has one record, which both a worker and a reader can take apart."""

from collections import Counter
from datetime import date, timedelta

import pytest

from streamer.engine.partition_records import encode_arrival, own_record
from streamer.messages import keys
from streamer.messages.formats import RUN
from streamer.query.stored_triggers import StoredTrigger
from tests.support.restarts import Stepper
from tests.support.scenarios import StoringDriver

AT = "2026-01-01T00:00:00+00:00"
DAYS = [(date(2026, 3, 1) + timedelta(days=number)).isoformat() for number in range(45)]


def window(width, asset="a"):
    inputs = {asset: {"offsets": {"from": 1 - width, "to": 0}}}
    trigger = {"when": asset, "partition_by": "start_of_day", "first_partition": DAYS[0], "inputs": inputs}
    return {"assets": {asset: None if asset == "a" else {"formerly": "a"}}, "triggers": {"t": trigger}}


def event(day, asset="a", **others):
    return {"asset": asset, "partition_key": DAYS[day], **others}


class FollowedDriver(StoringDriver):
    """A reader takes each record as it is written."""

    def __init__(self, restarts):
        super().__init__(budget=1_000_000, restarts=restarts)
        self.reader = StoredTrigger()

    def _store(self, changes):
        super()._store(changes := list(changes))
        for key, value, *_ in changes:
            word, _, rest = key.partition("/")
            if word in (keys.ARRIVAL, keys.SHARED):
                self.reader.take_partition(word, rest.partition("/")[2], value)


def play(steps, restarts=False):
    """The driver, and the runs. After each step, the reader must see just what the shard has."""
    stepper, runs = Stepper(driver := FollowedDriver(restarts)), []
    for step in steps:
        runs += [each.to_dict() for each in stepper.step({"at": AT, **step})]
        waiting = stepper.state_of("t").waiting
        assert {
            key: {sequence: own_record(value, key) for sequence, value in records.items()}
            for key, records in driver.reader.arrivals.items()
        } == {
            key: {each.sequence: encode_arrival(each) for some in partition.waiting.values() for each in some}
            for key, partition in waiting.items()
        }
    return driver, runs


def records(driver):
    words = Counter(key.partition("/")[0] for key in driver.stored)
    return words[keys.SHARED], words[keys.ARRIVAL]


@pytest.mark.parametrize(
    ("width", "extra", "expected"), [(30, {}, (1, 0)), (40, {}, (2, 0)), (30, {"text": "x" * 5_000}, (0, 30))]
)
def test_an_event_is_stored_once_for_a_few_dozen_partitions_unless_it_is_large(width, extra, expected):
    driver, _ = play([{"apply": window(width)}, event(1, extra=extra)])

    assert records(driver) == expected


@pytest.mark.parametrize("restarts", [False, True])
def test_each_run_lists_its_window_and_a_record_goes_with_its_last_partition(restarts):
    driver, runs = play([{"apply": window(5)}, *map(event, range(12))], restarts)

    listed = [[each["partition_key"] for each in run["events"]] for run in runs]
    assert listed == [DAYS[max(day - 4, 0) : day + 1] for day in range(12)]
    assert records(driver) == (4, 0)


def test_an_arrival_that_changes_or_is_taken_back_leaves_the_record():
    steps = [
        *({"apply": window(4)}, event(1), event(2), event(3)),
        {"retract": "a", "partition_key": DAYS[2]},
        {"clear": "t", "partition_key": DAYS[4]},
        *({"apply": window(3)}, event(2), {"apply": window(3, "b")}, event(0, "b"), event(4, "b")),
    ]

    (driver, runs), (_, restarted) = play(steps), play(steps, restarts=True)

    # The day that was cleared has one of its three as history.
    assert [(run["partition_key"], run["event_count"]) for run in runs if run["type"] == "run"] == [
        (DAYS[day], events) for day, events in ((3, 3), (0, 1), (1, 2), (2, 3), (4, 2))
    ]
    assert restarted == runs
    assert all(records(driver))


def test_a_reader_that_missed_a_version_keeps_an_arrival_that_has_its_own_record_by_then():
    def shared(*partitions):
        steps = [int(each) for each in partitions]
        return keys.SHARED.codec.encode(
            {"arrival": b"", "partition_keys": list(partitions), "steps": steps, "anchors": steps}
        )

    reader = StoredTrigger()
    reader.take_partition(keys.SHARED, "7", shared("0", "1", "2"))
    reader.take_partition(keys.ARRIVAL, "8/1", b"its own")
    assert set(reader.partitions_of(keys.SHARED, "7", shared("2"))) == {"0", "1", "2"}
    reader.take_partition(keys.SHARED, "7", shared("2"))

    assert reader.arrivals == {"1": {8: b"its own"}, "2": {9: shared("2")}}


def test_runs_that_list_one_event_share_its_encoding():
    driver, _ = play([{"apply": window(3)}, *(event(day, extra={"day": day}) for day in range(5))])
    runs = [run for journal in driver.journals for _, run in journal.outputs]

    assert runs[2]["events"][-1] is runs[4]["events"][0]
    assert [RUN.decode(RUN.encode(run))["events"] for run in runs] == [run["events"] for run in runs]
