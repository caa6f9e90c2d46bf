"""The job that runs a background tool."""

import asyncio

import procrastinate

from ...server.backend import Backend
from ...tools.background import run_background_tool
from ..news import wake

# Well under the worker's concurrency: these can take an hour, and deadlines and extraction must not wait for them.
_AT_ONCE = 8


def register(jobs: procrastinate.App, backend: Backend) -> None:
    slots = asyncio.Semaphore(_AT_ONCE)

    @jobs.task(name="run_background_tool")
    async def background_tool(action: int) -> None:
        if slots.locked():
            await backend.db.execute("select defer_job('run_background_tool', %s, null, '3 s')", [{"action": action}])
            return
        async with slots:
            await run_background_tool(backend.agent.toolbox, action, wake)
