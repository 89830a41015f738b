"""What holds of any pipeline, whichever of the settings it uses together."""

import pytest

from streamer import times
from streamer.engine import backfills
from streamer.engine.explain import explain_partition, explain_trigger
from streamer.messages import keys
from streamer.messages.control import new_command, new_status
from tests.support.pipelines import START, Operator, pipeline
from tests.support.scenarios import StoringDriver

SEEDS = range(40)
LASTING = {keys.LATEST, keys.COMPLETE, keys.FOLLOWED}
"""The records that hold nothing back."""


def play(seed, driver):
    definitions, script, until = pipeline(seed)
    return [message.to_dict() for message in Operator(driver).play(definitions, script, START, until)]


@pytest.mark.parametrize("seed", SEEDS)
def test_restoring_after_every_step_changes_no_output_and_no_state(seed):
    restarting, steady = StoringDriver(budget=1), StoringDriver(budget=1_000_000, restarts=False)

    assert play(seed, restarting) == play(seed, steady)
    states = [
        {key: keys.decode(key, value) for key, value in driver.stored.items() if not key.startswith(keys.SLOT)}
        for driver in (restarting, steady)
    ]
    assert states[0] == states[1]


class Watchful(StoringDriver):
    """Looks at every trigger after every step."""

    def _feed(self, signals):
        for journal in super()._feed(signals):
            triggers, pool = self.shard.triggers.values(), self.router.catalogue.pools["p"]
            assert sum(bool(run["ticket"]) for each in triggers for run in each.runs.active.values()) <= pool["slots"]
            for trigger in (each for each in triggers if not each.sweep):
                assert trigger.queued == sum(each.state == "queued" for each in trigger.waiting.values())
                assert explain_trigger(trigger)
                assert all(explain_partition(trigger, each.key)["summary"] for each in trigger.partitions())
            yield journal


@pytest.mark.parametrize("seed", SEEDS)
def test_a_pool_is_never_exceeded_and_nothing_stays_held_once_every_run_has_ended(seed):
    driver = Watchful(budget=1, restarts=False)
    play(seed, driver)

    now = driver.shard.context.now
    for name in driver.shard.triggers:
        driver.router.control(new_command("resume", name), now)
    for _ in range(500):
        list(driver.advance(now))
        triggers = driver.shard.triggers.values()
        # A chain's backfill that has stopped at a failure waits for a person, and holds nothing.
        if not any(each.runs.active or backfills.current(each) or held(each) for each in triggers):
            break
        now += 10 * times.MINUTE
        list(driver.advance(now))
        for name, run_id in [(each.name, run_id) for each in triggers for run_id in each.runs.active]:
            driver.router.control(new_status(run_id, name, "succeeded", now), now)
    else:
        pytest.fail("something is still held")
    assert not driver.router.pools.slots
    assert not any(each.links.busy or each.links.blockers or each.shelves.keys() - LASTING for each in triggers)


def held(trigger):
    return any(each.ready_order for each in trigger.waiting.values()) or trigger.shelves.keys() & {
        keys.RERUN,
        keys.FIRE,
    }


def test_the_pipelines_reach_every_new_reason_kind_and_hold():
    seen = set()

    class Listening(StoringDriver):
        def _feed(self, signals):
            for journal in super()._feed(signals):
                seen.update(note["action"] for note in journal.notes)
                seen.update(outcome for _, outcome in journal.outcomes)
                yield journal

    for seed in SEEDS:
        for message in play(seed, Listening(budget=1_000, restarts=False)):
            seen.add(message.get("reason") or message["kind"])
            seen.add("batch" if len(message.get("partition_keys", ())) > 1 else "single")

    assert seen >= {
        *("rerun", "backfill", "batch", "late", "retracted", "timed_out", "before_first", "unchanged"),
        *("ask", "free", "busy", "idle", "probe", "echo", "failed"),
    }
