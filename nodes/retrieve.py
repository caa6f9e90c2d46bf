"""Load what the model should know about this user, and choose the turn's tools. No model call."""

import time
from dataclasses import replace
from datetime import datetime
from typing import Any

from langgraph.runtime import Runtime

from ..infra import metrics
from ..infra.messages import last_user_message
from ..tools.decisions import lessons_before
from . import window
from .context import Context
from .events import MemoriesRecalled
from .own_tools import offered_tools
from .prompt import room_for_turns
from .state import Brief, State


async def retrieve(state: State, runtime: Runtime[Context]) -> dict[str, Any]:
    context = runtime.context
    # The server has put it there already, in case the run is stopped before the graph starts. Studio has not.
    context.new_messages[:] = state["messages"][-1:]
    steps = state.get("steps", context.background.plan)
    brief = await _new_brief(context, window.split_into_turns(context.conversation(state["messages"])), steps)
    if found := context.recollection:
        items = [{**item.as_json(), "standing": True} for item in found.profile]
        context.emit(MemoriesRecalled(event="memory", items=[item.as_json() for item in found.items] + items))
    return {"steps": steps, "brief": brief}


async def current_brief(state: State, context: Context, turns: list[window.Turn]) -> Brief:
    """The turn's brief, with its memories in the context. After a pause, the graph does not pass through `retrieve`."""
    brief = state.get("brief")
    if brief is None or brief["message_id"] != turns[-1][0]["id"]:
        # The user has written again while an operator decided.
        return await _new_brief(context, turns, state.get("steps", []))
    if context.recollection is None and context.memory_mode != "off":
        agent, caller, background = context.agent, context.caller, context.background
        context.recollection = await agent.memory.recall.recollect(
            caller.user_id, brief["profile"], brief["items"], background.memory_version
        )
        if background.lessons:
            lessons = await lessons_before(agent.db, caller, [message["id"] for message in turns[-1]])
            context.background = replace(background, lessons=lessons)
    return brief


async def _new_brief(context: Context, turns: list[window.Turn], steps: list[dict[str, Any]]) -> Brief:
    """Recalled text stays in the context: a checkpoint would keep it after the user has had it forgotten."""
    agent, conversation = context.agent, [message for turn in turns for message in turn]
    tools = offered_tools(agent, context.memory_mode)
    chosen = await agent.tool_chooser.choose(tools, conversation, agent.models.chat.context_size // 2)
    brief = Brief(message_id=turns[-1][0]["id"], profile=[], items=[], steps=steps, tools=chosen)
    asked = last_user_message(conversation)
    if asked is None or context.memory_mode == "off":
        return brief
    room = room_for_turns(context, offered_tools(agent, context.memory_mode, chosen))
    shown = window.fit(turns, room, window.earlier_budget(room, agent.settings.window_tokens))
    began = time.perf_counter()
    found = context.recollection = await agent.memory.retrieve(
        context.caller.user_id,
        asked["content"],
        version=context.background.memory_version,
        thread=context.caller.thread,
        window_since=datetime.fromisoformat(shown[0][0]["at"]),
        timezone=context.background.timezone,
    )
    metrics.RETRIEVAL.observe(time.perf_counter() - began)
    brief["profile"], brief["items"] = [item.id for item in found.profile], [item.id for item in found.items]
    return brief
