"""Following a run or a thread: from this node's log, else from Redis, else from Postgres."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from psycopg import OperationalError

from ..infra.messages import Message
from ..infra.postgres import Database, Queries
from ..nodes.events import Event, Failed, RunStarted, text_events, tool_events
from .position import STORED, Batch, Position
from .signals import Signals
from .streams import Span, Streams

_DELETED = Failed(event="error", code="thread_deleted", message="The thread was deleted.", retryable=False)


def opening_events(run: str, thread_id: str, stored: list[Message]) -> list[Event]:
    """A run's events as far as the transcript tells them. Every epoch starts with these, and so stands alone."""
    events: list[Event] = [RunStarted(event="run", run_id=run, thread_id=thread_id)]
    for message in stored:
        events += text_events(message) + tool_events(message)
    return events


async def stored_messages(db: Queries, thread: int, run: str) -> list[Message]:
    rows = await db.rows("select message from transcript where thread = %s and run = %s order by seq", [thread, run])
    return [row["message"] for row in rows]


class Reader:
    def __init__(self, db: Database, streams: Streams, signals: Signals) -> None:
        self._db = db
        self._streams = streams
        self._signals = signals

    async def run_events(self, thread: int, position: Position) -> AsyncGenerator[Batch]:
        """To the run's one `done` or `error`, whichever nodes it passes through."""
        with self._signals.watching(thread) as watch:
            while not position.ended:
                log = self._streams.local.get(position.run)
                while log and log.epoch >= position.epoch:
                    start = position.count if log.epoch == position.epoch else 0
                    await log.wait_for_more_than(start)
                    if batch := position.advance(Span(log.epoch, start, log.events[start : log.released])):
                        yield batch
                    elif log.closed:
                        break
                if position.ended:
                    return
                if batch := await self._from_redis(position) or await self._from_postgres(thread, position):
                    yield batch
                else:
                    await watch.wait(1)

    async def thread_events(self, thread: int, position: Position | None) -> AsyncGenerator[Batch]:
        """Run after run, until the thread is deleted."""
        with self._signals.watching(thread) as watch:
            while True:
                if position:
                    async with aclosing(self.run_events(thread, position)) as batches:
                        async for batch in batches:
                            yield batch
                with suppress(OperationalError):
                    row = await self._db.row(
                        """select (select id from runs where thread = t.id
                                   and seq > coalesce((select seq from runs where id = %s), 0) order by seq limit 1)
                           from threads t where t.id = %s""",
                        [position and position.run, thread],
                    )
                    if row is None:
                        return
                    if row["id"]:
                        position = Position(row["id"])
                        continue
                await watch.wait(3)

    async def _from_redis(self, position: Position) -> Batch:
        span = await self._streams.read(position.run, position.epoch, position.count if position.epoch else 0)
        return position.advance(span) if span else []

    async def _from_postgres(self, thread: int, position: Position) -> Batch:
        try:
            run = await self._db.row(
                "select ending, epoch, name from runs r join threads t on t.id = r.thread where r.id = %s",
                [position.run],
            )
            if run is None:
                position.ended = True
                return [(f"{position.run}.end", _DELETED)]
            if run["ending"] is None:
                return []
            if position.epoch == run["epoch"]:
                # The last batch may be on its way to Redis, and would spare the reader a reset.
                await asyncio.sleep(0.15)
                if batch := await self._from_redis(position):
                    return batch
            events = opening_events(position.run, run["name"], await stored_messages(self._db, thread, position.run))
        except OperationalError:
            return []
        return position.advance(Span(STORED, 0, events + run["ending"]))
