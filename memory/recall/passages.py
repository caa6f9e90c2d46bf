"""From messages to the rows that make them recallable."""

import re
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from ...infra.messages import Message
from ...infra.text import estimate_tokens

# One vector blurs a longer text, and five of them would crowd a prompt.
_PASSAGE_TOKENS = 240
_NOT_SPEECH = ("tool_calls", "notice", "aside", "refused")
_BREAKS = [re.compile(pattern) for pattern in (r"\n", r"[。！？；]|[.!?;]\s", r"[，、,\s]")]


def is_speech(message: Message) -> bool:
    """Not a tool's result, the "let me check" before a call, the server's or a node's words, or a refused text."""
    return message["role"] in ("user", "assistant") and not any(map(message.get, _NOT_SPEECH))


def prepare(messages: Iterable[Message], agent: str = "default") -> list[dict[str, Any]]:
    """Rows for `store_memories`, from messages whose secrets are removed. A long message gives several."""
    return [
        {
            "id": str(uuid.uuid4()),
            "vector_id": str(uuid.uuid4()),
            "kind": "message",
            "text": passage,
            "at": message["at"],
            "message_id": message["id"],
            "role": message["role"],
            "name": message.get("name"),
            "agent": agent,
        }
        for message in messages
        if is_speech(message)
        for passage in passages(message["content"])
    ]


def passages(text: str, tokens: int = _PASSAGE_TOKENS) -> Iterator[str]:
    """Cut at a line's end if there is one in the second half of a passage, else a sentence's, else a word's."""
    start = 0
    while start < len(text):
        piece = text[start : start + tokens * 4]
        while estimate_tokens(piece) > tokens:
            piece = piece[: len(piece) * 9 // 10]
        if start + len(piece) < len(text):
            for pattern in _BREAKS:
                if ends := [found.end() for found in pattern.finditer(piece, len(piece) // 2)]:
                    piece = piece[: ends[-1]]
                    break
        start += len(piece)
        if piece := piece.strip():
            yield piece
