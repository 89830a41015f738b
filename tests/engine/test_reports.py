"""What a job's end sets off, and whose turn is next: results, `failure_outlets`, `priority` and `order`."""

import pytest

from streamer import DefinitionError, Run, times
from streamer.engine.explain import explain_partition
from streamer.messages.control import new_status
from tests.support.restarts import RestartingDriver, Stepper
from tests.support.stories import at, brief, event, told

DAILY = {"partition_by": "start_of_day"}
ONE, TWO, THREE = (f"2026-04-0{day}" for day in (1, 2, 3))
CLEANED = {"t": {"when": "a", **DAILY, "failure_outlets": ["b"]}, "u": {"when": "b"}}


def applied(time, triggers, **more):
    return at(time, apply={"assets": list("abcd"), "triggers": triggers, **more})


def changed(triggers, name, **settings):
    return triggers | {name: triggers[name] | settings}


def order(messages):
    return [f"{each['trigger']} {each['reason']}" for each in messages if "fired_at" in each]


class Story(Stepper):
    """With restarts, with any report, and with runners whose offers a new router is told again."""

    def __init__(self, triggers, chance=0.5, **more):
        super().__init__(RestartingDriver(1, chance))
        self.play(applied("00:01", triggers, **more))

    def play(self, *script):
        return [each for step in script for each in self.step(step) if isinstance(each, Run)]

    def report(self, time, run, status, message=None):
        now = times.parse_instant(at(time)["at"], "at")
        runs = self.play(at(time))
        self._router.control(new_status(run.run_id, run.trigger, status, now, message=message), now)
        return runs + self.play(at(time))

    def offer(self, time, *offers):
        self._driver.offers = [{"group": "g", "reports": True, "slots": 1, "triggers": [], **each} for each in offers]
        self._router.take_offers(self._driver.offers)
        return self.play(at(time))


def keys(runs):
    return [(run.trigger, run.partition_key) for run in runs]


def test_a_failure_is_published_once_with_its_run_and_its_message():
    story = Story(CLEANED)
    (run,) = story.play(event("01:00", "a", ONE))

    assert story.report("01:10", run, "started", "attempt 1 failed") == []
    ((failure,),) = [each.events for each in story.report("01:20", run, "failed", "no disk")]
    assert (failure.asset, failure.partition_key, failure.source) == ("b", ONE, "t")
    assert failure.extra == {"run_id": run.run_id, "trigger": "t", "message": "no disk"}
    assert story.play(at("01:25", clear="u")) == story.report("01:30", run, "failed") == []


@pytest.mark.parametrize("limit", [{"run_timeout": "1h"}, {"run_timeout": "24h"}, {"max_active_runs": 1}])
def test_a_time_out_is_published_and_a_later_report_is_not(limit):
    story = Story(changed(CLEANED, "t", **limit))
    (run,) = story.play(event("01:00", "a", ONE))

    (cleaning,) = story.play(at("2026-04-24T01:00"))
    assert "not reported finished" in cleaning.events[0].extra["message"]
    assert story.play(at("2026-04-24T02:00", clear="u")) == story.report("2026-04-24T03:00", run, "failed") == []


def test_by_default_a_run_may_take_any_time_and_neither_a_success_nor_a_cancellation_is_a_failure():
    story = Story(CLEANED)
    first, second, third = story.play(*(event("01:00", "a", day) for day in (ONE, TWO, THREE)))

    assert story.report("02:00", first, "succeeded") == story.report("02:00", second, "cancelled") == []
    assert keys(story.report("2026-04-30T00:00", third, "failed")) == [("u", None)]


def test_a_failure_is_published_for_each_key_and_for_runs_that_no_partition_follows():
    story = Story(changed(changed(CLEANED, "t", max_partitions=2), "u", **DAILY) | {"v": {"when": "b"}})
    script = [at("00:30", pause="t"), event("01:00", "a", ONE), event("01:00", "a", TWO), at("01:10", resume="t")]
    batch, keyless, later = story.play(*script, at("01:20", fire="t"), event("01:30", "a", ONE))
    story.report("02:00", later, "succeeded")

    assert [key for key in keys(story.report("02:10", batch, "failed")) if key[0] == "u"] == [("u", ONE), ("u", TWO)]
    assert keys(story.report("02:20", keyless, "failed")) == [("v", None)]


def test_failure_outlets_hold_for_a_run_that_is_under_way_and_outlast_a_rename():
    story = Story({"t": {"when": "a", **DAILY}})
    (run,) = story.play(event("01:00", "a", ONE), applied("01:10", CLEANED))
    story.play(applied("01:20", {"t2": CLEANED["t"] | {"formerly": "t"}, "u": CLEANED["u"]}))

    (cleaning,) = story.report("02:00", run, "failed")
    assert cleaning.events[0].extra == {"run_id": run.run_id, "trigger": "t2", "message": ""}


def test_a_failure_outlet_is_neither_doubted_nor_skipped():
    triggers = changed(CLEANED, "u", when="b & c", **DAILY)
    script = [event("01:00", "a", ONE), at("01:10", finish="t", failed=True), at("01:20", skip="a", partition_key=TWO)]

    runs = told(triggers, *script, event("02:00", "c", ONE), event("02:00", "c", TWO))

    assert brief(runs, "u") == [f"02:00 assets {ONE}"]


def test_failure_outlets_count_for_a_cycle_through_others():
    with pytest.raises(DefinitionError, match="cycle"):
        told(changed(CLEANED, "u", outlets=["a"]))


@pytest.mark.parametrize("result", [{"skipped": True}, {"partition_keys": [THREE]}, {"partition_keys": []}])
def test_a_repair_that_skips_or_names_other_keys_ends_the_doubt(result):
    triggers = {"t": {"when": "a", **DAILY, "outlets": ["b"]}, "u": {"when": "b & c", **DAILY}}
    script = [at("00:30", mark="b", partition_key=ONE), event("01:00", "a", ONE), at("01:10", finish="t", failed=True)]
    script += [event("01:20", "c", ONE), at("01:30", rerun="t"), at("02:00", finish="t", **result)]

    assert brief(told(triggers, *script), "u") == [f"02:00 assets {ONE}"]


def test_a_skip_after_a_failure_goes_on_down_a_chain():
    triggers = {"t": {"when": "a", **DAILY, "outlets": ["b"]}, "u": {"when": "b", **DAILY, "outlets": ["c"]}}
    script = [event("01:00", "a", ONE), at("01:10", finish="t", failed=True), at("01:30", rerun="t")]
    script += [event("01:40", "d", ONE), at("02:00", finish="t", skipped=True)]

    assert order(told(triggers | {"v": {"when": "c & d", **DAILY}}, *script))[2:] == ["v assets"]


def test_a_result_that_is_not_valid_fails_the_run():
    _, cleaning = told(CLEANED, event("01:00", "a", ONE), at("01:10", finish="t", partition_keys=ONE))

    assert "partition_keys must be a list" in cleaning["events"][0]["extra"]["message"]


POOLED = {name: {"when": asset, **DAILY, "pool": "p"} for name, asset in zip("tuvw", "abcd", strict=True)}


def test_among_equals_a_pool_serves_live_data_and_fire_then_reruns_then_backfills():
    script = [event("01:00", "b", ONE), at("01:01", finish="u", failed=True), event("01:02", "d", ONE)]
    script += [at("01:10", backfill="t", partition_keys=[ONE]), at("01:20", rerun="u"), event("01:30", "c", ONE)]
    script += [at("01:40", fire="w"), *(at(f"02:0{n}", finish=name) for n, name in enumerate("wvwu"))]

    assert order(told(POOLED, *script, pools={"p": 1}))[2:] == ["v assets", "w manual", "u rerun", "t backfill"]


def test_a_higher_priority_keeps_the_slot_between_its_runs_and_may_be_given_while_they_wait():
    triggers = changed(POOLED, "u", max_active_runs=1)
    script = [event("01:00", "a", ONE), event("01:01", "a", TWO), at("01:10", backfill="u", partition_keys=[ONE, TWO])]
    script += [applied("01:20", changed(triggers, "u", priority=1), pools={"p": 1})]
    script += [at(f"02:0{n}", finish=name) for n, name in enumerate("tuu")]

    assert order(told(triggers, *script, pools={"p": 1})) == ["t assets", "u backfill", "u backfill", "t assets"]


def test_under_max_active_runs_live_data_goes_before_reruns_and_those_before_backfills():
    script = [event("01:00", "a", ONE), at("01:01", finish="t", failed=True), event("01:02", "a", TWO)]
    script += [at("01:10", backfill="t", partition_keys=[TWO]), at("01:20", rerun="t"), event("01:30", "a", THREE)]
    script += [at(f"02:0{n}", finish="t") for n in range(3)]

    runs = told({"when": "a", **DAILY, "max_active_runs": 1}, *script)

    assert order(runs)[2:] == ["t assets", "t rerun", "t backfill"]


@pytest.mark.parametrize("direction", ["oldest_first", "newest_first"])
def test_held_partitions_go_by_time_and_else_as_text_also_when_order_is_added_meanwhile(direction):
    in_order = ["20251231", "2026-02-01", "2026-02-01T05", "eu", "eu-west", "us"]
    trigger = {"when": "a", "partition_by": "identity"}
    script = [at("00:30", pause="t"), *(event("01:00", "a", in_order[each]) for each in (4, 1, 5, 0, 3, 2))]

    runs = told(trigger, *script, applied("01:30", {"t": trigger | {"order": direction}}), at("02:00", resume="t"))

    assert [each["partition_key"] for each in runs] == in_order[:: 1 if direction == "oldest_first" else -1]


def test_a_backlog_with_one_runner_slot_leaves_the_pools_other_slot_to_whoever_can_use_it():
    story = Story(POOLED, pools={"p": 2})
    story.offer("00:30", {"triggers": ["t"]}, {"triggers": ["u"]}, {"triggers": ["t"], "reports": False})

    assert keys(story.play(*(event("01:00", "a", day) for day in (ONE, TWO, THREE)))) == [("t", ONE)]
    assert keys(story.play(event("01:10", "b", ONE), at("01:20", finish="u"))) == [("u", ONE)]
    assert keys(story.play(at("01:30", finish="t"))) == [("t", TWO)]
    assert keys(story.offer("01:40", {"triggers": ["t"]}, {})) == [("t", THREE)]


def test_triggers_that_share_a_runner_share_its_slots_across_pools_and_those_without_one_go_as_ever():
    story = Story(changed(POOLED, "u", pool="q"), pools={"p": 3, "q": 1})
    story.offer("00:30", {"triggers": ["t", "u"]})
    script = [event("01:00", "a", ONE), event("01:00", "b", ONE), event("01:00", "c", ONE), event("01:00", "c", ONE)]

    assert keys(story.play(*script)) == [("t", ONE), ("v", ONE), ("v", ONE)]
    assert keys(story.play(at("02:00", finish="t"))) == [("u", ONE)]


def test_a_backlog_in_one_pool_does_not_keep_a_shared_runner_from_live_data_in_another():
    story = Story(changed(POOLED, "u", pool="q"), pools={"p": 1, "q": 1})
    story.offer("00:30", {"triggers": ["t", "u"]})
    story.play(at("01:00", backfill="t", partition_keys=[ONE, TWO, THREE]), event("01:10", "b", ONE))

    assert keys(story.play(at("02:00", finish="t"))) == [("u", ONE)]


def test_the_slots_of_default_groups_that_share_a_triggers_runs_add_up():
    story = Story(POOLED, pools={"p": 3})
    story.offer(
        "00:30", {"group": "s.runners.t", "triggers": ["t"]}, {"group": "s.runners.t+u", "triggers": ["t", "u"]}
    )

    assert len(story.play(*(event("01:00", "a", day) for day in (ONE, TWO, THREE)))) == 2


def test_a_slot_that_a_backlog_took_before_its_runner_came_is_used_by_others_that_have_runners():
    story = Story(POOLED, chance=0, pools={"p": 2})
    backlog = story.play(*(event("01:00", "a", day) for day in (ONE, TWO, THREE)))
    assert story.play(event("01:10", "c", ONE), event("01:10", "b", ONE), event("01:10", "b", TWO)) == []

    assert keys(story.offer("01:20", {"triggers": ["t"]}, {"triggers": ["u"], "slots": 2})) == [("u", ONE)]
    assert story.report("01:21", backlog[0], "started") == []
    assert keys(story.play(at("01:30", finish="u"))) == [("u", TWO)]


@pytest.mark.parametrize("reason", ["both have started", "no lease bounds another holder"])
def test_a_pool_gives_no_slot_twice_where_that_could_make_one_job_too_many(reason):
    story = Story(POOLED, chance=0, pools={"p": 2 if reason == "both have started" else 3})
    backlog = story.play(event("01:00", "a", ONE), event("01:00", "a", TWO), event("01:01", "c", ONE))
    for run in backlog if reason == "both have started" else ():
        story.report("01:05", run, "started")
    story.play(event("01:10", "b", ONE))

    assert story.offer("01:20", {"triggers": ["t"]}, {"triggers": ["u"]}) == []


@pytest.mark.parametrize(
    "again",
    [
        event("01:10", "a", ONE),
        at("01:10", fire="t", partition_key=ONE),
        at("01:10", backfill="t", partition_keys=[ONE]),
    ],
)
def test_a_run_takes_no_slot_behind_an_earlier_one_of_its_partition(again):
    story = Story(POOLED, pools={"p": 3})
    story.offer("00:30", {"slots": 8})

    assert keys(story.play(event("01:00", "a", ONE), again, event("01:20", "a", TWO))) == [("t", ONE), ("t", TWO)]
    assert keys(story.play(at("02:00", finish="t"))) == [("t", ONE)]


def test_an_unpartitioned_trigger_waits_its_turn_only_while_it_has_runners():
    story = Story({"t": {"when": "a", "pool": "p"}}, pools={"p": 2})
    story.offer("00:30", {"slots": 8})

    assert len(story.play(event("01:00", "a"), event("01:10", "a"))) == 1
    assert "its earlier run is unfinished" in explain_partition(story.state_of("t"), "")["summary"]
    assert len(story.offer("01:20")) == 1
