"""The messages that OpenAI and AG-UI clients send."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict

from ...infra.errors import Refusal
from ...runtime.client_history import History, Said
from ..errors import HttpRefusal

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
            raise Refusal("unsupported_content", "The agent reads only text, not images, audio or files.")
        if not self.text.strip():
            raise HttpRefusal(400, "invalid_request", "The user's message is empty.")


def history_of(messages: Iterable[tuple[ClientMessage, str]], **details: Any) -> History:
    """From messages and their ids. System prompts, tool calls and tool results are dropped here."""
    said: list[Said] = []
    for message, id in messages:
        if message.role == "user":
            said.append(Said("user", message.text, id))
        elif message.role == "assistant" and (text := _without_reasoning(message.text)):
            said.append(Said("assistant", text))
    if not said or said[-1].role != "user":
        raise HttpRefusal(400, "invalid_request", "`messages` must end with a message from the user.")
    return History(said, **details)


def _without_reasoning(text: str) -> str:
    text = text.strip()
    for opening, closing in _ASIDES.items():
        if text.startswith(opening):
            return text.partition(closing)[2].strip() if closing in text else text
    return text
