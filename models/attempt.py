"""One request to a model: how long it may take, how it ended, and what it cost."""

import asyncio
from typing import Any

from ..infra.settings.models import ModelSettings
from ..infra.text import estimate_tokens
from ..infra.usage import Usage
from .draft import Draft
from .errors import ContentFiltered, Diagnosis, Disconnected, Garbled, ModelError, ProviderError
from .history import History, encode
from .protocol import Listener, Prompt, Reply
from .wires.base import Wire

# After the finish reason only usage is still to come, and after the last event only the end of the response.
_USAGE_SECONDS = 2
_CLOSE_SECONDS = 0.1


class Attempt:
    def __init__(
        self, history: History, listener: Listener | None, settings: ModelSettings, diagnosis: Diagnosis
    ) -> None:
        self.history = history
        self._settings = settings
        self._diagnosis = diagnosis
        self._patience = _Patience(settings)
        self.draft = Draft(history, listener, self._patience.renew)

    async def send(self, wire: Wire, request: Any) -> ProviderError | None:
        """The provider's complaint, if any. It is not raised, so that it never becomes the context of our error."""
        diagnosis, failure = self._diagnosis, None
        try:
            async with self._patience.clock:
                await wire.send(request, self.draft)
        except ProviderError as complaint:
            return complaint
        except Garbled:
            failure = diagnosis.error("model_bad_response", "sent a stream that cannot be read.", True)
        except TimeoutError:
            if not self.draft.finished:
                name = "stall_timeout" if self._patience.started else "first_token_timeout"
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
            raise self.ended_by(failure)
        self.draft.flush(final=True)
        return None

    def ended_by(self, error: ModelError) -> ModelError:
        """The error, with the cost of a reply that had begun."""
        if self.draft.spoke or self.draft.calls or self.draft.finished:
            error.usage = self.usage()
        if isinstance(error, ContentFiltered):
            error.mid_reply = self.draft.spoke
        return error

    def usage(self) -> Usage:
        """As reported, or else estimated."""
        draft = self.draft
        counts = {name: count for name, count in draft.usage.items() if isinstance(count, int) and 0 < count < 1 << 31}
        if not draft.finished:
            # A count from the start of the stream says nothing about what followed.
            counts.pop("output_tokens", None)
        read = counts.get("input_tokens") or self.history.estimated_tokens()
        thought = counts.get("reasoning_tokens") or (estimate_tokens(draft.reasoning) if draft.reasoning else 0)
        written = counts.get("output_tokens") or thought + estimate_tokens(draft.content + draft.calls.text())
        return {
            "input_tokens": read,
            "output_tokens": written,
            "cached_tokens": min(counts.get("cached_tokens", 0), read),
            "reasoning_tokens": min(thought, written),
        }

    def reply(self, prompt: Prompt, origin: str) -> Reply:
        """The reply, if it is complete. `origin` names the endpoint and its model."""
        draft = self.draft
        calls = draft.calls.finish({call["id"] for each in prompt.messages for call in each.get("tool_calls") or ()})
        if error := self._unfinished():
            raise self.ended_by(error)
        if not (calls or draft.content.strip()):
            raise self.ended_by(self._diagnosis.error("empty_reply", "sent an empty reply.", True))
        notes = dict(draft.notes)
        # Only a reply with calls is ever followed by its own prompt again. One whose calls were text is not as signed.
        if draft.signed and calls and not any("from_text" in call for call in calls):
            *_, notes["seal"] = self.history.seals()
            notes["signed"] = encode(draft.signed).decode()
        provider = {"origin": origin, **notes} if notes or calls else {}
        return Reply(draft.content, calls, draft.reasoning, provider, self.usage())

    def _unfinished(self) -> ModelError | None:
        diagnosis = self._diagnosis
        match reason := self.draft.finish_reason or "error":
            case "length" | "max_tokens" | "max_output_tokens" | "model_length" | "model_context_window_exceeded":
                setting = f"{diagnosis.setting('max_reply_tokens')}, or the context of the model's server"
                return diagnosis.error("reply_too_long", f"reached its length limit in mid-reply. Raise {setting}.")
            case "error" | "abort" | "network_error" | "insufficient_system_resource" | "pause_turn":
                return diagnosis.error("reply_cut_off", "ended its stream before the reply was complete.", True)
        if reason.startswith(("content_filter", "sensitive", "safety", "recitation", "refusal", "guardrail")):
            return ContentFiltered(f"{diagnosis.name} stopped the reply with its content filter.")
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
