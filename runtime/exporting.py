"""Everything about one user as JSON, a page at a time, in the shape that an import takes."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from typing import Any, LiteralString, cast

import orjson
from psycopg import sql

from ..infra.postgres import Database
from .file_archive import unsent_files, with_contents

_PAGE, _THREADS_AT_ONCE = 500, 100
# These are exported in a shape of their own, or are bookkeeping without content.
_COVERED = {
    *("threads", "turns", "messages", "summaries", "episodes", "ratings", "thread_labels"),
    *("files", "thread_files"),
    "conversation_words",
    *("memories", "facts", "fact_sources", "fact_endings", "forgotten", "removed_memories"),
    # Staff's own: their private notes, and what each of them has read.
    *("inbox_notes", "inbox_reads"),
}

_ABOUT = """
    select timezone, created_at,
           array(select distinct claims from threads where user_id = u.id and claims <> '{}') claims
    from users u where id = %s
"""
_THREADS = """
    select id as position, jsonb_build_object(
        'id', name, 'title', title, 'agent', agent, 'created_at', created_at, 'plan', plan, 'summary', summary,
        'summarized_through', (select id from messages where thread = t.id and seq <= s.summarized_through
                               order by seq desc limit 1),
        'summary_read', (select id from messages where thread = t.id and seq <= s.summary_read
                         order by seq desc limit 1),
        'episodes', array(
            select jsonb_build_object('id', id, 'kind', kind, 'text', text, 'at', at, 'message_id', message_id,
                                      'agent', agent, 'importance', importance)
            from memories where thread = t.id and kind = 'summary' order by seq)) as item,
        (select count(*) <= 50 and coalesce(sum(octet_length(content)), 0) <= 50000
         from (select content from messages where thread = t.id limit 51) first)
        and not exists (select from thread_files where thread = t.id) as short,
        summary is not null
        and exists (select from messages where thread = t.id and role in ('tool', 'system')) as may_retell_results
    from threads t left join summaries s on s.thread = t.id
    where user_id = %(of)s and id > coalesce(%(after)s::bigint, 0) order by id limit %(limit)s
"""
# Each message carries what its turn says of it. The turn is named by its first message.
_MESSAGES = """
    select m.thread, seq as position,
           as_message(m) - '{seq,saw_from,given}'::text[] || jsonb_strip_nulls(jsonb_build_object(
        'hidden', hidden, 'extraction', extraction, 'outdated', nullif(outdated, false),
        'retired', nullif(retired, false),
        'turn', (select (array_agg(id order by seq))[1] from messages where turn = t.id), 'agent', t.agent,
        'memory', nullif(t.memory, 'on'), 'replaced', nullif(t.status = 'replaced', false),
        'rating', r.rating, 'comment', r.comment))
        || case when masked is null then '{}' else jsonb_build_object('masked', masked) end as item
    from messages m left join ratings r on (r.thread, r.message_id) = (m.thread, m.id),
         lateral (select * from turns where id = m.turn limit 1) t
"""
_LONG_THREAD = (
    _MESSAGES + "where m.thread = %(of)s and seq > coalesce(%(after)s::bigint, 0) order by seq limit %(limit)s"
)
_SHORT_THREADS = _MESSAGES + "where m.thread = any(%s::bigint[]) order by m.thread, seq"
_MARKS = """
    select thread, message_id,
           jsonb_agg(jsonb_build_object('id', id) order by seq) as marks
    from memories where thread = any(%s::bigint[]) and kind = 'message' group by thread, message_id
"""
_FACTS = """
    select id as position, as_fact(f) as item from facts f
    where user_id = %(of)s and (%(after)s::uuid is null or id > %(after)s) order by id limit %(limit)s
"""
_FORGOTTEN = """
    select id as position, to_jsonb(f) - 'user_id' as item from forgotten f
    where user_id = %(of)s and (%(after)s::uuid is null or id > %(after)s) order by id limit %(limit)s
"""
_THREAD_METADATA = """
    select name as position, to_jsonb(l) - '{user_id,name}'::text[] || jsonb_build_object('thread_id', name) as item
    from thread_labels l
    where user_id = %(of)s and (%(after)s::text is null or name > %(after)s) order by name limit %(limit)s
"""
# Whatever an erasure would delete, an export must show, so both follow the same foreign keys.
_OWNED = """
    select conrelid::regclass::text as child, confrelid::regclass::text as parent,
           array(select attname::text from unnest(conkey) with ordinality k(n, place)
                 join pg_attribute on (attrelid, attnum) = (conrelid, n) order by place) as child_key,
           array(select attname::text from unnest(confkey) with ordinality k(n, place)
                 join pg_attribute on (attrelid, attnum) = (confrelid, n) order by place) as parent_key
    from pg_constraint where contype = 'f' and confdeltype = 'c' order by 1, 2
"""

Shown = Callable[[Any], Any]


async def export(
    db: Database, user: str, *, message: Shown = dict, episode: Shown = dict, record: Shown = dict, results: bool = True
) -> AsyncIterator[bytes]:
    """Each function cuts such an item down to what the caller may see. A record is a row of another area's table.

    A caller who may not see tools' `results` gets no summary that was written from any. An import writes it anew.
    """
    about = await db.row(_ABOUT, [user]) or {}
    yield orjson.dumps({"format": 1, "user_id": user, **about})[:-1] + b',"conversations":['
    names: dict[int, str] = {}
    async for threads in _pages(db, _THREADS, user, _THREADS_AT_ONCE):
        short = await _short_threads(db, [thread["position"] for thread in threads if thread["short"]], message)
        for thread in threads:
            thread["item"]["episodes"] = list(map(episode, thread["item"]["episodes"]))
            if thread["may_retell_results"] and not results:
                thread["item"] |= dict.fromkeys(("summary", "summarized_through", "summary_read"))
            head = (b"," if names else b"") + orjson.dumps(thread["item"])[:-1] + b',"messages":'
            if thread["short"]:
                yield head + orjson.dumps(short[thread["position"]]) + b"}"
            else:
                yield head
                async for chunk in _array(_long_thread(db, thread["position"], message)):
                    yield chunk
                yield b"}"
            names[thread["position"]] = thread["item"]["id"]
    yield b"]"
    lists: dict[bytes, LiteralString] = {
        b"facts": _FACTS,
        b"forgotten": _FORGOTTEN,
        b"thread_metadata": _THREAD_METADATA,
    }
    for name, query in lists.items():
        yield b',"%s":' % name
        async for chunk in _array([row["item"] for row in page] async for page in _pages(db, query, user)):
            yield chunk
    yield b',"records":{'
    for number, (table, condition) in enumerate((await _other_tables(db)).items()):
        yield (b"," if number else b"") + orjson.dumps(table) + b":"
        async for chunk in _array(_records(db, table, condition, user, names, record)):
            yield chunk
    yield b',"unsent_files":'
    async for chunk in _array(unsent_files(db, user)):
        yield chunk
    yield b"}}"


async def _short_threads(db: Database, threads: list[int], shown: Shown) -> dict[int, list[Any]]:
    """Together, since most threads are short and their queries would take most of the time."""
    marked, messages = await _marking(db, threads), defaultdict(list)
    for row in await db.rows(_SHORT_THREADS, [threads]):
        messages[row["thread"]].append(shown(marked(row)))
    return messages


async def _long_thread(db: Database, thread: int, shown: Shown) -> AsyncIterator[list[Any]]:
    marked, exported = await _marking(db, [thread]), set[str]()
    async for page in _pages(db, _LONG_THREAD, thread):
        async for messages in with_contents(db, [shown(marked(row)) for row in page], exported):
            yield messages


async def _marking(db: Database, threads: list[int]) -> Callable[[Any], Any]:
    """From a row of these threads to its message, with the ids of its memories."""
    marks = {(row["thread"], row["message_id"]): row["marks"] for row in await db.rows(_MARKS, [threads])}
    return lambda row: row["item"] | {"memories": marks.get((row["thread"], row["item"]["id"]), [])}


async def _other_tables(db: Database) -> dict[str, sql.Composable]:
    """Each table that hangs on `users`, with the condition that picks one user's rows."""
    keys = await db.rows(_OWNED)
    conditions: dict[str, sql.Composable] = {"users": sql.SQL("id = %(user)s")}
    parents = ["users"]
    for parent in parents:
        for key in keys:
            if key["parent"] == parent and key["child"] not in conditions:
                columns = (sql.SQL(", ").join(map(sql.Identifier, key[side])) for side in ("child_key", "parent_key"))
                conditions[key["child"]] = sql.SQL("({}) in (select {} from {} where {})").format(
                    *columns, sql.Identifier(parent), conditions[parent]
                )
                parents.append(key["child"])
    # An erasure keeps these rows and only takes the user's name off them, so no cascade leads to them.
    unnamed = dict.fromkeys(("erased_actions", "staff_reads"), sql.SQL("user_id = %(user)s"))
    return {table: conditions[table] for table in parents[1:] if table not in _COVERED} | unnamed


async def _records(
    db: Database, table: str, condition: sql.Composable, user: str, names: dict[int, str], shown: Shown
) -> AsyncIterator[list[Any]]:
    # These tables have no key in common to page by, so the rows come at once and only their encoding is paged.
    query = sql.SQL("select to_jsonb(r) as item from {} r where {}")
    text = cast(LiteralString, query.format(sql.Identifier(table), condition).as_string())
    rows = await db.execute(text, {"user": user})
    while page := await rows.fetchmany(_PAGE):
        records = [row["item"] for row in page]
        for record in records:
            if "thread" in record:
                record["thread_id"] = names.get(record.pop("thread"))
        yield [shown(record) for record in records]


async def _pages(db: Database, query: LiteralString, of: object, limit: int = _PAGE) -> AsyncIterator[list[Any]]:
    after = None
    while page := await db.rows(query, {"of": of, "after": after, "limit": limit}):
        yield page
        if len(page) < limit:
            return
        after = page[-1]["position"]


async def _array(pages: AsyncIterator[list[Any]]) -> AsyncIterator[bytes]:
    opening = b"["
    async for page in pages:
        yield opening + orjson.dumps(page)[1:-1]
        opening = b","
    yield b"]" if opening == b"," else b"[]"
