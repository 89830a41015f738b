"""The dependency graph, with each node's health."""

from __future__ import annotations

from streamer.errors import InputError
from streamer.query.assets import AssetSummary
from streamer.query.health import Health, asset_health
from streamer.web.data.graph import Graph, NodeName, Vertex
from streamer.web.data.paging import Page, PageRange, matching
from streamer.web.data.state import Indexes


def lineage(now: Indexes, asset: str | None, trigger: str | None, offset: int = 0) -> Graph:
    if asset and trigger:
        raise InputError("Give an asset or a trigger to centre on, not both.")
    focus = None
    if asset:
        focus = Vertex("asset", now.assets.find(asset))
    elif trigger:
        focus = Vertex("trigger", now.triggers.row(trigger)["name"])
    elif now.graph.is_large:
        rows = now.triggers.rows("health")
        focus = Vertex("trigger", rows[0]["name"]) if rows else Vertex("asset", now.assets.names()[0])
    graph = now.graph.around(focus, lambda name: now.triggers.row(name)["health"][0], offset)
    for node in graph["nodes"]:
        if node["kind"] == "trigger":
            row = now.triggers.row(node["name"])
            node |= {"state": row["state"], "health": row["health"][0], "at": row["last_run_at"]}
        else:
            summary = now.assets.summary(node["name"])
            node |= {"state": None, "health": health_of(now, summary), "at": summary["updated_at"]}
    return graph


def health_of(now: Indexes, asset: AssetSummary) -> Health | None:
    return asset_health(each for name in asset["producers"] for each in now.triggers.row(name)["health"])


def find_nodes(now: Indexes, search: str, window: PageRange) -> Page[NodeName]:
    """Exact matches come first, and undeclared assets last."""
    wanted, rows, declared = search.strip(), now.triggers.rows(), now.view.catalogue.assets
    found = [Vertex("asset", name) for name in now.assets.matching(search)]
    found += [Vertex("trigger", row["name"]) for row in matching(rows, search, "name", "description", "tags")]
    exact = {wanted.casefold(), now.view.catalogue.listed_as(wanted).casefold()}
    found.sort(key=lambda node: (node.name.casefold() not in exact, node.kind == "asset" and node.name not in declared))
    meant = None if found else now.assets.closest(wanted, (row["name"] for row in rows))
    return window.holding([NodeName(kind=kind, name=name) for kind, name in window.cut(found)], len(found), meant)
