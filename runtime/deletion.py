"""Removing what runs leave outside Postgres. Inside it, deleting a thread or a user cascades."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from .runner import Runner
from .signals import INBOX, LEASES


@asynccontextmanager
async def deleting_threads(runner: Runner, user: str, thread: int | None = None) -> AsyncIterator[None]:
    """Wrap the deletion of one thread, or of all a user's: their live runs end, and their Redis streams go."""
    recent = await runner.agent.db.rows(
        """select r.id, r.thread from threads t join runs r on r.thread = t.id
           where t.user_id = %s and t.id = coalesce(%s, t.id)
           and (r.status = 'running' or r.lease_at > now() - interval '1 hour')""",
        [user, thread],
    )
    yield
    await runner.streams.delete(run["id"] for run in recent)
    runner.signals.send(LEASES, INBOX, *{run["thread"] for run in recent})
