"""Settled partitions, packed: a few dozen bytes each, where a live one takes a kilobyte.

Most of a trigger's settled partitions are alike but for their keys. So a block lists the keys of one range of the
alphabet, and for each of them one of a few shapes. Blocks go by the keys' text and not by periods, so they mean the
same after a change of cron, holidays or time zone, and serve keys that are no times as well.
"""

from __future__ import annotations

from bisect import bisect_right, insort
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from streamer import limits
from streamer.engine.partition_records import encode_partition, partition_from
from streamer.engine.rollups import Progress
from streamer.engine.state import Partition
from streamer.messages import keys
from streamer.messages.stored import SettledBlock
from streamer.times import SECOND

_BLOCK_KEYS = 256
_BLOCK_SHAPE_BYTES = 32 * limits.KIB

Changed = dict[str, SettledBlock | None]
"""Blocks by their lowest keys. None is one that has gone."""


class _Packed(NamedTuple):
    key: str
    shape: bytes
    place: int
    """Its place among the keys that are no times. 0 for a time."""
    anchor: int
    logical_date: int
    run: int
    """The number of its latest run, if nobody has reported the end of that."""


class Settled:
    def __init__(self) -> None:
        self._lowest: list[str] = []
        self.blocks: dict[str, SettledBlock] = {}
        self.untimed = 0
        """How many of its keys are no times."""

    def __bool__(self) -> bool:
        return bool(self._lowest)

    def __iter__(self) -> Iterator[str]:
        return (key for block in self.blocks.values() for key in keys_in(block))

    def __contains__(self, key: str) -> bool:
        return self._locate(key) is not None

    def __len__(self) -> int:
        return sum(block["keys"].count("\0") - 1 for block in self.blocks.values())

    def load(self, lowest: str, block: SettledBlock | None) -> None:
        """None removes it."""
        if earlier := self.blocks.pop(lowest, None):
            self.untimed -= earlier["untimed"]
        if block:
            self.blocks[lowest] = block
            self.untimed += block["untimed"]
        if block and not earlier:
            insort(self._lowest, lowest)
        elif earlier and not block:
            del self._lowest[bisect_right(self._lowest, lowest) - 1]

    def get(self, key: str) -> Partition | None:
        """A copy, whose rollups have yet to be counted."""
        if (found := self._locate(key)) is None:
            return None
        block = self.blocks[found[0]]
        packed = _read(block, key, block["rows"].split("\n")[found[1]])
        partition = partition_from(key, keys.READINESS.decode(packed.shape))
        _move(partition, packed.anchor, packed.logical_date)
        if partition.history:
            partition.history.run = packed.run
        return partition

    def add(self, partition: Partition, place: int) -> Changed:
        """The partition is used up. It must hold no times but its logical date."""
        anchor = min((anchor for _, anchor in partition.rollups or ()), default=0)
        logical_date = (partition.logical_date or 0) // SECOND
        _move(partition, -anchor, -logical_date)
        run = 0
        if partition.history:
            run, partition.history.run = partition.history.run, 0
        packed = _Packed(partition.key, encode_partition(partition), place, anchor, logical_date, run)
        position = bisect_right(self._lowest, packed.key)
        lowest = self._lowest[position - 1] if position else ""
        block = _with(self.blocks.get(lowest), [packed])
        return self._replace({lowest: block} if _fits(block) else _split(lowest, _unpack(block)))

    def remove(self, key: str) -> Changed:
        found = self._locate(key)
        assert found is not None
        lowest, position = found
        block = self.blocks[lowest]
        rows = block["rows"].split("\n")
        place = _read(block, key, rows.pop(position)).place
        if place or len(block["shapes"]) > len(rows) or len(rows) == 1:
            left = [each for each in _unpack(block) if each.key != key]
            return self._replace({lowest: _with(None, left) if left else None})
        others = block["keys"].replace(f"\0{key}\0", "\0")
        return self._replace({lowest: {**block, "keys": others, "rows": "\n".join(rows)}})

    def oldest_untimed(self) -> str:
        block = min((each for each in self.blocks.values() if each["untimed"]), key=lambda each: each["oldest"])
        return next(each.key for each in _unpack(block) if each.place == block["oldest"])

    def clear(self) -> Changed:
        return self._replace(dict.fromkeys(reversed(self._lowest)))

    def _locate(self, key: str) -> tuple[str, int] | None:
        """Its block, and its position there."""
        if not (position := bisect_right(self._lowest, key)):
            return None
        listed = self.blocks[lowest := self._lowest[position - 1]]["keys"]
        start = listed.find(f"\0{key}\0")
        return None if start < 0 else (lowest, listed.count("\0", 0, start))

    def _replace(self, changed: Mapping[str, SettledBlock | None]) -> Changed:
        for lowest, block in changed.items():
            self.load(lowest, block)
        return dict(changed)


def keys_in(block: SettledBlock) -> list[str]:
    return block["keys"].split("\0")[1:-1]


def shapes_in(block: SettledBlock) -> Iterator[tuple[str, bytes]]:
    """Each key with its shape, which is a readiness record."""
    return ((each.key, each.shape) for each in _unpack(block))


def _move(partition: Partition, anchor: int, logical_date: int) -> None:
    """Counted from its own period, one day's members are the same as another's."""
    if partition.logical_date is not None:
        partition.logical_date += logical_date * SECOND
    if not (anchor and partition.rollups):
        return
    for operand in {operand for operand, _ in partition.rollups} & (partition.known or {}).keys():
        assert partition.known is not None
        partition.known[operand] = {member + anchor: each for member, each in partition.known[operand].items()}
    partition.rollups = {
        (operand, own + anchor): Progress({member + anchor for member in progress.consumed})
        for (operand, own), progress in partition.rollups.items()
    }


def _read(block: SettledBlock, key: str, row: str) -> _Packed:
    shape, place, anchor, from_anchor, run, *_ = (*(int(each, 16) for each in row.split()), 0, 0, 0, 0)
    return _Packed(key, block["shapes"][shape], place, anchor, anchor + from_anchor, run)


def _unpack(block: SettledBlock) -> list[_Packed]:
    return [_read(block, key, row) for key, row in zip(keys_in(block), block["rows"].split("\n"), strict=False)]


def _with(block: SettledBlock | None, added: Iterable[_Packed]) -> SettledBlock:
    """A new block, since the journal may hold the old one."""
    listed, rows = ([block["keys"]], [block["rows"]]) if block else (["\0"], [])
    shapes = list(block["shapes"]) if block else []
    untimed, oldest = (block["untimed"], block["oldest"]) if block else (0, 0)
    for each in added:
        if each.shape not in shapes:
            shapes.append(each.shape)
        numbers = [shapes.index(each.shape), each.place, each.anchor, each.logical_date - each.anchor, each.run]
        while len(numbers) > 1 and not numbers[-1]:
            numbers.pop()
        listed.append(f"{each.key}\0")
        rows.append(" ".join(f"{number:x}" for number in numbers) + "\n")
        if each.place:
            untimed, oldest = untimed + 1, min(oldest or each.place, each.place)
    return {"keys": "".join(listed), "rows": "".join(rows), "shapes": shapes, "untimed": untimed, "oldest": oldest}


def _fits(block: SettledBlock) -> bool:
    count = block["rows"].count("\n")
    return count <= _BLOCK_KEYS and sum(map(len, block["shapes"])) <= _BLOCK_SHAPE_BYTES


def _split(lowest: str, entries: list[_Packed]) -> Changed:
    """Into blocks that fit. Shapes that no key has any more are left out."""
    entries.sort()
    if _fits(block := _with(None, entries)) or len(entries) == 1:
        return {lowest: block}
    half = len(entries) // 2
    return _split(lowest, entries[:half]) | _split(entries[half].key, entries[half:])
