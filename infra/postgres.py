"""The pool of Postgres connections, and the few ways in which we query it."""

import asyncio
import math
import select
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, LiteralString
from weakref import WeakValueDictionary

import orjson
from psycopg import AsyncConnection, AsyncCursor, OperationalError
from psycopg.rows import DictRow, dict_row
from psycopg.types.json import JsonbDumper, set_json_dumps, set_json_loads
from psycopg_pool import AsyncConnectionPool, PoolTimeout

from .errors import SetupError
from .giving_way import note_idle_transaction

Params = Sequence[Any] | Mapping[str, Any] | None
Connection = AsyncConnection[DictRow]

CONNECTION_OPTIONS: dict[str, Any] = {
    "autocommit": True,
    # A transaction pooler cannot keep prepared statements. The busy paths are SQL functions, which keep their plans.
    "prepare_threshold": None,
    "connect_timeout": 5,
    # Notice a server that vanished without closing its connections.
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "tcp_user_timeout": 20_000,
}

# The connections that are left to the user for whom this task works.
_SHARE: ContextVar[asyncio.Semaphore | None] = ContextVar("share", default=None)


class Queries:
    """Statements on one connection. A dict parameter is sent as jsonb; wrap a list in `Jsonb` for the same."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    async def execute(self, sql: LiteralString, params: Params = None) -> AsyncCursor[DictRow]:
        return await self.connection.execute(sql, params)

    async def rows(self, sql: LiteralString, params: Params = None) -> list[DictRow]:
        return await (await self.execute(sql, params)).fetchall()

    async def row(self, sql: LiteralString, params: Params = None) -> DictRow | None:
        return await (await self.execute(sql, params)).fetchone()

    async def value(self, sql: LiteralString, params: Params = None) -> Any:
        row = await self.row(sql, params)
        return next(iter(row.values())) if row else None


class _Transaction(Queries):
    async def execute(self, sql: LiteralString, params: Params = None) -> AsyncCursor[DictRow]:
        cursor = await super().execute(sql, params)
        note_idle_transaction(since=time.monotonic())
        return cursor


class Database(Queries):
    """The same statements, each on its own and on any connection of the pool."""

    def __init__(self, pool: AsyncConnectionPool[Connection], installation: str) -> None:
        self.pool = pool
        # Names this database's Redis keys and Chroma collections, so that installations can share those servers.
        self.installation = installation
        self._shares: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def work_for(self, user: str | None) -> None:
        """From here on, this task and those that it begins borrow from the user's share of the pool.

        Whatever waits for a user's lock holds a connection, so one slow write could otherwise take them all.
        """
        if (share := self._shares.get(user or "")) is None and user:
            share = self._shares[user] = asyncio.Semaphore(max(2, self.pool.max_size * 2 // 5))
        _SHARE.set(share)

    async def execute(self, sql: LiteralString, params: Params = None) -> AsyncCursor[DictRow]:
        async with self.lend() as connection:
            return await connection.execute(sql, params)

    async def ping(self) -> None:
        await self.execute("select")

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Queries]:
        """Keep it short, and never wait for a model inside: Postgres ends one that is idle for 5 s."""
        async with self.lend() as connection, connection.transaction():
            # Otherwise a frozen node would keep its locks, and nobody could take over its threads.
            await connection.execute("set local idle_in_transaction_session_timeout = '5s'")
            try:
                yield _Transaction(connection)
            finally:
                note_idle_transaction(since=math.inf)

    @asynccontextmanager
    async def lend(self) -> AsyncIterator[Connection]:
        task = asyncio.current_task()
        cancellations = task.cancelling() if task else 0
        if share := _SHARE.get():
            await share.acquire()
            # A query beside an open transaction must not wait for those who wait for that transaction.
            _SHARE.set(None)
        try:
            while _has_hung_up(connection := await self.pool.getconn()):
                await connection.close()
                await self.pool.putconn(connection)
            try:
                # On Python 3.11 the pool loses a cancellation, such as a user's stop, that comes with the connection.
                if task and task.cancelling() > cancellations:
                    raise asyncio.CancelledError
                yield connection
            finally:
                await self.pool.putconn(connection)
        finally:
            if share:
                share.release()
                _SHARE.set(share)


@asynccontextmanager
async def for_everybody(lock: asyncio.Lock | asyncio.Semaphore) -> AsyncIterator[None]:
    """Hold a lock that all users need. Its holder borrows from no share, or all would wait for one user's queries."""
    token = _SHARE.set(None)
    try:
        async with lock:
            yield
    finally:
        _SHARE.reset(token)


def is_outage(error: Exception) -> bool:
    """Whether Postgres is down or in trouble. A deadlock, a size limit or a lock that is taken is no outage."""
    return isinstance(error, OperationalError) and not (error.sqlstate or "").startswith(("40", "54", "55"))


def _has_hung_up(connection: Connection) -> bool:
    """An idle connection has something to read only if the server closed it. The pool's check costs a round trip."""
    socket = select.poll()
    socket.register(connection.fileno(), select.POLLIN)
    return bool(socket.poll(0))


async def _configure(connection: Connection) -> None:
    set_json_dumps(orjson.dumps, connection)
    set_json_loads(orjson.loads, connection)
    connection.adapters.register_dumper(dict, _DictDumper)


class _DictDumper(JsonbDumper):
    def dump(self, obj: Any) -> bytes:
        return orjson.dumps(obj)


@asynccontextmanager
async def open_database(url: str, pool_size: int = 10) -> AsyncIterator[Database]:
    """Connect to a database that `migrate` has brought up to date."""
    pool = AsyncConnectionPool[Connection](
        url,
        kwargs={**CONNECTION_OPTIONS, "row_factory": dict_row},
        configure=_configure,
        min_size=1,
        max_size=pool_size,
        timeout=5,
        # Give up early and let the next request try again: a long back-off would outlast the outage.
        reconnect_timeout=1,
        open=False,
    )
    async with pool:
        try:
            async with pool.connection() as connection:
                installation = await Queries(connection).value("select id from installation")
        except PoolTimeout:
            raise SetupError("Cannot connect to Postgres; check SCRUBJAY_POSTGRES_URL.") from None
        yield Database(pool, installation)
