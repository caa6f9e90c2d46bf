"""From the bytes of a response to its JSON events, as leniently as real servers require."""

import json
from codecs import BOM_UTF8
from collections.abc import Callable
from typing import Any

import orjson

from .draft import Draft
from .errors import Garbled, ProviderError

_MAX_BYTES = 128 << 20
_MAX_LINE_BYTES = 4 << 20


class EventStream:
    """Feed it each network read, then `end` it. `read_event` puts one event into the draft."""

    def __init__(self, draft: Draft, read_event: Callable[[Any, Draft], None]) -> None:
        self._draft = draft
        self._read_event = read_event
        self._line = self._event = b""
        self._size = 0
        # Everything read, until it proves to be an event stream.
        self._body: list[bytes] | None = []

    def feed(self, data: bytes) -> None:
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
            self._draft.flush()

    def end(self) -> None:
        if (last := self._line.removeprefix(BOM_UTF8)).startswith(b"data:"):
            self._read_data(last[5:])
        if self._body and (body := b"".join(self._body).strip()) and not body.startswith((b":", b"data", b"event")):
            # The endpoint ignored `stream`, or is not a model at all.
            if isinstance(whole := _load(body), dict):
                self._read(whole)
            if not self._draft.progressed:
                raise ProviderError(200, body.decode(errors="replace"))

    def _read_data(self, data: bytes) -> None:
        self._body = None
        if self._event:
            data, self._event = self._event + b"\n" + data, b""
        try:
            event = orjson.loads(data)
        except orjson.JSONDecodeError:
            if (word := data.strip()) in (b"[DONE]", b""):
                if word and not self._draft.done:
                    self._draft.done = self._draft.progressed = True
                return
            if (event := _load(data)) is None:
                # One event may span several lines.
                self._event = data
                return
        self._read(event)

    def _read_other(self, line: bytes) -> None:
        if line.startswith(BOM_UTF8 + b"data:"):
            self._read_data(line[8:])
        elif line.startswith(b"error:"):
            self._read({"error": _load(line[6:]) or line[6:].decode(errors="replace")})
        elif line == b"\r" and self._event:
            raise Garbled

    def _read(self, event: Any) -> None:
        try:
            if event.get("error") or event.get("object") == "error" or event.get("type") == "error":
                raise ProviderError.within_stream(event)
            self._read_event(event, self._draft)
        except (AttributeError, TypeError, LookupError):
            raise Garbled from None


def _load(data: bytes) -> Any:
    """Unlike orjson, this takes half of a surrogate pair, a raw control character and broken UTF-8."""
    try:
        return json.loads(data.decode(errors="replace"), strict=False)
    except (ValueError, RecursionError):
        return None
