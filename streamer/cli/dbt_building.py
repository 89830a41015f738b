"""Running dbt and publishing its work, for `streamer dbt` and for a `dbt` job."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from streamer.cli.output import cell, say, warn
from streamer.errors import StreamerError
from streamer.integrations.dbt import freshness, read_artifacts
from streamer.integrations.dbt.invocation import Invocation
from streamer.integrations.dbt.keying import keyed
from streamer.integrations.dbt.supervision import Supervisor
from streamer.integrations.findings import Findings
from streamer.kafka.connection import Connection
from streamer.messages.event import Event
from streamer.publish.publisher import Publisher
from streamer.publish.trial import is_tried


def build_and_publish(
    connection: Connection,
    invocation: Invocation,
    keys: Sequence[str] = (),
    *,
    run_id: str | None = None,
    include_failed_tests: bool = False,
) -> int:
    """Returns the exit code."""
    target_dir = invocation.target_dir
    with Publisher.over(connection) as publisher, Supervisor(in_job=run_id is not None) as supervisor:
        code = invocation.run(supervisor)
        if not invocation.wrote_results:
            if not (invocation.builds or invocation.checks_sources):
                warn("There is nothing to publish: this dbt command updates no data.")
                return code
            warn(f"Error: Nothing was published: dbt wrote no new {invocation.results.name} to {target_dir}.")
            return code or 1
        try:
            if invocation.checks_sources:
                published = _publish(publisher, freshness.read_freshness(target_dir), keys)
                if not is_tried():  # The next real run must still publish them.
                    freshness.remember(published, target_dir)
            else:
                invocation.keep_unrecorded_options()
                found = read_artifacts(target_dir, include_failed_tests=include_failed_tests)
                unbatched = invocation.unbatched()
                sound = [event for event in found.events if event.source not in {f"dbt:{each}" for each in unbatched}]
                _publish(publisher, Findings(sound, found.notes), keys, run_id)
                if unbatched:
                    warn(
                        f"Error: {', '.join(unbatched)}: dbt 1.8 has no batches, so it built all rows and not only the "
                        "partition's. That was not published. A microbatch model needs dbt 1.9 or later."
                    )
                    return code or 1
        except StreamerError as error:
            warn(f"Error: {error}")
            if not (invocation.checks_sources or run_id):
                options = [*["--include-failed-tests"] * include_failed_tests, *(f"--partition={key}" for key in keys)]
                again = ["streamer", "publish", "--dbt", str(target_dir), *options]
                warn(f"To publish without building again: {shlex.join(again)}")
            return code or 1
    return code


def _publish(publisher: Publisher, found: Findings, keys: Sequence[str], run_id: str | None = None) -> list[Event]:
    for note in found.notes:
        warn(note)
    events = publisher.publish_many(keyed(found.events, keys, run_id))
    for event in () if is_tried() else events:
        say(f"Published {cell(event.asset)}{'' if event.partition_key is None else f' [{event.partition_key}]'}")
    if not events:
        warn("There is nothing to publish.")
    return events
