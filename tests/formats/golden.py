"""Keeps what this version stores and publishes: `python -m tests.formats.golden [NAME]`. It never overwrites."""

import json
import sys
from importlib.metadata import version
from pathlib import Path

from confluent_kafka import Message

from streamer import times
from streamer.definitions.loading import load_definitions
from streamer.engine import storage
from streamer.engine.catalogue import FORMAT_VERSION, shard_of
from streamer.engine.journal import is_notice
from streamer.engine.revisions import next_revision, records_of
from streamer.engine.router import Router
from streamer.engine.shard import Shard
from streamer.kafka.history.packs import checkpoint, packed
from streamer.kafka.history.positions import Position, Source
from streamer.kafka.history.sources import Excerpt
from streamer.messages import keys, leases
from streamer.messages.control import NO_ARGUMENTS
from streamer.messages.formats import COMMAND, EVENT, MARKER, NOTICE, RUN, RUN_STATUS, SIGNALS
from streamer.messages.outputs import run_key
from streamer.messages.signals import encode_instruction
from streamer.messages.signals import pack as pack_signals
from streamer.worker.write_behind import NOTHING, tally
from tests.formats import story

FOLDER = Path(__file__).with_name("goldens")
_OF_LEASES = (leases.HEARTBEAT, leases.CLAIMS, leases.LOST_RUNNER)
FORMATS = {
    each.name: each
    for each in (EVENT, MARKER, RUN, RUN_STATUS, NOTICE, COMMAND, SIGNALS, *keys.FORMATS.values(), *_OF_LEASES)
}


def goldens():
    return {path.stem: json.loads(path.read_text("utf-8")) for path in sorted(FOLDER.glob("*.json"))}


def plain(record):
    """As JSON holds it."""
    return json.loads(json.dumps(record, default=bytes.hex))


def feed(shard, packs):
    for pack in packs:
        shard.feed(SIGNALS.decode(pack))
    return shard.take_journal()


def flush(router, until):
    return [pack for _, pack in router.flush(until, 0, to_all=True)]


def _encoded_outputs(journal):
    return [(NOTICE if is_notice(output) else RUN).encode(output) for _, output in journal.outputs]


def _entry(value, key=None):
    format = next(each for each in FORMATS.values() if value.startswith(each.header))
    return {"format": format.name, "key": key, "hex": value.hex(), "record": plain(format.decode(value))}


def _history(values):
    source, at = Source("streamer.triggers", "0123456789abcdef" * 2, 1), story.START // times.MILLISECOND
    records = [
        Message(source.topic, 1, 10 + 2 * place, b"key", value, timestamp=(1, at + place))
        for place, value in enumerate(values)
    ]
    position = Position({source: 16}, {"jobs"}, {"f" * 32}, story.START, story.STOP)
    written = [*packed("", Excerpt(source, records, 16)), checkpoint("", position)]
    return {each[2]: each[1] for each in written}


def _leases():
    run = {"run_id": "each-0123456789-1", "trigger": "each", "partition_key": "by hand", "since": story.START}
    offer = {"group": "streamer.runners.each", "triggers": ["each"], "slots": 2, "reports": True}
    claim = {**run, "reports": True, "pool": "warehouse", "locks": [leases.lock(offer["group"], "each", "by hand")]}
    runner = {"runner": "0123456789abcdef", "name": "host (process 7)"}
    records = (
        {**runner, "started_at": story.START, "state": "working", "offers": [offer]},
        {"lease": leases.DEFAULT_LEASE, "claims": [claim], "done": [{"group": "g", "run_id": "r"}]},
        {**runner, "last_heard_at": story.START, "leased_until": story.STOP, "runs": [run]},
    )
    entries = (
        leases.entry(*each, runner["runner"], number)
        for number, each in enumerate(zip(_OF_LEASES, records, strict=True))
    )
    return [value for value, _ in entries]


def _topics():
    """Each is a list of values, or a mapping of keys to values."""
    router, shard = Router(shards=1), Shard()
    records = records_of(load_definitions(story.DEFINITIONS))
    renamed = {"name": "trusting", "project": "shop", "id": "credulous", "former_names": ["credulous"]}
    records[f"{keys.APPLIED_NAME}/trusting"] = renamed
    records[keys.REVISION] = next_revision(router.catalogue, "0123456789abcdef" * 2, 1, ["more.events"])
    definitions = {key: keys.encode(key, record) for key, record in records.items()}
    for key, value in definitions.items():
        router.definition(key, value, story.START)
    signals, journal, ledger = [], shard.context.journal, {}

    def catch_up(until):
        while True:
            ledger.update(router.take_ledger_records())
            signals.extend(packs := flush(router, until))
            for pack in packs:
                shard.feed(SIGNALS.decode(pack))
            notes, journal.notes = journal.notes, []
            if not notes:
                return
            for note in notes:
                router.control(note, until)

    story.route(router, story.BEFORE, story.START, catch_up)
    catch_up(story.STOP)
    shard.take_journal()
    state = {key: value for key, value, _ in storage.changes(shard, journal, len(signals)) if value is not None}
    topic, run = next(output for output in journal.outputs if output[0])
    parked = {"topic": topic, "key": run_key(run), "run": RUN.encode(run), "order": 0}
    state[f"{keys.PARKED}/{run['trigger']}/{run['run_id']}"] = keys.encode(keys.PARKED, parked)
    state[keys.EMITTED] = keys.encode(keys.EMITTED, tally(NOTHING, journal, len(signals)))
    state[f"{keys.SEEN_IDS}/each/0/"] = keys.encode(keys.SEEN_IDS, {"digests": bytes(range(16))})
    arrival = next(value for key, value in state.items() if key.startswith(f"{keys.ARRIVAL}/paused/"))
    state[f"{keys.MOVED}/paused/0123456789abcdef"] = keys.encode(keys.MOVED, {"order": 1, "arrival": arrival})
    check = {"order": 1, "check_at": story.STOP + times.MINUTE}
    state[f"{keys.CHAIN_CHECK}/running_total/2026-03-27"] = keys.encode(keys.CHAIN_CHECK, check)
    state[f"{keys.LAG}/window"] = keys.encode(keys.LAG, {"clock": story.STOP})
    probe = {**NO_ARGUMENTS, "id": "", "action": "probe", "trigger": "window", "arrived_at": story.STOP}
    deferred = pack_signals(0, [encode_instruction({**probe, "definition": None})], story.STOP, 0)
    state[f"{keys.DEFERRED}/window/0"] = keys.encode(keys.DEFERRED, {"signals": deferred})
    positions = [{"topic": "streamer.definitions", "partition": 0, "offset": len(definitions)}]
    assets = dict(sorted(each for each in router.take_changes() if each[1]))
    assets[keys.ROUTE] = keys.encode(keys.ROUTE, {"clock": router.clock, "sent": router.sent, "positions": positions})
    held = {**positions[0], "since": router.clock, "seen_at": router.clock, "is_passed": False}
    assets[keys.OPEN_TRANSACTION] = keys.encode(keys.OPEN_TRANSACTION, held)
    request = {"id": "0123456789-1", "assets": ["orders"], "after": "2026-03-01", "size": 1_000}
    assets[f"{keys.RECALL}/window"] = keys.encode(keys.RECALL, request)
    mark = {"shards": 2, "is_moving": True, "replicas": 3, "settings": {"retention.ms": "604800000"}}
    assets[keys.RESHARD] = keys.encode(keys.RESHARD, mark)
    story.route(router, story.AFTER, story.STOP)
    return {
        "definitions": definitions,
        "inputs": story.BEFORE,
        "signals": signals,
        "outputs": _encoded_outputs(journal),
        "state": dict(sorted(state.items())),
        "assets": assets,
        "ledger": {key: value for key, value in ledger.items() if value},
        "history": _history(_encoded_outputs(journal)[:3]),
        "leases": _leases(),
        "later_inputs": story.AFTER,
        "later_outputs": _encoded_outputs(feed(shard, flush(router, story.END))),
    }


def record():
    topics = {
        name: [_entry(values[key], key) for key in values] if isinstance(values, dict) else list(map(_entry, values))
        for name, values in _topics().items()
    }
    triggers = [entry["record"]["name"] for entry in topics["definitions"] if "document" in entry["record"]]
    return {
        "format": FORMAT_VERSION,
        "stop": story.STOP,
        "end": story.END,
        "shards_of_12": {name: shard_of(name, 12) for name in triggers},
        "schemas": [{"format": name, "schema": json.loads(format.text)} for name, format in FORMATS.items()],
        **topics,
    }


def add(name, folder=FOLDER):
    def written(value):  # One record a line
        return "[\n" + ",\n".join(map(json.dumps, value)) + "\n]" if isinstance(value, list) else json.dumps(value)

    text = ",\n".join(f"{json.dumps(key)}: {written(value)}" for key, value in record().items())
    folder.mkdir(exist_ok=True)
    with (folder / f"{name}.json").open("x", encoding="utf-8") as file:
        file.write(f"{{\n{text}\n}}\n")


if __name__ == "__main__":
    try:
        add(sys.argv[1] if sys.argv[1:] else version("asset-streamer"))
    except FileExistsError as error:
        sys.exit(f"{error.filename} exists, and goldens never change. Raise the version, or give another name.")
