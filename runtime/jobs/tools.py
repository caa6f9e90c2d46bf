"""The job that runs a background tool."""

import asyncio

import procrastinate

from ...tools.background import run_background_tool
from ...tools.toolbox import Toolbox
from ..backend import Backend

# Well under the worker's concurrency: these can take an hour, and deadlines and extraction must not wait for them.
_AT_ONCE = 8


def register(jobs: procrastinate.App, backend: Backend) -> None:
    slots = asyncio.Semaphore(_AT_ONCE)

    def toolbox_of(agent: str) -> Toolbox:
        return backend.agents.by_name[agent].toolbox

    @jobs.task(name="run_background_tool")
    async def background_tool(action: int) -> None:
        if slots.locked():
            await backend.db.execute(
                "select defer_job('run_background_tool', %s, null, '3 s', thread) from actions where seq = %s",
                [{"action": action}, action],
            )
            return
        async with slots:
            await run_background_tool(backend.db, toolbox_of, action, backend.conversations.waking.queue_news)
