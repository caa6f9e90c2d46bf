"""One model at one address, and what its refusals have taught us about it."""

import asyncio
import hashlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import structlog

from ..infra.settings.models import Api, ModelChoice, ModelSettings, is_langchain, public_url
from ..infra.usage import Usage, add_usage, count_call, no_usage
from .attempt import Attempt
from .errors import ContextOverflow, Diagnosis, ModelError, ProviderError, names_responses
from .history import History, history_for
from .known import known_context, known_quirks, may_see
from .protocol import Listener, Prompt, Reply
from .quirks import Quirk, blamed_tool, suspected_quirks
from .sight import Sight
from .transport import Transport
from .truncation import TruncationWatch
from .wires.base import Wire
from .wires.choice import likely_apis, open_wire

log = structlog.get_logger()

_DEFAULT_CONTEXT = 32_768
# Refusals that another wire may not get.
_WRONG_WIRE = {"model_not_found", "model_bad_request", "model_key_refused"}
# A 5xx may mean that a gateway lacks an API, or only that it had a bad moment. So that API is tried again later.
_RETRY_WIRE_SECONDS = 300


@dataclass(frozen=True)
class Dialect:
    """How to speak to an endpoint."""

    wire: Wire
    quirks: frozenset[Quirk]
    # Tools whose schemas it refuses.
    withheld: frozenset[str] = frozenset()
    # The APIs to try if this one is refused. There are none once it has worked.
    other_apis: tuple[Api, ...] = ()
    # When to go back to the first guess.
    until: float = math.inf


class Endpoint:
    def __init__(self, choice: ModelChoice, table: str | None, settings: ModelSettings, transport: Transport) -> None:
        self._transport = transport
        self._settings = settings
        if is_langchain(choice.model):
            from .wires.langchain import LangChainWire, load_model

            model = load_model(choice.model)
            self._choice = choice = choice.model_copy(update={"model": model})
            self.dialect = Dialect(LangChainWire(model), frozenset())
        else:
            self._choice = choice
            first, *others = likely_apis(choice)
            self.dialect = Dialect(open_wire(first, choice, transport), known_quirks(choice), other_apis=tuple(others))
        self._first_guess = self.dialect
        place = public_url(choice.base_url) if choice.base_url else type(choice.model).__name__
        self._origin = hashlib.sha256(f"{place} {choice.name}".encode()).hexdigest()[:12]

        self.name = choice.name
        self.diagnosis = Diagnosis(choice, table)
        known = known_context(choice)
        self.context_size = choice.context_size or known or _DEFAULT_CONTEXT
        # Hosted models and our own llama.cpp refuse a prompt that is too long. Others may cut it in silence.
        self.watch = TruncationWatch(self._probe, trusted=bool(known or getattr(settings, "local", None)))
        self._sight = Sight(self.name, may_see(choice), self._counted_probe)
        # Until then, by the event loop's clock, a fallback model is asked first.
        self.rests_until = 0.0

    @property
    def max_reply_tokens(self) -> int:
        return min(self._choice.max_reply_tokens or min(4096, self.context_size // 4), self.context_size // 2)

    async def reply(self, prompt: Prompt, listener: Listener | None) -> Reply:
        measuring = no_usage()
        try:
            if prompt.has_pictures:
                # Models count pictures too differently for their usage to show that a prompt was cut.
                attempt, read = await self._sight.ask(prompt, partial(self._adapting, listener=listener)), None
            else:
                attempt = await self._adapting(prompt, listener)
                read = attempt.draft.usage.get("input_tokens")
            if limit := await self.watch.limit_if_cut(attempt.history, read, measuring):
                advice = "Give it a larger context (Ollama: OLLAMA_CONTEXT_LENGTH)."
                what = f"{self.diagnosis.name} cuts prompts to {limit} tokens. {advice}"
                raise attempt.ended_by(ContextOverflow(what, limit))
            reply = attempt.reply(prompt, self._origin)
        except ModelError as error:
            if error.usage:
                add_usage(error.usage, measuring)
            if isinstance(error, ContextOverflow) and error.limit and 1000 <= error.limit < self.context_size:
                self.context_size = error.limit
                log.warning("The model's context is smaller than was assumed", model=self.name, tokens=error.limit)
            raise
        add_usage(reply.usage, measuring)
        return reply

    async def _probe(self, prompt: Prompt) -> Usage:
        return (await self._adapting(prompt, None)).usage()

    async def _counted_probe(self, prompt: Prompt) -> None:
        count_call(self.name, await self._probe(prompt))

    async def _adapting(self, prompt: Prompt, listener: Listener | None) -> Attempt:
        """Send the prompt, and again in another dialect for as long as a refusal points to one."""
        dialect = self.dialect if time.monotonic() < self.dialect.until else self._first_guess
        guesses, tried, errors = list(dialect.other_apis), {dialect.wire.name}, list[ModelError]()
        while True:
            history, request = self._request(prompt, dialect)
            attempt = Attempt(history, listener, self._settings, self.diagnosis)
            try:
                complaint = await attempt.send(dialect.wire, request)
            except asyncio.CancelledError:
                # The provider charges for a stopped reply too, but never says how much, so this is an estimate.
                count_call(self.name, attempt.usage())
                raise
            if complaint is None:
                self._remember(dialect)
                return attempt
            # A tool's name, such as get_credit_balance, must not be read as the cause of the complaint.
            error = attempt.ended_by(self.diagnosis.explain(complaint, blamed_tool(complaint, history.tools)))
            if attempt.draft.spoke or error.code not in (*_WRONG_WIRE, "model_unavailable"):
                raise error
            # Some gateways answer with a 5xx where they lack Anthropic's API.
            wrong_wire = error.code in _WRONG_WIRE or dialect.wire.name == "anthropic"
            if names_responses(complaint) and self._may_switch(dialect) and "responses" not in tried:
                dialect, errors = replace(dialect, wire=open_wire("responses", self._choice, self._transport)), []
            elif error.code != "model_key_refused" and (adapted := self._adapted(prompt, dialect, request, complaint)):
                dialect = adapted
            elif wrong_wire and guesses and guesses[0] not in tried:
                errors.append(error)
                until = time.monotonic() + _RETRY_WIRE_SECONDS if error.code == "model_unavailable" else math.inf
                dialect = replace(dialect, wire=open_wire(guesses.pop(0), self._choice, self._transport), until=until)
            else:
                # That a wire is not there says least about what is wrong.
                raise next((each for each in errors if each.code != "model_not_found"), error)
            tried.add(dialect.wire.name)

    def _may_switch(self, dialect: Dialect) -> bool:
        return dialect.wire.name == "chat" and self._choice.model_api is None

    def _request(self, prompt: Prompt, dialect: Dialect) -> tuple[History, Any]:
        if dialect.withheld:
            tools = [tool for tool in prompt.tools if tool["function"]["name"] not in dialect.withheld]
            prompt = replace(prompt, tools=tools)
        history = history_for(
            prompt,
            origin=self._origin,
            wire=dialect.wire.name,
            signed=Quirk.REFUSES_SIGNATURE not in dialect.quirks,
            kimi_ids=dialect.wire.name == "chat" and "kimi" in self.name.lower(),
            short_ids=Quirk.SHORT_CALL_IDS in dialect.quirks,
        )
        return history, dialect.wire.request(history, dialect.quirks)

    def _adapted(self, prompt: Prompt, dialect: Dialect, refused: Any, complaint: ProviderError) -> Dialect | None:
        """The first change that the complaint points to, and that makes a difference to this request."""

        def changes() -> Iterator[Dialect]:
            offered = [tool for tool in prompt.tools if tool["function"]["name"] not in dialect.withheld]
            # An endpoint that objects to one tool after another objects to something else.
            if (tool := blamed_tool(complaint, offered)) and len(dialect.withheld) < len(prompt.tools) // 2:
                yield replace(dialect, withheld=dialect.withheld | {tool})
            for quirk in suspected_quirks(complaint):
                yield replace(dialect, quirks=dialect.quirks | {quirk})

        return next((changed for changed in changes() if self._request(prompt, changed)[1] != refused), None)

    def _remember(self, worked: Dialect) -> None:
        """Only what has worked is kept: a guess from one odd request must not degrade all later ones."""
        known = self.dialect
        if worked is known and not known.other_apis:
            return
        if worked.wire.name != known.wire.name:
            # What one API has refused says nothing about another.
            known = replace(known, quirks=frozenset(), withheld=frozenset())
        quirks = worked.quirks - known.quirks - {Quirk.REFUSES_SIGNATURE}
        if quirks or worked.wire.name != known.wire.name:
            names = sorted(quirk.name for quirk in quirks)
            log.info("Adapted to the model's endpoint", model=self.name, api=worked.wire.name, quirks=names)
        for tool in worked.withheld - known.withheld:
            log.warning("The model refuses this tool's schema, so the tool is withheld", model=self.name, tool=tool)
        self.dialect = Dialect(worked.wire, known.quirks | quirks, known.withheld | worked.withheld, until=worked.until)
