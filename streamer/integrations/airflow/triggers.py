"""One DAG as a trigger."""

from __future__ import annotations

from typing import Any

from streamer import limits
from streamer.definitions.building import read_plan
from streamer.definitions.conditions import SCHEDULE, Leaf, join
from streamer.definitions.feasibility import check_feasible
from streamer.definitions.plan import Plan, read_name
from streamer.integrations.airflow.assets import ALIAS, DagAssets
from streamer.integrations.airflow.encoded import Encoded, NotCarried, unpack
from streamer.integrations.airflow.mappers import mapper_of
from streamer.integrations.airflow.timetables import schedule_of

_KEYS_AT_RUNTIME = ("PartitionedAtRuntime", "PartitionAtRuntime")
_WITH_ASSETS = ("AssetTriggeredTimetable", "PartitionedAssetTimetable", "AssetOrTimeSchedule", "AssetAndTimeSchedule")


class DagTrigger:
    """`settings` are as in YAML, and `notes` say what differs. Making one raises NotCarried or Invalid."""

    def __init__(self, dag: dict[str, Any], assets: DagAssets, url: str, usual_max_active_runs: int) -> None:
        if "error" in dag:
            raise NotCarried(f"Airflow cannot store it: {dag['error']}")
        if not dag["allows_manual_runs"]:
            raise NotCarried("its allowed_run_types lacks `manual`, so Airflow's API would not start it")
        self._dag, self._assets = dag, assets
        self.name = read_name(dag["dag_id"], "trigger")
        self.notes: list[str] = []
        self.settings = {key: dag[key] for key in ("description", "tags") if dag[key]}
        self.settings |= self._when(dag["timetable"])
        if dag["max_active_runs"] != usual_max_active_runs:
            self.settings["max_active_runs"] = dag["max_active_runs"]
        self.settings["job"] = self._job(url)
        if dag["reads_triggering_events"] and "when" in self.settings:
            self.notes.append("triggering_asset_events will be empty; read dag_run.conf['streamer']['events'] instead")
        if "manual" not in self.settings:
            self._note_run_type()
        self.plan: Plan = read_plan(self.name, assets.declared.project, self.settings, assets.declared)
        check_feasible(self.plan)

    def _note_run_type(self) -> None:
        why = "every DAG run that Streamer starts is `manual`"
        if tasks := ", ".join(self._dag["latest_only_tasks"]):
            self.notes.append(
                f"LatestOnlyOperator ({tasks}) no longer skips anything, even in a backfill or a catchup: {why}"
            )
        if self._dag["reads_run_type"]:
            self.notes.append(f"its file reads run_type, and {why}; read dag_run.conf['streamer']['reason'] instead")

    def _when(self, timetable: Encoded) -> dict[str, Any]:
        name, fields = unpack(timetable)
        if name in ("NullTimetable", *_KEYS_AT_RUNTIME):
            return {"manual": True}
        if name not in _WITH_ASSETS:
            return {"schedule": self._schedule(timetable)}
        condition = self._assets.condition_of(fields["asset_condition"])
        settings: dict[str, Any] = {"when": str(condition)}
        if name == "PartitionedAssetTimetable":
            settings |= self._mappers(fields, list(condition.operands()))
        elif "timetable" in fields and unpack(fields["timetable"])[0] != "NullTimetable":
            needs_both = name == "AssetAndTimeSchedule"
            settings["when"] = str(join("&" if needs_both else "|", [Leaf(SCHEDULE), condition]))
            settings["schedule"] = self._schedule(fields["timetable"], can_catch_up=not needs_both)
            if unpack(fields["timetable"])[0] == "CronPartitionTimetable":
                self.notes.append("its ticks have partition keys, so only events that have one count")
        elif name == "AssetAndTimeSchedule":
            return {"manual": True}
        if fields.get("batch_asset_events") is False:
            if "schedule" in settings:
                self.notes.append("events that wait together share a run: `max_events` cannot stand beside a schedule")
            else:
                settings["max_events"] = 1
        return settings

    def _schedule(self, timetable: Encoded, can_catch_up: bool = True) -> object:
        dag = self._dag
        if dag["catchup"] and not can_catch_up:
            self.notes.append("catchup is not carried over: a tick that still waits for data is replaced by the next")
            dag = dag | {"catchup": False}
        schedule = schedule_of(timetable, dag, self.notes.append)
        is_plain = schedule == {"kind": "cron", "cron": schedule.get("cron")} and isinstance(schedule["cron"], str)
        return schedule["cron"] if is_plain else schedule

    def _mappers(self, fields: dict[str, Any], operands: list[str]) -> dict[str, Any]:
        own = {self._assets.name_of(asset): mapper_of(mapper) for asset, mapper in fields["partition_mapper_config"]}
        settings: dict[str, Any] = {"partition_by": mapper_of(fields["default_partition_mapper"])}
        if inputs := {name: {"mapper": own[name]} for name in operands if name in own}:
            settings["inputs"] = inputs
        # Airflow's rule for a late event. It makes no difference where any one event is enough.
        mappers = [own.get(name, settings["partition_by"]) for name in operands]
        if len(mappers) > 1 or any(isinstance(each, dict) and each["kind"] == "rollup" for each in mappers):
            settings["on_repeat"] = "rearm"
        return settings

    def _job(self, url: str) -> dict[str, Any]:
        """This also sets the outlets. Where tasks choose keys or assets as they run, only Airflow knows the events."""
        dag = self._dag
        has_own_keys = bool(dag["outlets"]) and unpack(dag["timetable"])[0] in _KEYS_AT_RUNTIME
        names = dict.fromkeys(self._assets.name_of(each) for each in dag["outlets"] if each["__type"] != ALIAS)
        if names:
            self.settings["produces" if has_own_keys else "outlets"] = list(names)
        airflow = {"url": url, "dag_id": dag["dag_id"]}
        if has_own_keys or any(each["__type"] == ALIAS for each in dag["outlets"]):
            airflow["publish_events"] = True
        concurrency = min(dag["max_active_runs"], limits.RUNNER_SLOTS)
        return {"airflow": airflow} | ({"concurrency": concurrency} if concurrency > 1 else {})
