"""The runs of a trigger that were left in Kafka for want of memory."""

from __future__ import annotations

from streamer.kafka.names import Partition
from streamer.runner.backlog import Delivery


class Overflow:
    """It knows where they begin, and enough of their keys to tell that a later run follows none of them.

    The keys take `size` bytes. With as many keys as that, one other in nine is taken for one of them, and its run is
    then let in only after a search.
    """

    def __init__(self, size: int) -> None:
        self.starts: dict[Partition, int] = {}
        self.times: dict[Partition, int] = {}
        """When the run at each start fired."""
        self.urgent_keys: set[str] = set()
        """Those of the live runs that were left here because an earlier run of their key may have been."""
        self._keys = bytearray(size)

    def add(self, delivery: Delivery) -> None:
        if delivery.partition not in self.starts:
            self.move_to(delivery)
        for byte, bit in self._places(delivery):
            self._keys[byte] |= 1 << bit

    def move_to(self, delivery: Delivery) -> None:
        self.starts[delivery.partition], self.times[delivery.partition] = delivery.offset, delivery.naming.at

    def may_precede(self, delivery: Delivery) -> bool:
        return any(self._keys[byte] & 1 << bit for byte, bit in self._places(delivery))

    def _places(self, delivery: Delivery) -> list[tuple[int, int]]:
        return [divmod(hash(key) % (8 * len(self._keys)), 8) for key in delivery.keys]
