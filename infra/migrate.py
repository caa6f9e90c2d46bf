"""Bringing a database up to date: the job queue's tables, the checkpointer's, then ours.

Migrations hold tables, and are never edited. Functions, views and triggers live in .sql files beside the code that owns
them, and are all created anew whenever one of those files has changed.
"""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import LiteralString, cast

import psycopg
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from procrastinate.schema import SchemaManager
from psycopg.rows import DictRow, dict_row

from .errors import SetupError
from .inspection import MIGRATIONS, connecting, direct_url, refuse_newer
from .postgres import CONNECTION_OPTIONS, Database, Queries, open_database
from .settings import Settings

_LOCK = 0x5C2B_1A1
# From the lowest layer up.
_OWNERS = ("infra", "memory", "knowledge", "tools", "graph", "runtime")
_ROUTINE = re.compile(r"^create (function|view) (\w+)", re.MULTILINE)


@asynccontextmanager
async def open_migrated(settings: Settings) -> AsyncIterator[Database]:
    assert settings.postgres_url
    await migrate(direct_url(settings))
    async with open_database(settings.postgres_url.get_secret_value(), settings.postgres_pool_size) as db:
        yield db


async def migrate(url: str) -> None:
    """Safe to call from many nodes at once: one migrates while the others wait."""
    with connecting():
        connection = await psycopg.AsyncConnection[DictRow].connect(url, row_factory=dict_row, **CONNECTION_OPTIONS)
    async with connection:
        db = Queries(connection)
        # Polled, because a session that blocks on the lock would deadlock with the saver's concurrent index builds.
        while not await db.value("select pg_try_advisory_lock(%s)", [_LOCK]):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        await db.execute("create table if not exists migrations (name text primary key, at timestamptz default now())")
        applied = {row["name"]: row.get("checksum") for row in await db.rows("select * from migrations")}
        await asyncio.to_thread(refuse_newer, applied, "This database")
        ours = await asyncio.to_thread(_scripts, "scrubjay", MIGRATIONS)
        _refuse_edited(ours, applied)
        await _migrate_job_queue(db, set(applied))
        await AsyncPostgresSaver(connection).setup()
        routines = await asyncio.to_thread(_routines)
        # All or nothing, so that an upgrade which is cut off leaves what the older release can still open.
        async with connection.transaction():
            await _migrate_ours(db, ours, applied, routines)


def _scripts(owner: str, folder: Path) -> dict[str, str]:
    return {f"{owner}/{path.name}": path.read_text("utf-8") for path in sorted(folder.glob("*.sql"))}


def _routines() -> str:
    """Every function, view and trigger. Within a folder, no file's view may need another file's."""
    package = Path(__file__).parents[1]
    return "\n".join(script for owner in _OWNERS for script in _scripts(owner, package / owner).values())


def _checksum(script: str) -> str:
    return hashlib.sha256(script.encode()).hexdigest()


def _refuse_edited(scripts: dict[str, str], applied: dict[str, str | None]) -> None:
    for name, script in scripts.items():
        if applied.get(name) not in (None, _checksum(script)):
            raise SetupError(
                f"The migration {name} was edited after it had been applied to this database. Nothing was changed. "
                "Restore the file, and put the change into a new migration."
            )


async def _migrate_ours(db: Queries, scripts: dict[str, str], applied: dict[str, str | None], routines: str) -> None:
    pending = [name for name in scripts if not applied.get(name)]
    existing = await db.rows("select * from routines") if await db.value("select to_regclass('routines')") else []
    if not pending and {row["checksum"] for row in existing} == {_checksum(routines)}:
        return
    # Dropped first, so that a migration can change any column that they use.
    for row in existing:
        await db.execute(cast(LiteralString, f"drop {row['kind']} if exists {row['name']} cascade"))
    if pending:
        await db.execute("alter table migrations add column if not exists checksum text")
    for name in pending:
        if name not in applied:
            await db.execute(cast(LiteralString, scripts[name]))
        await db.execute(
            """insert into migrations (name, checksum) values (%s, %s)
               on conflict (name) do update set checksum = excluded.checksum""",
            [name, _checksum(scripts[name])],
        )
    await db.execute("set local check_function_bodies = off; delete from routines")
    await db.execute(cast(LiteralString, routines))
    kinds, names = zip(*_ROUTINE.findall(routines), strict=True)
    await db.execute(
        "insert into routines select *, %s from unnest(%s::text[], %s::text[])",
        [_checksum(routines), list(kinds), list(names)],
    )


async def _migrate_job_queue(db: Queries, applied: set[str]) -> None:
    """Procrastinate ships its schema and its migrations, but leaves it to us to track them."""
    steps = await asyncio.to_thread(lambda: _scripts("procrastinate", Path(SchemaManager.get_migrations_path())))
    if applied.isdisjoint(steps):
        await _apply(db, await asyncio.to_thread(SchemaManager.get_schema), list(steps))
        return
    for name, script in steps.items():
        if name not in applied:
            await _apply(db, script, [name])


async def _apply(db: Queries, script: str, names: list[str]) -> None:
    async with db.connection.transaction():
        await db.execute(cast(LiteralString, script))
        await db.execute("insert into migrations (name) select unnest(%s::text[])", [names])
