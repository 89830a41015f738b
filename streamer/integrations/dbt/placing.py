"""Choosing the triggers that run each test and build each function."""

from __future__ import annotations

from collections import defaultdict

from streamer.integrations.dbt.project import BUILT, TESTS, DbtProject, Table
from streamer.integrations.dbt.shares import Division, Share, name_of


class Placing:
    """`work` has the ids of all that each share must have dbt build or run. Every test and function is in some.

    `shares` has those of the division, then those that only run tests.
    """

    def __init__(self, project: DbtProject, division: Division) -> None:
        self._project, self._division = project, division
        self.notes: list[str] = []
        self.work: defaultdict[Share, set[str]] = defaultdict(set)
        self._testing: dict[tuple[Table, ...], Share] = {}
        self._readers: defaultdict[str, set[Share]] = defaultdict(set)
        for share in division.shares:
            reached = project.reached_from(*share.nodes)
            self.work[share] = {node["unique_id"] for node in share.nodes}
            self.work[share] |= {each for each in reached if each.startswith(BUILT) and each not in project.table_of}
            for node_id in reached:
                self._readers[node_id].add(share)
        for node_id in project.nodes:
            if node_id.startswith(TESTS):
                self._place_test(node_id)
        placed = set().union(*self.work.values())
        for node_id in project.nodes:
            if node_id.startswith("function.") and node_id not in placed:
                self._add(node_id, self._first_chance(node_id, node_id))
        self.shares = [*division.shares, *self._testing.values()]

    def _place_test(self, test_id: str) -> None:
        """It belongs with the table that it tests. A source or an ephemeral model is tested with each reader."""
        test = self._project.nodes[test_id]
        subjects = [each for each in self._project.tested_by(test_id) if each in self._project.nodes]
        guarded = {share for each in subjects if (share := self._builder(each))}
        guarded = guarded or {share for each in subjects for share in self._readers[each]}
        able = {share for share in guarded if self._division.can_run(share, test)}
        for share in able or [self._first_chance(test_id, subjects[0] if subjects else test_id)]:
            self._add(test_id, share)
        # A test of several tables cannot run before the last of them is built.
        if (late := guarded - able) and not (able and subjects[1:]):
            names = sorted(table.name for share in late for table in share.tables if self._guards(subjects, table))
            self.notes.append(
                f"The test {test['name']} cannot hold back {', '.join(names)}: it reads a table that may be built "
                "later, so it runs after that."
            )

    def _builder(self, node_id: str) -> Share | None:
        table = None if node_id.startswith("source.") else self._project.table_of.get(node_id)
        return self._division.share_of.get(table) if table else None

    def _guards(self, subjects: list[str], table: Table) -> bool:
        if any(map(self._builder, subjects)):
            return any(node["unique_id"] in subjects for node in table.built)
        return not self._project.reached_from(*table.built).isdisjoint(subjects)

    def _first_chance(self, node_id: str, subject: str) -> Share:
        """The share that builds the last of its tables, or else one that waits for them all and builds nothing."""
        node, division = self._project.nodes[node_id], self._division
        tables = self._project.read_by(node)
        is_free = division.by == "project" or not tables
        shares = division.shares if is_free else [division.share_of[table] for table in tables if table.built]
        if found := next((share for share in shares if division.can_run(share, node)), None):
            return found
        name = f"{'tests' if node_id.startswith(TESTS) else 'functions'}.{name_of(self._project.nodes[subject])}"
        return self._testing.setdefault(tuple(tables), Share(name, tested=tables))

    def _add(self, node_id: str, share: Share) -> None:
        # dbt runs a unit test only with its model, and nothing can call a function that is not built.
        needed = ("function.", "model.") if node_id.startswith("unit_test.") else ("function.",)
        reached = self._project.reached_from(self._project.nodes[node_id])
        tableless = (each for each in reached if each not in self._project.table_of)
        self.work[share] |= {node_id, *(each for each in tableless if each.startswith(needed))}
