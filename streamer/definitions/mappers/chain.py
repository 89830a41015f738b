"""The mapper that applies others in turn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from streamer import limits
from streamer.definitions.mappers.declared import PartitionMapper
from streamer.definitions.problems import Invalid


class ChainMapper(PartitionMapper):
    """Gives each mapper what the one before it made. If any refuses a key, the chain does."""

    kind = "chain"
    keys = ("mappers", *PartitionMapper.keys)
    required_keys = ("mappers",)

    def __init__(
        self,
        *steps: PartitionMapper,
        mappers: Sequence[PartitionMapper] | None = None,
        max_downstream_keys: int | None = None,
    ) -> None:
        super().__init__(max_downstream_keys=max_downstream_keys)
        self.mappers = self._read_parts(steps, mappers)
        for position, mapper in enumerate(self.mappers):
            self.key_limit = 1 if mapper.is_constant else self.key_limit * mapper.key_limit
            self.is_constant = mapper.is_constant or (self.is_constant and mapper.key_limit == 1)
            if self.key_limit > limits.FAN_OUT_KEYS:
                raise Invalid(
                    f"this chain can fan one key out to {self.key_limit:,} keys; the limit is "
                    f"{limits.FAN_OUT_KEYS:,}, so use fewer or smaller windows",
                    "mappers",
                    position,
                )

    def mapped_keys(self, key: str) -> tuple[str, ...]:
        keys: tuple[str, ...] = (key,)
        for mapper in self.mappers:
            keys = tuple(dict.fromkeys(mapped for each in keys for mapped in mapper.mapped_keys(each)))
        return keys

    def _arguments(self) -> dict[str, Any]:
        return {"mappers": [mapper.document for mapper in self.mappers]}

    @property
    def summary(self) -> str:
        return ", then ".join(mapper.summary for mapper in self.mappers)
