"""The checks that jobs and watches must pass before any starts, for `run`, `dev` and `validate --jobs`."""

from __future__ import annotations

from collections.abc import Mapping

from streamer.definitions.jobs import Job
from streamer.definitions.watches import AssetWatch
from streamer.errors import DefinitionError
from streamer.runner.fleet import Assignment, Fleet
from streamer.watches.watcher import Watcher
from streamer.watches.watchers import Watchers


def prepare(
    fleet: Fleet, jobs: Mapping[str, Job], watchers: Watchers, watches: Mapping[str, AssetWatch]
) -> tuple[dict[str, Assignment], dict[str, Watcher]]:
    """What to assign to each. Raises DefinitionError, with a line for each that could never work."""
    problems = []
    try:
        assignments = fleet.prepare(jobs)
    except DefinitionError as error:
        problems.append(str(error))
    try:
        prepared = watchers.prepare(watches)
    except DefinitionError as error:
        problems.append(str(error))
    if problems:
        raise DefinitionError("\n".join(problems))
    return assignments, prepared
