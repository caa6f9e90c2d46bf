"""LangChain's messages: reading those that a client sends, and writing ours."""

from typing import Any

from pydantic import Field, ValidationError

from ...infra.errors import Refusal
from ...infra.giving_way import aside_if_many
from ...infra.messages import Attachment, Message
from ...runtime.client_history import Said
from ..protocols.client_messages import ClientMessage
from ..visibility import visible_message
from .bodies import Json, as_list, not_implemented

_MOST_MESSAGES = 20_000
_ROLES = {"human": "user", "user": "user", "ai": "assistant", "assistant": "assistant"}
_DROPPED = ("system", "developer", "tool", "function")


class Given(ClientMessage):
    id: str | None = Field(default=None, max_length=200)

    def as_said(self) -> Said:
        if self.role == "user":
            return Said("user", self.text, self.id or "", self.files(strict=False))
        return Said("assistant", self.text, self.id or "")

    def as_sent(self) -> Json:
        kind = "human" if self.role == "user" else "ai"
        return self.model_dump(exclude_unset=True, exclude={"role"}) | {"type": kind}


async def read_messages(given: Any) -> list[Given]:
    """What the user and the assistant said, up to the user's last message. The prompt and tools are ours."""
    if len(listed := as_list(given)) > _MOST_MESSAGES:
        raise Refusal("invalid_request", f"`input.messages` may have {_MOST_MESSAGES:,} messages at most.")
    read = await aside_if_many(listed, lambda: [_read(each, place) for place, each in enumerate(listed)])
    spoken = [message for message in read if message]
    while spoken and spoken[-1].role != "user":
        spoken.pop()
    if not spoken:
        raise Refusal("invalid_request", "`input.messages` has no message from the user.")
    return spoken


def _read(given: Any, place: int) -> Given | None:
    """In any of the forms that LangGraph's `add_messages` takes."""
    malformed = Refusal("invalid_request", f"input.messages.{place} is not a message.")
    fields: Json
    match given:
        case str():
            kind, fields = "user", {"content": given}
        case [str(kind), content]:
            fields = {"content": content}
        case {"lc": 1, "id": [*_, str(kind)], "kwargs": dict(fields)}:
            pass
        case {"role": str(kind)} | {"type": str(kind)}:
            fields = dict(given)
        case _:
            raise malformed
    kind = kind.removesuffix("Chunk").removesuffix("Message").lower()
    if kind == "remove":
        raise not_implemented("Removing a message")
    if kind in _DROPPED:
        return None
    if isinstance(content := fields.get("content"), list):
        fields["content"] = [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]
    try:
        return Given.model_validate(fields | {"role": _ROLES[kind]})
    except (KeyError, ValidationError):
        raise malformed from None


def as_langchain(message: Message, internals: bool) -> Json:
    shown = visible_message(message, internals)
    if shown["role"] == "tool":
        return tool_message(shown)
    id = message.get("client_id", shown["id"])
    if shown["role"] == "user":
        content = _with_files(shown["content"], shown["attachments"]) if "attachments" in shown else shown["content"]
        return {"type": "human", "id": id, "content": content, "additional_kwargs": {}, "response_metadata": {}}
    told = ai_message(id, shown["content"], shown)
    told["tool_calls"] = [tool_call(call["id"], call) for call in shown.get("tool_calls", ())]
    told["response_metadata"] |= {name: shown[name] for name in ("citations", "stopped", "notice") if name in shown}
    if "reasoning" in shown:
        told["additional_kwargs"]["reasoning_content"] = shown["reasoning"]
    return told


def ai_message(id: str, content: str, source: Any) -> Json:
    """`source` is the stored message or the event, which both say who wrote it."""
    by_operator = source.get("author") == "operator"
    return {
        "type": "ai",
        "id": id,
        "content": content,
        "name": "operator" if by_operator else None,
        "tool_calls": [],
        "invalid_tool_calls": [],
        "additional_kwargs": {},
        "response_metadata": {"operator": source["name"]} if by_operator and "name" in source else {},
    }


def tool_call(id: str, call: Any) -> Json:
    return {"type": "tool_call", "id": id, "name": call["name"], "args": call.get("args", {})}


def tool_message(result: Any) -> Json:
    """From a stored result or its event. An end user sees only the status."""
    call_id, status = result.get("call_id", ""), result.get("status", "ok")
    return {
        "type": "tool",
        "id": f"{call_id}-result",
        "tool_call_id": call_id,
        "name": result.get("name"),
        "content": result.get("content") or status,
        "status": "success" if status == "ok" else "error",
        "additional_kwargs": {},
        "response_metadata": {},
    }


def _with_files(text: str, attachments: list[Attachment]) -> list[Json]:
    """The client fetches each from `GET /v1/files/{id}`."""
    files = [
        {
            "type": each["type"],
            "file_id": each["id"],
            "mime_type": each["media_type"],
            "extras": {"filename": each["name"]},
        }
        for each in attachments
    ]
    return [{"type": "text", "text": text}, *files] if text else files
