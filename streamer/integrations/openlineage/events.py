"""Which OpenLineage events are updates of assets."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streamer.definitions.assets import without_passwords
from streamer.errors import InputError
from streamer.integrations.documents import count_at, list_at, required_text, text_at, time_at, value_at
from streamer.integrations.findings import Findings, checked, stable_id
from streamer.integrations.openlineage.datasets import asset_name, partition_keys
from streamer.messages.event import Event
from streamer.messages.json_lines import place, read_json_lines

_FAILURES = ("FAIL", "ABORT")
_EVENT_TYPES = ("START", "RUNNING", "COMPLETE", *_FAILURES, "OTHER")


def read_file(path: Path) -> Findings:
    """Read JSON Lines. Each run, dataset and partition counts once, and a run that failed anywhere not at all."""
    by_run: list[tuple[str | None, Findings]] = []
    failed_runs = set()
    for number, run_event in read_json_lines(path):
        run_id = text_at(run_event, "run", "runId")
        try:
            by_run.append((run_id, events_from(run_event)))
        except InputError as error:
            raise InputError(f"{place(path, number)}: {error}") from None
        if run_event.get("eventType") in _FAILURES:
            failed_runs.add(run_id)
    events: dict[str | None, Event] = {}
    for run_id, found in by_run:
        for event in () if run_id in failed_runs else found.events:
            if event.id not in events or "rows" in event.extra:  # Only one of the repeats may have the count.
                events[event.id] = event
    return Findings(list(events.values()), list(dict.fromkeys(note for _, found in by_run for note in found.notes)))


def events_from(run_event: Mapping[str, Any]) -> Findings:
    """Read one OpenLineage event. A repeat of it gives the same ids. Raises only InputError."""
    if not isinstance(run_event, Mapping):
        raise InputError(f"an OpenLineage event must be a JSON object, not a {type(run_event).__name__}")
    event_type = run_event.get("eventType")
    if event_type is None and "run" not in run_event and ("job" in run_event or "dataset" in run_event):
        return Findings()  # Static lineage: it describes a job or a dataset, and nothing ran.
    run_id = required_text(run_event, "an OpenLineage event", "run", "runId")
    job = without_passwords(required_text(run_event, "an OpenLineage event", "job", "name"))
    if event_type is not None and event_type not in _EVENT_TYPES:
        raise InputError(f"eventType must be one of {', '.join(_EVENT_TYPES)}")
    if not isinstance(run_event.get("outputs"), list | None):
        raise InputError("outputs must be a list of datasets")
    found = Findings()
    if event_type in _FAILURES:
        found.notes.append(f"Skipped the job {job}: it reported {event_type}.")
    elif event_type == "COMPLETE" and text_at(run_event, "job", "facets", "jobType", "jobType") != "TEST":
        for output in list_at(run_event, "outputs"):
            _add_output(found, run_event, output, run_id, job)
    return found


def _add_output(found: Findings, run_event: Mapping[str, Any], output: object, run_id: str, job: str) -> None:
    namespace = without_passwords(required_text(output, "each output", "namespace"))
    asset = asset_name(namespace, required_text(output, "each output", "name"))
    if text_at(output, "facets", "dbt_model", "config", "materialized") in ("ephemeral", "test"):
        found.notes.append(f"Skipped {asset}: dbt makes no table for it.")
        return
    if text_at(output, "facets", "lifecycleStateChange", "lifecycleStateChange") == "DROP":
        found.notes.append(f"Skipped {asset}: it was dropped.")
        return
    condition = value_at(output, "outputFacets", "subset", "outputCondition")
    keys = partition_keys(condition)
    if condition is not None and not keys:
        found.notes.append(f"Warning: the subset facet of {asset} lists no partitions, so its event has no key.")
    extra: dict[str, object] = {"namespace": namespace}
    rows = count_at(output, "outputFacets", "outputStatistics", "rowCount")
    if rows is not None and len(keys) <= 1:
        extra["rows"] = rows
    # `dbt-ol send-events` makes up new run ids each time it sends the same invocation.
    invocation_id = text_at(run_event, "run", "facets", "dbt_run", "invocation_id")
    work = (invocation_id, job) if invocation_id else (run_id,)
    time = time_at(run_event, "eventTime")
    for key in keys or (None,):
        event_id = stable_id("openlineage", *work, namespace, asset, key)
        event = Event(asset, id=event_id, time=time, partition_key=key, source=f"openlineage:{job}", extra=extra)
        found.events.append(checked(event))
