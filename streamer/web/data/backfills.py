"""How far each backfill has come, from what is in memory: `streamer triggers backfills` reads whole topics for it."""

from __future__ import annotations

from streamer.control.answers import BackfillProgress
from streamer.control.backfills import follow_backfills
from streamer.web.data.mirror import Mirror


def backfills(mirror: Mirror, trigger: str | None = None) -> list[BackfillProgress]:
    """Newest first: those that are firing, and those that were asked for since the oldest run that is kept."""
    runs = mirror.runs.get()
    commands, rows = runs.backfill_commands(), list(runs.rows(trigger=trigger))
    with mirror.state.get().held() as now:
        asked = (now.view.renames.current(command["trigger"], at) for command, at in commands)
        concerned = {*now.triggers.backfilling(), *asked}
        names = {name for name in concerned & now.view.catalogue.triggers.keys() if trigger in (None, name)}
        found = follow_backfills(now.view, commands, lambda _: rows, names) if names else []
    return [progress for progress, _ in found]
