"""Rules that the behaviour cases leave out."""

import pytest

from streamer import InputError, limits, times
from streamer.definitions.loading import load_definitions
from streamer.engine import storage
from streamer.engine.faults import Fault
from streamer.engine.inputs import events
from streamer.engine.revisions import records_of
from streamer.engine.shard import Shard, SignalsLost
from streamer.messages import keys
from streamer.messages.event import record_from_fields
from streamer.messages.formats import RUN, SIGNALS
from streamer.testing import simulate
from tests.support.scenarios import StoringDriver

DAY = "2026-04-23"
MIDNIGHT = times.parse_instant(DAY, "")
ROLLUP = {"kind": "rollup", "upstream_mapper": "start_of_day", "window": "day"}


def defined(**trigger):
    return {"assets": ["a", "b"], "triggers": {"t": trigger}}


def at(time, **step):
    return {"at": f"{DAY}T{time}", **step}


def play(definitions, *script, until="23:59"):
    """Each output as its time of day, its reason or kind, and its partition key."""
    messages = [
        each.to_dict() for each in simulate(definitions, script, start=f"{DAY}T00:00:01", until=f"{DAY}T{until}")
    ]
    return [
        ((each.get("fired_at") or each["at"])[11:16], each.get("reason") or each["kind"], each["partition_key"])
        for each in messages
    ]


def driving(definitions, **options):
    driver = StoringDriver(**{"budget": 1_000_000, "restarts": False} | options)
    driver.revise(records_of(load_definitions(definitions)), MIDNIGHT + 1)
    return driver


def send(driver, asset, instant=MIDNIGHT + 1, **fields):
    driver.router.event(record_from_fields({"asset": asset, "id": "id", **fields}), instant)


def test_a_fired_partition_starts_afresh_after_its_retention_and_a_waiting_one_does_not():
    script = [
        at("01:00", asset="a", partition_key="fired"),
        at("01:00", asset="b", partition_key="fired"),
        at("01:00", asset="a", partition_key="waiting"),
        at("01:30", finish="t"),
        at("05:00", asset="a", partition_key="fired"),
        at("06:00", asset="b", partition_key="fired"),
        at("07:00", asset="b", partition_key="waiting"),
    ]
    runs = simulate(defined(when="a & b", partition_by="identity", retention="2h"), script)

    assert [(run.fired_at.hour, run.partition_key, run.revision) for run in runs] == [
        (1, "fired", 1),
        (6, "fired", 1),
        (7, "waiting", 1),
    ]
    assert len({run.run_id for run in runs}) == 3


def test_a_trigger_made_again_has_new_run_ids_and_its_removal_is_reported():
    both = defined(when="a & b")
    script = [
        *(at("01:00", asset=asset) for asset in "aba"),
        at("02:00", apply={"assets": ["a"], "triggers": {"other": {"when": "a"}}}),
        at("03:00", apply=both),
        *(at("04:00", asset=asset) for asset in "ba"),
    ]
    first, notice, second = simulate(both, script)

    assert (notice.kind, notice.message) == ("expired", "Dropped because the trigger was removed: 1 event of a")
    assert (second.event_count, second.run_id != first.run_id) == (2, True)


def test_ticks_that_a_pause_made_overdue_give_one_notice_and_the_latest_run():
    outputs = play(defined(schedule="0 * * * *"), at("00:30", pause="t"), at("04:30", resume="t"), until="05:00")

    assert outputs == [("04:30", "missed", None), ("04:30", "schedule", None), ("05:00", "schedule", None)]


def hours_of(definitions, *script, until):
    """Each output as its time of day, and the hour of its tick or its kind."""
    outputs = simulate(definitions, script, start=f"{DAY}T00:00:01", until=f"{DAY}T{until}")
    return [
        (f"{each.at:%H:%M}", each.kind) if hasattr(each, "kind") else (f"{each.fired_at:%H:%M}", each.logical_date.hour)
        for each in outputs
    ]


def test_a_tick_behind_a_cooldown_gives_way_to_the_latest():
    outputs = hours_of(defined(schedule="0 * * * *", cooldown="3h"), until="04:30")

    assert outputs == [("01:00", 1), ("04:00", "missed"), ("04:00", 4)]


@pytest.mark.parametrize("debounce", ["0", "20m"])
def test_a_tick_whose_data_came_in_a_pause_gives_way_to_the_latest(debounce):
    script = [at("01:10", pause="t"), at("03:20", asset="a"), at("03:30", resume="t")]
    released = "03:40" if debounce == "20m" else "03:30"

    outputs = hours_of(defined(when="schedule & a", schedule="0 * * * *", debounce=debounce), *script, until="03:59")

    assert outputs == [(released, "missed"), (released, 3)]


def test_held_ticks_all_fire_with_catchup():
    definitions = defined(schedule={"kind": "cron", "cron": "0 * * * *", "catchup": True}, max_active_runs=1)

    outputs = hours_of(definitions, *(at(f"03:{minute}", finish="t") for minute in (30, 40)), until="03:50")

    assert outputs == [("01:00", 1), ("03:30", 2), ("03:40", 3)]


def test_a_debounce_alone_skips_no_tick():
    definitions = defined(when="schedule & a", schedule="0 * * * *", debounce="20m")

    assert hours_of(definitions, at("01:50", asset="a"), until="02:30") == [("02:10", 1)]


def test_a_next_tick_that_was_stored_when_the_cron_had_fewer_is_brought_forward():
    driver = driving(defined(schedule={"kind": "cron", "cron": "0 0 8-9,25 * 0#2", "catchup": True}))
    list(driver.advance(MIDNIGHT + 1))
    status = keys.decode("status/t", driver.stored["status/t"])
    both_fields_match = times.parse_instant("2026-08-09", "")
    driver.stored["status/t"] = keys.encode("status/t", status | {"next_tick": both_fields_match})

    driver.shard, _ = storage.restore(driver.stored)

    runs = driver.advance(MIDNIGHT + 16 * times.DAY + 1)
    assert [times.iso(run["logical_date"])[:10] for run in runs] == ["2026-04-25", "2026-05-08", "2026-05-09"]


def test_dropping_discards_overdue_ticks_too():
    script = [at("00:30", pause="t"), at("04:30", resume="t", drop=True)]

    assert play(defined(schedule={"kind": "cron", "cron": "0 * * * *", "catchup": True}), *script, until="05:00") == [
        ("05:00", "schedule", None)
    ]


@pytest.mark.parametrize(("catchup", "hours"), [(False, [None, 3]), (True, [1, 2, 3])])
def test_ticks_of_an_outage(catchup, hours):
    driver = driving(defined(schedule={"kind": "cron", "cron": "0 * * * *", "catchup": catchup}))
    list(driver.advance(MIDNIGHT + 1))
    back_at = MIDNIGHT + 3 * times.HOUR + times.MINUTE

    # A backlog comes in several rounds, all routed after the outage.
    outputs = [each for hour in (1, 2, 3) for each in driver.advance(MIDNIGHT + hour * times.HOUR, back_at)]

    assert [None if "kind" in each else (each["logical_date"] - MIDNIGHT) // times.HOUR for each in outputs] == hours


def test_a_backfill_keeps_to_the_cooldown_waits_out_a_pause_and_leaves_readiness_alone():
    schedule = {"kind": "cron_partition", "cron": "0 0 * * *", "key_format": "%Y-%m-%d"}
    script = [
        at("01:00", asset="a", partition_key="2026-01-01"),
        at("01:00", backfill="t", **{"from": "2026-01-01", "to": "2026-01-03"}),
        at("02:30", pause="t"),
        at("09:00", resume="t"),
    ]

    assert play(defined(when="schedule & a", schedule=schedule, cooldown="1h"), *script) == [
        ("01:00", "backfill", "2026-01-01"),
        ("02:00", "backfill", "2026-01-02"),
        ("09:00", "backfill", "2026-01-03"),
    ]


def test_a_backfill_fires_a_rolled_up_key_once():
    definitions = defined(schedule={"kind": "cron_partition", "cron": "0 * * * *"}, partition_by=ROLLUP)

    outputs = play(definitions, at("00:10", backfill="t", **{"from": "2026-01-01", "to": "2026-01-02"}), until="00:20")

    assert outputs == [("00:10", "backfill", "2026-01-01"), ("00:10", "backfill", "2026-01-02")]


def test_clear_forgets_what_fired():
    script = [
        at("01:00", asset="a", partition_key="k"),
        at("02:00", clear="t"),
        at("03:00", asset="a", partition_key="k"),
    ]

    runs = simulate(defined(when="a", partition_by="identity", on_repeat="ignore"), script)

    assert [run.revision for run in runs] == [1, 1]


def test_a_lower_min_count_fires_what_already_waits():
    script = [at(f"0{hour}:00", asset="a", partition_key=f"{DAY}T0{hour}") for hour in (1, 2)]
    lowered = at("05:00", apply=defined(when="a", partition_by=ROLLUP | {"min_count": 2}))

    assert play(defined(when="a", partition_by=ROLLUP), *script, lowered) == [("05:00", "assets", DAY)]


def test_a_new_key_is_rejected_when_too_many_wait(monkeypatch):
    monkeypatch.setattr(limits, "WAITING_PARTITIONS", 2)
    script = [at("01:00", asset="a", partition_key=key) for key in "xyzx"]
    script += [
        at("02:00", asset="b", partition_key="x"),
        *(at("03:00", asset=each, partition_key="z") for each in "ab"),
    ]

    assert play(defined(when="a & b", partition_by="identity"), *script) == [
        ("01:00", "rejected", "z"),
        ("02:00", "assets", "x"),
        ("03:00", "assets", "z"),
    ]


def test_a_long_wait_takes_no_more_room_and_the_run_lists_the_latest_events():
    driver = driving(defined(when="a & b"))
    for number in range(3_000):
        send(driver, "a", id=str(number))
    assert not list(driver.advance(MIDNIGHT + 1))
    assert len([key for key in driver.stored if not key.startswith("ids/")]) < 1_010

    driver.shard, _ = storage.restore(driver.stored)
    send(driver, "b")
    (run,) = driver.advance(MIDNIGHT + 1)

    assert run["event_count"] == 3_001
    assert [event["id"] for event in run["events"]] == [*map(str, range(2_001, 3_000)), "id"]
    assert len([key for key in driver.stored if not key.startswith("ids/")]) < 10


def test_a_run_of_a_thousand_of_the_largest_events_fits_a_kafka_message():
    driver = driving(defined(when="a & b", params={"p": "p" * (limits.JSON_BYTES - 20)}))
    largest = {"source": "𝄞" * 1_500, "partition_key": "𝄞" * 250, "extra": {"x": "x" * (limits.JSON_BYTES - 8)}}
    for number in range(1_000):
        send(driver, "a" if number < 999 else "b", id=str(number).rjust(250, "𝄞"), **largest)

    (run,) = driver.advance(MIDNIGHT + 1)

    assert (run["event_count"], run["events"][-1]["asset"]) == (1_000, "b")
    assert 800_000 < len(RUN.encode(run)) < 1_000_000
    assert max(map(len, driver.stored.values())) < 100_000


def test_replaced_timers_do_not_pile_up():
    driver = driving(defined(when="a", partition_by="identity", debounce="1s"))
    for number in range(5_000):
        send(driver, "a", MIDNIGHT + number * times.MINUTE, id=str(number), partition_key="k")

    assert len(list(driver.advance(MIDNIGHT + 5 * times.DAY))) == 5_000
    assert len(driver.shard.context.timers) <= 1_000


def test_an_idle_second_does_no_work_however_much_waits():
    driver = driving(defined(when="a & b", partition_by="identity", deadline={"after": "1h"}))
    for number in range(2_000):
        send(driver, "a", partition_key=str(number))
    list(driver.advance(MIDNIGHT + 1))

    list(driver.advance(MIDNIGHT + times.SECOND))

    assert driver.journals[-1].weight == 0


def test_a_step_that_raises_is_left_out_for_that_trigger_only(monkeypatch):
    arrive = events.arrive

    def arrive_or_fail(trigger, partition, arrival, *more):
        arrive(trigger, partition, arrival, *more)
        if (trigger.name, arrival.id) == ("t", "bad"):
            raise ZeroDivisionError("oops")

    monkeypatch.setattr(events, "arrive", arrive_or_fail)
    driver = driving({"assets": ["a"], "triggers": {"t": {"when": "a"}, "u": {"when": "a"}}})
    send(driver, "a", id="bad")
    send(driver, "a", id="good")
    ((_, packed),) = driver.router.flush(0, 0, to_all=True)

    with pytest.raises(Fault, match="ZeroDivisionError: oops") as fault:
        Shard().feed(SIGNALS.decode(packed))
    shard = Shard({fault.value.step: "why"})
    assert shard.feed(SIGNALS.decode(packed))

    journal = shard.take_journal()
    consumed = [(run["trigger"], [event["id"] for event in run["events"]]) for _, run in journal.outputs]
    assert consumed == [("u", ["bad"]), ("t", ["good"]), ("u", ["good"])]
    assert [(each.trigger, each.input["id"], each.reason) for each in journal.failures] == [("t", "bad", "why")]


def test_a_gap_in_the_signals_is_noticed():
    driver = driving(defined(when="a"))
    list(driver.router.flush(0, 0, to_all=True))
    send(driver, "a")

    with pytest.raises(SignalsLost, match="1 routed input"):
        list(driver.advance(MIDNIGHT + 1))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"asset": "a"}, "Step 1: a step is an object with the time in 'at'"),
        ({"at": "noon", "asset": "a"}, "Step 1: at must be an ISO 8601 time"),
        (at("01:00", aset="a"), "no field 'aset'; did you mean 'asset'"),
        (at("01:00", pause="tt"), "No trigger is called tt"),
        (at("01:00", pause="t", drop=True), "a pause step takes no 'drop'"),
        (at("01:00", resume="t", drop="no"), "drop must be true or false"),
        (at("01:00", finish="t"), "t has no active run"),
        (at("01:00", backfill="t"), "t has no schedule"),
        ({"at": "2020-01-01", "asset": "a"}, "before the start"),
    ],
)
def test_a_bad_step_is_named(step, message):
    with pytest.raises(InputError, match=message):
        play(defined(when="a"), step)
