"""What summaries and episodes read in the chat tables and the ledger. All text that they keep is `shown_messages`."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from psycopg.rows import DictRow

from ...infra.postgres import Queries


class Stretch(NamedTuple):
    """A thread's messages from one `seq` to another, both included."""

    thread: int
    first: int
    last: int


_ENDED = "case when m.role = 'user' then ended_in(m.thread, m.id) end as ended"


def _columns(rows: Collection[tuple[object, ...]], width: int) -> list[list[object]]:
    return [[row[column] for row in rows] for column in range(width)]


async def owner_of(q: Queries, thread: int) -> DictRow | None:
    return await q.row(
        "select user_id, timezone from threads t join users u on u.id = t.user_id where t.id = %s", [thread]
    )


async def unused_since_upgrade(q: Queries, threads: list[int]) -> list[int]:
    return await q.value(
        """select array(select t from installation i, unnest(%s::bigint[]) t where i.episodes_after > 0
                        and (select max(seq) from messages where thread = t) <= i.episodes_after)""",
        [threads],
    )


async def to_summarize(q: Queries, stretch: Stretch, limit: int | None = None) -> list[DictRow]:
    return await q.value("select messages_to_summarize(%s, %s, %s, %s)", [*stretch, limit])


async def has_results(q: Queries, thread: int) -> bool:
    """Those of background calls come as news."""
    return await q.value(
        "select exists (select from messages where thread = %s and role in ('tool', 'system'))", [thread]
    )


async def users_messages(q: Queries, keys: Collection[tuple[int, str]]) -> list[DictRow]:
    """Those of these messages, each a thread and an id, that are still shown."""
    return await q.rows(
        f"""select m.thread, m.id, m.content, m.outdated, {_ENDED}
            from unnest(%s::bigint[], %s::text[]) given(thread, id),
            lateral (select * from shown_messages where (thread, id) = (given.thread, given.id) limit 1) m""",
        _columns(keys, 2),
    )


async def changes(q: Queries, changed: Collection[tuple[int, int]]) -> list[DictRow]:
    """These messages, each a thread and a `seq`. `reworded` is false for a reply that has only left recall."""
    return await q.rows(
        """select thread, seq, id,
                  not (role = 'assistant' and retired and masked is null and not outdated and not hidden) as reworded
           from unnest(%s::bigint[], %s::bigint[]) given(t, s),
           lateral (select * from messages where (thread, seq) = (t, s) limit 1) m""",
        _columns(changed, 2),
    )


async def lost_words(q: Queries, wanted: Collection[tuple[int, int, str]]) -> set[tuple[int, str]]:
    """Which threads have lost which words. Each of `wanted` is a changed message's thread and `seq`, and words."""
    rows = await q.rows(
        """select distinct t, word from unnest(%s::bigint[], %s::bigint[], %s::text[]) given(t, s, words),
           lateral (select lower(content) as before,
                           case when retired or outdated or hidden then '' else lower(masked ->> 'content') end as after
                    from messages where (thread, seq) = (t, s) limit 1) m,
           string_to_table(words, ' ') word
           where strpos(before, word) > 0 and strpos(coalesce(after, ''), word) = 0""",
        _columns(wanted, 3),
    )
    return {(row["t"], row["word"]) for row in rows}


async def in_retired_replies(q: Queries, thread: int, words: list[str]) -> bool:
    return await q.value(
        """select exists (select from shown_messages, unnest(%s::text[]) word
                          where thread = %s and retired and strpos(lower(content), word) > 0)""",
        [words, thread],
    )


async def first_replaced(q: Queries, thread: int, message_ids: list[str]) -> int | None:
    """The `seq` at which the earliest of these messages' turns began. A retry moves that message to a later turn."""
    return await q.value(
        """select min(seq) from messages where turn in (select id from turns where thread = %(thread)s and id >= (
               select min(turn) from messages where thread = %(thread)s and id = any(%(ids)s)))""",
        {"thread": thread, "ids": message_ids},
    )


# Episodes


async def with_new_actions(q: Queries, threads: list[int]) -> list[int]:
    """Those of these threads whose last entry in the ledger is in no episode yet."""
    return await q.value(
        """select array(
               select t from unnest(%s::bigint[]) t
               where (select max((select seq from messages where (thread, id) = (a.thread, a.message_id)))
                      from actions a where thread = t)
                   > (select coalesce(max(last_seq), 0) from episodes where thread = t))""",
        [threads],
    )


async def calls_in(q: Queries, stretches: Sequence[Stretch]) -> list[DictRow]:
    """The calls of turns that are not private, with their results and their `entry` in the ledger, if they have one.

    `n` is the stretch's place. A call that is hidden has only its entry. `said` is what the user wrote just before.
    """
    return await q.rows(
        f"""
        select s.n - 1 as n, s.first, m.thread, m.run is null as imported, shown.after_private,
               coalesce(call ->> 'name', a.tool) as tool,
               call -> 'args' as args, result.status, result.content as result,
               result.seq > s.last as answered_later,
               case when a.seq is not null then jsonb_build_object(
                   'status', a.status, 'started', a.started_at is not null, 'background', a.job is not null,
                   'args', case when a.decision = 'edit' and call is not null then a.args end,
                   'result', case when a.job is not null and call is not null then left(a.result, 20000) end)
               end as entry,
               array(select to_jsonb(said) from (
                   select seq, memory, outdated, left(content, 2000) as content, {_ENDED}
                   from (select * from shown_messages earlier where thread = m.thread and seq < m.seq
                         order by seq desc limit 20) m
                   where role = 'user' and not details ?| '{{refused,aside}}') said order by seq) as said
        from unnest(%s::bigint[], %s::bigint[], %s::bigint[]) with ordinality s(thread, first, last, n)
        cross join lateral (select thread, seq, id, turn, run, jsonb_array_length(details -> 'tool_calls') as calls
                            from transcript where thread = s.thread and seq between s.first and s.last
                              and memory = 'on' and details ? 'tool_calls' offset 0) m
        cross join generate_series(0, m.calls - 1) place
        left join lateral (select details -> 'tool_calls' -> place as call, after_private from shown_messages
                           where (thread, seq) = (m.thread, m.seq) and not details ? 'refused' limit 1) shown on true
        left join lateral (select * from actions
                           where (thread, message_id, position) = (m.thread, m.id, place) limit 1) a on true
        left join lateral (
            select seq, details ->> 'status' as status,
                   case when not outdated then left(content, 20000) end as content
            from (select * from shown_messages where turn = m.turn offset 0) in_turn
            where seq > m.seq and details ->> 'call_id' = call ->> 'id' order by seq limit 1) result on true
        where call is not null or a.seq is not null order by s.n, m.seq, place
        """,
        _columns(stretches, 3),
    )


async def where_said(q: Queries, values: Collection[tuple[int, str]]) -> dict[tuple[int, str], DictRow]:
    """For each thread and value: whether it is `shown` at all, is in a `private` turn, and is known `openly`.

    It is known openly if the user wrote it in a turn that is not private, or if it came before the first that is.
    """
    rows = await q.rows(
        """select t, value, said.* from unnest(%s::bigint[], %s::text[]) given(t, value), lateral (
               select count(*) > 0 as shown, coalesce(bool_or(memory <> 'on'), false) as private,
                      coalesce(bool_or(memory = 'on' and (role = 'user' or not after_private)), false) as openly
               from shown_messages where thread = t and strpos(content, value) > 0) said""",
        _columns(values, 2),
    )
    return {(row["t"], row["value"]): row for row in rows}
