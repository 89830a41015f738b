"""The public client for steering and repairing."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import date, timedelta
from itertools import islice
from typing import Self

from streamer import limits, times
from streamer.client.assets import Assets
from streamer.client.cancelling import cancel_runs
from streamer.client.repairs import backfills, consequences, failures
from streamer.client.repairs.answers import BackfillProgress, Outcome, Repair, outcome, repair
from streamer.client.repairs.requests import ChangeRequest, whoami
from streamer.client.run_reports import find_runs, no_such_run
from streamer.client.running.reporters import Reporters, rivalry_notes
from streamer.client.triggers import check_partition, explain, partition_rows
from streamer.client.upstream import Upstream, explain_upstream
from streamer.client.view import View
from streamer.client.watches.reports import WatchReports
from streamer.definitions.assets import Asset
from streamer.definitions.plan import Plan
from streamer.definitions.schedules import CronPartitionTimetable
from streamer.definitions.values import read_moment
from streamer.engine.asset_commands import declared_asset, retraction_commands
from streamer.engine.explanation import Explanation, PartitionedExplanation
from streamer.engine.lineage import Lineage
from streamer.engine.selecting import planned_partitions, read_time
from streamer.errors import InputError, NotFound
from streamer.kafka.applied import read_catalogue
from streamer.kafka.connection import Connection
from streamer.kafka.settings import ConfigSource
from streamer.messages.fields import check_text
from streamer.messages.formats import RUN
from streamer.messages.records import Row, RunRecord
from streamer.wording import counted, shortened

_LARGEST_BACKFILL = 1_000_000


class Steering:
    """Steers triggers and repairs runs, as the commands do. It keeps no connection open, and threads may share it.

    Each change takes a `reason`, which is kept with `by`, and `dry_run`. With a `request_id` of your own, a call that
    is repeated is carried out once. It waits for the workers until `wait` seconds pass without progress. A mistake in
    what is asked raises, and nothing is sent; what cannot be done is `refused` in the answer, whose `ok` is then false.
    """

    def __init__(
        self,
        bootstrap_servers: str | None = None,
        *,
        prefix: str | None = None,
        kafka_config: ConfigSource | None = None,
        schema_registry: str | None = None,
        by: str | None = None,
        wait: float = 10,
    ) -> None:
        self._set_up(Connection(bootstrap_servers, prefix, kafka_config, schema_registry), by, wait, None)

    @classmethod
    def over(
        cls,
        connection: Connection,
        *,
        by: str | None = None,
        wait: float = 10,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Self:
        """For Streamer's own commands and pages: `Connection` is not public."""
        steering = cls.__new__(cls)
        steering._set_up(connection, by, wait, on_progress)
        return steering

    def _set_up(
        self, connection: Connection, by: str | None, wait: float, on_progress: Callable[[int, int], None] | None
    ) -> None:
        self._connection, self._wait, self._on_progress = connection, wait, on_progress or (lambda done, total: None)
        self._by = whoami() if by is None else by
        check_text(self._by, "the name of who asks", limits.KEY_LENGTH)

    def explain(
        self, trigger: str, partition_key: str | None = None, *, limit: int = 10
    ) -> Explanation | PartitionedExplanation:
        """Why it has or has not fired, and what became of its latest run."""
        with View(self._connection, partitions_of=[trigger]) as view:
            explanation = explain(view, Assets(view), trigger, partition_key, limit)
        own_topic = explanation["definition"].get("topic")
        reporting = Reporters(self._connection).live([own_topic] if own_topic else [])
        explanation["notes"] += rivalry_notes(reporting, trigger) + self._watch_notes(view, [trigger])
        return explanation

    def upstream(self, trigger: str, partition_key: str | None = None, *, limit: int = 10) -> Upstream:
        """Follows what is missing to its root causes."""
        with View(self._connection) as view:
            view.catalogue.trigger(trigger)
            view.read_partitions_of({trigger, *Lineage(view.catalogue).upstream_of(trigger)})
            upstream = explain_upstream(view, trigger, partition_key, limit)
        upstream["notes"] += self._watch_notes(view, {trigger, *(step["trigger"] for step in upstream["steps"])})
        return upstream

    def pause(
        self, trigger: str, *, reason: str | None = None, dry_run: bool = False, request_id: str | None = None
    ) -> Repair:
        """It goes on counting events, but fires nothing."""
        request = self._request(reason, dry_run, request_id)
        request.add(request.command("pause", self._plan(trigger).name), f"Would pause {trigger}.")
        return repair(request.send())

    def resume(
        self,
        trigger: str,
        *,
        drop: bool = False,
        reason: str | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Repair:
        """Fires what is ready or, with `drop`, discards all that waits."""
        request = self._request(reason, dry_run, request_id)
        with View(self._connection) as view:
            view.catalogue.trigger(trigger)
        waiting = counted(status["waiting"] if (status := view.status(trigger)) else 0, "waiting partition")
        effect = f"discard its {waiting}" if drop else f"fire what is ready of its {waiting}"
        request.add(request.command("resume", trigger, drop=drop), f"Would resume {trigger}, and {effect}.")
        return repair(request.send())

    def fire(
        self,
        trigger: str,
        *partition_keys: str,
        logical_date: date | str | None = None,
        reason: str | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Repair:
        """A run for each key, whatever the condition and the holds. It has no events: to keep those, use `rerun`."""
        request, plan = self._request(reason, dry_run, request_id), self._plan(trigger)
        when = None if logical_date is None else read_time(plan, logical_date, "--logical-date")
        for key in _distinct(partition_keys, "the partition key") or [""]:
            command = request.command("fire", trigger, partition_key=key or None, logical_date=when)
            request.add(command, f"Would fire {_named(trigger, key)}.")
        return repair(request.send(), warnings=consequences.key_warnings(plan, partition_keys))

    def clear(
        self,
        trigger: str,
        partition_key: str | None = None,
        *,
        reason: str | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Repair:
        """Discards what waits, and what is remembered as fired."""
        request = self._request(reason, dry_run, request_id)
        check_partition(self._plan(trigger), partition_key)
        command = request.command("clear", trigger, partition_key=partition_key)
        request.add(command, f"Would clear {_named(trigger, partition_key)}.")
        if not dry_run:
            return repair(request.send())
        with View(self._connection, partitions_of=[trigger]) as view:
            known, status = view.stored[trigger].readiness.keys(), view.status(trigger)
        warnings = [view.warning(view.as_of(trigger))]
        if partition_key is None and status and status["backfills"]:
            warnings.append(f"Clearing would also cancel the backfills that {trigger} has queued.")
        chosen = sorted(known if partition_key is None else known & {partition_key})
        return repair(request.send(), partition_rows(view, trigger, chosen), warnings)

    def backfill(
        self,
        trigger: str,
        *partition_keys: str,
        from_partition: str | None = None,
        to_partition: str | None = None,
        from_tick: date | str | None = None,
        to_tick: date | str | None = None,
        newest_first: bool = False,
        downstream: bool = False,
        reason: str | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Repair:
        """Fires the listed partitions, a range of them or a range of ticks. `downstream` also lists what follows."""
        request, catalogue = self._request(reason, dry_run, request_id), read_catalogue(self._connection)
        plan, keys = catalogue.plan(trigger), _distinct(partition_keys, "the partition key")
        arguments = backfills.selection(plan, (from_tick, to_tick), (from_partition, to_partition), keys)
        if newest_first and plan.builds_on:
            raise InputError(f"{trigger} builds on its own earlier partitions, so it cannot go newest first.")
        command = request.command("backfill", trigger, newest_first=newest_first, **arguments)
        runs = list(islice(planned_partitions(plan, command), _LARGEST_BACKFILL + 1))
        if len(runs) > _LARGEST_BACKFILL:
            raise InputError(f"That range has more than {_LARGEST_BACKFILL:,} runs. Backfill it in parts.")
        how_many = counted(len(runs), "partition" if plan.partitioned else "tick")
        request.add(command | {"total": len(runs)}, f"Would backfill {how_many} of {trigger}.")
        warnings = consequences.key_warnings(plan, keys) if keys else []
        if (
            from_tick is not None
            and runs
            and isinstance(plan.schedule, CronPartitionTimetable)
            and plan.schedule.run_offset
        ):
            warnings.append(
                f"--from and --to select ticks, and {trigger} has a run_offset, so these are the partitions "
                f"{runs[0].key} to {runs[-1].key}. To select by partition: --from-partition and --to-partition."
            )
        rows: Iterable[Row] = (
            {"trigger": trigger, "logical_date": times.iso_or_none(run.logical_date), "partition_key": run.key or None}
            for run in runs
        )
        answer = repair(request.send(len(runs)), rows if dry_run else (), warnings)
        if downstream:
            answer["downstream"] = consequences.what_follows(catalogue, trigger, [run.key or "" for run in runs])
        return answer

    def backfills(self, *triggers: str) -> list[BackfillProgress]:
        """Newest first: those under way, and those that Kafka still holds the request of."""
        with View(self._connection) as view:
            names = [view.catalogue.trigger(name)["name"] for name in triggers]
        return [progress for progress, _ in backfills.read_backfills(self._connection, view, names)]

    def cancel_backfill(
        self, backfill_id: str, *, reason: str | None = None, dry_run: bool = False, request_id: str | None = None
    ) -> Repair:
        """It fires no more, and its runs that no runner has taken are cancelled. Those that have started go on."""
        request = self._request(reason, dry_run, request_id)
        progress, runs = self._backfill(backfill_id)
        name, outcomes = progress["trigger"], []
        if progress["state"] in ("queued", "firing"):
            left = progress["total"] - progress["fired"]
            command = request.command("cancel_backfill", name, backfill_id, target=backfill_id)
            request.add(command, f"Would stop the backfill of {name}, with {left:,} still to fire.")
            # It is refused only if it has fired its last run meanwhile.
            outcomes = [each for each in request.send() if each["status"] != "refused"]
            progress, runs = (progress, runs) if dry_run else self._backfill(backfill_id)
        if waiting := [run["run_id"] for run in runs if run["status"] == "pending"]:
            answers = self.cancel(*waiting, reason=reason, dry_run=dry_run)["outcomes"]
            how_many = counted(sum(each["status"] != "refused" for each in answers), "pending run")
            status, verb = ("planned", "Would cancel") if dry_run else ("done", "Cancelled")
            outcomes.append(outcome("cancel_backfill", name, status, f"{verb} {how_many} of the backfill."))
        nothing = outcome("cancel_backfill", name, "refused", "The backfill has nothing left to fire or to start.")
        going_on = [f"{run['run_id']} has started, and goes on." for run in runs if run["status"] == "started"]
        return repair(outcomes or [nothing], warnings=going_on)

    def rerun(
        self, *run_ids: str, reason: str | None = None, dry_run: bool = False, request_id: str | None = None
    ) -> Repair:
        """A new run for each, with the first one's key, dates, events and params."""
        request, wanted = self._request(reason, dry_run, request_id), _distinct(run_ids, "a run's id")
        found = find_runs(self._connection, wanted) if wanted else {}
        if unknown := [run_id for run_id in wanted if run_id not in found]:
            raise NotFound(no_such_run(unknown[0]))
        for run_id in wanted:
            _add_rerun(request, found[run_id].run, found[run_id].status, only_failed=False)
        unfinished = [
            f"{run_id} is still {each.status}, so its work may be done twice. `streamer runs cancel` ends it."
            for run_id, each in found.items()
            if not each.final
        ]
        return repair(request.send(), warnings=unfinished)

    def rerun_failed(
        self,
        *triggers: str,
        since: date | timedelta | str | None = None,
        reason: str | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Repair:
        """Reruns each partition whose latest run failed or timed out, and was fired `since` a time or so long ago."""
        request = self._request(reason, dry_run, request_id)
        earliest = 0 if since is None else read_moment(since, "--since")
        with View(self._connection) as view:
            names = [view.catalogue.trigger(name)["name"] for name in triggers] or list(view.catalogue.triggers)
            unrepaired = failures.unrepaired(self._connection, view, names)
        failed = {each.run_id: each for each in unrepaired if each.fired_at >= earliest}
        for run in failures.read_runs(self._connection, failed.values()):
            failure = failed.pop(run["run_id"])
            what = failure.status + (f": {shortened(failure.message, 200)}" if failure.message else "")
            _add_rerun(request, run, what, only_failed=True)
        gone = [
            outcome(
                "rerun",
                each.trigger,
                "refused",
                f"Kafka no longer holds {run_id}, of {_named(each.trigger, each.partition_key)}. "
                "`streamer triggers fire` starts a run without its events.",
                partition_key=each.partition_key,
                rerun_of=run_id,
            )
            for run_id, each in failed.items()
        ]
        return repair(request.send() + gone, warnings=[view.warning(view.as_of())])

    def cancel(self, *run_ids: str, reason: str | None = None, dry_run: bool = False) -> Repair:
        """A pending run is never started, and a running one is ended."""
        outcomes: list[Outcome] = []
        wanted = _distinct(run_ids, "a run's id")
        for each in cancel_runs(self._connection, wanted, by=self._by, reason=reason, dry_run=dry_run):
            status = "refused" if not each["done"] else "planned" if dry_run else "done"
            details = {"run_id": each["run_id"], "partition_key": each["partition_key"]}
            outcomes.append(outcome("cancel", each["trigger"], status, each["message"], **details))
        return repair(outcomes)

    def retract(
        self,
        asset: Asset | str,
        partition_key: str | None = None,
        *,
        reason: str | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Repair:
        """Takes back what the asset said for that key. Without one, its events that had none."""
        request, catalogue = self._request(reason, dry_run, request_id), read_catalogue(self._connection)
        name = asset.name if isinstance(asset, Asset) else asset
        commands = [
            request.command(**each)
            for each in retraction_commands(
                catalogue, {declared_asset(catalogue, name): []}, partition_key, lambda *_: ()
            )
        ]
        name, readers = catalogue.listed_as(name), [command["trigger"] for command in commands]
        for command in commands:
            request.add(command, f"Would retract {_named(name, partition_key)} from {command['trigger']}.")
        warnings = [] if commands else [f"No trigger waits for {name}, so there is nothing to take back."]
        if partition_key is None and any(catalogue.plan(each).partitioned for each in readers):
            warnings.append("Without --partition, only events that had no key are taken back.")
        outcomes = request.send()
        used = consequences.runs_that_used(self._connection, catalogue, readers, name, partition_key)
        return repair(outcomes, used, warnings)

    def _request(self, reason: str | None, dry_run: bool, request_id: str | None) -> ChangeRequest:
        return ChangeRequest(self._connection, self._by, self._wait, self._on_progress, reason, dry_run, request_id)

    def _watch_notes(self, view: View, triggers: Iterable[str]) -> list[str]:
        with WatchReports(self._connection) as reports:
            reports.refresh()
            return reports.notes(view.catalogue, triggers)

    def _plan(self, trigger: str) -> Plan:
        return read_catalogue(self._connection).plan(trigger)

    def _backfill(self, id: str) -> tuple[BackfillProgress, list[Row]]:
        with View(self._connection) as view:
            for progress, runs in backfills.read_backfills(self._connection, view, only=id):
                return progress, runs
        raise NotFound(f"There is no backfill {id!r:.80}; `streamer triggers backfills` shows the ids.")


def _add_rerun(request: ChangeRequest, run: RunRecord, status: str, only_failed: bool) -> None:
    run_id, key = run["run_id"], run["partition_key"]
    command = request.command("rerun", run["trigger"], run_id, run=RUN.encode(run), only_failed=only_failed)
    would = f"Would rerun {_named(run['trigger'], key)}, {run_id} ({status})."
    request.add(command, would, partition_key=key, rerun_of=run_id)


def _distinct(texts: tuple[str, ...], what: str) -> list[str]:
    for text in texts:
        check_text(text, what, limits.KEY_LENGTH)
    return list(dict.fromkeys(texts))


def _named(name: str, key: str | None) -> str:
    return f"{name} [{key}]" if key else name
