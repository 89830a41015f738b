"""Publishing what a successful attempt has made."""

from __future__ import annotations

import threading
from collections.abc import Callable

from streamer.engine.catalogue import Catalogue
from streamer.errors import InputError
from streamer.kafka.applied import read_catalogue
from streamer.kafka.connection import Connection
from streamer.messages.formats import EVENT, MARKER
from streamer.messages.markers import new_marker
from streamer.messages.outputs import Run
from streamer.messages.records import MarkerRecord
from streamer.messages.results import Outcome, outcome_of
from streamer.publish.sending import Sender
from streamer.query.applied_topics import AppliedTopics
from streamer.runner.jobs import Attempt, InvalidResult


class CurrentCatalogue:
    """Thread-safe. It reads the definitions again only if they have changed, since every run that skips needs them."""

    def __init__(self, connection: Connection, applied: AppliedTopics) -> None:
        self._connection, self._applied = connection, applied
        self._lock = threading.Lock()
        self._version, self._catalogue = -1, Catalogue()

    def __call__(self) -> Catalogue:
        with self._lock:
            self._applied.refresh(wait=True)
            if (version := self._applied.version) != self._version:
                self._version, self._catalogue = version, read_catalogue(self._connection)
            return self._catalogue


def publish_outlets(
    connection: Connection, sender: Sender, attempt: Attempt, catalogue: Callable[[], Catalogue]
) -> None:
    """It may be repeated, since the ids stay the same. It raises InvalidResult before it sends anything."""
    outcome = outcome_in(catalogue, attempt)
    topic, trigger = connection.names.events, attempt.run.trigger
    sender.send(topic, EVENT, outcome.events, trigger)
    sender.send(topic, MARKER, skip_markers(outcome, attempt.run), trigger)


def skip_markers(outcome: Outcome, run: Run) -> list[MarkerRecord]:
    return [new_marker("skip", asset, partition_key=key, id=id, source=run.trigger) for id, asset, key in outcome.skips]


def outcome_in(catalogue: Callable[[], Catalogue], attempt: Attempt) -> Outcome:
    """A run lists only its outlets, so the definitions are asked when a result may concern what the job `produces`."""
    run, results = attempt.run, attempt.results
    concerns_others = (result.skips if result.asset is None else result.asset not in run.outlets for result in results)
    known = catalogue() if any(concerns_others) else None
    try:
        if known is None:
            return outcome_of(run, results)
        trigger = known.triggers.get(known.current_name(run.trigger))
        return outcome_of(run, results, trigger["produces"] if trigger else (), known.listed_as)
    except InputError as error:
        raise InvalidResult(error) from None
