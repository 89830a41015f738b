"""Refusing triggers that would start one another without end."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from streamer.errors import DefinitionError

_SHOWN_STEPS = 20

_Step = tuple[str, ...]


class CycleError(DefinitionError):
    def __init__(self, message: str, trigger: str) -> None:
        super().__init__(message)
        self.trigger = trigger


class Links(NamedTuple):
    """The assets of one trigger."""

    awaited: Collection[str]
    made: Collection[str]
    earlier: Collection[str] = ()
    """Those that it both makes and awaits, but only for earlier periods. That alone is no cycle."""


def check_cycles(links: Mapping[str, Links], patterns_of: Callable[[str], Iterable[str]] = lambda asset: ()) -> None:
    """`patterns_of` gives the assets whose `match` fits an asset."""
    # Assets are nodes too: joining triggers directly would take producers times consumers edges.
    graph: graphlib.TopologicalSorter[_Step] = graphlib.TopologicalSorter()
    producers: dict[str, list[str]] = {}
    for name, (awaited, made, earlier) in links.items():
        for asset in made:
            graph.add(("asset", asset), ("trigger", name))
            producers.setdefault(asset, []).append(name)
        if made:
            graph.add(("trigger", name), *(("asset", each, *([name] * (each in earlier))) for each in awaited))
    for name, each in links.items():
        for asset in each.earlier:
            graph.add(("asset", asset, name), *(("trigger", other) for other in producers[asset] if other != name))
    for asset in producers:
        for pattern in patterns_of(asset):
            graph.add(("asset", pattern), ("asset", asset))
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        ring: list[_Step] = error.args[1][:-1]
        first = next(place for place, step in enumerate(ring) if step[0] == "trigger")
        steps = [" ".join(step[:2]) for step in (*ring[first:], *ring[: first + 1])]
        if len(steps) > _SHOWN_STEPS + 1:
            steps[_SHOWN_STEPS:-1] = ["..."]
        hint = ", or wait only for earlier periods, as with `offsets: -1`" if len(ring) == 2 else ""
        # Such a trigger waits for all that any of its assets needs, so the assets themselves may form no cycle.
        if coarse := next((step[1] for step in ring if step[0] == "trigger" and len(links[step[1]].made) > 1), None):
            split = f"split a trigger that makes several assets, such as {coarse} (import dbt with `--by model`), or "
        else:
            split = ""
        raise CycleError(
            f"outlets form a cycle, so runs would start one another without end: {' -> '.join(steps)}; "
            f"{split}remove one of these outlets or operands{hint}",
            ring[first][1],
        ) from None
