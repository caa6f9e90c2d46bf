"""Everything that staff can look up. Each method notes its read in the audit trail before it answers."""

import asyncio
import hashlib
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from psycopg.rows import DictRow

from ...infra.errors import Refusal, not_found
from ..ratings import with_ratings
from ..runner import OURS, Runner
from . import reading
from .dialogue import as_dialogue
from .listing import Filters, Listing, Position
from .reads import What, note_read
from .search import Found, Match, Search
from .sizes import PAGE_BYTES, page_length

_MOST_MESSAGES_SAVED = 2000

_THREAD = f"select id from staff_conversations t where user_id = %(user)s and name = %(name)s and {OURS}"
_INBOX_ITEM = """
select id from interrupts
where thread = %s and approver = 'operator' and item_status(closed_at, missed_at, resolved_at) <> 'closed'
order by closed_at is null desc, kind = 'handoff' desc, seq limit 1
"""
# One who has talked only to other projects' agents is not this desk's customer.
_IS_CUSTOMER = f"""
select not exists (select from threads where user_id = u.id)
       or exists (select from threads t where user_id = u.id and {OURS})
from users u where id = %(user)s
"""


class History:
    def __init__(self, runner: Runner) -> None:
        self._agents = runner.agents
        self._db = runner.agents.db
        self._ours = runner.ours
        self._listing = Listing(self._db, runner.ours)
        self._search = Search(self._db, self._listing, runner.agents.memory.recall)

    async def conversations(
        self, operator: str, query: str, match: Match, filters: Filters, limit: int, after: Position | int | None
    ) -> Found:
        """With one row more than `limit`, if there are more."""
        if query:
            found = await self._search.find(query, match, filters, limit + 1, after)
        else:
            rows = [] if isinstance(after, int) else await self._listing.passing(filters, limit + 1, after)
            found = Found([{"id": row["id"], "position": (row["updated_at"], row["id"])} for row in rows])
        shown = await self._listing.rows([row["id"] for row in found.rows])
        found.rows = [shown[row["id"]] | row for row in found.rows if row["id"] in shown]
        found.pending |= any(row["pending"] for row in found.rows)
        # Anything may be typed as the name of an agent, and the trail keeps no free text.
        noted = replace(filters, user_id=None, agent=filters.agent if filters.agent in self._agents.by_name else None)
        listed = [row["id"] for row in found.rows[:limit]]
        what = "search" if query else "list"
        await note_read(self._db, operator, what, user=filters.user_id, filters=noted.given, listed=listed)
        return found

    async def conversation(self, operator: str, user: str, name: str) -> DictRow:
        thread = await self._open_thread(operator, "conversation", user, name)
        row = (await self._listing.rows([thread])).get(thread)
        if row is None:
            raise not_found("conversation")
        return row | {"inbox_item": await self._db.value(_INBOX_ITEM, [thread])}

    async def transcript(
        self, operator: str, user: str, name: str, limit: int, after: int | None, *, newest_first: bool
    ) -> tuple[list[Any], int]:
        """A page's messages, with one more if there are more, and the page's length."""
        thread = await self._open_thread(operator, "transcript", user, name)
        length = await page_length(self._db, "staff_messages", thread, limit, after, newest_first=newest_first)
        messages = await reading.transcript(self._db, thread, length + 1, after, newest_first=newest_first)
        messages = await with_ratings(self._db, thread, messages, for_staff=True)
        await reading.clean_fields(self._db, ((thread, message, "comment") for message in messages))
        return messages, length

    async def dialogue(self, operator: str, user: str, name: str) -> tuple[str, str]:
        """Its id, which names neither the user nor the thread, and its YAML."""
        thread = await self._open_thread(operator, "dialogue", user, name)
        length = await page_length(self._db, "staff_messages", thread, _MOST_MESSAGES_SAVED, None, newest_first=False)
        messages = await reading.transcript(self._db, thread, length + 1, None, newest_first=False)
        if len(messages) > length:
            limits = f"{_MOST_MESSAGES_SAVED:,} messages and {PAGE_BYTES // 10**6} MB"
            raise Refusal("invalid_request", f"A dialogue can have {limits} at most.")
        entries = await self._db.rows("select * from actions where thread = %s", [thread])
        decisions = {(entry["message_id"], entry["position"]): entry for entry in entries}
        tools = {name for agent in self._agents.by_name.values() for name in agent.toolbox.tools}
        id = "conversation-" + hashlib.sha256(f"{self._db.installation} {thread}".encode()).hexdigest()[:8]
        if (text := await asyncio.to_thread(as_dialogue, id, messages, decisions, tools)) is None:
            raise Refusal("invalid_request", "The user has said nothing in this conversation that could be played.")
        return id, text

    async def facts(
        self, operator: str, user: str, limit: int, before: tuple[datetime, UUID] | None, *, ended: bool
    ) -> list[Any]:
        await self._open_customer(operator, "memories", user)
        facts = await self._agents.memory.facts(user, limit, before, ended=ended)
        return await reading.shown_facts(self._db, self._ours, user, facts)

    async def actions(self, operator: str, user: str, limit: int, before: int | None) -> list[DictRow]:
        await self._open_customer(operator, "actions", user)
        return await reading.actions(self._db, self._ours, user, limit, before)

    async def _open_thread(self, operator: str, what: What, user: str, name: str) -> int:
        """One that has nothing but private turns is as unknown as one that does not exist."""
        if (thread := await self._db.value(_THREAD, self._ours | {"user": user, "name": name})) is None:
            raise not_found("conversation")
        await note_read(self._db, operator, what, thread=thread)
        return thread

    async def _open_customer(self, operator: str, what: What, user: str) -> None:
        if not await self._db.value(_IS_CUSTOMER, self._ours | {"user": user}):
            raise not_found("user")
        await note_read(self._db, operator, what, user=user)
