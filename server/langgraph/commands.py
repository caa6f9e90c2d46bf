"""Following a thread from run to run, and the commands that start runs on such a thread."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import Header, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import Field, ValidationError

from ...infra.errors import not_found
from ...runtime import timeline
from ...runtime.position import Batch, Position
from ..routes.common import ThreadId, User, api_router, backend_of, lasts_a_run, takes_uploads
from ..routes.streaming import sse, visible, while_token_lasts
from . import channels, stream_modes
from .bodies import Id, Json, Lenient, RunBody, not_implemented
from .progress import Progress
from .starting import start
from .states import find_thread

router = api_router("LangGraph", "")

# From an event's id and the event to its frames.
Teller = Callable[[str, Any], Awaitable[bytes]]


class ThreadCommand(Lenient):
    id: int = Field(ge=0, lt=2**53)
    method: str = Field(max_length=100)
    params: Json = Field(default={})


class Answer(Lenient):
    interrupt_id: Id
    response: Any = None


class Responding(Lenient):
    responses: list[Answer] = Field(min_length=1, max_length=100)
    update: Any = None
    goto: Any = None


class Subscription(Lenient):
    channels: list[str] = Field(max_length=100)
    namespaces: list[list[str]] = Field(default=[])
    since: int = 0


@router.post("/threads/{thread_id:path}/commands")
@takes_uploads
@lasts_a_run
async def run_command(request: Request, thread_id: ThreadId, body: ThreadCommand) -> Json:
    try:
        run = await _as_run(request, thread_id, body)
    except ValidationError as error:
        raise RequestValidationError(
            [each | {"loc": ("body", "params", *each["loc"])} for each in error.errors()]
        ) from None
    started = (await start(request, thread_id, run)).started
    if not (rows := await timeline.runs(backend_of(request).db, started.thread, run=started.run)):
        raise not_found("thread")
    meta = {"applied_through_seq": channels.first_number(rows[0]["seq"])}
    return {"type": "success", "id": body.id, "result": {"run_id": started.run}, "meta": meta}


async def _as_run(request: Request, thread_id: str, command: ThreadCommand) -> RunBody:
    params = command.params
    if command.method == "run.start":
        # The client has stopped listening to any run that is live, unless it says otherwise.
        strategy = params.get("multitaskStrategy") or params.get("multitask_strategy") or "interrupt"
        return RunBody.model_validate(params | {"multitask_strategy": strategy, "if_not_exists": "create"})
    if command.method != "input.respond":
        raise not_implemented(f"The command {command.method!r}")
    asked = Responding.model_validate({"responses": [params]} | params)
    asked.refuse("update", "goto")
    resume = {each.interrupt_id.ljust(32, "0"): each.response for each in asked.responses}
    return RunBody.model_validate({"command": {"resume": resume}})


@router.post("/threads/{thread_id:path}/stream/events")
async def stream_events(request: Request, thread_id: ThreadId, body: Subscription, user: User) -> Response:
    """The latest run from its start, and then each later one, such as an operator's reply."""
    backend = backend_of(request)
    thread = await backend.conversations.threads.find(user, thread_id)
    latest = await backend.conversations.threads.run_or_latest(thread, None)
    # All events are the root graph's.
    wanted = body.channels if not body.namespaces or [] in body.namespaces else []

    async def teller(run: str) -> Teller:
        seq = next((row["seq"] for row in await timeline.runs(backend.db, thread, run=run)), 0)
        return channels.Translation(Progress(request, thread, run), seq, wanted, body.since).frames

    return _follow(request, thread, Position(latest) if latest else None, teller)


@router.get("/threads/{thread_id:path}/stream")
async def join_thread(
    request: Request,
    thread_id: ThreadId,
    stream_mode: Annotated[list[str], Query()] = ["run_modes"],  # noqa: B006
    last_event_id: Annotated[str | None, Header()] = None,
) -> Response:
    """The live run and each later one. After a lost connection, the run that was cut off is told from its start."""
    if set(stream_mode) != {"run_modes"}:
        raise not_implemented("A thread's stream mode other than `run_modes`")
    thread = await find_thread(request, thread_id)
    if not thread["id"]:
        raise not_found("thread with a message")
    position = Position(thread["run"], ended=thread["status"] != "busy") if thread["run"] else None
    if last_event_id not in (None, "", "-", "-1"):
        seen = Position.parse(last_event_id or "")
        if await timeline.runs(backend_of(request).db, thread["id"], run=seen.run):
            position = Position(seen.run, ended=seen.ended)

    async def teller(run: str) -> Teller:
        translation = stream_modes.Translation(Progress(request, thread["id"], run), thread_id, stream_modes.JOINED)

        async def tell(event_id: str, event: Any) -> bytes:
            return stream_modes.encode(await translation.translate(event), event_id)

        return tell

    return _follow(request, thread["id"], position, teller)


def _follow(
    request: Request, thread: int, position: Position | None, teller: Callable[[str], Awaitable[Teller]]
) -> Response:
    async def frames(batches: AsyncGenerator[Batch]) -> AsyncGenerator[bytes]:
        run = tell = None
        async with aclosing(batches):
            async for batch in batches:
                # A batch has events of one run, whose id begins theirs.
                if (current := batch[0][0].partition(".")[0]) != run or not tell:
                    run, tell = current, await teller(current)
                if chunk := b"".join([await tell(event_id, event) for event_id, event in batch]):
                    yield chunk

    batches = backend_of(request).conversations.reader.thread_events(thread, position)
    return sse(request, frames(visible(request, while_token_lasts(request, batches))), endless=True)
