"""From the bytes of a streamed completion to a reply."""

import json
from codecs import BOM_UTF8
from dataclasses import dataclass, field
from typing import Any, Protocol

import orjson

from ..infra.messages import ToolCall
from .calls import CallDrafts
from .errors import Complaint
from .pieces import Pieces, ThinkTags

_MAX_BYTES = 128 << 20
_MAX_LINE_BYTES = 4 << 20


class Listener(Protocol):
    def text(self, delta: str, /) -> None: ...

    def reasoning(self, delta: str, /) -> None: ...

    def reset(self) -> None:
        """Drop what was heard so far: a retry or the fallback model is starting over."""


@dataclass
class Reply:
    content: str
    tool_calls: list[ToolCall] = field(default_factory=list)
    reasoning: str = ""
    # Store this with the message: it holds what the provider wants back, and which provider that is.
    provider: dict[str, Any] = field(default_factory=dict)
    usage: dict[str, int] = field(default_factory=dict)


class Garbled(Exception):
    """The bytes are not a stream of completion chunks."""


class Stream:
    """Feed it each network read, then `end` it. The listener is called once a read, however many tokens that holds."""

    def __init__(self, listener: Listener | None, tools: list[dict[str, Any]]) -> None:
        self.finish_reason: str | None = None
        self.done = False
        self.usage: dict[str, Any] = {}
        self.calls = CallDrafts(tools)
        # The field that the reasoning came in, and other fields that are wanted back.
        self.reasoning_field: str | None = None
        self.private: dict[str, Any] = {}

        self._listener = listener
        self._text, self._reasoning, self._tags = Pieces(), Pieces(), ThinkTags()
        self._line = self._event = b""
        self._size = 0
        self._progressed = False
        # Everything read, until it proves to be an event stream.
        self._body: list[bytes] | None = []

    @property
    def content(self) -> str:
        return "".join(self._text.released)

    @property
    def reasoning(self) -> str:
        return "".join(self._reasoning.released)

    @property
    def spoke(self) -> bool:
        return bool(self._text.released or self._reasoning.released)

    def feed(self, data: bytes) -> bool:
        """Whether the reply advanced. Keep-alive comments and empty chunks do not count."""
        self._progressed = False
        self._size += len(data)
        if self._size > _MAX_BYTES or len(self._line) + len(self._event) > _MAX_LINE_BYTES:
            raise Garbled
        if self._body is not None:
            self._body.append(data)
        *lines, self._line = (self._line + data).split(b"\n")
        try:
            for line in lines:
                if line.startswith(b"data:"):
                    self._read_data(line[5:])
                elif line:
                    self._read_other(line)
                elif self._event:
                    raise Garbled
        finally:
            self._release(final=False)
        return self._progressed

    def end(self) -> None:
        if (last := self._line.removeprefix(BOM_UTF8)).startswith(b"data:"):
            self._read_data(last[5:])
        if self._body and (body := b"".join(self._body).strip()) and not body.startswith((b":", b"data")):
            # The endpoint ignored `stream`, or is not a model at all.
            whole = _load(body)
            if not isinstance(whole, dict) or not (whole.get("choices") or whole.get("error")):
                raise Complaint(200, body.decode(errors="replace"))
            self._read_chunk(whole)
        self._release(final=True)

    def _read_data(self, data: bytes) -> None:
        self._body = None
        if self._event:
            data, self._event = self._event + b"\n" + data, b""
        try:
            chunk = orjson.loads(data)
        except orjson.JSONDecodeError:
            if (word := data.strip()) in (b"[DONE]", b""):
                if word and not self.done:
                    self.done = self._progressed = True
                return
            if (chunk := _load(data)) is None:
                # One event may span several lines.
                self._event = data
                return
        self._read_chunk(chunk)

    def _read_other(self, line: bytes) -> None:
        if line.startswith(BOM_UTF8 + b"data:"):
            self._read_data(line[8:])
        elif line.startswith(b"error:"):
            self._read_chunk({"error": _load(line[6:]) or line[6:].decode(errors="replace")})
        elif line == b"\r" and self._event:
            raise Garbled

    def _read_chunk(self, chunk: Any) -> None:
        try:
            if chunk.get("error") or chunk.get("object") == "error":
                raise _complaint(chunk)
            if usage := chunk.get("usage"):
                self.usage = {**usage}
            if not (choices := chunk.get("choices")) or (choice := choices[0]).get("index"):
                return
            if delta := choice.get("delta") or choice.get("message"):
                if len(delta) == 1 and type(text := delta.get("content")) is str and text:
                    self._text.arrived.append(text)
                    self._progressed = True
                else:
                    self._read_delta(delta)
            if reason := choice.get("finish_reason"):
                self.finish_reason = str(reason).lower()
                self._progressed = True
        except (AttributeError, TypeError, KeyError):
            raise Garbled from None

    def _read_delta(self, delta: dict[str, Any]) -> None:
        # Some send the same reasoning under both names.
        for name in ("reasoning_content", "reasoning"):
            if thoughts := delta.get(name):
                self.reasoning_field = name
                self._add(self._reasoning, thoughts)
                break
        # A refusal is the model's answer, and the user should read it.
        content = delta.get("content") or delta.get("refusal") or ()
        if isinstance(content, str):
            self._add(self._text, content)
        else:
            for part in content:
                self._add(self._text, part.get("text") or "")
                for thought in part.get("thinking") or ():
                    self._add(self._reasoning, thought.get("text") or "")
        for fragment in delta.get("tool_calls") or ():
            self.calls.add(fragment)
            self._progressed = True
        if extra := delta.get("extra_content"):
            self.private["extra_content"] = extra
        for detail in delta.get("reasoning_details") or ():
            _merge_detail(self.private.setdefault("reasoning_details", []), detail)
            self._progressed = True

    def _add(self, channel: Pieces, text: Any) -> None:
        if not isinstance(text, str):
            raise Garbled
        channel.arrived.append(text)
        self._progressed = self._progressed or bool(text)

    def _release(self, final: bool) -> None:
        thoughts = self._reasoning.release(final) if self._reasoning.arrived else ""
        text = self._text.release(final) if self._text.arrived else ""
        if not self._tags.passed:
            tagged, text = self._tags.split(text, final)
            thoughts += tagged
        if thoughts:
            self._reasoning.released.append(thoughts)
            if self._listener is not None:
                self._listener.reasoning(thoughts)
        if text:
            self._text.released.append(text)
            if self._listener is not None:
                self._listener.text(text)


def _load(data: bytes) -> Any:
    """Unlike orjson, this takes half of a surrogate pair, a raw control character and broken UTF-8."""
    try:
        return json.loads(data.decode(errors="replace"), strict=False)
    except (ValueError, RecursionError):
        return None


def _complaint(chunk: dict[str, Any]) -> Complaint:
    error = chunk.get("error") or chunk
    code = error.get("code") if isinstance(error, dict) else None
    return Complaint(code if isinstance(code, int) and 400 <= code < 600 else 500, json.dumps(chunk))


def _merge_detail(details: list[dict[str, Any]], detail: dict[str, Any]) -> None:
    """OpenRouter streams a block of reasoning in pieces and signs the last; the signature covers the whole block."""
    key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
    last = details[-1] if details else {}
    if key and all(last.get(same) == detail.get(same) for same in ("type", "index")) and not last.get("signature"):
        text = (last.get(key) or "") + (detail.get(key) or "")
        last.update({name: value for name, value in detail.items() if value}, **{key: text})
    else:
        details.append(detail)
