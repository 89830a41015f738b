"""All that is known of one run: who asked for it, its attempts, its reruns and its inputs."""

from __future__ import annotations

import json
from collections.abc import Iterator
from operator import itemgetter

from streamer import times
from streamer.errors import InputError, NotFound
from streamer.messages.fields import parse_json
from streamer.messages.groups import share_of
from streamer.messages.outputs import keys_of
from streamer.messages.records import RunRecord, RunStatusRecord
from streamer.messages.statuses import CANCELLED, FAILED, INTERRUPTED, STARTED, SUCCEEDED, outcome_of_attempt
from streamer.query.index.tables import LISTED
from streamer.query.message_answers import event_answer
from streamer.query.run_answers import Attempt, RunDetails, RunInput, RunSummary
from streamer.query.runs import ORDER, FoundRun, RunFilter, RunIndex, no_such_run, run_from
from streamer.wording import counted

# Reruns and runs that somebody asked for are no revisions. A run that has several keys has no number.
_EARLIER_REVISIONS = """
SELECT id, revision FROM run_keys CROSS JOIN runs USING (id)
WHERE key = ?1 AND run_keys.trigger = ?2 AND run_keys.fired_at <= ?3
    AND (run_keys.fired_at < ?3 OR id < (SELECT id FROM runs WHERE run_id = ?4))
    AND (revision IS NOT NULL OR (several_keys IS NOT NULL AND rerun_of IS NULL AND request_id IS NULL))
ORDER BY run_keys.fired_at DESC, id DESC LIMIT ?5"""


def run_details(runs: RunIndex, run_id: str) -> RunDetails:
    found, summary = runs.find([run_id]).get(run_id), runs.summary(run_id)
    if found is None or summary is None:
        raise NotFound(no_such_run(run_id))
    try:
        return _details(runs, found, summary)
    except (ValueError, OverflowError) as error:  # Any program can write to the runs' topic.
        raise InputError(f"Streamer cannot have written the run {run_id!r:.260}: {error}.") from None


def _details(runs: RunIndex, found: FoundRun, summary: RunSummary) -> RunDetails:
    run = found.run
    inputs, notes = _inputs(runs, run)
    return {
        **summary,
        "data_interval_start": times.iso_or_none(run["data_interval_start"]),
        "data_interval_end": times.iso_or_none(run["data_interval_end"]),
        "events": [event_answer(event) for event in run["events"]],
        "inputs": inputs,
        "missing": list(run["missing"]),
        "params": parse_json(run["params"], "params"),
        "outlets": list(run["outlets"]),
        "attempts": all_attempts(found),
        "reruns": _reruns(runs, run["run_id"]),
        "notes": notes,
    }


def all_attempts(found: FoundRun) -> list[Attempt]:
    """Oldest first."""
    attempts: list[Attempt] = []
    latest: dict[str | None, Attempt] = {}  # Each group does the run for itself.
    previous = None
    for report in found.reports:
        if report == previous:  # A retry has written it twice.
            continue
        previous, share = report, report["group"] and share_of(report["group"], report["trigger"])
        last = latest.get(share)
        is_open = last and (last["status"], last["attempt"]) in (
            (STARTED, last["attempt"]),
            (CANCELLED, report["attempt"]),
        )
        begun = last if is_open else None
        if report["status"] == CANCELLED and report["attempt"] is None:
            # A lost runner will never say how its attempt ended. A live one replaces this once the job is gone.
            for each in latest.values():
                if each["status"] == STARTED:
                    each["status"], each["finished_at"] = CANCELLED, times.iso(report["at"])
        elif report["attempt"] is not None or (report["status"] in (SUCCEEDED, FAILED) and begun):
            ended = _attempt(found, report, report["attempt"] or (begun["attempt"] if begun else 1))
            if begun:
                begun.update({**ended, "started_at": ended["started_at"] or begun["started_at"]})
            else:
                attempts.append(ended)
                latest[share] = ended
        elif report["status"] == STARTED:
            if begun:  # A consumer that takes no leases says nothing of an attempt that it gives up.
                begun["status"] = INTERRUPTED
            attempt, start = _attempt(found, report, last["attempt"] + 1 if last else 1), times.iso(report["at"])
            latest[share] = {**attempt, "status": "started", "started_at": start, "finished_at": None}
            attempts.append(latest[share])
    return attempts


def _attempt(found: FoundRun, report: RunStatusRecord, number: int) -> Attempt:
    """The one that this report ends."""
    return {
        "run_id": report["run_id"],
        "trigger": found.run["trigger"],
        "attempt": number,
        "status": outcome_of_attempt(report),
        "group": report["group"],
        "started_at": times.iso_or_none(report["attempt_started_at"]),
        "finished_at": times.iso(report["at"]),
        "message": report["message"],
        "output": report["output"],
    }


def _reruns(runs: RunIndex, run_id: str) -> list[RunSummary]:
    """Reruns of its reruns too."""
    found: dict[str, RunSummary] = {}
    unasked = [run_id]
    while unasked:
        for rerun in runs.latest(RunFilter(rerun_of=unasked.pop())):
            if found.setdefault(rerun["run_id"], rerun) is rerun:
                unasked.append(rerun["run_id"])
    return sorted(found.values(), key=itemgetter("fired_at"), reverse=True)


def _inputs(runs: RunIndex, run: RunRecord) -> tuple[list[RunInput], list[str]]:
    """Oldest first, with a sentence for each gap. A correction lists only its news, and the rest is in earlier runs."""
    first, seen = run, {run["run_id"]}
    while (id := first["rerun_of"]) and id not in seen and (repeated := runs.find([id]).get(id)):
        first = repeated.run
        seen.add(id)
    earlier = _earlier_revisions(runs, first)
    inputs: dict[tuple[str, str, str | None, int], RunInput] = {}
    for each in (*earlier, first, run):
        for event in each["events"]:
            if (identity := (event["asset"], event["id"], event["partition_key"], event["arrived_at"])) not in inputs:
                inputs[identity] = {**event_answer(event), "run_id": each["run_id"], "revision": each["revision"]}
    return list(inputs.values()), list(_gaps(first, earlier))


def _earlier_revisions(runs: RunIndex, run: RunRecord) -> list[RunRecord]:
    keys, ids = keys_of(run), set[int]()
    if not (run["revision"] or (len(keys) > 1 and not run["request_id"])):
        return []
    for key in keys:
        most = run["revision"] - 1 if run["revision"] else -1
        parameters = [key, run["trigger"], run["fired_at"], run["run_id"], most]
        for id, revision in runs.database.select(_EARLIER_REVISIONS, parameters, tuple):
            ids.add(id)
            if revision == 1:  # Before that, the trigger had forgotten the key.
                break
    sql = f"SELECT value, trigger FROM runs NOT INDEXED JOIN bodies USING (id) WHERE id IN {LISTED} ORDER BY {ORDER}"
    return runs.database.select(sql, [json.dumps(list(ids))], run_from)


def _gaps(first: RunRecord, earlier: list[RunRecord]) -> Iterator[str]:
    if first["rerun_of"]:
        yield f"The history no longer has {first['rerun_of']}, so any earlier revisions are not known."
    if (gone := (first["revision"] or 1) - 1 - len(earlier)) > 0:
        yield f"The history no longer has {counted(gone, 'earlier revision')}."
    for each in (*earlier, first):
        if each["event_count"] > len(each["events"]):
            yield f"{each['run_id']} lists only the latest {len(each['events']):,} of {each['event_count']:,} events."
