"""What staff read of one conversation or one customer, without what is private, forgotten or secret."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from psycopg.rows import DictRow

from ...infra.postgres import Database
from ...memory.secrets import REMOVED
from ..runner import OURS
from .index import index_threads
from .secrecy import TELLING, TELLING_SIZE, Stored, without_secrets
from .sizes import LAST, in_steps

# Of a row `m`. Forgetting does not reach the context that came with a message, and reasoning may quote anything.
_MESSAGE = """
    m.details - '{parts,reasoning,provider}'::text[]
    || jsonb_build_object(
        'id', m.id, 'seq', m.seq, 'turn', m.turn, 'role', m.role, 'content', m.content, 'at', m.at, 'agent', m.agent)
"""
# The ledger keeps what was private or has been forgotten, so all text comes from the call's message and its result.
_ACTIONS = f"""
select a.seq as id, a.thread, t.name as thread_id, a.message_id, a.position, a.tool, a.decision, a.decided_by,
       a.decided_at, a.status, asked.message,
       (select {_MESSAGE} from staff_messages m
        where m.thread = a.thread and m.id = a.message_id || '-' || a.position) as answer
from actions a join threads t on t.id = a.thread,
     lateral (select {_MESSAGE} as message from staff_messages m
              where (m.thread, m.id) = (a.thread, a.message_id)) asked
where a.user_id = %(user)s and a.seq < %(before)s and {OURS} order by a.seq desc limit %(limit)s
"""
_READABLE_SOURCES = f"""
select t.id as thread, t.name, m.id from unnest(%(names)s::text[], %(ids)s::text[]) given (name, id)
join threads t on (t.user_id, t.name) = (%(user)s, given.name)
join staff_messages m on (m.thread, m.id) = (t.id, given.id)
where {OURS}
"""


async def transcript(db: Database, thread: int, limit: int, after: int | None, *, newest_first: bool) -> list[Stored]:
    order = "m.seq < %s order by m.seq desc" if newest_first else "m.seq > %s order by m.seq"
    query = f"select array(select {_MESSAGE} from staff_messages m where m.thread = %s and {order} limit %s)"
    messages = await db.value(query, [thread, after or (LAST if newest_first else 0), limit])
    return (await secrets_removed(db, {thread: messages}))[thread]


async def actions(db: Database, ours: dict[str, Any], user: str, limit: int, before: int | None) -> list[DictRow]:
    """The user's entries in the ledger, newest first, with the `args` that were proposed and the `result`."""
    rows = await db.rows(_ACTIONS, ours | {"user": user, "before": before or LAST, "limit": limit})
    by_thread = defaultdict(list)
    for row in rows:
        by_thread[row["thread"]] += filter(None, (row["message"], row["answer"]))
    clean = {each["seq"]: each for messages in (await secrets_removed(db, by_thread)).values() for each in messages}
    for row in rows:
        calls = clean[row["message"]["seq"]].get("tool_calls", [])
        row["args"] = calls[row["position"]]["args"] if row["position"] < len(calls) else None
        row["result"] = row["answer"] and clean[row["answer"]["seq"]]["content"]
    return rows


async def shown_facts(db: Database, ours: dict[str, Any], user: str, facts: list[Any]) -> list[Any]:
    """A fact is the user's in every project, but it quotes only conversations that these staff may read."""
    places = [place for fact in facts for place in (*fact["sources"], fact["ended_by"]) if place]
    given = {"names": [place["thread_id"] for place in places], "ids": [place["message_id"] for place in places]}
    rows = await db.rows(_READABLE_SOURCES, ours | given | {"user": user})
    threads = {(row["name"], row["id"]): row["thread"] for row in rows}

    def thread_of(place: Any) -> int | None:
        return threads.get((place["thread_id"], place["message_id"]))

    def is_readable(place: Any) -> bool:
        return bool(place) and (place["thread_id"] is None or thread_of(place) is not None)

    facts = [
        fact
        | {"sources": list(filter(is_readable, fact["sources"]))}
        | {"ended_by": fact["ended_by"] if is_readable(fact["ended_by"]) else None}
        for fact in facts
    ]
    await clean_fields(
        db,
        (
            (thread, record, field)
            for fact in facts
            for source in fact["sources"]
            if (thread := thread_of(source))
            for record, field in ((fact, "text"), (fact, "value"), (fact, "proposed"), (source, "quote"))
        ),
    )
    return facts


async def clean_fields(db: Database, fields: Iterable[tuple[int, dict[str, Any], str]]) -> None:
    """Take a thread's secrets out of a record's field, for each thread, record and field that is given.

    It is for texts beside the messages, such as a comment or a memory. They are read as if they came after them all.
    """
    by_thread = defaultdict(list)
    for seq, (thread, record, field) in enumerate(fields, LAST):
        if record.get(field):
            by_thread[thread].append({"seq": seq, "content": record[field], "place": (record, field)})
    if not by_thread:
        return
    for thread, cleaned in (await secrets_removed(db, by_thread)).items():
        for before, after in zip(by_thread[thread], cleaned, strict=True):
            record, field = before["place"]
            if after["content"] not in (before["content"], record[field]):
                # One that is of several threads must not get back what another has taken out.
                record[field] = after["content"] if record[field] == before["content"] else REMOVED


async def secrets_removed(db: Database, messages: dict[int, list[Stored]]) -> dict[int, list[Stored]]:
    """Some messages of each of these threads, in the same order."""
    # The index knows which messages, perhaps far from these, show something to be a secret.
    await index_threads(db, list(messages))
    clean: dict[int, list[Stored]] = {}
    threads = "from unnest(%s::bigint[]) t (id)"
    for step in in_steps(await db.rows(f"select id, {TELLING_SIZE} as size {threads}", [list(messages)])):
        rows = await db.rows(f"select id, {TELLING} as telling {threads}", [step])
        cleaned = ((row["id"], without_secrets(messages[row["id"]], row["telling"])) for row in rows)
        await asyncio.to_thread(clean.update, cleaned)
    return clean
