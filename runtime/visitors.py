"""Anonymous visitors: making them, holding them to their limits, and erasing those who have not come back."""

import asyncio
import secrets
from contextlib import suppress
from datetime import timedelta
from typing import Any, LiteralString
from uuid import UUID, uuid4

from psycopg import OperationalError

from ..infra.postgres import Database, for_everybody
from ..infra.settings import Settings
from ..infra.visitors import VISITOR_PREFIX
from .admission import check_visitor
from .threads import Threads

STREAM_LEASE = timedelta(seconds=45)


def _network_share(settings: Settings, limit: str) -> float:
    """A whole office may chat from one address at the same moment, and a burst takes nothing from others for long."""
    return settings.visitor_network_share if limit.endswith("_per_day") else max(settings.visitor_network_share, 0.5)


async def store_limits(db: Database, settings: Settings) -> None:
    """For the SQL that enforces them. A node without visitors leaves theirs as another node has set them."""
    limits = {"each": dict(settings.each_visitor), "all": dict(settings.all_visitors), "days": settings.visitor_days}
    limits["network"] = {
        name: max(getattr(settings.each_visitor, name), int(most * _network_share(settings, name)))
        for name, most in settings.all_visitors
    }
    limits["network"]["file_bytes"] = max(
        settings.visitor_file_bytes, int(settings.all_visitors_file_bytes * settings.visitor_network_share)
    )
    await db.execute(
        "update installation set daily_token_budget = %s, visitor_limits = coalesce(%s, visitor_limits)",
        [settings.daily_token_budget, limits if settings.visitors else None],
    )


class Visitors:
    def __init__(self, db: Database, threads: Threads) -> None:
        self._db = db
        self._threads = threads
        # All visitors are counted in the same rows. A crowd waits for them here, and not with the pool's connections.
        self._counting = asyncio.Semaphore(2)

    async def create(self, network: str) -> str:
        """A new visitor's id. It ends with a part of `network`, a keyed hash, which `visitor_network` in SQL reads."""
        user = VISITOR_PREFIX + secrets.token_hex(12) + network[:8]
        await self._count("select new_visitor(%s, %s)", user, network)
        return user

    async def visit(self, user: str, stored_bytes: int) -> None:
        """Refuse a request of a visitor who is gone, or past a limit."""
        await self._count("select visit(%s, %s)", user, stored_bytes)

    async def count_upload(self, user: str, size: int) -> None:
        """Apart from other bodies, so that a day with many photos does not end the chat."""
        await self._count("select use_limit(%s, 'upload_bytes_per_day', %s)", user, size)

    async def hold_stream(self, user: str) -> UUID:
        stream = uuid4()
        await self._count("select hold_stream(%s, %s, %s)", user, stream, STREAM_LEASE)
        return stream

    async def renew_stream(self, stream: UUID) -> bool:
        """False once its visitor has been merged or erased or has expired, or if that cannot be told."""
        query = """update visitor_streams set held_until = now() + %s
                   where id = %s and visitor_exists(user_id) returning true"""
        with suppress(OperationalError):
            return bool(await self._db.value(query, [STREAM_LEASE, stream]))
        return False

    async def release_stream(self, stream: UUID) -> None:
        with suppress(OperationalError):  # its lease then runs out
            await self._db.execute("delete from visitor_streams where id = %s", [stream])

    async def expire(self) -> None:
        """An expired token is refused already, so nobody comes back between the query and their erasure."""
        for row in await self._db.rows("select user_id from visitors where active_at < visitors_expire_before()"):
            await self._threads.erase_user(row["user_id"])
        await self._db.execute("delete from visitor_streams where held_until < now() - interval '1 hour'")
        await self._db.execute("delete from visitor_counts where since < now() - interval '2 days'")
        await self._db.execute("delete from merges where at < now() - interval '2 days'")

    async def _count(self, query: LiteralString, *params: Any) -> None:
        async with for_everybody(self._counting):
            await check_visitor(self._db, query, *params)
