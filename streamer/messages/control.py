"""Commands and run statuses: what travels on the control topic."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from typing import Any, cast

from streamer import limits
from streamer.errors import InputError
from streamer.messages.event import check_instant
from streamer.messages.fields import check_text
from streamer.messages.formats import RUN
from streamer.messages.outputs import keys_of
from streamer.messages.records import CommandRecord, RunStatusRecord

ACTIONS = (
    "pause",
    "resume",
    "fire",
    "backfill",
    "cancel_backfill",
    "clear",
    "rerun",
    "cancel_rerun",
    "retract",
    "done",
)
ASSET_ACTIONS = ("mark", "skip", "complete")
DEEDS = ("cancel", "replay", "apply")
"""These only say who did something that needs no command. `operands` are the first of the `total` things concerned."""
NO_TRIGGER = "-"
"""In a command that is about an asset alone. No trigger can have this name."""
NOTES = ("ask", "free", "busy", "idle", "probe", "echo")
"""What a trigger tells the router, about its pool or for `wait_for_upstream`."""
DATA_NOTES = ("doubt", "lift", "skipped", "publish", "failed", "recall")
"""What a trigger tells the router of the assets that it makes, or asks of those that it reads."""
NO_ARGUMENTS: Mapping[str, object] = {
    **dict.fromkeys(("partition_key", "logical_date", "start", "end", "run", "asset", "target", "by", "reason")),
    **dict.fromkeys(("drop", "newest_first", "only_failed", "only_missing", "skipped", "verified"), False),
    **{"partition_keys": [], "operands": [], "runs": [], "selects": "tick", "total": 0},
}


def new_command(action: str, trigger: str, **arguments: Any) -> CommandRecord:
    """One that is sent twice with the same `id` is carried out once."""
    command = new_note(action, trigger, **{"id": uuid.uuid4().hex, **arguments})
    check_command(command)
    return command


def new_note(action: str, trigger: str, **arguments: Any) -> CommandRecord:
    return cast(CommandRecord, dict(NO_ARGUMENTS, trigger=trigger, action=action, **arguments))


def new_status(
    run_id: str, trigger: str, status: str, at: int, group: str | None = None, message: str | None = None
) -> RunStatusRecord:
    return {
        "run_id": run_id,
        "trigger": trigger,
        "status": status,
        "group": group,
        "at": at,
        "message": message,
        "partition_key": None,
        "attempt": None,
        "attempt_started_at": None,
        "output": None,
    }


def check_command(command: CommandRecord) -> None:
    check_text(command["id"], "id", limits.KEY_LENGTH)
    check_text(command["trigger"], "trigger", limits.KEY_LENGTH)
    if command["action"] not in (*ACTIONS, *ASSET_ACTIONS, *DEEDS, *NOTES, *DATA_NOTES):
        raise InputError(f"{command['action']!r:.80} is not one of the actions {', '.join((*ACTIONS, *ASSET_ACTIONS))}")
    if command["partition_key"] is not None:
        check_text(command["partition_key"], "the partition key", limits.KEY_LENGTH)
    for name in ("logical_date", "start", "end"):
        if (instant := command[name]) is not None:
            check_instant(instant, name)
    for name, longest in (("by", limits.KEY_LENGTH), ("reason", limits.REASON_LENGTH), ("target", limits.KEY_LENGTH)):
        if (text := command.get(name)) is not None:
            check_text(text, name, longest)
    _check_keys(command["partition_keys"])
    if command["action"] == "backfill":
        _check_backfill(command)
    if command["action"] == "complete" and command["end"] is None:
        raise InputError("completeness needs a time")
    if command["action"] in ("retract", *ASSET_ACTIONS, *DATA_NOTES):
        check_text(command["asset"], "the asset", limits.NAME_LENGTH)
    if runs := [command["run"] or b""] if command["action"] == "rerun" else command["runs"]:
        _check_runs(runs)


def _check_keys(keys: Sequence[str]) -> None:
    if len(keys) > limits.BACKFILL_KEYS:
        raise InputError(f"{len(keys):,} partitions are listed; the limit is {limits.BACKFILL_KEYS:,}, so give a range")
    for key in keys:
        check_text(key, "a partition key", limits.KEY_LENGTH)


def _check_backfill(command: CommandRecord) -> None:
    if command["selects"] not in ("tick", "period", "key"):
        raise InputError(f"a backfill cannot select by {command['selects']!r:.80}")
    if command["selects"] == "key":
        if not command["partition_keys"]:
            raise InputError("a backfill needs at least one partition")
    elif command["start"] is None or command["end"] is None:
        raise InputError("a backfill needs a start and an end")
    elif command["start"] > command["end"]:
        raise InputError("the backfill ends before it starts")


def _check_runs(runs: Sequence[bytes]) -> None:
    if sum(map(len, runs)) > limits.RERUN_BYTES:
        raise InputError(f"the run to repeat is larger than the limit of {limits.RERUN_BYTES // limits.KIB} KiB")
    for each in runs:
        try:
            run = RUN.decode(each)
        except Exception:  # fastavro raises whatever the bytes lead it into
            raise InputError("a rerun needs the run to repeat") from None
        _check_keys(keys_of(run))
