"""A shard's state as keyed records, and back."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Container, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from operator import attrgetter
from typing import TypeVar

from streamer.definitions.building import build_plan
from streamer.engine.alarms import index_trigger
from streamer.engine.history import restore_history
from streamer.engine.inputs.ticks import recheck_next_tick
from streamer.engine.journal import Journal
from streamer.engine.links import rebuild_links
from streamer.engine.partition.memory import recount
from streamer.engine.partition.restoring import (
    restore_arrival,
    restore_ids,
    restore_order,
    restore_readiness,
    restore_shared,
)
from streamer.engine.partition.transitions import index
from streamer.engine.partition_records import (
    arrival_from,
    encode_arrival,
    encode_partition,
    encode_queued,
    encode_shared,
    partition_from,
    shared_from,
)
from streamer.engine.shard import Shard
from streamer.engine.state import Partition
from streamer.engine.steps import new_trigger
from streamer.engine.sweeps import awaits_sweep
from streamer.engine.trigger import TriggerState
from streamer.messages import keys, signals
from streamer.messages.formats import SIGNALS

Change = tuple[str, bytes | None, bool]
"""A key, its value (None deletes it), and whether it belongs to a partition rather than to its whole trigger."""

_Stored = TypeVar("_Stored", bound=Mapping[str, object])
_STATUS_FIELDS = {
    **{
        name: name
        for name in ("paused_at", "paused_by", "resumed_at", "commands", "retractions", "backfills", "paced_until")
    },
    **{name: name for name in ("forgotten", "is_forgetting", "sweep", "recall")},
    **{name: f"links.{name}" for name in ("probing", "echoes", "probed", "has_runners")},
    **{name: f"faults.{name}" for name in ("failed_at", "set_aside")},
    **{"runs": "runs.count", "last_run": "runs.last", "sla_from": "sla.since", "is_late": "sla.is_late"},
    **{"next_tick": "ticks.next_at", "tick_chosen": "ticks.is_chosen", "verdicts": "ignored.verdicts"},
}
"""Where a trigger has each field of its status that a restore copies. The tallies are worked out again."""
_RECORDS_A_PULSE = 10_000


_encode_definition = keys.DEFINITION.codec.object_encoder(
    project=attrgetter("plan.project"), document=attrgetter("plan.document")
)
_encode_status = keys.STATUS.codec.object_encoder(
    **_STATUS_FIELDS,
    ignored=lambda trigger: (each := trigger.ignored.reasons) and [each[reason] for reason in sorted(each)],
    streaks=lambda trigger: (each := trigger.ignored.streaks) and [each[name] for name in sorted(each)],
    started="runs.started",
    failing="runs.failing",
    late="runs.late",
    waiting=lambda trigger: len(trigger.waiting) - len(trigger.ahead),
    ahead=lambda trigger: len(trigger.ahead),
    pending=lambda trigger: len(trigger.runs.pending),
    pending_since=lambda trigger: next(iter(trigger.runs.pending.values()), None),
)


def changes(shard: Shard, journal: Journal, offset: int) -> Iterator[Change]:
    """What must be written for the journal's work to last. `offset` is that of the first unfinished signals."""
    for (name, key), partition in journal.partitions.items():
        is_queued = partition and partition.state == "queued" and shard.triggers[name].is_linked
        value = (encode_queued if is_queued else encode_partition)(partition) if partition else None
        yield f"{keys.READINESS}/{name}/{key}", value, bool(key)
    for shared, name in journal.shared.items():
        yield f"{keys.SHARED}/{name}/{shared.sequence}", encode_shared(shared), True
    for (name, sequence), (key, arrival) in journal.arrivals.items():
        yield f"{keys.ARRIVAL}/{name}/{sequence}/{key}", encode_arrival(arrival) if arrival else None, bool(key)
    for (name, lowest), block in journal.blocks.items():
        yield *keys.SETTLED.entry(block, name, lowest), True
    for (name, number, key), digests in journal.ids.items():
        yield *keys.SEEN_IDS.entry(None if digests is None else {"digests": digests}, name, str(number), key), bool(key)
    for name in journal.definitions:
        yield (
            f"{keys.DEFINITION}/{name}",
            _encode_definition(shard.triggers[name]) if name in shard.triggers else None,
            False,
        )
    for name in journal.triggers:
        yield f"{keys.STATUS}/{name}", _encode_status(shard.triggers[name]) if name in shard.triggers else None, False
    for (name, run_id), active in journal.active.items():
        yield *keys.ACTIVE.entry(active, name, run_id), False
    for (word, name, id), record in journal.shelved.items():
        yield f"{word}/{name}/{id}", keys.encode(word, record), False
    for (name, number), item in journal.deferred.items():
        packed = item and signals.pack(number, [signals.encode_input(item)], item["arrived_at"], 0)
        yield *keys.DEFERRED.entry({"signals": packed} if packed else None, name, str(number)), True
    for receipt in journal.receipts:
        yield *keys.RECEIPT.entry(receipt), False
    # All the lags come last, so that the end of the topic tells how far each trigger is.
    for name, clock in (journal.lags | {id: lag.clock for id, lag in shard.turns.lagging.items()}).items():
        yield *keys.LAG.entry(None if clock is None else {"clock": clock}, name), False
    yield *keys.SHARD.entry(shard.checkpoint(offset)), False


@keys.reading_state()
def restore(
    stored: dict[str, bytes],
    skipped: Mapping[Hashable, str] = {},
    pulse: Callable[[], None] = lambda: None,
    *,
    uses_up: bool = False,
) -> tuple[Shard, int]:
    """The shard that the latest records describe, and the offset of its next signals. `pulse` is called often.

    With `uses_up`, records leave `stored` as they are read, so that the shard is built in the memory that they held.
    """
    shard, take = Shard(skipped), stored.pop if uses_up else stored.__getitem__
    by_word: dict[str, deque[str]] = {word: deque() for word in keys.FORMATS}
    for key in stored:
        word = key.partition("/")[0]
        if word not in by_word:
            keys.format_of(key)  # raises, saying why
        by_word[word].append(key)

    def records(word: keys.Word[_Stored], parts: int) -> Iterator[tuple[list[str], _Stored]]:
        left = by_word[word]
        while left:
            pulse()
            for _ in range(min(len(left), _RECORDS_A_PULSE)):
                key = left.popleft()
                yield key.split("/", parts), word.decode(take(key), key)

    offset = 0
    for _, checkpoint in records(keys.SHARD, 0):
        offset, shard.inputs, shard.delivered = checkpoint["offset"], checkpoint["inputs"], checkpoint["delivered"]
        shard.context.now, shard.context.sequence = checkpoint["clock"], checkpoint["sequence"]
    for (_, name), definition in records(keys.DEFINITION, 1):
        plan = build_plan(definition["name"] or name, definition["project"], definition["document"])
        trigger = new_trigger(shard.context, name, plan, definition, definition["incarnation"])
        trigger.first_names, trigger.former_names = definition["first_names"], definition["former_names"]
        shard.steps.adopt(trigger)
    turns = shard.turns
    for (_, name), lag in records(keys.LAG, 1):
        shard.leave_behind(name, lag["clock"])
    for (_, name, number), deferred in sorted(records(keys.DEFERRED, 2), key=lambda each: int(each[0][2])):
        turns.defer(turns.lagging[name], int(number), SIGNALS.decode(deferred["signals"])["inputs"][0])

    def at_own_time(name: str) -> AbstractContextManager[None]:
        return turns.at_own_time(turns.lagging[name]) if name in turns.lagging else nullcontext()

    for (_, name), status in records(keys.STATUS, 1):
        trigger = shard.triggers[name]
        for field, path in _STATUS_FIELDS.items():
            part, _, attribute = path.rpartition(".")
            setattr(getattr(trigger, part) if part else trigger, attribute, status.get(field))
        trigger.ignored.reasons = {each["reason"]: each for each in status["ignored"]}
        trigger.ignored.streaks = {each["asset"]: each for each in status["streaks"]}
        with at_own_time(name):
            recheck_next_tick(trigger)
    rechecked = set(shard.context.journal.triggers)
    for (_, name, run_id), active in sorted(records(keys.ACTIVE, 2), key=lambda each: each[1]["number"]):
        shard.triggers[name].runs.active[run_id] = active
    for word in keys.SHELVES:
        for (_, name, id), shelved in sorted(records(word, 2), key=lambda each: each[1]["order"]):
            shard.triggers[name].shelves.setdefault(word, {})[id] = shelved
    # Equal values share one object, as they did before they were stored: a shard may hold millions.
    texts: dict[str, str] = {}
    queued: set[Partition] = set()
    for (_, name, key), record in records(keys.READINESS, 2):
        partition = partition_from(texts.setdefault(key, key), record)
        shard.triggers[name].idle[partition.key] = partition
        if record["queued"]:
            queued.add(partition)
    for (_, name, lowest), block in records(keys.SETTLED, 2):
        shard.triggers[name].settled.load(lowest, block)
    for (_, name, number, key), chunk in sorted(records(keys.SEEN_IDS, 3), key=lambda each: int(each[0][2])):
        restore_ids(shard.triggers[name].idle[key], int(number), chunk["digests"])
    # Arrivals come in the order they were first written, so the longest-waiting partitions stay first.
    for (_, name, sequence, key), arrival in records(keys.ARRIVAL, 3):
        trigger = shard.triggers[name]
        partition = trigger.waiting.get(key) or trigger.idle[key]
        restore_arrival(trigger, partition, arrival_from(int(sequence), arrival, partition.touched_at, texts))
    restore_shared(
        (shard.triggers[name], shared_from(int(sequence), record, texts))
        for (_, name, sequence), record in records(keys.SHARED, 2)
    )
    for trigger in shard.triggers.values():
        with at_own_time(trigger.id):
            _rebuild_indexes(trigger, queued)
    # Rebuilding has changed no record, but a period may have ended at this very instant.
    shard.context.journal = Journal(
        triggers=rechecked | {each.id for each in shard.triggers.values() if each.has_offsets}
    )
    return shard, offset


def _rebuild_indexes(trigger: TriggerState, queued: Container[Partition]) -> None:
    trigger.idle = dict(trigger.idle)  # Popping does not shrink a dict.
    rebuild_links(trigger)
    for partition in trigger.partitions():
        trigger.overdue += partition.overdue
        if partition.history:
            restore_history(trigger, partition.key, partition.history)
        restore_order(partition)
        if trigger.sweep and awaits_sweep(trigger, partition.key):
            continue  # It may not fit the plan yet.
        if partition.rollups:
            recount(trigger, partition)
        if trigger.is_linked and partition.state == "ready":
            restore_readiness(trigger, partition, partition in queued)
        elif not (trigger.faults.set_aside or (partition.state == "waiting" and trigger.waits_for_ever)):
            index(trigger, partition)
    trigger.runs.pending = dict(sorted(trigger.runs.pending.items()))
    index_trigger(trigger)
