"""Saying each trigger's work in dbt's selection syntax."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from pathlib import PureWindowsPath
from typing import Any

from streamer.integrations.dbt.artifacts import parents_of
from streamer.integrations.dbt.placing import Placing
from streamer.integrations.dbt.project import BUILT, TESTS, DbtProject
from streamer.integrations.dbt.shares import Division, Share
from streamer.integrations.documents import text_at

_SYNTAX = re.compile(r"[^\w.-]")  # A space, a comma or a plus would mean something else in a selector.


class Selections:
    """Packages, labels and tested nodes are selected where they can be, so that work added after the import is done."""

    def __init__(self, project: DbtProject, division: Division, placing: Placing) -> None:
        self._project, self._division, self._work = project, division, placing.work
        self._tests_on: defaultdict[str, set[str]] = defaultdict(set)
        self._labelled: defaultdict[str | None, set[str]] = defaultdict(set)
        self._matches: Counter[tuple[str, str | None]] = Counter()
        for node_id, node in project.nodes.items():
            for parent in parents_of(node) if node_id.startswith(TESTS) else ():
                self._tests_on[parent].add(node_id)
            for label in division.labels(node) if node_id.startswith((*BUILT, "source.")) else ():
                self._labelled[label].add(node_id)
            if node_id.startswith(BUILT) and not node_id.startswith("unit_test."):
                self._matches.update((each, file) for each in _selecting_names(node) for file in (None, _file(node)))

    def arguments(self, share: Share) -> list[str]:
        if self._division.by == "project" and self._division.shares == [share]:
            return self._whole_project(share)
        nodes, work = self._project.nodes, self._work[share]
        tests = {each for each in work if each.startswith(TESTS)}
        read = self._project.reached_from(*share.nodes)
        selected = work - tests | {each for each in read if each.startswith("source.") and self._tests_on[each] & tests}
        # dbt adds a test if all that it reads is selected, and the others are named.
        implied = {each for each in tests if (parents := parents_of(nodes[each])) and selected.issuperset(parents)}
        named = selected | tests - implied
        selectors = []
        if self._fits_label(share, read):
            selectors = [f"{self._division.by}:{share.label}"]
            named -= self._labelled[share.label] - tests
        selectors += sorted(set(map(self._selector, named)))
        # With `buildable`, dbt leaves out a test whose tables come later, but takes any source to be there.
        nearby = {test for each in selected for test in self._tests_on[each]}
        early = self._too_early(share, {each for each in nearby if self._project.read_as_sources_by(nodes[each])})
        return ["build", "--select", *selectors, *self._excluding(early), "--indirect-selection", "buildable"]

    def _whole_project(self, share: Share) -> list[str]:
        packages = {
            self._project.name,
            *(text_at(self._project.nodes[each], "package_name") for each in self._work[share]),
        }
        early = self._too_early(share, set(self._project.nodes))
        return ["build", "--select", *sorted(f"package:{name}" for name in packages if name), *self._excluding(early)]

    def _fits_label(self, share: Share, read: set[str]) -> bool:
        """A label selects all that has it outright, and a model's tests have its group."""
        if not (labelled := self._labelled[share.label]) or _SYNTAX.search(share.label or ""):
            return False
        own = self._work[share] | {each for each in read if each.startswith("source.")}
        tests = {test for each in labelled for test in self._tests_on[each]}
        return labelled <= own and not self._too_early(share, tests)

    def _too_early(self, share: Share, node_ids: set[str]) -> list[str]:
        others = (each for each in node_ids - self._work[share] if each.startswith((*TESTS, "function.")))
        return [each for each in others if not self._division.can_run(share, self._project.nodes[each])]

    def _excluding(self, node_ids: list[str]) -> list[str]:
        return ["--exclude", *sorted(set(map(self._selector, node_ids)))] if node_ids else []

    def _selector(self, node_id: str) -> str:
        """A name also selects a folder or a test that is called the same. The file or the type tells them apart."""
        node = self._project.nodes[node_id]
        if node_id.startswith("source."):
            return "source:" + _SYNTAX.sub("?", f"{node.get('package_name')}.{node.get('source_name')}.{node['name']}")
        name, file = ".".join(map(str, node["fqn"])), _file(node)
        parts = [f"fqn:{_SYNTAX.sub('?', name)}"]
        if self._matches[name, None] > 1:
            parts.append(f"file:{_SYNTAX.sub('?', file)}")
        if self._matches[name, file] > 1:
            parts.append(f"resource_type:{node_id.partition('.')[0]}")
        return ",".join(parts)


def _file(node: object) -> str:
    return PureWindowsPath(text_at(node, "original_file_path") or "").name


def _selecting_names(node: Any) -> set[str]:
    """dbt tries a name with and without the package."""
    parts = ".".join(map(str, node["fqn"])).split(".")
    return {".".join(parts[start:end]) for start in (0, 1) for end in range(start + 1, len(parts) + 1)}
