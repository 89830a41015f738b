"""The API's routes for steering and repairing. Each change answers as the Python client does."""

from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from streamer import limits
from streamer.control.answers import Repair
from streamer.control.steering import Steering
from streamer.errors import InputError
from streamer.query.backfills import BackfillProgress
from streamer.query.upstream import Upstream
from streamer.web.bodies import parse_body, read_body
from streamer.web.data.paging import Page
from streamer.web.masking import MaskedResponse
from streamer.web.operators import require_operator, steering_for
from streamer.web.parameters import Data, Paging, PartitionKey

_BODY_BYTES = limits.KIB * limits.KIB
_Texts = Annotated[list[str], Field(max_length=10_000)]

router = APIRouter(default_response_class=MaskedResponse)


class ChangeBody(BaseModel):
    # A misspelt `dry_run` must not make the change.
    model_config = ConfigDict(extra="forbid", strict=True)

    by: str = Field("the HTTP API", description="Who asks. It is ignored for a person who has signed in.")
    reason: str | None = None
    dry_run: bool = False
    request_id: str | None = Field(None, description="A request that is sent again with this id is carried out once.")
    wait: float = Field(10, ge=0, le=60, description="How many seconds to wait for a worker.")


class ResumeBody(ChangeBody):
    drop: bool = False


class FireBody(ChangeBody):
    partition_keys: _Texts = []
    logical_date: str | None = None


class ClearBody(ChangeBody):
    partition_key: str | None = None


class DoneBody(ChangeBody):
    partition_keys: _Texts = []
    skipped: bool = False


class KeysBody(ChangeBody):
    partition_keys: _Texts = []
    from_partition: str | None = None
    to_partition: str | None = None


class MarkBody(KeysBody):
    assets: _Texts = Field(min_length=1)


class SkipBody(KeysBody):
    asset: str


class CompleteBody(ChangeBody):
    asset: str
    through: str = Field(description="An ISO 8601 time that is not in the future. Without an offset, it is UTC.")


class BackfillBody(KeysBody):
    from_tick: str | None = None
    to_tick: str | None = None
    missing: bool = False
    newest_first: bool = False
    downstream: bool = False


class RunsBody(ChangeBody):
    run_ids: _Texts = Field(min_length=1)


class FailedRunsBody(ChangeBody):
    triggers: _Texts = Field([], description="By default, all.")
    since: str | None = Field(None, description="A time, or a duration such as 12h.")


class RetractBody(ClearBody):
    asset: str
    downstream: bool = False


_Body = TypeVar("_Body", bound=ChangeBody)


async def _operators_body(request: Request) -> bytes:
    require_operator(request)
    return await read_body(request, _BODY_BYTES)


class _Call:
    """The body is read by hand, so that it is read only for an operator, and within a limit."""

    def __init__(self, body: Annotated[bytes, Depends(_operators_body)], request: Request, response: Response) -> None:
        self._body, self._request, self._response = body, request, response

    def read(self, model: type[_Body], *positional: str) -> tuple[Steering, _Body, dict[str, Any]]:
        """The client, the body, and the fields of it that the client takes by keyword."""
        fields = parse_body(self._body or b"{}")
        if not isinstance(fields, dict):
            raise InputError("The body must be a JSON object.")
        try:
            body = model.model_validate(fields)
        except ValidationError as error:
            raise RequestValidationError(
                [each | {"loc": each["loc"] or ("body",)} for each in error.errors()]
            ) from None
        keywords = {name: value for name, value in body if name not in ("by", "wait", *positional)}
        return steering_for(self._request, body.by, body.wait), body, keywords

    def answer(self, repair: Repair) -> Repair:
        is_queued = any(each["status"] == "queued" for each in repair["outcomes"])
        self._response.status_code = 409 if not repair["ok"] else 202 if is_queued else 200
        return repair


Call = Annotated[_Call, Depends()]


def _change(model: type[ChangeBody]) -> dict[str, Any]:
    body = {"content": {"application/json": {"schema": model.model_json_schema()}}}
    meanings = {202: "It is stored, and no worker has answered yet.", 409: "Some of it was refused."}
    return {
        "openapi_extra": {"requestBody": body, "security": [{"operator_token": []}]},
        "responses": {status: {"model": Repair, "description": meaning} for status, meaning in meanings.items()},
    }


@router.get("/triggers/{name}/upstream")
def explain_upstream(data: Data, name: str, partition_key: PartitionKey = None) -> Upstream:
    """Follows what is missing to its root causes."""
    return data.state.get().upstream(name, partition_key)


@router.get("/backfills")
def list_backfills(data: Data, window: Paging, trigger: str | None = None) -> Page[BackfillProgress]:
    """How far each has got, newest first."""
    return window.of(Steering.over(data.connection).backfills(*filter(None, [trigger])))


@router.post("/triggers/{name}/pause", **_change(ChangeBody))
def pause_trigger(call: Call, name: str) -> Repair:
    """It goes on counting events, but fires nothing."""
    client, _, keywords = call.read(ChangeBody)
    return call.answer(client.pause(name, **keywords))


@router.post("/triggers/{name}/resume", **_change(ResumeBody))
def resume_trigger(call: Call, name: str) -> Repair:
    """Fires what is ready or, with `drop`, discards all that waits."""
    client, _, keywords = call.read(ResumeBody)
    return call.answer(client.resume(name, **keywords))


@router.post("/triggers/{name}/fire", **_change(FireBody))
def fire_trigger(call: Call, name: str) -> Repair:
    """A run for each key, whatever the condition and the holds."""
    client, body, keywords = call.read(FireBody, "partition_keys")
    return call.answer(client.fire(name, *body.partition_keys, **keywords))


@router.post("/triggers/{name}/mark", **_change(DoneBody))
def mark_trigger(call: Call, name: str) -> Repair:
    """Each partition was done by hand: it has succeeded with no run, and its outlets are published, or `skipped`."""
    client, body, keywords = call.read(DoneBody, "partition_keys")
    return call.answer(client.mark_done(name, *body.partition_keys, **keywords))


@router.post("/triggers/{name}/clear", **_change(ClearBody))
def clear_trigger(call: Call, name: str) -> Repair:
    """Discards what waits, and what is remembered as fired."""
    client, _, keywords = call.read(ClearBody)
    return call.answer(client.clear(name, **keywords))


@router.post("/triggers/{name}/backfill", **_change(BackfillBody))
def backfill_trigger(call: Call, name: str) -> Repair:
    """Fires the listed partitions, a range of them or a range of ticks. The backfill's id is the `request_id`."""
    client, body, keywords = call.read(BackfillBody, "partition_keys")
    return call.answer(client.backfill(name, *body.partition_keys, **keywords))


@router.post("/backfills/{backfill_id}/cancel", **_change(ChangeBody))
def cancel_backfill(call: Call, backfill_id: str) -> Repair:
    """It fires no more, and its pending runs are cancelled."""
    client, _, keywords = call.read(ChangeBody)
    return call.answer(client.cancel_backfill(backfill_id, **keywords))


@router.post("/runs/rerun", **_change(RunsBody))
def rerun_runs(call: Call) -> Repair:
    """A new run for each, with the first one's key, dates, events and params."""
    client, body, keywords = call.read(RunsBody, "run_ids")
    return call.answer(client.rerun(*body.run_ids, **keywords))


@router.post("/runs/rerun-failed", **_change(FailedRunsBody))
def rerun_failed_runs(call: Call) -> Repair:
    """Reruns each partition whose latest run failed or timed out."""
    client, body, keywords = call.read(FailedRunsBody, "triggers")
    return call.answer(client.rerun_failed(*body.triggers, **keywords))


@router.post("/runs/cancel", **_change(RunsBody))
def cancel_runs(call: Call) -> Repair:
    """A pending run is never started, and a running one is ended."""
    client, body, keywords = call.read(RunsBody, "run_ids", "request_id")  # A repeat changes nothing anyway.
    return call.answer(client.cancel(*body.run_ids, **keywords))


@router.post("/runs/cancel-rerun", **_change(RunsBody))
def cancel_reruns(call: Call) -> Repair:
    """Takes back the reruns of these runs that are queued, and have not fired."""
    client, body, keywords = call.read(RunsBody, "run_ids")
    return call.answer(client.cancel_rerun(*body.run_ids, **keywords))


@router.post("/assets/mark", **_change(MarkBody))
def mark_assets(call: Call) -> Repair:
    """The listed keys are present, or a range of them, or with neither, no key. Only news that waited fires."""
    client, body, keywords = call.read(MarkBody, "assets")
    return call.answer(client.mark(*body.assets, **keywords))


@router.post("/asset/skip", **_change(SkipBody))
def skip_asset(call: Call) -> Repair:
    """There is nothing new for these keys. One that is present stays so."""
    client, _, keywords = call.read(SkipBody)
    return call.answer(client.skip(**keywords))


@router.post("/asset/complete", **_change(CompleteBody))
def complete_asset(call: Call) -> Repair:
    """Nothing more is expected for the asset before this time. It never moves back."""
    client, _, keywords = call.read(CompleteBody)
    return call.answer(client.complete(**keywords))


@router.post("/asset/retract", **_change(RetractBody))
def retract_asset(call: Call) -> Repair:
    """Takes back what the asset said for a key, and lists the runs that had used it."""
    client, _, keywords = call.read(RetractBody)
    return call.answer(client.retract(**keywords))
