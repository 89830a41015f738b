"""Doing a job once, with no Kafka."""

from __future__ import annotations

import os
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from streamer import limits, times
from streamer.control.consequences import key_warnings
from streamer.definitions.mappers.targets import KeyRefused
from streamer.definitions.model import Definitions
from streamer.definitions.plan import Plan
from streamer.definitions.schedules.base import Tick
from streamer.definitions.timelines import ANY_SEGMENT
from streamer.engine.catalogue import Catalogue
from streamer.engine.driver import Driver
from streamer.engine.inputs.ticks import targets_of
from streamer.engine.revisions import records_of
from streamer.errors import InputError, Interrupted
from streamer.messages.fields import check_text
from streamer.messages.outputs import Run, run_from_record
from streamer.messages.records import EventRecord, MarkerRecord
from streamer.messages.results import CheckedResult, outcome_of
from streamer.publish import trial
from streamer.redact import Secrets
from streamer.runner.building import build_work
from streamer.runner.jobs import Attempt, Cancelled, JobFailed
from streamer.runner.log_forwarding import to_standard_error
from streamer.runner.outlets import outcome_in, skip_markers
from streamer.runner.output import Output
from streamer.runner.processes import Processes
from streamer.runner.stopping import Stopping
from streamer.wording import shortened


class Trial(NamedTuple):
    published: list[EventRecord | MarkerRecord]
    """First what the job published itself, and then what a runner would for it."""
    failure: str | None
    was_stopped: bool = False


def trial_run(plan: Plan, key: str | None, now: int) -> Run:
    """As `triggers fire` would make it, but a schedule's latest tick gives it its dates, and its key if it has none."""
    tick = _latest_tick(plan, now) if key is None else None
    if tick and plan.partitioned:
        with suppress(KeyRefused):
            targets = targets_of(plan, tick)
            key = targets[0].key or None if len(targets) == 1 else None
    if key is not None:
        check_text(key, "The partition key", limits.KEY_LENGTH)
        for warning in key_warnings(plan, [key]):
            raise InputError(warning)
    elif plan.partitioned:
        timeline = plan.timeline
        example = timeline.keys_at(timeline.periods.containing(now // times.SECOND) or 0)[0] if timeline else "KEY"
        raise InputError(f"{plan.name} is partitioned, so add --partition {example.replace(ANY_SEGMENT, 'SEGMENT')}")
    return run_from_record(
        {
            # It is new each time, or Airflow and Kubernetes would find the work of the last try.
            "run_id": f"{plan.name}-try-{secrets.token_hex(5)}",
            "trigger": plan.name,
            "reason": "manual",
            "fired_at": now,
            "partition_key": key,
            "revision": None,
            "logical_date": tick.logical_date if tick else plan.logical_date_of(key) if key else None,
            "data_interval_start": tick.interval_start if tick else None,
            "data_interval_end": tick.interval_end if tick else None,
            "events": [],
            "event_count": 0,
            "missing": (),
            "params": plan.params,
            "outlets": plan.outlets,
            "partition_keys": (key,) if key else None,
            "rerun_of": None,
            "request_id": None,
            "requested_by": None,
            "request_reason": None,
        }
    )


def try_job(definitions: Definitions, run: Run, variables: Mapping[str, str], stopping: Stopping) -> Trial:
    """It makes one attempt, whose output goes to standard error. Raises InputError for a job that could never run.

    A stop cancels the attempt, which also ends work that would outlive a runner.
    """
    job = definitions.jobs[run.trigger]
    attempt = Attempt(
        run=run,
        number=1,
        output=Output(Secrets(os.environ)),
        timeout=job.timeout and job.timeout / times.SECOND,
        interrupt=stopping.interrupt,
        is_cancelled=stopping.requested.is_set,
    )
    with tempfile.TemporaryDirectory(prefix="streamer-try-") as folder, closing(Processes()) as processes:
        (file := Path(folder, "published.jsonl")).touch()
        try:
            work = build_work(job, processes, {**variables, trial.VARIABLE: str(file)}, to_standard_error)
        except InputError as error:
            raise InputError(f"{job.file}: the job of {run.trigger}: {error}") from None
        own = trial.TrialSender(file)
        try:
            work(attempt)
            outcome = outcome_in(lambda: _catalogue_of(definitions), attempt)
        except JobFailed as failure:
            message = attempt.output.secrets.masked(str(failure))
            return Trial([*own.sent(), *_failure_events(definitions.plans[run.trigger], run, message)], message)
        except (Cancelled, Interrupted):
            return Trial(own.sent(), None, was_stopped=True)
        return Trial([*own.sent(), *outcome.events, *skip_markers(outcome, run)], None)


def _failure_events(plan: Plan, run: Run, message: str) -> list[EventRecord]:
    """Those that the worker would publish for `failure_outlets`."""
    printable = shortened(message, limits.MESSAGE_LENGTH).encode(errors="backslashreplace").decode()
    extra = {"run_id": run.run_id, "trigger": run.trigger, "message": printable}
    return outcome_of(replace(run, outlets=plan.failure_outlets), [CheckedResult(extra=extra)]).events


def _latest_tick(plan: Plan, now: int) -> Tick | None:
    """A schedule that has not begun gives its first."""
    if plan.schedule is None:
        return None
    at = plan.schedule.latest_tick(now)
    at = plan.schedule.tick_after(now) if at is None else at
    return None if at is None else plan.schedule.tick(at)


def _catalogue_of(definitions: Definitions) -> Catalogue:
    driver = Driver()
    driver.revise(dict(records_of(definitions)), times.now())
    return driver.router.catalogue
