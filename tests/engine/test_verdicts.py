"""What a trigger keeps of the events that it ignored."""

from streamer.engine import verdicts
from streamer.messages.control import new_command
from tests.engine.test_explain import Story

WEEK = {"kind": "fan_out", "upstream_mapper": "start_of_week", "window": "week"}


def reasons(story, minute):
    packed = story.trigger(minute).ignored.verdicts or b""
    return [reason for each in verdicts.reasons_by_digest(packed).values() for reason in each]


def test_only_the_latest_are_kept_and_none_of_an_event_that_counts():
    story = Story(when="a", inputs={"a": {"where": {"ok": True}}}).event(1, "a", id="x", extra={"ok": True})
    assert reasons(story, 1) == []
    for _ in range(verdicts.KEPT + 5):
        story.event(2, "a")
    story.event(3, "a", id="x", extra={"ok": True})

    assert reasons(story, 3) == ["filtered"] * (verdicts.KEPT - 1) + ["duplicate"]


def test_an_event_for_several_partitions_has_one_verdict_and_none_if_it_counted_in_any():
    story = Story(when="a & b", partition_by="start_of_day", inputs={"a": {"mapper": WEEK}})
    story.event(1, "a", "2026-04-20", id="x").event(2, "a", "2026-04-20", id="x")
    assert reasons(story, 2) == ["duplicate"]

    story.driver.router.control(new_command("clear", "t", partition_key="2026-04-22"), story.driver.router.clock)
    story.event(3, "a", "2026-04-20", id="x")

    assert reasons(story, 3) == ["duplicate"]
    assert story.trigger(3).find("2026-04-22").waiting
