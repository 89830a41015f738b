"""Definitions for a dbt project."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from streamer import times
from streamer.definitions.conditions import quoted
from streamer.definitions.loading import load_definitions
from streamer.errors import DefinitionError, InputError
from streamer.integrations.dbt.artifacts import MANIFEST
from streamer.integrations.dbt.invocation import PROJECT_FILE
from streamer.integrations.dbt.placing import Placing
from streamer.integrations.dbt.project import DbtProject, Table
from streamer.integrations.dbt.selections import Selections
from streamer.integrations.dbt.shares import Division, Share, group_of
from streamer.integrations.documents import count_at, text_at, value_at
from streamer.wording import shortened

_PERIODS = {"minute": times.MINUTE, "hour": times.HOUR, "day": times.DAY}
_DESCRIPTION_LENGTH = 2_000
_NAME_LENGTH = 190  # This leaves room for a number that tells two names apart.

Document = dict[str, Any]


def import_project(target_dir: Path, by: str) -> tuple[Document, list[str]]:
    """Definitions that load, and notes on what they leave to the user."""
    path = target_dir if target_dir.is_file() else target_dir / MANIFEST
    project = DbtProject(path)
    if not any(table.built for table in project.tables):
        raise InputError(f"{path} has no model, seed or snapshot, so there is nothing to build.")
    writing = _Writing(project, Division(project, by), path.parent)
    document = writing.document()
    try:
        load_definitions(document)
    except DefinitionError as error:
        advice = "" if by == "model" else "\nIf a trigger is too large, choose a finer --by."
        raise InputError(f"The definitions for {path} would not be valid:\n{error}{advice}") from None
    return document, writing.notes


class _Writing:
    def __init__(self, project: DbtProject, division: Division, target_dir: Path) -> None:
        self._project, self._division = project, division
        self._placing = placing = Placing(project, division)
        self._selections = Selections(project, division, placing)
        self.notes = [*project.notes, *division.notes, *placing.notes]
        self._triggers: dict[str, Document] = {}
        # DuckDB lets one process at a time open its file.
        self._pool = _legal(f"{project.name}.duckdb") if project.adapter == "duckdb" and placing.shares[1:] else None
        self._folder = self._project_folder(target_dir)

    def document(self) -> Document:
        for share in self._placing.shares:
            self._add_share(share)
        for exposure in self._project.exposures:
            self._add_exposure(exposure)
        assets: dict[str, Document] = {}
        for table in sorted(self._project.tables, key=lambda table: (bool(table.built), table.name)):
            assets |= dict.fromkeys([table.name, *table.other_names], _asset(table))
        pools = {"pools": {self._pool: 1}} if self._pool else {}
        return {"project": _legal(self._project.name), "assets": assets, **pools, "triggers": self._triggers}

    def _add_share(self, share: Share) -> None:
        inputs = share.inputs
        name = self._free_name(f"{self._project.name}.{share.name}" if share.name else self._project.name)
        if not inputs:
            self.notes.append(
                f"{name} reads no source, so nothing starts it. Run `streamer triggers fire {name}`, or give it a "
                "`schedule` in the place of `manual`."
            )
        limits = [limit for table in inputs for node in table.external if (limit := _freshness(node))]
        self._triggers[name] = _without_blanks(
            **(_waiting_for(inputs) if inputs else {"manual": True}),
            max_active_runs=1,  # What arrives during a build gives one more, and not one each.
            pool=self._pool,
            sla=times.format_duration(min(limits)) if limits and share.tables else None,
            produces=sorted({each for table in share.tables for each in (table.name, *table.other_names)}),
            job=_without_blanks(dbt=self._selections.arguments(share), cwd=self._folder),
        )

    def _add_exposure(self, exposure: Any) -> None:
        if not (inputs := self._project.read_by(exposure)):
            self.notes.append(f"The exposure {exposure.get('name')} is left out: it depends on no table.")
            return
        owner = text_at(exposure, "owner", "name") or text_at(exposure, "owner", "email")
        facts = (
            text_at(exposure, "description") or text_at(exposure, "label"),
            owner and f"Owner: {owner}",
            text_at(exposure, "url"),
        )
        self._triggers[self._free_name(f"{self._project.name}.{exposure.get('name')}")] = _without_blanks(
            description=_description("\n".join(each.strip() for each in facts if each)),
            **_waiting_for(inputs),
            job={"python": "builtins:print"},  # A run that no job takes stays pending, which is shown as trouble.
        )

    def _free_name(self, wanted: str) -> str:
        name, number = _legal(wanted), 1
        while name in self._triggers:
            number += 1
            name = f"{_legal(wanted)}.{number}"
        return name

    def _project_folder(self, target_dir: Path) -> str | None:
        """The path starts at the current folder, where the definitions are taken to be saved."""
        folders = (*Path(os.path.normpath(target_dir.absolute())).parents, Path.cwd())
        if found := next((folder for folder in folders if (folder / PROJECT_FILE).exists()), None):
            return None if found == Path.cwd() else Path(os.path.relpath(found)).as_posix()
        self.notes.append(f"No {PROJECT_FILE} is above {target_dir}. Save this file beside it, or set each job's cwd.")
        return None


def _waiting_for(inputs: list[Table]) -> Document:
    """Tables change at their own pace, so once all have come, any one is enough."""
    return _without_blanks(
        when=[quoted(table.name) for table in inputs] if inputs[1:] else quoted(inputs[0].name),
        on_repeat="refire" if inputs[1:] else None,
        wait_for_upstream=any(table.built for table in inputs),
    )


def _asset(table: Table) -> Document:
    descriptions = (text_at(node, "description") for node in table.nodes)
    groups = (group_of(node) or text_at(node, "source_name") for node in table.nodes)
    return _without_blanks(
        description=_description(next(filter(None, descriptions), "")), group=next(filter(None, groups), None)
    )


def _freshness(source: object) -> int | None:
    """The age at which dbt calls it stale."""
    for level in ("error_after", "warn_after"):
        limit = value_at(source, "freshness", level)
        if (count := count_at(limit, "count")) and (period := _PERIODS.get(text_at(limit, "period") or "")):
            return count * period
    return None


def _description(text: str) -> str:
    return shortened(text.strip(), _DESCRIPTION_LENGTH)


def _legal(name: str) -> str:
    return re.sub(r"^[.-]|[^A-Za-z0-9_.-]", "_", name)[:_NAME_LENGTH]


def _without_blanks(**settings: object) -> Document:
    return {key: value for key, value in settings.items() if value}
