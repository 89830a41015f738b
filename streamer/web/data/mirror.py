"""Everything that is followed, and how fresh it is."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer import times
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingAcl, MissingTopic
from streamer.query.ledger import backlog_warning, is_remembered, why_not_remembered
from streamer.query.run_logs import LogPage
from streamer.query.runs import RunIndex
from streamer.query.view import STALE_AFTER, staleness
from streamer.times import Time, iso_or_none
from streamer.web.data.events import CountedFor, EventLog
from streamer.web.data.following import LOADING, Follower, Unavailable
from streamer.web.data.ledger import AssetKeys, LedgerKeys
from streamer.web.data.logs import LogReaders
from streamer.web.data.problems import ProblemLog
from streamer.web.data.sign_outs import SignOutReader, SignOuts
from streamer.web.data.slowdowns import Slowdowns
from streamer.web.data.state import State

_CLOSING_SECONDS = 3


class Status(TypedDict):
    prefix: str
    state: Annotated[str, Field(description="live, stale, loading, not_applied or unreachable.")]
    message: str | None
    read_at: Annotated[Time | None, Field(description="When this server last read the state.")]
    as_of: Annotated[Time | None, Field(description="Inputs up to this time are in what the API answers.")]
    lag_seconds: float | None


@dataclass
class _Runs:
    index: RunIndex

    def refresh(self) -> None:
        self.index.refresh()

    def close(self) -> None:
        """The index stays open after a failure, so that it answers during an outage."""


class Mirror:
    def __init__(self, connection: Connection, *, has_sessions: bool = False) -> None:
        connection.wire  # noqa: B018  Mistaken Schema Registry settings end the command, and are not retried.
        self.connection = connection
        self.prefix = connection.names.prefix
        self._stop = threading.Event()
        self.state = Follower("state", lambda: State.read(connection), self._stop)
        self._runs = _Runs(RunIndex(connection))
        self.runs = Follower("runs", lambda: self._runs, self._stop)
        self.slowdowns = Slowdowns(self._runs.index)
        self._logs = LogReaders(connection, self._runs.index)
        self._ledger = LedgerKeys(connection)
        self.problems = Follower("notices and dead letters", lambda: ProblemLog(connection), self._stop)
        self.events = Follower("events", lambda: EventLog(connection, self._event_topics, self._naming), self._stop)
        self._followers: list[Follower[Any]] = [self.state, self.runs, self.problems]
        self._optional: list[Follower[Any]] = [self.events]
        """The pages do without these, since a server may lack the right to read their topics."""
        self.signed_out = SignOuts(connection)
        self._sign_outs = None
        if has_sessions:
            self._sign_outs = Follower("sign-outs", lambda: SignOutReader(connection, self.signed_out), self._stop)
            self._optional.append(self._sign_outs)

    def why_sign_outs_are_unknown(self) -> str | None:
        """Once they are read, an outage locks nobody out. Nor does a topic that is missing or forbidden."""
        follower = self._sign_outs
        if follower is None or follower.latest or isinstance(follower.trouble, MissingTopic | MissingAcl):
            return None
        return "cannot reach Kafka" if follower.trouble else "is starting"

    def keys_of(self, asset: str) -> AssetKeys:
        """What the ledger has of an asset, by its canonical name. It is read on demand."""
        with self.state.get().held() as now:
            if not is_remembered(now.view.catalogue, asset):
                why = why_not_remembered(now.view.catalogue, asset) if asset in now.view.catalogue.assets else None
                return AssetKeys(is_known=False, note=why)
            former_names, backlog = now.view.ledger_assets().get(asset), backlog_warning(now.view)
        if former_names is None:
            return AssetKeys(note=backlog)
        keys = self._ledger.of(asset, former_names, is_reachable=self.state.trouble is None)
        return keys._replace(note=keys.note or backlog)

    def log_of(self, run_id: str, position: str) -> LogPage:
        """Logs are not followed but read on demand, so this refuses at once while Kafka is out of reach."""
        self.runs.get()
        if self.runs.trouble:
            raise Unavailable("Kafka does not answer. The server's log has the cause.")
        return self._logs.read(run_id, position)

    def _stall(self) -> str | None:
        """A reader may wait for Kafka for a minute before it fails."""
        slowest = min(self._followers, key=lambda each: each.read_at or 0)
        if (behind := times.now() - (slowest.read_at or 0)) <= STALE_AFTER:
            return None
        ago = times.format_duration(behind - behind % times.SECOND)
        return f"The server is still reading the {slowest.what} from Kafka, so what it shows of that is {ago} old."

    def _has_tried(self) -> bool:
        return all((each.latest or each.trouble) is not None for each in self._optional)

    def _event_topics(self) -> list[str]:
        return self.state.latest.event_topics if self.state.latest else []

    def _naming(self) -> CountedFor | None:
        if self.state.latest is None:
            return None
        with self.state.latest.held() as now:
            return now.assets.counted_for

    def close(self) -> None:
        """They only read, so one that is waiting for Kafka can be left behind."""
        self._stop.set()
        deadline = time.monotonic() + _CLOSING_SECONDS
        for follower in (*self._followers, *self._optional):
            follower.thread.join(max(0, deadline - time.monotonic()))
        self._logs.close()
        self.signed_out.close()
        if not self.runs.thread.is_alive():
            self._runs.index.close()

    def is_alive(self) -> bool:
        return all(follower.thread.is_alive() for follower in (*self._followers, *self._optional))

    def is_ready(self) -> bool:
        """It stays ready through an outage, which is when its pages are wanted most."""
        is_read = all(each.latest is not None or isinstance(each.trouble, MissingTopic) for each in self._followers)
        return is_read and self._has_tried()

    def status(self) -> Status:
        as_of = self.state.latest.as_of if self.state.latest else None
        trouble = next((each.trouble for each in self._followers if each.trouble), None)
        message: str | None
        if trouble:
            state, message = "not_applied" if isinstance(trouble, MissingTopic) else "unreachable", str(trouble)
        elif any(each.latest is None for each in self._followers) or not self._has_tried():
            state, message = "loading", LOADING
        else:
            message = (self.state.latest and self.state.latest.holdup) or self._stall() or staleness(as_of)
            state = "stale" if message else "live"
        return {
            "prefix": self.prefix,
            "state": state,
            "message": message,
            "read_at": iso_or_none(self.state.read_at),
            "as_of": iso_or_none(as_of),
            "lag_seconds": None if as_of is None else max(0, times.now() - as_of) / times.SECOND,
        }
