"""Input within the limits always fits Kafka's messages and transactions, and never holds a shard up."""

import json
from types import SimpleNamespace

import pytest

from streamer import DefinitionError, InputError, limits, times
from streamer.definitions.loading import load_definitions
from streamer.engine import storage
from streamer.engine.activity import ROUND_BYTES, UNDECLARED_ASSETS, UNDECLARED_BYTES, Activity
from streamer.engine.catalogue import Catalogue
from streamer.engine.journal import is_notice
from streamer.engine.revisions import check_changes, records_of
from streamer.engine.router import Router
from streamer.messages import keys
from streamer.messages.control import new_command
from streamer.messages.event import record_from_fields
from streamer.messages.formats import NOTICE, RUN, SIGNALS
from streamer.query.assets import Assets
from streamer.testing import simulate
from tests.support.scenarios import StoringDriver

MESSAGE_BYTES = 1_000_000  # librdkafka's default, a little below the broker's
NOW = times.parse_instant("2026-04-01", "now")
WIDE = "\N{GRINNING FACE}"
LARGEST_EXTRA = {"x": "x" * (limits.JSON_BYTES - 8)}


def applied(definitions, budget=30_000, restarts=False):
    driver = StoringDriver(budget, restarts)
    driver.revise(records_of(load_definitions(definitions)), NOW)
    return driver


def publish(driver, asset, id, **fields):
    driver.router.event(record_from_fields({"asset": asset, "id": id, **fields}), NOW)


def publish_largest(driver, asset, number):
    fields = {"partition_key": WIDE * 250, "source": WIDE * 1_500, "extra": LARGEST_EXTRA}
    publish(driver, asset, f"{number:{WIDE}<250}", **fields)


def fan_out(count):
    window = {"kind": "segment", "segments": [f"s{number}" for number in range(count)]}
    return {"kind": "fan_out", "upstream_mapper": "identity", "window": window, "downstream_mapper": "identity"}


def measured(driver, until):
    """The outputs, the size of the largest message of any kind, and that of each transaction."""
    outputs, sizes, transactions = [], [], []
    for _, packed in driver.router.flush(until, 0, to_all=True):
        signals, done = SIGNALS.decode(packed), False
        sizes.append(len(packed))
        while not done:
            done = driver.shard.feed(signals, driver.budget)
            journal = driver.shard.take_journal()
            outputs += [output for _, output in journal.outputs]
            written = [len((NOTICE if is_notice(each) else RUN).encode(each)) for _, each in journal.outputs]
            written += [len(value or b"") for _, value, _ in storage.changes(driver.shard, journal, 0)]
            sizes += written
            transactions.append(sum(written))
    return outputs, max(sizes), transactions


def test_a_run_of_a_thousand_of_the_largest_events_fits_a_message():
    driver = applied({"assets": ["a", "b"], "triggers": {"t": {"when": "a & b", "params": LARGEST_EXTRA}}})
    for number in range(1_000):
        publish_largest(driver, "a", number)
    publish(driver, "b", "last")
    (run,), largest, _ = measured(driver, NOW)
    assert (run["event_count"], run["events"][-1]["id"]) == (1_001, "last")
    assert 800_000 < largest < MESSAGE_BYTES


@pytest.mark.parametrize(("then", "waiting"), [("alert", 1), ("fire", 4), ("fire", 30)])
def test_all_that_comes_of_the_largest_trigger_fits_a_message(then, waiting):
    names = [f"{number:x<258}" for number in range(1_000)]
    largest_trigger = {"when": names, "partition_by": "identity", "deadline": {"after": "1m", "then": then}}
    driver = applied({"assets": names, "triggers": {"a": {"when": names[:300]}, "t": largest_trigger}})
    assert len(driver.router.catalogue.triggers["t"]["document"]) > limits.TRIGGER_BYTES - 2_000
    for number in range(waiting):
        publish_largest(driver, names[number], number)
    (output,), largest, _ = measured(driver, NOW + times.HOUR)
    assert len(output["missing"]) == 1_000 - waiting
    assert largest < MESSAGE_BYTES


def test_a_trigger_that_other_projects_names_make_too_large_is_refused():
    ours = {f"z{number}": f"s3://lake/{number}" for number in range(1_000)}
    theirs = {f"{number:a<1500}": uri for number, uri in enumerate(ours.values())}
    triggers = {"large": {"when": list(ours)}, "small": {"when": "z0"}}
    records = records_of(load_definitions({"assets": ours, "triggers": triggers}))
    records |= records_of(load_definitions({"project": "other", "assets": theirs}))
    with pytest.raises(DefinitionError, match=r"The trigger large, .* 900 KiB"):
        check_changes(Catalogue(), records)

    driver = StoringDriver(30_000)
    with pytest.raises(InputError, match="The rest of this revision is in effect"):
        driver.revise(records, NOW)
    publish(driver, "z0", "1")
    (run,), largest, _ = measured(driver, NOW)
    assert (run["trigger"], largest < MESSAGE_BYTES) == ("small", True)


def test_one_event_for_many_fan_outs_is_shared_out_over_transactions():
    triggers = {f"t{number}": {"when": "a", "partition_by": fan_out(1_000)} for number in range(8)}
    driver = applied({"assets": ["a"], "triggers": triggers}, budget=2_000)
    publish(driver, "a", "1", partition_key="k")
    runs = list(driver.advance(NOW))
    assert len({(run["trigger"], run["partition_key"]) for run in runs}) == len(runs) == 8_000
    assert max(len(journal.outputs) for journal in driver.journals) == 1_000


def test_a_restart_within_an_event_changes_nothing():
    holds = [{}, {"cooldown": "1s"}, {"debounce": "1s"}, {"when": "a & b", "deadline": {"after": "1s"}}]
    triggers = {f"t{number}": {"when": "a", "partition_by": fan_out(3), **hold} for number, hold in enumerate(holds)}
    outputs = []
    for budget, restarts in ((10**9, False), (1, True)):
        driver = applied({"assets": ["a", "b"], "triggers": triggers}, budget, restarts)
        for id in "12":
            publish(driver, "a", id, partition_key="k")
        outputs.append(list(driver.advance(NOW + times.MINUTE)))
        assert not any(outcome == "duplicate" for journal in driver.journals for _, outcome in journal.outcomes)
    assert {output["trigger"] for output in outputs[0]} == triggers.keys()
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize("hold", [{}, {"debounce": "1s"}])
def test_large_events_make_for_fewer_in_a_transaction(hold):
    triggers = {f"t{number}": {"when": "a", **hold} for number in range(200)}
    driver = applied({"assets": ["a"], "triggers": triggers}, budget=1_000)
    publish(driver, "a", "1", extra=LARGEST_EXTRA)
    runs, _, transactions = measured(driver, NOW + times.MINUTE)
    assert len(runs) == 200
    assert max(transactions) < 2_500_000


def test_events_that_wait_weigh_more_than_those_consumed_in_their_batch():
    def transactions(assets):
        driver = applied({"assets": ["a", "b"], "triggers": {"t": {"when": "a & b", "partition_by": "identity"}}}, 500)
        for number in range(2_000):
            publish(driver, assets[number % 2], str(number), partition_key=str(number // len(set(assets))))
        return len(measured(driver, NOW)[2])

    assert transactions("aa") >= 1.8 * transactions("ab")


def test_small_events_for_large_asset_records_use_up_a_round():
    activity, names = Activity(), [f"a{number}" for number in range(1_200)]
    for name in names:
        activity.note(name, bytes(limits.JSON_BYTES), NOW)
    assert len(dict(activity.take_changes(names, NOW))) == len(names)
    rounds = []
    for name in names:
        activity.note(name, b"small", NOW)
        if activity.room < 0 or name == names[-1]:
            rounds.append(dict(activity.take_changes(names, NOW)))
    assert len(rounds) == 3
    assert max(sum(map(len, each.values())) for each in rounds) < 1.01 * ROUND_BYTES
    assert sorted(key for each in rounds for key in each) == sorted(f"asset/{name}" for name in names)


def test_a_round_takes_only_some_thousands_of_new_names():
    activity = Activity()
    for number in range(5_000):
        activity.note(f"part-{number}", b"small", NOW)
    assert activity.room < 0


def test_busy_assets_do_not_keep_the_others_from_being_written():
    activity, names, written = Activity(), [f"a{number}" for number in range(300)], set()
    for _ in range(3):
        for name in names:
            activity.note(name, bytes(limits.JSON_BYTES), NOW)
        written |= dict(activity.take_changes(names, NOW)).keys()
    assert written == {f"asset/{name}" for name in names}


@pytest.mark.parametrize(("padding", "kept"), [(0, 20), (30_000, 3), (limits.JSON_BYTES - 10, 1)])
def test_an_asset_keeps_the_latest_events_that_fit_across_a_restore(padding, kept):
    stored = {}
    for numbers in (range(25), range(25, 27)):
        router = Router(shards=1)
        for key, value in stored.items():
            router.activity.load(key, value)
        for number in numbers:
            router.event(record_from_fields({"asset": "a", "id": str(number), "extra": {"x": "x" * padding}}), NOW)
        stored = dict(router.activity.take_changes((), NOW))
    record = keys.decode("asset/a", stored["asset/a"])
    assert (record["count"], [int(event["id"]) for event in record["recent"]]) == (27, list(range(27 - kept, 27)))


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("catchup", [False, True])
def test_millennia_of_ticks_leave_room_for_other_triggers_and_for_clear(monkeypatch, catchup, restarts):
    monkeypatch.setattr(limits, "BURST_TICKS", 100)
    schedule = {"kind": "interval", "every": "1s", "start_date": "0100-01-01" if catchup else "2030-01-01"}
    triggers = {"past": {"schedule": schedule | {"catchup": catchup}}, "other": {"when": "a"}}
    driver = applied({"assets": ["a"], "triggers": triggers}, budget=7, restarts=restarts)
    if not catchup:
        driver.router.control(new_command("backfill", "past", start=-(10**16), end=times.LATEST), NOW)
    publish(driver, "a", "1")
    driver.router.control(new_command("clear", "past"), NOW + 50 * times.MILLISECOND)
    runs = list(driver.advance(NOW + 500 * times.MILLISECOND))
    assert [run["trigger"] for run in runs] == ["past"] * 100 + ["other"] + ["past"] * 50
    dates = [run["logical_date"] for run in runs if run["trigger"] == "past"]
    assert dates == list(range(dates[0], dates[-1] + 1, times.SECOND))


def test_a_key_past_the_most_waiting_partitions_is_rejected_until_there_is_room(monkeypatch):
    monkeypatch.setattr(limits, "WAITING_PARTITIONS", 3)
    steps = [{"asset": "a", "partition_key": key} for key in "12341"]
    steps += [{"clear": "t", "partition_key": "2"}, *({"asset": asset, "partition_key": "4"} for asset in "ab")]
    definitions = {"assets": ["a", "b"], "triggers": {"t": {"when": "a & b", "partition_by": "identity"}}}
    notice, run = simulate(definitions, [{"at": "2026-04-01", **step} for step in steps])
    assert (notice.kind, notice.partition_key, run.partition_key) == ("rejected", "4", "4")
    assert "3 partitions are waiting already" in notice.message


@pytest.mark.parametrize(("names", "padding"), [(20_000, 0), (1_000, 30_000)])
def test_a_flood_of_undeclared_names_leaves_few_records_and_the_latest_of_them(names, padding):
    router, log = Router(shards=1), []
    router.event(record_from_fields({"asset": "declared"}) | {"id": "1"}, NOW)
    for number in range(names):
        event = {"asset": f"s3://lake/part-{number}", "id": "1", "extra": {"x": "x" * padding}}
        router.event(record_from_fields(event), NOW + number * 100)
        if number % 50 == 0:
            log += router.activity.take_changes({"declared"}, router.clock)
    for second in range(1, 12):
        log += router.activity.take_changes({"declared"}, router.clock + second * times.SECOND)
    kept = {key: value for key, value in dict(log).items() if value}
    assert {"asset/declared", f"asset/s3://lake/part-{names - 1}"} <= kept.keys()
    assert 100 < len(kept) <= UNDECLARED_ASSETS + 1
    assert sum(map(len, kept.values())) < 1.01 * UNDECLARED_BYTES
    assert len(log) < 2 * UNDECLARED_ASSETS


def test_undeclared_assets_past_the_limit_are_dropped_on_restore_unless_declared_since():
    before, router = Router(shards=1), Router(shards=1)
    names = [f"a{number}" for number in range(UNDECLARED_ASSETS + 2)]
    for number, name in enumerate(names):
        before.event(record_from_fields({"asset": name, "id": "1"}), NOW + number)
    for key, value in reversed(list(before.activity.take_changes(names, NOW))):
        router.activity.load(key, value)
    assert list(router.activity.take_changes((), NOW)) == [("asset/a0", None), ("asset/a1", None)]
    router.event(record_from_fields({"asset": "new", "id": "1"}), NOW + times.SECOND)
    assert [key for key, _ in router.activity.take_changes({"a2"}, router.clock)] == ["asset/new"]
    assert router.activity.updated_at("a2") == NOW + 2


def test_of_many_near_misses_the_latest_are_shown():
    uri = "s3://lake/daily_sales_by_region"
    router = applied({"assets": [uri]}).router
    for number in range(50):
        router.event(record_from_fields({"asset": f"{uri}/part-{number}", "id": "1"}), NOW + number)
    activity = {key.partition("/")[2]: value for key, value in router.take_changes() if key.startswith("asset/")}
    misses = Assets(SimpleNamespace(catalogue=router.catalogue, activity=activity)).near_misses([uri])
    assert [(miss["asset"], miss["meant"]) for miss in misses] == [(f"{uri}/part-{n}", uri) for n in range(49, 29, -1)]


def test_the_longest_undeclared_uri_fits_its_record():
    router = Router(shards=1)
    for number in range(30):
        event = {"asset": "s3://x?q=" + WIDE * 1_491, "id": str(number), "extra": json.dumps({"x": "x" * 65_000})}
        router.event(record_from_fields(event), NOW)
    ((key, value),) = router.activity.take_changes((), NOW)
    assert len(key) + len(value) < MESSAGE_BYTES


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("settings", [{}, {"deadline": {"after": "1h"}}, {"debounce": "1s"}], ids=str)
def test_resuming_with_many_ready_partitions_is_shared_out_over_transactions(settings, restarts):
    trigger = {"when": "a", "partition_by": "identity", **settings}
    driver, waiting = applied({"assets": ["a"], "triggers": {"t": trigger}}), [str(each) for each in range(600)]
    driver.router.control(new_command("pause", "t"), NOW)
    for key in waiting:
        publish(driver, "a", key, partition_key=key)
    assert list(driver.advance(NOW + times.MINUTE)) == []
    driver.budget, driver.restarts, driver.journals = 100, restarts, []

    driver.router.control(new_command("resume", "t"), NOW + times.MINUTE)

    assert [run["partition_key"] for run in driver.advance(NOW + times.MINUTE)] == waiting
    assert max(len(each.partitions) for each in driver.journals) <= driver.budget
    assert max(each.weight for each in driver.journals) < driver.budget + 10


def test_many_unfinished_periods_under_one_key_fit_its_record():
    name, hours = "a" * limits.NAME_LENGTH, 700
    mapper = {"kind": "rollup", "upstream_mapper": {"kind": "start_of_hour", "output_format": "%Y"}, "window": "hour"}
    trigger = {"when": name, "partition_by": mapper | {"min_count": 2}}
    driver = applied({"assets": [name], "triggers": {"t": trigger}}, restarts=True)
    for hour in range(hours):
        publish(driver, name, str(hour), partition_key=times.iso(NOW + hour * 3_600 * times.SECOND)[:19])
    assert list(driver.advance(NOW)) == []
    assert max(map(len, driver.stored.values())) < MESSAGE_BYTES
    publish(driver, name, "second", partition_key="2026-04-01T05:30:00")
    assert [run["partition_key"] for run in driver.advance(NOW + times.SECOND)] == ["2026"]
