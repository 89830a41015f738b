"""The two files that dbt leaves in its target folder."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from streamer import times
from streamer.errors import InputError
from streamer.integrations.documents import count_at, list_at, required_text, text_at, time_at, value_at

RESULTS = "run_results.json"
MANIFEST = "manifest.json"

_RELATION_PART = re.compile(r'"([^"]*)"|`([^`]*)`|\[([^]]*)]|([^.]+)')


@dataclass(frozen=True, slots=True)
class Result:
    """What became of one node. `batches` and `failed_batches` hold the starts of a microbatch model's batches."""

    node_id: str
    status: str
    relation: str | None
    rows: int | None
    completed_at: datetime | None
    batches: tuple[datetime, ...]
    failed_batches: tuple[datetime, ...]

    @property
    def is_table(self) -> bool:
        return self.node_id.startswith(("model.", "seed.", "snapshot."))

    @property
    def is_built(self) -> bool:
        return self.is_table and self.status in ("success", "partial success")

    @property
    def is_failed_test(self) -> bool:
        return self.node_id.startswith("test.") and self.status in ("fail", "error")


class RunResults:
    def __init__(self, path: Path) -> None:
        self.document = _read_object(path)
        try:
            self.invocation_id = required_text(self.document, "it", "metadata", "invocation_id")
            self.command = required_text(self.document, "it", "args", "which")
            if not isinstance(self.document.get("results"), list):
                raise InputError("it has no list of results")
            self.results = {result.node_id: result for result in map(_result, self.document["results"])}
        except InputError as error:
            raise InputError(f"{path} is not dbt's run results: {error}.") from None

    @property
    def is_retry(self) -> bool:
        # `which` names the command that is retried.
        return subcommand((text_at(self.document, "args", "invocation_command") or "").split()) == "retry"

    def has_option(self, name: str) -> bool:
        return bool(value_at(self.document, "args", name))


class Manifest:
    def __init__(self, path: Path) -> None:
        document = _read_object(path)
        if not isinstance(document.get("nodes"), dict):
            raise InputError(f"{path} is not a dbt manifest: it has no nodes.")
        self._nodes: dict[str, Any] = document["nodes"]
        self.invocation_id = text_at(document, "metadata", "invocation_id")

    def asset(self, result: Result) -> str | None:
        node = self._nodes.get(result.node_id)
        for meta in (value_at(node, "config", "meta"), value_at(node, "meta")):
            if (settings := value_at(meta, "streamer")) is not None:
                if not (isinstance(settings, dict) and settings.keys() == {"asset"} and text_at(settings, "asset")):
                    raise InputError(f"write its meta as streamer: {{asset: NAME}}, not {json.dumps(settings):.80}")
                return text_at(settings, "asset")
        # The manifest may be of another target, such as dev; the result says where the rows went.
        if result.relation and result.relation != text_at(node, "relation_name"):
            return ".".join("".join(groups) for groups in _RELATION_PART.findall(result.relation))
        return ".".join(filter(None, (text_at(node, part) for part in ("database", "schema", "alias")))) or None

    def setting(self, node_id: str, name: str) -> str | None:
        return text_at(self._nodes, node_id, "config", name)

    def tested_by(self, test_id: str) -> list[str]:
        # A relationships test depends on two tables but belongs to one. A singular test belongs to all it reads.
        if attached := text_at(self._nodes, test_id, "attached_node"):
            return [attached]
        return [node_id for node_id in list_at(self._nodes, test_id, "depends_on", "nodes") if isinstance(node_id, str)]


def subcommand(arguments: list[str]) -> str | None:
    """The dbt command on a command line, which options and their values may precede."""
    commands = "build clean clone compile debug deps docs init list ls parse retry run run-operation seed show snapshot"
    return next((argument for argument in arguments if argument in (*commands.split(), "source", "test")), None)


def _result(entry: object) -> Result:
    executions = [step for step in list_at(entry, "timing") if text_at(step, "name") == "execute"]
    return Result(
        node_id=required_text(entry, "each result", "unique_id"),
        status=required_text(entry, "each result", "status"),
        relation=text_at(entry, "relation_name"),
        rows=count_at(entry, "adapter_response", "rows_affected"),
        completed_at=time_at(executions[-1], "completed_at") if executions else None,
        batches=tuple(map(_batch_start, list_at(entry, "batch_results", "successful"))),
        failed_batches=tuple(map(_batch_start, list_at(entry, "batch_results", "failed"))),
    )


def _batch_start(batch: object) -> datetime:
    return times.to_datetime(times.parse_instant(batch[0] if isinstance(batch, list) and batch else batch, "a batch"))


def _read_object(path: Path) -> dict[str, Any]:
    try:
        # Not `parse_json`: dbt writes NaN if a project's YAML holds one.
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. dbt writes it to its target folder, such as target/, as it builds."
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a dbt artifact: it holds no JSON object.")
    return document
