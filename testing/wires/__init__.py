"""The APIs that the scripted model speaks. Each is a module with the members of `Wire`."""

from collections.abc import Collection, Iterator
from typing import Any, Protocol

from ..answers import Failure, Reply
from ..blocks import Block
from ..request import Request
from . import anthropic, chat, responses


class Wire(Protocol):
    CALL_PREFIX: str

    def read(self, request: Request) -> None:
        """Raise `Refusal` as the provider would, or fill in the request's common form and its reasoning."""

    def check_call_id(self, call_id: str) -> None: ...

    def cache_points(self, request: Request) -> tuple[list[Block], Collection[int], Collection[int]]:
        """The prompt's blocks, those after which the cache is read, and those after which it is written."""
        ...

    def overflow(self, tokens: int, limit: int) -> Failure: ...

    def error_body(self, failure: Failure) -> dict[str, Any]: ...

    def write(self, request: Request, answer: Reply, call_ids: list[str]) -> dict[str, Any]:
        """The whole response."""
        ...

    def stream(self, request: Request, whole: dict[str, Any]) -> Iterator[dict[str, Any] | bytes]:
        """That response as events."""
        ...

    def encode(self, event: dict[str, Any]) -> bytes: ...


WIRES: dict[str, Wire] = {"chat": chat, "responses": responses, "anthropic": anthropic}
