"""Refusing triggers that would start one another without end."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from streamer.errors import DefinitionError

_SHOWN_STEPS = 20


class CycleError(DefinitionError):
    def __init__(self, message: str, trigger: str) -> None:
        super().__init__(message)
        self.trigger = trigger


class _Node(NamedTuple):
    kind: str
    name: str


def check_cycles(edges: Mapping[str, tuple[Collection[str], Collection[str]]]) -> None:
    """`edges` gives, for each trigger, the assets that it waits for and its outlets."""
    # Assets are nodes too: joining triggers directly would take producers times consumers edges.
    successors: defaultdict[_Node, list[_Node]] = defaultdict(list)
    for name, (awaited, outlets) in edges.items():
        if outlets:
            trigger = _Node("trigger", name)
            successors[trigger] = [_Node("asset", outlet) for outlet in outlets]
            for asset in awaited:
                successors[_Node("asset", asset)].append(trigger)

    finished: set[_Node] = set()
    for root in list(successors):
        path: dict[_Node, Iterator[_Node]] = {} if root in finished else {root: iter(successors[root])}
        trail = list(path)
        while trail:
            node = next(path[trail[-1]], None)
            if node is None:
                del path[trail[-1]]
                finished.add(trail.pop())
            elif node in path:
                raise _cycle_error(trail[trail.index(node) :])
            elif node not in finished:
                path[node] = iter(successors[node])
                trail.append(node)


def _cycle_error(cycle: list[_Node]) -> CycleError:
    if cycle[0].kind == "asset":
        cycle = [*cycle[1:], cycle[0]]
    steps = [f"{node.kind} {node.name}" for node in (*cycle, cycle[0])]
    if len(steps) > _SHOWN_STEPS + 1:
        steps[_SHOWN_STEPS:-1] = ["..."]
    return CycleError(
        f"outlets form a cycle, so runs would start one another without end: {' -> '.join(steps)}; "
        "remove one of these outlets or operands",
        cycle[0].name,
    )
