"""The mapper that changes nothing."""

from __future__ import annotations

from typing import Any

from streamer.definitions.mappers.declared import PartitionMapper


class IdentityMapper(PartitionMapper):
    """Keeps the key as it is."""

    kind = "identity"

    def mapped_keys(self, key: str) -> tuple[str, ...]:
        return (key,)

    def _arguments(self) -> dict[str, Any]:
        return {}
