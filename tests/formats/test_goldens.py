"""What every version so far has written must open, and mean what it meant."""

import json
import re

import pytest
from confluent_kafka import Message

from streamer.definitions.json_schema import definitions_schema
from streamer.definitions.loading import load_definitions
from streamer.engine import storage
from streamer.engine.activity import Activity
from streamer.engine.catalogue import Catalogue, shard_of
from streamer.engine.ledger.entries import Fold
from streamer.engine.router import Router
from streamer.engine.shard import Shard
from streamer.kafka.history.packs import pack_in
from streamer.kafka.reading import appended_at, origin
from streamer.messages import keys
from streamer.messages.formats import SCHEMAS
from tests.formats import story
from tests.formats.golden import FORMATS, add, feed, flush, goldens, plain
from tests.formats.surface import definition_keys

GOLDENS = goldens()
TOPICS = (
    "definitions",
    "inputs",
    "signals",
    "outputs",
    "state",
    "assets",
    "ledger",
    "history",
    "leases",
    "later_inputs",
    "later_outputs",
)


@pytest.fixture(params=GOLDENS)
def golden(request):
    return GOLDENS[request.param]


def values(entries):
    return [bytes.fromhex(entry["hex"]) for entry in entries]


def by_key(entries):
    return {entry["key"]: bytes.fromhex(entry["hex"]) for entry in entries}


def narrowed(new, old):
    """`new`, less the fields that have been added since `old`."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: narrowed(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(narrowed, new, old))
    return new


def assert_same_outputs(journal, entries):
    # A notice's wording is free to change.
    expected = [{key: value for key, value in each["record"].items() if key != "message"} for each in entries]
    assert narrowed(plain([output for _, output in journal.outputs]), expected) == expected


def take_definitions(catalogue, golden):
    for key, value in by_key(golden["definitions"]).items():
        catalogue.take(key, value)
    return catalogue


def test_every_record_opens_with_the_values_it_had(golden):
    for entry in (entry for topic in TOPICS for entry in golden.get(topic, ())):
        format = keys.format_of(entry["key"]) if entry["key"] else FORMATS[entry["format"]]
        assert narrowed(plain(format.decode(bytes.fromhex(entry["hex"]))), entry["record"]) == entry["record"]


def test_a_stored_shard_goes_on_as_its_writer_would_have(golden):
    router, (shard, offset) = Router(shards=1), storage.restore(by_key(golden["state"]))
    take_definitions(router.catalogue, golden)
    checkpoint = keys.decode(keys.ROUTE, by_key(golden["assets"])[keys.ROUTE])
    router.resume(checkpoint["clock"], checkpoint["sent"])
    story.route(router, values(golden["later_inputs"]), golden["stop"])
    journal = feed(shard, flush(router, golden["end"]))
    assert offset == len(golden["signals"])
    if golden["format"] == 2:  # The one change since: `wait_for_upstream` now says when it gives up.
        (added,) = [
            each for each in journal.outputs if (each[1]["trigger"], each[1].get("kind")) == ("joined", "overdue")
        ]
        journal.outputs.remove(added)
    assert_same_outputs(journal, golden["later_outputs"])
    assert journal.outcomes["each", "duplicate"] == 1
    assert [run["events"][-1]["id"] for _, run in journal.outputs if run["trigger"] == "every_region"] == ["regions-4"]


def test_stored_signals_give_the_same_runs_with_the_same_ids(golden):
    assert_same_outputs(feed(Shard(), values(golden["signals"])), golden["outputs"])


def test_stored_activity_loads(golden):
    activity = Activity()
    for entry in (entry for entry in golden["assets"] if entry["key"].startswith(f"{keys.ACTIVITY}/")):
        activity.load(entry["key"], bytes.fromhex(entry["hex"]))
        assert activity.updated_at(entry["key"].partition("/")[2]) == entry["record"]["updated_at"]


@pytest.mark.parametrize("name", [name for name, each in GOLDENS.items() if "ledger" in each])
def test_a_stored_ledger_and_settled_partitions_mean_what_they_meant(name):
    fold = Fold({asset: {} for asset in ("sales", "orders", "balance")})
    fold.take((key.encode(), value) for key, value in by_key(GOLDENS[name]["ledger"]).items())
    shard, _ = storage.restore(by_key(GOLDENS[name]["state"]))

    places = [("sales", "2026-02-01"), ("sales", "2026-02-02"), ("orders", "2026-03-30"), ("balance", "2026-03-28")]
    assert [fold.entries[asset][key].standing for asset, key in places] == [
        "present",
        "retracted",
        "skipped",
        "in_doubt",
    ]
    assert list(shard.triggers["load"].settled.get("2026-02-01").known) == ["sales"]


@pytest.mark.parametrize("name", [name for name, each in GOLDENS.items() if "history" in each])
def test_a_stored_history_gives_its_records_back_with_their_places(name):
    key, value = next(iter(by_key(GOLDENS[name]["history"]).items()))
    records = pack_in(Message(key=key.encode(), value=value)).records()

    assert [origin(each) for each in records] == [("streamer.triggers", 1, offset) for offset in (10, 12, 14)]
    assert [appended_at(each) - story.START for each in records] == [0, 1_000, 2_000]
    assert [each.value() for each in records] == values(GOLDENS[name]["outputs"])[:3]


def test_triggers_stay_in_their_shards(golden):
    assert {name: shard_of(name, 12) for name in golden["shards_of_12"]} == golden["shards_of_12"]


def test_stored_documents_are_still_canonical(golden):
    """Or `apply` would report a change to a trigger that nobody has touched."""
    catalogue = take_definitions(Catalogue(), golden)
    stored = {name: trigger["document"] for name, trigger in catalogue.triggers.items()}
    triggers = {name: json.loads(document) for name, document in stored.items()}
    plans = load_definitions({"assets": list(catalogue.assets), "triggers": triggers}).plans
    assert {name: plan.document for name, plan in plans.items()} == stored


def test_every_schema_has_golden_bytes():
    files = {path.relative_to(SCHEMAS).as_posix().removesuffix(".avsc") for path in SCHEMAS.rglob("*.avsc")}
    assert {name for name in files if not re.search(r"\.v\d+$", name)} == FORMATS.keys()
    kept = {entry["hex"][:20] for golden in GOLDENS.values() for topic in TOPICS for entry in golden.get(topic, ())}
    lacking = [name for name, format in FORMATS.items() if format.header.hex() not in kept]
    assert not lacking, "add this version's goldens: python -m tests.formats.golden"


def test_every_setting_and_kind_has_a_stored_form():
    stored = " ".join(each["record"].get("document", "") for one in GOLDENS.values() for each in one["definitions"])
    parts = definitions_schema()["$defs"]
    lines = [line for name in parts.keys() - {"asset", "job"} for line in definition_keys(name, parts[name])]
    words = {re.split("[ .=]", line)[-1] for line in lines} - {"eq", "forward", "job"}  # Never written out.
    assert not {word for word in words if f'"{word}"' not in stored}, "use them in story.yaml, and add goldens"


def test_adding_goldens_never_overwrites(tmp_path):
    (tmp_path / "old.json").write_text("kept")
    with pytest.raises(FileExistsError):
        add("old", tmp_path)
    add("new", tmp_path)
    assert (tmp_path / "old.json").read_text() == "kept"
    assert json.loads((tmp_path / "new.json").read_text()).keys() >= set(TOPICS)
