"""A prompt as a flat list of blocks. Caches match prefixes of that list, and reasoning is bound to them."""

from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["tool", "settings", "system", "user", "assistant", "reasoning", "call", "result"]


@dataclass(frozen=True)
class Block:
    kind: Kind
    # All that the model reads of the block. Two prefixes are the same if their kinds and values are.
    value: Any
    text: str = ""
    # Whether a cache breakpoint follows it.
    marked: bool = False
    # The index of its message in the request, and its path there for error messages.
    message: int = -1
    where: str = ""


def as_messages(blocks: list[Block], reasoning: dict[str, str]) -> list[dict[str, Any]]:
    """In the Chat Completions form. `reasoning` has the text of each reasoning block, by the block's `where`."""
    messages: list[dict[str, Any]] = []
    previous = None
    for block in (each for each in blocks if each.kind not in ("tool", "settings")):
        role = {"reasoning": "assistant", "call": "assistant", "result": "tool"}.get(block.kind, block.kind)
        # The Responses API gives each part of the assistant's message an item of its own.
        continues = previous and (previous.message == block.message or role != "user")
        if not (continues and role == messages[-1]["role"] != "tool"):
            messages.append({"role": role, "content": None})
        message, previous = messages[-1], block
        if block.kind == "call":
            function = {"name": block.value["name"], "arguments": block.text}
            call = {"id": block.value["id"], "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
        elif block.kind == "reasoning":
            message["reasoning_content"] = reasoning.get(block.where, "")
        elif block.kind == "result":
            message |= {"content": block.text, "tool_call_id": block.value["id"]}
        else:
            message["content"] = f"{message['content']}\n\n{block.text}" if message["content"] else block.text
    return messages
