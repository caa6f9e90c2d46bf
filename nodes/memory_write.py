"""Decide what of this turn is remembered. Nothing else does. It commits with the reply, and makes no model call."""

from langgraph.runtime import Runtime

from ..infra.giving_way import aside_if_long
from ..infra.messages import Message
from ..memory.remembering import Remembered, only_in_context, repeats_the_past, rows_of
from .context import Context, Snapshot
from .state import State, Update


async def memory_write(state: State, runtime: Runtime[Context]) -> Update:
    agent, snapshot = runtime.context.agent, runtime.context.snapshot
    remembered = Remembered(rows=[], summarize_through=state.get("summarize_through"))
    if snapshot.memory == "on":
        given = only_in_context([*snapshot.history, *state["messages"]])
        retired = [message["id"] for message in state["messages"] if _stays_in_its_thread(message, snapshot, given)]
        texts = (message["content"] for message in state["messages"] if message["role"] != "tool")
        rows = await aside_if_long(texts, lambda: rows_of(state["messages"], agent.name, earlier=snapshot.history))
        remembered["rows"] = [row for row in rows if row["message_id"] not in retired]
        if retired:
            remembered["retired"] = retired
    return {"remembered": remembered}


def _stays_in_its_thread(message: Message, snapshot: Snapshot, given: set[str]) -> bool:
    """A reply that may repeat something private, a request's context, or what has gone or is no longer true."""
    return message["role"] == "assistant" and (
        snapshot.after_private
        or any(value in message["content"].lower() for value in given)
        or repeats_the_past(message["content"], snapshot.stale_words, snapshot.past_values)
    )
