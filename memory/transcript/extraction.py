"""What the extractor reads and marks in the chat tables."""

from collections.abc import Iterable

from psycopg.rows import DictRow

from ...infra.postgres import Queries
from . import MessageKey, key_columns

# What was said in remembered turns. Tool results are left out, and so are replies that may repeat what has gone.
_SPEECH = """
    memory = 'on' and content <> '' and not details ?| '{aside,refused,notice}'
    and (role = 'user' or role = 'assistant' and not (retired or after_private))
"""


async def to_extract(q: Queries, user: str, limit: int) -> list[DictRow]:
    """The first messages that wait to be read.

    Each has the messages `before` it, oldest first: a few for the first of its thread, and one for the others.
    """
    return await q.rows(
        f"""
        select thread, id as message_id, content as text, at,
               case when seq <= (select visitor_through from threads where id = m.thread) then as_visitor(seq)
                    when run is not null then seq end as seq,
               details ->> 'name' as speaker, details ->> 'timezone' as timezone, array(
                   select jsonb_build_object('id', id, 'role', role, 'content', content, 'at', at,
                                             'fiction', extraction = 'fiction')
                   from (select * from shown_messages
                         where thread = m.thread and seq < m.seq and role in ('user', 'assistant') and content <> ''
                         order by seq desc limit case when m.place = 1 then 6 else 1 end) last
                   where {_SPEECH} order by seq) as before
        from (select *, row_number() over (partition by thread order by seq) as place from first_to_extract(%s, %s)) m
        order by case when run is null then at end, m.seq
        """,
        [user, limit],
    )


async def as_shown_now(q: Queries, keys: Iterable[MessageKey]) -> dict[MessageKey, DictRow]:
    """The `content` and the state of `extraction` of those of these messages that the extractor may still read."""
    rows = await q.rows(
        f"""select m.* from unnest(%s::bigint[], %s::text[]) given(thread, id), lateral (
                select thread, id, content, extraction from shown_messages
                where (thread, id) = (given.thread, given.id) and {_SPEECH} limit 1) m""",
        key_columns(keys),
    )
    return {(row["thread"], row["id"]): row for row in rows}


async def mark_extraction(q: Queries, keys: Iterable[MessageKey], state: str) -> None:
    await q.execute(
        """update messages m set extraction = %s from unnest(%s::bigint[], %s::text[]) given(thread, id)
           where (m.thread, m.id) = (given.thread, given.id)""",
        [state, *key_columns(keys)],
    )


async def next_seq(q: Queries) -> int:
    """A place after every message so far, for what is stated outside a chat."""
    return await q.value("select nextval(pg_get_serial_sequence('messages', 'seq'))")


async def users_to_extract(q: Queries) -> set[str]:
    return {row["user_id"] for row in await q.rows("select distinct user_id from messages_to_extract")}


async def retry_set_aside(q: Queries, user: str) -> None:
    await q.execute(
        """update messages set extraction = 'pending' where (thread, seq) in (
               select thread, seq from messages_to_extract where user_id = %s and extraction = 'set_aside')""",
        [user],
    )
