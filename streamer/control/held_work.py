"""What a trigger holds back besides its partitions, in words: reruns, backfills, and ticks that are overdue."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from streamer import times
from streamer.control.rehearsal import earlier_commands, rehearse
from streamer.engine.inputs.ticks import overdue_tick, ticks_wait
from streamer.engine.trigger import TriggerState
from streamer.kafka.connection import Connection
from streamer.messages import keys
from streamer.query.backfills import selection_in_words
from streamer.query.view import View
from streamer.wording import counted, named

_LISTED = 20
_COUNTED_TICKS = 10_000


def held_work(connection: Connection, view: View, name: str, *, is_lost: bool) -> Iterator[str]:
    """A warning for each kind, which says that it will fire or else that it `is_lost`."""
    trigger = rehearse(view.trigger_state(name), earlier_commands(connection, view, [name])[name])
    backfills = [
        f"{selection_in_words(trigger.plan, each)} ({each['total'] - each['done']:,} to go{_by(each['by'], ', ')})"
        for each in trigger.backfills
    ]
    runs = [f"a rerun of {id}{_by(each['by'], ' ')}" for id, each in trigger.shelf(keys.RERUN).items()]
    if is_lost:  # A pause does not hold these.
        fired = trigger.shelf(keys.FIRE).values()
        runs += [f"{named(name, each['partition_key'])}{_by(each['by'], ' ')}" for each in fired]
    verb = "cancel" if is_lost else "go on with"
    if backfills:
        yield f"This will also {verb} the backfills that {name} has queued: {_listed(backfills)}."
    if runs:
        how_many = counted(len(runs), "queued run")
        yield f"This will also {verb} {how_many} of {name} that somebody had asked for: {_listed(runs)}."
    if ticks := _overdue_ticks(trigger, is_lost):
        yield ticks


def _overdue_ticks(trigger: TriggerState, is_lost: bool) -> str | None:
    now, schedule = times.now(), trigger.plan.schedule
    trigger.context.now = now  # The stored clock stands still while no worker runs.
    if schedule is None or (first := overdue_tick(trigger)) is None or not ticks_wait(trigger):
        return None
    count, tick = 1, schedule.tick_after(first)
    while tick is not None and tick <= now and count <= _COUNTED_TICKS:
        count, tick = count + 1, schedule.tick_after(tick)
    latest = times.iso(schedule.latest_tick(now) or first)
    how_many = f"over {_COUNTED_TICKS:,} overdue ticks" if count > _COUNTED_TICKS else counted(count, "overdue tick")
    which = f"{how_many} of {trigger.name}, {f'{times.iso(first)} to ' if count > 1 else ''}{latest}"
    if is_lost:
        return f"This will also discard {which}."
    if schedule.catchup or count == 1:
        return f"This will also fire {which}."
    return f"Of {which}, only the last can fire, as the schedule has no `catchup`."


def _by(asker: str | None, separator: str) -> str:
    return f"{separator}by {asker}" if asker else ""


def _listed(items: Sequence[str]) -> str:
    return "; ".join(items[:_LISTED]) + (f"; and {len(items) - _LISTED:,} more" if items[_LISTED:] else "")
