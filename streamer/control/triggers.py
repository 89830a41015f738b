"""Changes to one trigger: pausing, resuming, firing, clearing, and marking its work as done."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date

from streamer.control import consequences
from streamer.control.answers import Repair, repair
from streamer.control.requests import ChangeRequest, distinct, named
from streamer.engine.selecting import read_time, select_keys
from streamer.errors import InputError
from streamer.kafka.applied import read_catalogue
from streamer.query.triggers import check_partition, partition_rows
from streamer.query.view import View
from streamer.wording import counted


def pause(request: ChangeRequest, trigger: str) -> Repair:
    read_catalogue(request.connection).trigger(trigger)
    request.add(request.command("pause", trigger), f"Would pause {trigger}.")
    return repair(request.send())


def resume(request: ChangeRequest, trigger: str, drop: bool) -> Repair:
    with View(request.connection) as view:
        view.catalogue.trigger(trigger)
    waiting = counted(status["waiting"] if (status := view.status(trigger)) else 0, "waiting partition")
    effect = f"discard its {waiting}" if drop else f"fire what is ready of its {waiting}"
    request.add(request.command("resume", trigger, drop=drop), f"Would resume {trigger}, and {effect}.")
    return repair(request.send())


def fire(request: ChangeRequest, trigger: str, keys: Sequence[str], logical_date: date | str | None) -> Repair:
    plan = read_catalogue(request.connection).plan(trigger)
    when = None if logical_date is None else read_time(plan, logical_date, "--logical-date")
    for key in distinct(keys, "the partition key") or [""]:
        command = request.command("fire", trigger, partition_key=key or None, logical_date=when)
        request.add(command, f"Would fire {named(trigger, key)}.")
    return repair(request.send(), warnings=consequences.key_warnings(plan, keys))


def mark_done(request: ChangeRequest, trigger: str, keys: Sequence[str], skipped: bool) -> Repair:
    plan, keys = read_catalogue(request.connection).plan(trigger), distinct(keys, "the partition key")
    if keys:
        check_partition(plan, keys[0])
        keys = select_keys(plan, keys)["partition_keys"]  # A chain's go oldest first.
    elif plan.partitioned:
        raise InputError(f"{trigger} is partitioned, so say which partition to mark, with --partition.")
    effect = f", and {'skip' if skipped else 'publish'} {', '.join(plan.outlets)}" if plan.outlets else ""
    for key in keys or [""]:
        command = request.command("done", trigger, partition_key=key or None, skipped=skipped)
        request.add(command, f"Would mark {named(trigger, key)} as {'skipped' if skipped else 'done'}{effect}.")
    return repair(request.send(), warnings=consequences.key_warnings(plan, keys))


def clear(request: ChangeRequest, trigger: str, key: str | None) -> Repair:
    check_partition(read_catalogue(request.connection).plan(trigger), key)
    request.add(request.command("clear", trigger, partition_key=key), f"Would clear {named(trigger, key)}.")
    if not request.dry_run:
        return repair(request.send())
    with View(request.connection, partitions_of=[trigger]) as view:
        known, status = view.stored[trigger].readiness, view.status(trigger)
    warnings = [view.warning(view.as_of(trigger))]
    if key is None and status and status["backfills"]:
        warnings.append(f"Clearing would also cancel the backfills that {trigger} has queued.")
    chosen = sorted(known) if key is None else [key] if key in known else []
    return repair(request.send(), partition_rows(view, trigger, chosen), warnings)
