"""The checker's rules for marks, skips, completeness, history, doubts and the ledger."""

import pytest

from tests.chaos.checker import check
from tests.chaos.history import Apply, Entry
from tests.chaos.report import Report
from tests.chaos.test_checker import EITHER, counts, event, history_of, run
from tests.chaos.workload import SECOND, hour_key, maker_for, newcomer, outlet, trigger_name

COMPLETE, MARKED, READER, SPREAD = (trigger_name(kind, 0) for kind in ("complete", "marked", "reader", "spread"))
MAKER, NEWCOMER = maker_for(READER), newcomer(1)


def marker(says, trigger, side, seconds, key):
    return event(f"{says}-{seconds}", trigger, side, seconds, key)._replace(says=says)


def test_a_quarter_fires_each_of_its_months():
    quarter = event("q", SPREAD, "left", 1, "2000-Q4")
    runs = [run(month, SPREAD, [quarter], f"2000-{month}") for month in ("10", "11", "12")]
    assert counts(history_of([quarter], runs)) == (0, 0, 0)
    assert counts(history_of([quarter], runs[1:])) == (1, 0, 0)


@pytest.mark.parametrize("says", ["mark", "skip"])
@pytest.mark.parametrize(("seconds", "wrong"), [(1, 1), (2, 0), (2.01, 0), (2.02, 1)])
def test_a_marker_fires_the_news_that_waited_for_it(says, seconds, wrong):
    events = [event("news", MARKED, "left", 1, "k"), marker(says, MARKED, "right", 2, "k")]
    assert counts(history_of(events, [run("one", MARKED, events[:1], "k", seconds)])) == (0, 0, wrong)
    assert counts(history_of(events, [])) == (1, 0, 0)


def test_markers_alone_fire_nothing():
    events = [marker("mark", MARKED, "left", 1, "k"), marker("skip", MARKED, "right", 2, "k")]
    assert counts(history_of(events, [])) == (0, 0, 0)
    assert counts(history_of(events, [run("one", MARKED, [], "k", 2)])) == (0, 0, 1)


@pytest.fixture
def hours():
    """The first hour has two events and the second none. The third is not complete."""
    events = [event(f"e{at}", COMPLETE, "left", at, hour_key(hour)) for at, hour in enumerate([0, 0, 2], 1)]
    events.append(marker("complete", COMPLETE, "left", 4, hour_key(2)))
    return history_of(events, [run("first", COMPLETE, events[:2], hour_key(0), 4.1)])


@pytest.mark.parametrize(("seconds", "wrong"), [(2, 1), (4.1, 0), (5, 1)])
def test_an_hour_fires_when_it_is_complete(hours, seconds, wrong):
    hours.runs[0] = hours.runs[0]._replace(fired_at=round(seconds * SECOND))
    assert counts(hours) == (0, 0, wrong)


def test_an_hour_that_is_not_complete_does_not_fire(hours):
    hours.runs[0] = run("third", COMPLETE, hours.events[2:3], hour_key(2), 4.1)
    assert counts(hours) == (1, 0, 1)


@pytest.mark.parametrize(
    ("says", "stocked_at", "lists_stock", "is_right"),
    [
        ("event", 1, False, True),
        ("event", 1, True, False),
        ("event", 3, False, True),
        ("event", 3, True, True),
        ("event", 4.5, False, False),
        ("event", 4.5, True, True),
        ("mark", 1, False, True),
        ("skip", 1, False, True),
    ],
)
def test_a_new_trigger_counts_its_history_and_lists_its_news(says, stocked_at, lists_stock, is_right):
    events = [marker(says, NEWCOMER, "left", stocked_at, "k"), event("probe", NEWCOMER, "right", 5, "k")]
    history = history_of(events, [run("one", NEWCOMER, events[not lists_stock :], "k", 9)._replace(version=1)])
    history.applies.append(Apply(1, 2 * SECOND, 4 * SECOND))
    assert counts(history) == ((0, 0, 0) if is_right else (1, 0, 1))


@pytest.mark.parametrize(("runs", "found"), [(0, (1, 0, 0)), (1, (0, 0, 0)), (2, (0, 1, 0))])
def test_a_new_trigger_fires_once_for_a_key_that_the_ledger_had(runs, found):
    events = [event("old", NEWCOMER, "left", 1, "k"), *(event(key, NEWCOMER, "right", 5, key) for key in ("k", "new"))]
    history = history_of(
        events, [run(str(each), NEWCOMER, events[1:2], "k")._replace(version=1) for each in range(runs)]
    )
    history.applies.append(Apply(1, 2 * SECOND, 4 * SECOND))
    assert counts(history) == found


@pytest.fixture
def doubted():
    """The reader has both of its events, but the maker's run has failed in between."""
    events = [
        event("old", MAKER, "out", 1, "k"),
        event("in", MAKER, "left", 2, "k"),
        event("own", READER, "left", 4, "k"),
    ]
    history = history_of(events, [run("failed", MAKER, events[1:2], "k")])
    history.failed_at = {"failed": 3 * SECOND}
    return history


def repair(history, how):
    """At 7 s. Returns the events that the reader's run is to list."""
    listed, added = history.events[::2], []
    if how == "mark":
        added.append(marker("mark", MAKER, "out", 7, "k"))
    else:
        added.append(event("again", MAKER, "left", 6, "k"))
        history.runs.append(run("second", MAKER, added, "k")._replace(revision=2))
        history.succeeded_at = {"second": 7 * SECOND}
    if how == "correction":
        added.append(event("new", MAKER, "out", 7, "k"))
        listed.append(added[-1])
    history.events += added
    history.acknowledged |= {each.id: each.appended_at for each in added}
    return listed


def test_a_reader_must_not_fire_on_what_is_in_doubt(doubted):
    assert counts(doubted) == (0, 0, 0)
    doubted.runs.append(run("read", READER, doubted.events[::2], "k"))
    assert counts(doubted) == (0, 0, 1)


@pytest.mark.parametrize("how", ["mark", "correction", "success alone"])
def test_a_reader_fires_after_the_repair_and_not_before(doubted, how):
    listed = repair(doubted, how)
    assert counts(doubted) == (1, 0, 0)
    doubted.runs.append(run("read", READER, listed, "k", seconds=7))
    assert counts(doubted) == (0, 0, 0)
    doubted.runs[-1] = doubted.runs[-1]._replace(fired_at=4 * SECOND)
    assert counts(doubted) == (0, 0, 1)


def test_a_correction_has_the_next_revision(doubted):
    doubted.runs.append(run("read", READER, repair(doubted, "success alone"), "k", seconds=7))
    doubted.runs[1] = doubted.runs[1]._replace(revision=1)
    assert counts(doubted) == (0, 0, 1)


def test_a_skip_goes_on_to_the_reader_of_the_outlet():
    events = [event("own", READER, "left", 1, "k"), marker("skip", MAKER, "left", 2, "k")]
    assert counts(history_of(events, [run("read", READER, events[:1], "k", 3)])) == (0, 0, 0)
    assert counts(history_of(events, [run("read", READER, events[:1], "k", 1)])) == (0, 0, 1)
    assert counts(history_of(events, [])) == (1, 0, 0)


def entry(event):
    return Entry(event.says, event.asset, event.key, event.id if event.says == "event" else None, event.appended_at)


def flaws(history, ledger):
    history.ledger = ledger
    return len(check(history).misrecorded)


def test_the_ledger_has_the_latest_event_of_each_key_and_each_marker():
    events = [event("old", EITHER, "left", 1), event("new", EITHER, "left", 2), marker("mark", MARKED, "left", 3, "k")]
    history, (old, new, mark) = history_of(events, []), map(entry, events)
    assert flaws(history, [new, mark]) == flaws(history, [new, old, mark]) == 0
    assert flaws(history, [old, mark]) == 1
    assert flaws(history, [new]) == flaws(history, [mark]) == 1
    assert flaws(history, [new._replace(id="aborted"), mark]) == 1
    assert flaws(history, [new, mark, mark._replace(key="another")]) == 1
    assert flaws(history, [new, mark._replace(says="skip")]) == 2


def test_the_ledger_has_a_skip_for_each_empty_hour(hours):
    published, skip = list(map(entry, hours.events[1:3])), Entry("skip", outlet(COMPLETE), hour_key(1), None, 0)
    assert flaws(hours, [*published, skip]) == 0
    assert flaws(hours, published) == flaws(hours, [*published, skip, skip._replace(key=hour_key(2))]) == 1


@pytest.mark.parametrize("how", ["mark", "correction", "success alone"])
def test_the_ledger_has_a_doubt_until_the_repair(doubted, how):
    doubt = Entry("doubt", outlet(MAKER), "k", "failed", 3 * SECOND)
    assert flaws(doubted, [*map(entry, doubted.events), doubt]) == 0
    assert flaws(doubted, [*map(entry, doubted.events), doubt._replace(id="another")]) == 1
    assert flaws(doubted, [*map(entry, doubted.events)]) == 1
    repair(doubted, how)
    assert flaws(doubted, [*map(entry, doubted.events)]) == 0
    assert flaws(doubted, [*map(entry, doubted.events), doubt]) == 1


def test_a_flaw_in_the_ledger_fails_the_report():
    history, report = history_of([event("half", MARKED, "left", 1, "k")], []), Report(1, "none")
    history.ledger = []
    report.note_verdict(history, check(history))
    assert (len(report.misrecorded), report.lost, report.has_passed) == (1, [], False)
