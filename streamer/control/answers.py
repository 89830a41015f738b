"""What a change answers with, as plain JSON data."""

from typing import Literal

from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer.query.run_answers import UsedRun
from streamer.query.triggers import PartitionSummary
from streamer.times import Time

OutcomeStatus = Literal["planned", "done", "queued", "refused"]


class Outcome(TypedDict):
    """`status` is done; queued, if no worker has answered yet; refused, with nothing changed; or in a dry run, planned.

    `run_id` is the run that was fired or cancelled. The runs that a request fires carry its `request_id`. `was` is
    the status that a run had when it was to be cancelled, and None if there is no such run.
    """

    trigger: str | None
    asset: str | None
    action: str
    status: OutcomeStatus
    message: str
    run_id: str | None
    partition_key: str | None
    rerun_of: str | None
    request_id: str | None
    was: str | None


class Downstream(TypedDict):
    """Without keys, it may be any of the trigger's partitions, or it has none."""

    trigger: str
    partition_keys: list[str]


class BackfillRun(TypedDict):
    """A partition or a tick that a backfill would fire."""

    trigger: str
    logical_date: Time | None
    partition_key: str | None


class ReplayedLetter(TypedDict):
    """`message` says where the dead letter is sent, or why it is not."""

    id: int
    sent: bool
    message: str


Affected = UsedRun | BackfillRun | PartitionSummary | ReplayedLetter


class Repair(TypedDict):
    """`ok` says that nothing was refused. `affected` has the runs that had used what is retracted, or the dead
    letters of a replay; or, in a dry run, the partitions of a backfill or a clear."""

    ok: bool
    outcomes: list[Outcome]
    affected: list[Affected]
    downstream: list[Downstream]
    warnings: list[str]


def outcome(action: str, trigger: str | None, status: OutcomeStatus, message: str, **details: str | None) -> Outcome:
    return {
        "trigger": trigger,
        "asset": details.get("asset"),
        "action": action,
        "status": status,
        "message": message,
        "run_id": details.get("run_id"),
        "partition_key": details.get("partition_key"),
        "rerun_of": details.get("rerun_of"),
        "request_id": None,
        "was": details.get("was"),
    }
