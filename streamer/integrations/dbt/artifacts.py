"""The two files that dbt leaves in its target folder."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from streamer import times
from streamer.errors import InputError
from streamer.integrations.dbt.options import KEPT_OPTIONS, kept_options, recorded_options
from streamer.integrations.documents import count_at, list_at, required_text, text_at, time_at, value_at

RESULTS = "run_results.json"
MANIFEST = "manifest.json"

_RELATION_PART = re.compile(r'"([^"]*)"|`([^`]*)`|\[([^]]*)]|([^.]+)')
_TABLES = ("model.", "seed.", "snapshot.")
# What --empty puts in the place of each ref and source.
_EMPTIED_INPUT = re.compile(r"\(select \* from [^()\n]+ limit 0\)")


@dataclass(frozen=True, slots=True)
class Result:
    """What became of one node.

    `batches` and `failed_batches` hold the starts of a microbatch model's batches. dbt 2 lists neither, and then
    `event_times` holds the start and end that it was asked to build, if they are known.
    """

    node_id: str
    status: str
    relation: str | None
    rows: int | None
    completed_at: datetime | None
    batches: tuple[datetime, ...]
    failed_batches: tuple[datetime, ...]
    event_times: tuple[datetime, ...]
    sql: str | None

    @property
    def is_table(self) -> bool:
        return self.node_id.startswith(_TABLES)

    @property
    def is_built(self) -> bool:
        # dbt 2 says `warn` of a model that it built with a warning.
        return self.is_table and self.status in ("success", "partial success", "warn")

    @property
    def is_failed_test(self) -> bool:
        return self.node_id.startswith("test.") and self.status in ("fail", "error")


class RunResults:
    def __init__(self, path: Path) -> None:
        self.document = read_object(path)
        self.version = text_at(self.document, "metadata", "dbt_version") or "1"
        self.records_options = self.version.partition(".")[0] in ("0", "1")
        kept_path = path.with_name(KEPT_OPTIONS)
        kept = read_object(kept_path) if kept_path.exists() else None
        try:
            self.invocation_id = required_text(self.document, "it", "metadata", "invocation_id")
            self.command = required_text(self.document, "it", "args", "which")
            options = kept_options(kept, self.invocation_id)
            self.knows_options = self.records_options or options is not None
            recorded = replace(
                recorded_options(self.document["args"]), interrupted=bool(options and options.interrupted)
            )
            self.options = recorded if self.records_options else options or recorded
            if not isinstance(self.document.get("results"), list):
                raise InputError("it has no list of results")
            self.entries = [self._with_event_times(entry) for entry in self.document["results"]]
            self.results = {result.node_id: result for result in map(_result, self.entries)}
        except InputError as error:
            raise InputError(f"{path} is not dbt's run results: {error}.") from None

    def tests_cut_off(self, tests: list[str]) -> list[str]:
        """Those of the project's tests that dbt may have meant to run, had it not stopped early."""
        if self.command != "build" or not (self.options.interrupted or value_at(self.document, "args", "fail_fast")):
            return []
        # --fail-fast lists the rest as skipped. After an interrupt, nothing tells them from those not selected.
        unlisted = "skipped" if self.options.interrupted else None
        statuses = {node_id: result.status for node_id, result in self.results.items()}
        return [test for test in tests if statuses.get(test, unlisted) == "skipped"]

    def rows(self, result: Result) -> int | None:
        # dbt 2 says 0 of a model whose adapter gave no count.
        is_uncounted = not self.records_options and result.rows == 0 and not result.node_id.startswith("seed.")
        return None if is_uncounted else result.rows

    def _with_event_times(self, entry: Any) -> Any:
        # On each entry, so that they stay with a held-back model until the retry that releases it.
        if self.options.event_times and isinstance(entry, dict):
            return {"event_times": list(self.options.event_times), **entry}
        return entry


class Manifest:
    def __init__(self, path: Path) -> None:
        self.document = document = read_object(path)
        if not isinstance(document.get("nodes"), dict):
            raise InputError(f"{path} is not a dbt manifest: it has no nodes.")
        self._nodes: dict[str, Any] = document["nodes"]
        self.invocation_id = text_at(document, "metadata", "invocation_id")

    def has_table(self, node_id: str) -> bool:
        return node_id.startswith(_TABLES) and self.setting(node_id, "materialized") != "ephemeral"

    def assets(self, node_id: str, relation: str | None = None) -> list[str]:
        """The name of the node's table, then the unversioned name if it is a model's latest version."""
        node = self._nodes.get(node_id) or value_at(self.document, "sources", node_id)
        if chosen := _chosen_name(node):
            return [chosen]
        table = _table(node)
        # The manifest may be of another target, such as dev; the result says where the rows went.
        if relation and relation != text_at(node, "relation_name"):
            table = ["".join(groups) for groups in _RELATION_PART.findall(relation)]
        if not table:
            return []
        alias = self._unversioned_alias(node)
        return [".".join(table), *([".".join([*table[:-1], alias])] if alias else [])]

    def _unversioned_alias(self, node: object) -> str | None:
        version = value_at(node, "version")
        if version is None or str(version) != str(value_at(node, "latest_version")):
            return None
        alias = text_at(node, "config", "latest_version_pointer", "alias") or text_at(node, "name")
        # A version often keeps the plain name as its alias. The name is then that table's alone.
        return None if (*_table(node)[:-1], alias) in self._tables else alias

    @cached_property
    def _tables(self) -> set[tuple[str, ...]]:
        return {tuple(_table(node)) for node_id, node in self._nodes.items() if node_id.startswith(_TABLES)}

    def shows_empty_build(self, result: Result, invocation_id: str) -> bool:
        """Whether dbt, and not the model's author, cut the model's inputs to no rows."""
        node = self._nodes.get(result.node_id)
        # Some releases of dbt 2 keep the compiled SQL only in the manifest.
        sql = result.sql or (text_at(node, "compiled_code") if invocation_id == self.invocation_id else None)
        return bool(_EMPTIED_INPUT.search(sql or "")) and "limit 0" not in (text_at(node, "raw_code") or "")

    def setting(self, node_id: str, name: str) -> str | None:
        return text_at(self._nodes, node_id, "config", name)

    def is_microbatch(self, node_id: str) -> bool:
        # A folder's settings also reach its views and tables, where they have no effect.
        kind = self.setting(node_id, "materialized"), self.setting(node_id, "incremental_strategy")
        return kind == ("incremental", "microbatch")

    def tested_by(self, test_id: str) -> list[str]:
        # A relationships test depends on two tables but belongs to one. A singular test belongs to all it reads.
        if attached := text_at(self._nodes, test_id, "attached_node"):
            return [attached]
        inputs = parents_of(self._nodes.get(test_id) or value_at(self.document, "unit_tests", test_id))
        sources = [node_id for node_id in inputs if node_id.startswith("source.")]
        # dbt attaches a generic test to nothing when a source declares it.
        return sources if sources and value_at(self._nodes, test_id, "test_metadata") else inputs

    def guarded_by(self, test_id: str) -> set[str]:
        """What it belongs to. An ephemeral model's rows are in the tables that read it."""
        found, pending = set(), self.tested_by(test_id)
        while pending:
            if (node_id := pending.pop()) not in found:
                found.add(node_id)
                pending += self._readers_of_ephemerals.get(node_id, [])
        return found

    @cached_property
    def _readers_of_ephemerals(self) -> dict[str, list[str]]:
        readers: dict[str, list[str]] = {}
        for node_id in filter(lambda node_id: node_id.startswith(_TABLES), self._nodes):
            for parent in parents_of(self._nodes[node_id]):
                if self.setting(parent, "materialized") == "ephemeral":
                    readers.setdefault(parent, []).append(node_id)
        return readers

    @property
    def tests(self) -> list[str]:
        return [node_id for node_id in self._nodes if node_id.startswith("test.")]


def parents_of(node: object) -> list[str]:
    return [each for each in list_at(node, "depends_on", "nodes") if isinstance(each, str)]


def _chosen_name(node: object) -> str | None:
    for meta in (value_at(node, "config", "meta"), value_at(node, "meta")):
        if (settings := value_at(meta, "streamer")) is not None:
            if not (isinstance(settings, dict) and settings.keys() == {"asset"} and text_at(settings, "asset")):
                raise InputError(f"write its meta as streamer: {{asset: NAME}}, not {json.dumps(settings):.80}")
            return text_at(settings, "asset")
    return None


def _table(node: object) -> list[str]:
    name = "identifier" if text_at(node, "resource_type") == "source" else "alias"
    return [text for part in ("database", "schema", name) if (text := text_at(node, part))]


def _result(entry: object) -> Result:
    node_id = required_text(entry, "each result", "unique_id")
    executions = [step for step in list_at(entry, "timing") if text_at(step, "name") == "execute"]
    # Under the same name, dbt 2 lists a function's overloads.
    batches = value_at(entry, "batch_results") if node_id.startswith(_TABLES) else None
    return Result(
        node_id=node_id,
        status=required_text(entry, "each result", "status"),
        relation=text_at(entry, "relation_name"),
        rows=count_at(entry, "adapter_response", "rows_affected"),
        completed_at=time_at(executions[-1], "completed_at") if executions else None,
        batches=tuple(map(_batch_start, list_at(batches, "successful"))),
        failed_batches=tuple(map(_batch_start, list_at(batches, "failed"))),
        event_times=tuple(_time(text, "an event time") for text in list_at(entry, "event_times")),
        sql=text_at(entry, "compiled_code"),
    )


def _batch_start(batch: object) -> datetime:
    return _time(batch[0] if isinstance(batch, list) and batch else batch, "a batch")


def _time(value: object, what: str) -> datetime:
    return times.to_datetime(times.parse_instant(value, what))


def read_object(path: Path) -> dict[str, Any]:
    try:
        # `parse_json` would refuse NaN, which dbt writes if a project's YAML holds one.
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. dbt writes it to its target folder, such as target/, as it runs."
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a dbt artifact: it holds no JSON object.")
    return document
