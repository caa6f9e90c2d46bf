"""Projects that share one data folder. Each is known by its own folder, and does only its own threads' work."""

import asyncio
from pathlib import Path

from ..infra.postgres import Database


async def adopt_moved_projects(db: Database, project: str) -> None:
    """A folder that is gone has been moved or renamed, and its runs and approvals must not wait for it for ever."""
    if not Path(project).is_absolute():
        return
    for row in await db.rows("select project from threads union select project from documents"):
        old = row["project"]
        if old and Path(old).is_absolute() and not await asyncio.to_thread(Path(old).exists):
            await db.execute("select move_project(%s, %s)", [old, project])
