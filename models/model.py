"""A model as the rest of the program sees it: retries, the fallback, and structured answers."""

import asyncio
import json
import random
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import structlog
from pydantic import BaseModel, ValidationError

from ..infra import metrics
from ..infra.messages import Message
from ..infra.settings.models import ModelChoice, ModelSettings, choose_model, require_model
from ..infra.text import storable
from ..infra.tracing import span
from ..infra.usage import Usage, add_usage, count_call, no_usage
from .endpoint import Endpoint
from .errors import ContentFiltered, ModelError
from .history import encode
from .protocol import Listener, Prompt, Reply
from .screen import Screen
from .transport import open_transport

log = structlog.get_logger()
Shape = TypeVar("Shape", bound=BaseModel)

_FIRST_PAUSE_SECONDS = 0.25
# A rate limit that names no time is mostly one for each minute, and an overload seldom ends within a second.
_FIRST_RATE_PAUSE_SECONDS = 4
# Someone is waiting for the reply. If the provider asks for more patience than this, they are told at once.
_MAX_PAUSE_SECONDS = 20
_REST_SECONDS = 30
# Faults of the conversation, which another attempt or another model should not be asked to get around.
_FINAL = {"context_overflow", "reply_too_long", "content_filtered"}
# Faults of one request, which say nothing about the endpoint's health.
_ISOLATED = {"model_bad_request", "empty_reply"}
_ANSWER_STARTS = re.compile(r"</think>|```json")


class _Relay:
    """Resets the listener only when a later attempt has something to say, so that a last failure leaves the text."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._heard = self._stale = False

    def text(self, delta: str) -> None:
        self.drop_stale()
        self._heard = True
        self._listener.text(delta)

    def reasoning(self, delta: str) -> None:
        self.drop_stale()
        self._heard = True
        self._listener.reasoning(delta)

    def reset(self) -> None:
        self._stale = self._heard

    def drop_stale(self) -> None:
        if self._stale:
            self._stale = self._heard = False
            self._listener.reset()


class Model:
    def __init__(self, endpoints: list[Endpoint], retries: int) -> None:
        self._endpoints = endpoints
        self._retries = retries
        self._schemas: dict[type[BaseModel], dict[str, Any]] = {}
        self.main = endpoints[0]
        self.name = self.main.name
        # The endpoint whose filter refused last. Another one could not tell which text that was.
        self._filtering = self.main
        self.screen = Screen(lambda prompt: self._ask(prompt, None, self._filtering))

    @property
    def context_size(self) -> int:
        """It shrinks when the endpoint turns out to take less."""
        return self.main.context_size

    @property
    def max_reply_tokens(self) -> int:
        """The room to leave in the context for the reply."""
        return self.main.max_reply_tokens

    async def reply(
        self,
        system: str,
        messages: list[Message],
        tools: list[dict[str, Any]],
        listener: Listener | None = None,
        cache_points: Sequence[int] = (),
    ) -> Reply:
        """Stream one reply. Cancelling the task aborts the request."""
        relay = None if listener is None else _Relay(listener)
        reply = await self._ask(Prompt(system, messages, tools, None, cache_points), relay)
        if relay:
            relay.drop_stale()
        return reply

    async def structured_from(self, system: str, data: Any, schema: type[Shape]) -> Shape:
        """`structured`, about JSON data. A text in it that the provider's filter refuses is left out."""
        while True:
            shown, texts = self.screen.within(data)
            try:
                return await self.structured(system, encode(shown).decode(), schema)
            except ContentFiltered:
                if not await self.screen.find_refused(texts):
                    raise

    async def structured(self, system: str, user: str, schema: type[Shape]) -> Shape:
        """An answer that fits `schema`. A model that misses is shown its mistake, once."""
        if schema not in self._schemas:
            self._schemas[schema] = schema.model_json_schema()
        described = self._schemas[schema]
        # Also in the prompt, since many endpoints ignore `response_format` or never show it to the model.
        system += "\n\nAnswer with one JSON object, and nothing else, that fits this JSON Schema:\n"
        system += json.dumps(described, ensure_ascii=False, separators=(",", ":"))
        messages = [Message(id="", role="user", content=user, at="")]
        for _ in range(2):
            reply = await self._ask(Prompt(system, messages, [], described), None)
            try:
                return schema.model_validate_json(_find_json(reply.content))
            except ValidationError as error:
                faults = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
            correction = f"That does not fit the schema ({faults}). Answer again, with the JSON object alone."
            messages = [
                *messages,
                Message(id="", role="assistant", content=reply.content, at=""),
                Message(id="", role="user", content=correction, at=""),
            ]
        raise ModelError("model_bad_response", f"The model {self.name!r} gave no valid {schema.__name__}.", True)

    async def _ask(self, prompt: Prompt, listener: Listener | None, only: Endpoint | None = None) -> Reply:
        """Each round tries every endpoint once, so the fallback never waits for the main model's retries."""
        now = asyncio.get_running_loop().time
        endpoints = [only] if only else self._order(now())
        errors: dict[Endpoint, ModelError] = {}
        wasted = no_usage()
        for attempt in range(self._retries + 1):
            if attempt:
                await asyncio.sleep(max(_pause(errors[each], attempt) for each in endpoints))
            for endpoint in endpoints:
                try:
                    reply = await _measured(endpoint, prompt, listener)
                except ModelError as error:
                    add_usage(wasted, error.usage or {})
                    if isinstance(error, ContentFiltered):
                        self._filtering = endpoint
                    if error.code in _FINAL:
                        error.usage = wasted
                        raise
                    # Not the message: a provider's complaint may quote the conversation.
                    log.warning("A model request failed", model=endpoint.name, code=error.code, attempt=attempt + 1)
                    errors[endpoint] = error
                    if error.code not in _ISOLATED:
                        endpoint.rests_until = now() + max(_REST_SECONDS, min(error.retry_after or 0, 600))
                    if listener is not None:
                        listener.reset()
                else:
                    endpoint.rests_until = 0
                    add_usage(reply.usage, wasted)
                    return reply
            endpoints = [each for each in endpoints if _worth_repeating(errors[each], attempt)]
            if not endpoints:
                break
        main, *others = (errors[each] for each in self._endpoints if each in errors)
        if others:
            message = f"{main.message} The fallback failed too. {others[0].message}"
            main = ModelError(main.code, message, main.retryable or others[0].retryable, retry_after=main.retry_after)
        main.usage = wasted
        raise main

    def _order(self, now: float) -> list[Endpoint]:
        main = self._endpoints[0]
        if main.rests_until > now:
            return self._endpoints[::-1]
        if main.rests_until:
            # This call finds out whether it is back; the others stay with the fallback meanwhile.
            main.rests_until = now + _REST_SECONDS
        return self._endpoints


async def _measured(endpoint: Endpoint, prompt: Prompt, listener: Listener | None) -> Reply:
    name = endpoint.name
    with span(f"chat {name}", {"gen_ai.operation.name": "chat", "gen_ai.request.model": name}) as attributes:
        try:
            reply = await endpoint.reply(prompt, listener)
        except ModelError as error:
            metrics.MODEL_REQUESTS.labels(name, error.code).inc()
            attributes["scrubjay.error_code"] = error.code
            if error.usage:
                _count_tokens(name, error.usage, attributes)
            raise
        metrics.MODEL_REQUESTS.labels(name, "ok").inc()
        _count_tokens(name, reply.usage, attributes)
        return reply


def _count_tokens(name: str, usage: Usage, attributes: dict[str, Any]) -> None:
    count_call(name, usage)
    for direction in ("input", "output"):
        metrics.TOKENS.labels(name, direction).inc(usage[f"{direction}_tokens"])
        attributes[f"gen_ai.usage.{direction}_tokens"] = usage[f"{direction}_tokens"]
    metrics.CACHED_TOKENS.labels(name).inc(cached := usage["cached_tokens"])
    metrics.REASONING_TOKENS.labels(name).inc(reasoning := usage["reasoning_tokens"])
    if cached:
        attributes["gen_ai.usage.cache_read.input_tokens"] = cached
    if reasoning:
        attributes["gen_ai.usage.reasoning.output_tokens"] = reasoning


def _pause(error: ModelError, attempt: int) -> float:
    if error.busy and error.retry_after is None:
        backoff = _FIRST_RATE_PAUSE_SECONDS * 3 ** (attempt - 1)
    else:
        backoff = _FIRST_PAUSE_SECONDS * 2 ** (attempt - 1)
    return max(min(backoff, _MAX_PAUSE_SECONDS) * random.uniform(1, 1.5), error.retry_after or 0)


def _worth_repeating(error: ModelError, attempt: int) -> bool:
    if error.code == "model_timeout":
        # Each one takes minutes.
        return attempt == 0
    return error.retryable and (error.retry_after or 0) <= _MAX_PAUSE_SECONDS


def _find_json(text: str) -> str:
    """The JSON object in an answer, without the thoughts, code fence or chatter around it."""
    found, at = text, 0
    while (at := text.find("{", at)) >= 0:
        try:
            value, at = json.JSONDecoder(strict=False).raw_decode(text, at)
            found = json.dumps(storable(value))
        except (ValueError, RecursionError):
            found = text
        # What came before the end of the thoughts, or before a fence, was only a draft. Never just the next brace:
        # an inner object of a broken answer could pass for a valid, empty one.
        if not (mark := _ANSWER_STARTS.search(text, at)):
            break
        at = mark.end()
    return found


@dataclass(frozen=True)
class Models:
    chat: Model
    extraction: Model
    reviewer: Model


@asynccontextmanager
async def open_models(settings: ModelSettings) -> AsyncIterator[Models]:
    """The models that the settings name. Nothing is sent until one is asked."""
    require_model(settings)
    async with open_transport(settings.stall_timeout) as transport:

        def build() -> Models:
            def further(table: str) -> list[Endpoint]:
                own = getattr(settings, table)
                return [Endpoint(choose_model(settings, own), table, settings, transport)] if own else []

            endpoints = [Endpoint(choose_model(settings), None, settings, transport), *further("fallback_model")]
            chat = Model(endpoints, settings.model_retries)
            extraction, reviewer = further("extraction_model"), further("reviewer_model")
            return Models(
                chat=chat,
                extraction=Model(extraction, settings.model_retries) if extraction else chat,
                reviewer=Model(reviewer, settings.model_retries) if reviewer else chat,
            )

        # It may import LangChain, and run the user's file.
        yield await asyncio.to_thread(build)


@asynccontextmanager
async def open_model(choice: ModelChoice, table: str | None, settings: ModelSettings) -> AsyncIterator[Model]:
    """One model by itself, with no fallback and no retries."""
    async with open_transport(settings.stall_timeout) as transport:
        yield Model([await asyncio.to_thread(Endpoint, choice, table, settings, transport)], 0)
