"""One OpenLineage event, checked and cut down to what decides an update."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from streamer.errors import InputError
from streamer.integrations.documents import list_at, required_text, text_at, time_at, value_at
from streamer.integrations.openlineage.outputs import OutputDataset, read_output
from streamer.redact import without_secrets

_FAILURES = ("FAIL", "ABORT")
_EVENT_TYPES = ("START", "RUNNING", "COMPLETE", *_FAILURES, "OTHER")
# No facet tells of `--empty`, but dbt then writes this in place of each ref and source.
_EMPTIED_INPUT = re.compile(r"\(select \* from [^()\n]{1,500} where false limit 0\)")


@dataclass(frozen=True, slots=True)
class Report:
    kind: str | None
    run_id: str
    job: str
    work: tuple[str, ...]
    """What its events' ids follow from."""
    is_batch: bool
    time: datetime | None = None
    outputs: list[OutputDataset] = field(default_factory=list)
    vetoes: dict[str, str] = field(default_factory=dict)
    """The runs that it shows to have updated nothing, and why."""
    notes: list[str] = field(default_factory=list)


def read_report(run_event: object) -> Report | None:
    """None for static lineage: it describes a job or a dataset, and nothing ran. Raises only InputError."""
    if not isinstance(run_event, Mapping):
        raise InputError(f"an OpenLineage event must be a JSON object, not a {type(run_event).__name__}")
    kind = run_event.get("eventType")
    if kind is None and "run" not in run_event and ("job" in run_event or "dataset" in run_event):
        return None
    run_id = required_text(run_event, "an OpenLineage event", "run", "runId")
    job = without_secrets(required_text(run_event, "an OpenLineage event", "job", "name"))
    if kind is not None and kind not in _EVENT_TYPES:
        raise InputError(f"eventType must be one of {', '.join(_EVENT_TYPES)}")
    if not isinstance(run_event.get("outputs"), list | None):
        raise InputError("outputs must be a list of datasets")
    job_type = value_at(run_event, "job", "facets", "jobType")
    # `dbt-ol send-events` makes up new run ids each time it sends the same invocation.
    invocation_id = text_at(run_event, "run", "facets", "dbt_run", "invocation_id")
    work = (invocation_id, job) if invocation_id else (run_id,)
    is_batch = text_at(job_type, "processingType") == "BATCH"
    if (vetoes := _vetoes(run_event, run_id, job_type)) or text_at(job_type, "jobType") == "TEST":
        return Report(kind, run_id, job, work, is_batch, vetoes=vetoes)

    time, outputs, faults = None, [], []
    for output in list_at(run_event, "outputs"):
        try:
            outputs.append(read_output(output))
        except InputError as error:
            faults.append(error)
    try:
        time = time_at(run_event, "eventTime")
    except InputError as error:
        faults.append(error)
    if faults and kind == "COMPLETE" and run_event.get("outputs"):
        raise faults[0]
    # Elsewhere a fault must not cost the run its updates: its COMPLETE may say it all again.
    notes = [f"Warning: passed over part of an event of the job {job}: {fault}." for fault in faults[:1]]
    return Report(kind, run_id, job, work, is_batch, time, outputs, notes=notes)


def _vetoes(run_event: Mapping[str, object], run_id: str, job_type: object) -> dict[str, str]:
    if (kind := run_event.get("eventType")) in _FAILURES:
        return {run_id: f"it reported {kind}"}
    # Airflow reports a skipped task just as one that succeeded. The manual shows how to add this facet.
    if value_at(run_event, "run", "facets", "streamer_skipped") is not None:
        return {run_id: "its task was skipped"}
    sql = text_at(run_event, "job", "facets", "sql", "query") or ""
    if text_at(job_type, "integration") == "DBT" and _EMPTIED_INPUT.search(sql):
        # With structured logs, each statement is a run of its own inside the model's.
        parent = text_at(run_event, "run", "facets", "parent", "run", "runId")
        is_statement = text_at(job_type, "jobType") == "SQL"
        return {parent if parent and is_statement else run_id: "dbt built it with --empty"}
    return {}
