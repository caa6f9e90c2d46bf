"""Matching an outside agent's messages with those that its thread already has."""

import hashlib
import json
from functools import cached_property
from typing import Annotated, Any, Literal

from psycopg.rows import DictRow
from pydantic import ConfigDict, Field, field_validator

from ...infra.postgres import Queries
from ...infra.validation import FailsFast
from ...memory.traces import wording_of

Id = Annotated[str, Field(max_length=200)]

# Only what was masked or rewritten needs its text here.
_STORED = """
select id, seq, turn, role, at, details -> 'given' as given, details ? 'tool_calls' as calls,
       case when masked is not null then masked
            when details -> 'given' ? 'rewritten' then jsonb_build_object('content', content) end as shown,
       case when masked is not null then content end as unmasked
from transcript where thread = %s order by seq
"""


class GivenCall(FailsFast):
    id: Id
    name: Id
    args: dict[str, Any] = Field(default_factory=dict)

    @field_validator("args")
    @classmethod
    def _with_long_numbers_as_text(cls, args: dict[str, Any]) -> dict[str, Any]:
        """Our JSON for Postgres takes 64 bits, and a model may write a longer tracking number."""
        return json.loads(json.dumps(args), parse_int=lambda digits: int(digits) if len(digits) < 19 else digits)


class Given(FailsFast):
    """A message of the agent's conversation."""

    model_config = ConfigDict(extra="forbid", title="AgentMessage")

    role: Literal["user", "assistant", "tool"]
    content: str = ""
    id: Id | None = Field(default=None, description="The agent's own. Without it, the text identifies the message.")
    trimmed: bool = Field(default=False, description="The agent has only the `id` left of this message of the user's.")
    tool_calls: list[GivenCall] = Field(default=[], max_length=1000, description="On an assistant's message.")
    call_id: Id = Field(default="", description="On a tool's result, as are `name` and `status`.")
    name: Id = ""
    status: Literal["ok", "error"] = "ok"

    def model_post_init(self, context: Any, /) -> None:
        """The digest is made with the checks, which a long conversation gets in a thread."""
        _ = self.digest

    @cached_property
    def digest(self) -> str:
        told_by = [self.call_id] if self.role == "tool" else [self.content, *(call.id for call in self.tool_calls)]
        return hashlib.blake2b("\0".join([self.role, *told_by]).encode(), digest_size=8).hexdigest()

    @property
    def is_reply(self) -> bool:
        return self.role == "assistant" and not self.tool_calls

    @property
    def is_tool_step(self) -> bool:
        return self.role == "tool" or bool(self.tool_calls)


class Conversation:
    """The agent's messages, around the user's last one."""

    def __init__(self, messages: list[Given]) -> None:
        place = max(place for place, each in enumerate(messages) if each.role == "user")
        self.messages = messages
        self.earlier, self.opening, self.steps = messages[:place], messages[place], messages[place + 1 :]


class Mirror:
    """A thread's messages. Those from outside have `given`: the id and the digest that they came with."""

    def __init__(self, rows: list[DictRow]) -> None:
        self.begun_at = rows[0]["at"] if rows else None
        self._openings = [row for row in rows if row["role"] == "user"]
        self._rows = [row for row in rows if row["given"]]
        self._by_id = {row["given"]["id"]: row for row in self._rows if row["given"]["id"]}
        self._by_digest = {row["given"]["digest"]: row for row in self._rows}

    @classmethod
    async def load(cls, q: Queries, thread: int) -> "Mirror":
        return cls(await q.rows(_STORED, [thread]))

    def find(self, message: Given) -> DictRow | None:
        # An application that keeps no checkpoints sends its history under new ids each time.
        return self._by_id.get(message.id) or self._by_digest.get(message.digest)

    def opening_of(self, given: Conversation) -> DictRow | None:
        """The stored message of this turn. Under another id it is a retry, unless it has been answered otherwise."""
        if (row := self._by_id.get(given.opening.id)) and row["role"] == "user":
            return row
        for last in self._openings[-1:]:
            same = last["given"] and last["given"]["digest"] == given.opening.digest
            if same and not self.answered_otherwise(last, given):
                return last
        return None

    def answered_otherwise(self, opening: DictRow, given: Conversation) -> bool:
        """Whether the turn has a reply, and the agent's conversation has none of its replies."""
        replies = [row for row in self._steps(opening) if row["role"] == "assistant" and not row["calls"]]
        return bool(replies) and len(_without(given.steps, replies)) == len(given.steps)

    def new_steps(self, opening: DictRow, given: Conversation) -> list[Given]:
        return _without(given.steps, self._steps(opening))

    def _steps(self, opening: DictRow) -> list[DictRow]:
        return [row for row in self._rows if row["turn"] == opening["turn"] and row is not opening]

    def abandoned(self, given: Conversation) -> DictRow | None:
        """If a new message follows an older one, as after an edit: the first of the user's messages that it skips."""
        previous = self._by_id.get(given.earlier[-1].id) if given.earlier else None
        skipped = [row for row in self._openings if previous and row["turn"] > previous["turn"]]
        return skipped[0] if skipped and all(row["given"] for row in skipped) else None

    def has_private_past(self, given: Conversation) -> bool:
        """Words of the user's that never came here may have been private, or may have been erased since."""
        unseen = any(each.role == "user" and not self.find(each) for each in given.earlier)
        return unseen or any("private" in row["given"] for row in self._rows)

    def window_start(self, opening: DictRow, given: Conversation) -> DictRow:
        """The first stored message that the agent's prompt has."""
        return min([opening, *filter(None, map(self.find, given.earlier))], key=lambda row: row["seq"])

    def masked_words(self) -> set[str]:
        """An agent that ignores the masks still reads these, so a reply that has one is not remembered."""
        masked = (row for row in self._rows if row["unmasked"])
        return {word for row in masked for word in wording_of(row["unmasked"]) - wording_of(row["shown"]["content"])}


def _without(messages: list[Given], stored: list[DictRow]) -> list[Given]:
    ids, digests = {row["given"]["id"] for row in stored} - {None}, {row["given"]["digest"] for row in stored}
    return [each for each in messages if each.id not in ids and each.digest not in digests]
