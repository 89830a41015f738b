"""Who holds a pool's slots, and who waits for one. Triggers are shown under their present names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from streamer import limits
from streamer.engine.explanation import PoolHolder, PoolReport
from streamer.messages import keys
from streamer.messages.stored import SlotRecord
from streamer.query.view import View
from streamer.times import iso


def pool_report(view: View, name: str) -> PoolReport:
    """The view has the partitions of the triggers that `crowding` names."""
    slots, applied = view.slots(name), view.catalogue.pools.get(name)
    names = {ticket: view.catalogue.name_of(slot["trigger"]) for ticket, slot in slots.items()}
    holders: dict[str, PoolHolder] = {
        ticket: {"trigger": names[ticket], "run_id": None, "partition_key": None, "since": None}
        for ticket, slot in slots.items()
        if slot["granted"]
    }
    for trigger in {holder["trigger"] for holder in holders.values()}:
        for key, value in view.stored[trigger].own.items():
            if key.startswith(f"{keys.ACTIVE}/") and (run := keys.ACTIVE.decode(value, key))["ticket"] in holders:
                holders[run["ticket"] or ""] = {
                    "trigger": trigger,
                    "run_id": key.split("/", 2)[2],
                    "partition_key": run["partition_key"],
                    "since": iso(run["fired_at"]),
                }
    queued = {trigger: _queued(view, trigger, tickets) for trigger, tickets in _tickets(view, slots.values()).items()}
    return {"name": name, "slots": applied["slots"] if applied else 0, "holders": [*holders.values()], "queued": queued}


def crowding(view: View, triggers: Iterable[str]) -> set[str]:
    """Those in these triggers' pools that may have more runs ready than a pool's queue takes from one trigger."""
    pools = filter(None, {view.catalogue.trigger(name)["pool"] for name in triggers})
    tickets = _tickets(view, (slot for pool in pools for slot in view.slots(pool).values()))
    return {name for name in tickets if name in view.catalogue.triggers and _is_at_limit(view, name)}


def _tickets(view: View, slots: Iterable[SlotRecord]) -> dict[str, list[SlotRecord]]:
    """Those that wait, by trigger."""
    tickets = defaultdict(list)
    for slot in slots:
        if not slot["granted"]:
            tickets[view.catalogue.name_of(slot["trigger"])].append(slot)
    return tickets


def _is_at_limit(view: View, name: str) -> bool:
    return sum(key.startswith(f"{keys.TICKET}/") for key in view.stored[name].own) >= limits.POOL_REQUESTS


def _queued(view: View, name: str, tickets: list[SlotRecord]) -> int:
    """A trigger has only so many tickets for its live runs, and one for all its reruns and backfills."""
    if name not in view.catalogue.triggers or (status := view.status(name)) is None:
        return len(tickets)
    stored, live = view.stored[name], sum(not each["rank"] for each in tickets)
    if _is_at_limit(view, name):
        by_hand = sum(key.startswith(f"{keys.FIRE}/") for key in stored.own)
        live = by_hand - (-stored.count_ready() // (view.catalogue.plan(name).max_partitions or 1))
    reruns = sum(key.startswith(f"{keys.RERUN}/") for key in stored.own)
    backfilled = sum(max(0, each["total"] - max(each["done"], each["fired"])) for each in status["backfills"])
    return max(len(tickets), live + reruns + backfilled)
