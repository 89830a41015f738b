"""Noticing that a producer has lost the connection to its transaction coordinator."""

from __future__ import annotations

import logging

_log = logging.getLogger("streamer.librdkafka")


class CoordinatorLink:
    """A producer's logger, which needs `debug=broker`. librdkafka reconnects unasked, and tells of it nowhere else."""

    def __init__(self) -> None:
        self.has_broken = False

    def log(self, level: int, template: str, facility: str, client: str, text: str) -> None:
        if facility == "STATE" and "TxnCoordinator" in text and "-> DOWN" in text:
            self.has_broken = True
        _log.log(level, template, facility, client, text)
