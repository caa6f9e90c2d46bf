"""Sends an answer over HTTP, at the pace that the script asks for."""

import asyncio
import threading

from aiohttp import web

from .answers import Failure, Raw, Reply
from .request import Request
from .wires import Wire
from .wires.events import Piece


def send_failure(wire: Wire, failure: Failure) -> web.Response:
    headers = {} if failure.retry_after is None else {"Retry-After": str(failure.retry_after)}
    return web.json_response(wire.error_body(failure), status=failure.status, headers=headers)


async def send_raw(http: web.Request, wire: Wire, answer: Raw) -> web.StreamResponse:
    response = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
    await response.prepare(http)
    for chunk in answer.chunks:
        data = wire.encode(chunk) if isinstance(chunk, dict) else chunk
        await response.write(data.encode() if isinstance(data, str) else data)
        await asyncio.sleep(answer.delay)
    if answer.drop and http.transport:
        http.transport.close()
    return response


async def send_reply(
    http: web.Request, wire: Wire, request: Request, answer: Reply, call_ids: list[str]
) -> web.StreamResponse:
    whole = wire.write(request, answer, call_ids)
    await asyncio.sleep(answer.first_delay)
    if not request.body.get("stream"):
        await _hold(answer.until)
        return web.json_response(whole)

    events = list(wire.stream(request, whole))
    pieces = [index for index, event in enumerate(events) if isinstance(event, Piece)]
    # What follows the last piece closes the stream, and a reply with no finish lacks it.
    closing = pieces[-1] + 1 if pieces else 1
    hold_at = pieces[answer.hold_after] if answer.hold_after < len(pieces) else closing
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(http)
    # Events with no pause between them go out in one write.
    ready: list[bytes] = []
    for index, event in enumerate(events):
        held = answer.until if index == hold_at else None
        if held or (answer.delay and isinstance(event, Piece)):
            await response.write(b"".join(ready))
            ready.clear()
            await _hold(held)
            await asyncio.sleep(answer.delay)
        if index == closing and not answer.finish:
            break
        ready.append(event if isinstance(event, bytes) else wire.encode(event))
    await response.write_eof(b"".join(ready))
    return response


async def _hold(until: threading.Event | None) -> None:
    # Polled, because a thread that waits on the event could not be cancelled when the client hangs up.
    while until and not until.is_set():  # noqa: ASYNC110
        await asyncio.sleep(0.005)
