"""The public client for steering and repairing. Each change is planned once, and then previewed or carried out."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import date, timedelta
from typing import Self

from streamer import limits
from streamer.control.answers import Repair
from streamer.control.backfilling import plan_backfill, plan_cancel_backfill
from streamer.control.cancelling import plan_cancel
from streamer.control.catching_up import deadline_after, wait_for_workers
from streamer.control.completing import plan_complete
from streamer.control.confirming import Confirmation
from streamer.control.dead_letters import plan_replay
from streamer.control.marking import plan_mark, plan_skip
from streamer.control.ownership import check_ownership
from streamer.control.plans import ChangePlan
from streamer.control.requests import ChangeRequest, distinct, whoami
from streamer.control.rerunning import plan_cancel_rerun, plan_rerun, plan_rerun_failed
from streamer.control.retracting import plan_retract
from streamer.control.triggers import plan_clear, plan_fire, plan_mark_done, plan_pause, plan_resume
from streamer.definitions.assets import Asset
from streamer.engine.asset_commands import declared_asset
from streamer.engine.explanation import Explanation, PartitionedExplanation
from streamer.engine.lineage import Lineage
from streamer.kafka.applied import read_catalogue
from streamer.kafka.connection import Connection
from streamer.kafka.settings import ConfigSource
from streamer.messages.fields import check_text
from streamer.query.assets import Assets
from streamer.query.backfills import BackfillProgress, read_backfills
from streamer.query.key_ranges import AssetPartitions, key_ranges, read_span
from streamer.query.ledger import backlog_warning, read_entries, why_not_remembered
from streamer.query.pools import crowding
from streamer.query.runners import Runners
from streamer.query.runs import RunIndex
from streamer.query.triggers import explain
from streamer.query.upstream import Upstream, explain_upstream
from streamer.query.view import View
from streamer.query.watch_reports import WatchReports


class Steering:
    """Steers triggers and repairs runs, as the commands do. It keeps no connection open, and threads may share it.

    Each change takes a `reason`, which is kept with `by`, and `dry_run`. With a `request_id` of your own, a call that
    is repeated is carried out once. It waits for the workers until `wait` seconds pass without progress. A mistake in
    what is asked raises, and nothing is sent; what cannot be done is `refused` in the answer, whose `ok` is then false.
    """

    _confirmation: Confirmation | None = None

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
        self._set_up(Connection(bootstrap_servers, prefix, kafka_config, schema_registry), by, wait)

    @classmethod
    def over(
        cls,
        connection: Connection,
        *,
        by: str | None = None,
        wait: float = 10,
        on_progress: Callable[[int, int], None] | None = None,
        is_verified: bool = False,
        projects: frozenset[str] | None = None,
    ) -> Self:
        """For Streamer's own commands and pages: `Connection` is not public."""
        steering = cls.__new__(cls)
        steering._set_up(connection, by, wait, on_progress, is_verified, projects)
        return steering

    def through(self, confirmation: Confirmation) -> Self:
        """For Streamer's own pages: its next change is made only as it was previewed."""
        self._confirmation = confirmation
        return self

    def _set_up(
        self,
        connection: Connection,
        by: str | None,
        wait: float,
        on_progress: Callable[[int, int], None] | None = None,
        is_verified: bool = False,
        projects: frozenset[str] | None = None,
    ) -> None:
        self._connection, self._wait, self._on_progress = connection, wait, on_progress or (lambda done, total: None)
        self._is_verified, self._projects = is_verified, projects
        self._by = whoami() if by is None else by
        check_text(self._by, "the name of who asks", limits.KEY_LENGTH)

    def explain(
        self, trigger: str, partition_key: str | None = None, *, limit: int = 10
    ) -> Explanation | PartitionedExplanation:
        """Why it has or has not fired, and what became of its latest run."""
        with View(self._connection) as view:
            view.read_partitions_of({trigger, *crowding(view, [trigger])})
            with Runners(self._connection) as runners:
                explanation = explain(view, Assets(view), runners.workload, trigger, partition_key, limit)
        explanation["notes"] += runners.notes(trigger) + self._watch_notes(view, [trigger])
        return explanation

    def upstream(self, trigger: str, partition_key: str | None = None, *, limit: int = 10) -> Upstream:
        """Follows what is missing to its root causes."""
        with View(self._connection) as view, Runners(self._connection) as runners:
            view.catalogue.trigger(trigger)
            on_the_way = {trigger, *Lineage(view.catalogue).upstream_of(trigger)}
            view.read_partitions_of(on_the_way | crowding(view, on_the_way))
            upstream = explain_upstream(view, runners, trigger, partition_key, limit)
        upstream["notes"] += self._watch_notes(view, {trigger, *(step["trigger"] for step in upstream["steps"])})
        return upstream

    def partitions(
        self,
        asset: Asset | str,
        *,
        missing: bool = False,
        from_partition: str | None = None,
        to_partition: str | None = None,
    ) -> AssetPartitions:
        """The asset's keys and their standings. With `missing`, the gaps, and what is retracted or in doubt."""
        span, catalogue = read_span(from_partition, to_partition), read_catalogue(self._connection)
        name = declared_asset(catalogue, _name_of(asset))
        if why := why_not_remembered(catalogue, name):
            return {"asset": name, "ranges": [], "warnings": [why]}
        behind = wait_for_workers(self._connection, catalogue, deadline_after(self._wait))
        with View(self._connection) as view:
            ranges, note = key_ranges(read_entries(self._connection, view, [name])[name], span, missing)
        return {"asset": name, "ranges": ranges, "warnings": list(filter(None, [behind, backlog_warning(view), note]))}

    def pause(
        self, trigger: str, *, reason: str | None = None, dry_run: bool = False, request_id: str | None = None
    ) -> Repair:
        """It goes on counting events, but fires nothing."""
        return self._answer(plan_pause(self._request(reason, request_id), trigger), dry_run)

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
        return self._answer(plan_resume(self._request(reason, request_id), trigger, drop), dry_run)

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
        return self._answer(
            plan_fire(self._request(reason, request_id), trigger, partition_keys, logical_date), dry_run
        )

    def mark_done(
        self,
        trigger: str,
        *partition_keys: str,
        skipped: bool = False,
        reason: str | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Repair:
        """Each was done by hand: it has succeeded with no run, and its outlets are published, or `skipped`."""
        return self._answer(
            plan_mark_done(self._request(reason, request_id), trigger, partition_keys, skipped), dry_run
        )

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
        return self._answer(plan_clear(self._request(reason, request_id), trigger, partition_key), dry_run)

    def backfill(
        self,
        trigger: str,
        *partition_keys: str,
        from_partition: str | None = None,
        to_partition: str | None = None,
        from_tick: date | str | None = None,
        to_tick: date | str | None = None,
        missing: bool = False,
        newest_first: bool = False,
        downstream: bool = False,
        follow: bool = False,
        reason: str | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Repair:
        """Fires the listed partitions, a range of them or a range of ticks. `downstream` also lists what follows.

        `missing` selects those whose condition holds and that have no successful run, among any that are given.
        It returns once a worker has taken the backfill or, with `follow`, once its last run has fired.
        """
        plan = plan_backfill(
            self._request(reason, request_id),
            trigger,
            distinct(partition_keys, "the partition key"),
            (from_partition, to_partition),
            (from_tick, to_tick),
            missing=missing,
            newest_first=newest_first,
            downstream=downstream,
            follow=follow,
        )
        return self._answer(plan, dry_run)

    def backfills(self, *triggers: str) -> list[BackfillProgress]:
        """Newest first: those under way, and those that Kafka still holds the request of."""
        with View(self._connection) as view, RunIndex(self._connection) as runs:
            return read_backfills(runs, view, [view.catalogue.trigger(name)["name"] for name in triggers])

    def cancel_backfill(
        self, backfill_id: str, *, reason: str | None = None, dry_run: bool = False, request_id: str | None = None
    ) -> Repair:
        """It fires no more, and its runs that no runner has taken are cancelled. Those that have started go on."""
        return self._answer(plan_cancel_backfill(self._request(reason, request_id), backfill_id), dry_run)

    def rerun(
        self, *run_ids: str, reason: str | None = None, dry_run: bool = False, request_id: str | None = None
    ) -> Repair:
        """A new run for each, with the first one's key, dates, events and params."""
        return self._answer(plan_rerun(self._request(reason, request_id), run_ids), dry_run)

    def rerun_failed(
        self,
        *triggers: str,
        since: date | timedelta | str | None = None,
        reason: str | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Repair:
        """Reruns each partition whose latest run failed or timed out, and was fired `since` a time or so long ago."""
        return self._answer(plan_rerun_failed(self._request(reason, request_id), triggers, since), dry_run)

    def cancel_rerun(
        self, *run_ids: str, reason: str | None = None, dry_run: bool = False, request_id: str | None = None
    ) -> Repair:
        """Takes back the reruns of these runs that are queued, and have not fired."""
        return self._answer(plan_cancel_rerun(self._request(reason, request_id), run_ids), dry_run)

    def cancel(self, *run_ids: str, reason: str | None = None, dry_run: bool = False) -> Repair:
        """A pending run is never started, and a running one is ended."""
        return self._answer(plan_cancel(self._request(reason), run_ids), dry_run)

    def mark(
        self,
        *assets: Asset | str,
        partition_keys: Iterable[str] = (),
        from_partition: str | None = None,
        to_partition: str | None = None,
        reason: str | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Repair:
        """The listed keys are present, or a range of them, or with neither, no key. Only news that waited fires."""
        request = self._request(reason, request_id)
        return self._answer(
            plan_mark(request, list(map(_name_of, assets)), partition_keys, from_partition, to_partition), dry_run
        )

    def skip(
        self,
        asset: Asset | str,
        *,
        partition_keys: Iterable[str] = (),
        from_partition: str | None = None,
        to_partition: str | None = None,
        reason: str | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Repair:
        """There is nothing new for these keys, which are selected as for `mark`. One that is present stays so."""
        request = self._request(reason, request_id)
        return self._answer(plan_skip(request, _name_of(asset), partition_keys, from_partition, to_partition), dry_run)

    def complete(
        self,
        asset: Asset | str,
        through: date | str,
        *,
        reason: str | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Repair:
        """Nothing more is expected for the asset before this time, which is UTC unless it has an offset."""
        return self._answer(plan_complete(self._request(reason, request_id), _name_of(asset), through), dry_run)

    def retract(
        self,
        asset: Asset | str,
        partition_key: str | None = None,
        *,
        downstream: bool = False,
        reason: str | None = None,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Repair:
        """Takes back what the asset said for that key and the finer ones inside it, or without one, for no key.

        `downstream` also takes back what was built from it.
        """
        return self._answer(
            plan_retract(self._request(reason, request_id), _name_of(asset), partition_key, downstream), dry_run
        )

    def replay(
        self, *dead_letter_ids: int, everything: bool = False, dry_run: bool = False, request_id: str | None = None
    ) -> Repair:
        """Sends these dead letters again, or with `everything`, all that have not been replayed. None is sent twice."""
        return self._answer(plan_replay(self._request(None, request_id), dead_letter_ids, everything), dry_run)

    def _request(self, reason: str | None, request_id: str | None = None) -> ChangeRequest:
        return ChangeRequest(
            self._connection,
            self._by,
            reason,
            request_id,
            self._wait,
            self._on_progress,
            self._is_verified,
            self._projects,
        )

    def _answer(self, plan: ChangePlan, dry_run: bool) -> Repair:
        if (projects := plan.request.projects) is not None:
            check_ownership(read_catalogue(plan.request.connection), (step.expected for step in plan.steps), projects)
        if self._confirmation:
            return self._confirmation.answer(plan, dry_run)
        return plan.preview() if dry_run else plan.carry_out()

    def _watch_notes(self, view: View, triggers: Iterable[str]) -> list[str]:
        with WatchReports(self._connection) as reports:
            reports.refresh()
            return reports.notes(view.catalogue, triggers)


def _name_of(asset: Asset | str) -> str:
    return asset.name if isinstance(asset, Asset) else asset
