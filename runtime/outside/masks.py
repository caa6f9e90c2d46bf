"""What an outside agent's prompt is to show in place of its own messages, whose text we cannot change."""

import asyncio
from collections.abc import Iterator
from datetime import datetime

from pydantic import BaseModel, Field

from ...infra.postgres import Queries
from ...memory.masking import FORGOTTEN, Masker
from ...memory.sentences import sentences
from ...memory.traces import Trace, wording_of
from .mirror import Conversation, Given, GivenCall, Mirror

_LEFT_OUT = "[left out, since it may hold something that the user has had forgotten]"
_FORGETTINGS = """
select (select max(at) from forgotten where user_id = %s) as last,
       (select overtaken from turns where id = %s) as in_turn
"""


class Mask(BaseModel):
    """What a prompt is to show in place of a message."""

    index: int = Field(description="Its place in `messages`.")
    content: str
    tool_calls: list[GivenCall] | None = None


async def masks_for(db: Queries, user: str, mirror: Mirror, given: Conversation, *, trusted: bool) -> list[Mask]:
    """Unless the caller is `trusted`, tool calls and results are neither stored for them nor read back to them."""
    opening = mirror.opening_of(given)
    rows = [opening if each is given.opening else mirror.find(each) for each in given.messages]
    rows = [row if trusted or not (row and (row["calls"] or row["role"] == "tool")) else None for row in rows]
    last_forgetting, in_turn = None, []
    if any(each.is_tool_step and not row for each, row in zip(given.messages, rows, strict=True)):
        [found] = await db.rows(_FORGETTINGS, [user, opening and opening["turn"]])
        last_forgetting, in_turn = found["last"], found["in_turn"] or []

    def masks() -> Iterator[Mask]:
        words, not_before = mirror.masked_words(), mirror.begun_at
        masker = Masker(Trace(*each) for change in in_turn if change["forgotten"] for each in change["traces"])
        for index, (message, row) in enumerate(zip(given.messages, rows, strict=True)):
            if row:
                not_before = row["at"]
                yield from [Mask(index=index, **row["shown"])] if row["shown"] else []
                continue
            if index >= len(given.earlier):
                shown = _without_traces(message, masker) if in_turn and message.is_tool_step else message
            elif message.is_tool_step and _is_before(not_before, last_forgetting):
                shown = _left_out(message)
            else:
                # It was never stored, like a summary or a private turn, but it may repeat what was.
                shown = message.model_copy(update={"content": _without_words(message.content, words)})
            if (shown.content, shown.tool_calls) != (message.content, message.tool_calls):
                yield Mask(index=index, content=shown.content, tool_calls=shown.tool_calls or None)

    return await asyncio.to_thread(list, masks())


def _is_before(one: datetime | None, other: datetime | None) -> bool:
    return one is not None and other is not None and one < other


def _left_out(step: Given) -> Given:
    """Nothing is kept of what was forgotten, so there is no telling whether a step that we never stored has it."""
    calls = [call.model_copy(update={"args": dict.fromkeys(call.args, FORGOTTEN)}) for call in step.tool_calls]
    return step.model_copy(update={"content": "" if calls else _LEFT_OUT, "tool_calls": calls})


def _without_traces(step: Given, masker: Masker) -> Given:
    calls = [call.model_copy(update={"args": masker.in_json(call.args)}) for call in step.tool_calls]
    return step.model_copy(update={"content": masker.values(step.content), "tool_calls": calls})


def _without_words(text: str, words: set[str]) -> str:
    parts = sentences(text) if words else []
    kept = [part if words.isdisjoint(wording_of(part)) else FORGOTTEN for part in parts]
    return text if kept == parts else " ".join(kept)
