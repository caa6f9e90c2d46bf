"""Scrubjay's graph with two nodes of your own: it asks for consent once, and for feedback after every third answer."""

import operator
from typing import Annotated, Literal

from langchain_core.messages import AIMessage
from langgraph.graph import END, MessagesState
from langgraph.types import Command, interrupt

from scrubjay import build_graph


# Your keys carry on from turn to turn within a thread.
class State(MessagesState, total=False):
    agreed: bool
    answers: Annotated[int, operator.add]


def ask_consent(state: State) -> Command[Literal["retrieve", "__end__"]]:
    # After the pause this node runs again from its start, and `interrupt` then returns the answer.
    if state.get("agreed") or interrupt("An AI will answer you. Is that all right?"):
        return Command(update={"agreed": True}, goto="retrieve")
    return Command(update={"messages": [AIMessage("Of course. Please write to us by email instead.")]}, goto=END)


def ask_feedback(state: State) -> dict[str, object]:
    third = state.get("answers", 0) % 3 == 2
    return {"answers": 1, "messages": [AIMessage("How am I doing so far?")] if third else []}


graph = build_graph(state_schema=State, before={"retrieve": ask_consent}, after={"respond": ask_feedback})
