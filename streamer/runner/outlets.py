"""Publishing what a successful attempt has made."""

from __future__ import annotations

from collections.abc import Callable

from streamer.engine.catalogue import Catalogue
from streamer.errors import InputError
from streamer.kafka.applied import read_catalogue
from streamer.kafka.connection import Connection
from streamer.messages.control import NO_TRIGGER, new_command
from streamer.messages.formats import COMMAND, EVENT
from streamer.messages.results import Outcome, outcome_of
from streamer.publish.sending import Sender
from streamer.runner.jobs import Attempt, InvalidResult


def publish_outlets(
    connection: Connection, sender: Sender, attempt: Attempt, catalogue: Callable[[], Catalogue] | None = None
) -> None:
    """It may be repeated, since the ids stay the same. It raises InvalidResult before it sends anything."""
    outcome = outcome_in(catalogue or (lambda: read_catalogue(connection)), attempt)
    topic, trigger = connection.names.events, attempt.run.trigger
    sender.send(topic, EVENT, outcome.events, trigger)
    skips = [
        new_command("skip", NO_TRIGGER, asset=s.asset, partition_keys=list(filter(None, [s.partition_key])))
        for s in outcome.skips
    ]
    sender.send(connection.names.control, COMMAND, skips, trigger)


def outcome_in(catalogue: Callable[[], Catalogue], attempt: Attempt) -> Outcome:
    """A run lists only its outlets, so the definitions are asked when a result may concern what the job `produces`."""
    run, results = attempt.run, attempt.results
    known = (
        catalogue()
        if any(each.skips if each.asset is None else each.asset not in run.outlets for each in results)
        else None
    )
    try:
        if known is None:
            return outcome_of(run, results)
        trigger = known.triggers.get(known.current_name(run.trigger))
        return outcome_of(run, results, trigger["produces"] if trigger else (), known.listed_as)
    except InputError as error:
        raise InvalidResult(error) from None
