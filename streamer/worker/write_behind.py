"""State that is written behind the runs.

Each partition that a transaction touches costs a request. So under steady load a shard commits only its runs and
notices, with an `Emitted` record, and its state follows in a checkpoint. It is a pure function of its signals: whoever
restores that checkpoint replays the signals up to the record's offset, and emits nothing for them.
"""

from __future__ import annotations

from zlib import crc32

from streamer.engine.journal import Journal, is_notice
from streamer.engine.shard import Shard
from streamer.messages.stored import Emitted
from streamer.worker.errors import CannotContinue

STEADY_SECONDS = 1.0
"""How long signals must have come without a pause. Until then, whoever sees a run also sees the state after it."""
BEHIND_SECONDS = 1.0
"""How stale `explain` may then be."""
_BEHIND_WEIGHT = 20_000  # It bounds both the checkpoint's transaction and a replay.

NOTHING: Emitted = {"offset": 0, "runs": 0, "checksum": 0}


def can_wait(journal: Journal) -> bool:
    """Only runs and notices are ever replayed. Whoever gets a receipt, a note or a status may read the state next."""
    is_plain = not (journal.receipts or journal.notes or journal.statuses or journal.failures or journal.definitions)
    # A replay takes no turns, so it would give the runs of a trigger that has lagged in another order.
    return is_plain and not journal.lags and journal.weight < _BEHIND_WEIGHT


def tally(before: Emitted, journal: Journal, offset: int) -> Emitted:
    runs = [output for _, output in journal.outputs if not is_notice(output)]
    text = "".join([f"{run['run_id']}\0{run['partition_key'] or ''}\0" for run in runs])
    return {"offset": offset, "runs": before["runs"] + len(runs), "checksum": crc32(text.encode(), before["checksum"])}


def replay_differs(shard: int, emitted: Emitted) -> CannotContinue:
    return CannotContinue(
        f"The last worker of shard {shard} did not stop cleanly, and a replay of its signals does not give the "
        f"{emitted['runs']:,} runs that it had written since its checkpoint. If it ran another release, let a worker "
        "of that release take the shard over, and stop it cleanly. To go on regardless, start the workers once "
        "with --accept-data-loss."
    )


def pass_used_ids(shard: Shard, emitted: Emitted) -> None:
    """After a replay that went wrong. Any trigger may have had all of those runs, and no id may be used twice."""
    for trigger in shard.triggers.values():
        trigger.runs.count += emitted["runs"]
        trigger.changed()
