"""What an operator can do from a page: each action's fields, and the call of the client that it stands for."""

from __future__ import annotations

import re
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

    @property
    def option(self) -> str:
        """What the command line calls it."""
        return _OPTIONS.get(self.name) or f"--{self.name.replace('_', '-')}"


_OPTIONS = {"partition_key": "--partition", "from_tick": "--from", "to_tick": "--to"}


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

    def key_or_range(self) -> dict[str, Any]:
        ends = {name: self.values[name] for name in _ENDS if name in self.values}
        if ends and "partition_key" in self.values:
            raise InputError("Fill in either one partition or a range, and leave the other empty.")
        return ends


class Action(NamedTuple):
    title: str
    meaning: str
    fields: tuple[FormField, ...]
    perform: Callable[[Submission], Repair]
    needs_one_of: tuple[str, ...] = ()
    """There is nothing to preview until one of these is filled in."""
    follows_events: bool = False
    """Its preview may change with every event, so that a busy trigger's could never be confirmed as it stands."""
    if_nothing: str = "There is nothing to do."

    def in_its_words(self, message: str) -> str:
        """A planner names the command line's options, and a form has labels for them."""
        labels = {field.option: f"“{field.label}”" for field in self.fields}
        return re.sub(r"(?<!\S)--[a-z-]+", lambda option: labels.get(option[0], option[0]), message)


def _backfill(form: Submission) -> Repair:
    is_newest_first = "newest_first" in form.values
    return form.client.backfill(
        form.required("trigger"),
        *form.listed("partition_key"),
        **form.key_or_range(),
        newest_first=is_newest_first,
        downstream=True,
        **form.options,
    )


def _cancel(form: Submission) -> Repair:
    return form.client.cancel(form.required("run_id"), reason=form.options["reason"], dry_run=form.options["dry_run"])


def _replay(form: Submission) -> Repair:
    if not (id := form.required("id")).isdecimal() or len(id) > 18:
        raise InputError("A dead letter's id is a number.")
    return form.client.replay(int(id), dry_run=form.options["dry_run"], request_id=form.options["request_id"])


_TRIGGER, _RUN = FormField("trigger", "Trigger", "fixed"), FormField("run_id", "Run", "fixed")
_KEY = FormField("partition_key", "Partition")
_ASSET = FormField("asset", "Asset", "fixed")
_RANGE = (FormField("from_partition", "From"), FormField("to_partition", "To"))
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
        follows_events=True,
    ),
    "clear": Action(
        "Clear",
        "Discards what waits, and what is remembered as fired. Without a partition, it clears them all.",
        (_TRIGGER, _KEY),
        lambda form: form.client.clear(form.required("trigger"), form.values.get("partition_key"), **form.options),
        follows_events=True,
    ),
    "mark-done": Action(
        "Mark as done",
        "The work was done by hand. It succeeds with no run, and its outlets are published.",
        (_TRIGGER, _KEY, FormField("skipped", "There was nothing to do: skip its outlets", "checkbox")),
        lambda form: form.client.mark_done(
            form.required("trigger"), *form.listed("partition_key"), skipped="skipped" in form.values, **form.options
        ),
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
        if_nothing="No failure is left to rerun. Any that there was is already repaired, or has a later run.",
    ),
    "cancel-rerun": Action(
        "Cancel the rerun",
        "A rerun that is queued, and has not fired, is taken back.",
        (_RUN,),
        lambda form: form.client.cancel_rerun(form.required("run_id"), **form.options),
    ),
    "cancel": Action("Cancel the run", "A pending run is never started, and a running one is ended.", (_RUN,), _cancel),
    "backfill": Action(
        "Backfill",
        "A run for each partition of a range, both ends included. Runs from live data go first.",
        (_TRIGGER, *_RANGE, FormField("partition_key", "Only the key"), _NEWEST_FIRST),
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
    "mark": Action(
        "Mark as present",
        "The data exists already. It counts for every reader, but only news that waited for it fires.",
        (_ASSET, _KEY, *_RANGE),
        lambda form: form.client.mark(
            form.required("asset"), partition_keys=form.listed("partition_key"), **form.key_or_range(), **form.options
        ),
    ),
    "skip": Action(
        "Skip",
        "There is nothing new, so nothing waits for it. A key that is present stays so.",
        (_ASSET, _KEY, *_RANGE),
        lambda form: form.client.skip(
            form.required("asset"), partition_keys=form.listed("partition_key"), **form.key_or_range(), **form.options
        ),
    ),
    "complete": Action(
        "Mark as complete",
        "Nothing more is expected before this time. It cannot be moved back.",
        (_ASSET, FormField("through", "Through")),
        lambda form: form.client.complete(form.required("asset"), form.required("through"), **form.options),
        ("through",),
    ),
    "retract": Action(
        "Retract",
        "Takes back what the asset said for a key and the finer ones inside it, or without one, for no key.",
        (_ASSET, _KEY, FormField("downstream", "Also what was built from it", "checkbox")),
        lambda form: form.client.retract(
            form.required("asset"),
            form.values.get("partition_key"),
            downstream="downstream" in form.values,
            **form.options,
        ),
        follows_events=True,
    ),
    "replay": Action(
        "Replay", "Sends the message again, as it was.", (FormField("id", "Dead letter", "fixed"),), _replay
    ),
}
