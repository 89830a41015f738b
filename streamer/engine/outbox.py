"""One shard's inputs that the router has not sent."""

from __future__ import annotations

from streamer import limits

PACK_BYTES = 32 * limits.KIB  # A shard decodes a pack whole, and is faster while that fits the processor's cache.


class Outbox:
    def __init__(self) -> None:
        self.sent = 0
        self.full: list[tuple[list[bytes], int]] = []
        self.inputs: list[bytes] = []
        self.size = 0

    def add(self, encoded: bytes, at: int) -> None:
        self.inputs.append(encoded)
        self.size += len(encoded)
        if self.size > PACK_BYTES:
            self.seal(at)

    def seal(self, clock: int) -> None:
        self.full.append((self.inputs, clock))
        self.inputs, self.size = [], 0
