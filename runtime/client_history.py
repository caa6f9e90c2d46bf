"""A conversation as a client resends it. Only what the user and the assistant said counts."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from ..infra.errors import Refusal

_TRAIL = 16
# Where front ends put the reasoning that they were sent.
_ASIDES = {"<think>": "</think>", '<details type="reasoning"': "</details>"}


class Part(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str
    text: str = ""


class ClientMessage(BaseModel):
    model_config = ConfigDict(extra="allow")

    role: str
    content: str | list[Part] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.type == "text")
        return self.content if isinstance(self.content, str) else ""

    def require_text(self) -> None:
        if isinstance(self.content, list) and any(part.type != "text" for part in self.content):
            raise Refusal(400, "unsupported_content", "The agent reads only text, not images, audio or files.")
        if not self.text.strip():
            raise Refusal(400, "invalid_request", "The user's message is empty.")


@dataclass(frozen=True)
class Said:
    role: Literal["user", "assistant"]
    text: str
    # The client's id for it, where the protocol has one.
    id: str = ""

    @property
    def digest(self) -> int:
        whole = f"{self.role}\0{self.id}\0{squeezed(self.text)}".encode()
        return int.from_bytes(hashlib.blake2b(whole, digest_size=8).digest(), signed=True)


@dataclass(frozen=True)
class History:
    """It ends with the user's new message."""

    said: list[Said]
    # The thread, if the client names it.
    thread_id: str | None = None
    chat: str | None = None
    # What tells a retry from a wish for another answer: an idempotency key, or the client's saying so.
    key: str | None = None
    retrying: bool = False

    @classmethod
    def of(cls, messages: Iterable[tuple[ClientMessage, str]], **details: str | bool | None) -> Self:
        """From messages and their ids. System prompts, tool calls and tool results are dropped here."""
        said: list[Said] = []
        for message, id in messages:
            if message.role == "user":
                said.append(Said("user", message.text, id))
            elif message.role == "assistant" and (text := _without_reasoning(message.text)):
                said.append(Said("assistant", text))
        if not said or said[-1].role != "user":
            raise Refusal(400, "invalid_request", "`messages` must end with a message from the user.")
        return cls(said, **details)  # pyright: ignore[reportArgumentType]

    @property
    def text(self) -> str:
        return self.said[-1].text

    @property
    def questions(self) -> list[int]:
        """The places of the user's messages."""
        return [place for place, each in enumerate(self.said) if each.role == "user"]

    def trail(self, place: int) -> list[int]:
        return [each.digest for each in self.said[max(place + 1 - _TRAIL, 0) : place + 1]]


def code_of(interrupt_id: str) -> str:
    """What stands for an approval in a reply's text."""
    return interrupt_id[-6:]


def squeezed(text: str) -> str:
    """Front ends trim and rewrap what they keep."""
    return "".join(text.split())


def _without_reasoning(text: str) -> str:
    text = text.strip()
    for opening, closing in _ASIDES.items():
        if text.startswith(opening):
            return text.partition(closing)[2].strip() if closing in text else text
    return text
