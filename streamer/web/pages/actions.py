"""What an operator can do from a page: each action's fields, and the call of the client that it stands for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from streamer.control.answers import Repair
from streamer.control.steering import Steering
from streamer.errors import InputError


class FormField(NamedTuple):
    name: str
    label: str
    kind: str = "text"
    """text, checkbox, or fixed for what the link chose."""


class Submission(NamedTuple):
    client: Steering
    values: Mapping[str, str]
    """Without the fields that were left empty."""
    options: Mapping[str, Any]
    """`reason`, `dry_run` and `request_id`."""

    def required(self, name: str) -> str:
        if name not in self.values:
            raise InputError(f"This needs `{name}`. Start from the page of what it should act on.")
        return self.values[name]

    def listed(self, name: str) -> list[str]:
        return [self.values[name]] if name in self.values else []


class Action(NamedTuple):
    title: str
    meaning: str
    fields: tuple[FormField, ...]
    perform: Callable[[Submission], Repair]
    needs_one_of: tuple[str, ...] = ()
    """There is nothing to preview until one of these is filled in."""


def _backfill(form: Submission) -> Repair:
    ends: dict[str, Any] = {name: form.values.get(name) for name in _ENDS}
    is_newest_first = "newest_first" in form.values
    return form.client.backfill(
        form.required("trigger"),
        *form.listed("partition_key"),
        **ends,
        newest_first=is_newest_first,
        downstream=True,
        **form.options,
    )


def _cancel(form: Submission) -> Repair:
    return form.client.cancel(form.required("run_id"), reason=form.options["reason"], dry_run=form.options["dry_run"])


def _replay(form: Submission) -> Repair:
    if not (id := form.required("id")).isdecimal() or len(id) > 18:
        raise InputError("A dead letter's id is a number.")
    return form.client.replay(int(id), dry_run=form.options["dry_run"])


_TRIGGER, _RUN = FormField("trigger", "Trigger", "fixed"), FormField("run_id", "Run", "fixed")
_KEY = FormField("partition_key", "Partition")
_ENDS = ("from_partition", "to_partition", "from_tick", "to_tick")
_NEWEST_FIRST = FormField("newest_first", "Newest first", "checkbox")

ACTIONS = {
    "pause": Action(
        "Pause",
        "It goes on counting events, but fires nothing.",
        (_TRIGGER,),
        lambda form: form.client.pause(form.required("trigger"), **form.options),
    ),
    "resume": Action(
        "Resume",
        "It fires what became ready during the pause.",
        (_TRIGGER, FormField("drop", "Discard all that waits instead", "checkbox")),
        lambda form: form.client.resume(form.required("trigger"), drop="drop" in form.values, **form.options),
    ),
    "fire": Action(
        "Fire",
        "A run now, whatever the condition and the holds. It has no events: a rerun keeps those.",
        (_TRIGGER, _KEY, FormField("logical_date", "Logical date")),
        lambda form: form.client.fire(
            form.required("trigger"),
            *form.listed("partition_key"),
            logical_date=form.values.get("logical_date"),
            **form.options,
        ),
    ),
    "rerun": Action(
        "Rerun",
        "A new run with this one's key, dates, events and params.",
        (_RUN,),
        lambda form: form.client.rerun(form.required("run_id"), **form.options),
    ),
    "rerun-failed": Action(
        "Rerun all that failed",
        "A new run for each partition whose latest run failed or timed out.",
        (_TRIGGER, FormField("since", "Since (a time, or 12h)")),
        lambda form: form.client.rerun_failed(*form.listed("trigger"), since=form.values.get("since"), **form.options),
    ),
    "cancel": Action("Cancel the run", "A pending run is never started, and a running one is ended.", (_RUN,), _cancel),
    "backfill": Action(
        "Backfill",
        "A run for each partition of a range, both ends included. Runs from live data go first.",
        (
            _TRIGGER,
            FormField("from_partition", "From"),
            FormField("to_partition", "To"),
            FormField("partition_key", "Or only the key"),
            _NEWEST_FIRST,
        ),
        _backfill,
        (*_ENDS, "partition_key"),
    ),
    "backfill-ticks": Action(
        "Backfill",
        "A run for each tick of the schedule between two times, both included.",
        (_TRIGGER, FormField("from_tick", "From"), FormField("to_tick", "To"), _NEWEST_FIRST),
        _backfill,
        _ENDS,
    ),
    "cancel-backfill": Action(
        "Cancel the backfill",
        "It fires no more, and its pending runs are cancelled.",
        (FormField("id", "Backfill", "fixed"),),
        lambda form: form.client.cancel_backfill(form.required("id"), **form.options),
    ),
    "retract": Action(
        "Retract",
        "Takes back what the asset said for a key and the finer ones inside it, or without one, for no key.",
        (
            FormField("asset", "Asset", "fixed"),
            _KEY,
            FormField("downstream", "Also what was built from it", "checkbox"),
        ),
        lambda form: form.client.retract(
            form.required("asset"),
            form.values.get("partition_key"),
            downstream="downstream" in form.values,
            **form.options,
        ),
    ),
    "replay": Action(
        "Replay", "Sends the message again, as it was.", (FormField("id", "Dead letter", "fixed"),), _replay
    ),
}
