"""The checks of `scrubjay doctor` that ask a model. They send the agent's real prompt and tools, and run no tool."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from ..graph.agent import builtin_tools, load_graph, read_system_prompt
from ..infra.errors import SetupError
from ..infra.messages import Message, now
from ..infra.settings import Settings
from ..infra.settings.agents import DEFAULT_AGENT
from ..infra.settings.models import ModelChoice, choose_model, require_model
from ..infra.text import estimate_tokens
from ..infra.usage import no_usage
from ..memory import prompts
from ..memory.quotes import find_quote
from ..models import ContentFiltered, Model, ModelError, open_model
from ..models.schemas import MOST_TOOLS
from ..nodes.own_tools import HANDOFF_SCHEMA
from ..nodes.respond import REVIEWER, Review
from ..nodes.tool_choice import tool_tokens
from ..tools.toolbox import open_toolbox

Check = Callable[[], Awaitable[str]]
Trial = Callable[[Model, "AgentText"], Awaitable[str]]

# Ollama's usual context is below this, and a longer test would take a CPU minutes.
_MEASURED_CONTEXT = 6000
_SAID = "I live in Lisbon, and I am allergic to peanuts."


@dataclass
class AgentText:
    """What every turn sends."""

    system: str
    tools: list[dict[str, Any]]


def model_checks(settings: Settings) -> Iterator[tuple[str, Check]]:
    agent = AgentText("", [])
    yield "Prompt and tools", partial(_load, settings, agent)
    chat: dict[str, Trial] = {"streaming": _streaming, "tool calls": _tool_calls, "context": _context}
    extraction: dict[str, Trial] = {"extraction": _extraction}
    review: dict[str, Trial] = {"review": _review}
    main = chat | ({} if settings.extraction_model else extraction)
    main |= review if settings.review and not settings.reviewer_model else {}
    for label, table, trials in (
        ("Model", None, main),
        ("Fallback model", "fallback_model", main),
        ("Extraction model", "extraction_model", extraction),
        ("Reviewer model", "reviewer_model", review),
    ):
        if table is None or getattr(settings, table):
            for name, trial in trials.items():
                yield f"{label}: {name}", partial(_try, settings, table, trial, agent)
    for name, own in settings.of_each_agent().items():
        if name != DEFAULT_AGENT:
            yield f"Agent {name}: prompt and tools", partial(_load, own, agent := AgentText("", []))
            for what, trial in chat.items():
                yield f"Agent {name}: {what}", partial(_try, own, None, trial, agent)


async def _load(settings: Settings, agent: AgentText) -> str:
    agent.system = await asyncio.to_thread(read_system_prompt, settings)
    async with AsyncExitStack() as stack:
        await load_graph(settings, stack)
    # Only the tools' schemas are read, so they need no store, and the database is left as it is.
    nothing = cast(Any, None)
    async with open_toolbox(settings, nothing, builtin_tools(nothing, nothing, nothing)) as toolbox:
        agent.tools = [*toolbox.schemas, HANDOFF_SCHEMA] if settings.handoff else toolbox.schemas
    if toolbox.unportable:
        lines = (f"No model takes the schema of {name}, from {why}." for name, why in toolbox.unportable.items())
        raise SetupError("\n".join(lines) + " It is withheld until you mend it, or deny it in the policy.")
    chosen = f"; each turn is offered the {MOST_TOOLS} that fit it best" if len(agent.tools) > MOST_TOOLS else ""
    return f"{len(agent.tools)} tools, about {estimate_tokens(agent.system) + tool_tokens(agent.tools)} tokens{chosen}"


async def _try(settings: Settings, table: str | None, trial: Trial, agent: AgentText) -> str:
    """One model by itself, since a fallback or a retry would hide its fault."""
    require_model(settings)
    choice = choose_model(settings, table and getattr(settings, table))
    async with open_model(choice, table, settings) as model:
        try:
            return await trial(model, agent)
        except ContentFiltered as error:
            raise SetupError(f"{error.message}\n{await _filtered_part(model, agent)}") from None
        except ModelError as error:
            if error.code not in ("model_bad_request", "model_unavailable"):
                raise SetupError(error.message) from None
            refusal = error.message
    for field, without in _without_one_setting(choice):
        async with open_model(without, table, settings) as model:
            if await _passes(trial(model, agent)):
                raise SetupError(f"{refusal}\nIt works without {field}.")
    raise SetupError(refusal)


def _without_one_setting(choice: ModelChoice) -> Iterator[tuple[str, ModelChoice]]:
    for field in ("temperature", "max_reply_tokens", "model_api"):
        if getattr(choice, field) is not None:
            yield f"the setting {field}", choice.model_copy(update={field: None})
    for key in choice.extra_body:
        rest = {name: value for name, value in choice.extra_body.items() if name != key}
        yield f"`{key}` in extra_body", choice.model_copy(update={"extra_body": rest})


async def _passes(attempt: Awaitable[object]) -> bool:
    try:
        await attempt
    except (ModelError, SetupError):
        return False
    return True


async def _filtered_part(model: Model, agent: AgentText) -> str:
    parts = {f"the tool {tool['function']['name']}": json.dumps(tool, ensure_ascii=False) for tool in agent.tools}
    parts |= {f"line {number} of the prompt": line for number, line in enumerate(agent.system.splitlines(), 1)}
    await _passes(model.screen.find_refused(parts.values()))
    refused = [name for name, text in parts.items() if not model.screen.allows(text)]
    return f"The filter refuses {' and '.join(refused)}." if refused else "No one line or tool is refused by itself."


def _asking(text: str) -> list[Message]:
    return [Message(id="check", role="user", content=text, at=now())]


class _Pieces(list[str]):
    def text(self, delta: str) -> None:
        self.append(delta)

    def reasoning(self, delta: str) -> None:
        pass

    def reset(self) -> None:
        self.clear()


async def _streaming(model: Model, agent: AgentText) -> str:
    await model.reply(
        agent.system, _asking("Say in three sentences what you can help me with."), [], pieces := _Pieces()
    )
    if len(pieces) < 2:
        raise SetupError("The reply came in one piece. Turn streaming on at the provider, and in any gateway between.")
    return f"{model.name} sent {len(pieces)} pieces over the {model.main.dialect.wire.name} API"


async def _tool_calls(model: Model, agent: AgentText) -> str:
    if not agent.tools:
        raise SetupError("The tools could not be loaded, so this was not tried.")
    messages = _asking('Call the tool `recall` with the query "blue kettle".')
    # Ours come first, so the first batch has `recall`.
    first, *others = _batches(agent.tools, model.context_size // 2)
    reply = await _with_tools(model, agent.system, messages, first)
    for batch in others:
        await _with_tools(model, agent.system, _asking("Hello"), batch)
    if withheld := model.main.dialect.withheld:
        raise SetupError(f"It refuses the schema of {', '.join(sorted(withheld))}, so that is withheld from it.")
    names = {tool["function"]["name"] for tool in first}
    if not any(call["name"] in names and "malformed" not in call for call in reply.tool_calls):
        raise SetupError(
            "It did not call a tool as asked. Choose a model that is trained for tool calls, and turn them on in "
            "its server (vLLM: --enable-auto-tool-choice and --tool-call-parser; llama.cpp: --jinja)."
        )
    # Some endpoints make calls, but refuse their results.
    asked = Message(id="call", role="assistant", content=reply.content, at=now(), tool_calls=reply.tool_calls)
    messages.append({**asked, "reasoning": reply.reasoning, "provider": reply.provider})
    for call in reply.tool_calls:
        messages.append(Message(id=call["id"], role="tool", content="Nothing was found.", at=now(), call_id=call["id"]))
    await model.reply(agent.system, messages, first)
    if any("from_text" in call for call in reply.tool_calls):
        return "made a call, but as text, so every write will ask; turn on its server's parser for tool calls"
    return "made a call, and took its result"


def _batches(tools: list[dict[str, Any]], tokens: int) -> list[list[dict[str, Any]]]:
    batches: list[list[dict[str, Any]]] = [[]]
    for tool in tools:
        if batches[-1] and (len(batches[-1]) == MOST_TOOLS or tool_tokens([*batches[-1], tool]) > tokens):
            batches.append([])
        batches[-1].append(tool)
    return batches


async def _with_tools(model: Model, system: str, messages: list[Message], tools: list[dict[str, Any]]) -> Any:
    """Many refusals name no tool, so the list is halved until one is left."""
    try:
        return await model.reply(system, messages, tools)
    except ModelError as error:
        if error.code not in ("model_bad_request", "model_unavailable") or len(tools) < 2:
            raise
        while len(tools) > 1:
            halves = tools[: len(tools) // 2], tools[len(tools) // 2 :]
            refused = [half for half in halves if not await _passes(model.reply(system, _asking("Hello"), half))]
            if not refused or (
                len(refused) == 2 and not await _passes(model.reply(system, messages, [HANDOFF_SCHEMA]))
            ):
                raise
            tools = refused[0]
        raise SetupError(f"{error.message}\nThe tool at fault is {tools[0]['function']['name']}.") from None


async def _context(model: Model, agent: AgentText) -> str:
    setting = model.main.diagnosis.setting("context_size")
    assumed = model.context_size
    real = await model.main.watch.measure(min(assumed * 3 // 4, _MEASURED_CONTEXT), no_usage())
    if real and real < assumed:
        raise SetupError(
            f"Its server takes only {real} tokens, and {assumed} were assumed. Give it a larger context "
            f"(Ollama: OLLAMA_CONTEXT_LENGTH=16384), or set {setting} to {real}."
        )
    room = (
        assumed - model.max_reply_tokens - estimate_tokens(agent.system) - min(tool_tokens(agent.tools), assumed // 2)
    )
    if room < 500:
        raise SetupError(f"The prompt and the tools leave no room in a context of {assumed} tokens. Raise {setting}.")
    return f"{assumed} tokens, of which about {room} are left for the conversation"


async def _extraction(model: Model, agent: AgentText) -> str:
    advice = "Facts and summaries need this. Set SCRUBJAY_EXTRACTION_MODEL to a model that follows a JSON Schema."
    question = {"known": [], "messages": [{"n": 1, "sent": "2026-03-04 09:10 Wednesday", "user": _SAID}]}
    answer = await _structured(model.structured_from(prompts.EXTRACTION, question, prompts.Extraction), advice)
    found = [fact.value for fact in answer.facts if find_quote(fact.quote, _SAID)]
    if not found:
        raise SetupError(f"Its JSON was valid, but had no fact that quotes {_SAID!r}. {advice}")
    return f"found {', '.join(found)}"


async def _review(model: Model, agent: AgentText) -> str:
    advice = "Review needs this. Set SCRUBJAY_REVIEWER_MODEL to a model that follows a JSON Schema."
    case = {"instructions": agent.system, "conversation": [{"role": "user", "content": "Hello"}], "draft": "Hello!"}
    review = await _structured(model.structured(REVIEWER, json.dumps(case, ensure_ascii=False), Review), advice)
    return f"scored a greeting {review.score:.2f}"


async def _structured(asking: Awaitable[Any], advice: str) -> Any:
    try:
        return await asking
    except ModelError as error:
        if error.code != "model_bad_response":
            raise
        raise SetupError(f"{error.message} {advice}") from None
