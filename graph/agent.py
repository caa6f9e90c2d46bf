"""Opening an agent from settings."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from ..infra.errors import SetupError
from ..infra.migrate import open_migrated
from ..infra.settings import Settings
from ..infra.settings.load import read_text
from ..knowledge import Knowledge, open_knowledge
from ..memory import Memory, open_memory
from ..memory.secrets import redact
from ..models import open_models
from ..nodes.agent import Agent
from ..nodes.knowledge_tools import knowledge_tools
from ..nodes.memory_tools import memory_tools
from ..nodes.own_tools import HANDOFF_TOOL, update_plan
from ..nodes.prompt_text import DEFAULT_INSTRUCTIONS, system_prompt
from ..nodes.tool_choice import ToolChooser
from ..tools.definition import Tool
from ..tools.toolbox import open_toolbox


@asynccontextmanager
async def open_agent(settings: Settings) -> AsyncIterator[Agent]:
    """The settings name running stores, as those from `embedded_services` do."""
    system = await asyncio.to_thread(read_system_prompt, settings)
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        models = await enter(open_models(settings))
        db = await enter(open_migrated(settings))
        memory = await enter(open_memory(settings, db, models.extraction))
        knowledge = await enter(open_knowledge(settings, db, memory.recall.embedder))
        builtins = builtin_tools(memory, knowledge)
        toolbox = await enter(open_toolbox(settings, db, builtins, redact))
        chooser = ToolChooser(memory.recall.embedder, {tool.name for tool in builtins} | {HANDOFF_TOOL})
        yield Agent(settings, db, models, memory, knowledge, toolbox, chooser, system)


def read_system_prompt(settings: Settings) -> str:
    instructions = read_text(settings.prompt, "the prompt") if settings.prompt else DEFAULT_INSTRUCTIONS
    if not instructions.strip():
        raise SetupError(f"The prompt {settings.prompt} is empty.")
    return system_prompt(instructions)


def builtin_tools(memory: Memory, knowledge: Knowledge) -> list[Tool]:
    return [*memory_tools(memory), *knowledge_tools(knowledge), update_plan]
