"""The word index of conversations. It is filled in batches, by a job and before each search, and never by a turn.

It only grows. Forgetting, editing and privacy change nothing here, since a search checks each match against the
messages as they are then.
"""

import math
import time
from collections.abc import Sequence
from typing import Any, LiteralString

from psycopg.rows import DictRow

from ...infra.giving_way import without_haste
from ...infra.postgres import Database
from ...memory.secrets import REMOVED
from .secrecy import BRIEF, without_secrets
from .sizes import SIZE, STEP_BYTES, in_steps
from .words import hashed_terms_of

# The words of a query must stand within one section of a thread, which bounds the work of checking a match. A section
# ends when it has so many messages, or so much speech.
SECTION_MESSAGES, SECTION_BYTES = 100, 300_000
SECONDS_TO_WAIT = 2
_BATCH = 100

# Whether the row `m` is something that a person or the agent said, or a notification.
SPEECH: LiteralString = """
    m.role in ('user', 'assistant') and m.content <> '' and not m.details ? 'aside'
    and coalesce(m.details ->> 'notice' = 'notification', true)
"""

_BEHIND = """
select id, updated_at from threads
where indexed_at is distinct from updated_at and {whose} and (updated_at, id) < (%(at)s, %(id)s)
order by updated_at desc, id desc limit %(limit)s
"""
_LAST_SECTION = """
    left join lateral (select * from conversation_words where thread = t.id order by first_seq desc limit 1) w on true
"""
_UNREAD = "from messages m where m.thread = t.id and m.seq > coalesce(w.last_seq, 0) order by m.seq limit %(most)s"
_SIZES = f"""
select t.id, (select coalesce(sum(size), 0) from (select {SIZE} as size {_UNREAD}) unread) as size
from threads t {_LAST_SECTION} where t.id = any(%(threads)s)
"""
# The end of the last message that is indexed comes again, since it may have asked for a password.
_NEW_MESSAGES = f"""
select t.id as thread, t.xmin::text as version, w.first_seq, w.last_seq, w.messages, w.size, w.secrets,
       case when w.size < %(full)s then w.words end as words,
       case when w.size < %(full)s then w.private_words end as private_words,
       (select right(content, 1000) from messages where (thread, seq) = (t.id, w.last_seq)) as previous,
       array(select {BRIEF} || jsonb_build_object(
                        'speech', {SPEECH},
                        'open', (select true from staff_messages where (thread, seq) = (m.thread, m.seq)))
             from messages m where m.thread = t.id and m.seq between coalesce(w.last_seq, 0) + 1 and step.last_seq
             order by m.seq) as new,
       exists (select from messages where thread = t.id and seq > step.last_seq) as has_more
from threads t {_LAST_SECTION}, lateral (
    select max(seq) as last_seq
    from (select m.seq, sum({SIZE}) over (order by m.seq rows unbounded preceding) - {SIZE} as before {_UNREAD}) unread
    where before < %(step)s) step
where t.id = any(%(threads)s)
"""
# Two nodes may do the same work at once. They write in one order, and the one that has read further wins.
_STORE = """
insert into conversation_words as w
select r.* from jsonb_populate_recordset(null::conversation_words, %(batch)s -> 'sections') r
where r.thread = any(array(select id from threads where id = any(%(threads)s) for key share skip locked))
order by thread, first_seq
on conflict (thread, first_seq) do update
set (last_seq, messages, size, words, private_words, secrets) =
    (excluded.last_seq, excluded.messages, excluded.size, excluded.words, excluded.private_words, excluded.secrets)
where excluded.last_seq > w.last_seq
returning thread
"""
# A thread that has changed since it was read has another `xmin`, and stays behind.
_MARK = """
update threads set indexed_at = updated_at where id = any(array(
    select id from threads t join unnest(%s::bigint[], %s::text[]) seen (id, version) using (id)
    where t.xmin::text = seen.version and indexed_at is distinct from updated_at for no key update of t skip locked))
"""
# Only with `staff_history` is there a periodic job for everyone's words.
_LEAVE_TO_A_JOB = """
select defer_job('index_words', jsonb_build_object('user', %(user)s::text), 'words:' || %(user)s)
where not exists (select from procrastinate_jobs where lock = 'words:' || %(user)s and status in ('todo', 'doing'))
"""


async def bring_up_to_date(db: Database, user: str | None = None) -> bool:
    """For a search, which somebody waits for. False if there is more, as after an upgrade; a job then does the rest."""
    if await catch_up(db, SECONDS_TO_WAIT, user):
        return True
    if user:
        await db.execute(_LEAVE_TO_A_JOB, {"user": user})
    return False


async def catch_up(db: Database, seconds: float, user: str | None = None) -> bool:
    """Index what is new, of everyone or of one user, the latest first. False if the time was not enough."""
    deadline = time.monotonic() + seconds
    query = _BEHIND.format(whose="user_id = %(user)s" if user else "true")
    position: dict[str, Any] = {"at": "infinity", "id": 0}
    while rows := await db.rows(query, position | {"user": user, "limit": _BATCH}):
        if await index_threads(db, [row["id"] for row in rows], deadline):
            return False
        if len(rows) < _BATCH:
            break
        position = {"at": rows[-1]["updated_at"], "id": rows[-1]["id"]}
    return True


async def index_threads(db: Database, threads: Sequence[int], deadline: float = math.inf) -> set[int]:
    """A section of each thread at a time. Returns those that the deadline has left unfinished."""
    unfinished = set(threads)
    while unfinished:
        sizes = await db.rows(_SIZES, {"threads": list(unfinished), "most": SECTION_MESSAGES})
        unfinished = {row["id"] for row in sizes}
        for step in in_steps(sizes):
            if time.monotonic() > deadline:
                return unfinished
            unfinished -= set(step) - await _index_step(db, step)
    return unfinished


async def _index_step(db: Database, threads: list[int]) -> set[int]:
    """Returns those that have more messages."""
    limits = {"most": SECTION_MESSAGES, "full": SECTION_BYTES, "step": STEP_BYTES}
    rows = await db.rows(_NEW_MESSAGES, limits | {"threads": threads})
    sections = await without_haste(list, (section for row in rows for section in _sections(row)))
    unstored = {section["thread"] for section in sections}
    if sections:
        stored = await db.rows(_STORE, {"batch": {"sections": sections}, "threads": list(unstored)})
        unstored -= {row["thread"] for row in stored}
    if done := [row for row in rows if not row["has_more"] and row["thread"] not in unstored]:
        await db.execute(_MARK, [[row["thread"] for row in done], [row["version"] for row in done]])
    return {row["thread"] for row in rows if row["has_more"]}


def _sections(row: DictRow) -> list[dict[str, Any]]:
    """The rows of `conversation_words` that a thread's new messages add to or begin."""
    lists = ("words", "private_words", "secrets")
    section = {name: row[name] for name in ("thread", "first_seq", "last_seq", "messages", "size")}
    section |= {name: set(row[name] or ()) for name in lists}
    changed: dict[int, dict[str, Any]] = {}
    earlier = [{"seq": row["last_seq"], "content": row["previous"]}] if row["previous"] else []
    for message, clean in zip(row["new"], without_secrets(row["new"], earlier), strict=True):
        previous = section["last_seq"] or message["seq"]
        if section["messages"] in (None, SECTION_MESSAGES) or section["size"] >= SECTION_BYTES:
            section = {"thread": row["thread"], "first_seq": message["seq"], "messages": 0, "size": 0}
            section |= {name: set() for name in lists}
        changed[section["first_seq"]] = section
        section["last_seq"] = message["seq"]
        section["messages"] += 1
        if clean != message:
            section["secrets"] |= {previous, message["seq"]}
        if message["speech"]:
            section["size"] += len(message["content"].encode())
            words = hashed_terms_of(message["content"])
            section["private_words"] |= words
            if message["open"]:
                secret = clean["content"] != message["content"]
                section["words"] |= hashed_terms_of(clean["content"].replace(REMOVED, " ")) if secret else words
    for each in changed.values():
        each["private_words"] -= each["words"]
    return [each | {name: list(each[name]) for name in lists} for each in changed.values()]
