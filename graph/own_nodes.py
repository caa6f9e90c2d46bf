"""The user's own state and nodes, written as LangGraph's docs describe, within our graph."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args, get_origin, get_type_hints

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import Runnable
from langgraph.config import get_config
from langgraph.errors import ParentCommand
from langgraph.runtime import Runtime
from langgraph.types import Command
from pydantic import BaseModel
from typing_extensions import TypedDict

from ..infra.messages import Message, ToolCall, now, with_unanswered_calls
from ..infra.text import storable
from ..nodes.context import Context
from ..nodes.events import MessageReset, tell
from ..nodes.state import State
from ..tools.hooks import HookFailed, call_user_code
from .steps import Node

# A function or a runnable, or one of them with a name.
OwnNode = Callable[..., Any] | Runnable[Any, Any] | tuple[str, Any]
Insertions = OwnNode | list[OwnNode] | Mapping[str, OwnNode | Sequence[OwnNode]] | None


class GraphMisuse(Exception):
    """A node of the user's has done what cannot work here. The message holds nothing of the conversation."""


@dataclasses.dataclass(frozen=True)
class Layout:
    """Names of the graph's nodes, ours and theirs."""

    nodes: set[str]
    on_the_way_to_tool: set[str]
    after_respond: set[str]


class OwnState:
    """The keys of the user's schema, which may be a TypedDict, a dataclass or a Pydantic model."""

    def __init__(self, schema: type | None) -> None:
        self._schema = schema
        hints = get_type_hints(schema, include_extras=True) if schema else {}
        if schema and issubclass(schema, BaseModel):
            hints = {name: hints[name] for name in schema.model_fields}
        self._has_messages = hints.pop("messages", None) is not None
        ours = get_type_hints(State, include_extras=True)
        if taken := sorted(hints.keys() & ours.keys()):
            raise ValueError(f"Scrubjay's own state has the key {taken[0]!r}. Give yours another name")
        self.keys = list(hints)
        self.joined: Any = TypedDict("State", ours | hints, total=False) if hints else State  # pyright: ignore

    def view(self, state: Mapping[str, Any], messages: list[BaseMessage]) -> Any:
        """The state as their node expects it."""
        values = {key: state[key] for key in self.keys if key in state}
        if self._schema is None or issubclass(self._schema, dict):
            return values | {"messages": messages}
        return self._schema(**values, **({"messages": messages} if self._has_messages else {}))


def insertions_by_node(given: Insertions, default: str, ours: list[str]) -> dict[str, dict[str, Any]]:
    """For each of our nodes, the user's by their names, in order."""
    by_node: dict[str, dict[str, Any]] = {name: {} for name in ours}
    for place, nodes in (given if isinstance(given, Mapping) else {default: given or []}).items():
        if place not in by_node:
            raise ValueError(f"There is no node {place!r} to put yours beside. There are: {', '.join(ours)}")
        named = isinstance(nodes, tuple) and nodes and isinstance(nodes[0], str)
        for node in nodes if isinstance(nodes, list | tuple) and not named else [nodes]:
            name: Any
            name, node = node if isinstance(node, tuple) else (getattr(node, "__name__", None) or _name_of(node), node)
            if name in by_node[place] or name in ours:
                raise ValueError(f'Two nodes are named {name}. Name one yourself, as in ("other_name", node)')
            by_node[place][name] = node
    return by_node


def _name_of(node: Any) -> str:
    return node.get_name() if isinstance(node, Runnable) else type(node).__name__


def as_own_node(function: Any, own: OwnState, name: str, layout: Layout) -> tuple[Node, tuple[str, ...]]:
    """Their node as one of ours, and the nodes that its `Command[Literal[…]]` annotation says it may go to."""
    wanted = () if isinstance(function, Runnable) else inspect.signature(function).parameters

    async def node(state: State, runtime: Runtime[Context]) -> Command[Any]:
        context = runtime.context
        if name in layout.after_respond and state.get("held"):
            return Command()  # there is no reply yet; the turn passes here again once a person has given one
        seen = {message["id"]: _as_langchain(message) for message in context.conversation(state["messages"])}
        view = own.view(state, [message.model_copy() for message in seen.values()])
        if isinstance(function, Runnable):
            try:
                result = await function.ainvoke(view, get_config())
            except ParentCommand as jump:
                [result] = jump.args
        else:
            extras = {
                "config": get_config(),
                "runtime": runtime,
                "writer": runtime.stream_writer,
                "store": runtime.store,
            }
            result = await call_user_code(function, view, **{key: extras[key] for key in extras if key in wanted})
        update, goto = (result.update, result.goto) if isinstance(result, Command) else (result, ())
        update, goto = _as_mapping(update, name), _next_node(goto, name, layout)
        if unknown := update.keys() - {"messages", *own.keys}:
            raise GraphMisuse(f"The node {name} returned the key {min(unknown)!r}, which is not in its `state_schema`.")
        given = update.get("messages") or []
        changed = convert_to_messages(given if isinstance(given, list) else [given])
        changed = [each for each in changed if each.id not in seen or each.content != seen[each.id].content]
        messages = await _adopt(changed, state, context, seen, name)
        if goto and goto not in layout.on_the_way_to_tool:
            messages = [*await _skip_calls([*state["messages"], *messages], context), *messages]
        return Command(update=update | {"messages": messages}, goto=goto or ())

    returns = get_type_hints(function).get("return") if inspect.isroutine(function) else None
    return node, get_args(get_args(returns)[0]) if get_origin(returns) is Command else ()


def _as_mapping(update: Any, name: str) -> dict[str, Any]:
    if update is None or isinstance(update, Mapping | BaseModel):
        return dict(update or {})
    if dataclasses.is_dataclass(update):
        return vars(update)
    raise GraphMisuse(f"The node {name} returned a {type(update).__name__}. Return a dict of the keys that it changes.")


def _next_node(goto: Any, name: str, layout: Layout) -> str | None:
    targets = list(goto) if isinstance(goto, list | tuple) else [goto] if goto else []
    if len(targets) > 1 or not all(isinstance(target, str) for target in targets):
        raise GraphMisuse(f"The node {name} must name one next node. For parallel work and `Send`, use a subgraph.")
    if not layout.nodes.issuperset(targets):
        raise GraphMisuse(f"The node {name} chose an unknown node. There are: {', '.join(sorted(layout.nodes))}.")
    return targets[0] if targets else None


async def _skip_calls(turn: list[Message], context: Context) -> list[Message]:
    """Results for the calls that a jump leaves behind, since none may stay unanswered."""
    if not (waiting := with_unanswered_calls(turn)):
        return []
    agent, answered = context.agent, {message.get("call_id") for message in turn}
    results = await agent.toolbox.settle(agent.db, context.caller.thread, waiting, "the application skipped this call")
    results = [result for result in results if result.get("call_id") not in answered]
    for result in results:
        tell(context.emit, result)
    return results


async def _adopt(
    given: list[BaseMessage], state: State, context: Context, seen: Mapping[str, BaseMessage], node: str
) -> list[Message]:
    """Their messages as ours, told to the readers. A reply that is not stored yet can still be rewritten."""
    agent, adopted = context.agent, list[Message]()
    rewritable = {each["id"]: each for each in context.unstored(state["messages"]) if each["role"] == "assistant"}
    by_operator = {each["id"] for each in state["messages"] if each.get("author") == "operator"}
    for theirs in (each for each in given if each.id not in by_operator):
        if isinstance(theirs, RemoveMessage) or (theirs.id in seen and theirs.id not in rewritable):
            raise GraphMisuse(f"The node {node} changed a stored message. To rewrite a user's, use @hook.message.")
        if old := rewritable.get(theirs.id or ""):
            message = Message(old, content=storable(str(theirs.text)))
        else:
            message = _as_ours(theirs, context.next_id([*state["messages"], *adopted]))
        if message["role"] == "assistant" and message["content"]:
            checked = await agent.toolbox.hooks.reply(message["content"], context.caller.tool_context())
            if not isinstance(checked, str):
                raise HookFailed(f"A reply hook held a message of the node {node}. Only the agent's reply can wait.")
            message["content"] = checked
        adopted.append(message)
    if with_unanswered_calls([message for message in adopted if message["id"] not in rewritable]):
        raise GraphMisuse(f"The node {node} returned a tool call without its result. Only the model's calls are run.")
    for message in adopted:
        if message["id"] in rewritable:
            context.emit(MessageReset(event="reset", message_id=message["id"]))
        tell(context.emit, message)
    return adopted


def _as_langchain(message: Message) -> BaseMessage:
    text, id = message["content"], message["id"]
    if message["role"] == "tool":
        return ToolMessage(text, id=id, tool_call_id=message.get("call_id", ""), name=message.get("name"))
    if message["role"] == "assistant":
        calls = [
            {"id": each["id"], "name": each["name"], "args": each["args"]} for each in message.get("tool_calls", ())
        ]
        return AIMessage(text, id=id, tool_calls=calls)
    return convert_to_messages([{"role": message["role"], "content": text, "id": id}])[0]


def _as_ours(theirs: BaseMessage, id: str) -> Message:
    message = Message(id=id, role="assistant", content=storable(str(theirs.text)), at=now())
    if isinstance(theirs, ToolMessage):
        status = "ok" if theirs.status == "success" else "error"
        return Message(message, role="tool", call_id=theirs.tool_call_id, name=theirs.name or "", status=status)
    if not isinstance(theirs, AIMessage):
        # It is the application that speaks, so this is never taken for the user's word.
        return Message(message, role="system", aside=True)
    if calls := [ToolCall(id=each["id"] or id, name=each["name"], args=each["args"]) for each in theirs.tool_calls]:
        message["tool_calls"] = storable(calls)
    return message
