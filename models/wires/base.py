"""What a wire is, and what the wires that speak HTTP have in common."""

from abc import ABC, abstractmethod
from collections.abc import Set
from typing import Any, Protocol

from ...infra.settings.models import ModelChoice
from ..draft import Draft
from ..history import Entry, History, data_url, encode
from ..quirks import Quirk
from ..transport import Route, Transport

# Where Anthropic's models end a cached prefix, on any wire.
CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}


class Wire(Protocol):
    name: str

    def request(self, history: History, quirks: Set[Quirk]) -> Any:
        """What would be sent. Two requests are equal if sending them comes to the same."""

    async def send(self, request: Any, draft: Draft) -> None:
        """Stream the reply into the draft, or raise `ProviderError`, `Disconnected` or `Garbled`."""


class HttpWire(ABC):
    name: str

    def __init__(self, choice: ModelChoice, route: Route, transport: Transport) -> None:
        self.choice = choice
        self._route = route
        self._transport = transport

    @abstractmethod
    def request(self, history: History, quirks: Set[Quirk]) -> dict[str, Any]: ...

    @staticmethod
    @abstractmethod
    def read_event(event: Any, draft: Draft) -> None: ...

    async def send(self, request: dict[str, Any], draft: Draft) -> None:
        await self._transport.post(self._route, encode(request), draft, self.read_event)


def with_extras(body: dict[str, Any], extras: dict[str, Any]) -> dict[str, Any]:
    """The user's `extra_body` wins over our fields, and joins them within a table. A null leaves a field out."""
    merged = dict(body)
    for name, value in extras.items():
        ours = body.get(name)
        merged[name] = with_extras(ours, value) if isinstance(ours, dict) and isinstance(value, dict) else value
    if not merged.get("tools"):
        # Set for chat, these are an error on a call without tools.
        merged.pop("tool_choice", None)
        merged.pop("parallel_tool_calls", None)
    return {name: value for name, value in merged.items() if value is not None}


def with_pictures(entry: Entry, text: str | list[Any]) -> list[Any]:
    """A user's message as parts of Chat Completions, a form that LangChain's classes take too."""
    pictures = [{"type": "image_url", "image_url": {"url": data_url(each)}} for each in entry.pictures]
    return [*pictures, *([{"type": "text", "text": text}] if isinstance(text, str) else text)]


def with_calls(blocks: list[dict[str, Any]], kind: str, calls: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A reply's blocks in their order. Those of `kind` only hold a place, which the stored calls fill."""
    waiting, filled = iter(calls), []
    for block in blocks:
        if block["type"] != kind:
            filled.append(block)
        elif call := next(waiting, None):
            filled.append(block | call)
    return [*filled, *waiting]
