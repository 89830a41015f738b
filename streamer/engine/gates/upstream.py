"""`wait_for_upstream`: no run while a partition that leads to it is at work, for `run_timeout` at the most."""

from __future__ import annotations

from collections.abc import Collection
from itertools import islice

from streamer.definitions.plan import Plan
from streamer.engine.readiness import first_in_queue
from streamer.engine.state import Partition
from streamer.engine.trigger import Held, TriggerState
from streamer.times import format_duration

_NAMED = 3


def _held(trigger: TriggerState, partition: Partition, blockers: Collection[str]) -> Held | None:
    if (until := partition.ready_at + trigger.plan.run_timeout) <= trigger.context.now:
        return None
    return Held("upstream", until, lambda: _at_work(blockers) if blockers else "asking what upstream is doing")


def _at_work(blockers: Collection[str]) -> str:
    places = (each.partition("/") for each in islice(blockers, _NAMED))
    names = ", ".join(f"{name} [{key}]" if key else name for name, _, key in places)
    return f"upstream is still at work: {names}" + (f" and {len(blockers) - _NAMED:,} more" * (len(blockers) > _NAMED))


def warn_if_given_up(trigger: TriggerState, partition: Partition) -> None:
    """For a partition that is about to fire."""
    if partition.ready_at + trigger.plan.run_timeout > trigger.context.now:
        return
    links = trigger.links
    blockers = {**links.blockers.get(partition.key, {}), **links.blockers.get(None, {})}
    if blockers or partition.ready_order > links.probed:
        why = _at_work(blockers) if blockers else "upstream has not said what it is doing"
        limit = format_duration(trigger.plan.run_timeout)
        trigger.notify("overdue", partition.key, f"It has waited for {limit}, its run_timeout, and runs though {why}")


class UpstreamPartitions:
    per_partition = True

    def applies(self, plan: Plan) -> bool:
        return plan.wait_for_upstream

    def hold(self, trigger: TriggerState, partition: Partition) -> Held | None:
        blockers = trigger.links.blockers.get(partition.key)
        return _held(trigger, partition, blockers) if blockers and partition.ready_order else None


class UpstreamAsWhole:
    """For work that leads to every partition, and until each shard upstream has answered a probe."""

    per_partition = False

    def applies(self, plan: Plan) -> bool:
        return plan.wait_for_upstream

    def hold(self, trigger: TriggerState, partition: Partition) -> Held | None:
        first, blockers = first_in_queue(trigger), trigger.links.blockers.get(None, ())
        return (
            _held(trigger, first, blockers)
            if first and (blockers or first.ready_order > trigger.links.probed)
            else None
        )
