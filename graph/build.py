"""The whole graph."""

from collections.abc import Mapping
from typing import Any, Literal, get_args, get_type_hints

from langgraph.graph import END, START, StateGraph

from ..nodes.approval_interrupt import approval_interrupt
from ..nodes.context import Context
from ..nodes.memory_write import memory_write
from ..nodes.plan import plan
from ..nodes.respond import respond
from ..nodes.retrieve import retrieve
from ..nodes.state import Input
from ..nodes.tool import tool
from .own_nodes import Insertions, Layout, OwnState, as_own_node, insertions_by_node
from .steps import as_step


def _after_retrieve(state: Mapping[str, Any]) -> Literal["plan"]:
    return "plan"


def _after_plan(state: Mapping[str, Any]) -> Literal["respond", "tool", "approval_interrupt"]:
    kinds = {review["kind"] for review in state["rulings"]}
    if not kinds:
        return "respond"
    return "tool" if kinds <= {"read", "refuse"} else "approval_interrupt"


def _after_approval(state: Mapping[str, Any]) -> Literal["tool", "respond"]:
    return "respond" if state.get("held") else "tool"


def _after_tool(state: Mapping[str, Any]) -> Literal["plan", "memory_write"]:
    return "memory_write" if state.get("transfer_to") else "plan"


def _after_respond(state: Mapping[str, Any]) -> Literal["memory_write", "approval_interrupt"]:
    return "approval_interrupt" if state.get("held") else "memory_write"


def _after_memory_write(state: Mapping[str, Any]) -> Literal["__end__"]:
    return "__end__"


def build_graph(
    state_schema: type | None = None, before: Insertions = None, after: Insertions = None
) -> StateGraph[Any, Context, Any, Any]:
    """Scrubjay's graph, not yet compiled, with your own state and nodes in it.

    `before` and `after` map the name of one of our nodes to a node of yours, or a list of them. Without a name, yours
    go before `retrieve` and after `respond`. A node may run twice, so side effects belong in tools.
    """
    routes = {
        retrieve: _after_retrieve,
        plan: _after_plan,
        approval_interrupt: _after_approval,
        tool: _after_tool,
        respond: _after_respond,
        memory_write: _after_memory_write,
    }
    own, names = OwnState(state_schema), [node.__name__ for node in routes]
    earlier, later = insertions_by_node(before, "retrieve", names), insertions_by_node(after, "respond", names)
    entries = {name: next(iter(earlier[name]), name) for name in names} | {END: END}
    before_tool = [later["plan"], earlier["approval_interrupt"], later["approval_interrupt"], earlier["tool"]]
    layout = Layout(
        nodes={END, *names}.union(*earlier.values(), *later.values()),
        on_the_way_to_tool={"approval_interrupt", "tool"}.union(*before_tool),
        after_respond=set(later["respond"]),
    )
    graph = StateGraph(own.joined, context_schema=Context, input_schema=Input)
    graph.add_edge(START, entries["retrieve"])
    for node, route in routes.items():
        ours = node.__name__
        chain = [*earlier[ours].items(), (ours, node), *later[ours].items()]
        exits = {target: entries[target] for target in get_args(get_type_hints(route)["return"])}
        for place, (name, function) in enumerate(chain):
            following = chain[place + 1][0] if place + 1 < len(chain) else None
            step, jumps = (function, ()) if name == ours else as_own_node(function, own, name, layout)
            graph.add_node(
                name,
                as_step(name, step, following or (route, exits)),
                input_schema=own.joined,
                destinations=(*([following] if following else exits.values()), *jumps),
            )
    return graph
