"""Turns as the summariser is shown them: without secrets, changed facts, tools' texts and a reply's padding."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from psycopg.rows import DictRow

from ..infra.text import estimate_tokens, storable
from .batches import clip, cost, fitting
from .identifiers import in_result
from .quotes import find_quote, words
from .secrets import REMOVED, redact, redact_all
from .sentences import sentences

OUTDATED = "[outdated]"
# A quote that holds one of these is no longer the user's own words.
GAPS = (REMOVED, OUTDATED, "[forgotten]")

# A number, a name, a question, a promise, or something done.
_SPECIFIC = re.compile(
    r"\d|[?？]|[a-z,] [A-Z][A-Za-z]|[A-Za-z][\u4e00-\u9fff]|\b(?:I|[Ww]e)(?:['’]ll| will|['’]ve| have)\b"
    r"|已|我会|[《“「]|[一二两三四五六七八九十百千万][元天周月日点号年]"
)
# In tokens: all of a reply, and those of its sentences that say nothing specific.
_REPLY, _GENERAL = 500, 50


@dataclass
class Turn:
    first: DictRow
    sent: str
    user: str = ""
    replies: list[str] = field(default_factory=list)
    messages: list[DictRow] = field(default_factory=list)
    # The ids and amounts in `replies` that come from tools.
    from_tools: list[str] = field(default_factory=list)

    @property
    def private(self) -> bool:
        """Whether it may reach this thread's summary and nothing else."""
        return self.first["memory"] != "on"


def shown(turns: list[Turn]) -> list[dict[str, Any]]:
    """The day is given where it changes."""
    days = [None, *(turn.sent for turn in turns)]
    return [
        ({"sent": turn.sent} if turn.sent != before else {}) | {"user": turn.user, "replies": turn.replies}
        for turn, before in zip(turns, days, strict=False)
    ]


def as_line(text: str, tokens: int) -> str:
    return clip(redact(" ".join(storable(text).split())), tokens)


def start_of(text: str, tokens: int) -> str:
    line = as_line(text[:1000], tokens)
    return line + ("…" if len(line) < len(" ".join(text.split())) else "")


def says_something(text: str) -> bool:
    """More than a greeting, a "yes please" or the gaps of what was forgotten."""
    for gap in GAPS:
        text = text.replace(gap, "")
    return len(words(text[:1000])) > 2


def may_leave_thread(message: DictRow) -> bool:
    """Whether an episode, which other threads recall, may rest on it."""
    if message["memory"] != "on":
        return False
    return message["role"] == "user" or not (message["retired"] or message["outdated"] or message["after_private"])


def without_ended(message: DictRow, text: str) -> str:
    """A user's text with a gap for each value that has changed since, so that no model can tell it as true."""
    if message["outdated"] and not message["ended"]:
        return f"{OUTDATED} {text}"
    for ended in message["ended"] or ():
        if found := find_quote(ended["value"], text) or find_quote(ended["quote"], text):
            text = _with_gap(text, found)
    return text


def _with_gap(text: str, value: str) -> str:
    return re.sub(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])", OUTDATED, text, flags=re.IGNORECASE)


def as_turns(messages: list[DictRow], timezone: str | None, room: int, *, for_episode: bool = False) -> list[Turn]:
    turns: list[Turn] = []
    heard: set[str] = set()
    ended = [each["value"] for message in messages for each in message["ended"] or () if len(each["value"]) > 1]
    for message, text in zip(messages, redact_all([each["content"] for each in messages]), strict=True):
        if for_episode and not may_leave_thread(message):
            continue
        role = message["role"]
        from_user = role == "user" and not message["aside"]
        # Constraints name a turn by its first message, so that is the user's, even after calls carried over.
        if from_user or not turns or message["turn"] != turns[-1].first["turn"]:
            zone = ZoneInfo(message["timezone"] or timezone or "UTC")
            turns.append(Turn(message, f"{datetime.fromisoformat(message['at']).astimezone(zone):%Y-%m-%d %A}"))
        turn = turns[-1]
        turn.messages.append(message)
        if from_user:
            turn.user = ("[role-play] " if message["fiction"] else "") + without_ended(message, text)
        elif message["outdated"] or not text:
            continue
        elif role == "assistant":
            for value in ended:
                text = _with_gap(text, value)
            if text := _condensed(text, heard):
                turn.replies.append(clip(text, min(room // 8, _REPLY)))
        else:
            speaker = f"tool {message['name'] or ''} ({message['status']})" if role == "tool" else "news"
            values = [] if for_episode else in_result(text)
            turn.from_tools += [value.text for value in values]
            turn.replies.append(" ".join([f"[{speaker}]", *map(str, values)]))
    for turn in turns:
        # The last of a long turn is its outcome.
        turn.replies = fitting(turn.replies[::-1], cost, room // 4)[::-1]
    return turns


def _condensed(reply: str, heard: set[str]) -> str:
    """The sentences that say something specific, and the first of the others. Those in `heard` are not told again."""
    kept, general = [], 0
    for sentence in sentences(reply):
        size = estimate_tokens(sentence)
        if sentence in heard and size > 8:
            continue
        if not _SPECIFIC.search(sentence):
            if general and general + size > _GENERAL:
                continue
            general += size
        heard.add(sentence)
        kept.append(sentence)
    return " ".join(kept)
