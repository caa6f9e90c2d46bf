"""Opening a server's agents from its settings."""

import asyncio
import dataclasses
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any, get_args, get_type_hints

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from pydantic import BaseModel
from typing_extensions import is_typeddict

from ..infra.errors import SetupError
from ..infra.messages import Message
from ..infra.migrate import open_migrated
from ..infra.postgres import Database
from ..infra.settings import Settings
from ..infra.settings.agents import DEFAULT_AGENT
from ..infra.settings.load import read_text
from ..knowledge import Documents, Knowledge, open_knowledge
from ..memory import Memory, Remembered, open_memory
from ..memory.dependents import after_documents
from ..memory.secrets import redact_all
from ..models import open_models
from ..nodes.agent import Agent
from ..nodes.attachments import read_attachment
from ..nodes.context import Context
from ..nodes.knowledge_tools import knowledge_tools
from ..nodes.memory_tools import memory_tools
from ..nodes.own_tools import HANDOFF_TOOL, transfer_tool, update_plan
from ..nodes.parked import withdraw_tool
from ..nodes.prompt_text import DEFAULT_INSTRUCTIONS, system_prompt
from ..nodes.recall_tool import recall_tool
from ..nodes.state import State
from ..nodes.tool_choice import ToolChooser
from ..tools.definition import Tool
from ..tools.loading import import_graph_file
from ..tools.toolbox import open_toolbox
from .build import build_graph
from .checkpointer import Checkpointer


class AgentGraph:
    """An agent's graph, compiled."""

    def __init__(self, builder: StateGraph[Any, Any, Any, Any], db: Database) -> None:
        self.builder = builder
        hints = get_type_hints(builder.state_schema)
        own_keys = [key for key in hints if key not in State.__annotations__]
        classes = {found for key in own_keys for found in _classes_in(hints[key], set())}
        self.checkpointer = Checkpointer(db, own_keys, list(classes))
        self.compiled = builder.compile(checkpointer=self.checkpointer)
        # Its way onward is of no account here, and a graph may have lost the node.
        spec: Any = builder.nodes.get("memory_write")

        async def alone(state: State, config: RunnableConfig) -> Any:
            result = await spec.runnable.ainvoke(state, config) if spec else None
            return result.update if isinstance(result, Command) else result

        one_step = StateGraph(builder.state_schema, context_schema=Context).add_node("memory_write", alone)
        self._memory_write = one_step.add_edge(START, "memory_write").compile(checkpointer=False)

    async def remember(self, messages: list[Message], context: Context) -> Remembered | None:
        """Run `memory_write` alone, for messages that will not reach it: their turn has paused or was cut short."""
        return (await self._memory_write.ainvoke({"messages": messages}, context=context)).get("remembered")


def _classes_in(hint: Any, seen: set[Any]) -> Iterator[type]:
    """The classes that a checkpoint may have to rebuild: those that the user's state names, and no others."""
    if isinstance(hint, type) and hint not in seen:
        seen.add(hint)
        if issubclass(hint, BaseModel | Enum) or dataclasses.is_dataclass(hint):
            yield hint
        if issubclass(hint, BaseModel) or dataclasses.is_dataclass(hint) or is_typeddict(hint):
            with suppress(NameError):
                yield from (found for each in get_type_hints(hint).values() for found in _classes_in(each, seen))
    for argument in get_args(hint):
        yield from _classes_in(argument, seen)


@dataclass(frozen=True)
class Agents:
    """A server's agents and their graphs, by name, and the resources that they share."""

    settings: Settings
    db: Database
    memory: Memory
    knowledge: Knowledge
    by_name: dict[str, Agent]
    graphs: dict[str, AgentGraph]

    @property
    def default(self) -> Agent:
        return self.by_name[DEFAULT_AGENT]


@asynccontextmanager
async def open_agents(settings: Settings) -> AsyncIterator[Agents]:
    """The settings name running stores, as those from `embedded_services` do."""
    each = settings.of_each_agent()
    instructions = {name: await asyncio.to_thread(read_instructions, own) for name, own in each.items()}
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        usual = await enter(open_models(settings))
        db = await enter(open_migrated(settings))
        memory = await enter(open_memory(settings, db, usual.extraction))
        library = await enter(
            open_knowledge(settings, db, memory.recall.embedder, on_change=partial(after_documents, db))
        )
        agents = Agents(settings, db, memory, library, {}, {})
        for name, own in each.items():
            models = await enter(open_models(own)) if name != DEFAULT_AGENT and settings.agents[name].model else usual
            builtins = builtin_tools(db, memory, library.of(name))
            builtins += [transfer_tool({target: each[target] for target in own.transfer_to})] if own.transfer_to else []
            toolbox = await enter(open_toolbox(own, db, builtins, redact_all, each.values()))
            chooser = ToolChooser(memory.recall.embedder, {tool.name for tool in builtins} | {HANDOFF_TOOL})
            agents.by_name[name] = Agent(
                name, own, db, models, memory, library.of(name), toolbox, chooser, instructions[name]
            )
            agents.graphs[name] = AgentGraph(await load_graph(own, stack), db)
        yield agents


async def load_graph(settings: Settings, stack: AsyncExitStack) -> StateGraph[Any, Any, Any, Any]:
    """The user's file stays imported until `stack` closes."""
    if not settings.graph:
        return build_graph()
    file, _, name = settings.graph.rpartition(":")
    if not file:
        raise SetupError(f"The setting `graph` is FILE:NAME, such as graph.py:graph, not {settings.graph!r}.")
    found = getattr(await import_graph_file(Path(file), stack), name, None)
    builder = getattr(found, "builder", found)
    if not isinstance(builder, StateGraph) or not {"plan", "tool", "respond"} <= builder.nodes.keys():
        raise SetupError(f"{file} has no graph named {name}, as in `{name} = scrubjay.build_graph(...)`.")
    if len(builder.edges) > 1 or any(builder.branches.values()):
        # Such a node would run beside ours, and its replies would be taken for the user's messages.
        raise SetupError(f"The graph in {file} has added edges. Give your nodes to build_graph as `before` or `after`.")
    try:
        return builder.validate()
    except ValueError as error:
        raise SetupError(f"The graph in {file} is not valid: {error}") from None


def read_instructions(settings: Settings) -> str:
    instructions = read_text(settings.prompt, "the prompt") if settings.prompt else DEFAULT_INSTRUCTIONS
    if not instructions.strip():
        raise SetupError(f"The prompt {settings.prompt} is empty.")
    return instructions


def read_system_prompt(settings: Settings) -> str:
    return system_prompt(read_instructions(settings))


def builtin_tools(db: Database, memory: Memory, knowledge: Documents) -> list[Tool]:
    return [
        recall_tool(memory),
        *memory_tools(memory),
        *knowledge_tools(knowledge),
        update_plan,
        withdraw_tool(db),
        read_attachment,
    ]
