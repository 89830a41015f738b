"""Runs and backfills, from the index."""

from __future__ import annotations

import json
from collections.abc import Iterable
from operator import itemgetter

from streamer.definitions.suggestions import closest
from streamer.engine.explain import queued_rerun
from streamer.engine.explanation import QueuedRerun
from streamer.messages import keys
from streamer.query.backfills import BackfillProgress, backfill_progress
from streamer.query.index.tables import LISTED
from streamer.query.run_answers import RunSummary
from streamer.query.runs import RunFilter
from streamer.web.data.mirror import Mirror
from streamer.web.data.paging import Page, PageRange


class Run(RunSummary):
    """`trigger` is the present name. `group` and `message` are those of the report that gave the run its status."""


def runs_page(mirror: Mirror, wanted: RunFilter, window: PageRange) -> Page[Run]:
    runs, text = mirror.runs.get().index, wanted.text.strip()
    rows, total = runs.page(wanted, window.limit, window.offset)
    meant = closest(text, runs.trigger_names()) if text and not total else None
    return window.holding(rows, total, meant)


def statuses_of(mirror: Mirror, run_ids: Iterable[str]) -> dict[str, str]:
    """Runs that the index does not have, or not yet, are left out."""
    sql, runs = f"SELECT run_id, status FROM runs WHERE run_id IN {LISTED}", mirror.runs.latest
    return dict(runs.index.database.select(sql, [json.dumps(list(run_ids))], itemgetter(0, 1))) if runs else {}


def queued_rerun_of(mirror: Mirror, trigger: str, run_id: str) -> QueuedRerun | None:
    if (state := mirror.state.latest) is None:
        return None
    with state.held() as now:
        key = f"{keys.RERUN}/{now.view.catalogue.id_of(trigger)}/{run_id}"
        value = now.view.stored[trigger].own.get(key) if trigger in now.view.stored else None
    return None if value is None else queued_rerun(run_id, keys.RERUN.decode(value, key))


def backfills(mirror: Mirror, trigger: str | None = None, only: str | None = None) -> list[BackfillProgress]:
    runs = mirror.runs.get().index
    with mirror.state.get().held() as now:
        firing = [name for name in now.triggers.backfilling() if trigger in (None, name)]
        return backfill_progress(runs, now.view, firing, [] if trigger is None else [trigger], only)
