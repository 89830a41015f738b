"""Which of dbt's results are updates of assets."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from streamer.errors import InputError
from streamer.integrations.dbt.artifacts import MANIFEST, RESULTS, Manifest, Result, RunResults
from streamer.integrations.dbt.batches import batch_keys, keys_between
from streamer.integrations.dbt.retries import EARLIER_RESULTS, carried_over, earlier_results
from streamer.integrations.findings import Findings, checked, stable_id
from streamer.messages.event import Event

BUILDING_COMMANDS = ("build", "run", "seed", "snapshot")

_WHY_NOT_BUILT = {"error": "it failed", "skipped": "dbt skipped it", "reused": "dbt reused it without building"}


def read_artifacts(target_dir: Path, *, include_failed_tests: bool = False) -> Findings:
    """An event for each model, seed, snapshot and microbatch batch that dbt's last invocation built."""
    target_dir = Path(target_dir)
    run = RunResults(target_dir / RESULTS)
    if why := _why_nothing_counts(run):
        return Findings(notes=[f"Skipped all of {target_dir / RESULTS}: {why}."])
    reading = _Reading(run, Manifest(target_dir / MANIFEST), earlier_results(run, target_dir))
    return reading.findings(include_failed_tests)


def _why_nothing_counts(run: RunResults) -> str | None:
    if run.command not in BUILDING_COMMANDS:
        return f"it is from dbt's `{run.command}`, and only {', '.join(BUILDING_COMMANDS)} update data"
    if run.options.empty:
        return "with --empty, dbt builds from no rows"
    if run.options.sample:
        return "with --sample, dbt builds from only some rows"
    return None


class _Reading:
    def __init__(self, run: RunResults, manifest: Manifest, earlier: RunResults | None) -> None:
        self._run = run
        self._manifest = manifest
        self._earlier = earlier.results if earlier else {}
        self._held_earlier = self._unpassed_tests(earlier) if earlier else {}
        self._found = Findings()
        self._note = self._found.notes.append

    def findings(self, include_failed_tests: bool) -> Findings:
        if self._manifest.invocation_id != self._run.invocation_id:
            self._note(
                f"Warning: {MANIFEST} is from another dbt invocation than {RESULTS}; names and tests may differ."
            )
        results = [result for result in self._run.results.values() if result.is_table]
        if not self._run.knows_options:
            shows_empty_build = partial(self._manifest.shows_empty_build, invocation_id=self._run.invocation_id)
            if emptied := next(filter(shows_empty_build, results), None):
                self._note(f"Skipped all of {RESULTS}: the SQL of {emptied.node_id} reads no rows, as with --empty.")
                return self._found
            self._note(
                f"Warning: dbt {self._run.version} does not record --empty, --sample or a retry, so this is taken "
                "for a full build. `streamer dbt --` sees them on the command line."
            )
        unpassed = {}
        if not include_failed_tests:
            unpassed = self._unpassed_tests(self._run)
            results += self._retested()
        for result in results:
            try:
                self._add(result, unpassed.get(result.node_id, []))
            except InputError as error:
                raise InputError(f"Cannot publish {result.node_id}: {error}.") from None
        return self._found

    def _unpassed_tests(self, run: RunResults) -> dict[str, list[str]]:
        """For each node, its tests that failed or that dbt did not come to."""
        failed = [test.node_id for test in run.results.values() if test.is_failed_test]
        by_node: dict[str, list[str]] = {}
        for test in (*failed, *run.tests_cut_off(self._manifest.tests)):
            for node_id in self._manifest.guarded_by(test):
                by_node.setdefault(node_id, []).append(test)
        return by_node

    def _retested(self) -> list[Result]:
        """Models held back before a retry. It runs their tests again, but does not list the models."""
        statuses = {node_id: result.status for node_id, result in self._run.results.items()}
        return [
            self._earlier[node_id]
            for node_id, tests in self._held_earlier.items()
            if node_id in self._earlier
            and self._earlier[node_id].is_built
            and node_id not in statuses
            and all(statuses.get(test, "skipped") != "skipped" for test in tests)
        ]

    def _add(self, result: Result, unpassed: list[str]) -> None:
        if not self._manifest.has_table(result.node_id):
            return
        assets = self._manifest.assets(result.node_id, result.relation)
        asset = assets[0] if assets else None
        if asset is None:
            self._note(f"Skipped {result.node_id}: {MANIFEST} does not name its table.")
        elif not result.is_built:
            self._note(f"Skipped {asset}: {_WHY_NOT_BUILT.get(result.status, f'its status is {result.status}')}.")
        elif unpassed:
            failed = [test for test in unpassed if (ran := self._run.results.get(test)) and ran.is_failed_test]
            why = f"{', '.join(failed)} failed" if failed else f"dbt stopped before it ran {', '.join(unpassed)}"
            self._note(f"Held back {asset}: {why}. --include-failed-tests publishes it anyway.")
        else:
            keys = self._keys(result, asset)
            self._found.events.extend(self._event(result, name, key, name == asset) for name in assets for key in keys)

    def _keys(self, result: Result, asset: str) -> Sequence[str | None]:
        size = self._manifest.setting(result.node_id, "batch_size")
        if result.batches or result.failed_batches:
            return self._new_batches(result, asset, size)
        if self._run.records_options or not self._manifest.is_microbatch(result.node_id):
            return [None]
        if result.event_times:
            return keys_between(result.event_times[0], result.event_times[-1], size)
        self._note(
            f"Warning: dbt {self._run.version} does not list the batches of {asset}, so its event has no partition "
            "key, and partitioned triggers ignore it. Give `streamer dbt --` both --event-time-start and "
            "--event-time-end."
        )
        return [None]

    def _new_batches(self, result: Result, asset: str, size: str | None) -> list[str]:
        built = len(result.batches) - carried_over(result, self._earlier.get(result.node_id))
        if result.failed_batches:
            self._note(f"Skipped {asset} [{', '.join(batch_keys(result.failed_batches, size))}]: dbt failed there.")
        if old := result.batches[built:]:
            self._note(f"Skipped {asset} [{', '.join(batch_keys(old, size))}]: built before this retry.")
        elif self._run.options.retry and not self._earlier:
            self._note(
                f"Warning: a retry also lists the batches of {asset} that had succeeded before, and without "
                f"{EARLIER_RESULTS} they are published again. `streamer dbt -- retry` keeps that file."
            )
        return batch_keys(result.batches[:built], size)

    def _event(self, result: Result, asset: str, key: str | None, is_own_name: bool) -> Event:
        extra: dict[str, object] = {"invocation_id": self._run.invocation_id}
        if (rows := self._run.rows(result)) is not None and key is None:
            extra["rows"] = rows
        event_id = stable_id("dbt", self._run.invocation_id, result.node_id, key, *([] if is_own_name else [asset]))
        source = f"dbt:{result.node_id}"
        return checked(
            Event(asset, id=event_id, time=result.completed_at, partition_key=key, source=source, extra=extra)
        )
