"""Refusing settings that are each valid, but cannot work together."""

from __future__ import annotations

from collections.abc import Iterator

from streamer import limits
from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.plan import Operand, Plan
from streamer.definitions.problems import Invalid, Problems
from streamer.times import format_duration

_CANNOT_GO_WITH = {
    ("latest", "offsets"): "`latest` data has no periods",
    ("latest", "key_from"): "`latest` data has no partitions",
    ("latest", "count"): "only the newest event is kept",
    ("latest", "first_partition"): "`latest` data has no periods",
    ("count", "first_partition"): "each period needs one event",
    ("count", "offsets"): "each period needs one event",
}


def check_feasible(plan: Plan) -> None:
    with Problems() as problems:
        for rule in (_sizes, _ticks, _operands, _own_outlets, _batches, _former_name):
            for problem in rule(plan):
                problems.add(problem)


def _sizes(plan: Plan) -> Iterator[Invalid]:
    members = sum(map(_member_limit, plan.operands.values()))
    if members > limits.TRIGGER_MEMBERS:
        yield Invalid(
            f"its rollups wait for up to {members:,} members together; the limit is {limits.TRIGGER_MEMBERS:,}, "
            "so roll up in two triggers joined by an outlet"
        )
    members = sum(_member_limit(each) for each in plan.operands.values() if each.changed)
    if members > limits.ROLLUP_MEMBERS:
        yield Invalid(
            f"`changed` would remember a value for up to {members:,} members; the limit is {limits.ROLLUP_MEMBERS:,}"
        )
    for name, each in plan.operands.items():
        if each.mapper and each.offsets and (keys := each.mapper.key_limit * len(each.offsets)) > limits.OFFSET_KEYS:
            message = f"one event would count for {keys:,} partitions; the limit is {limits.OFFSET_KEYS:,}"
            yield Invalid(f"{message}, so use fewer offsets or segments", "inputs", name, "offsets")


def _member_limit(operand: Operand) -> int:
    members = operand.mapper.member_limit if operand.mapper else 0
    return max(members, 1) * len(operand.offsets) if operand.offsets else members


def _ticks(plan: Plan) -> Iterator[Invalid]:
    if plan.schedule is None or plan.partitioned or plan.condition.holds({SCHEDULE}):
        return
    # Such a trigger has one tick waiting for data, and the next tick replaces it.
    if plan.schedule.catchup:
        yield Invalid(
            "catchup cannot work when a tick waits for data, because each overdue tick would replace the one "
            "before; use a cron_partition schedule, whose ticks wait side by side",
            *("schedule", "catchup"),
        )
    if plan.deadline and plan.deadline.after and not plan.schedule.has_gap_of_at_least(plan.deadline.after):
        yield Invalid(
            f"the deadline of {format_duration(plan.deadline.after)} is longer than every gap between ticks, so the "
            "next tick would always replace the waiting one first; shorten it, or use a cron_partition schedule",
            "deadline",
        )


def _operands(plan: Plan) -> Iterator[Invalid]:
    for name, operand in plan.operands.items():
        for (first, second), why in _CANNOT_GO_WITH.items():
            if getattr(operand, first) and getattr(operand, second):
                yield Invalid(f"`{first}` cannot go with `{second}`: {why}; keep one", "inputs", name, second)
        if operand.count and operand.mapper and operand.mapper.is_rollup:
            yield Invalid("a rollup counts its members, not events; use its `min_count`", "inputs", name, "count")
        if operand.key_from and not plan.partitioned:
            message = "key_from needs a partitioned trigger; add `partition_by: identity`"
            yield Invalid(message, "inputs", name, "key_from")
    latest = {name for name, operand in plan.operands.items() if operand.latest}
    if latest and plan.condition.holds(latest):
        yield Invalid(
            "`latest` operands satisfy this condition alone, and they start no run; join them with & to an asset or "
            "a schedule that does, or use `on_repeat: refire` instead",
            "when",
        )


def _own_outlets(plan: Plan) -> Iterator[Invalid]:
    if not (own := plan.builds_on):
        return
    if plan.first_partition is None:
        yield Invalid(
            f"it waits for its own earlier {own[0]}, so no partition could be the first to fire; add `first_partition`",
            *("inputs", own[0]),
        )
    if plan.condition.holds({*own, *(name for name, operand in plan.operands.items() if operand.latest)}):
        yield Invalid(
            f"its own {own[0]} satisfies the condition alone, or with only `latest` operands, so each run would "
            "start the next for ever; join it with & to another asset, or to a schedule",
            "when",
        )
    if plan.max_partitions:
        message = "max_partitions cannot work when each partition builds on an earlier one; remove it"
        yield Invalid(message, "max_partitions")


def _former_name(plan: Plan) -> Iterator[Invalid]:
    if plan.formerly == plan.name:
        yield Invalid("`formerly` is its own name; to move it to another project, apply both together", "formerly")


def _batches(plan: Plan) -> Iterator[Invalid]:
    if plan.max_partitions and not plan.partitioned:
        yield Invalid("max_partitions is for partitioned triggers; add `partition_by`, or remove it", "max_partitions")
    if not plan.max_events:
        return
    if plan.manual or not all(name != SCHEDULE and plan.condition.holds({name}) for name in plan.operands):
        yield Invalid(
            "max_events is only for one asset, or an OR of assets: a run of this condition needs all that meets it",
            "max_events",
        )
    elif any(each.offsets or (each.mapper and each.mapper.is_rollup) for each in plan.operands.values()):
        yield Invalid("max_events cannot go with a rollup or offsets, whose run needs every member", "max_events")
    elif plan.on_repeat == "ignore" or plan.max_partitions:
        other = "max_partitions" if plan.max_partitions else "on_repeat: ignore"
        yield Invalid(f"max_events splits a partition over several runs, so it cannot go with `{other}`", "max_events")
