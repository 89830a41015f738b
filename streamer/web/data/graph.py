"""Which assets each trigger waits for and updates."""

from __future__ import annotations

from collections import defaultdict, deque
from itertools import chain, islice
from typing import NamedTuple

from streamer.engine.catalogue import Catalogue
from streamer.messages.records import Row

MOST_NODES = 60
_MOST_STEPS = 4
_MOST_NEIGHBOURS = 12  # Each side has this limit, so that one busy asset does not fill the picture.


class Vertex(NamedTuple):
    kind: str
    name: str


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

    def around(self, focus: Vertex | None) -> Row:
        """A node's neighbourhood, or with None the whole. Edges and `focus` are positions in `nodes`."""
        shown = self._nodes if focus is None else self._neighbourhood(focus)
        positions = {node: position for position, node in enumerate(shown)}
        return {
            "nodes": [
                node._asdict() | {"hidden_neighbours": sum(each not in positions for each in self._neighbours(node))}
                for node in shown
            ],
            "edges": [
                {"source": positions[node], "target": positions[target]}
                for node in shown
                for target in self._after.get(node, ())
                if target in positions
            ],
            "focus": None if focus is None else positions[focus],
            "total": len(self._nodes),
        }

    def _neighbours(self, node: Vertex, most: int | None = None) -> chain[Vertex]:
        return chain(islice(self._before.get(node, ()), most), islice(self._after.get(node, ()), most))

    def _neighbourhood(self, focus: Vertex) -> list[Vertex]:
        steps, queue = {focus: 0}, deque([focus])
        while queue and steps[node := queue.popleft()] < _MOST_STEPS:
            for neighbour in self._neighbours(node, _MOST_NEIGHBOURS):
                if neighbour not in steps and len(steps) < MOST_NODES:
                    steps[neighbour] = steps[node] + 1
                    queue.append(neighbour)
        return list(steps)
