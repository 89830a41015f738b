"""`explain --upstream`: the partitions that a trigger waits for, over any number of hops, and the root causes."""

from __future__ import annotations

from collections import defaultdict

from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer.query.root_causes import RootCause, UpstreamStep
from streamer.query.runners import Runners
from streamer.query.triggers import check_partition, partition_meant
from streamer.query.upstream_trace import MOST_STEPS, Trace
from streamer.query.view import View
from streamer.times import Time, iso_or_none


class Upstream(TypedDict):
    """The nearest steps come first, and the gravest causes."""

    trigger: str
    partition_key: str | None
    steps: list[UpstreamStep]
    causes: list[RootCause]
    notes: list[str]
    as_of: Time | None


def explain_upstream(
    view: View, runners: Runners, name: str, partition_key: str | None = None, limit: int = 10
) -> Upstream:
    """The view has the partitions of the trigger and of all upstream of it, and of those that crowd their pools.

    Without a key, it starts from `limit` partitions: the failed and the late first, then those that waited longest.
    """
    plan, notes, known = view.catalogue.plan(name), list[str](), view.stored[name].readiness
    check_partition(plan, partition_key)
    if partition_key and partition_key not in known:
        partition_key, notes = partition_meant(plan, partition_key, known.keys())
    trace = Trace(view, runners)
    trace.follow(name, [partition_key] if partition_key else trace.telling_keys(name, limit))
    if trace.is_cut:
        notes.append(f"Only the nearest {MOST_STEPS:,} partitions were followed. Explain one of them to go further.")
    return {
        "trigger": name,
        "partition_key": partition_key,
        "steps": trace.steps,
        "causes": trace.causes.gravest_first(),
        "notes": [*notes, *filter(None, [view.warning(view.as_of())])],
        "as_of": iso_or_none(view.as_of()),
    }


def children_of(upstream: Upstream) -> dict[int | None, list[int]]:
    """The positions of each step's children, with the roots under None.

    Those that lead to the gravest causes come first, so that what a drawing leaves out matters least.
    """
    steps, causes = upstream["steps"], upstream["causes"]
    gravity = [len(causes)] * len(steps)
    for rank, cause in enumerate(causes):
        for step in cause["steps"]:
            gravity[step] = min(gravity[step], rank)
    for at in reversed(range(len(steps))):
        if (parent := steps[at]["parent"]) is not None:
            gravity[parent] = min(gravity[parent], gravity[at])
    children = defaultdict(list)
    for at in sorted(range(len(steps)), key=gravity.__getitem__):
        children[steps[at]["parent"]].append(at)
    return children
