"""Reading threads and their transcripts, and deleting them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any

from psycopg.rows import DictRow

from ..infra.errors import not_found
from ..memory.dependents import delete_thread
from . import approvals
from .admission import lock_thread
from .history.own import search_own
from .runner import Runner
from .signals import INBOX, LEASES

_THREADS = """
select id, name, title, agent, created_at, updated_at, plan, thread_status(id) as status,
       coalesce((select memory from transcript where thread = t.id and role = 'user' order by seq desc limit 1), 'on')
           as memory,
       array(select event from interrupts where thread = t.id and closed_at is null and kind = 'approval'
             order by approver = 'operator', seq) as approvals,
       (select jsonb_build_object('interrupt_id', id, 'status', item_status(closed_at, missed_at, resolved_at))
        from interrupts where thread = t.id and kind = 'handoff'
          and item_status(closed_at, missed_at, resolved_at) <> 'closed' order by seq desc limit 1) as handoff
from threads t
"""
_MESSAGES = """
select as_message(m) || case when t.status = 'replaced' then '{"replaced": true}' else '{}' end::jsonb as message
from messages m join turns t on t.id = m.turn where m.thread = %s and (%s or t.status <> 'replaced')
"""


class Threads:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._db = runner.agents.db

    async def find(self, user: str, name: str) -> int:
        thread = await self._db.value("select id from threads where user_id = %s and name = %s", [user, name])
        if thread is None:
            raise not_found("thread")
        return thread

    async def describe(self, thread: int) -> DictRow:
        if row := await self._db.row(_THREADS + "where id = %s", [thread]):
            return row
        raise not_found("thread")

    async def describe_all(self, threads: list[int]) -> dict[int, DictRow]:
        return {row["id"]: row for row in await self._db.rows(_THREADS + "where id = any(%s)", [threads])}

    async def page(self, user: str, limit: int, before: tuple[datetime, int] | None) -> list[DictRow]:
        """The most recently active first."""
        return await self._db.rows(
            _THREADS + "where user_id = %s and (updated_at, id) < (%s, %s) order by updated_at desc, id desc limit %s",
            [user, *(before or ("infinity", 0)), limit],
        )

    async def search(
        self, user: str, query: str, limit: int, before: tuple[datetime, int] | None
    ) -> tuple[list[DictRow], bool]:
        """The same for those that match, each with a `snippet`, and whether some are not indexed yet."""
        found, pending = await search_own(self._db, user, query, limit, before)
        described = await self.describe_all([each["id"] for each in found])
        return [described[each["id"]] | each for each in found if each["id"] in described], pending

    async def transcript(
        self, thread: int, limit: int, after: int | None = None, *, newest_first: bool = False, replaced: bool = False
    ) -> list[Any]:
        order = "and seq < %s order by seq desc limit %s" if newest_first else "and seq > %s order by seq limit %s"
        rows = await self._db.rows(
            _MESSAGES + order, [thread, replaced, after or (2**63 - 1 if newest_first else 0), limit]
        )
        return [row["message"] for row in rows]

    async def run_or_latest(self, thread: int, run: str | None) -> str | None:
        """A live run counts as the latest, even if an operator's message was stored after it began."""
        return await self._db.value(
            """select coalesce((select id from runs where thread = %(thread)s and id = %(run)s),
                               (select id from runs where thread = %(thread)s and status = 'running'),
                               (select id from runs where thread = %(thread)s order by seq desc limit 1))""",
            {"thread": thread, "run": run},
        )

    async def delete(self, user: str, thread: int) -> None:
        async with self._ending_runs(user, thread), self._db.transaction() as tx:
            if locked := await lock_thread(tx, thread):
                await approvals.withdraw_all(self._runner.agents, tx, locked)
                await delete_thread(tx, locked.user, thread)

    async def erase_user(self, user: str) -> None:
        async with self._ending_runs(user, None):
            await self._runner.agents.memory.erase(user)

    @asynccontextmanager
    async def _ending_runs(self, user: str, thread: int | None) -> AsyncIterator[None]:
        """Within Postgres a deletion cascades. This ends the threads' live runs, and removes their Redis streams."""
        recent = await self._db.rows(
            """select r.id, r.thread from threads t join runs r on r.thread = t.id
               where t.user_id = %s and t.id = coalesce(%s, t.id)
               and (r.status = 'running' or r.lease_at > now() - interval '1 hour')""",
            [user, thread],
        )
        yield
        await self._runner.streams.delete(run["id"] for run in recent)
        self._runner.signals.send(LEASES, INBOX, *{run["thread"] for run in recent})
