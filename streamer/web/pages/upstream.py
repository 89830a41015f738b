"""The page that says why a partition is late."""

from collections import defaultdict

from fastapi import APIRouter, Request, Response

from streamer.query.upstream import Upstream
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
    return render(
        request,
        "upstream.html",
        upstream=upstream,
        page=window.of(upstream["causes"]),
        children=_children(upstream),
        stopped_by=stopped_by,
    )


def _children(upstream: Upstream) -> dict[int | None, list[int]]:
    """Those that lead to the gravest causes come first, so that what a drawing leaves out matters least."""
    steps, causes = upstream["steps"], upstream["causes"]
    gravity = [len(causes)] * len(steps)
    for rank, cause in enumerate(causes):
        for step in cause["steps"]:
            gravity[step] = min(gravity[step], rank)
    for at in reversed(range(len(steps))):
        if (parent := steps[at]["parent"]) is not None:
            gravity[parent] = min(gravity[parent], gravity[at])
    children = defaultdict(list)
    for at in sorted(range(len(steps)), key=gravity.__getitem__):
        children[steps[at]["parent"]].append(at)
    return children
