import json

import pytest

from streamer import times
from streamer.definitions.loading import load_definitions
from streamer.engine.driver import Driver
from streamer.engine.explain import explain_partition, explain_trigger
from streamer.engine.revisions import records_of
from streamer.messages.control import NO_TRIGGER, new_command, new_status
from streamer.messages.event import record_from_fields
from streamer.query.triggers import keys_mapped_from

START = times.parse_instant("2026-04-23T06:00", "start")


def at(minute):
    return times.iso(START + int(minute * times.MINUTE))


def rollup(**settings):
    return {"kind": "rollup", "upstream_mapper": "start_of_day", "window": "day", **settings}


class Story:
    """One trigger, on a clock that counts minutes."""

    def __init__(self, **trigger):
        self.driver, self.events = Driver(), 0
        self.driver.revise(records_of(load_definitions({"assets": ["a", "b", "c"], "triggers": {"t": trigger}})), START)

    def event(self, minute, asset, key=None, **fields):
        self.events += 1
        event = record_from_fields({"asset": asset, "partition_key": key, "id": str(self.events), **fields})
        self.driver.router.event(event, START + minute * times.MINUTE)
        return self

    def pause(self, minute):
        self.driver.router.control(new_command("pause", "t"), START + minute * times.MINUTE)
        return self

    def mark(self, minute, action, asset, *keys):
        command = new_command(action, NO_TRIGGER, asset=asset, partition_keys=keys)
        self.driver.router.control(command, START + minute * times.MINUTE)
        return self

    def report(self, minute, run, status):
        now = START + minute * times.MINUTE
        self.driver.router.control(new_status(run["run_id"], "t", status, now, "g", None), now)
        return self

    def trigger(self, minute):
        list(self.driver.advance(START + minute * times.MINUTE))
        return self.driver.shard.triggers["t"]

    def explain(self, minute, key=""):
        trigger = self.trigger(minute)
        return json.loads(json.dumps(explain_trigger(trigger) | explain_partition(trigger, key)))


def timers(explanation):
    return [(timer["kind"], timer["at"]) for timer in explanation["timers"]]


def test_the_tree_says_what_is_met_and_since_when():
    explanation = Story(when="a & (b | c)").event(1, "a").event(2, "a").explain(3)

    first, either = explanation["condition"]["children"]
    assert (first["met"], first["since"], first["last_at"], first["events"]) == (True, at(1), at(2), 2)
    assert (either["operator"], either["met"]) == ("|", False)
    assert (explanation["summary"], explanation["missing"]) == ("waiting for b or c", ["b", "c"])


def test_the_summary_keeps_the_conditions_brackets():
    assert Story(when="a & (b | c)").explain(0)["summary"] == "waiting for a and (b or c)"


@pytest.mark.parametrize(
    ("settings", "kind", "until"),
    [
        ({"debounce": "5m"}, "debounce", 7),
        ({"debounce": "5m", "max_wait": "5m30s"}, "debounce", 6.5),
        ({"cooldown": "1h"}, "cooldown", 61),
        ({"max_active_runs": 1}, "max_active_runs", None),
    ],
)
def test_each_hold_is_named_with_its_end(settings, kind, until):
    explanation = Story(when="a", **settings).event(1, "a").event(2, "a").explain(3)

    (hold,) = explanation["holds"]
    assert (explanation["state"], hold["kind"], hold["until"]) == ("held", kind, until and at(until))
    assert explanation["summary"] == f"ready, but held back: {hold['message']}"
    assert timers(explanation) == ([(kind, at(until))] if until else [])


@pytest.mark.parametrize(("max_wait", "is_named"), [("5m30s", True), ("1h", False)])
def test_max_wait_is_named_where_it_ends_the_debounce(max_wait, is_named):
    explanation = Story(when="a", debounce="5m", max_wait=max_wait).event(1, "a").event(2, "a").explain(3)
    assert (f"max_wait of {max_wait}" in explanation["summary"]) == is_named


def test_a_hold_that_has_ended_is_not_shown():
    assert Story(when="a", cooldown="1h").event(1, "a").explain(61)["holds"] == []


def test_a_pause_stops_the_deadline_but_not_expiry():
    story = Story(when="a & b", deadline={"after": "1h"}, inputs={"a": {"expire_after": "2h"}}).event(1, "a")
    assert timers(story.explain(2)) == [("deadline", at(61)), ("expiry", at(121))]

    paused = story.pause(3).explain(4)

    assert timers(paused) == [("expiry", at(121))]
    assert [hold["message"] for hold in paused["holds"]] == [f"paused since {at(3)}"]


def test_an_overdue_readiness_has_no_second_deadline():
    explanation = Story(when="a & b", deadline={"after": "1h"}).event(1, "a").explain(61)

    assert (explanation["summary"], explanation["timers"]) == ("overdue, still waiting for b", [])


def test_a_tick_is_a_timer_until_a_pause_holds_it():
    story = Story(schedule="0 7 * * *")
    assert timers(story.explain(1)) == [("tick", at(60))]

    assert story.pause(2).explain(90)["summary"] == f"paused, so the tick of {at(60)} waits"


def test_missing_members_are_ranges_and_a_rollup_is_met_since_its_last_needed_one():
    story = Story(when="a & b", partition_by="start_of_day", inputs={"a": {"mapper": rollup(min_count=3)}})
    for minute, hour in enumerate(("00", "02", "02", "23", "22"), 1):
        story.event(minute, "a", f"2026-04-22T{hour}")
        if minute == 3:
            assert story.explain(3, "2026-04-22")["summary"] == "waiting for 1 more of a and b"

    leaf = story.explain(6, "2026-04-22")["condition"]["children"][0]

    assert (leaf["met"], leaf["since"]) == (True, at(4))
    missing = ["2026-04-22T01", "2026-04-22T03 to 2026-04-22T21"]
    assert leaf["members"] == {"present": 4, "skipped": 0, "in_doubt": 0, "needed": 3, "total": 24, "missing": missing}


def test_a_day_that_nothing_has_come_for_has_the_hours_of_its_clock():
    berlin = {"kind": "start_of_day", "timezone": "Europe/Berlin"}
    story = Story(when="a", partition_by=rollup(upstream_mapper=berlin))

    assert [story.explain(0, day)["condition"]["members"]["total"] for day in ("2026-03-29", "2026-10-25")] == [23, 25]


@pytest.mark.parametrize(
    ("on_repeat", "outlook", "met"),
    [
        ("refire", "a new event runs it again", True),
        ("rearm", "it runs again once the whole condition is met afresh", False),
        ("ignore", "later events are ignored", True),
    ],
)
def test_a_fired_partition_says_what_would_run_it_again(on_repeat, outlook, met):
    story = Story(when="a & b", partition_by="identity", on_repeat=on_repeat, retention="1h")

    explanation = story.event(1, "a", "k").event(2, "b", "k").explain(3, "k")

    assert explanation["summary"] == f"fired at {at(2)} (revision 1); {outlook}"
    assert [leaf["consumed"] for leaf in explanation["condition"]["children"]] == [met, met]
    assert timers(explanation) == [("forget", at(2 + 30 * 24 * 60))]  # `retention` spares an unfinished run.
    assert timers(story.report(4, explanation["latest_run"], "succeeded").explain(5, "k")) == [("forget", at(62))]


def test_each_operand_says_whether_it_is_met_by_news_or_history_or_is_skipped():
    story = Story(when="a & b & c", partition_by="start_of_day", inputs={"c": {"mapper": rollup()}})
    day = "2026-04-22"

    def met_by(explanation):
        return [(leaf["met_by"], leaf["consumed"]) for leaf in explanation["condition"]["children"]]

    quiet = story.mark(1, "mark", "a", day).mark(1, "skip", "b", day).mark(1, "skip", "c", f"{day}T00").explain(2, day)
    assert met_by(quiet) == [("history", False), ("skipped", False), (None, False)]
    assert (quiet["status"], quiet["waiting_since"]) == ("idle", None)
    assert quiet["summary"] == "it holds only history; to run, it needs 23 more of c"
    assert quiet["condition"]["children"][2]["members"]["skipped"] == 1

    assert met_by(story.event(3, "a", day).explain(4, day))[0] == ("news", False)
    fired = story.mark(5, "mark", "c", *(f"{day}T{hour:02}" for hour in range(1, 24))).explain(6, day)
    assert met_by(fired) == [("history", True), ("skipped", False), ("history", False)]
    settled = story.explain(40 * 24 * 60, day)
    assert (settled["status"], met_by(settled)) == ("fired", met_by(fired))


def test_ignored_events_are_counted_by_reason_with_the_latest_of_each():
    story = Story(when="a & b", partition_by="start_of_day", inputs={"b": {"where": {"ok": True}}})
    story.event(1, "a").event(2, "a").event(3, "a", "mars").event(4, "b", "2026-04-22")
    story.event(5, "a", "2026-04-22", id="same").event(6, "a", "2026-04-22", id="same")

    ignored = {each["reason"]: (each["count"], each["at"]) for each in story.explain(7, "2026-04-22")["ignored"]}

    assert ignored == {"no_key": (2, at(2)), "rejected": (1, at(3)), "filtered": (1, at(4)), "duplicate": (1, at(6))}


def test_an_events_key_is_mapped_by_every_operand_that_takes_it():
    months = {"b": {"mapper": "start_of_month"}, "c": {"mapper": {"kind": "allowed", "allowed_keys": ["eu"]}}}
    plan = Story(when="a | b | c", partition_by="start_of_day", inputs=months).trigger(0).plan

    assert keys_mapped_from(plan, "2026-04-23T05") == ["2026-04-23", "2026-04"]
    assert keys_mapped_from(plan, "mars") == []
