"""The engine's memory against a model of the rules, and against what must hold of any definitions.

`MODEL_SEEDS=100-2000` tries other seeds. To see a script that fails, run pytest with `--showlocals`.
"""

import os
from collections import Counter

from tests.support.model_scripts import Author, Comparison
from tests.support.restarts import RestartingDriver
from tests.support.wild_scripts import Audit, wild_script

STEPS_THAT_FIRE = ["asset", "apply", "mark", "skip", "retract", "finish", "rerun", "done", "resume", "history"]
RULES = [
    *(f"a run after {step}" for step in STEPS_THAT_FIRE),
    *(f"a run of {mapping}" for mapping in ("whole", "identity", "plain", "rollup", "offsets", "latest")),
    *(f"a run needs {fact}" for fact in ("history", "mark", "skip")),
    *(f"a second run under {on_repeat}" for on_repeat in ("refire", "rearm", "ignore")),
    *(f"{step} while history comes" for step in ("asset", "apply", "mark", "retract", "finish")),
    "a reader passes over: event",
    "a reader passes over: doubt",
    "a chain holds a later day",
    "a pause holds a run",
    "a partition is skipped",
    "a skip of a present key",
    "history alone starts afresh",
    "a doubt stops a run",
    "a doubt carries over",
    "an event spares a doubt",
    "a retraction cancels a run",
    "a retraction of finer keys",
    "a rerun is refused",
    "news is mapped again",
    "a rename",
    "a removal",
    "a gap",
]
OUTCOMES = [
    *("assets", "schedule", "deadline", "manual", "backfill", "rerun"),
    *("expired", "rejected", "retracted", "reopened", "overdue", "late", "timed_out"),
    *("news that moved", "a settled partition"),
]


def seeds(usual):
    first, _, end = os.environ.get("MODEL_SEEDS", f"0-{usual}").partition("-")
    return range(int(first), int(end))


def test_the_engine_fires_what_the_model_fires():
    reached = Counter()
    for seed in seeds(50):
        comparison, script = Comparison(RestartingDriver(seed, chance=0.1)), []
        for step in Author(seed, comparison.model).steps(60):
            script.append(step)
            actual, expected = comparison.take(step)
            assert actual == expected, f"seed {seed}, at {step}"
        reached += comparison.model.reached
    assert [rule for rule in RULES if not reached[rule]] == []


def test_with_any_definitions_nothing_crashes_no_news_is_lost_and_restarts_change_nothing():
    reached = Counter()
    for seed in seeds(16):
        audit, script = Audit(seed), wild_script(seed)
        try:
            audit.play(script)
        except Exception as error:
            error.add_note(f"The seed is {seed}.")
            raise
        reached += audit.reached
    assert [outcome for outcome in OUTCOMES if not reached[outcome]] == []
