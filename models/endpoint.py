"""One attempt at a reply from one model, and what its refusals have taught us about it."""

import asyncio
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import structlog

from ..infra.settings.models import Api, ModelChoice, ModelSettings, is_langchain, public_url
from ..infra.text import estimate_tokens
from ..infra.usage import Usage
from .draft import Draft
from .errors import (
    Complaint,
    ContentFiltered,
    ContextOverflow,
    Diagnosis,
    Disconnected,
    Garbled,
    ModelError,
    names_responses,
)
from .history import History, encode, history_for
from .known import known_context, known_quirks
from .protocol import Listener, Prompt, Reply
from .quirks import Quirk, blamed_tool, suspected_quirks
from .transport import Transport
from .truncation import TruncationWatch
from .wires.base import Wire
from .wires.choice import likely_apis, open_wire

log = structlog.get_logger()

_DEFAULT_CONTEXT = 32_768
# After the finish reason only usage is still to come, and after the last event only the end of the response.
_USAGE_SECONDS = 2
_CLOSE_SECONDS = 0.1
# Refusals that another wire may not get.
_WRONG_WIRE = {"model_not_found", "model_bad_request", "model_key_refused"}


@dataclass(frozen=True)
class Manner:
    """How to speak to an endpoint."""

    wire: Wire
    quirks: frozenset[Quirk]
    # Tools whose schemas it refuses.
    withheld: frozenset[str] = frozenset()


class Endpoint:
    def __init__(self, choice: ModelChoice, table: str | None, settings: ModelSettings, transport: Transport) -> None:
        self._transport = transport
        self._settings = settings
        if is_langchain(choice.model):
            from .wires.langchain import LangChainWire, load_model

            model = load_model(choice.model)
            self._choice = choice = choice.model_copy(update={"model": model})
            self.manner = Manner(LangChainWire(model), frozenset())
            self._guesses: list[Api] = []
        else:
            self._choice = choice
            first, *self._guesses = likely_apis(choice)
            self.manner = Manner(open_wire(first, choice, transport), known_quirks(choice))
        place = public_url(choice.base_url) if choice.base_url else type(choice.model).__name__
        self._origin = hashlib.sha256(f"{place} {choice.name}".encode()).hexdigest()[:12]

        self.name = choice.name
        self.diagnosis = Diagnosis(choice, table)
        known = known_context(choice)
        self.context_size = choice.context_size or known or _DEFAULT_CONTEXT
        # Hosted models and our own llama.cpp refuse a prompt that is too long. Others may cut it in silence.
        self.watch = TruncationWatch(self._probe, trusted=bool(known or getattr(settings, "local", None)))
        # Until then, by the event loop's clock, a fallback model is asked first.
        self.rests_until = 0.0

    @property
    def max_reply_tokens(self) -> int:
        return min(self._choice.max_reply_tokens or min(4096, self.context_size // 4), self.context_size // 2)

    async def reply(self, prompt: Prompt, listener: Listener | None) -> Reply:
        try:
            draft, history = await self._adapting(prompt, listener)
            if limit := await self.watch.limit_if_cut(history, draft.usage.get("input_tokens")):
                advice = "Give it a larger context (Ollama: OLLAMA_CONTEXT_LENGTH)."
                overflow = ContextOverflow(f"{self.diagnosis.name} cuts prompts to {limit} tokens. {advice}", limit)
                overflow.usage = _usage(draft, history)
                raise overflow
        except ContextOverflow as overflow:
            if overflow.limit and 1000 <= overflow.limit < self.context_size:
                self.context_size = overflow.limit
                log.warning("The model's context is smaller than was assumed", model=self.name, tokens=overflow.limit)
            raise
        return self._finish(draft, history, prompt)

    async def _probe(self, prompt: Prompt) -> Any:
        return (await self._adapting(prompt, None))[0].usage.get("input_tokens")

    async def _adapting(self, prompt: Prompt, listener: Listener | None) -> tuple[Draft, History]:
        """Send the prompt, and again in another manner for as long as a refusal points to one."""
        manner, guesses, errors = self.manner, list(self._guesses), list[ModelError]()
        tried = {manner.wire.name}
        while True:
            history, request = self._request(prompt, manner)
            patience = _Patience(self._settings)
            draft = Draft(history, listener, patience.renew)
            try:
                await self._send(manner.wire, request, draft, patience)
                break
            except Complaint as refusal:
                # Handled below, so that the provider's own words are not attached to our error as its context.
                complaint = refusal
            error = self.diagnosis.explain(complaint)
            if isinstance(error, ContentFiltered):
                error.mid_reply = draft.spoke
            if draft.spoke or error.code not in (*_WRONG_WIRE, "model_unavailable"):
                raise error
            if names_responses(complaint) and self._may_switch(manner) and "responses" not in tried:
                manner, errors = replace(manner, wire=open_wire("responses", self._choice, self._transport)), []
            elif error.code != "model_key_refused" and (mended := self._mend(prompt, manner, request, complaint)):
                manner = mended
            elif error.code in _WRONG_WIRE and guesses and guesses[0] not in tried:
                errors.append(error)
                manner = replace(manner, wire=open_wire(guesses.pop(0), self._choice, self._transport))
            else:
                # That a wire is not there says least about what is wrong.
                raise next((each for each in errors if each.code != "model_not_found"), error)
            tried.add(manner.wire.name)
        self._remember(manner)
        return draft, history

    def _may_switch(self, manner: Manner) -> bool:
        return manner.wire.name == "chat" and self._choice.model_api is None

    def _request(self, prompt: Prompt, manner: Manner) -> tuple[History, Any]:
        if manner.withheld:
            tools = [tool for tool in prompt.tools if tool["function"]["name"] not in manner.withheld]
            prompt = replace(prompt, tools=tools)
        history = history_for(
            prompt,
            origin=self._origin,
            wire=manner.wire.name,
            signed=Quirk.REFUSES_SIGNATURE not in manner.quirks,
            kimi_ids=manner.wire.name == "chat" and "kimi" in self.name.lower(),
        )
        return history, manner.wire.request(history, manner.quirks)

    def _mend(self, prompt: Prompt, manner: Manner, refused: Any, complaint: Complaint) -> Manner | None:
        """The first change that the complaint points to, and that makes a difference to this request."""

        def changes() -> Iterator[Manner]:
            offered = [tool for tool in prompt.tools if tool["function"]["name"] not in manner.withheld]
            # An endpoint that objects to one tool after another objects to something else.
            if (tool := blamed_tool(complaint, offered)) and len(manner.withheld) < len(prompt.tools) // 2:
                yield replace(manner, withheld=manner.withheld | {tool})
            for quirk in suspected_quirks(complaint):
                yield replace(manner, quirks=manner.quirks | {quirk})

        return next((changed for changed in changes() if self._request(prompt, changed)[1] != refused), None)

    def _remember(self, worked: Manner) -> None:
        """Only what has worked is kept: a guess from one odd request must not degrade all later ones."""
        self._guesses = []
        known = self.manner
        if worked is known:
            return
        quirks = worked.quirks - known.quirks - {Quirk.REFUSES_SIGNATURE}
        if quirks or worked.wire.name != known.wire.name:
            names = sorted(quirk.name for quirk in quirks)
            log.info("Adapted to the model's endpoint", model=self.name, api=worked.wire.name, quirks=names)
        for tool in worked.withheld - known.withheld:
            log.warning("The model refuses this tool's schema, so the tool is withheld", model=self.name, tool=tool)
        self.manner = Manner(worked.wire, known.quirks | quirks, known.withheld | worked.withheld)

    async def _send(self, wire: Wire, request: Any, draft: Draft, patience: "_Patience") -> None:
        diagnosis, failure = self.diagnosis, None
        try:
            async with patience.clock:
                await wire.send(request, draft)
        except Garbled:
            failure = diagnosis.error("model_bad_response", "sent a stream that cannot be read.", True)
        except TimeoutError:
            if not draft.finished:
                name = "stall_timeout" if patience.started else "first_token_timeout"
                what = f"was silent for {getattr(self._settings, name):g} s (SCRUBJAY_{name.upper()})."
                failure = diagnosis.error("model_timeout", what, True)
        except Disconnected as broken:
            if broken.answered:
                failure = diagnosis.error("reply_cut_off", "dropped the connection within its reply.", True)
            else:
                check = f"Check that it is running, and {diagnosis.setting('base_url')}."
                what = f"cannot be reached. {check} ({diagnosis.quote(broken.cause)})"
                failure = diagnosis.error("model_unreachable", what, True)
        if failure:
            raise failure
        draft.flush(final=True)

    def _finish(self, draft: Draft, history: History, prompt: Prompt) -> Reply:
        calls = draft.calls.finish({call["id"] for each in prompt.messages for call in each.get("tool_calls") or ()})
        reply = Reply(draft.content, calls, draft.reasoning, usage=_usage(draft, history))
        error = self._unfinished(draft)
        if not (error or calls or reply.content.strip()):
            error = self.diagnosis.error("empty_reply", "sent an empty reply.", True)
        if error:
            error.usage = reply.usage
            raise error
        notes = dict(draft.notes)
        # Only a reply with calls is ever followed by its own prompt again. One whose calls were text is not as signed.
        if draft.signed and calls and not any("from_text" in call for call in calls):
            *_, notes["seal"] = history.seals()
            notes["signed"] = encode(draft.signed).decode()
        if notes or calls:
            reply.provider = {"origin": self._origin, **notes}
        return reply

    def _unfinished(self, draft: Draft) -> ModelError | None:
        match reason := draft.finish_reason or "error":
            case "length" | "max_tokens" | "max_output_tokens" | "model_length" | "model_context_window_exceeded":
                setting = f"{self.diagnosis.setting('max_reply_tokens')}, or the context of the model's server"
                what = f"reached its length limit in mid-reply. Raise {setting}."
                return self.diagnosis.error("reply_too_long", what)
            case "error" | "abort" | "network_error" | "insufficient_system_resource" | "pause_turn":
                return self.diagnosis.error("reply_cut_off", "ended its stream before the reply was complete.", True)
        if reason.startswith(("content_filter", "sensitive", "safety", "recitation", "refusal", "guardrail")):
            filtered = ContentFiltered(f"{self.diagnosis.name} stopped the reply with its content filter.")
            filtered.mid_reply = draft.spoke
            return filtered
        return None


class _Patience:
    """The time that a reply has left: for its first token, and then from each piece of progress to the next."""

    def __init__(self, settings: ModelSettings) -> None:
        self.clock = asyncio.timeout(settings.first_token_timeout)
        self.started = False
        self._stall = settings.stall_timeout
        self._now = asyncio.get_running_loop().time

    def renew(self, draft: Draft) -> None:
        self.started = True
        wait = _CLOSE_SECONDS if draft.done else _USAGE_SECONDS if draft.finish_reason else self._stall
        # Moving the timer costs as much as reading a token, so it may be a little late instead.
        if not wait <= (self.clock.when() or 0) - self._now() <= wait * 1.1 and not self.clock.expired():
            self.clock.reschedule(self._now() + wait * 1.1)


def _usage(draft: Draft, history: History) -> Usage:
    """As reported, or else estimated."""
    counts = {name: count for name, count in draft.usage.items() if isinstance(count, int) and 0 < count < 1 << 31}
    read = counts.get("input_tokens") or history.estimated_tokens()
    thought = counts.get("reasoning_tokens") or (estimate_tokens(draft.reasoning) if draft.reasoning else 0)
    written = counts.get("output_tokens") or thought + estimate_tokens(draft.content + draft.calls.text())
    return {
        "input_tokens": read,
        "output_tokens": written,
        "cached_tokens": min(counts.get("cached_tokens", 0), read),
        "reasoning_tokens": min(thought, written),
    }
