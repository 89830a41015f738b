"""The page of who did what."""

from fastapi import APIRouter, Request, Response

from streamer.web.api.activity import list_activity
from streamer.web.parameters import Data, Paging, Search
from streamer.web.rendering import render

router = APIRouter()


@router.get("/activity")
def activity_page(request: Request, data: Data, window: Paging, q: Search = "") -> Response:
    page = list_activity(data, window, q)
    with data.state.get().held() as now:  # What has been removed since has no page to link to.
        catalogue = now.view.catalogue
        exists = [row["trigger"] in catalogue.triggers or row["asset"] in catalogue.canonical for row in page["items"]]
    return render(request, "activity.html", page=page, exists=exists)
