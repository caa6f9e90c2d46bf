"""Letting runs begin in groups when a node is busy with them.

A run passes through a great deal of code once. When runs are at different stages, each step finds the processor's
caches filled by another. Runs that begin together take each step together, which takes less CPU time.
"""

import asyncio
import time
from collections import deque

# A node is busy with runs if this many have come within these seconds. At a lower rate none waits, so that other work
# on the event loop cannot hold a run back.
_RUNS, _SECONDS = 16, 0.5
_LONGEST_WAIT = 0.15
# The event loop has nothing to do if it comes round so quickly, so many times in a row.
_IDLE_ROUND_SECONDS, _IDLE_ROUNDS = 0.0002, 2


class Lull:
    def __init__(self) -> None:
        self._arrivals: deque[float] = deque(maxlen=_RUNS)
        self._watching: asyncio.Task[None] | None = None

    async def wait(self) -> None:
        """On a busy node, wait until the runs that are under way leave the event loop idle."""
        self._arrivals.append(now := time.perf_counter())
        if self._watching is None or self._watching.done():
            if len(self._arrivals) < _RUNS or now - self._arrivals[0] > _SECONDS:
                return
            self._watching = asyncio.create_task(_until_idle())
        await asyncio.shield(self._watching)


async def _until_idle() -> None:
    give_up, idle_rounds = time.perf_counter() + _LONGEST_WAIT, 0
    while idle_rounds < _IDLE_ROUNDS and (began := time.perf_counter()) < give_up:
        await asyncio.sleep(0)
        idle_rounds = idle_rounds + 1 if time.perf_counter() - began < _IDLE_ROUND_SECONDS else 0
