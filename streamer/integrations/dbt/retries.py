"""`dbt retry` overwrites the results that say what was already published, so they are kept beside it."""

from __future__ import annotations

from pathlib import Path

from streamer.integrations.dbt.artifacts import RESULTS, Result, RunResults
from streamer.integrations.documents import write_json

EARLIER_RESULTS = "run_results.previous.json"


def earlier_results(run: RunResults, target_dir: Path) -> RunResults | None:
    path = target_dir / EARLIER_RESULTS
    return RunResults(path) if run.options.retry and path.exists() else None


def keep_results(state_dir: Path, target_dir: Path) -> None:
    """Call before a retry of the results in `state_dir`. A retry of a retry needs those of every attempt."""
    run = RunResults(state_dir / RESULTS)
    earlier = earlier_results(run, state_dir)
    # dbt 2 retries without --empty and --sample, but the tables that they left must not be released.
    is_whole = not (run.options.empty or run.options.sample)
    entries = [*(earlier.entries if earlier else []), *run.entries] if is_whole else []
    document = run.document | {"results": list({entry["unique_id"]: entry for entry in entries}.values())}
    write_json(target_dir / EARLIER_RESULTS, document)


def carried_over(result: Result, earlier: Result | None) -> int:
    """How many batches, at the end of a retry's successful ones, dbt only copied from the attempt before."""
    if earlier is None or not (earlier.batches and earlier.failed_batches):
        return 0
    return len(earlier.batches) if result.batches[-len(earlier.batches) :] == earlier.batches else 0
