"""The message webhook's queue: one line of deliveries for each thread, of which only the first can be taken."""

import asyncio
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from psycopg.errors import LockNotAvailable
from psycopg.rows import DictRow

from ..infra.messages import Message
from .runner import OURS, Runner

# The thread of the row `o`, even if it has been deleted.
_ITS_THREAD = """lateral (
    select user_id, name, project, agent from threads where id = o.thread
    union all select o.user_id, o.thread_name, o.project, o.agent where o.user_id is not null) t
"""
# Taking a row moves `due_at` on, so it comes round again by itself if its node dies.
_TAKE = f"""
with due as (
    select o.thread, o.seq, t.user_id, t.name from outbox o, {_ITS_THREAD}
    where due_at <= now() and (attempts > 0) = %(retries)s and {OURS}
    order by due_at limit %(limit)s for no key update of o skip locked)
update outbox o set attempts = attempts + 1, due_at = now() + make_interval(secs => %(lease)s)
from due where (o.thread, o.seq) = (due.thread, due.seq)
returning o.thread, o.seq, replace(o.id::text, '-', '') as id, type, subject, o.created_at, attempts, refusals,
          date_part('epoch', now() - o.created_at) as age, due.user_id, due.name as thread_id, o.agent
"""
_MESSAGE = """
select message || case when masked is null then '{}'
                       else jsonb_build_object('content', masked -> 'content', 'masked', true) end
from transcript where thread = %s and id = %s and not hidden
"""
# The event holds the calls' arguments as they were asked, and forgetting masks only the transcript's copy of them.
_APPROVAL = """
select event, closed_at is null as pending,
       exists (select from messages m where m.thread = i.thread and m.turn = i.turn and (
           hidden or case when i.details ? 'question' then masked is not null
                          else m.id = i.details #>> '{message,id}'
                               and masked -> 'tool_calls' <> m.details -> 'tool_calls' end)) as forgotten
from interrupts i where id = %s
"""
# Nobody waits for a turn that has been taken back, for news that they never asked for, or for an outcome that the
# server has told them.
_FAILURE = """
select ending -> -1 from runs r where id = %s
  and exists (select from transcript where turn = r.turn)
  and not exists (select from messages where turn = r.turn and role = 'system' and details ? 'notice')
  and not exists (select from messages where turn = r.turn and run = r.id and details ->> 'notice' = 'decided')
"""
# One node that was started without the setting must not lose the others' messages, hence the wait.
_UNSUBSCRIBE = f"""
with ended as (
    delete from outbox_projects p where seen_at < now() - interval '10 minutes'
      and (project = %s or not exists (select from threads where project = p.project))
    returning project),
emptied as (
    delete from outbox where (thread, seq) in (
        select thread, seq from ended, outbox o, {_ITS_THREAD} where coalesce(t.project = ended.project, true)))
select count(*) from ended
"""


@dataclass(frozen=True)
class Delivery:
    thread: int
    seq: int
    id: str
    type: Literal["message.created", "approval.requested", "approval.closed", "run.failed"]
    subject: str
    created_at: datetime
    # This one included.
    attempts: int
    refusals: int
    # In seconds.
    age: float
    user_id: str
    thread_id: str
    agent: str


class Outbox:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._db = runner.agents.db

    async def subscribe(self) -> None:
        """From now on this project's messages are queued, on every node. Call it again every minute."""
        await self._db.execute(
            "insert into outbox_projects values (%s) on conflict (project) do update set seen_at = now()",
            [self._runner.project],
        )
        await self._switch()

    async def unsubscribe(self) -> None:
        """Stop queueing and empty the queue, unless a node has subscribed lately."""
        if await self._db.value(_UNSUBSCRIBE, [self._runner.project]):
            await self._switch()

    async def _switch(self) -> None:
        while True:
            try:
                await self._db.execute("select switch_outbox()")
                return
            except LockNotAvailable:
                await asyncio.sleep(0.5)

    async def take(self, limit: int, lease: float, *, retries: bool) -> list[Delivery]:
        """Deliveries that are due, either new or tried before. No other node takes them for `lease` seconds."""
        given = self._runner.ours | {"limit": limit, "lease": lease, "retries": retries}
        return [Delivery(**row) for row in await self._db.rows(_TAKE, given)]

    async def finish(self, delivery: Delivery) -> None:
        await self._db.execute("select finish_outgoing(%s, %s)", [delivery.thread, delivery.seq])

    async def postpone(self, delivery: Delivery, seconds: float, *, refused: bool) -> None:
        await self._db.execute(
            """update outbox set due_at = now() + make_interval(secs => %s), refusals = refusals + %s
               where thread = %s and seq = %s and attempts = %s""",
            [seconds, int(refused), delivery.thread, delivery.seq, delivery.attempts],
        )

    async def message(self, delivery: Delivery) -> Message | None:
        """Without what has been forgotten. None if it has gone whole, or its turn was replaced."""
        return await self._db.value(_MESSAGE, [delivery.thread, delivery.subject])

    async def approval(self, delivery: Delivery) -> DictRow | None:
        return await self._db.row(_APPROVAL, [delivery.subject])

    async def closing(self, delivery: Delivery) -> dict[str, Any] | None:
        query = "select coalesce(closing, closing_of(subject)) from outbox where thread = %s and seq = %s"
        return await self._db.value(query, [delivery.thread, delivery.seq])

    async def failure(self, delivery: Delivery) -> Any:
        """The run's `error` event."""
        return await self._db.value(_FAILURE, [delivery.subject])
