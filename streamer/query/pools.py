"""Who holds a pool's slots, and who waits for one. Triggers are shown under their present names."""

from __future__ import annotations

from collections import Counter

from streamer.engine.explanation import PoolHolder, PoolReport
from streamer.messages import keys
from streamer.query.view import View
from streamer.times import iso


def pool_report(view: View, name: str) -> PoolReport:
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
    queued = Counter(names[ticket] for ticket, slot in slots.items() if not slot["granted"])
    return {"name": name, "slots": applied["slots"] if applied else 0, "holders": [*holders.values()], "queued": queued}
