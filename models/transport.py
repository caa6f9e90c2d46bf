"""Posting a request and reading its events. The three HTTP wires share this, and it logs no URL: one may hold a key."""

import asyncio
import platform
import re
import socket
import sys
import urllib.request
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.metadata import version
from typing import Any, cast
from urllib.parse import urlsplit

import aiohttp
import httpx2

from .draft import Draft
from .errors import Disconnected, ProviderError
from .sse import EventStream

_CONNECT_SECONDS = 5
_MAX_COMPLAINT_BYTES = 64 << 10
# Waking for every token of hundreds of replies would leave no time to begin the next. So a node with many open replies
# lets tokens gather, and reads about this often a second in all.
_READS_PER_SECOND = 1500
_SHORTEST_GATHERING, _LONGEST_GATHERING = 0.02, 0.25
# A read of this size has gathered already.
_LARGE_READ = 8192
# Only Linux, from 4.18, is known to wake a reader for bytes that came before the socket's mark was lowered.
_LOWERING_WAKES = sys.platform == "linux" and [*map(int, re.findall(r"\d+", platform.release()))] >= [4, 18]
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


class Transport:
    def __init__(self, session: aiohttp.ClientSession, stall_timeout: float) -> None:
        self._session = session
        self._longest_gathering = min(_LONGEST_GATHERING, stall_timeout / 2)
        self._open_replies = 0

    async def post(self, route: "Route", body: bytes, draft: Draft, read_event: Callable[[Any, Draft], None]) -> None:
        """Cancelling it closes the connection, which tells the provider to stop."""
        events, connected = EventStream(draft, read_event), False
        try:
            async with await self._send(route, body) as response:
                if response.status != 200:
                    raise await _complaint(response)
                connected = True
                await self._read(response, events, draft)
        except _NETWORK_ERRORS as error:
            if not draft.finished:
                raise Disconnected(connected, str(error) or type(error).__name__) from None
        events.end()

    async def _send(self, route: "Route", body: bytes) -> aiohttp.ClientResponse:
        options = {"data": body, "headers": route.headers, "proxy": route.proxy, "allow_redirects": False}
        try:
            return await self._session.post(route.url, **options)
        except aiohttp.ClientConnectorError:
            raise
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError):
            # The server closed a kept connection just as we used it, as llama.cpp does. The model has not failed.
            return await self._session.post(route.url, **options)

    async def _read(self, response: aiohttp.ClientResponse, events: EventStream, draft: Draft) -> None:
        content = response.content
        self._open_replies += 1
        try:
            while data := await content.readany():
                events.feed(data)
                seconds = min(self._open_replies / _READS_PER_SECOND, self._longest_gathering)
                if seconds >= _SHORTEST_GATHERING and draft.spoke and not draft.finished and len(data) < _LARGE_READ:
                    with _left_in_the_kernel(response):
                        await asyncio.sleep(seconds)
                    if broken := content.exception():
                        # The rest of the reply may have come before the break. The reader gives it up only once
                        # its error is cleared.
                        content.set_exception(cast(Any, None))
                        events.feed(content.read_nowait())
                        raise broken
        finally:
            self._open_replies -= 1


@contextmanager
def _left_in_the_kernel(response: aiohttp.ClientResponse) -> Iterator[None]:
    """Keep a few tokens from waking the event loop. Pausing the transport would not do that behind TLS."""
    transport = response.connection and response.connection.transport
    connection = transport.get_extra_info("socket") if transport and _LOWERING_WAKES else None

    def wake_from(size: int) -> None:
        if connection and connection.fileno() >= 0:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)

    wake_from(_LARGE_READ)
    try:
        yield
    finally:
        wake_from(1)


class Route:
    """Where a wire posts. The proxy is looked up once, since aiohttp's own way costs a thread for each request."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        parts = urlsplit(url)
        self.url = url
        # A name and password in the URL become the Authorization header.
        self.headers = {name: value for name, value in headers.items() if name != "Authorization" or not parts.username}
        proxies = urllib.request.getproxies()
        proxy = proxies.get(parts.scheme) or proxies.get("all")
        # A proxy from the environment cannot reach a model on this machine.
        host = parts.netloc.rpartition("@")[2]
        direct = parts.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host)
        self.proxy = None if direct or not proxy else proxy if "://" in proxy else f"http://{proxy}"


async def _complaint(response: aiohttp.ClientResponse) -> ProviderError:
    body = b""
    while len(body) < _MAX_COMPLAINT_BYTES and (data := await response.content.readany()):
        body += data
    return ProviderError(response.status, body.decode(errors="replace"), response.headers.get("Retry-After"))


@asynccontextmanager
async def open_transport(stall_timeout: float) -> AsyncIterator[Transport]:
    headers = {
        "Content-Type": "application/json",
        "Accept-Encoding": "identity",
        "User-Agent": f"scrubjay/{await asyncio.to_thread(version, 'scrubjay')}",
    }
    # This context trusts the system's certificates, which a Python on macOS does not by itself.
    connector = aiohttp.TCPConnector(
        limit=0, keepalive_timeout=30, ssl=await asyncio.to_thread(httpx2.create_ssl_context)
    )
    async with aiohttp.ClientSession(
        connector=connector,
        headers=headers,
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        yield Transport(session, stall_timeout)
