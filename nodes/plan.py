"""The model call: it streams a reply, or chooses tool calls."""

import asyncio
import uuid
from typing import Any

import orjson
from langgraph.runtime import Runtime

from ..infra.messages import Message, ToolCall, now
from ..infra.text import estimate_tokens
from ..models import ContextOverflow, ModelError, Reply
from . import window
from .context import Context
from .events import MessageDelta, MessageReset, ReasoningDelta
from .knowledge_tools import citation_owed
from .own_tools import HANDOFF_TOOL, offered_tools
from .prompt import context_block, prompt_messages
from .retrieve import recall
from .state import Held, State

_OVERFLOW_RETRIES = 3


async def plan(state: State, runtime: Runtime[Context]) -> dict[str, Any]:
    context = runtime.context
    settings = context.agent.settings
    if context.messages_begun >= settings.max_steps:
        raise ModelError("step_limit", f"The agent was stopped after {settings.max_steps} steps in one run.", False)
    if context.recollection is None:
        await recall(state, context)  # after an interrupt, the graph does not pass through `retrieve`

    conversation = context.conversation(state["messages"])
    speech = _Speech(context)
    reply = await _ask_model(state, context, conversation, speech)
    turn = window.split_into_turns(state["messages"])[-1]
    if not reply.tool_calls and (owed := citation_owed(turn, reply.content)):
        speech.text(owed)
        reply.content += owed
    message = speech.message
    for name, count in reply.usage.items():
        context.usage[name] = context.usage.get(name, 0) + count
    if reply.provider:
        message["provider"] = reply.provider

    if settings.handoff and (call := next((c for c in reply.tool_calls if c["name"] == HANDOFF_TOOL), None)):
        # The call holds the draft, so it stays out of the stream and the transcript.
        held = Held(reason=str(call["args"].get("reason", "")), draft=str(call["args"].get("draft", "")))
        context.partial = None
        if not message["content"]:
            return {"held": held, "rulings": []}
        context.add(message)
        return {"held": held, "rulings": [], "messages": [message]}
    if settings.review and not reply.tool_calls:
        return {"unreleased": {**message, "content": reply.content}, "rulings": []}

    rulings = []
    if reply.tool_calls:
        message["tool_calls"] = _with_unique_ids(reply.tool_calls, conversation)
        if reply.reasoning:
            message["reasoning"] = reply.reasoning  # some providers want it back, even if nobody was shown it
        rulings = await context.agent.toolbox.review(message, context.caller, turn)
        for call, ruling in zip(message["tool_calls"], rulings, strict=True):
            if "approver" in ruling:
                call["approver"] = ruling["approver"]
    context.add(message)
    return {"messages": [message], "rulings": rulings, "decisions": [None] * len(rulings)}


async def _ask_model(state: State, context: Context, conversation: list[Message], speech: "_Speech") -> Reply:
    agent = context.agent
    model = agent.models.chat
    tools = offered_tools(agent, context.memory_mode)
    block = context_block(context, state.get("steps", []))
    turns = window.split_into_turns(conversation)
    fixed = estimate_tokens(agent.system_prompt + block) + len(orjson.dumps(tools)) // 3
    room = model.context_size - model.max_reply_tokens - fixed
    retries = 0
    while True:
        shown = window.fit(turns, room, agent.settings.window_tokens)
        context.summarize_through = window.summary_point(turns, len(shown), agent.settings.window_turns)
        try:
            return await model.reply(agent.system_prompt, prompt_messages(shown, block), tools, speech)
        except asyncio.CancelledError:
            # The provider charges for a stopped reply too, but never says how much.
            context.usage["input_tokens"] += fixed + window.size(shown)
            context.usage["output_tokens"] += estimate_tokens(speech.message["content"])
            raise
        except ContextOverflow as overflow:
            retries += 1
            if retries > _OVERFLOW_RETRIES:
                raise
            # Half of what was sent, and less if the provider names a smaller context than our settings do.
            room = window.size(shown) // 2 if retries < _OVERFLOW_RETRIES else 0
            if overflow.limit:
                room = min(room, overflow.limit * 3 // 4 - fixed)


def _with_unique_ids(calls: list[ToolCall], conversation: list[Message]) -> list[ToolCall]:
    """The model's client keeps ids apart within the prompt, but a smaller prompt may have left some turns out."""
    taken = {call["id"] for message in conversation for call in message.get("tool_calls", ())}
    return [{**call, "id": uuid.uuid4().hex[:9]} if call["id"] in taken else call for call in calls]


class _Speech:
    """Passes the model's words on as they come, and keeps exactly those as the message. Silent in review mode."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._silent = context.agent.settings.review
        self.message = Message(id=context.next_message_id(), role="assistant", content="", at=now())
        if found := context.recollection:
            self.message["recalled"] = [str(item.id) for item in (*found.items, *found.profile)]
        context.partial = self.message

    def text(self, delta: str) -> None:
        if not self._silent:
            self.message["content"] += delta
            self._context.emit(
                MessageDelta(event="message", message_id=self.message["id"], delta=delta, author="agent")
            )

    def reasoning(self, delta: str) -> None:
        if not self._silent:
            self.message["reasoning"] = self.message.get("reasoning", "") + delta
            self._context.emit(ReasoningDelta(event="reasoning", message_id=self.message["id"], delta=delta))

    def reset(self) -> None:
        self.message["content"] = ""
        self.message.pop("reasoning", None)
        self._context.emit(MessageReset(event="reset", message_id=self.message["id"]))
