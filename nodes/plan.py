"""The model call: it streams a reply, or chooses tool calls."""

import asyncio
import uuid
from typing import Any

from langgraph.runtime import Runtime

from ..infra.messages import Message, ToolCall, now
from ..infra.text import estimate_tokens
from ..infra.usage import add_usage
from ..models import ContentFiltered, ContextOverflow, ModelError, Reply
from . import window
from .context import Context
from .events import MessageDelta, MessageReset, ReasoningDelta
from .knowledge_tools import citation_owed
from .own_tools import HANDOFF_TOOL
from .prompt import TurnPrompt
from .refusals import can_go_on_without
from .retrieve import current_brief
from .state import Brief, Held, State

_OVERFLOW_RETRIES = 3


async def plan(state: State, runtime: Runtime[Context]) -> dict[str, Any]:
    context = runtime.context
    settings = context.agent.settings
    if context.messages_begun >= settings.max_steps:
        raise ModelError("step_limit", f"The agent was stopped after {settings.max_steps} steps in one run.", False)
    conversation = context.conversation(state["messages"])
    turns = window.split_into_turns(conversation)
    brief = await current_brief(state, context, turns)
    speech = _Speech(context)
    reply = await _ask_model(context, brief, turns, speech)
    turn = window.split_into_turns(state["messages"])[-1]
    if not reply.tool_calls and (owed := citation_owed(turn, reply.content)):
        speech.text(owed)
        reply.content += owed
    message = speech.message
    add_usage(context.usage, reply.usage)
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
    return {"messages": [message], "brief": brief, "rulings": rulings, "decisions": [None] * len(rulings)}


async def _ask_model(context: Context, brief: Brief, turns: list[window.Turn], speech: "_Speech") -> Reply:
    model, settings = context.agent.models.chat, context.agent.settings
    overflows, squeeze = 0, None
    while True:
        prompt = TurnPrompt(context, brief, turns, squeeze)
        context.summarize_through = window.summary_point(turns, prompt.shown, prompt.budget, settings.window_turns)
        try:
            return await model.reply(prompt.system, prompt.messages, prompt.tools, speech, prompt.cache_points)
        except asyncio.CancelledError:
            # The provider charges for a stopped reply too, but never says how much.
            said = speech.message["content"] + speech.message.get("reasoning", "")
            add_usage(context.usage, {"input_tokens": prompt.tokens(), "output_tokens": estimate_tokens(said)})
            raise
        except ModelError as error:
            add_usage(context.usage, error.usage or {})
            if isinstance(error, ContextOverflow) and overflows < _OVERFLOW_RETRIES:
                overflows += 1
                # A model that has just learned its real context needs no more than a new fit.
                if prompt.context_size == model.context_size:
                    squeeze = window.size(prompt.shown) // 2 if overflows < _OVERFLOW_RETRIES else 0
                    if error.limit:
                        squeeze = min(squeeze, error.limit * 3 // 4 - prompt.tokens() + window.size(prompt.shown))
            elif not (isinstance(error, ContentFiltered) and await can_go_on_without(error, context, prompt)):
                raise
        if speech.heard:
            speech.reset()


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

    @property
    def heard(self) -> bool:
        return bool(self.message["content"]) or "reasoning" in self.message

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
