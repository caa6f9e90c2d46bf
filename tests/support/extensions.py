"""Hooks and graphs for tests/server/test_extending.py. What a message says decides what they do."""

import asyncio
import operator
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from scrubjay import ToolError, build_graph, hook


@hook.instructions
def perks(text, context):
    return f"{text} The page is {context.context.get('page')}."


@hook.message
async def mask(text, context):
    if "rude" in text:
        raise ToolError("Please be polite.")
    if "hang" in text:
        await asyncio.sleep(60)
    return text.replace("4111", "[card]")


@hook.reply
def guard(text, context):
    if "boom" in text:
        raise ValueError(text)
    return hook.Hold("It promises.") if "guarantee" in text else text.replace("margin", "[redacted]")


class Visit(BaseModel):
    day: date


class Notes(TypedDict, total=False):
    said: Annotated[list[str], operator.add]
    visit: Visit
    anything: object


def listen(state, config, runtime):
    text = state["messages"][-1].content
    assert config["configurable"]["thread_id"]
    if text == "raise":
        raise ValueError(f"About {text}")
    return {
        "ask": lambda: {"messages": [("assistant", f"You chose {interrupt({'options': [1, 2]})!r}.")]},
        "report": lambda: {
            "messages": f"{runtime.context.caller.user_id} said {state['said']} on {state['visit'].day}"
        },
        "greet": lambda: {"messages": [AIMessage("Welcome!")]},
        "unstorable": lambda: {"anything": object()},
        "unknown key": lambda: {"sad": True},
        "typo": lambda: Command(goto="plann"),
        "fan out": lambda: Command(goto=["plan", "respond"]),
        "call": lambda: {"messages": [AIMessage("", tool_calls=[{"id": "1", "name": "log_visit", "args": {}}])]},
        "remove": lambda: {"messages": [RemoveMessage(state["messages"][-1].id)]},
    }.get(text, lambda: {"said": [text], "visit": Visit(day=date(2030, 1, 2))})()


async def shout(state):
    last = state["messages"][-1]
    return {"messages": [AIMessage(last.content.upper(), id=last.id)]} if "loud" in last.content else None


def asked(state):
    return next(each for each in state["messages"][::-1] if isinstance(each, HumanMessage)).content


def confirm(state):
    if "twice" in asked(state):
        interrupt("Really?")
    return Command(goto=END) if "think better" in asked(state) else None


def stall(state):
    return {"messages": [AIMessage("One moment.")]} if asked(state) == "stall" else None


notes = build_graph(Notes, before={"retrieve": listen, "tool": confirm, "respond": stall}, after=[shout])


@dataclass
class Form:
    messages: list = field(default_factory=list)
    name: str = "nobody"


class Inner(MessagesState):
    name: str


def ask_name(state):
    if state["messages"][-1].content == "leave":
        return Command(graph=Command.PARENT, goto=END, update={"messages": [AIMessage("Goodbye.")]})
    return (
        {"name": interrupt("Your name?"), "messages": [AIMessage("Thanks.")]}
        if state["messages"][-1].content == "sign"
        else {}
    )


def sign(state):
    return {"messages": [AIMessage(f"Signed, {state.name}.")]}


inner = StateGraph(Inner).add_node(ask_name).add_edge(START, "ask_name").compile()
nested = build_graph(Form, before=("form", inner), after=sign)

wired = build_graph().add_node(sign).add_edge("respond", "sign")

forgetful = build_graph()
del forgetful.nodes["memory_write"]
forgetful.add_node("memory_write", lambda state: None)
