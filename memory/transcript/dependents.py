"""What forgetting, and any other change to what a reply rests on, reads and marks in the chat tables."""

from collections.abc import Collection, Sequence
from typing import Any, LiteralString, NamedTuple

from psycopg.rows import DictRow
from psycopg.types.json import Jsonb

from ...infra.postgres import Queries


class Place(NamedTuple):
    thread: int
    seq: int


class Scope(NamedTuple):
    """The messages that a change can reach: the user's from a `seq` on, or those of one turn."""

    user: str
    since: int = 0
    turn: int | None = None
    # Those that have any such message. `with_threads` finds them.
    threads: list[int] | None = None


# An operator's reply counts if it began as the model's draft.
_BY_MODEL = "m.role = 'assistant' and (m.details ->> 'author' is distinct from 'operator' or m.details ? 'saw_from')"
_FIELDS = f"""
    m.thread, m.seq, m.id, m.turn, m.role, m.content, m.details - 'recalled' as details, m.retired,
    {_BY_MODEL} as by_model,
    (select name from threads where id = m.thread) as thread_name
"""
_IN_RECALL = f"{_BY_MODEL} and not m.retired"
_GIVEN = "unnest(%(threads)s::bigint[], %(seqs)s::bigint[]) given(thread, seq)"


def place_of(message: DictRow) -> Place:
    return Place(message["thread"], message["seq"])


def _given(places: Collection[Place]) -> dict[str, list[int]]:
    return {"threads": [each.thread for each in places], "seqs": [each.seq for each in places]}


def _in_scope(condition: LiteralString) -> LiteralString:
    """Thread by thread, so that the primary key serves whatever the planner knows of this user."""
    return f"""unnest(%(threads)s::bigint[]) t, lateral (
                   select * from shown_messages m
                   where thread = t and seq >= %(since)s and turn = coalesce(%(turn)s, turn)
                     and {condition} offset 0) m"""


async def with_threads(q: Queries, scope: Scope) -> Scope:
    if scope.turn is not None:
        query = "select array(select thread from turns where id = %(turn)s)"
    else:
        query = """select array(select id from threads t where user_id = %(user)s and exists (
                       select from messages where thread = t.id and seq >= %(since)s offset 0))"""
    return scope._replace(threads=await q.value(query, scope._asdict()))


async def at(q: Queries, places: Collection[Place]) -> list[DictRow]:
    if not places:
        return []
    return await q.rows(
        f"""select {_FIELDS} from {_GIVEN},
            lateral (select * from shown_messages where (thread, seq) = (given.thread, given.seq) offset 0) m""",
        _given(places),
    )


async def in_turns(q: Queries, turns: Collection[int]) -> list[DictRow]:
    query = f"select {_FIELDS} from shown_messages m where turn = any(%s) order by seq"
    return await q.rows(query, [list(turns)]) if turns else []


async def between(q: Queries, thread: int, first: int, last: int) -> list[DictRow]:
    return await q.rows(
        f"select {_FIELDS} from shown_messages m where thread = %s and seq between %s and %s order by seq",
        [thread, first, last],
    )


async def matching(q: Queries, scope: Scope, pattern: str, *, replies_only: bool) -> list[DictRow]:
    """Messages whose text, calls or reasoning match a regular expression."""
    matches = """(role = 'assistant' or not %(replies_only)s) and may_match(
                     concat_ws(' ', content, details -> 'tool_calls', details -> 'reasoning', details -> 'provider'),
                     %(pattern)s)"""
    given = scope._asdict() | {"pattern": pattern, "replies_only": replies_only}
    return await q.rows(f"select {_FIELDS} from {_in_scope(matches)}", given)


async def recalling(q: Queries, scope: Scope, ids: Collection[str], in_profile: Collection[str] = ()) -> list[DictRow]:
    """Replies that had one of these memories in their prompt, with the ones that each `recalled`.

    A reply without `saw_from` was stored when `recalled` listed the profile too, so those ids say nothing of it.
    """
    recalled = f"""{_IN_RECALL} and details -> 'recalled' ?|
                   case when details ? 'saw_from' then %(ids)s::text[] else %(others)s end"""
    return await q.rows(
        f"select {_FIELDS}, m.details -> 'recalled' as recalled from {_in_scope(recalled)}",
        scope._asdict() | {"ids": list(ids), "others": list(set(ids) - set(in_profile))},
    )


async def retired(q: Queries, scope: Scope) -> list[DictRow]:
    return await q.rows(f"select {_FIELDS} from {_in_scope('retired')}", (await with_threads(q, scope))._asdict())


async def memory_results(q: Queries, scope: Scope) -> dict[Place, list[str]]:
    """The results of the agent's memory tools, each with the ids of the memories in it."""
    results = _in_scope("role = 'tool' and details ->> 'name' in ('recall', 'remember')")
    rows = await q.rows(
        f"select thread, seq, array(select (regexp_matches(content, '[0-9a-f-]{{36}}', 'g'))[1]) as ids from {results}",
        scope._asdict(),
    )
    return {place_of(row): row["ids"] for row in rows}


async def following(q: Queries, places: Collection[Place]) -> list[DictRow]:
    """Replies whose window held one of these messages, with the `seq` of those that each `saw`.

    An imported reply has no record of its window, and is taken to have seen a usual one.
    """
    if not places:
        return []
    return await q.rows(
        f"""select {_FIELDS}, saw from (
                select given.thread, later.seq, array_agg(given.seq) as saw from {_GIVEN}, lateral (
                    select seq, (details ->> 'saw_from')::bigint as saw_from, {_IN_RECALL} as in_recall,
                           row_number() over (order by seq) as distance
                    from messages m where thread = given.thread and seq > given.seq order by seq limit 400) later
                where in_recall and coalesce(saw_from <= given.seq, distance <= 50) group by 1, 2) seen,
            lateral (select * from shown_messages where (thread, seq) = (seen.thread, seen.seq) offset 0) m""",
        _given(places),
    )


# Those that had a removed version of a document. The array lets the index serve all versions in one scan.
_STALE = """
    m.details ? 'document_versions' and not m.outdated
    and m.details -> 'document_versions' @> any(array(select jsonb_build_array(version) from removed_documents))
"""


async def users_with_stale_documents(q: Queries) -> list[str]:
    """Those who wrote last come first."""
    return await q.value(
        f"""select array(select user_id from messages m join threads t on t.id = m.thread
                         where {_STALE} group by 1 order by max(t.updated_at) desc)"""
    )


async def outdate_by_documents(q: Queries, scope: Scope) -> list[Place]:
    """Mark the replies that had a version of a document which is gone, and the searches that found it for them."""
    rows = await q.rows(
        """with stale as (
               select m.thread, m.seq, m.turn from threads t join messages m on m.thread = t.id
               where t.user_id = %(user)s and m.turn = coalesce(%(turn)s, m.turn) and not m.outdated
                 and m.details ? 'document_versions' and exists (
                     select from jsonb_array_elements(m.details -> 'document_versions') seen
                     where not exists (select from documents where version = seen::bigint)
                       and (seen <> '0' or exists (select from removed_documents))))
           update messages set outdated = true
           where turn = any(array(select turn from stale)) and not outdated and (
               (thread, seq) in (select thread, seq from stale)
               or role = 'tool' and details ->> 'name' = 'search_documents')
           returning thread, seq""",
        scope._asdict(),
    )
    return [place_of(row) for row in rows]


async def mark(q: Queries, places: Collection[Place], column: LiteralString) -> None:
    await q.execute(
        f"update messages m set {column} = true from {_GIVEN} where (m.thread, m.seq) = (given.thread, given.seq)",
        _given(places),
    )


async def store_masks(q: Queries, masks: Sequence[dict[str, Any]]) -> None:
    """Each has the `thread` and `seq` of a message, and the fields that are `masked`."""
    await q.execute(
        """update messages m set masked = given.masked
           from jsonb_to_recordset(%s) given(thread bigint, seq bigint, masked jsonb)
           where (m.thread, m.seq) = (given.thread, given.seq)""",
        [Jsonb(masks)],
    )


async def add_stale_words(q: Queries, thread: int, words: Collection[str]) -> None:
    await q.execute(
        "update threads set stale_words = array(select distinct unnest(stale_words || %s::text[])) where id = %s",
        [list(words), thread],
    )


async def plans(q: Queries, user: str) -> list[DictRow]:
    return await q.rows("select id, plan from threads where user_id = %s and plan <> '[]'", [user])


async def store_plan(q: Queries, thread: int, plan: list[Any]) -> None:
    await q.execute("update threads set plan = %s where id = %s", [Jsonb(plan), thread])


async def comments(q: Queries, user: str) -> list[DictRow]:
    """Those on the user's ratings, as staff read them."""
    return await q.rows(
        """select thread, message_id, staff_comment as text from ratings r join threads t on t.id = r.thread
           where user_id = %s and staff_comment is not null""",
        [user],
    )


async def store_comment(q: Queries, thread: int, message_id: str, text: str) -> None:
    await q.execute(
        "update ratings set staff_comment = %s where thread = %s and message_id = %s", [text, thread, message_id]
    )


async def staff_notes(q: Queries, user: str) -> list[DictRow]:
    return await q.rows(
        """select n.id, n.text from threads t join interrupts i on i.thread = t.id join inbox_notes n on n.item = i.id
           where t.user_id = %s""",
        [user],
    )


async def store_staff_note(q: Queries, note: int, text: str) -> None:
    await q.execute("update inbox_notes set text = %s where id = %s", [text, note])


async def waiting_news(q: Queries, user: str) -> list[DictRow]:
    return await q.rows("select n.id, text from notes n join threads t on t.id = n.thread where user_id = %s", [user])


async def store_news(q: Queries, id: int, text: str) -> None:
    await q.execute("update notes set text = %s where id = %s", [text, id])


async def lessons(q: Queries, user: str) -> list[DictRow]:
    return await q.rows("select seq, lesson from actions where user_id = %s and lesson is not null", [user])


async def store_lesson(q: Queries, user: str, action: int, lesson: str) -> None:
    await q.execute("update actions set lesson = %s where seq = %s", [lesson, action])
    await q.execute("select refresh_lessons(%s)", [user])


async def drop_lessons(q: Queries, user: str, thread: int, message_ids: list[str]) -> None:
    """Unlearn the decisions on these messages' calls. They stay in the audit trail."""
    await q.execute("select drop_lessons(%s, %s, %s::text[])", [user, thread, message_ids])


async def withdraw_requests(q: Queries, places: Collection[Place]) -> None:
    """Those for staff whose calls are in these messages."""
    await q.execute(
        f"""select close_parked(i.id, 'withdrawn') from {_GIVEN}
            join messages m on (m.thread, m.seq) = (given.thread, given.seq)
            join interrupts i on i.thread = m.thread and i.details #>> '{{message,id}}' = m.id""",
        _given(places),
    )


_UNDER_WAY = """
    select r.turn from threads t join runs r on r.thread = t.id where t.user_id = %(user)s and r.status = 'running'
    union all
    select i.turn from threads t join interrupts i on i.thread = t.id
    where t.user_id = %(user)s and (i.closed_at is null or i.queued is not null)
    union all
    select m.turn from actions a join messages m on (m.thread, m.id) = (a.thread, a.message_id)
    where a.user_id = %(user)s and a.job in ('queued', 'running')
    union all
    select turn from awaited_replies where user_id = %(user)s
"""


async def overtake_turns(q: Queries, user: str, change: dict[str, Any]) -> None:
    """Leave word of a change for the turns that have more to store: they run, wait, or have a background call."""
    await q.execute(
        f"""update turns set overtaken = coalesce(overtaken, '[]') || %(change)s
            where id = any(array({_UNDER_WAY}))""",
        {"user": user, "change": change},
    )


async def take_overtaking(q: Queries, user: str, turn: int) -> list[dict[str, Any]]:
    """The word that was left for a turn. It is kept for as long as the turn may store more."""
    changes = await q.value("select overtaken from turns where id = %s", [turn])
    await q.execute(
        f"""update turns set overtaken = null
            where id = %(turn)s and not exists (select from ({_UNDER_WAY}) live where turn = %(turn)s)""",
        {"user": user, "turn": turn},
    )
    return changes or []


async def overtaking_of(q: Queries, thread: int, message_id: str) -> list[dict[str, Any]]:
    query = "select overtaken from turns where id = (select turn from messages where thread = %s and id = %s)"
    return await q.value(query, [thread, message_id]) or []


async def clear_overtaking(q: Queries) -> None:
    """Of turns that have ended without another run, as when their approval expired."""
    await q.execute("delete from awaited_replies where since < now() - interval '1 day'")
    await q.execute(
        """update turns t set overtaken = null where overtaken is not null and thread_status(thread) = 'idle'
           and not exists (select from awaited_replies where turn = t.id)
           and not exists (select from actions where thread = t.thread and job in ('queued', 'running'))"""
    )


async def first_seq(q: Queries, thread: int, message_ids: list[str] | None) -> int | None:
    """Where the earliest of these messages stands, or of all, even if its turn was replaced."""
    return await q.value(
        "select min(seq) from messages where thread = %(thread)s and (%(ids)s::text[] is null or id = any(%(ids)s))",
        {"thread": thread, "ids": message_ids},
    )
