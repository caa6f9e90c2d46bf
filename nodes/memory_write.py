"""Decide what of this turn is remembered. It commits with the reply. No model call."""

from typing import Any

from langgraph.runtime import Runtime

from ..infra.messages import Message
from .context import Context
from .state import State


async def memory_write(state: State, runtime: Runtime[Context]) -> dict[str, Any]:
    runtime.context.memories = memories_of(runtime.context)
    return {}


def memories_of(context: Context) -> list[dict[str, Any]]:
    """Also for a turn that pauses or stops before this node: what the user said is remembered all the same."""
    if context.memories is not None:
        return context.memories
    if context.memory_mode != "on":
        return []
    said = [message for message in context.new_messages if is_speech(message) and message["id"] not in context.refused]
    return context.agent.memory.prepare(said)


def is_speech(message: Message) -> bool:
    """Not a tool's result, the server's own words, or the "let me check" before a call."""
    return message["role"] in ("user", "assistant") and "notice" not in message and "tool_calls" not in message
