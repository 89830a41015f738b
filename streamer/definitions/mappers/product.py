"""The mapper for keys of several segments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from streamer import limits
from streamer.definitions.kinds import read_argument
from streamer.definitions.mappers.base import KeyRefused
from streamer.definitions.mappers.declared import PartitionMapper
from streamer.definitions.problems import Invalid
from streamer.definitions.values import read_text, shown

DEFAULT_DELIMITER = "|"


class ProductMapper(PartitionMapper):
    """Splits a key at `delimiter`, and maps each segment with its own mapper."""

    kind = "product"
    keys = ("mappers", "delimiter", *PartitionMapper.keys)
    required_keys = ("mappers",)

    def __init__(
        self,
        *factors: PartitionMapper,
        mappers: Sequence[PartitionMapper] | None = None,
        delimiter: str = DEFAULT_DELIMITER,
        max_downstream_keys: int | None = None,
    ) -> None:
        super().__init__(max_downstream_keys=max_downstream_keys)
        self.mappers = self._read_parts(factors, mappers)
        self.delimiter = read_argument("delimiter", read_text, delimiter, limits.KEY_LENGTH)
        self.is_constant = all(mapper.is_constant for mapper in self.mappers)
        for position, mapper in enumerate(self.mappers):
            if mapper.key_limit > 1:
                raise Invalid(
                    "a fan-out cannot be inside a product: each segment must give one key", "mappers", position
                )

    def mapped_keys(self, key: str) -> tuple[str, ...]:
        segments = key.split(self.delimiter)
        if len(segments) != len(self.mappers):
            raise KeyRefused(
                f"{shown(key)} must have {len(self.mappers)} segments separated by {shown(self.delimiter)}, "
                f"not {len(segments)}"
            )
        mapped = [mapper.mapped_keys(segment) for mapper, segment in zip(self.mappers, segments, strict=True)]
        return (self.delimiter.join(keys[0] for keys in mapped),) if all(mapped) else ()

    def _arguments(self) -> dict[str, Any]:
        return {
            "mappers": [mapper.document for mapper in self.mappers],
            "delimiter": None if self.delimiter == DEFAULT_DELIMITER else self.delimiter,
        }

    @property
    def summary(self) -> str:
        return f"product ({f' {self.delimiter} '.join(mapper.summary for mapper in self.mappers)})"
