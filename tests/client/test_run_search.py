import random
from contextlib import closing

import pytest

from streamer import times
from streamer.messages.control import new_status
from streamer.messages.formats import RUN, RUN_STATUS
from streamer.messages.outputs import run_key
from streamer.messages.run_ids import RunIds
from streamer.messages.wire import leading_text
from streamer.query.history import RunHistory
from streamer.query.run_search import search_runs
from streamer.query.selection import Selection
from tests.support.runs import backdating, run_record

FATES = [
    *[("started", "succeeded")] * 40,
    *[("started", "failed")] * 3,
    *[("started", "succeeded", "failed")] * 3,
    ("started", "failed", "failed", "succeeded"),
    ("cancelled",),
    ("cancelled", "failed"),
    (),
]


def test_the_search_finds_what_reading_everything_does(deployment):
    deployment.create_topics()
    names, encode, rng, now = deployment.names, deployment.connection.wire.encode, random.Random(1), times.now()
    runs, reports = [], [new_status("t-0-0", "t", "failed", now - 10 * times.DAY)]  # Its run has expired.
    for number in range(1, 600):
        at, trigger = now - 25 * times.DAY + number * 50 * times.MINUTE, rng.choice(["t", "failed"])
        runs.append(run_record(trigger, rng.choice("ab"), run_id=f"{trigger}-0-{number}", fired_at=at))
        at += rng.choice([0, 0, 0, 3 * times.DAY])
        for step, status in enumerate(rng.choice(FATES)):
            reports.append(new_status(runs[-1]["run_id"], trigger, status, at + step * times.MINUTE, "g", str(step)))
    with backdating(deployment) as write:
        for run in runs:
            write(names.triggers, encode(names.triggers, RUN, run), run_key(run), run["fired_at"])
        for report in sorted(reports, key=lambda report: report["at"]):
            write(names.control, encode(names.control, RUN_STATUS, report), None, report["at"])
    deployment.produce(names.control, b"failed junk", None)
    with RunHistory(deployment.connection) as history:
        history.refresh()

    for trigger, status, key, limit in [
        (None, "failed", None, 1_000),
        (None, "failed", None, 5),
        ("t", "failed", "a", 3),
        ("failed", "cancelled", None, 2),
    ]:
        expected = history.runs(trigger=trigger, partition_key=key, status=status, limit=limit)
        assert len(expected) >= min(limit, 30)
        with closing(Selection(deployment.connection, [trigger] if trigger else ())) as selection:
            assert search_runs(deployment.connection, selection, status, key, limit) == expected


def test_runs_that_fired_at_one_instant_are_found_newest_first(deployment):
    deployment.create_topics()
    names, encode, at = deployment.names, deployment.connection.wire.encode, times.now() - times.HOUR
    run_ids = ["t-0-9", "t-0-10", "t-0-11"]  # As text, the oldest sorts last.
    with backdating(deployment) as write:
        for run_id in run_ids:
            run = run_record("t", "a", run_id=run_id, fired_at=at)
            write(names.triggers, encode(names.triggers, RUN, run), run_key(run), at)
            write(names.control, encode(names.control, RUN_STATUS, new_status(run_id, "t", "failed", at)), None, at)
    with closing(Selection(deployment.connection, ())) as selection:
        found = search_runs(deployment.connection, selection, "failed", None, 2)
    assert [row["run_id"] for row in found] == ["t-0-11", "t-0-10"]


@pytest.mark.parametrize("length", [1, 63, 64, 250])
def test_a_runs_id_is_read_without_decoding_it(length):
    encoded = RUN.encode(run_record(run_id="r" * length))
    assert leading_text(encoded) == leading_text(b"\0\0\0\0\7" + encoded[len(RUN.header) :]) == b"r" * length


def test_run_ids_are_told_apart_whatever_their_form():
    ids = ["t-0-1", "t-0-01", "t-0-4097", "t-0-0", "t-0-", "t-1-1", "1", "t-0-\u0661", "t-0-" + "9" * 30]
    for added in ids:
        some = RunIds()
        some.add(added)
        assert [each for each in ids if each in some] == [added]
