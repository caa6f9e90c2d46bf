"""What a chat screen needs to know beside a transcript: how turns and calls ended, and what was read and recalled."""

from typing import Any

from psycopg.rows import DictRow

from ..infra.errors import not_found
from ..infra.messages import OUTSIDE_RUN
from ..infra.postgres import Queries
from ..memory import Memory
from ..memory.recall import Recollection

# As a condition, the user would have Postgres read all of their memories for each message.
_MARKS = """
select m.id, t.memory, m.details -> 'tool_calls' as calls,
       (select count(*) filter (where user_id = th.user_id) from memories
        where m.details ? 'recalled'
          and id = any(array(select jsonb_array_elements_text(m.details -> 'recalled')::uuid))) as recalled,
       exists (select from failed_turns f where (f.thread, f.turn) = (m.thread, m.turn))
           and m.seq = (select max(seq) from messages where turn = m.turn and role <> 'tool'
                          and not details ?| '{author,notice}') as failed,
       (select jsonb_object_agg(position, jsonb_build_object(
                   'by', decided_by, 'edited_args', case when args <> proposed_args then args end))
        from actions where m.details ? 'tool_calls' and (thread, message_id) = (m.thread, m.id)) as actions
from messages m join turns t on t.id = m.turn join threads th on th.id = m.thread
where m.thread = %s and m.id = any(%s)
"""
# Why a call was closed without a decision.
_CLOSERS = ("superseded", "expiry", "cancel", "takeover", "withdrawn")

# A client that marks nothing as read has had the agent's direct answers in its stream.
_UNREAD = f"""
select t.name as thread_id, unread.count
from (select id, name, updated_at from threads where user_id = %s order by updated_at desc, id desc limit 50) t
left join read_marks r on r.thread = t.id,
lateral (
    select count(*) from transcript m
    where m.thread = t.id and role = 'assistant' and content <> '' and run <> '{OUTSIDE_RUN}'
      and not details ? 'stopped'
      and m.seq > greatest(r.seq, (select max(seq) from messages where thread = t.id and role = 'user'), 0)
      and (r.seq is not null or details ->> 'author' = 'operator'
           or not exists (select from messages where turn = m.turn and role = 'user'))) unread
where unread.count > 0 order by t.updated_at desc
"""
_MARK_READ = """
insert into read_marks select thread, seq from messages where thread = %s and id = %s
on conflict (thread) do update set seq = greatest(read_marks.seq, excluded.seq) returning true
"""


async def with_marks(db: Queries, thread: int, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """`messages` are as their reader may see them, so an edit is shown only where the call's arguments are."""
    rows = {row["id"]: row for row in await db.rows(_MARKS, [thread, [message["id"] for message in messages]])}
    return [message | _marks(message, row) if (row := rows.get(message["id"])) else message for message in messages]


def _marks(message: dict[str, Any], row: DictRow) -> dict[str, Any]:
    marks = {
        "memory": row["memory"] != "on" and row["memory"],
        "failed": row["failed"],
        "recalled": row["recalled"],
        "tool_calls": [
            call | _call_marks(call, row["calls"][position], (row["actions"] or {}).get(str(position), {}))
            for position, call in enumerate(message.get("tool_calls", ()))
        ],
    }
    return {name: value for name, value in marks.items() if value}


def _call_marks(shown: dict[str, Any], stored: dict[str, Any], action: dict[str, Any]) -> dict[str, Any]:
    marks = {
        "approver": stored.get("approver"),
        "edited_args": action.get("edited_args") if "args" in shown else None,
        "closed_by": action.get("by") if action.get("by") in _CLOSERS else None,
    }
    return {name: value for name, value in marks.items() if value is not None}


async def unread(db: Queries, user: str) -> list[DictRow]:
    """The recent threads with replies that the user has not seen, the most recently active first."""
    return await db.rows(_UNREAD, [user])


async def mark_read(db: Queries, thread: int, message_id: str) -> None:
    if not await db.value(_MARK_READ, [thread, message_id]):
        raise not_found("message")


async def recalled_for(memory: Memory, user: str, thread: int, message_id: str) -> Recollection:
    """What a reply's prompt held, without whatever has been forgotten since."""
    reply = await memory.db.row(
        """select details -> 'recalled' as ids, (select min(at) from messages where turn = m.turn) as asked_at
           from messages m where thread = %s and id = %s and role = 'assistant'""",
        [thread, message_id],
    )
    if reply is None:
        raise not_found("reply")
    if reply["ids"] is None:
        return Recollection([], [])
    # A reply does not list the profile, which is in every prompt. This is what is left of the profile of its time.
    profile = [item.id for item in (await memory.retrieve(user, "", room=0)).profile if item.at < reply["asked_at"]]
    found = await memory.recall.recollect(user, profile, [id for id in reply["ids"] if id not in profile], None)
    for item in found.items:
        item.why = ""
    return found
