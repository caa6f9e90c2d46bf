"""A prompt as one endpoint may see it: with its own call ids, and with signed reasoning only while that is valid.

Providers sign reasoning together with the prompt before it, and refuse it once that prompt has changed. So a reply
is stored with a *seal*, the digest of its prompt, and its signed parts go back only behind a prompt with that digest.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from ..infra.messages import Message, Picture, ToolCall
from ..infra.text import estimate_tokens, storable
from .protocol import Prompt

_ILLEGAL_IN_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_KIMI_ID = re.compile(r"functions\.[\w-]+:\d+")


@dataclass(slots=True)
class Call:
    id: str
    name: str
    # JSON with sorted keys, since Postgres does not keep their order and the prompt must not change on a resume.
    arguments: str


@dataclass(slots=True)
class Entry:
    """One message, or several neighbours of one role. No entry is empty."""

    role: Literal["user", "assistant", "tool"]
    text: str
    calls: list[Call] = field(default_factory=list)
    # On a user's message. Every wire puts them before its text, as providers advise.
    pictures: Sequence[Picture] = ()
    # On a tool's result.
    call_id: str = ""
    failed: bool = False
    # On a reply of this very endpoint: its plain reasoning, the wire's notes on it, and its signed parts.
    reasoning: str = ""
    notes: dict[str, Any] = field(default_factory=dict)
    signed: Any = None
    ends_prefix: bool = False


@dataclass
class History:
    system: str
    entries: list[Entry]
    tools: list[dict[str, Any]]
    schema: dict[str, Any] | None
    wire: str

    def estimated_tokens(self) -> int:
        texts = [entry.text + "".join(call.arguments for call in entry.calls) for entry in self.entries]
        pictures = sum(picture["tokens"] for entry in self.entries for picture in entry.pictures)
        return estimate_tokens("".join([self.system, encode(self.tools).decode(), *texts])) + pictures

    def seals(self) -> Iterator[str]:
        """The digest of the prompt before each entry, and last of the whole. An entry is read after its seal."""
        digest = hashlib.sha256(encode([self.wire, self.system, self.tools]))
        for entry in self.entries:
            yield digest.hexdigest()[:32]
            digest.update(encode([entry.role, entry.text, entry.calls, entry.call_id, entry.signed]))
            for picture in entry.pictures:
                digest.update(picture["id"].encode())
        yield digest.hexdigest()[:32]


def history_for(
    prompt: Prompt, *, origin: str, wire: str, signed: bool, kimi_ids: bool, short_ids: bool = False
) -> History:
    """`origin` names the endpoint and its model. Without `signed`, no signed reasoning goes back at all."""
    history = History(prompt.system, [], prompt.tools, prompt.schema, wire)
    entries, ids = history.entries, _CallIds(kimi_ids, short_ids)
    for index, message in enumerate(prompt.messages):
        entry = _entry(message, origin, ids)
        if entry is None:
            continue  # a reply that was stopped before its first word, which several providers refuse
        if entries and entry.role == entries[-1].role != "tool" and not entries[-1].calls:
            # Many chat templates insist that the user and the assistant take turns.
            entry.pictures = [*entries[-1].pictures, *entry.pictures]
            entry.text = f"{entries.pop().text}\n\n{entry.text}".rstrip("\n")
        if entries and index in prompt.cache_points:
            entries[-1].ends_prefix = True
        entries.append(entry)
    if entries and len(prompt.messages) in prompt.cache_points:
        entries[-1].ends_prefix = True
    if signed and any("seal" in entry.notes for entry in entries):
        for entry, seal in zip(entries, history.seals(), strict=False):
            if entry.notes.get("seal") == seal:
                entry.signed = orjson.loads(entry.notes["signed"])
    return history


def _entry(message: Message, origin: str, ids: "_CallIds") -> Entry | None:
    text = message["content"]
    if message["role"] == "tool":
        failed = message.get("status") == "error"
        call_id = ids.sent(message.get("call_id", ""))
        return Entry("tool", text if text.strip() else "(no output)", call_id=call_id, failed=failed)
    if message["role"] != "assistant":
        return Entry("user", text if text.strip() else "...", pictures=message.get("pictures", ()))
    entry = Entry("assistant", text if text.strip() else "")
    notes = message.get("provider") or {}
    own = notes.get("origin") == origin
    if own:
        entry.notes, entry.reasoning = notes, message.get("reasoning", "")
    for call in message.get("tool_calls") or ():
        # Providers check past calls too, so an invented name is made legal and malformed arguments go back as {}.
        name = legal_name(call["name"])
        entry.calls.append(Call(ids.choose(call, name, own), name, encode(call["args"], sort=True).decode()))
    return entry if entry.text or entry.calls else None


class _CallIds:
    """A provider gets its own ids back, unless they repeat.

    Another provider's ids are rewritten for Kimi, which stops calling tools if it sees another form, and for Mistral,
    which refuses all but nine letters and digits.
    """

    def __init__(self, kimi: bool, short: bool) -> None:
        self._kimi = kimi
        self._short = short
        self._sent: dict[str, str] = {}
        self._taken: set[str] = set()

    def choose(self, call: ToolCall, name: str, own: bool) -> str:
        given = call.get("provider", {}).get("id", "") if own else ""
        chosen = given if given and given not in self._taken else call["id"]
        if (self._kimi and not own) or (chosen != given and _KIMI_ID.fullmatch(given)):
            count = len(self._taken)
            while (chosen := f"functions.{name}:{count}") in self._taken:
                count += 1
        if self._short and not (len(chosen) == 9 and chosen.isalnum()):
            chosen = hashlib.sha256(call["id"].encode()).hexdigest()[:9]
        self._taken.add(chosen)
        self._sent[call["id"]] = chosen
        return chosen

    def sent(self, call_id: str) -> str:
        return self._sent.get(call_id, call_id)


def data_url(picture: Picture) -> str:
    return f"data:{picture['media_type']};base64,{picture['data']}"


def legal_name(name: str) -> str:
    return _ILLEGAL_IN_NAME.sub("_", name)[:64] or "unnamed"


def encode(value: Any, *, sort: bool = False) -> bytes:
    option = orjson.OPT_SORT_KEYS if sort else None
    try:
        return orjson.dumps(value, option=option)
    except TypeError:  # A lone surrogate: too rare to search every prompt for.
        return orjson.dumps(storable(value), option=option)
