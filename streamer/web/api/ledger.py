"""The API's route that reads the ledger."""

from typing import Annotated

from fastapi import APIRouter, Query

from streamer.control.steering import Steering
from streamer.messages.records import Row
from streamer.web.api.models import KeyRanges
from streamer.web.masking import MaskedResponse
from streamer.web.parameters import AssetName, Data, Paging, PartitionKey

_WAIT_SECONDS = 2

router = APIRouter(default_response_class=MaskedResponse)


@router.get("/asset/partitions", response_model=KeyRanges)
def list_key_ranges(
    data: Data,
    name: AssetName,
    window: Paging,
    missing: Annotated[bool, Query(description="Only the gaps, and the keys that are retracted or in doubt.")] = False,
    from_partition: PartitionKey = None,
    to_partition: PartitionKey = None,
) -> Row:
    """An asset's keys and their standings, as ranges where they are times. Each call reads through the ledger."""
    client = Steering.over(data.connection, wait=_WAIT_SECONDS)
    found = client.partitions(name, missing=missing, from_partition=from_partition, to_partition=to_partition)
    return window.of(found["ranges"]) | {"asset": found["asset"], "warnings": found["warnings"]}
