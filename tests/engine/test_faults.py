"""A trigger on which the engine keeps failing is set aside."""

import pytest

from streamer import times
from streamer.definitions.loading import load_definitions
from streamer.engine import faults, steps, storage
from streamer.engine.driver import Driver
from streamer.engine.explain import explain_trigger
from streamer.engine.inputs.events import EventInput
from streamer.engine.revisions import records_of
from streamer.messages.control import new_command
from streamer.messages.event import record_from_fields
from streamer.messages.formats import SIGNALS

START = times.parse_instant("2026-04-23T06:00:01", "start")


class Recovering(Driver):
    """As a worker does, it restores the shard after a fault and leaves the step out. It counts in minutes."""

    def __init__(self, **trigger):
        super().__init__()
        self.stored, self.skipped, self.dead_letters = {}, {}, []
        self.apply(0, **trigger)

    def apply(self, minute, **trigger):
        definitions = {"assets": ["a", "b"], "triggers": {"t": trigger, "other": {"when": "a"}}}
        self.revise(records_of(load_definitions(definitions)), START + minute * times.MINUTE)

    def event(self, minute, id, asset="a", **fields):
        self.router.event(record_from_fields({"asset": asset, "id": id, **fields}), START + minute * times.MINUTE)

    def resume(self, minute):
        self.router.control(new_command("resume", "t"), START + minute * times.MINUTE)

    def until(self, minute, trigger="t"):
        """Each output of the trigger, as its kind or its events' ids."""
        outputs = []
        for _, packed in self.router.flush(START + minute * times.MINUTE, 0, to_all=True):
            while not self._feed(SIGNALS.decode(packed)):
                pass
            journal = self.shard.take_journal()
            self.stored |= {key: value for key, value, _ in storage.changes(self.shard, journal, 0)}
            self.dead_letters += [each.input and each.input["id"] for each in journal.failures]
            outputs += [output for _, output in journal.outputs if output["trigger"] == trigger]
        return [each.get("kind") or [event["id"] for event in each["events"]] for each in outputs]

    def _feed(self, signals):
        self.shard, _ = storage.restore({key: value for key, value in self.stored.items() if value}, self.skipped)
        try:
            return self.shard.feed(signals)
        except faults.Fault as fault:
            assert fault.step not in self.skipped
            self.skipped[fault.step] = str(fault)
            return False

    def holds(self):
        return [hold["kind"] for hold in explain_trigger(self.shard.triggers["t"])["holds"]]


@pytest.fixture(autouse=True)
def bug(monkeypatch):
    accept = EventInput.accept

    def accept_then_fail(self, trigger, event):
        accept(self, trigger, event)
        if trigger.name == "t" and event["id"].startswith("bad"):
            raise ZeroDivisionError("a bug")

    monkeypatch.setattr(EventInput, "accept", accept_then_fail)


def test_the_third_failure_sets_it_aside_and_costs_the_last_restore():
    driver = Recovering(when="a")
    ids = [f"bad-{number}" for number in range(10)] + ["good"]
    for id in ids:
        driver.event(1, id)

    assert driver.until(2) == ["set_aside"]
    assert (len(driver.skipped), driver.dead_letters, driver.holds()) == (3, ids, ["set_aside"])


def test_the_other_triggers_of_its_shard_go_on():
    driver = Recovering(when="a")
    ids = ["bad-1", "bad-2", "bad-3", "good"]
    for id in ids:
        driver.event(1, id)

    assert driver.until(2, "other") == [[id] for id in ids]


def test_failures_that_are_far_apart_do_not_add_up():
    driver = Recovering(when="a")
    for minute in (1, 31, 61, 91):
        driver.event(minute, f"bad-{minute}")
    driver.event(92, "good")

    assert (driver.until(93), driver.holds()) == ([["good"]], [])


def test_resume_brings_it_back_with_what_waited_and_its_timers():
    driver = Recovering(when="a & b", partition_by="identity", inputs={"b": {"expire_after": "10m"}})
    driver.event(1, "kept", "a", partition_key="one")
    driver.event(1, "expiring", "b", partition_key="two")
    for number in range(3):
        driver.event(2, f"bad-{number}", partition_key="three")
    assert driver.until(3) == ["set_aside"]
    assert driver.until(20) == []

    driver.resume(21)
    driver.event(22, "bad-again", partition_key="three")
    driver.event(23, "new", "b", partition_key="one")

    assert (driver.until(24), driver.holds()) == (["expired", ["kept", "new"]], [])


def test_a_failing_tick_sets_it_aside_at_once(monkeypatch):
    driver = Recovering(schedule="0 * * * *")
    assert driver.until(1) == []
    with monkeypatch.context() as patch:
        patch.setattr(steps, "ring_trigger", lambda trigger, phase: 1 / 0)
        assert (driver.until(61), driver.until(200), len(driver.skipped)) == (["set_aside"], [], 1)

    driver.resume(201)

    assert driver.until(241) == ["missed", [], []]
