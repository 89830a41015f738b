"""A dbt project as its manifest describes it: the tables, and what each reads."""

from __future__ import annotations

import graphlib
import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from streamer.errors import InputError
from streamer.integrations.dbt.artifacts import Manifest, parents_of
from streamer.integrations.documents import list_at, text_at, value_at

KNOWN_VERSIONS = ("v12",)
TESTS = ("test.", "unit_test.")
BUILT = ("model.", "seed.", "snapshot.", "function.", *TESTS)
"""How the ids start of what `dbt build` works on."""
_SECTIONS = ("nodes", "sources", "unit_tests", "functions", "metrics", "semantic_models", "saved_queries")


@dataclass(eq=False)
class Table:
    """One asset. It has several nodes if a source is laid over a model, or if `meta` gives them one name."""

    name: str
    other_names: list[str] = field(default_factory=list)
    built: list[Any] = field(default_factory=list)
    """The models, seeds and snapshots that write it."""
    external: list[Any] = field(default_factory=list)
    """The sources, and the models of other projects, that stand for it."""
    reads: list[Table] = field(default_factory=list)

    @property
    def nodes(self) -> list[Any]:
        return [*self.built, *self.external]


class DbtProject:
    """`tables` has each table after those that it reads."""

    def __init__(self, path: Path) -> None:
        manifest = Manifest(path)
        self._document = document = manifest.document
        _check_version(path, document)
        self.name = text_at(document, "metadata", "project_name") or "dbt"
        self.adapter = text_at(document, "metadata", "adapter_type")
        self.notes: list[str] = []
        self.nodes = self._section(*_SECTIONS)
        self.exposures = list(self._section("exposures").values())
        self.tested_by = manifest.tested_by
        self.table_of: dict[str, Table] = {}
        try:
            tables = self._gather(manifest)
        except InputError as error:
            raise InputError(f"{path}: {error}.") from None
        for table in tables:
            table.reads = [each for each in self.read_by(*table.built) if each is not table]
        self.tables = self._in_order(tables)

    def reached_from(self, *nodes: object) -> set[str]:
        """The ids of what they read, also through ephemeral models, functions and the like, which have no table."""
        found, pending = set(), list(nodes)
        while pending:
            for node_id in parents_of(pending.pop()):
                if node_id not in found and node_id in self.nodes:
                    found.add(node_id)
                    if node_id not in self.table_of:
                        pending.append(self.nodes[node_id])
        return found

    def read_by(self, *nodes: object) -> list[Table]:
        found = {self.table_of[each] for each in self.reached_from(*nodes) if each in self.table_of}
        return sorted(found, key=lambda table: table.name)

    def read_as_sources_by(self, *nodes: object) -> set[Table]:
        """The project's own tables among what they read, where dbt does not know that it builds them."""
        sources = (self.table_of[each] for each in self.reached_from(*nodes) if each.startswith("source."))
        return {table for table in sources if table.built}

    def _section(self, *names: str) -> dict[str, Any]:
        sections = (each for name in names if isinstance(each := self._document.get(name), dict))
        items = (item for section in sections for item in section.items())
        nodes = {node_id: node | {"unique_id": node_id} for node_id, node in items if isinstance(node, dict)}
        return {key: node for key, node in sorted(nodes.items()) if value_at(node, "config", "enabled") is not False}

    def _gather(self, manifest: Manifest) -> list[Table]:
        tables: dict[str, Table] = {}
        for node_id, node in self.nodes.items():
            is_source = node_id.startswith("source.")
            if not (is_source or manifest.has_table(node_id)):
                if node_id.startswith(BUILT) and not (text_at(node, "name") and list_at(node, "fqn")):
                    raise InputError(f"{node_id} lacks its name. Run `dbt parse` again")
                continue
            try:
                names = manifest.assets(node_id)
            except InputError as error:
                raise InputError(f"{node_id}: {error}") from None
            if not (names and text_at(node, "name") and list_at(node, "fqn")):
                raise InputError(f"{node_id} lacks its name or its table. Run `dbt parse` again")
            table = self.table_of[node_id] = tables.setdefault(names[0], Table(names[0]))
            table.other_names += names[1:]
            # Another project's public model has no file here.
            (table.external if is_source or not text_at(node, "original_file_path") else table.built).append(node)
        return list(tables.values())

    def _in_order(self, tables: list[Table]) -> list[Table]:
        while True:
            try:
                return list(graphlib.TopologicalSorter({each: each.reads for each in tables}).static_order())
            except graphlib.CycleError as error:
                ring: list[Table] = error.args[1]
                # dbt allows no ring of refs, so this one passes through a source, or a name that two models share.
                read, reader = min(pairwise(ring), key=lambda pair: (_is_ref(*pair), -len(pair[0].nodes)))
                reader.reads.remove(read)
                self.notes.append(f"{reader.name} does not wait for {read.name}, which is itself built from it.")


def _is_ref(read: Table, reader: Table) -> bool:
    node_ids = [each for node in reader.built for each in parents_of(node)]
    return any(node.get("unique_id") in node_ids for node in read.built)


def _check_version(path: Path, document: object) -> None:
    found = re.search(r"/manifest/(v\d+)\.json$", text_at(document, "metadata", "dbt_schema_version") or "")
    if not found or found[1] not in KNOWN_VERSIONS:
        version = f"version {found[1]}" if found else "no known version"
        raise InputError(
            f"{path} is a manifest of {version}. Streamer reads {' and '.join(KNOWN_VERSIONS)}, which `dbt parse` "
            "writes since dbt 1.8."
        )
