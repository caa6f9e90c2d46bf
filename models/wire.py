"""A request as one endpoint wants it, and learning from its refusals what that is."""

import re
from collections.abc import Set
from dataclasses import dataclass
from enum import Enum
from typing import Any

import orjson

from ..infra.messages import Message, ToolCall
from ..infra.text import storable
from .errors import Complaint

_ILLEGAL_IN_NAME = re.compile(r"[^a-zA-Z0-9_-]")
# Google's documented stand-in for a call that another model made.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


@dataclass
class Prompt:
    system: str
    messages: list[Message]
    tools: list[dict[str, Any]]
    schema: dict[str, Any] | None = None


class Quirk(Enum):
    """A way in which an endpoint departs from the usual protocol. The value matches its complaint."""

    NO_STREAM_OPTIONS = r"stream_options|include_usage"
    NO_MAX_TOKENS = r"(unsupported|unrecognized|unknown).{0,40}max_tokens|max_tokens.{0,60}(supported|permitted)"
    NO_MAX_COMPLETION_TOKENS = r"(unsupported|unrecognized|unknown)[^.]{0,40}max_completion_tokens"
    NO_JSON_SCHEMA = r"response_format|schema|grammar|structured.output|guided"
    NO_JSON_OBJECT = r"response_format|json_object|json.mode|structured.output"
    NEEDS_SIGNATURE = r"missing.{0,20}thought.signature"
    NEEDS_REASONING = r"missing.{0,20}reasoning_content|reasoning_content.{0,60}(is missing|must be passed)"
    NO_REASONING = r"\breasoning(_content)?\b"
    NO_SYSTEM_ROLE = r"system role (is )?not supported|developer instruction is not enabled"
    STRICT_ROLES = r"must alternate|unexpected role|first message must|no user query found"


def suspect_quirk(complaint: Complaint, body: dict[str, Any], known: Set[Quirk]) -> Quirk | None:
    """A new quirk that the complaint points to, among those that bear on this request."""
    answer_format = body.get("response_format", {}).get("type")
    bears = {
        Quirk.NO_STREAM_OPTIONS: "stream_options" in body,
        Quirk.NO_MAX_TOKENS: "max_tokens" in body,
        Quirk.NO_MAX_COMPLETION_TOKENS: "max_completion_tokens" in body,
        Quirk.NO_JSON_SCHEMA: answer_format == "json_schema",
        Quirk.NO_JSON_OBJECT: answer_format == "json_object",
        Quirk.NO_REASONING: any("reasoning" in each or "reasoning_content" in each for each in body["messages"]),
    }
    possible = [quirk for quirk in Quirk if quirk not in known and bears.get(quirk, True)]
    # Whatever the status: llama.cpp reports a template's objections as a 500.
    suspects = [quirk for quirk in possible if re.search(quirk.value, complaint.body, re.IGNORECASE)]
    if complaint.status in (400, 422):
        # Some refuse a response format without saying so.
        suspects += [quirk for quirk in possible if quirk in (Quirk.NO_JSON_SCHEMA, Quirk.NO_JSON_OBJECT)]
    return next(iter(suspects), None)


def request_body(prompt: Prompt, parameters: dict[str, Any], origin: str, quirks: Set[Quirk]) -> dict[str, Any]:
    """`parameters` are the user's and win over ours; one set to null is left out."""
    body: dict[str, Any] = {}
    if prompt.tools:
        body["tools"] = prompt.tools
    if Quirk.NO_STREAM_OPTIONS not in quirks:
        body["stream_options"] = {"include_usage": True}
    if prompt.schema and Quirk.NO_JSON_SCHEMA not in quirks:
        name = _ILLEGAL_IN_NAME.sub("_", prompt.schema.get("title", "answer"))[:64]
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": name, "schema": prompt.schema}}
    elif prompt.schema and Quirk.NO_JSON_OBJECT not in quirks:
        body["response_format"] = {"type": "json_object"}
    body = {name: value for name, value in (body | parameters).items() if value is not None}
    if Quirk.NO_MAX_TOKENS in quirks and "max_tokens" in body:
        body["max_completion_tokens"] = body.pop("max_tokens")
    if Quirk.NO_MAX_COMPLETION_TOKENS in quirks:
        body.pop("max_completion_tokens", None)
    if not prompt.tools:
        # Set through extra_body for chat, these are an error on a call without tools.
        body.pop("tool_choice", None)
        body.pop("parallel_tool_calls", None)
    return body | {"stream": True, "messages": _messages(prompt, origin, quirks)}


def encode(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # A lone surrogate: too rare to search every prompt for.
        return orjson.dumps(storable(value))


def _messages(prompt: Prompt, origin: str, quirks: Set[Quirk]) -> list[dict[str, Any]]:
    wire: list[dict[str, Any]] = []
    if prompt.system:
        wire.append({"role": "user" if Quirk.NO_SYSTEM_ROLE in quirks else "system", "content": prompt.system})
    last = wire[-1]["role"] if wire else "system"
    strict, needs_reasoning = Quirk.STRICT_ROLES in quirks, Quirk.NEEDS_REASONING in quirks
    for message in prompt.messages:
        role, content = message["role"], message["content"]
        entry: dict[str, Any] = {"role": role, "content": content}
        if role == "tool":
            entry["tool_call_id"] = message.get("call_id")
            entry["content"] = content or "(no output)"
        elif role == "assistant":
            if needs_reasoning or message.get("tool_calls") or message.get("provider"):
                entry |= _assistant_fields(message, origin, quirks)
            if not content.strip():
                # A reply that was stopped before its first word. Several providers refuse an empty message.
                if "tool_calls" not in entry:
                    continue
                entry["content"] = ""
        if role == last and role != "tool" and "tool_calls" not in wire[-1]:
            # Many chat templates insist that the user and the assistant take turns.
            entry["content"] = f"{wire.pop()['content']}\n\n{content}".rstrip("\n")
        elif strict and (last, role) in (("system", "assistant"), ("tool", "user")):
            wire.append({"role": "assistant" if role == "user" else "user", "content": "..."})
        wire.append(entry)
        last = role
    return wire


def _assistant_fields(message: Message, origin: str, quirks: Set[Quirk]) -> dict[str, Any]:
    provider = message.get("provider") or {}
    own = provider.get("origin") == origin
    fields = dict(provider.get("fields", {})) if own else {}
    reasoning = message.get("reasoning", "") if own else ""
    if calls := message.get("tool_calls"):
        fields["tool_calls"] = [_call(call, own) for call in calls]
        if Quirk.NEEDS_SIGNATURE in quirks:
            fields["tool_calls"][0].setdefault("extra_content", _NO_SIGNATURE)
    if Quirk.NEEDS_REASONING in quirks:
        # Not "": some take that for missing.
        fields["reasoning_content"] = reasoning or " "
    elif calls and reasoning and "reasoning_field" in provider and Quirk.NO_REASONING not in quirks:
        fields[provider["reasoning_field"]] = reasoning
    return fields


def _call(call: ToolCall, own: bool) -> dict[str, Any]:
    # Providers check past calls too, so an invented name is made legal and malformed arguments go back as {}.
    name = _ILLEGAL_IN_NAME.sub("_", call["name"])[:64] or "unnamed"
    function = {"name": name, "arguments": encode(call["args"]).decode()}
    return {"id": call["id"], "type": "function", "function": function, **(call.get("provider", {}) if own else {})}
