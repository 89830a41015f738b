"""The mapper that sends every key to one."""

from __future__ import annotations

from typing import Any

from streamer import limits
from streamer.definitions.kinds import read_argument
from streamer.definitions.mappers.declared import PartitionMapper
from streamer.definitions.values import read_text


class FixedKeyMapper(PartitionMapper):
    """Maps every key to `downstream_key`."""

    kind = "fixed"
    keys = ("downstream_key", *PartitionMapper.keys)
    required_keys = ("downstream_key",)
    is_constant = True

    def __init__(self, downstream_key: str, *, max_downstream_keys: int | None = None) -> None:
        super().__init__(max_downstream_keys=max_downstream_keys)
        self.downstream_key = read_argument("downstream_key", read_text, downstream_key, limits.KEY_LENGTH)

    def mapped_keys(self, key: str) -> tuple[str, ...]:
        return (self.downstream_key,)

    def _arguments(self) -> dict[str, Any]:
        return {"downstream_key": self.downstream_key}

    @property
    def summary(self) -> str:
        return f"fixed ({self.downstream_key})"
