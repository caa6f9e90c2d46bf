"""Projects that share one data folder. Each is known by its own folder, and does only its own threads' work."""

import asyncio
from pathlib import Path

from ..infra.postgres import Database


async def adopt_moved_projects(db: Database, project: str) -> None:
    """A folder that is gone has been moved or renamed, and its runs and approvals must not wait for it for ever."""
    if not Path(project).is_absolute():
        return
    for row in await db.rows("select project, array_agg(distinct agent) as agents from threads group by project"):
        old = row["project"]
        if old and Path(old).is_absolute() and not await asyncio.to_thread(Path(old).exists):
            await db.execute(
                """with moved as (update threads set project = %(new)s where project = %(old)s)
                   update procrastinate_jobs set queue_name = job_queue(kind, %(new)s, agent)
                   from unnest(%(agents)s::text[]) agent, unnest('{default,urgent}'::text[]) kind
                   where queue_name = job_queue(kind, %(old)s, agent)""",
                {"old": old, "new": project, "agents": row["agents"]},
            )
