"""Planning changes to one trigger: pausing, resuming, firing, clearing, and marking its work as done."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date

from streamer.control import consequences
from streamer.control.held_work import held_work
from streamer.control.plans import ChangePlan, step_of
from streamer.control.rehearsal import expect_refusals
from streamer.control.requests import ChangeRequest, distinct
from streamer.engine.selecting import read_time, select_keys
from streamer.errors import InputError
from streamer.kafka.applied import read_catalogue
from streamer.query.triggers import PartitionSummary, check_partition, partition_summaries
from streamer.query.view import View
from streamer.wording import counted, named


def plan_pause(request: ChangeRequest, trigger: str) -> ChangePlan:
    read_catalogue(request.connection).trigger(trigger)
    return ChangePlan(request, [step_of(request.command("pause", trigger), f"Would pause {trigger}.")])


def plan_resume(request: ChangeRequest, trigger: str, drop: bool) -> ChangePlan:
    with View(request.connection) as view:
        view.catalogue.trigger(trigger)
    waiting = counted(status["waiting"] if (status := view.status(trigger)) else 0, "waiting partition")
    effect = f"discard its {waiting}" if drop else f"fire what is ready of its {waiting}"
    step = step_of(request.command("resume", trigger, drop=drop), f"Would resume {trigger}, and {effect}.")
    warnings = list(held_work(request.connection, view, trigger, is_lost=drop))
    return ChangePlan(request, [step], warnings, staleness=[view.warning(view.as_of(trigger))])


def plan_fire(request: ChangeRequest, trigger: str, keys: Sequence[str], logical_date: date | str | None) -> ChangePlan:
    plan = read_catalogue(request.connection).plan(trigger)
    when = None if logical_date is None else read_time(plan, logical_date, "--logical-date")
    steps = []
    for key in distinct(keys, "the partition key") or [""]:
        command = request.command("fire", trigger, partition_key=key or None, logical_date=when)
        steps.append(step_of(command, f"Would fire {named(trigger, key)}."))
    return ChangePlan(request, steps, consequences.key_warnings(plan, keys))


def plan_mark_done(request: ChangeRequest, trigger: str, keys: Sequence[str], skipped: bool) -> ChangePlan:
    plan, keys = read_catalogue(request.connection).plan(trigger), distinct(keys, "the partition key")
    if keys:
        check_partition(plan, keys[0])
        keys = select_keys(plan, keys)["partition_keys"]  # This puts a chain's oldest partition first.
    elif plan.partitioned:
        raise InputError(f"{trigger} is partitioned, so say which partition to mark, with --partition.")
    effect = "skipped" if skipped else "done"
    if plan.outlets:
        effect += f", and {'skip' if skipped else 'publish'} {', '.join(plan.outlets)}"
    steps = []
    for key in keys or [""]:
        command = request.command("done", trigger, partition_key=key or None, skipped=skipped)
        steps.append(step_of(command, f"Would mark {named(trigger, key)} as {effect}."))
    return ChangePlan(request, steps, consequences.key_warnings(plan, keys))


def plan_clear(request: ChangeRequest, trigger: str, key: str | None) -> ChangePlan:
    with View(request.connection, partitions_of=[trigger]) as view:
        check_partition(view.catalogue.plan(trigger), key)
    step = step_of(request.command("clear", trigger, partition_key=key), f"Would clear {named(trigger, key)}.")
    warnings = list(held_work(request.connection, view, trigger, is_lost=True)) if key is None else []
    if key is not None:
        expect_refusals(view, [step], {trigger: [key]})

    def partitions() -> list[PartitionSummary]:
        return partition_summaries(view, trigger, sorted(view.stored[trigger].readiness) if key is None else [key])

    return ChangePlan(request, [step], warnings, partitions=partitions, staleness=[view.warning(view.as_of(trigger))])
