"""The names of a deployment's topics and groups."""

from __future__ import annotations

import re

from streamer.errors import InputError

Partition = tuple[str, int]


def check_topic_name(name: str, what: str, longest: int = 249) -> str:
    if not re.fullmatch(rf"[A-Za-z0-9._-]{{1,{longest}}}", name) or name in (".", ".."):
        raise InputError(
            f"{what} must be 1 to {longest} letters, digits, dots, dashes or underscores, not {name!r:.80}"
        )
    return name


class Names:
    def __init__(self, prefix: str) -> None:
        self.prefix = check_topic_name(prefix, "The prefix", 200)
        self.events = f"{prefix}.events"
        self.control = f"{prefix}.control"
        self.definitions = f"{prefix}.definitions"
        self.signals = f"{prefix}.signals"
        self.triggers = f"{prefix}.triggers"
        self.notices = f"{prefix}.notices"
        self.history = f"{prefix}.history"
        self.logs = f"{prefix}.logs"
        self.dead_letters = f"{prefix}.dead-letters"
        self.conditions = f"{prefix}.state.conditions"
        self.partitions = f"{prefix}.state.partitions"
        self.assets = f"{prefix}.state.assets"
        self.ledger = f"{prefix}.state.ledger"
        self.leases = f"{prefix}.state.leases"
        self.lineage = f"{prefix}.state.lineage"
        self.watches = f"{prefix}.state.watches"

        self.worker_group = f"{prefix}.workers"
        self.reader_group = f"{prefix}.readers"  # librdkafka wants a group even to read by hand; it is never joined
