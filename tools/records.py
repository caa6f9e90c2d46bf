"""What people can look up: a user's approval grants, and the audit trail."""

from typing import Any

from ..infra.messages import ToolStatus
from ..infra.postgres import Queries

_GRANTS = """
select r.id, r.agent, tool, case when thread is null then 'always' else 'thread' end as scope,
       name as thread_id, r.created_at
from standing_rules r left join threads t on t.id = r.thread
where r.user_id = %s and r.id > %s order by r.id limit %s
"""
_PAGE = """
where id < %(before)s
  and (%(user)s::text is null or user_id = %(user)s)
  and (%(thread)s::text is null or thread_id = %(thread)s)
  and (%(tool)s::text is null or tool = %(tool)s)
  and (%(status)s::text is null or status = %(status)s)
order by id desc limit %(limit)s
"""
# A page of each half, or Postgres would sort the whole trail.
_AUDIT = f"""
(select * from (
    select seq as id, a.user_id, name as thread_id, message_id, tool, proposed_args, decision, decided_by, decided_at,
           note, scope, args, started_at, finished_at, status, result
    from actions a join threads t on t.id = a.thread) kept {_PAGE})
union all
(select * from (
    select seq as id, user_id, null as thread_id, null, tool, null::jsonb, decision, decided_by, decided_at,
           null, null, null::jsonb, started_at, finished_at, status, null
    from erased_actions) erased {_PAGE})
order by id desc limit %(limit)s
"""


async def list_grants(db: Queries, user: str, after: int, limit: int) -> list[dict[str, Any]]:
    return await db.rows(_GRANTS, [user, after, limit])


async def revoke_grant(db: Queries, user: str, grant: int) -> bool:
    """Whether the user had this grant."""
    return bool(await db.row("delete from standing_rules where id = %s and user_id = %s returning id", [grant, user]))


async def audit_trail(
    db: Queries,
    before: int,
    limit: int,
    *,
    user: str | None = None,
    thread: str | None = None,
    tool: str | None = None,
    status: ToolStatus | None = None,
) -> list[dict[str, Any]]:
    """The entries with an id below `before`, newest first."""
    filters = {"user": user, "thread": thread, "tool": tool, "status": status}
    return await db.rows(_AUDIT, filters | {"before": before, "limit": limit})
