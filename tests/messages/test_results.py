"""What a run publishes for its job's results."""

import json
from datetime import date, datetime

import pytest

from streamer import Asset, Result
from streamer.errors import InputError
from streamer.messages.results import outcome_of, returned_results
from tests.support.runs import a_run


def published(value, key="k", outlets=("b", "c"), produces=("p",), **fields):
    run = a_run("t", key, run_id="r", outlets=list(outlets), **fields)
    events, skips = outcome_of(run, returned_results(value), produces)
    shown = [(each["asset"], each["partition_key"], json.loads(each["extra"] or "{}")) for each in events]
    return shown + [(each.asset, each.partition_key, "skipped") for each in skips]


class Table:
    """Like a DataFrame, it has no truth value and cannot be compared."""

    def __bool__(self):
        raise ValueError

    __eq__ = __iter__ = __bool__
    __hash__ = None


@pytest.mark.parametrize("value", [None, 3, "done", {"skipped": True}, [], [{"rows": 1}], (1, 2), Result()])
def test_what_is_no_result_publishes_the_outlets_as_they_are(value):
    assert published(value) == published(Table()) == published([Table()]) == [("b", "k", {}), ("c", "k", {})]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Result(extra={"on": date(2026, 4, 1)}), [(asset, "k", {"on": "2026-04-01"}) for asset in "bc"]),
        (Result(asset=Asset("c"), extra={"n": 1}), [("b", "k", {}), ("c", "k", {"n": 1})]),
        (Result(asset="p", partition_keys={2, 1}), [("b", "k", {}), ("c", "k", {}), ("p", "1", {}), ("p", "2", {})]),
        (Result(partition_keys=iter([date(2026, 4, 1)] * 2)), [("b", "2026-04-01", {}), ("c", "2026-04-01", {})]),
        (Result(skipped=True, extra={"n": 0}), [(asset, "k", "skipped") for asset in "bcp"]),
        (Result(partition_keys=[]), [(asset, "k", "skipped") for asset in "bcp"]),
        ([Result(skipped=True), Result(asset="b")], [("b", "k", {}), ("c", "k", "skipped"), ("p", "k", "skipped")]),
        (
            (Result(partition_keys=["x"], extra={"n": 1}), Result(partition_keys=["y"], skipped=True)),
            [("b", "x", {"n": 1}), ("c", "x", {"n": 1}), ("b", "y", "skipped"), ("c", "y", "skipped")],
        ),
        ([Result(), Result()], [("b", "k", {}), ("c", "k", {})]),
    ],
)
def test_results_shape_the_events_and_skips(value, expected):
    assert published(value) == expected


def test_a_run_with_several_keys_or_none():
    several = published(Result(skipped=True), None, ["b"], [], partition_keys=["x", "y"])
    assert several == [("b", "x", "skipped"), ("b", "y", "skipped")]
    assert published(Result(extra={"n": 1}), None, ["b"]) == [("b", None, {"n": 1})]


def test_a_uri_may_be_spelled_another_way():
    assert published(Result(asset="S3://x/y/", skipped=True), outlets=["s3://x/y"]) == [("s3://x/y", "k", "skipped")]


def test_an_id_depends_only_on_the_run_and_the_key():
    def ids(*keys):
        results = returned_results(Result(partition_keys=keys or None))
        return {each["partition_key"]: each["id"] for each in outcome_of(run, results).events}

    run = a_run("t", "k", outlets=["b"])
    assert ids("x", "k", "y") == ids("y") | ids("x") | ids()
    assert len(set(ids("x", "k", "y").values())) == 3
    assert ids() == {"k": run.run_id}


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (Result(asset="z"), "'z' is not among the outlets or produces of t; they are b, c, p"),
        (Result(asset=3), "asset must be text"),
        (Result(extra=[1]), "extra must be a JSON object"),
        (Result(extra={"x": object()}), "extra cannot be written as JSON: it holds a object"),
        (Result(extra={"x": float("nan")}), "extra cannot be written as JSON"),
        (Result(extra={"x": "a" * 70_000}), "the limit is 65,536"),
        (Result(partition_keys="2026-04-01"), "must be a list of keys, not '2026-04-01'"),
        (Result(partition_keys=[""]), "a partition key is empty"),
        (Result(partition_keys=[datetime(2026, 4, 1)]), "a partition key must be text"),
        (Result(partition_keys=range(10**9)), "limit of 10,000 keys"),
        (Result(skipped="no"), "skipped must be true or false"),
        ([Result(), None], "item 2 of the list is of type NoneType"),
        ([Result(), Result(skipped=1)], "item 2: skipped"),
        ({"b": Result()}, "return a list"),
        ([Result(extra={"n": 1}), Result(skipped=True)], "two results differ about the key 'k' of b"),
    ],
)
def test_an_invalid_result_names_its_cause(value, cause):
    with pytest.raises(InputError, match=cause):
        published(value)
