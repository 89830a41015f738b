"""Which partitions have failed, are late or have a run that nobody has taken, without decoding all the others.

None of them is ever packed, so the settled partitions are not looked at.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from streamer.engine.backfills import next_key, stopped_by
from streamer.engine.partition_records import partition_from
from streamer.engine.state import PastRuns
from streamer.engine.sweeps import awaits_sweep
from streamer.engine.trigger import TriggerState
from streamer.messages import keys
from streamer.messages.statuses import FAILURES, PENDING, SUCCEEDED
from streamer.query.view import View


def _as_stored(word: str) -> bytes:
    """Avro writes a short text after twice its length. A record that lacks these bytes has another status."""
    return bytes([2 * len(word)]) + word.encode()


_SUCCEEDED = _as_stored(SUCCEEDED)


def with_partitions(view: View, name: str, partition_keys: Iterable[str]) -> TriggerState:
    """The trigger with these partitions, but for those that may not fit a new definition yet."""
    if (status := view.status(name)) and status["sweep"]:
        bare = view.trigger_state(name)
        partition_keys = [key for key in partition_keys if not awaits_sweep(bare, key)]
    return view.trigger_state(name, partition_keys)


def _past_runs(key: str, value: bytes, **wanted: object) -> PastRuns | None:
    """None unless they have the wanted fields. Only then is the partition built, which is slow for a wide one."""
    record = keys.READINESS.decode(value)
    if record["history"] and wanted.items() <= record["history"].items():
        return partition_from(key, record).history
    return None


def with_status(view: View, name: str, statuses: Iterable[str]) -> Iterator[tuple[str, PastRuns]]:
    """The key and history of each partition whose latest run has one of these."""
    for status in statuses:
        mark = _as_stored(status)
        for key, value in view.stored[name].readiness.live.items():
            if mark in value and (history := _past_runs(key, value, status=status)):
                yield key, history


def failing(view: View, name: str) -> Iterator[tuple[str, PastRuns]]:
    status = view.status(name)
    return with_status(view, name, FAILURES if status and status["failing"] else ())


def pending(view: View, name: str) -> Iterator[tuple[str, PastRuns]]:
    status = view.status(name)
    return with_status(view, name, [PENDING] if status and status["pending"] else ())


def late(view: View, name: str) -> Iterator[tuple[str, PastRuns]]:
    left = status["late"] if (status := view.status(name)) else 0
    for key in unsettled(view, name) if left else ():
        if history := _past_runs(key, view.stored[name].readiness[key], late=True):
            yield key, history
            if not (left := left - 1):
                return


def unsettled(view: View, name: str) -> Iterator[str]:
    """Those that are not packed, and whose latest run, if any, has not succeeded."""
    return (key for key, value in view.stored[name].readiness.live.items() if _SUCCEEDED not in value)


def backfill_keys(view: View, name: str) -> list[str]:
    """In a chain, the partitions that its backfills have got to. Only those tell whether one has stopped."""
    status, found = view.status(name), list[str]()
    if status and status["backfills"] and view.catalogue.plan(name).builds_on:
        trigger = view.trigger_state(name)
        while (key := next_key(trigger)) and key not in found and not awaits_sweep(trigger, key):
            found.append(key)
            trigger = view.trigger_state(name, found)
    return found


def backfill_stoppers(view: View, name: str) -> dict[str, str]:
    """For each backfill that has stopped, by its id, the run that did not succeed."""
    if not (partition_keys := backfill_keys(view, name)):
        return {}
    trigger = view.trigger_state(name, partition_keys)
    return {each["id"]: doubt["run_id"] for each in trigger.backfills if (doubt := stopped_by(trigger, each))}
