"""Placing a small lineage graph in columns, with data flowing from left to right."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from rich.cells import cell_len

from streamer.web.data.graph import Graph

BOX_WIDTH, BOX_HEIGHT = 196, 48
_NARROWEST = 144  # A chain of three triggers and their four assets then fits a page that is 1,280 px wide.
_LETTER, _PADDING = 7.25, 22
_GAP, _ROW, _MARGIN = 32, 64, 15
_SWEEPS = 3

Links = defaultdict[int, list[int]]


class Drawing(NamedTuple):
    width: int
    height: int
    corners: list[tuple[int, int]]
    """The top left of each node's box."""
    paths: list[str]
    box: tuple[int, int]


def box_width(labels: Iterable[str]) -> int:
    """Just enough for the longest."""
    return max(_NARROWEST, round(_LETTER * max(map(cell_len, labels), default=0)) + _PADDING)


def lay_out(graph: Graph, width: int = BOX_WIDTH) -> Drawing:
    count, edges = len(graph["nodes"]), [(edge["source"], edge["target"]) for edge in graph["edges"]]
    columns = _columns(count, edges)
    # An edge takes a place in each column that it crosses, so it never runs behind a box.
    routes = []
    for source, target in edges:
        crossed = range(columns[source] + 1, columns[target])
        routes.append([source, *range(len(columns), len(columns) + len(crossed)), target])
        columns += crossed
    before, after = _links([step for route in routes for step in pairwise(route)])
    rows: dict[int, float] = {}
    for group in sorted(_groups(len(columns), before, after), key=len, reverse=True):
        top = max(rows.values(), default=-1.25) + 1.25
        rows |= {node: top + row for node, row in _rows(group, columns, before, after).items()}
    corners = [
        (_MARGIN + column * (width + _GAP), _MARGIN + round(rows[node] * _ROW)) for node, column in enumerate(columns)
    ]
    return Drawing(
        max((x for x, _ in corners), default=0) + width + _MARGIN,
        max((y for _, y in corners), default=0) + BOX_HEIGHT + _MARGIN,
        corners[:count],
        [_path([corners[node] for node in route], width) for route in routes],
        (width, BOX_HEIGHT),
    )


def _links(edges: list[tuple[int, int]]) -> tuple[Links, Links]:
    before: Links = defaultdict(list)
    after: Links = defaultdict(list)
    for source, target in edges:
        before[target].append(source)
        after[source].append(target)
    return before, after


def _columns(count: int, edges: list[tuple[int, int]]) -> list[int]:
    before, after = _links(edges)
    columns: dict[int, int] = {}

    def place(node: int) -> int:
        if node not in columns:
            columns[node] = 0  # A cycle ends here.
            columns[node] = max((place(each) + 1 for each in before[node]), default=0)
        return columns[node]

    placed = [place(node) for node in range(count)]
    # What nothing feeds stands just before its first reader.
    return [
        min(placed[each] for each in after[node]) - 1 if after[node] and not before[node] else placed[node]
        for node in range(count)
    ]


def _groups(count: int, before: Links, after: Links) -> list[list[int]]:
    """The connected parts."""
    groups, seen = [], set()
    for first in range(count):
        if first not in seen:
            seen.add(first)
            groups.append(group := [first])
            for node in group:
                group += (fresh := sorted({*before[node], *after[node]} - seen))
                seen.update(fresh)
    return groups


def _rows(group: list[int], columns: list[int], before: Links, after: Links) -> dict[int, float]:
    """Each node is drawn towards its neighbours, in sweeps from either side, which untangles most crossings."""
    stacks = [[node for node in group if columns[node] == each] for each in sorted({columns[node] for node in group})]
    rows = {node: float(row) for stack in stacks for row, node in enumerate(stack)}
    for ordered, links in [(stacks[::-1], after), (stacks, before)] * _SWEEPS:
        for stack in ordered:
            wanted = {node: fmean(rows[each] for each in links[node] or [node]) for node in stack}
            stack.sort(key=lambda node: (wanted[node], node))  # The graph lists the most urgent first.
            free = float("-inf")
            for node in stack:
                rows[node] = max(wanted[node], free)
                free = rows[node] + 1
            excess = fmean(rows[node] - wanted[node] for node in stack)
            rows |= {node: rows[node] - excess for node in stack}
    top = min(rows.values())
    return {node: row - top for node, row in rows.items()}


def _path(corners: list[tuple[int, int]], width: int) -> str:
    middle, steps = BOX_HEIGHT // 2, []
    for (left, start), (right, end) in pairwise(corners):
        left += width
        bend = (left + right) // 2
        steps.append(f"{left},{start + middle} C{bend},{start + middle} {bend},{end + middle} {right},{end + middle}")
    return "M" + " L".join(steps)
