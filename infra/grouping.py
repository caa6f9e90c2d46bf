"""Calling an SQL function once for all who need it at the same moment."""

import asyncio
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any, LiteralString

from psycopg.types.json import Jsonb

from .postgres import Database, Queries, is_outage

_LARGEST_GROUP = 8


@dataclass
class _Group:
    calls: list[tuple[Any, ...]] = field(default_factory=list)
    results: asyncio.Task[list[Any] | None] | None = None


class GroupedFunction:
    """Calls from one round of the event loop share a round trip and a commit, which cost about as much as their work.
    Their callers then go on in step, and find each step's code in the processor's caches.

    If one of them fails, or would have to wait for a lock, the whole group is rolled back and each call is made alone.
    So nobody gets another's error or waits behind them, and in a deadlock it is the group that gives way.
    """

    def __init__(self, db: Database, expression: LiteralString) -> None:
        """`expression` takes its arguments from the JSON array `call`, as in `f(call -> 0)`, and gives JSON."""
        self._db = db
        self._alone: LiteralString = f"select {expression} from (select %s as call) given"
        self._together: LiteralString = f"""select jsonb_agg({expression}) from jsonb_array_elements(%s) call
                                            where (select set_config('lock_timeout', '25ms', true)) is not null"""
        self._open: _Group | None = None

    async def __call__(self, *arguments: Any) -> Any:
        if self._open is None or len(self._open.calls) == _LARGEST_GROUP:
            self._open = _Group()
        group, place = self._open, len(self._open.calls)
        group.calls.append(arguments)
        try:
            await asyncio.sleep(0)
        finally:
            if self._open is group:
                self._open = None
        if len(group.calls) > 1:
            # In a context of its own, or it would wait for the first caller's share of the pool.
            group.results = group.results or asyncio.create_task(self._call_together(group.calls), context=Context())
            if results := await asyncio.shield(group.results):
                return results[place]
        return await self.within(self._db, *arguments)

    async def within(self, tx: Queries, *arguments: Any) -> Any:
        """One call by itself, in the caller's transaction."""
        return await tx.value(self._alone, [Jsonb(arguments)])

    async def _call_together(self, calls: list[tuple[Any, ...]]) -> list[Any] | None:
        try:
            return await self._db.value(self._together, [Jsonb(calls)])
        except Exception as error:
            if is_outage(error):
                raise  # The calls may have been committed, so they must not be repeated blindly.
            return None
