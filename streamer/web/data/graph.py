"""Which assets each trigger waits for and updates."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterator
from functools import cache
from itertools import chain
from typing import Annotated, NamedTuple

from pydantic import Field
from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer.engine.catalogue import Catalogue
from streamer.query.health import HEALTHS, Health
from streamer.times import Time

MOST_NODES = 60
_MOST_STEPS = 4
_MOST_NEIGHBOURS = 12  # Each side has this limit, so that one busy asset does not fill the picture.


class Vertex(NamedTuple):
    kind: str
    name: str


class NodeName(TypedDict):
    kind: Annotated[str, Field(description="asset or trigger.")]
    name: str


class Node(NodeName):
    state: str | None
    health: Annotated[str | None, Field(description="A trigger's worst, or an asset's.")]
    at: Annotated[Time | None, Field(description="An asset's last update, or a trigger's last run.")]
    hidden_neighbours: int


class Edge(TypedDict):
    source: Annotated[int, Field(description="A position in `nodes`, as are `target` and the graph's `focus`.")]
    target: int


class Neighbours(TypedDict):
    """Which of the focus's neighbours are among the nodes. `total` is that of the side that has more."""

    total: int
    offset: int
    limit: int


class Graph(TypedDict):
    nodes: list[Node]
    edges: list[Edge]
    focus: int | None
    total: Annotated[int, Field(description="How many nodes the whole graph has.")]
    neighbours: Neighbours


class DependencyGraph:
    def __init__(self, catalogue: Catalogue) -> None:
        self._nodes = [Vertex("asset", name) for name in catalogue.assets]
        self._before: defaultdict[Vertex, list[Vertex]] = defaultdict(list)
        self._after: defaultdict[Vertex, list[Vertex]] = defaultdict(list)
        for name, trigger in sorted(catalogue.triggers.items()):
            self._nodes.append(node := Vertex("trigger", name))
            updated = [*catalogue.made_by(trigger), *catalogue.failure_outlets_of(trigger)]
            inputs, outlets = (
                sorted({Vertex("asset", each) for each in side})
                for side in (catalogue.sources(trigger).values(), updated)
            )
            for source, target in [*((each, node) for each in inputs), *((node, each) for each in outlets)]:
                self._after[source].append(target)
                self._before[target].append(source)
        for name in catalogue.assets:
            for pattern in catalogue.patterns_of(name):
                self._after[Vertex("asset", name)].append(Vertex("asset", pattern))
                self._before[Vertex("asset", pattern)].append(Vertex("asset", name))

    @property
    def is_large(self) -> bool:
        return len(self._nodes) > MOST_NODES

    def around(
        self, focus: Vertex | None, health_of: Callable[[str], Health] = lambda trigger: "idle", offset: int = 0
    ) -> Graph:
        """A node's neighbourhood, or with None the whole. The nodes' state, health and time are left empty.

        The neighbours in the worst health come first, and `offset` passes over so many on each side of the focus.
        """
        shown = self._nodes if focus is None else self._neighbourhood(focus, health_of, offset)
        widest = 0 if focus is None else max(map(len, self._sides(focus)))
        positions = {node: position for position, node in enumerate(shown)}
        return {
            "nodes": [self._node(node, positions) for node in shown],
            "edges": [
                {"source": positions[node], "target": positions[target]}
                for node in shown
                for target in self._after.get(node, ())
                if target in positions
            ],
            "focus": None if focus is None else positions[focus],
            "total": len(self._nodes),
            "neighbours": {"total": widest, "offset": _start(offset, widest), "limit": _MOST_NEIGHBOURS},
        }

    def _node(self, node: Vertex, shown: Container[Vertex]) -> Node:
        hidden = sum(each not in shown for each in self._neighbours(node))
        return Node(kind=node.kind, name=node.name, state=None, health=None, at=None, hidden_neighbours=hidden)

    def _sides(self, node: Vertex) -> tuple[list[Vertex], list[Vertex]]:
        return self._before.get(node, []), self._after.get(node, [])

    def _neighbours(self, node: Vertex) -> Iterator[Vertex]:
        return chain(*self._sides(node))

    def _neighbourhood(self, focus: Vertex, health_of: Callable[[str], Health], offset: int) -> list[Vertex]:
        @cache
        def rank(node: Vertex) -> int:
            """An asset is as well as the worst of the triggers that make it."""
            if node.kind == "trigger":
                return HEALTHS.index(health_of(node.name))
            makers = (each for each in self._before.get(node, ()) if each.kind == "trigger")
            return min(map(rank, makers), default=len(HEALTHS))

        steps, queue = {focus: 0}, deque([focus])
        while queue and len(steps) < MOST_NODES and steps[node := queue.popleft()] < _MOST_STEPS:
            for side in self._sides(node):
                start = _start(offset, len(side)) if node == focus else 0
                for neighbour in sorted(side, key=rank)[start : start + _MOST_NEIGHBOURS]:
                    if neighbour not in steps and len(steps) < MOST_NODES:
                        steps[neighbour] = steps[node] + 1
                        queue.append(neighbour)
        return list(steps)


def _start(offset: int, size: int) -> int:
    """A side that has run out goes on showing its last page."""
    return offset if offset < size else max(0, size - 1) // _MOST_NEIGHBOURS * _MOST_NEIGHBOURS
