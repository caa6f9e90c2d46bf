"""The checks of `scrubjay doctor`. Each says what it found, or raises an error that says how to mend it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

import aiohttp
from pydantic import BaseModel
from redis.exceptions import AuthenticationError, ResponseError

from ..infra import inspection
from ..infra.errors import SetupError
from ..infra.messages import Message, now
from ..infra.redis import REDIS_DOWN, redis_client
from ..infra.settings import Settings
from ..infra.settings.models import choose_model, require_model
from ..models import Model, ModelError, open_models
from ..models.embedder import EmbedderDown, open_embedder

Check = Callable[[], Awaitable[str]]

_SYSTEM = "You are being tested. Do exactly as you are asked."
_TOOL = {
    "type": "function",
    "function": {
        "name": "look_up_order",
        "description": "Look up an order by its number.",
        "parameters": {"type": "object", "properties": {"number": {"type": "string"}}, "required": ["number"]},
    },
}


def checks(settings: Settings) -> Iterator[tuple[str, Check]]:
    """The settings name running stores. No check changes any data."""
    yield "Postgres", lambda: asyncio.to_thread(_postgres, settings)
    yield "Redis", partial(_redis, settings)
    yield "Chroma", partial(_chroma, settings)
    yield "Embedder", partial(_embedder, settings)
    chat = {"streaming": _streaming, "tool calls": _tool_calls}
    structured = {"JSON output": _json_output}
    # With a model of its own for extraction, the chat model need not write JSON, unless it reviews.
    writes_json = not settings.extraction_model or (settings.review and not settings.reviewer_model)
    main = chat | structured if writes_json else chat
    for label, own, trials in (
        ("Model", None, main),
        ("Fallback model", settings.fallback_model, main),
        ("Extraction model", settings.extraction_model, structured),
        ("Reviewer model", settings.reviewer_model, structured),
    ):
        if own or label == "Model":
            for name, trial in trials.items():
                yield f"{label}: {name}", partial(_model, settings, own, trial)


def _postgres(settings: Settings) -> str:
    assert settings.postgres_url
    inspection.connect(settings.postgres_url.get_secret_value()).close()
    with inspection.connect(inspection.direct_url(settings)) as connection:
        inspection.require_fit(connection)
        inspection.refuse_newer(applied := inspection.applied_migrations(connection), "This database")
        if connection.execute("show transaction_read_only").fetchone() == ("on",):
            raise SetupError("The database is read-only. Point SCRUBJAY_POSTGRES_URL at the primary.")
        state = "with Scrubjay's tables" if applied else "the first start will create the tables"
        return f"version {connection.info.server_version // 10_000}, {state}"


async def _redis(settings: Settings) -> str:
    assert settings.redis_url
    async with redis_client(settings.redis_url.get_secret_value()) as redis:
        try:
            await redis.ping()
            # A write that needs the same rights as a run's stream, and makes nothing.
            await redis.xadd("scrubjay:doctor", {"check": "1"}, nomkstream=True)
            await redis.publish("scrubjay:doctor", "")
        except AuthenticationError:
            raise SetupError("It refuses the password. Set SCRUBJAY_REDIS_URL=redis://:PASSWORD@HOST:6379/0.") from None
        except ResponseError as error:
            raise SetupError(f"It answered: {error}. Use a primary that allows streams and publishing.") from None
        except REDIS_DOWN as error:
            raise SetupError(f"No answer ({type(error).__name__}). Start Redis, or check SCRUBJAY_REDIS_URL.") from None
    return "takes streams and signals"


async def _chroma(settings: Settings) -> str:
    url = f"{(settings.chroma_url or '').rstrip('/')}/api/v2/tenants/default_tenant/databases/default_database"
    try:
        async with aiohttp.request("GET", url, timeout=aiohttp.ClientTimeout(total=5)) as response:
            if response.ok:
                return "answers"
            cause = f"HTTP {response.status}"
    except (aiohttp.ClientError, TimeoutError) as error:
        cause = type(error).__name__
    raise SetupError(f"No answer ({cause}). Start Chroma 1.x, or check SCRUBJAY_CHROMA_URL, such as http://HOST:8000.")


async def _embedder(settings: Settings) -> str:
    async with open_embedder(settings) as embedder:
        try:
            return f"{settings.embedding_model}, {(await embedder.documents(['Hello'])).shape[1]} dimensions"
        except EmbedderDown as error:
            raise SetupError(f"{error} Check SCRUBJAY_EMBEDDING_URL, its model and its key.") from None


async def _model(settings: Settings, own: Any, trial: Callable[[Model], Awaitable[str]]) -> str:
    """One model by itself, since a fallback or a retry would hide its fault."""
    require_model(settings)
    alone = dict(choose_model(settings, own)) | {"fallback_model": None, "model_retries": 0}
    async with open_models(settings.model_copy(update=alone)) as models:
        try:
            return await trial(models.chat)
        except ModelError as error:
            raise SetupError(error.message) from None


def _asking(text: str) -> list[Message]:
    return [Message(id="check", role="user", content=text, at=now())]


class _Pieces(list[str]):
    def text(self, delta: str) -> None:
        self.append(delta)

    def reasoning(self, delta: str) -> None:
        pass

    def reset(self) -> None:
        self.clear()


async def _streaming(model: Model) -> str:
    await model.reply(_SYSTEM, _asking("Count from one to thirty in words."), [], pieces := _Pieces())
    if len(pieces) < 2:
        raise SetupError("The reply came in one piece. Turn streaming on at the provider, and in any gateway between.")
    return f"{model.name} sent {len(pieces)} pieces"


async def _tool_calls(model: Model) -> str:
    messages = _asking("Use the tool to look up order A17.")
    reply = await model.reply(_SYSTEM, messages, [_TOOL])
    if not any(call["name"] == "look_up_order" and "A17" in str(call["args"]) for call in reply.tool_calls):
        raise SetupError(
            "It did not call the tool as asked. Choose a model that is trained for tool calls, and turn them on in "
            "its server (vLLM: --enable-auto-tool-choice and --tool-call-parser; llama.cpp: --jinja)."
        )
    # Some endpoints make calls, but refuse their results.
    asked = Message(id="call", role="assistant", content=reply.content, at=now(), tool_calls=reply.tool_calls)
    messages.append({**asked, "reasoning": reply.reasoning, "provider": reply.provider})
    for call in reply.tool_calls:
        messages.append(
            Message(id=call["id"], role="tool", content="Shipped.", at=now(), call_id=call["id"], name=call["name"])
        )
    await model.reply(_SYSTEM, messages, [_TOOL])
    return "made a call, and took its result"


class Home(BaseModel):
    city: str


async def _json_output(model: Model) -> str:
    advice = "Facts and summaries need this. Set SCRUBJAY_EXTRACTION_MODEL to a model that follows a JSON Schema."
    try:
        home = await model.structured("Extract the city in which the user lives.", "I live in Lisbon.", Home)
    except ModelError as error:
        if error.code != "model_bad_response":
            raise
        raise SetupError(f"{error.message} {advice}") from None
    if "lisbo" not in home.city.lower():
        raise SetupError(f"Its JSON was valid, but had the wrong answer. {advice}")
    return "followed a schema"
