"""A message as plain data: the same shape in the graph's state, in the transcript and in memory's input."""

from datetime import UTC, datetime
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # pydantic cannot describe typing's before Python 3.12

ToolStatus = Literal["ok", "error", "rejected", "unknown"]
Approver = Literal["user", "operator"]
MemoryMode = Literal["on", "read_only", "off"]


class ToolCall(TypedDict):
    id: str
    name: str
    args: dict[str, Any]
    # Set when the model finished the call but its arguments were not a JSON object.
    malformed: NotRequired[str]
    # The provider's own `id` for this call, where ours differs.
    provider: NotRequired[dict[str, Any]]
    # Set when the call was read out of the reply's text. Such a write always asks.
    from_text: NotRequired[bool]
    # Who was asked to approve it.
    approver: NotRequired[Approver]


class Message(TypedDict):
    id: str
    # A system message is news for the model, such as a background tool's result.
    role: Literal["user", "assistant", "tool", "system"]
    content: str
    at: str
    # The position in the transcript, once stored.
    seq: NotRequired[int]
    # A speaker's name, or the tool's name on a result.
    name: NotRequired[str]

    # Set when the provider's content filter refused its text, which is then in no prompt and no memory.
    refused: NotRequired[bool]

    # On a message that opens a turn. `memory` is left out where it is on.
    timezone: NotRequired[str]
    memory: NotRequired[MemoryMode]

    # On an assistant's message.
    author: NotRequired[Literal["agent", "operator"]]
    tool_calls: NotRequired[list[ToolCall]]
    reasoning: NotRequired[str]
    provider: NotRequired[dict[str, Any]]
    stopped: NotRequired[bool]
    # Set where the server wrote the text, not the model.
    notice: NotRequired[str]
    # Ids of the memories in its prompt, so that forgetting one can hide what was built on it.
    recalled: NotRequired[list[str]]

    # On a tool's result.
    call_id: NotRequired[str]
    status: NotRequired[ToolStatus]


def now() -> str:
    return datetime.now(UTC).isoformat()


def last_user_message(messages: list[Message]) -> Message | None:
    return next((message for message in reversed(messages) if message["role"] == "user"), None)


def strictest(*modes: MemoryMode) -> MemoryMode:
    return max(modes, key=("on", "read_only", "off").index)
