"""Sending a run's events to a client: as SSE, or gathered into one JSON object."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

import orjson
from fastapi import Request, Response
from pydantic import BaseModel, Field
from sse_starlette import EventSourceResponse
from starlette.types import Message, Receive, Scope, Send

from ...infra import metrics
from ...infra.messages import Citation
from ...infra.reply import Reply
from ...nodes.events import data_of
from ...runtime.admission import Started
from ...runtime.position import Batch, Position
from ..errors import HttpRefusal
from ..visibility import visible_event
from .common import backend_of, identity_of

# A reader that takes nothing for this long is dropped. It can rejoin.
_SEND_TIMEOUT = 60


class RunResult(BaseModel):
    """The answer for `Accept: application/json`."""

    run_id: str
    thread_id: str
    status: str
    message: str = Field(description="All the text of the run; its messages are separated by a blank line.")
    citations: list[Citation] = Field(description="The passages that the text rests on.")
    memory: list[dict[str, Any]]
    tool_calls: list[dict[str, Any]] = Field(description="Each call with its result, once it has one.")
    interrupt: dict[str, Any] | None = Field(description="The `approval` event, if the thread now waits for one.")
    handoff: dict[str, Any] | None
    usage: dict[str, int]


RUN_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"model": RunResult, "content": {"text/event-stream": {}}}}


def frame(event_id: str, event: Any) -> bytes:
    return f"id: {event_id}\nevent: {event['event']}\ndata: ".encode() + orjson.dumps(data_of(event)) + b"\n\n"


async def visible(request: Request, batches: AsyncGenerator[Batch]) -> AsyncGenerator[Batch]:
    """What this caller may see."""
    internals = identity_of(request).sees_internals
    async with aclosing(batches):
        async for batch in batches:
            if shown := [(id, seen) for id, event in batch if (seen := visible_event(event, internals))]:
                yield shown


async def while_token_lasts(request: Request, batches: AsyncGenerator[Batch]) -> AsyncGenerator[Batch]:
    identity = identity_of(request)
    async with aclosing(batches):
        while True:
            try:
                async with asyncio.timeout(identity.expires_at - time.time() if identity.expires_at else None):
                    batch = await anext(batches)
            except (StopAsyncIteration, TimeoutError):
                return
            if identity.expired:
                return
            yield batch


class _EventStream(EventSourceResponse):
    """Sends a run's last events together with the end of the response, since each write to a socket is dear."""

    # The reader's place in the run, if the stream ends with one.
    until: Position | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        held = b""

        async def send_or_hold(message: Message) -> None:
            nonlocal held
            if not (self.until and self.until.ended and "body" in message):
                await send(message)
            elif message["more_body"]:
                held += message["body"]
            else:
                await send({**message, "body": held})

        await super().__call__(scope, receive, send_or_hold)


def sse(
    request: Request,
    chunks: AsyncGenerator[bytes],
    *,
    endless: bool = False,
    until: Position | None = None,
    on_disconnect: Callable[[], Awaitable[Any]] | None = None,
) -> Response:
    """At shutdown an endless stream is closed at once, so that its client moves on; a run's gets time to finish."""
    grace = 0 if endless else backend_of(request).settings.drain_timeout + 1
    response = _EventStream(
        _counted(chunks, endless),
        headers={"Cache-Control": "no-store, no-transform"},
        sep="\n",
        send_timeout=_SEND_TIMEOUT,
        shutdown_grace_period=grace,
        client_close_handler_callable=on_disconnect and (lambda _: on_disconnect()),
    )
    response.until = until
    return response


async def _counted(chunks: AsyncGenerator[bytes], endless: bool) -> AsyncGenerator[bytes]:
    metrics.OPEN_STREAMS.inc()
    try:
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk
    except (asyncio.CancelledError, GeneratorExit):
        if not endless:
            metrics.DISCONNECTS.inc()
        raise
    finally:
        metrics.OPEN_STREAMS.dec()


async def frames(batches: AsyncGenerator[Batch]) -> AsyncGenerator[bytes]:
    async with aclosing(batches):
        async for batch in batches:
            yield b"".join(frame(event_id, event) for event_id, event in batch)


class Following:
    """A run from its start, as this caller may see it."""

    def __init__(self, request: Request, started: Started) -> None:
        self._backend, self._started = backend_of(request), started
        self.position = Position(started.run)
        self.batches = visible(request, self._backend.conversations.reader.run_events(started.thread, self.position))

    async def stop(self) -> None:
        """For a client whose hanging up means stop."""
        # It is also called after a whole reply, and then cancelled at once. A cancelled query costs its connection.
        if not self.position.ended:
            await self._backend.runner.stop(self._started.thread, self._started.run)


async def answer_with_run(request: Request, started: Started, *, cancel_on_disconnect: bool = False) -> Response:
    run = Following(request, started)
    stop = run.stop if cancel_on_disconnect else None
    accept = request.headers.get("accept", "")
    if "application/json" not in accept or "text/event-stream" in accept:
        return sse(request, frames(run.batches), until=run.position, on_disconnect=stop)
    with when_gone(request, stop):
        return Response((await gather(run.batches)).model_dump_json(), media_type="application/json")


@contextmanager
def when_gone(request: Request, act: Callable[[], Awaitable[None]] | None) -> Iterator[None]:
    """Act if the client hangs up while it waits for an answer that is not streamed."""

    async def watch(act: Callable[[], Awaitable[None]]) -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        await act()

    watcher = asyncio.create_task(watch(act)) if act else None
    try:
        yield
    finally:
        if watcher:
            watcher.cancel()


async def gather(batches: AsyncGenerator[Batch]) -> RunResult:
    reply, ids = Reply(), {}
    for event in [event async for batch in batches for _, event in batch]:
        if event["event"] == "error":
            raise HttpRefusal(404 if event["code"] == "thread_deleted" else 502, event["code"], event["message"])
        ids = data_of(event) if event["event"] == "run" else ids
        reply.apply(event["event"], data_of(event))
    shown = {name: getattr(reply, name) for name in ("status", "citations", "memory", "handoff", "usage")}
    calls = list(reply.tool_calls.values())
    return RunResult(
        **ids, **shown, message=reply.text, tool_calls=calls, interrupt=reply.approval and {**reply.approval}
    )
