"""What the scripted model can answer."""

import json
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# A word with the space before it, or one character of a script that has no spaces.
_TOKEN = re.compile(r"\s*(?:[^\s\u2e80-\uffff]+|\S)|\s+")


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str


@dataclass(frozen=True)
class Reply:
    text: str
    calls: Sequence[Call]
    reasoning: str
    delay: float
    first_delay: float
    hold_after: int
    until: threading.Event | None
    finish: str | None
    redacted: bool

    @property
    def reasoning_tokens(self) -> int:
        return len(words(self.reasoning))

    @property
    def tokens(self) -> int:
        """One for each piece that Chat Completions streams."""
        calls = sum(1 + len(fragments(each.arguments)) for each in self.calls)
        return self.reasoning_tokens + len(words(self.text)) + calls


@dataclass(frozen=True)
class Failure:
    status: int
    message: str
    code: str | None = None
    retry_after: float | str | None = None
    param: str | None = None


class Refusal(Exception):
    """Raised for a request that the provider would not take."""

    def __init__(self, message: str, *, status: int = 400, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.failure = Failure(status, message, code, param=param)


@dataclass(frozen=True)
class Raw:
    chunks: Sequence[bytes | str | dict[str, Any]]
    status: int
    content_type: str
    delay: float
    drop: bool


Answer = str | Call | Reply | Failure | Raw | list[Call]


def call(name: str, arguments: str | None = None, /, **args: Any) -> Call:
    """A tool call. Give its arguments as keywords or, to send broken ones, as text."""
    return Call(name, json.dumps(args, ensure_ascii=False) if arguments is None else arguments)


def reply(
    text: str = "",
    *,
    calls: Sequence[Call] = (),
    reasoning: str = "",
    delay: float = 0,
    first_delay: float = 0,
    hold_after: int = 0,
    until: threading.Event | None = None,
    finish: str | None = "stop",
    redacted: bool = False,
) -> Reply:
    """A reply, streamed a word at a time.

    It waits `first_delay` seconds before the first chunk and `delay` before each. With `until`, it pauses after
    `hold_after` chunks until that event is set. A `finish` of "length", "content_filter" or None cuts the reply off.
    With `redacted`, Anthropic's wire sends the reasoning as a `redacted_thinking` block.
    """
    finish = "tool_calls" if calls and finish == "stop" else finish
    return Reply(text, calls, reasoning, delay, first_delay, hold_after, until, finish, redacted)


def fail(
    status: int,
    message: str = "A scripted failure.",
    *,
    code: str | None = None,
    retry_after: float | str | None = None,
) -> Failure:
    """An HTTP error in the format of the wire that is asked."""
    return Failure(status, message, code, retry_after)


def raw(
    *chunks: bytes | str | dict[str, Any],
    status: int = 200,
    content_type: str = "text/event-stream",
    delay: float = 0,
    drop: bool = False,
) -> Raw:
    """Exactly these chunks: a dict as one event, text and bytes as they are. `drop` then breaks the connection."""
    return Raw(chunks, status, content_type, delay, drop)


def words(text: str) -> list[str]:
    """Text in the pieces that a provider streams."""
    return _TOKEN.findall(text)


def fragments(arguments: str) -> list[str]:
    """A call's arguments in the pieces that a provider streams."""
    return [arguments[start : start + 16] for start in range(0, len(arguments), 16)]


def emptiest(schema: dict[str, Any], root: dict[str, Any]) -> Any:
    """The least that a JSON Schema accepts. Patterns and formats are not followed."""
    if "$ref" in schema:
        return emptiest(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        return schema["enum"][0]
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return None if {"type": "null"} in options else emptiest(options[0], root)
    match schema.get("type"):
        case "object":
            return {name: emptiest(schema["properties"][name], root) for name in schema.get("required", ())}
        case "array":
            return [emptiest(schema.get("items", {}), root) for _ in range(schema.get("minItems", 0))]
        case "string":
            return "x" * schema.get("minLength", 0)
        case "integer" | "number":
            return schema.get("minimum", min(schema.get("exclusiveMinimum", -1) + 1, schema.get("maximum", 1 << 53)))
        case "boolean":
            return False
    return None
