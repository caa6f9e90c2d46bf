"""The messages that OpenAI and AG-UI clients send."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Annotated, Any

from fastapi import Header
from pydantic import ConfigDict

from ...infra.errors import Refusal
from ...infra.giving_way import aside_if_many
from ...infra.validation import FailsFast
from ...memory.archive import Zone
from ...runtime.client_history import GivenFile, History, Said
from ..errors import HttpRefusal
from .client_files import file_in
from .wrappers import Excerpt, as_files, sources_in, unwrap

ZoneHeader = Annotated[Zone | None, Header(description="The user's time zone, such as Asia/Shanghai.")]

# Where front ends put the reasoning that they were sent.
_ASIDES = {"<think>": "</think>", '<details type="reasoning"': "</details>"}


class Part(FailsFast):
    model_config = ConfigDict(extra="allow")

    type: str
    text: str = ""


class ClientMessage(FailsFast):
    model_config = ConfigDict(extra="allow")

    role: str
    content: str | list[Part] | None = None

    @property
    def own_id(self) -> str:
        """Where the protocol has ids. OpenAI's has none, whatever a client may add."""
        return ""

    @property
    def texts(self) -> list[str]:
        if isinstance(self.content, list):
            return [part.text for part in self.content if part.type == "text"]
        return [self.content] if isinstance(self.content, str) else []

    @property
    def text(self) -> str:
        return "\n".join(self.texts)

    def files(self, *, strict: bool) -> tuple[GivenFile, ...]:
        """Unless it is `strict`, a part that cannot be taken is left out."""
        found = []
        for part in self.content if isinstance(self.content, list) else ():
            if part.type != "text":
                with nullcontext() if strict else suppress(Refusal):
                    found.append(file_in({"type": part.type, **(part.model_extra or {})}))
        return tuple(found)


async def history_of(messages: Sequence[ClientMessage], *, wrapped: bool = False, **details: Any) -> History:
    """System prompts, tool calls and tool results are dropped here.

    If they may be `wrapped`, the sources that a front end put into them, or into a system prompt, become a file.
    """
    return History(await aside_if_many(messages, lambda: _said_in(messages, wrapped)), **details)


def _said_in(messages: Sequence[ClientMessage], wrapped: bool) -> list[Said]:
    said, last = list[Said](), None
    of_last, of_system = list[Excerpt](), list[Excerpt]()
    for message in messages:
        if message.role == "user":
            # What was refused when it was new stays in the client's history, and must not fail later turns.
            words, of_last = unwrap(message.texts) if wrapped else (message.text, [])
            said.append(Said("user", words, message.own_id, message.files(strict=False) + as_files(of_last)))
            last = message
        elif message.role == "system" and wrapped:
            of_system += sources_in(message.text)
        elif message.role == "assistant" and (text := _without_reasoning(message.text)):
            said.append(Said("assistant", text))
    if not last or said[-1].role != "user":
        raise HttpRefusal(400, "invalid_request", "`messages` must end with a message from the user.")
    said[-1] = replace(said[-1], files=last.files(strict=True) + as_files(of_last + of_system))
    if not said[-1].files and not said[-1].text.strip():
        raise HttpRefusal(400, "invalid_request", "The user's message is empty.")
    return said


def _without_reasoning(text: str) -> str:
    text = text.strip()
    for opening, closing in _ASIDES.items():
        if text.startswith(opening):
            return text.partition(closing)[2].strip() if closing in text else text
    return text
