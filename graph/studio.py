"""The graph for `langgraph dev` and Studio, which bring their own checkpointer and their own way to stream."""

import asyncio
import atexit
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessageChunk
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_stream_writer
from langgraph.graph import StateGraph
from langgraph.graph.message import push_message
from langgraph_sdk.runtime import ServerRuntime

from ..infra.embedded import embedded_services
from ..infra.settings.load import load_settings
from ..infra.settings.models import require_model
from ..nodes.agent import Agent
from ..nodes.context import Context, Snapshot
from ..nodes.events import Event
from ..nodes.memory_write import memories_of
from ..tools.caller import Caller
from .agent import open_agent
from .build import build_graph


@dataclass
class StudioOptions:
    user_id: str = "studio"


class _Shared:
    """The agent, opened by the first run. The development server gives a graph no lifespan to do that in."""

    def __init__(self) -> None:
        self._opening: asyncio.Task[Agent] | None = None
        self._stack = AsyncExitStack()

    async def agent(self) -> Agent:
        if self._opening is None or (self._opening.done() and self._opening.exception()):
            self._opening = asyncio.create_task(self._open())
        return await asyncio.shield(self._opening)

    async def _open(self) -> Agent:
        settings = await asyncio.to_thread(load_settings)
        if not settings.local:
            require_model(settings)
        services = ExitStack()
        atexit.register(services.close)
        settings = await asyncio.to_thread(services.enter_context, embedded_services(settings))
        return await self._stack.enter_async_context(open_agent(settings))


_shared = _Shared()


@asynccontextmanager
async def graph(
    config: RunnableConfig, runtime: ServerRuntime[StudioOptions]
) -> AsyncIterator[StateGraph[Any, Any, Any, Any]]:
    if runtime.execution_runtime is None:
        yield build_graph(StudioOptions)  # only to be drawn or read
        return
    agent = await _shared.agent()
    options: Any = runtime.execution_runtime.context or {}
    user = (options if isinstance(options, dict) else vars(options)).get("user_id") or StudioOptions.user_id
    name = f"studio-{config.get('configurable', {}).get('thread_id') or uuid.uuid4()}"
    thread = (await agent.db.value("select admit(%s)", [{"user": user, "thread": name, "title": "Studio"}]))["thread"]
    known = await agent.db.value("select thread_background(%s)", [thread])
    background = Snapshot(**known)
    context = Context(agent, Caller(user, name, thread, {}), background, _show, uuid.uuid4().hex)
    try:
        yield build_graph(StudioOptions, context)
    finally:
        commit: dict[str, Any] = {"messages": context.new_messages}
        if memories := memories_of(context):
            commit["memories"] = memories
        async with agent.db.transaction() as tx:
            await tx.execute("select from users where id = %s for no key update", [user])
            await tx.execute("select store_work(%s, %s, null, %s)", [user, thread, commit])


def _show(event: Event) -> None:
    if event["event"] == "message":
        push_message(AIMessageChunk(content=event["delta"], id=event["message_id"]), state_key=None)
    else:
        get_stream_writer()(event)
