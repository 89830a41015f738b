"""Dividing a project's tables among triggers."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from streamer.integrations.dbt.project import DbtProject, Table
from streamer.integrations.documents import list_at, text_at

_REST = {"group": "ungrouped", "tag": "untagged"}


@dataclass(eq=False)
class Share:
    """What one trigger builds. Every table is in exactly one, so that it is published once."""

    name: str | None
    label: str | None = None
    tables: list[Table] = field(default_factory=list)
    tested: list[Table] = field(default_factory=list)
    """What it waits for, if it only runs tests."""

    @cached_property
    def inputs(self) -> list[Table]:
        outside = {each for table in self.tables for each in table.reads} - set(self.tables)
        return sorted(outside.union(self.tested), key=lambda table: table.name)

    @property
    def nodes(self) -> list[Any]:
        return [node for table in self.tables for node in table.built]


class Division:
    def __init__(self, project: DbtProject, by: str) -> None:
        self._project, self.by = project, by
        self.notes: list[str] = []
        self.shares = self._divide()
        self.share_of = {table: share for share in self.shares for table in share.tables}

    def labels(self, *nodes: object) -> list[str]:
        """Their groups or tags."""
        if self.by == "tag":
            return sorted({str(tag) for node in nodes for tag in list_at(node, "tags")})
        return sorted({group for node in nodes if (group := group_of(node))}) if self.by == "group" else []

    def can_run(self, share: Share, node: object) -> bool:
        """Whether all the project's tables that a test or a function reads are there when this share comes to it."""
        if any(self.share_of[table] is share for table in self._project.read_as_sources_by(node)):
            return False
        lacking = {self.share_of[table] for table in self._project.read_by(node) if table.built} - {share}
        seen, pending = {share}, [share]
        while pending and lacking:
            earlier = {self.share_of[table] for table in pending.pop().inputs if table.built} - seen
            pending += earlier
            seen |= earlier
            lacking -= earlier
        return not lacking

    def _divide(self) -> list[Share]:
        label_of = {table: self._label(table) for table in self._project.tables if table.built}
        # Two labels that read each other would start one another for ever, so they are cut into stages.
        tangled = set() if self.by == "model" else _in_rings(label_of)
        stages: dict[Table, int] = {}
        shares: dict[tuple[str | None, int], Share] = {}
        causes: dict[str | None, str] = {}
        for table, label in label_of.items():
            # dbt would build a table in any order with a model that reads it as a source, so that is a cut too.
            unordered = self._project.read_as_sources_by(*table.built)
            stage = 0
            for each in filter(label_of.__contains__, table.reads):
                if label_of[each] == label:
                    stage = max(stage, stages[each] + (each in unordered))
                    if each in unordered:
                        causes.setdefault(label, f"{table.name} reads {each.name} as a source")
                elif {label, label_of[each]} <= tangled:
                    stage = max(stage, stages[each] + 1)
            stages[table] = stage
            shares.setdefault((label, stage), Share(self._name(table, label), label)).tables.append(table)
        for split, count in Counter(label for label, _ in shares).items():
            if count > 1:
                self.notes.append(
                    f"The {self.by} {split or _REST.get(self.by, self._project.name)} is built by {count} triggers, "
                    f"because {causes.get(split, 'models outside it stand between its own')}. They list their "
                    "models, so import again when you add one."
                )
        return [shares[key] for key in sorted(shares, key=lambda key: key[1])]

    def _label(self, table: Table) -> str | None:
        labels = [table.name] if self.by == "model" else self.labels(*table.built)
        if labels[1:]:
            self.notes.append(f"{table.name} has the {self.by}s {', '.join(labels)}; it is built with the first.")
        return labels[0] if labels else None

    def _name(self, table: Table, label: str | None) -> str | None:
        return name_of(table.built[0]) if self.by == "model" else label or _REST.get(self.by)


def group_of(node: object) -> str | None:
    return text_at(node, "group") or text_at(node, "config", "group")


def name_of(node: Any) -> str:
    return str(node["name"]) if node.get("version") is None else f"{node['name']}_v{node['version']}"


def _in_rings(label_of: dict[Table, str | None]) -> set[str | None]:
    reads: defaultdict[str | None, set[str | None]] = defaultdict(set)
    for table, label in label_of.items():
        reads[label] |= {label_of[each] for each in table.reads if each.built} - {label}

    def reachable(labels: Iterable[str | None]) -> set[str | None]:
        found, pending = set(labels), list(labels)
        while pending:
            pending += (new := reads[pending.pop()] - found)
            found |= new
        return found

    return {label for label in list(reads) if label in reachable(reads[label])}
