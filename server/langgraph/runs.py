"""Starting, following, stopping and listing runs."""

from contextlib import aclosing
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlencode

import orjson
from fastapi import Header, Query, Request, Response
from psycopg.rows import DictRow

from ...infra.errors import not_found
from ...runtime import timeline
from ...runtime.admission import Started
from ...runtime.position import Position
from ..routes.common import ThreadId, api_router, backend_of, lasts_a_run, takes_uploads, user_of
from ..routes.streaming import Following, sse, when_gone
from .bodies import Json, Limit, Offset, RunBody, not_implemented
from .progress import Progress
from .starting import Begun, start
from .states import as_error, find_thread
from .stream_modes import JOINED, Translation, check_modes, frames

router = api_router("LangGraph", "")

_THREAD = "/threads/{thread_id:path}"


def _path(begun: Begun) -> str:
    """Clients put their base URL before it."""
    return f"/threads/{quote(begun.thread_id, safe='')}/runs/{begun.started.run}"


def _as_run(thread_id: str, row: DictRow) -> Json:
    run = {"run_id": row["id"], "thread_id": thread_id, "assistant_id": row["agent"]}
    # The SDKs' type has these, but they are not stored.
    run |= {"metadata": {}, "multitask_strategy": None}
    return run | {name: row[name] for name in ("status", "created_at", "updated_at")}


async def _find(request: Request, thread_id: str, run_id: str) -> tuple[Begun, DictRow]:
    backend = backend_of(request)
    thread = await backend.conversations.threads.find(user_of(request), thread_id)
    if rows := await timeline.runs(backend.db, thread, run=run_id):
        return Begun(Started(thread, run_id), thread_id), rows[0]
    raise not_found("run")


async def _start(request: Request, body: RunBody) -> Begun:
    """The path names the thread, or has none."""
    return await start(request, request.path_params.get("thread_id"), body)


@router.post("/runs/stream")
@router.post(f"{_THREAD}/runs/stream")
@takes_uploads
@lasts_a_run
async def stream_run(request: Request, body: RunBody) -> Response:
    check_modes(modes := body.stream_mode or ["values"])
    return _stream(request, await _start(request, body), modes, cancels=body.on_disconnect == "cancel")


@router.post("/runs/wait")
@router.post(f"{_THREAD}/runs/wait")
@takes_uploads
@lasts_a_run
async def wait_for_run(request: Request, body: RunBody) -> Response:
    return await _outcome(request, await _start(request, body), cancels=body.on_disconnect == "cancel")


@router.post("/runs")
@router.post(f"{_THREAD}/runs")
@takes_uploads
@lasts_a_run
async def create_run(request: Request, body: RunBody, response: Response) -> Json:
    begun = await _start(request, body)
    response.headers["Content-Location"] = _path(begun)
    return await get_run(request, begun.thread_id, begun.started.run) | {"multitask_strategy": body.multitask_strategy}


@router.get(f"{_THREAD}/runs/{{run_id}}/stream")
async def join_stream(
    request: Request,
    thread_id: ThreadId,
    run_id: str,
    stream_mode: Annotated[list[str] | None, Query()] = None,
    cancel_on_disconnect: bool = False,
    last_event_id: Annotated[str, Header()] = "",
) -> Response:
    """What came after `Last-Event-ID` or, without it, the run from its start."""
    # Older clients send a list as one value, in JSON.
    modes = [mode.strip('[]" ') for each in stream_mode or () for mode in each.split(",") if mode.strip('[]" ')]
    check_modes(modes)
    begun, _ = await _find(request, thread_id, run_id)
    seen = None if last_event_id in ("", "-", "-1", "0") else Position.parse(last_event_id)
    if seen and seen.run != run_id:
        seen = None
    if seen and seen.ended:
        return Response(media_type="text/event-stream")
    return _stream(request, begun, modes or list(JOINED), seen, cancels=cancel_on_disconnect)


@router.get(f"{_THREAD}/runs/{{run_id}}/join")
@lasts_a_run
async def join_run(request: Request, thread_id: ThreadId, run_id: str, cancel_on_disconnect: bool = False) -> Response:
    begun, _ = await _find(request, thread_id, run_id)
    return await _outcome(request, begun, cancels=cancel_on_disconnect)


@router.post(f"{_THREAD}/runs/{{run_id}}/cancel", status_code=204)
@lasts_a_run
async def cancel_run(
    request: Request,
    thread_id: ThreadId,
    run_id: str,
    wait: bool = False,
    action: Literal["interrupt", "rollback"] = "interrupt",
) -> None:
    if action == "rollback":
        raise not_implemented("Cancelling with `rollback`")
    runner, thread = backend_of(request).runner, (await _find(request, thread_id, run_id))[0].started.thread
    if await runner.stop(thread, run_id) and wait:
        await runner.wait_for_end(thread, run_id)


@router.get(f"{_THREAD}/runs/{{run_id}}")
async def get_run(request: Request, thread_id: ThreadId, run_id: str) -> Json:
    return _as_run(thread_id, (await _find(request, thread_id, run_id))[1])


@router.get(f"{_THREAD}/runs")
async def list_runs(
    request: Request, thread_id: ThreadId, limit: Limit = 10, offset: Offset = 0, status: str | None = None
) -> list[Json]:
    thread, db = (await find_thread(request, thread_id))["id"], backend_of(request).db
    rows = await timeline.runs(db, thread, status=status or None, limit=limit, offset=offset) if thread else []
    return [_as_run(thread_id, row) for row in rows]


def _stream(
    request: Request, begun: Begun, modes: list[str], seen: Position | None = None, *, cancels: bool
) -> Response:
    started, run = begun.started, Following(request, begun.started)
    translation = Translation(Progress(request, started.thread, started.run, begun.given), begun.thread_id, modes)
    chunks = frames(translation, run.batches, seen)
    response = sse(request, chunks, on_disconnect=run.stop if cancels else None)
    # The clients come back to this address by themselves when the connection breaks.
    response.headers["Location"] = f"{_path(begun)}/stream?{urlencode({'stream_mode': modes}, doseq=True)}"
    response.headers["Content-Location"] = _path(begun)
    return response


async def _outcome(request: Request, begun: Begun, *, cancels: bool) -> Response:
    started, run = begun.started, Following(request, begun.started)
    progress, last = Progress(request, started.thread, started.run, begun.given), {}
    with when_gone(request, run.stop if cancels else None):
        async with aclosing(run.batches) as batches:
            async for batch in batches:
                for _, last in batch:
                    progress.apply(last)
    outcome: dict[str, Any]
    if last.get("event") == "error":
        outcome = {"__error__": as_error(last)}
    else:
        await progress.load_end(values=True)
        outcome = progress.values() | ({"__interrupt__": progress.interrupts} if progress.interrupts else {})
    return Response(orjson.dumps(outcome), headers={"Content-Location": _path(begun)}, media_type="application/json")
