"""The options that decide what counts as an update. dbt 2 leaves them out of its results, so they are kept beside."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path

from streamer.integrations.dbt.command_line import CommandLine
from streamer.integrations.documents import list_at, text_at, value_at, write_json

KEPT_OPTIONS = "run_results.options.json"


@dataclass(frozen=True, slots=True)
class BuildOptions:
    """`event_times` holds --event-time-start and --event-time-end, or nothing. No dbt records `interrupted`."""

    retry: bool
    empty: bool
    sample: bool
    event_times: tuple[str, ...] = ()
    interrupted: bool = False


def given_options(line: CommandLine, event_times: tuple[str, ...]) -> BuildOptions:
    """`event_times` are those that dbt was given beside the command line."""
    if (start := line.setting("event-time-start")) and (end := line.setting("event-time-end")):
        event_times = (start, end)
    return BuildOptions(line.command == "retry", line.is_on("empty"), bool(line.setting("sample")), event_times)


def recorded_options(args: object) -> BuildOptions:
    # `which` names the command that is retried, so only the command line shows a retry.
    line = CommandLine((text_at(args, "invocation_command") or "").split())
    return BuildOptions(line.command == "retry", bool(value_at(args, "empty")), bool(value_at(args, "sample")))


def keep_options(options: BuildOptions, invocation_id: str, target_dir: Path) -> None:
    # The command line itself is not used, since its --vars may hold secrets.
    write_json(target_dir / KEPT_OPTIONS, {invocation_id: asdict(options)})


def kept_options(document: object, invocation_id: str) -> BuildOptions | None:
    """None if the file was left by another invocation."""
    if (kept := value_at(document, invocation_id)) is None:
        return None
    retry, empty, sample = (bool(value_at(kept, name)) for name in ("retry", "empty", "sample"))
    return BuildOptions(retry, empty, sample, tuple(list_at(kept, "event_times")), bool(value_at(kept, "interrupted")))
