"""The mapper that checks a key against a list."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from streamer.definitions.kinds import read_argument
from streamer.definitions.mappers.base import KeyRefused
from streamer.definitions.mappers.declared import PartitionMapper, read_key_set, some_of
from streamer.definitions.values import shown


class AllowedKeyMapper(PartitionMapper):
    """Keeps a key that is listed, and refuses any other."""

    kind = "allowed"
    keys = ("allowed_keys", *PartitionMapper.keys)
    required_keys = ("allowed_keys",)

    def __init__(self, allowed_keys: Iterable[str], *, max_downstream_keys: int | None = None) -> None:
        super().__init__(max_downstream_keys=max_downstream_keys)
        self.allowed_keys = read_argument("allowed_keys", read_key_set, allowed_keys)
        self._examples = some_of(self.allowed_keys)

    def mapped_keys(self, key: str) -> tuple[str, ...]:
        if key not in self.allowed_keys:
            raise KeyRefused(f"{shown(key)} is not one of the allowed keys: {self._examples}")
        return (key,)

    def _arguments(self) -> dict[str, Any]:
        return {"allowed_keys": sorted(self.allowed_keys)}

    @property
    def summary(self) -> str:
        return f"allowed ({self._examples})"
