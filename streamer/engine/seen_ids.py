"""The ids that a partition has counted, so that an event which is sent again is known for a repeat."""

from __future__ import annotations

from collections import deque
from hashlib import blake2b

from streamer import limits

_SIZE = limits.ID_DIGEST_BYTES
CHUNK_BYTES = limits.IDS_A_RECORD * _SIZE
_CHUNKS = -(-limits.REMEMBERED_IDS // limits.IDS_A_RECORD)
_BUCKETS = 32
_BLANK = blake2b(digest_size=_SIZE)


def digest_of(text: str) -> bytes:
    digest = _BLANK.copy()  # This is quicker than setting a new one up.
    digest.update(text.encode())
    return digest.digest()


def with_command(earlier: bytes, command_id: str) -> bytes | None:
    """The digests of the latest commands, with this one's. None if it is among them already."""
    digest = digest_of(command_id)
    return None if digest in earlier else (earlier + digest)[-limits.REMEMBERED_COMMANDS * _SIZE :]


class EarlierIds:
    """Whole chunks of digests, each stored once. In memory they are dealt into buckets, so that a search is short."""

    __slots__ = ("_buckets", "_sizes", "first")

    def __init__(self, first: int = 0) -> None:
        self.first = first
        """The number of the oldest chunk."""
        self._buckets = [bytearray() for _ in range(_BUCKETS)]
        self._sizes: deque[list[int]] = deque()

    def __contains__(self, digest: bytes) -> bool:
        return digest in self._buckets[digest[0] % _BUCKETS]

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + len(self._sizes))

    def add(self, chunk: bytes) -> int | None:
        """Returns the number of the chunk that made room for it, if one did."""
        sizes = [0] * _BUCKETS
        for start in range(0, len(chunk), _SIZE):
            self._buckets[bucket := chunk[start] % _BUCKETS] += chunk[start : start + _SIZE]
            sizes[bucket] += _SIZE
        self._sizes.append(sizes)
        if len(self._sizes) <= _CHUNKS:
            return None
        for digests, size in zip(self._buckets, self._sizes.popleft(), strict=True):
            del digests[:size]
        self.first += 1
        return self.first - 1
