"""Keeping one caller from taking a node for themselves. It is all in memory, so that a flood costs Postgres nothing."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Literal

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from sse_starlette import EventSourceResponse
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from ..infra.errors import Refusal
from ..infra.giving_way import Chatting
from ..infra.settings import Settings
from ..runtime.admission import seconds_left_of
from .bodies import LARGE_BODY
from .charging import MOST_WAITING, Charges, too_many_waiting
from .identity import Identity

Kind = Literal["read", "write", "upload", "huge upload"]

# A user's writes take turns on their row anyway. More of them at once would only hold the pool's connections.
_AT_ONCE: dict[Kind, int] = {"read": 4, "write": 2, "upload": 2, "huge upload": 1}
# The service key alone is a whole backend, which writes for many users.
_AT_ONCE_FOR_A_BACKEND: dict[Kind, int] = {"read": 8, "write": 8, "upload": 8, "huge upload": 2}
# Once it is parsed and checked, an import takes fifteen times its size.
_HUGE_BODY = 20_000_000


@dataclass(frozen=True)
class Route:
    name: str
    # Its two steps: reading the body, and answering.
    read: Callable[[Request], Awaitable[Request]]
    handle: Callable[[Request], Awaitable[Response]]


@dataclass
class _Line:
    places: asyncio.Semaphore
    length: int = 0


class RequestMeter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.chatting = Chatting()
        self._charges = Charges(settings.caller_share, self.chatting)
        self._minute = 0
        self._counts: Counter[tuple[str | None, bool]] = Counter()
        self._lines: dict[tuple[str | None, Kind], _Line] = {}
        # For each caller, the bytes of the large bodies whose runs have not ended.
        self._held: Counter[str | None] = Counter()

    def count(self, caller: Identity) -> None:
        """Refuse the request if it is one too many in this minute."""
        if (minute := int(time.time() // 60)) != self._minute:
            self._minute, self._counts = minute, Counter()
            self._charges.forget_the_even()
        self._counts[caller.user, caller.trusted] += 1
        settings = self._settings
        limit = settings.service_requests_per_minute if caller.trusted else settings.requests_per_minute
        if self._counts[caller.user, caller.trusted] > limit:
            message = f"This caller has made {limit:,} requests within a minute, which is the limit."
            raise Refusal("rate_limited", message, retry_after=seconds_left_of("minute"))

    async def serve(self, caller: Identity, route: Route, request: Request, size: int) -> Response:
        """A request that is no run. It waits for the caller's share of the time, and behind their other requests."""
        kind: Kind = _upload_of(size) if size > LARGE_BODY else "read" if request.method == "GET" else "write"

        async def answer() -> Response:
            async with self._place(caller, kind):
                # It may have waited for minutes. A request with a body finds this out when it reads that.
                if kind == "read" and not size and await request.is_disconnected():
                    raise ClientDisconnect
                return await route.handle(await route.read(request))

        response = await self._charges.run(caller.user, route.name, size, answer)
        if isinstance(response, StreamingResponse):
            response.body_iterator = self._paced(caller, response.body_iterator)
        elif isinstance(response, EventSourceResponse) and isinstance(response.body_iterator, AsyncGenerator):
            response.body_iterator = self._charges.follow(caller.user, route.name, response.body_iterator)
        return response

    async def serve_run(self, caller: Identity, route: Route, request: Request, size: int) -> Response:
        """It may last as long as a run, so it takes a place only while a large body is read."""

        async def answer(parsed: Request) -> Response:
            self.chatting.turn_begins(caller.user)
            return await route.handle(parsed)

        async def answer_small() -> Response:
            return await answer(await route.read(request))

        async def answer_large() -> Response:
            async with self._place(caller, _upload_of(size)):
                self._require_room(caller)
                parsed = await route.read(request)
            release = self._hold(caller, len(await parsed.body()) if parsed is not request else 0)
            try:
                return _Releasing(await answer(parsed), release)
            except BaseException:
                release()
                raise

        work = answer_large if size > LARGE_BODY else answer_small
        return await self._charges.run(caller.user, route.name, size, work, lasts_a_run=True)

    def _require_room(self, caller: Identity) -> None:
        """A resent history stays in memory until its reply has ended."""
        most = _places(caller, "upload") * max(self._settings.max_upload_bytes, self._settings.max_body_bytes)
        if self._held[caller.user] >= most:
            message = f"This caller's runs in progress have {most:,} bytes of requests, which is the limit."
            raise Refusal("rate_limited", message, retry_after=1)

    def _hold(self, caller: Identity, size: int) -> Callable[[], None]:
        def release() -> None:
            self._held -= Counter({caller.user: size})

        self._held[caller.user] += size
        return release

    @asynccontextmanager
    async def _place(self, caller: Identity, kind: Kind) -> AsyncIterator[None]:
        """Wait behind the caller's own requests of this kind."""
        key = caller.user, kind
        if (line := self._lines.get(key)) is None:
            line = self._lines[key] = _Line(asyncio.Semaphore(_places(caller, kind)))
        if line.length >= MOST_WAITING:
            raise too_many_waiting()
        line.length += 1
        try:
            async with line.places:
                yield
        finally:
            line.length -= 1
            if not line.length:
                del self._lines[key]

    async def _paced(self, caller: Identity, chunks: AsyncIterable[Any]) -> AsyncIterator[Any]:
        """A download does its work after its route has returned. It has a place only while it makes a chunk."""
        source = aiter(chunks)

        async def make_chunk() -> Any:
            async with self._place(caller, "read"):
                return await anext(source, None)

        while (chunk := await self._charges.run(caller.user, "download", 0, make_chunk)) is not None:
            yield chunk


def _places(caller: Identity, kind: Kind) -> int:
    return (_AT_ONCE_FOR_A_BACKEND if caller.user is None else _AT_ONCE)[kind]


def _upload_of(size: int) -> Kind:
    return "huge upload" if size > _HUGE_BODY else "upload"


class _Releasing(Response):
    """Calls `release` when the response has been sent, or its client has gone."""

    def __init__(self, response: Response, release: Callable[[], None]) -> None:
        super().__init__()
        self._response, self._release = response, release

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._response(scope, receive, send)
        finally:
            self._release()
