"""The page that says why a partition is late."""

from collections import defaultdict

from fastapi import APIRouter, Request, Response

from streamer.query.upstream import children_of
from streamer.web.data.runs import statuses_of
from streamer.web.parameters import Data, Paging, PartitionKey
from streamer.web.rendering import render

router = APIRouter()


@router.get("/triggers/{name}/upstream")
def upstream_page(
    request: Request, data: Data, name: str, window: Paging, partition_key: PartitionKey = None
) -> Response:
    upstream = data.state.get().upstream(name, partition_key or None)
    stopped_by = defaultdict(list)
    for cause in upstream["causes"]:
        for step in cause["steps"]:
            stopped_by[step].append(cause)
    page = window.of(upstream["causes"])
    return render(
        request,
        "upstream.html",
        upstream=upstream,
        page=page,
        statuses=statuses_of(data, (each["run_id"] for cause in page["items"] for each in cause["holders"])),
        children=children_of(upstream),
        stopped_by=stopped_by,
    )
