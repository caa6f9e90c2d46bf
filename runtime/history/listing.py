"""The staff's list of conversations: which ones pass the filters, and what a row shows."""

import asyncio
import time
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal, LiteralString

from psycopg.rows import DictRow

from ...infra.postgres import Database
from ...memory.secrets import redact
from ..admission import title_of
from ..handoffs import TAKEOVER_REASON
from ..runner import OURS
from .index import SECONDS_TO_WAIT, SPEECH, index_threads
from .secrecy import BRIEF, TELLING, TELLING_SIZE, without_secrets
from .sizes import in_steps

Status = Literal["idle", "running", "waiting", "human", "resolved", "handed_off", "answered", "missed"]
Position = tuple[datetime, int]


@dataclass(frozen=True)
class Filters:
    user_id: str | None = None
    agent: str | None = None
    status: Status | None = None
    rating: Literal["up", "down"] | None = None
    since: datetime | None = None
    until: datetime | None = None
    unanswered: bool | None = None
    inbound: bool | None = None
    imported: bool | None = None

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


# Whether something in the thread `t` is private or forgotten.
PARTIAL: LiteralString = """(
    exists (select from turns where thread = t.id and memory <> 'on' and status <> 'replaced')
    or exists (select from messages where thread = t.id and (hidden or masked is not null)))
"""
# Whether the interrupt `i` is a handoff with a reply. Nobody was waiting for an operator who stepped in unasked.
ANSWERED: LiteralString = f"""
    i.kind = 'handoff' and i.first_reply_at is not null and i.event ->> 'reason' is distinct from '{TAKEOVER_REASON}'
"""
_BUSY = "select thread from runs where status = 'running' union select thread from interrupts where closed_at is null"
# `thread_status` is too slow to ask of every thread, and all but a few are idle.
_STATUSES: dict[Status, LiteralString] = {
    "idle": f"(t.id in ({_BUSY})) is false",
    "running": f"t.id = any(array(select thread from ({_BUSY}) busy where thread_status(thread) = 'running'))",
    "waiting": f"t.id = any(array(select thread from ({_BUSY}) busy where thread_status(thread) = 'waiting'))",
    "human": f"t.id = any(array(select thread from ({_BUSY}) busy where thread_status(thread) = 'human'))",
    "resolved": "t.resolved",
    "handed_off": "t.handed_off",
    "answered": f"exists (select from interrupts i where i.thread = t.id and {ANSWERED})",
    "missed": "t.missed",
}
_CONDITIONS: dict[str, LiteralString] = {
    "user_id": "t.user_id = %(user_id)s",
    "agent": "t.agent = %(agent)s",
    "rating": "exists (select from ratings where thread = t.id and rating = %(rating)s) is true",
    # The second half follows from the first, and tells the index where to stop.
    "since": "t.began_at >= %(since)s and t.updated_at >= %(since)s",
    "until": "t.began_at < %(until)s",
    "unanswered": "exists (select from unanswered_questions where thread = t.id) = %(unanswered)s",
    "inbound": "t.inbound = %(inbound)s",
    "imported": "t.imported = %(imported)s",
    "among": "t.id = any(%(among)s::bigint[])",
    "words": """(select true from conversation_words
                 where thread = t.id and (words @> %(words)s::integer[]) is true limit 1)""",
    "at": "(t.updated_at, t.id) < (%(at)s, %(id)s)",
}
# The message `m` that gives the thread `t` its title: the user's first, or else any that staff may read.
_FIRST = f"""
    left join lateral (
        select seq, id, role, content, details from shown_messages where thread = t.id and seq = coalesce(
            (select seq from staff_messages m where thread = t.id and {SPEECH} and role = 'user' order by seq limit 1),
            (select seq from staff_messages m where thread = t.id and {SPEECH} order by seq limit 1))
        limit 1) m on true
"""
_ROWS = f"""
select t.id, t.user_id, t.name as thread_id, t.agent, t.began_at, t.updated_at, t.imported, t.resolved, t.handed_off,
       t.missed, t.inbound, thread_status(t.id) as status,
       array(select distinct rating from ratings where thread = t.id order by 1) as ratings,
       exists (select from unanswered_questions where thread = t.id) as unanswered,
       {PARTIAL} as partial, left(m.content, 600) as start,
       nullif({TELLING_SIZE}, 0) + octet_length(m.content) as size
from staff_conversations t {_FIRST} where t.id = any(%s)
"""
_WITH_SECRETS = f"""
select t.id, {BRIEF} as first, {TELLING} as telling from unnest(%s::bigint[]) t (id) {_FIRST} where m.seq is not null
"""


class Listing:
    def __init__(self, db: Database, ours: dict[str, Any]) -> None:
        self._db = db
        self._ours = ours

    async def passing(
        self,
        filters: Filters,
        limit: int,
        before: Position | None = None,
        *,
        among: list[int] | None = None,
        words: list[int] | None = None,
    ) -> list[DictRow]:
        """The `id` and `updated_at` of each, the most recently active first."""
        more = {"among": among, "words": words, "at": before and before[0], "id": before and before[1]}
        given = filters.given | {name: value for name, value in more.items() if value is not None}
        conditions: list[LiteralString] = [each for name, each in _CONDITIONS.items() if name in given]
        conditions.append(_STATUSES[filters.status] if filters.status else "true")
        return await self._planned(
            f"""select id, updated_at from staff_conversations t where {OURS} and {" and ".join(conditions)}
                order by updated_at desc, id desc limit %(limit)s""",
            self._ours | given | {"limit": limit},
        )

    async def rows(self, threads: list[int]) -> dict[int, DictRow]:
        """What the list shows of each. Its title is the start of the first message that staff may read."""
        behind = "select array(select id from threads where id = any(%s) and indexed_at is distinct from updated_at)"
        deadline = time.monotonic() + SECONDS_TO_WAIT
        # Only the index knows whether a later message shows that the first one holds a secret.
        unindexed = await index_threads(self._db, await self._db.value(behind, [threads]), deadline)
        rows = await self._planned(_ROWS, [threads])
        titles = await self._titles([row for row in rows if row["start"] and row["id"] not in unindexed])
        return {
            row["id"]: row | {"title": titles.get(row["id"], ""), "pending": row["id"] in unindexed} for row in rows
        }

    async def _titles(self, rows: list[DictRow]) -> dict[int, str]:
        """Whole messages are read only for a thread that holds a secret. Only such a one has a `size`."""
        plain = ((row["id"], title_of(redact(row["start"]))) for row in rows if not row["size"])
        titles = await asyncio.to_thread(dict[int, str], plain)
        for step in in_steps(row for row in rows if row["size"]):
            whole = await self._planned(_WITH_SECRETS, [step])
            await asyncio.to_thread(titles.update, ((row["id"], _title(row)) for row in whole))
        return titles

    async def _planned(self, query: LiteralString, params: Any) -> list[DictRow]:
        async with self._db.transaction() as tx:
            # The view's look-ups seem so dear that Postgres would spend longer compiling them than running them.
            await tx.execute("set local jit = off")
            return await tx.rows(query, params)


def _title(row: DictRow) -> str:
    return title_of(without_secrets([row["first"]], row["telling"])[0]["content"])
