"""A reply while it arrives. Every wire writes into one of these."""

from collections.abc import Callable
from typing import Any

from .calls import CallDrafts
from .errors import Garbled
from .history import History
from .pieces import Pieces, ThinkTags
from .protocol import Listener
from .text_calls import TextCalls


class Draft:
    """A wire adds what it has read, and calls `flush`. The listener is called once for each flush."""

    def __init__(self, history: History, listener: Listener | None, on_progress: Callable[["Draft"], None]) -> None:
        self.calls = CallDrafts(history.tools)
        self.finish_reason: str | None = None
        # Whether the provider has said that nothing more will come, not even usage.
        self.done = False
        # As reported, under the names of `Usage`.
        self.usage: dict[str, Any] = {}
        # What the wire wants to see again with this message: always, and only while the prompt before it is the same.
        self.notes: dict[str, Any] = {}
        self.signed: Any = None
        # The wire's own working space: the reply's blocks in their order, and anything else.
        self.blocks: list[dict[str, Any]] = []
        self.scratch: dict[str, Any] = {}
        # Keep-alive comments and empty chunks do not set it.
        self.progressed = False
        self.has_text = False

        self._listener = listener
        self._on_progress = on_progress
        self._text, self._reasoning, self._tags = Pieces(), Pieces(), ThinkTags()
        self._text_calls = TextCalls(history, self.calls) if history.tools else None

    @property
    def content(self) -> str:
        return "".join(self._text.released)

    @property
    def reasoning(self) -> str:
        return "".join(self._reasoning.released)

    @property
    def spoke(self) -> bool:
        return bool(self._text.released or self._reasoning.released)

    @property
    def finished(self) -> bool:
        return self.done or self.finish_reason is not None

    def add_text(self, text: Any) -> None:
        self._add(self._text, text)
        self.has_text = self.has_text or bool(text)

    def add_reasoning(self, text: Any) -> None:
        self._add(self._reasoning, text)

    def add_call(self, index: Any, call_id: Any, name: Any, arguments: Any, signature: Any = None) -> None:
        """A fragment of a tool call. Any part may be missing."""
        self.calls.add(index, call_id, name, arguments, signature)
        self.progressed = True

    def finish(self, reason: Any) -> None:
        self.finish_reason = str(reason).lower()
        self.progressed = True

    def flush(self, final: bool = False) -> None:
        thoughts = self._reasoning.release(final) if self._reasoning.arrived else ""
        text = self._text.release(final) if self._text.arrived else ""
        if not self._tags.passed:
            tagged, text = self._tags.split(text, final)
            thoughts += tagged
        if self._text_calls:
            text = self._text_calls.sift(text, final, self._text.released)
        if thoughts:
            self._reasoning.released.append(thoughts)
            if self._listener is not None:
                self._listener.reasoning(thoughts)
        if text:
            self._text.released.append(text)
            if self._listener is not None:
                self._listener.text(text)
        if self.progressed and not final:
            self.progressed = False
            self._on_progress(self)

    def _add(self, channel: Pieces, text: Any) -> None:
        if type(text) is not str:
            raise Garbled
        if text:
            channel.arrived.append(text)
            self.progressed = True
