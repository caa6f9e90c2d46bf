"""Work that goes on beside the turns: for as long as a block lasts, or a slice at a time."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import structlog

from .giving_way import give_way

log = structlog.get_logger()
Item = TypeVar("Item")

_SLICE_SECONDS = 0.004


@asynccontextmanager
async def kept_running(*loops: Callable[[], Awaitable[None]], grace: float = 1) -> AsyncIterator[None]:
    """A loop that ends or fails is started again: without it the node would look well and be half dead."""

    async def keep(loop: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await loop()
            except Exception:
                log.exception("a background loop failed, and is started again", loop=loop.__name__)
            await asyncio.sleep(1)

    tasks = [asyncio.create_task(keep(loop)) for loop in loops]
    try:
        yield
    finally:
        await end_tasks(tasks, grace)


async def end_tasks(tasks: Collection[asyncio.Task[Any]], grace: float = 1) -> None:
    """Cancel them, and again every `grace` seconds.

    Once is not enough: a library may lose a cancellation, as the pool does for those who borrow from it directly.
    """
    while alive := [task for task in tasks if task.cancel()]:
        await asyncio.wait(alive, timeout=grace)


async def paced(items: Iterable[Item]) -> AsyncIterator[Item]:
    """For a long loop of Python: other turns get half of the time. A thread would hold the interpreter's lock."""
    first = began = time.monotonic()
    for item in items:
        yield item
        if (spent := time.monotonic() - began) > _SLICE_SECONDS:
            await asyncio.sleep(spent)
            await give_way(first)
            began = time.monotonic()
