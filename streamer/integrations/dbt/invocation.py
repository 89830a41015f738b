"""Running dbt, and finding the folder where it will write."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from streamer.integrations.dbt.artifacts import MANIFEST, RESULTS, Manifest, RunResults, read_object
from streamer.integrations.dbt.command_line import CommandLine
from streamer.integrations.dbt.events import BUILDING_COMMANDS
from streamer.integrations.dbt.freshness import SOURCES
from streamer.integrations.dbt.options import given_options, keep_options
from streamer.integrations.dbt.retries import keep_results
from streamer.integrations.dbt.supervision import Supervisor
from streamer.integrations.documents import list_at, text_at
from streamer.wording import shortened

PROJECT_FILE = "dbt_project.yml"
_EVENT_TIMES = ("DBT_EVENT_TIME_START", "DBT_EVENT_TIME_END")
_FAILURES = ("error", "fail", "partial success", "runtime error")


class Invocation:
    """One run of dbt. After `run`, `wrote_results` says whether the results in `target_dir` are its own.

    `builds` says whether to expect any. What to publish is decided by the results, which name their command.
    `event_times` holds the start and end of the period to build, or nothing.
    """

    def __init__(self, arguments: list[str], event_times: Sequence[str] = ()) -> None:
        self._arguments, self._event_times = arguments, tuple(event_times)
        self._line = line = CommandLine(arguments)
        self._project_dir = Path(line.setting("project-dir") or _nearest_project())
        self.target_dir = self._project_dir / (line.setting("target-path") or _configured_target(self._project_dir))
        self.builds = line.command in (*BUILDING_COMMANDS, "retry") and not line.has("-h", "--help")
        self.checks_sources = line.command == "source" and line.has("freshness") and not line.has("-h", "--help")
        self.results = self.target_dir / (SOURCES if self.checks_sources else RESULTS)
        # A retry reads what the last invocation left, and other commands may not take the option.
        self.may_move_target = (line.command in BUILDING_COMMANDS or self.checks_sources) and not line.option(
            "target-path"
        )
        self.wrote_results = False
        self._was_interrupted = False

    def run(self, supervisor: Supervisor) -> int:
        """Returns dbt's exit code, as a shell would report it."""
        if self.builds and self._line.command == "retry":
            state = self._line.setting("state")
            state_dir = self._project_dir / state if state else self.target_dir
            if (state_dir / RESULTS).exists():
                keep_results(state_dir, self.target_dir)
        before = self._results()
        # They are given as variables, since dbt 1.8 would refuse the options.
        code = supervisor.run(["dbt", *self._arguments], dict(zip(_EVENT_TIMES, self._event_times, strict=False)))
        # dbt exits with 1 if it came to the end and something failed.
        self._was_interrupted = code > 1 or (code == 1 and supervisor.was_asked_to_stop)
        # Each invocation writes its own id, so equal bytes are stale whatever the clocks say.
        self.wrote_results = self._results() not in (None, before)
        return code

    def keep_unrecorded_options(self) -> None:
        """Call once it wrote results, and before reading them."""
        run = RunResults(self.target_dir / RESULTS)
        if self._was_interrupted or not run.records_options:
            options = replace(given_options(self._line, self._event_times), interrupted=self._was_interrupted)
            keep_options(options, run.invocation_id, self.target_dir)

    def unbatched(self) -> list[str]:
        """The ids of the microbatch models that dbt 1.8 built without regard to the period that it was given."""
        if not self._event_times or not (run := RunResults(self.results)).version.startswith("1.8."):
            return []
        manifest = Manifest(self.target_dir / MANIFEST)
        return [node_id for node_id, each in run.results.items() if each.is_built and manifest.is_microbatch(node_id)]

    def failure(self) -> str | None:
        """Says on one line what went wrong, according to its results."""
        results = list_at(read_object(self.results), "results") if self.wrote_results else []
        if not (failed := [each for each in results if text_at(each, "status") in _FAILURES]):
            return None
        more = f" (and {len(failed) - 1:,} more)" if failed[1:] else ""
        cause = text_at(failed[0], "message") or text_at(failed[0], "error") or text_at(failed[0], "status") or ""
        return f"{text_at(failed[0], 'unique_id')}{more}: {shortened(' '.join(cause.split()), 500)}"

    def _results(self) -> bytes | None:
        try:
            return self.results.read_bytes()
        except OSError:
            return None


def _nearest_project() -> Path:
    return next((folder for folder in (Path(), *Path.cwd().parents) if (folder / PROJECT_FILE).exists()), Path())


def _configured_target(project_dir: Path) -> str:
    try:
        return text_at(yaml.safe_load((project_dir / PROJECT_FILE).read_bytes()), "target-path") or "target"
    except (OSError, ValueError, yaml.YAMLError):
        return "target"  # dbt will say what is wrong with the project.
