"""A visitor has signed in: their threads and memory become the account's, whole or not at all."""

import asyncio
import secrets
from dataclasses import asdict, dataclass
from typing import Any

from ..infra.errors import Refusal
from ..infra.postgres import Queries
from ..memory.facts import writing_facts
from ..memory.merging import merge_memory
from . import approvals
from .admission import thread_busy
from .lease import ThreadKey
from .runner import Runner
from .signals import INBOX

# Every table that names a user is in one of these three, which a test checks against the catalog. What hangs on a
# thread follows it.
MOVED_AS_THEY_ARE = (
    "actions",
    "erased_actions",
    "exchanges",
    "files",
    "notifications",
    "outbox",
    "staff_reads",
    "threads",
)
MOVED_WITH_CHANGES = ("facts", "forgotten", "memories", "tallies")
DROPPED = (
    *("allowances", "awaited_replies", "merges", "removed_memories", "standing_rules", "thread_labels"),
    *("visitor_streams", "visitors"),
)

_LIVE_RUNS = """
select r.id, thread from runs r join threads t on t.id = r.thread where user_id = %s and status = 'running'
"""
# The reason is in merging.sql.
_TO_WITHHOLD = """
select unextracted_memories(%s) where exists (select from forgotten where user_id = %s and digest is not null)
"""
_SECONDS_TO_FINISH = 3


@dataclass
class Merged:
    threads: int
    # Facts that the account did not have.
    memories: int
    # The new ids of threads whose ids the account was using.
    renamed: dict[str, str]


class _StillRunning(Exception):
    pass


class Merging:
    def __init__(self, runner: Runner, visitor: str, user: str, claims: dict[str, Any]) -> None:
        self._runner = runner
        self._db = runner.agents.db
        self._visitor = visitor
        self._user = user
        self._claims = claims
        self._threads: list[ThreadKey] = []

    async def run(self) -> Merged:
        """A repeat by the same account gets the first answer."""
        for _ in range(3):
            await asyncio.gather(*(self._end_run(**run) for run in await self._db.rows(_LIVE_RUNS, [self._visitor])))
            try:
                merged = await self._merge()
            except _StillRunning:
                continue
            await self._tell_nodes(merged)
            return merged
        raise thread_busy()

    async def _end_run(self, id: str, thread: int) -> None:
        """A run acts as the visitor to its end, so none may cross the merge."""
        await self._runner.wait_for_end(thread, id, _SECONDS_TO_FINISH)
        await self._runner.stop_and_wait(thread)

    async def _merge(self) -> Merged:
        visitor, user = self._visitor, self._user
        async with writing_facts(self._db, user, create_user=True) as writer:
            tx = writer.tx
            # The account first and then the visitor, so two accounts that race for one visitor cannot deadlock.
            await tx.execute("select from users where id = %s for update", [visitor])
            if not await tx.value("select visitor_exists(%s)", [visitor]):
                return await self._earlier_answer(tx)
            if await tx.rows(_LIVE_RUNS, [visitor]):
                raise _StillRunning
            rows = await tx.rows("select id, name from threads where user_id = %s order by id", [visitor])
            self._threads = [ThreadKey(row["id"], visitor, row["name"]) for row in rows]
            await self._close_approvals(tx)
            renamed = await self._rename_clashes(tx)
            withheld = await tx.value(_TO_WITHHOLD, [visitor, user])
            merged = Merged(len(rows), await merge_memory(writer, visitor, lambda: self._move_rows(tx)), renamed)
            await tx.execute("update memories set version = -1 where id = any(%s)", [withheld or []])
            await tx.execute("delete from users where id = %s", [visitor])
            await tx.execute("insert into merges values (user_hash(%s), %s, %s)", [visitor, user, asdict(merged)])
            return merged

    async def _earlier_answer(self, tx: Queries) -> Merged:
        query = "select answer from merges where visitor = user_hash(%s) and user_id = %s"
        if answer := await tx.value(query, [self._visitor, self._user]):
            return Merged(**answer)
        raise Refusal("visitor_gone", "This visitor has been merged or erased, or has expired.")

    async def _close_approvals(self, tx: Queries) -> None:
        """What was asked for or allowed as a visitor must not run as the account. A handoff goes on."""
        for thread in self._threads:
            await approvals.withdraw_all(self._runner.agents, tx, thread)
        await tx.execute(
            """update actions set status = 'rejected', result = 'Not executed: the visitor signed in before it began.'
               where user_id = %s and job = 'queued' and status is null""",
            [self._visitor],
        )
        await tx.execute("update actions set lesson = null where user_id = %s", [self._visitor])

    async def _rename_clashes(self, tx: Queries) -> dict[str, str]:
        names = [thread.name for thread in self._threads]
        taken = await tx.rows("select name from threads where user_id = %s and name = any(%s)", [self._user, names])
        renamed = {row["name"]: f"{row['name'][:180]}-{secrets.token_hex(6)}" for row in taken}
        await tx.execute(
            "update threads set name = %(new)s ->> name where user_id = %(visitor)s and %(new)s ? name",
            {"new": renamed, "visitor": self._visitor},
        )
        return renamed

    async def _move_rows(self, tx: Queries) -> None:
        both = {"visitor": self._visitor, "user": self._user, "claims": self._claims}
        await tx.execute(
            """update threads t set claims = %(claims)s, visitor_through = (
                   select max(seq) from messages where thread = t.id) where user_id = %(visitor)s""",
            both,
        )
        # The inbox's watchers are told of an item when its row is written, and these have a new user.
        await tx.execute(
            """update interrupts set kind = kind
               where approver = 'operator' and thread in (select id from threads where user_id = %(visitor)s)""",
            both,
        )
        # Signing in must not reset a policy's totals.
        await tx.execute(
            "update tallies set user_hash = user_hash(%(user)s) where user_hash = user_hash(%(visitor)s)", both
        )
        await tx.execute(
            """update notifications set key_hash = null where user_id = %(visitor)s
               and key_hash in (select key_hash from notifications where user_id = %(user)s)""",
            both,
        )
        await tx.execute(
            """update users set timezone = (select timezone from users where id = %(visitor)s)
               where id = %(user)s and timezone is null""",
            both,
        )
        for table in MOVED_AS_THEY_ARE:
            await tx.execute(f"update {table} set user_id = %(user)s where user_id = %(visitor)s", both)

    async def _tell_nodes(self, merged: Merged) -> None:
        self._runner.agents.memory.recall.cache.drop(self._visitor)
        # The events that Redis keeps name a thread by its old id. Readers then get them from Postgres.
        renamed = [thread.id for thread in self._threads if thread.name in merged.renamed]
        runs = await self._db.rows("select id from runs where thread = any(%s)", [renamed])
        await self._runner.streams.delete(run["id"] for run in runs)
        self._runner.signals.send(INBOX, *(thread.id for thread in self._threads))
