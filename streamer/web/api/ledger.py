"""The API's route that reads the ledger."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from streamer.control.steering import Steering
from streamer.query.key_ranges import KeyRange
from streamer.web.data.paging import PageFacts
from streamer.web.masking import MaskedResponse
from streamer.web.parameters import AssetName, Data, Paging, PartitionKey

_WAIT_SECONDS = 2

router = APIRouter(default_response_class=MaskedResponse)


class KeyRanges(PageFacts):
    items: list[KeyRange]
    asset: str
    warnings: Annotated[list[str], Field(description="Why the ledger may not have all of the asset's keys.")]


@router.get("/asset/partitions")
def list_key_ranges(
    data: Data,
    name: AssetName,
    window: Paging,
    missing: Annotated[bool, Query(description="Only the gaps, and the keys that are retracted or in doubt.")] = False,
    from_partition: PartitionKey = None,
    to_partition: PartitionKey = None,
) -> KeyRanges:
    """An asset's keys and their standings, as ranges where they are times. Each call reads through the ledger."""
    client = Steering.over(data.connection, wait=_WAIT_SECONDS)
    found = client.partitions(name, missing=missing, from_partition=from_partition, to_partition=to_partition)
    return {**window.of(found["ranges"]), "asset": found["asset"], "warnings": found["warnings"]}
