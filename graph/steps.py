"""What surrounds every node: telling readers that it has started, a span, and the way to the next node."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph.types import Command

from ..infra.tracing import span
from ..nodes.context import Context
from ..nodes.events import NodeStarted
from ..nodes.state import add_messages

Node = Callable[[Any, Runtime[Context]], Awaitable[Any]]
Route = Callable[[Mapping[str, Any]], str]
# Studio copies every other key of the config into its checkpoints, and this one holds secrets.
STUDIO_RUN = "__scrubjay"


@dataclass
class StudioRun:
    """Studio can pass only JSON as a context, and keeps the state to itself. So both travel in the config, in this."""

    context: Context
    state: dict[str, Any] = field(default_factory=dict)


def as_step(name: str, node: Node, onward: str | tuple[Route, Mapping[str, str]]) -> Any:
    """`onward` is the next node, or a route and the node that each of its answers leads to."""

    async def step(state: Any, runtime: Runtime[Context]) -> Command[Any]:
        studio = None if isinstance(runtime.context, Context) else get_config().get("configurable", {})[STUDIO_RUN]
        if studio:
            runtime = runtime.override(context=studio.context)
        runtime.context.emit(NodeStarted(event="node", name=name))
        with span(name):
            result = await node(state, runtime)
        update, goto = (result.update, result.goto) if isinstance(result, Command) else (result, None)
        after = {**state, **(update or {})}
        if studio:
            studio.state = after | {"messages": add_messages(state["messages"], (update or {}).get("messages", []))}
        # A node that names the next itself is cheaper than a conditional edge, which runs as a step of its own.
        return Command(update=update, goto=goto or (onward if isinstance(onward, str) else onward[1][onward[0](after)]))

    return step
