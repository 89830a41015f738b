"""Partitions and arrivals as stored records, and back."""

from __future__ import annotations

import sys
from collections.abc import Callable
from itertools import chain, repeat

from streamer.engine.rollups import Progress
from streamer.engine.state import (
    PRESENT,
    SKIPPED,
    Arrival,
    ByHand,
    EarlierRun,
    Known,
    MatchedArrival,
    Outputs,
    Partition,
    PastRuns,
    SharedArrival,
)
from streamer.messages import keys
from streamer.messages.fields import NO_EXTRA
from streamer.messages.records import Row
from streamer.messages.stored import SharedArrivalRecord


def _rollups(partition: Partition) -> list[Row]:
    """Periods that only wait follow from their arrivals. A coarse `output_format` gives one key any number of them."""
    periods = (each for each in (partition.rollups or {}).items() if each[1].consumed or not each[1].waiting)
    return [
        {"operand": operand, "anchor": anchor, "consumed": sorted(progress.consumed)}
        for (operand, anchor), progress in sorted(periods)
    ]


def _known(partition: Partition) -> list[Row]:
    rows = []
    for operand, known in sorted((partition.known or {}).items()):
        for is_skipped in (False, True):
            if members := sorted(member for member, each in known.items() if each.is_skipped == is_skipped):
                times = [known[member].at for member in members]
                rows.append(
                    {"operand": operand, "skipped": is_skipped, "members": members, "times": any(times) and times}
                )
    return rows


def _doubts(partition: Partition) -> list[Row]:
    return [
        {"operand": operand, "member": member, "doubts": doubts}
        for operand, by_member in sorted((partition.doubts or {}).items())
        for member, doubts in sorted(by_member.items())
    ]


def _partition_encoder(queued: bool) -> Callable[[Partition], bytes]:
    return keys.READINESS.codec.object_encoder(
        rollups=lambda each: each.rollups and _rollups(each),
        versions=lambda each: each.versions and list(chain.from_iterable(each.versions.items())),
        queued=lambda each: queued,
        known=lambda each: each.known and _known(each),
        doubts=lambda each: each.doubts and _doubts(each),
    )


encode_partition, encode_queued = _partition_encoder(False), _partition_encoder(True)
encode_arrival = keys.ARRIVAL.codec.object_encoder(
    partition_key=lambda arrival: arrival.partition_key or "", source=lambda arrival: arrival.source or ""
)


def encode_shared(shared: SharedArrival) -> bytes | None:
    """None, which deletes the record, once no partition has it."""
    if not (arrivals := shared.arrivals):
        return None
    record: SharedArrivalRecord = {
        "arrival": encode_arrival(next(iter(arrivals))),
        "partition_keys": list(arrivals.values()),
        "steps": [each.sequence - shared.sequence for each in arrivals],
        "anchors": [each.anchor for each in arrivals],
    }
    return keys.SHARED.codec.encode(record)


def partition_from(key: str, record: Row) -> Partition:
    last_event_at, touched_at, rollups = record["last_event_at"], record["touched_at"], record["rollups"]
    partition = Partition(
        key,
        {},
        record["seen"],
        last_event_at,
        last_event_at if touched_at == last_event_at else touched_at,
        record["revision"],
        record["fired_at"],
        record["logical_date"],
        tuple(map(sys.intern, record["consumed"])) if record["consumed"] else (),
        {(each["operand"], each["anchor"]): Progress(set(each["consumed"])) for each in rollups} if rollups else None,
        record["ready_at"],
        record["ready_order"],
        record["overdue"],
        dict(zip(versions[::2], versions[1::2], strict=True)) if (versions := record["versions"]) else None,
        record["history"] and _past_runs(record["history"]),
        record["ids"] or b"",
    )
    for each in record["known"]:
        times = each["times"] or repeat(0)
        values = (Known(each["skipped"], at) if at else SKIPPED if each["skipped"] else PRESENT for at in times)
        partition.known = partition.known or {}
        partition.known.setdefault(sys.intern(each["operand"]), {}).update(zip(each["members"], values, strict=False))
    for each in record["doubts"]:
        partition.doubts = partition.doubts or {}
        partition.doubts.setdefault(each["operand"], {})[each["member"]] = tuple(each["doubts"])
    return partition


def _past_runs(record: Row) -> PastRuns:
    history = PastRuns(**record)
    history.status = sys.intern(record["status"])
    if earlier := record["earlier"]:
        history.earlier = EarlierRun(**earlier)
    if outputs := record["outputs"]:
        history.outputs = Outputs(
            tuple(outputs["published"]), tuple(outputs["doubted"]), outputs["doubted_by"], tuple(outputs["underway"])
        )
    if by_hand := record["by_hand"]:
        history.by_hand = ByHand(**by_hand)
    return history


def arrival_from(sequence: int, record: Row, touched_at: int, texts: dict[str, str]) -> Arrival:
    """It shares equal values with its partition, and through `texts` with other arrivals."""
    at = touched_at if record["at"] == touched_at else record["at"]
    arrival = (MatchedArrival if record["asset"] else Arrival)(
        sequence,
        sys.intern(record["operand"]),
        at,
        record["id"],
        at if record["time"] == at else record["time"],
        texts.setdefault(record["partition_key"], record["partition_key"]) or None,
        record["source"] or None,
        NO_EXTRA if record["extra"] == NO_EXTRA else record["extra"],
        at if record["last_at"] == at else record["last_at"],
        record["count"],
        record["anchor"],
        tuple(record["members"]),
        True,
    )
    if type(arrival) is MatchedArrival:
        arrival.asset = record["asset"]
    return arrival


def shared_from(sequence: int, record: SharedArrivalRecord, texts: dict[str, str]) -> SharedArrival:
    first = arrival_from(sequence, keys.ARRIVAL.decode(record["arrival"]), 0, texts)
    shared = SharedArrival(sequence, first.members, stored=True)
    body = (first.operand, first.at, first.id, first.time, first.partition_key, first.source, first.extra, first.at, 1)
    for key, step, anchor in zip(record["partition_keys"], record["steps"], record["anchors"], strict=True):
        arrival = type(first)(sequence + step, *body, anchor, first.members, False, shared)
        if type(arrival) is MatchedArrival:
            arrival.asset = first.asset
        shared.arrivals[arrival] = texts.setdefault(key, key)
    return shared


def own_record(value: bytes, key: str) -> bytes:
    """The record of an arrival in this partition, from that or from one that it shares."""
    if not keys.SHARED.codec.wrote(value):
        return value
    record = keys.SHARED.decode(value)
    anchor = record["anchors"][record["partition_keys"].index(key)]
    return keys.ARRIVAL.codec.encode({**keys.ARRIVAL.decode(record["arrival"]), "anchor": anchor})
