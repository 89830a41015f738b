"""Triggers take turns: a busy one lags, its neighbours go on, and what each emits stays the same."""

import random
from collections import Counter

import pytest

from streamer import times
from streamer.control.catching_up import ShardProgress
from streamer.definitions.loading import load_definitions
from streamer.engine import shard, storage, turns
from streamer.engine.faults import Fault
from streamer.engine.inputs.events import EventInput
from streamer.engine.journal import Journal
from streamer.engine.revisions import records_of
from streamer.messages import keys
from streamer.messages.control import new_command
from streamer.messages.event import record_from_fields
from streamer.messages.formats import SIGNALS
from streamer.testing import _Simulation
from tests.support import pipelines, scenarios
from tests.support.scenarios import StoringDriver

START = times.parse_instant("2026-04-23T06:00:01", "start")
SHARE = 100
SEEDS = 15
WINDOW = {"kind": "segment", "segments": [f"s{number}" for number in range(60)]}
FAN_OUT = {"kind": "fan_out", "upstream_mapper": "identity", "window": WINDOW, "downstream_mapper": "identity"}
BIG = {"when": "table", "partition_by": FAN_OUT}


class Capricious(StoringDriver):
    """Lets triggers lag after next to no work, and gives turns and restarts at random.

    All catch up before their notes are routed, and those go by trigger: when a note comes is an input like any other.
    """

    def __init__(self, seed=None):
        super().__init__(budget=0, restarts=False)
        self._rng, self._has_turns = random.Random(seed), seed is not None
        self.reached = Counter()

    def _feed(self, signals):
        rng, said = self._rng, Journal()
        while not self.shard.feed(signals, rng.choice([1, 5, 1_000]), rng.randrange(4) if self._has_turns else 10**9):
            if rng.random() < 0.3:
                self.shard.give_turn(self.shard.context.journal.weight + rng.choice([1, 5, 50]))
            self._checkpoint(said)
        self._checkpoint(said)
        while self.shard.turns.lagging:
            self.shard.give_turn(rng.choice([1, 5, 50]))
            self._checkpoint(said)
        said.notes.sort(key=lambda note: (note["action"] == "echo", note["trigger"]))
        said.statuses.sort(key=lambda status: status["trigger"])
        yield said

    def _checkpoint(self, said):
        journal = self.shard.take_journal()
        said.outputs += journal.outputs
        said.notes += journal.notes
        said.statuses += journal.statuses
        if not self._has_turns:
            return
        self._store(storage.changes(self.shard, journal, 0))
        self.reached["deferred"] += sum(map(bool, journal.deferred.values()))
        if (journal.lags or journal.deferred) and self._rng.random() < 0.15:
            self.shard, _ = storage.restore(dict(reversed(self.stored.items())))
            self.reached["restored"] += bool(self.shard.turns.lagging)


def by_trigger(messages):
    return sorted((message.to_dict() for message in messages), key=lambda each: each["trigger"])


@pytest.mark.parametrize(
    ("story", "player", "start"),
    [(scenarios.scenario, _Simulation, scenarios.START), (pipelines.pipeline, pipelines.Operator, pipelines.START)],
    ids=["scenarios", "pipelines"],
)
def test_whenever_triggers_get_their_turns_each_emits_the_same(story, player, start, monkeypatch):
    monkeypatch.setattr(shard, "ALLOWANCE", 0)
    reached = Counter()
    for seed in range(SEEDS):
        definitions, script, until = story(seed)
        driver = Capricious(seed)

        played = by_trigger(player(driver).play(definitions, script, start, until))

        assert played == by_trigger(player(Capricious()).play(definitions, script, start, until)), seed
        assert not [key for key in driver.stored if key.startswith((keys.LAG, keys.DEFERRED))]
        reached += driver.reached
    assert min(reached["deferred"], reached["restored"]) > 20


class Stepping(StoringDriver):
    """A shard that is restored before each move, and gives turns only when it is told to."""

    def __init__(self, **triggers):
        super().__init__(budget=0)
        self.skipped, self.now = {}, START
        self.apply(**triggers)
        self.read()

    def apply(self, **triggers):
        definitions = {
            "assets": ["table", "ping", "other", "made"],
            "triggers": {"quiet": {"when": "ping"}, **triggers},
        }
        self.revise(records_of(load_definitions(definitions)), self.now)

    def publish(self, asset, *partition_keys):
        for key in partition_keys or [None]:
            self.router.event(record_from_fields({"asset": asset, "id": f"{key}", "partition_key": key}), self.now)

    def read(self, routed_at=0):
        packs = [SIGNALS.decode(packed) for _, packed in self.router.flush(self.now, routed_at, to_all=True)]
        return self._move(lambda: [self.shard.feed(each, share=SHARE) for each in packs])

    def catch_up(self):
        def all_turns():
            while self.shard.turns.lagging:
                self.shard.give_turn(10**9)

        return self._move(all_turns)

    def _move(self, move):
        self.shard, _ = storage.restore(dict(self.stored), self.skipped)
        move()
        self.journal = self.shard.take_journal()
        self._store(storage.changes(self.shard, self.journal, 0))
        return Counter(output["trigger"] for _, output in self.journal.outputs)

    def route_notes(self):
        for note in self.journal.notes:
            self.router.control(note, self.now)
        return self.read()


def test_a_neighbour_fires_before_the_fan_outs_that_came_first():
    driver = Stepping(big=BIG)
    driver.publish("table", *"abcde")
    driver.publish("ping")

    assert driver.read() == {"big": 60, "quiet": 1}
    assert driver.catch_up() == {"big": 240}


def test_a_release_goes_on_in_turns_and_its_runs_bear_the_time_of_their_cause():
    driver = Stepping(big={"when": "other & table", "partition_by": "identity", "inputs": {"table": {"latest": True}}})
    driver.publish("other", *map(str, range(300)))
    driver.publish("table")
    driver.now += times.SECOND
    driver.publish("ping")

    first = driver.read()

    assert first["quiet"] == 1 and first["big"] < SHARE
    assert driver.shard.slowest_clock == START
    assert driver.catch_up() == {"big": 300 - first["big"]}
    assert {run["fired_at"] for _, run in driver.journal.outputs} == {START}
    assert driver.shard.slowest_clock == driver.now


def test_a_backlog_of_cheap_events_makes_nobody_lag():
    driver = Stepping(big={"when": "table", "partition_by": "identity"})
    driver.publish("table", *map(str, range(500)))

    assert driver.read() == {"big": 500}
    assert not driver.journal.lags


def test_a_trigger_that_lags_hears_of_the_assets_of_a_definition_that_it_has_yet_to_take():
    driver = Stepping(big=BIG)
    driver.publish("table", *"ab")
    driver.apply(big={"when": "other", "partition_by": "identity"})
    driver.read()
    driver.publish("other", "x")
    driver.publish("table", "c")

    assert not driver.read()
    assert driver.catch_up() == {"big": 61}
    assert driver.journal.outputs[-1][1]["partition_key"] == "x"


def test_a_command_keeps_its_place_among_the_deferred_inputs():
    driver = Stepping(big=BIG)
    driver.publish("table", *"ab")
    driver.router.control(new_command("pause", "big"), driver.now)
    driver.publish("table", "c")

    assert (driver.read(), driver.journal.receipts) == ({"big": 60}, [])
    assert (driver.catch_up(), len(driver.journal.receipts)) == ({"big": 60}, 1)


def test_the_shard_waits_once_it_has_deferred_too_much(monkeypatch):
    monkeypatch.setattr(turns, "_DEFERRED_WEIGHT", 3)
    driver = Stepping(big=BIG)
    driver.publish("table", *"abcde")
    driver.read()
    driver.publish("ping")

    assert driver.read() == {"big": 240, "quiet": 1}


def test_only_a_trigger_that_waits_for_the_one_that_lags_is_held_by_it():
    waiter = {"when": "ping | made", "wait_for_upstream": True}
    small = {"when": "other", "outlets": ["ping"]}
    driver = Stepping(
        big=BIG | {"outlets": ["made"]}, small=small, after_big=waiter, after_small=waiter | {"when": "ping"}
    )
    driver.publish("table", *"ab")
    driver.publish("ping")
    driver.read()

    fired = driver.route_notes() + driver.route_notes()
    echoes = [note["target"] for note in (driver.catch_up() and driver.journal.notes) if note["action"] == "echo"]

    assert (fired, echoes) == ({"after_small": 1}, ["after_big"])
    assert driver.journal.notes[-1]["action"] == "echo"


def test_an_outage_skips_the_same_ticks_of_a_trigger_that_lagged():
    def ticks(keys):
        schedule = {"kind": "cron_partition", "cron": "* * * * *", "key_format": "%H:%M"}
        driver = Stepping(
            big={
                "when": "schedule | table",
                "schedule": schedule,
                "partition_by": "identity",
                "inputs": {"table": {"mapper": FAN_OUT}},
            }
        )
        driver.publish("table", *keys)
        assert bool(driver.read() and driver.shard.turns.lagging) == bool(keys)
        driver.now += 10 * times.MINUTE
        driver.read(routed_at=driver.now)
        outputs = [output for _, output in driver.journal.outputs]
        return [each.get("kind") or each["partition_key"] for each in outputs if not each.get("events")]

    assert ticks("ab") == ticks("") == ["missed", "06:10"]


def test_a_deferred_input_that_the_engine_fails_on_is_dead_lettered(monkeypatch):
    def accept(self, trigger, event, accept=EventInput.accept):
        assert event["partition_key"] != "b"
        accept(self, trigger, event)

    monkeypatch.setattr(EventInput, "accept", accept)
    driver = Stepping(big=BIG)
    driver.publish("table", *"abc")
    driver.read()

    with pytest.raises(Fault) as fault:
        driver.catch_up()
    driver.skipped[fault.value.step] = "why"

    assert driver.catch_up() == {"big": 60}
    assert [each.input["partition_key"] for each in driver.journal.failures] == ["b"]


def test_a_trigger_that_lags_has_its_turns_in_a_backlog_of_events_with_many_listeners():
    driver = Stepping(big=BIG, **{f"reader{number}": {"when": "other"} for number in range(50)})
    driver.publish("table", *"ab")
    driver.read()
    driver.publish("other", *map(str, range(20)))
    ((_, packed),) = driver.router.flush(driver.now, 0, to_all=True)
    signals, journal = SIGNALS.decode(packed), driver.shard.context.journal

    while not driver.shard.feed(signals, journal.weight + 2 * SHARE + 1, SHARE):
        driver.shard.give_turn(journal.weight + 2 * SHARE)

    assert [run["trigger"] for _, run in journal.outputs[:200]].count("big") == 60


def test_one_event_is_not_deferred_for_more_triggers_than_a_transaction_has_room_for(monkeypatch):
    driver = Stepping(**{f"big{number}": BIG for number in range(5)})
    driver.publish("table", "a")
    driver.read()
    monkeypatch.setattr(turns, "_DEFERRED_WEIGHT", 25)
    event = {"asset": "table", "id": "b", "partition_key": "b", "extra": {"text": "x" * 4_000}}
    driver.router.event(record_from_fields(event), driver.now)

    fired = driver.read()

    assert len(driver.journal.deferred) == 2
    assert (fired + driver.catch_up()).total() == 5 * 60


def test_a_command_that_plans_waits_for_its_own_trigger_to_catch_up():
    driver = Stepping(big=BIG)
    driver.publish("table", *"ab")
    driver.read()
    driver.publish("ping")
    driver.read()  # This gives the trigger no turn.

    def has_taken_all(id):
        progress = ShardProgress()
        for key, value, _ in storage.changes(driver.shard, driver.journal, 0):
            progress.take(key, value)
        return progress.has_taken(driver.shard.inputs, driver.now, [id])

    assert (has_taken_all("quiet"), has_taken_all("big")) == (True, False)
    driver.catch_up()
    assert has_taken_all("big")
