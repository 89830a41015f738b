"""The router's way out: an outbox for each shard, and the time that it stamps on all that it sends."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from streamer.engine.catalogue import shard_of
from streamer.engine.outbox import PACK_BYTES, Outbox
from streamer.messages import signals
from streamer.messages.control import NO_ARGUMENTS


class Dispatch:
    def __init__(self, shards: int) -> None:
        self.clock = 0
        self.outboxes = [Outbox() for _ in range(shards)]
        self.interested: dict[str, list[Outbox]] = {}
        """Those of the shards that want to hear of each asset."""

    def outbox_of(self, id: str) -> Outbox:
        return self.outboxes[shard_of(id, len(self.outboxes))]

    def subscribe(self, heard: Mapping[str, Iterable[str]]) -> None:
        """`heard` has every trigger's assets, by its id."""
        wanted: dict[str, set[Outbox]] = {}
        for id, assets in heard.items():
            for asset in assets:
                wanted.setdefault(asset, set()).add(self.outbox_of(id))
        self.interested = {asset: list(outboxes) for asset, outboxes in wanted.items()}

    def send(self, id: str, instruction: Mapping[str, Any]) -> None:
        """To the trigger with this id."""
        encoded = signals.encode_instruction(
            {**NO_ARGUMENTS, "definition": None, **instruction, "trigger": id, "arrived_at": self.clock}
        )
        outbox = self.outbox_of(id)
        if outbox.inputs and len(encoded) > PACK_BYTES:  # A definition may need a message to itself.
            outbox.seal(self.clock)
        outbox.add(encoded, self.clock)

    def flush(self, routed_at: int, *, to_all: bool) -> Iterator[tuple[int, bytes]]:
        for shard, outbox in enumerate(self.outboxes):
            if outbox.inputs or to_all:
                outbox.seal(self.clock)
            for inputs, until in outbox.full:
                yield shard, signals.pack(outbox.sent, inputs, until, routed_at)
                outbox.sent += len(inputs)
            outbox.full = []
