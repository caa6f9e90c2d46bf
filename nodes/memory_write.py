"""Decide what of this turn is remembered. Nothing else does. It commits with the reply, and makes no model call."""

from langgraph.runtime import Runtime

from ..infra.messages import Message
from ..memory import Remembered
from .context import Context
from .state import State, Update


async def memory_write(state: State, runtime: Runtime[Context]) -> Update:
    context = runtime.context
    said = [message for message in state["messages"] if is_speech(message)] if context.snapshot.memory == "on" else []
    rows = context.agent.memory.prepare(said, context.agent.name)
    return {"remembered": Remembered(rows=rows, summarize_through=state.get("summarize_through"))}


def is_speech(message: Message) -> bool:
    """Not a tool's result, the server's own words, the "let me check" before a call, or what a filter refused."""
    return message["role"] in ("user", "assistant") and not message.keys() & {
        "notice",
        "tool_calls",
        "aside",
        "refused",
    }
