"""What the pages and the API take from a request."""

from typing import Annotated, Literal

from fastapi import Depends, Query, Request

from streamer import limits
from streamer.web.data.mirror import Mirror
from streamer.web.data.paging import PageRange
from streamer.web.drawing.charts import Viewpoint

PartitionState = Literal["overdue", "waiting", "held", "settled"]

Search = Annotated[str, Query(max_length=limits.NAME_LENGTH, description="Text to look for, in either case.")]
AssetName = Annotated[str, Query(min_length=1, max_length=limits.NAME_LENGTH, description="A name or a URI.")]
PartitionKey = Annotated[str | None, Query(max_length=limits.KEY_LENGTH)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
_Start = Annotated[int | None, Query(ge=0, le=10**9)]


async def _mirror(request: Request) -> Mirror:
    mirror: Mirror = request.app.state.mirror
    return mirror


async def _window(offset: Offset = 0, limit: Annotated[int, Query(ge=1, le=1_000)] = 50) -> PageRange:
    return PageRange(offset, limit)


async def _viewpoint(until: int | None = None, row: _Start = None, column: _Start = None) -> Viewpoint:
    return Viewpoint(until, row, column)


Data = Annotated[Mirror, Depends(_mirror)]
Paging = Annotated[PageRange, Depends(_window)]
Viewing = Annotated[Viewpoint, Depends(_viewpoint)]
