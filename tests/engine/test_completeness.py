"""`complete`: an input that waits until its asset says that a period has all its data."""

import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from streamer import DefinitionError, InputError, Run, limits, times
from streamer.definitions.loading import load_definitions
from streamer.engine.explain import explain_partition, explain_trigger
from streamer.engine.stalls import stall_warnings
from streamer.messages.markers import new_marker
from streamer.testing import simulate
from tests.engine.test_model import seeds
from tests.support.restarts import RestartingDriver, Stepper
from tests.support.stories import DAY, at, brief, event, ids, told

ASSETS = list("abcd")
COMPLETE = {"inputs": {"a": {"complete": True}}}
HOURLY = {"when": "a", "partition_by": "start_of_hour", **COMPLETE}
ROLLUP = {"kind": "rollup", "upstream_mapper": "start_of_day", "window": "day"}
EVE = "2026-04-22"


def hour(number, day=DAY):
    return f"{day}T{number:02}"


def complete(time, through, asset="a"):
    return at(time, complete=asset, through=through if "-" in through else f"{DAY}T{through}")


def applied(time, assets=ASSETS, **triggers):
    return at(time, apply={"assets": assets, "triggers": triggers})


def stepped(*script, chance=0.5):
    """With a router and a shard that restart."""
    stepper = Stepper(RestartingDriver(1, chance))
    return stepper, [each.to_dict() for step in script for each in stepper.step(step)]


def skipped(stepper, asset="b"):
    return sorted(key for key, entry in stepper._driver.entries([asset])[asset].items() if entry.data == "skipped")


def test_periods_that_become_complete_together_fire_oldest_first():
    script = [event("05:00", "a", hour(number)) for number in (3, 1, 4, 2)]

    assert brief(told(HOURLY, *script, complete("06:00", "04:30"))) == [f"06:00 assets {hour(n)}" for n in (1, 2, 3)]


def test_it_never_moves_back_and_a_time_in_the_future_does_nothing():
    script = [complete("03:00", "03:00"), complete("03:10", "01:00"), complete("03:20", "09:00")]
    script += [event("04:00", "a", hour(2)), event("04:00", "a", hour(3))]

    assert brief(told(HOURLY, *script)) == [f"04:00 assets {hour(2)}"]


def test_a_rollup_skips_its_empty_members_and_waits_for_its_end_whatever_its_min_count():
    script = [event("01:00", "a", hour(5, EVE), "x"), event("01:10", "a", hour(9, EVE), "y")]
    script += [complete("02:00", f"{EVE}T23:59"), complete("03:00", "00:00"), event("04:00", "a", hour(7, EVE), "z")]

    for mapper in (ROLLUP, ROLLUP | {"min_count": 1}):
        runs = told(HOURLY | {"partition_by": mapper}, *script)
        assert brief(runs) == [f"03:00 assets {EVE}", f"04:00 assets {EVE}"]
        assert list(map(ids, runs)) == [["x", "y"], ["z"]]


def test_a_day_ends_when_its_own_zone_says():
    daily = HOURLY | {"partition_by": {"kind": "start_of_day", "timezone": "America/New_York"}}
    script = [event("01:00", "a", EVE), complete("05:00", "03:59"), complete("06:00", "04:00")]

    assert brief(told(daily, *script)) == [f"06:00 assets {EVE}"]


def test_a_join_goes_on_where_the_complete_side_is_empty_whichever_comes_first():
    script = [event("01:00", "a", hour(0)), event("01:30", "b", hour(1)), complete("03:00", "03:00")]

    runs = told(HOURLY | {"when": "a & b"}, *script, event("04:00", "b", hour(2)), event("04:00", "b", hour(3)))

    assert brief(runs) == [f"03:00 assets {hour(1)}", f"04:00 assets {hour(2)}"]


def test_a_tick_waits_for_its_own_period():
    schedule = {"kind": "cron_partition", "cron": "0 * * * *", "key_format": "%Y-%m-%dT%H", "run_offset": -1}
    ticking = {"when": "schedule & a", "schedule": schedule, **COMPLETE}
    script = [event("00:30", "a", hour(0)), complete("02:30", "02:00")]

    assert brief(told(ticking, *script, until="03:30")) == [f"02:30 schedule {hour(n)}" for n in (0, 1)]


def test_neither_a_mark_nor_a_skip_meets_a_period_that_is_not_complete():
    script = [applied("00:01", t=HOURLY | {"when": "a & c"}, u=HOURLY | {"outlets": ["b"]})]
    script += [at("01:00", mark="a", partition_key=hour(1)), at("01:00", skip="a", partition_key=hour(2))]
    stepper, before = stepped(*script, event("01:10", "c", hour(1)))
    assert (before, skipped(stepper)) == ([], [])

    (run,) = stepper.step(complete("03:00", "03:00"))
    assert (run.partition_key, skipped(stepper)) == (hour(1), [hour(2)])


@pytest.mark.parametrize("on_repeat", ["refire", "rearm", "ignore"])
def test_a_new_trigger_takes_completeness_with_its_history_and_skips_only_what_was_empty(on_repeat):
    script = [applied("00:01", u={"when": "c"}), *(event("05:00", "a", hour(number)) for number in (1, 3))]
    script += [complete("05:10", "05:00"), applied("06:00", t=HOURLY | {"outlets": ["b"], "on_repeat": on_repeat})]

    stepper, runs = stepped(*script, event("07:00", "a", hour(2)), event("07:00", "a", hour(5)))

    assert brief(runs) == [f"07:00 assets {hour(2)}"]
    assert skipped(stepper) == [hour(2), hour(4)]


def test_without_history_it_skips_nothing_that_was_complete_before_it_came():
    assets = {"a": {"remember": False}, "b": None}
    hourly = HOURLY | {"outlets": ["b"], "first_partition": hour(0)}
    script = [applied("00:01", assets, u={"when": "b"}), event("01:00", "a", hour(1)), complete("03:00", "03:00")]

    stepper, _ = stepped(*script, applied("03:30", assets, t=hourly), complete("04:00", "04:00"))

    assert skipped(stepper) == [hour(3)]


def test_an_earlier_first_partition_does_not_take_the_periods_that_it_ignored_for_empty():
    hourly = HOURLY | {"outlets": ["b"], "first_partition": hour(3)}
    script = [applied("00:01", t=hourly), event("01:00", "a", hour(1)), complete("04:00", "04:00")]

    stepper, runs = stepped(*script, applied("05:00", t=hourly | {"first_partition": hour(0)}))

    assert (runs, skipped(stepper)) == ([], [hour(0), hour(2), hour(3)])


def test_adding_and_removing_the_setting_keeps_what_waits():
    plain = {"when": "a", "partition_by": "start_of_hour", "outlets": ["b"]}
    script = [applied("00:01", t=plain), event("00:30", "a", hour(0)), complete("02:00", "02:00")]
    script += [applied("02:10", t=plain | COMPLETE), event("02:20", "a", hour(2)), applied("02:50", t=plain)]

    stepper, runs = stepped(*script)

    assert brief(runs) == [f"00:30 assets {hour(0)}", f"02:50 assets {hour(2)}"]
    assert skipped(stepper) == [hour(1)]


def test_a_new_mapper_fires_the_periods_that_are_complete_under_it():
    script = [event("01:00", "a", hour(0)), event("02:00", "a", hour(2)), complete("02:30", "02:00")]
    daily = HOURLY | {"partition_by": "start_of_day"}

    assert brief(told(daily, *script, applied("03:00", t=HOURLY))) == [f"03:00 assets {hour(0)}"]


def test_it_outlasts_a_rename_of_the_asset_and_of_the_trigger():
    assets = {"z": {"formerly": "a"}}
    renamed = {"when": "z", "partition_by": "start_of_hour", "inputs": {"z": {"complete": True}}}
    script = [applied("00:01", t=HOURLY), event("01:00", "a", hour(2)), complete("02:00", "02:00")]
    script += [applied("02:10", assets, u=renamed | {"formerly": "t"}, v=renamed), event("02:20", "z", hour(1))]

    _, runs = stepped(*script, complete("03:00", "03:00", "a"))

    assert brief(runs, "u") == [f"02:20 assets {hour(1)}", f"03:00 assets {hour(2)}"]
    assert brief(runs, "v") == [f"02:20 assets {hour(1)}"]


def test_what_was_retracted_is_missing_and_not_empty():
    script = [event("01:00", "a", hour(5, EVE)), event("01:00", "a", hour(6, EVE))]
    script += [at("01:30", retract="a", partition_key=hour(5, EVE)), complete("02:00", "00:00")]
    script += [event("03:00", "a", hour(7, EVE)), event("04:00", "a", hour(5, EVE))]

    assert brief(told(HOURLY | {"partition_by": ROLLUP}, *script)) == [f"01:30 retracted {EVE}", f"04:00 assets {EVE}"]


def test_a_new_trigger_does_not_take_a_retracted_period_for_empty():
    script = [applied("00:01", u={"when": "c"}), *(event("05:00", "a", hour(number)) for number in (1, 2))]
    script += [at("05:10", retract="a", partition_key=hour(2)), complete("05:20", "04:00")]

    assert skipped(stepped(*script, applied("06:00", t=HOURLY | {"outlets": ["b"]}))[0]) == [hour(3)]


@pytest.mark.parametrize("mapper", ["start_of_hour", ROLLUP])
@pytest.mark.parametrize("discard", ["clear one", "clear all", "drop"])
def test_a_period_whose_events_were_discarded_is_not_empty_even_months_later(discard, mapper):
    key, later = hour(1) if mapper == "start_of_hour" else DAY, "2026-07-01T00:00"
    step = {
        "clear one": {"clear": "t", "partition_key": key},
        "clear all": {"clear": "t"},
        "drop": {"resume": "t", "drop": True},
    }[discard]
    script = [applied("00:01", t=HOURLY | {"partition_by": mapper, "outlets": ["b"]}), event("01:10", "a", hour(1))]

    stepper, runs = stepped(*script, at("01:20", **step), complete(later, "2026-04-25T00:00"), chance=0.1)

    assert (runs, skipped(stepper)[0]) == ([], hour(2) if mapper == "start_of_hour" else "2026-04-24")
    assert [run.partition_key for run in stepper.step(event(later, "a", hour(1)))] == [key]


PASSING = HOURLY | {"outlets": ["b"]}


@pytest.mark.parametrize("clears", [1, 2])
@pytest.mark.parametrize("retention", [{}, {"retention": "1h"}], ids=["kept", "retention"])
def test_a_period_whose_history_was_cleared_is_not_empty(clears, retention):
    script = [applied("00:01", t=PASSING | retention), at("01:10", mark="a", partition_key=hour(1))]

    stepper, _ = stepped(*script, *[at("01:20", clear="t")] * clears, complete("09:00", "03:00"))

    assert skipped(stepper) == [hour(2)]


def test_a_complete_period_that_was_cleared_is_not_empty_when_a_late_event_has_it_looked_at_again():
    window = PASSING | {"inputs": {"a": {"complete": True, "offsets": [-1, 0]}}}
    script = [applied("00:01", t=window), event("06:00", "a", hour(5)), complete("06:10", "06:00")]

    stepper, _ = stepped(*script, at("06:20", clear="t"), event("06:30", "a", hour(1)), at("06:40"))

    assert skipped(stepper) == [hour(3), hour(4)]


def test_a_period_whose_event_found_no_room_is_not_empty(monkeypatch):
    monkeypatch.setattr(limits, "WAITING_PARTITIONS", 1)
    script = [applied("00:01", t=PASSING), *(event("03:00", "a", hour(number)) for number in (0, 1))]

    stepper, told_of = stepped(*script, complete("03:10", "03:00"), event("03:20", "a", hour(1)))

    assert brief(told_of) == [f"03:00 rejected {hour(1)}", f"03:10 assets {hour(0)}", f"03:20 assets {hour(1)}"]
    assert skipped(stepper) == [hour(2)]


@pytest.mark.parametrize("cause", ["set aside", "history cut short"])
def test_periods_of_which_it_may_have_missed_the_events_are_not_empty(cause):
    stepper, _ = stepped(applied("00:01", t=PASSING), event("00:10", "a", hour(0)), chance=0)
    trigger = stepper.state_of("t")
    if cause == "set aside":
        trigger.faults.set_aside, trigger.faults.failed_at = True, [trigger.context.now]
        script = [event("01:10", "a", hour(1)), at("02:10", resume="t")]
    else:
        trigger.recall = {"id": "", "operands": ["a"], "only_doubts": [], "after": None, "since": 0, "has_skips": False}
        script = [at("02:10", clear="t")]

    for step in (*script, complete("04:00", "04:00")):
        list(stepper.step(step))

    assert skipped(stepper) == [hour(3)]


def test_a_period_whose_history_has_expired_is_not_empty():
    hourly = HOURLY | {"outlets": ["b"], "inputs": {"a": {"complete": True, "expire_after": "1h"}}}
    script = [applied("00:01", t=hourly), at("01:20", mark="a", partition_key=hour(1)), complete("09:00", "03:00")]

    assert skipped(stepped(*script)[0]) == [hour(2)]


@pytest.mark.parametrize("lacking", [{"count": 2}, {"key_from": "hour"}, {"expire_after": "10m"}])
def test_without_history_it_skips_nothing_that_the_events_before_it_may_have_filled(lacking):
    hourly = HOURLY | {"outlets": ["b"], "first_partition": hour(0), "inputs": {"a": {"complete": True, **lacking}}}
    script = [applied("00:01", u={"when": "c"}), event("01:10", "a", hour(1), hour=hour(1)), applied("01:50", t=hourly)]

    assert skipped(stepped(*script, complete("03:00", "03:00"))[0]) == [hour(2)]


def test_a_friday_fires_at_its_end_though_no_period_follows_until_monday():
    window = {"kind": "week", "weekdays": ["mon", "tue", "wed", "thu", "fri"]}
    weekdays = {"kind": "fan_out", "upstream_mapper": "start_of_week", "window": window}
    trigger = HOURLY | {"partition_by": {"kind": "chain", "mappers": ["identity", weekdays]}}
    script = [event("01:00", "a", "2026-04-13"), complete("02:00", "2026-04-17T12:00")]

    runs = told(trigger, *script, complete("03:00", "2026-04-18T00:00"))

    assert brief(runs)[4:] == ["03:00 assets 2026-04-17"]


def test_waiting_for_an_outlet_to_be_complete_is_warned_of():
    maker = {"when": "b", "partition_by": "start_of_hour", "outlets": ["a"]}

    (warning,) = stall_warnings(load_definitions({"assets": ASSETS, "triggers": {"t": HOURLY, "u": maker}}))

    assert warning.startswith("trigger t: it waits for a to be complete, but that is an outlet of u")


def test_segments_that_are_not_declared_are_skipped_once_they_are_seen(monkeypatch):
    monkeypatch.setattr(limits, "SKIPPED_SEGMENTS", 2)
    by_region = HOURLY | {"partition_by": {"kind": "product", "mappers": ["identity", "start_of_hour"]}}
    script = [applied("00:01", t=by_region | {"outlets": ["b"]}), event("01:00", "a", f"eu|{hour(0)}")]
    script += [complete("02:00", "02:00"), event("02:10", "a", f"us|{hour(2)}"), event("02:20", "a", f"za|{hour(2)}")]

    stepper, told = stepped(*script, complete("03:00", "03:00"))

    assert skipped(stepper) == [f"eu|{hour(1)}", f"eu|{hour(2)}", f"us|{hour(0)}", f"us|{hour(1)}"]
    assert brief(told)[1:] == [f"02:20 forgetting za|{hour(2)}", *(f"03:00 assets {r}|{hour(2)}" for r in ("us", "za"))]


def test_a_jump_over_years_holds_up_neither_its_runs_nor_its_neighbours(monkeypatch):
    monkeypatch.setattr(limits, "BURST_SKIPS", 50)
    script = [applied("00:01", t=HOURLY | {"outlets": ["b"]}, u={"when": "c"}), event("01:00", "a", "2000-01-01T00")]
    script += [event("01:00", "a", hour(1)), complete("02:00", "02:00"), event("02:00:00.001", "c")]

    stepper, runs = stepped(*script, chance=0)

    assert [(each["trigger"], each["partition_key"]) for each in runs] == [
        ("t", "2000-01-01T00"),
        ("t", hour(1)),
        ("u", None),
    ]
    assert 50 <= len(skipped(stepper)) < 200
    stepper.step(at("02:00:00.500"))
    assert 500 <= len(skipped(stepper)) < 700


def test_the_present_goes_before_the_years_that_a_stray_event_opens(monkeypatch):
    monkeypatch.setattr(limits, "BURST_SKIPS", 50)
    script = [applied("00:01", t=HOURLY | {"outlets": ["b"]}), event("00:30", "a", hour(0)), complete("01:00", "01:00")]
    script += [event("02:00", "a", "2000-01-01T00"), complete("02:00", "02:00"), at("02:00:00.2")]

    assert hour(1) in skipped(stepped(*script, chance=0)[0])


def test_a_placeholder_for_a_missing_time_runs_but_does_not_have_two_thousand_years_skipped(monkeypatch):
    monkeypatch.setattr(limits, "BURST_SKIPS", 50)
    script = [applied("00:01", t=HOURLY | {"outlets": ["b"]}), event("00:30", "a", "0001-01-02T00")]

    stepper, runs = stepped(*script, event("00:30", "a", hour(0)), complete("02:00", "02:00"), chance=0)

    assert [each["partition_key"] for each in runs] == ["0001-01-02T00", hour(0)]
    assert skipped(stepper) == [hour(1)]


def test_a_completeness_that_does_not_come_gives_one_notice_until_it_moves():
    script = [event("01:10", "a", hour(1)), event("02:10", "a", hour(2)), complete("2026-04-26T12:00", "02:00")]

    first, run, second = told(HOURLY, *script, until="2026-05-30T00:00")

    assert (first["kind"], first["at"], first["missing"]) == ("overdue", "2026-04-24T02:00:00+00:00", ["a"])
    assert f"a to be complete through {DAY}T02:00:00+00:00. Nobody has said" in first["message"]
    assert (run["partition_key"], second["partition_key"]) == (hour(1), hour(2))
    assert (second["at"], f"stopped at {DAY}T02:00" in second["message"]) == ("2026-04-27T12:00:00+00:00", True)


def test_a_completeness_that_stops_gives_a_notice_though_no_news_waits():
    """A stream that aggregates by window writes nothing of its last hour until more rows come."""
    script = [event("02:10", "a", hour(1)), complete("02:10", "02:00")]

    _, notice = told(HOURLY, *script, until="2026-05-30T00:00")

    assert (notice["kind"], notice["at"], notice["missing"]) == ("overdue", "2026-04-24T03:00:00+00:00", ["a"])
    assert f"a to be complete through {DAY}T03:00:00+00:00. It has stopped at {DAY}T02:00" in notice["message"]


def test_a_month_that_has_not_ended_is_not_stalled():
    monthly = HOURLY | {"partition_by": "start_of_month"}

    assert told(monthly, event("01:00", "a", DAY), until="2026-05-01T23:59") == []


def test_explain_says_how_far_the_asset_is_and_how_far_it_must_be():
    stepper, _ = stepped(applied("00:01", t=HOURLY), event("01:10", "a", hour(1)))
    assert "nobody has said how far it is" in explain_partition(stepper.state_of("t"), hour(1))["summary"]

    stepper.step(complete("01:50", "01:45"))
    through, needed = f"{DAY}T01:45:00+00:00", f"{DAY}T02:00:00+00:00"
    explained = explain_partition(stepper.state_of("t"), hour(1))
    assert explained["summary"] == f"waiting for a to be complete through {needed} (it is through {through})"
    assert explained["condition"]["completeness"] == {"through": through, "needed": needed, "met": False}
    assert explain_trigger(stepper.state_of("t"))["complete_through"] == {"a": through}


def test_held_completeness_follows_the_events_of_its_instant_and_outlasts_a_restart():
    stepper, _ = stepped(applied("00:01", t=HOURLY), event("01:10", "a", hour(1), "early"), chance=1)
    now = times.parse_instant(f"{DAY}T02:00", "at")
    stepper._router.marker(new_marker("complete", "a", through=now), now, hold=times.SECOND)

    assert stepper.step(event("02:00", "a", hour(1), "overtaken")) == []
    (run,) = stepper.step(event("02:00:05", "c"))
    assert ([each.id for each in run.events], run.fired_at.second) == (["early", "overtaken"], 1)


@pytest.mark.parametrize(
    ("trigger", "error"),
    [
        ({"when": "a", **COMPLETE}, "waits for the end of a period"),
        (HOURLY | {"inputs": {"a": {"complete": True, "latest": True}}}, "of no period"),
        ({"schedule": "@daily", "inputs": {"schedule": {"complete": True}}}, "not for ticks"),
    ],
)
def test_it_needs_periods(trigger, error):
    with pytest.raises(DefinitionError, match=error):
        told(trigger)


def test_only_the_asset_with_match_can_say_that_all_its_files_have_come():
    definitions = {"assets": {"a": {"match": "file-*"}}, "triggers": {"t": HOURLY}}
    script = [event("01:00", "file-1", hour(0))]

    assert len(simulate(definitions, [*script, complete("02:00", "02:00")])) == 1
    with pytest.raises(InputError, match="Say how far all of a is complete"):
        simulate(definitions, [*script, complete("02:00", "02:00", "file-1")])


@pytest.mark.parametrize("order", [1, -1], ids=["marked first", "skipped first"])
def test_an_empty_day_straight_after_an_adopted_range_does_not_stall_a_chain(order):
    chain = {"when": "a & b", "partition_by": "start_of_day", "inputs": {"b": {"offsets": -1}}, "outlets": ["b"]}
    adopted = {"from_partition": "2026-04-01", "to_partition": "2026-04-05"}
    script = [at("01:00", mark="a", **adopted), at("01:00", mark="b", **adopted)]
    script += [at("01:00", skip="a", from_partition="2026-04-06", to_partition="2026-04-07")]

    runs = told(chain | {"first_partition": "2026-04-01"}, *script[::order], event("02:00", "a", "2026-04-08"))

    assert brief(runs) == ["02:00 assets 2026-04-08"]


@pytest.mark.parametrize("order", [1, -1], ids=["skipped first", "news first"])
@pytest.mark.parametrize(
    "shape",
    [{"inputs": {"a": {"offsets": [-1, 0]}, "b": {"offsets": -1}}}, {"when": "(a | c) & b"}],
    ids=["window", "either"],
)
def test_a_chain_says_so_if_it_waits_for_an_empty_day_that_neither_runs_nor_is_skipped(shape, order):
    chain = {"when": "a & b", "partition_by": "start_of_day", "inputs": {"b": {"offsets": -1}}, "outlets": ["b"]}
    script = [at("01:00", mark=name, from_partition="2026-04-01", to_partition="2026-04-05") for name in "ab"]
    script += [at("02:00", skip="a", partition_key="2026-04-06"), event("02:00", "a", "2026-04-07")][::order]
    script += [at("03:00", backfill="t", missing=True, partition_keys=["2026-04-06"]), at("04:00", finish="t")]

    notice, *runs = told(chain | shape | {"first_partition": "2026-04-01"}, *script)

    assert brief([notice, *runs]) == [
        "02:00 overdue 2026-04-07",
        "03:00 backfill 2026-04-06",
        "04:00 assets 2026-04-07",
    ]
    assert "`streamer triggers backfill t --partition 2026-04-06`" in notice["message"]


class Model:
    """One `complete` input over local days, from the manual's rules alone. Berlin's 29 March has 23 hours."""

    def __init__(self, zone, offsets, first):
        self.zone, self.offsets, self.first = zone, offsets, first
        self.through, self.had = datetime.min.replace(tzinfo=UTC), set()
        self.news, self.skipped = defaultdict(list), set()
        self.is_applied = False

    def take(self, moment=None, id=None, through=None):
        self.through = max(self.through, through or self.through)
        if moment and (day := moment.astimezone(self.zone).date()) >= (self.first or day):
            self.had.add(day)
            for reader in (day - timedelta(offset) for offset in self.offsets):
                if self.is_applied and reader >= (self.first or reader):
                    self.news[reader].append(id)
        if not self.is_applied:
            return []
        start = self.first or min(self.had, default=None)
        for day in (start + timedelta(number) for number in range(-2, 14)) if start else ():
            awaited = self.awaited(day)
            if awaited and day >= (self.first or day) and self.is_met(day) and self.had.isdisjoint(awaited):
                self.skipped.add(str(day))
        return [(str(day), self.news.pop(day)) for day in sorted(self.news) if self.is_met(day)]

    def awaited(self, day):
        return [each for offset in self.offsets if (each := day + timedelta(offset)) >= (self.first or each)]

    def is_met(self, day):
        days = self.awaited(day)
        end = datetime.combine(days[-1] + timedelta(1), datetime.min.time(), self.zone)
        return end <= self.through and days[0] >= (self.first or min(self.had))


def test_the_engine_fires_and_skips_what_a_model_of_completeness_does():
    start, fired, empty = datetime(2026, 3, 25, tzinfo=UTC), 0, 0
    for seed in seeds(25):
        rng = random.Random(seed)
        zone, offsets = rng.choice(["UTC", "Europe/Berlin"]), rng.choice([[0], [0], [-1], [-1, 0], [-2, 0], [0, 1]])
        model = Model(ZoneInfo(zone), offsets, rng.choice([None, (start + timedelta(2)).date()]))
        mapper = {"kind": "start_of_day", "timezone": zone}
        mapper = rng.choice([mapper, ROLLUP | {"upstream_mapper": mapper}])
        trigger = {"when": "a", "partition_by": mapper, "first_partition": model.first, "outlets": ["b"]}
        trigger["inputs"] = {"a": {"complete": True, "offsets": offsets}}
        stepper, applied_at = Stepper(RestartingDriver(seed, 0.1)), rng.choice([0, 0, 4])
        stepper.step(applied("00:01", u={"when": "c"}))
        for number in range(14):
            time, moment = f"01:{number:02}", start + timedelta(hours=rng.randrange(9 * 24))
            if number == applied_at:
                model.is_applied = True
                step, expected = applied(time, t=trigger), model.take()
            elif rng.random() < 0.4:
                step, expected = complete(time, moment.isoformat()), model.take(through=moment)
            else:
                step, expected = event(time, "a", moment.isoformat(), str(number)), model.take(moment, str(number))
            runs = [each for each in stepper.step(step) if isinstance(each, Run)]
            assert [(run.partition_key, [each.id for each in run.events]) for run in runs] == expected, f"seed {seed}"
            assert skipped(stepper) == sorted(model.skipped), f"seed {seed}"
            fired += len(runs)
        empty += len(model.skipped)
    assert min(fired, empty) > 25
