"""How each watch is doing, as its runner reports it and `explain` says it."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass

from streamer import times
from streamer.engine.catalogue import Catalogue
from streamer.errors import StreamerError
from streamer.kafka.closing import Closing
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader
from streamer.retries import Backoff

REPORTS_PARTITION = 0

_SHOWN_FOR = 7 * times.DAY  # Nothing says that a watch was taken out of the files.


@dataclass(frozen=True)
class WatchReport:
    """The next report is expected by `due`. `since` is when the `trouble` began."""

    at: int
    due: int
    trouble: str | None = None
    since: int | None = None

    def encode(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    def note(self, asset: str, now: int) -> str | None:
        if now > self.due + _SHOWN_FOR:
            return None
        if now > self.due:
            return (
                f"No runner has watched {asset} since {_time(self.at)}. Start `streamer run`, unless its watch was "
                "removed."
            )
        return (
            self.trouble and f"The watch of {asset} is in trouble since {_time(self.since or self.at)}. {self.trouble}"
        )


class WatchReports(Closing):
    """One thread may `refresh`, and any may ask for `notes`. Reports that cannot be read are left out."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._reader: Reader | None = None
        self._reports: dict[str, WatchReport] = {}
        self._backoff = Backoff(10)

    def refresh(self) -> None:
        if not self._backoff.is_due:
            return
        try:
            messages = self._reader.poll(0) if self._reader else list(self._open().catch_up())
        except StreamerError:  # A deployment from before watches has no such topic.
            self.close()
            self._backoff.fail()
            return
        reports = {}
        for message in messages:
            with suppress(ValueError, TypeError, KeyError):
                fields = json.loads(message.value() or b"")
                report = WatchReport(int(fields["at"]), int(fields["due"]), fields["trouble"], fields["since"])
                reports[(message.key() or b"").decode()] = report
        if reports:
            self._reports = self._reports | reports

    def notes(self, catalogue: Catalogue, triggers: Iterable[str]) -> list[str]:
        """Notes on the watches of the assets that these triggers wait for."""
        known = filter(None, map(catalogue.triggers.get, triggers))
        awaited = {asset for trigger in known for asset in catalogue.sources(trigger).values()}
        latest: dict[str, WatchReport] = {}
        for name, report in sorted(self._reports.items(), key=lambda each: each[1].at):
            if (asset := catalogue.listed_as(name)) in awaited:
                latest[asset] = report  # It may also have been watched under a former name.
        return [note for asset, report in latest.items() if (note := report.note(asset, times.now()))]

    def close(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None

    def _open(self) -> Reader:
        reader = self._reader = Reader(self._connection)
        partitions = reader.offsets.partitions(self._connection.names.watches)
        reader.add(reader.offsets.starts([partitions[REPORTS_PARTITION]]))
        return reader


def _time(instant: int) -> str:
    return times.iso(instant // times.SECOND * times.SECOND)
