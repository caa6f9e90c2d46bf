"""Whole tool calls from the fragments of a stream."""

import json
import re
import secrets
import string
from dataclasses import dataclass
from typing import Any

import orjson

from ..infra.messages import ToolCall
from ..infra.text import storable
from .pieces import join_surrogates

# What every provider takes. A shorter id is a counter, like call_0, and would repeat later in the thread.
_USABLE_ID = re.compile(r"[A-Za-z0-9_-]{9,40}")


@dataclass
class _Draft:
    index: int | None
    id: str
    name: str = ""
    arguments: str = ""
    signature: Any = None
    written: bool = False

    def is_whole(self) -> bool:
        return self.arguments.rstrip().endswith("}") and _parse(self.arguments) is not None


class CallDrafts:
    """Providers reuse an index, omit it, and send empty, repeated or changing ids, so no one field marks a new call."""

    def __init__(self, tools: list[dict[str, Any]]) -> None:
        self._tools = tools
        self._drafts: list[_Draft] = []

    def __bool__(self) -> bool:
        return bool(self._drafts)

    def add(self, index: Any, call_id: Any, name: Any, arguments: Any, signature: Any = None) -> None:
        call_id, name, arguments = str(call_id or ""), name or "", _as_text(arguments)
        draft = self._continued(index, call_id, name, arguments)
        if draft is None:
            if not (name or call_id or arguments):
                return
            draft = _Draft(index, call_id)
            self._drafts.append(draft)
        draft.id = draft.id or call_id
        if name != draft.name:
            draft.name += name
        if draft.arguments == "{}" and arguments.strip():
            # Some open a call with a placeholder, and then stream the real arguments.
            draft.arguments = ""
        draft.arguments += arguments
        draft.signature = signature or draft.signature

    def add_written(self, name: str, arguments: Any) -> None:
        """A whole call that was read out of the reply's text."""
        self._drafts.append(_Draft(None, "", name, _as_text(arguments), written=True))

    def text(self) -> str:
        return "".join(draft.name + draft.arguments for draft in self._drafts)

    def signatures(self) -> list[Any]:
        """One for each call, or None in its place."""
        return [draft.signature for draft in self._distinct()]

    def _distinct(self) -> list[_Draft]:
        # Some send a finished call once more, id and all. It must not run twice.
        return list({(each.id or id(each), each.name, each.arguments): each for each in self._drafts}.values())

    def _continued(self, index: int | None, call_id: str, name: str, arguments: str) -> _Draft | None:
        candidates = [draft for draft in self._drafts if index is None or draft.index == index]
        if not candidates:
            # A nameless fragment under a new index starts nothing, unless it brings an id.
            return self._drafts[-1] if self._drafts and not (name or call_id) else None
        draft = next((each for each in reversed(candidates) if call_id and each.id == call_id), candidates[-1])
        if not (name and draft.name):
            return None if call_id and call_id != draft.id and draft.is_whole() and not arguments else draft
        same_id = bool(call_id) and call_id == draft.id
        if name != draft.name:
            # The rest of a name, if together they begin the name of a tool.
            offered = any(tool["function"]["name"].startswith(draft.name + name) for tool in self._tools)
            return draft if offered and not draft.arguments and (same_id or not call_id) else None
        if draft.is_whole():
            return draft if same_id and not arguments.strip() else None
        opens = arguments.lstrip()[:1] in ("", "{")
        return None if opens and call_id and draft.id and not same_id else draft

    def finish(self, taken: set[str]) -> list[ToolCall]:
        """The calls, with ids that differ from each other and from those `taken`."""
        calls = []
        for draft in self._distinct():
            call_id = draft.id
            if call_id in taken or not _USABLE_ID.fullmatch(call_id):
                # Nine letters and digits is the one form that Mistral accepts.
                call_id = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))
            taken.add(call_id)
            text = join_surrogates(draft.arguments)
            args = _parse(text) if text.strip() else {}
            call = ToolCall(id=call_id, name=storable(draft.name), args=args or {})
            if args is None:
                call["malformed"] = text
            if draft.id and draft.id != call_id:
                call["provider"] = {"id": storable(draft.id)}
            if draft.written:
                call["from_text"] = True
            calls.append(call)
        return calls


def _as_text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else "" if arguments is None else json.dumps(arguments)


def _parse(text: str) -> dict[str, Any] | None:
    try:
        args = storable(json.loads(text, strict=False))
        # NaN and integers past 64 bits would be changed on their way to the tool.
        return args if isinstance(args, dict) and orjson.loads(orjson.dumps(args)) == args else None
    except (ValueError, TypeError, RecursionError):
        return None
