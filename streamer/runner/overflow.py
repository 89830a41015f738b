"""The runs of a trigger that were left in Kafka for want of memory."""

from __future__ import annotations

from streamer.kafka.names import Partition
from streamer.runner.backlog import Delivery

_BITS = 1 << 23  # With a million keys, one other in nine is taken for one of them. Its run then only waits its turn.


class Overflow:
    """It knows where they begin, and enough of their keys to tell that a later run follows none of them."""

    def __init__(self) -> None:
        self.starts: dict[Partition, int] = {}
        self.times: dict[Partition, int] = {}
        """When the run at each start fired."""
        self.urgent_keys: set[str] = set()
        """Those of the live runs that were left here because an earlier run of their key may have been."""
        self._keys = bytearray(_BITS // 8)

    def add(self, delivery: Delivery) -> None:
        if delivery.partition not in self.starts:
            self.move_to(delivery)
        for key in delivery.keys:
            byte, bit = divmod(hash(key) % _BITS, 8)
            self._keys[byte] |= 1 << bit

    def move_to(self, delivery: Delivery) -> None:
        self.starts[delivery.partition], self.times[delivery.partition] = delivery.offset, delivery.naming.at

    def may_precede(self, delivery: Delivery) -> bool:
        places = (divmod(hash(key) % _BITS, 8) for key in delivery.keys)
        return any(self._keys[byte] & 1 << bit for byte, bit in places)
