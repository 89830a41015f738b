"""The API's route that lists who did what."""

from fastapi import APIRouter

from streamer.query.activity import Activity, activity_page
from streamer.web.data.paging import Page
from streamer.web.masking import MaskedResponse
from streamer.web.parameters import Data, Paging, Search

router = APIRouter(default_response_class=MaskedResponse)


@router.get("/activity")
def list_activity(data: Data, window: Paging, q: Search = "") -> Page[Activity]:
    """Who asked for what and why, newest first. A worker may still have refused it."""
    items, total = activity_page(data.runs.get().index, q, window.limit, window.offset)
    return window.holding(items, total)
