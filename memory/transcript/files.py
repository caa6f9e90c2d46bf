"""What forgetting does to the photos and files that a user has sent. As with a message, they keep the original."""

import asyncio
from collections.abc import Collection
from uuid import UUID, uuid5

from ...infra.postgres import Queries
from ...infra.text import estimate_tokens
from ..masking import FORGOTTEN, Masker, without
from .dependents import Place, place_of

_TOMBSTONES = UUID("6b1c2f0e-8d47-4b5a-a3c9-52e07f19d6b4")
_HIDE = """
update files set forgotten = 'hidden', text = '', shown_name = %s
where user_id = %s and forgotten is distinct from 'hidden' and id in (
    select jsonb_array_elements(details -> 'attachments') ->> 'id'
    from unnest(%s::bigint[], %s::bigint[]) given(thread, seq) join messages using (thread, seq))
returning id, name
"""
_MATCHING = """
select id, name from files
where user_id = %s and forgotten is distinct from 'hidden' and may_match(concat_ws(' ', shown_name, text), %s)
"""
_MASK = """
update files set forgotten = 'masked', shown_name = %s, text = %s,
                 tokens = case type when 'file' then %s else tokens end
where id = %s
"""
# Tools and staff read a file's name from its message.
_DESCRIBE_AGAIN = """
update messages m set details = jsonb_set(details, '{attachments}', (
    select jsonb_agg(case when f.id is null then attachment else as_attachment(f) end order by place)
    from jsonb_array_elements(details -> 'attachments') with ordinality sent(attachment, place)
    left join files f on f.id = attachment ->> 'id'))
from thread_files s
where s.file = any(%s) and m.thread = s.thread
  and m.details -> 'attachments' @> jsonb_build_array(jsonb_build_object('id', s.file))
returning m.thread, m.seq
"""


async def forget_in_files(q: Queries, user: str, masker: Masker, wiped: Collection[Place]) -> dict[str, str]:
    """Files of the `wiped` messages go from every prompt, and others lose the clauses that carry a trace.

    Returns the names of those that have changed, by id.
    """
    places = [[each.thread for each in wiped], [each.seq for each in wiped]]
    changed = await q.rows(_HIDE, [FORGOTTEN, user, *places]) if wiped else []
    for file in await q.rows(_MATCHING, [user, masker.pattern]) if masker.pattern else ():
        # One at a time, since each may be long.
        for row in await q.rows("select shown_name, text from files where id = %s", [file["id"]]):
            name = masker.values(row["shown_name"])
            text = without(row["text"], await asyncio.to_thread(masker.clauses, row["text"]))
            if (name, text) != (row["shown_name"], row["text"]):
                await q.execute(_MASK, [name, text, estimate_tokens(text), file["id"]])
                changed.append(file)
    return {file["id"]: file["name"] for file in changed}


def tombstone_of_file(id: str) -> UUID:
    """Its entry in `forgotten`, by which an export from before is recognised."""
    return uuid5(_TOMBSTONES, id)


async def describe_again(q: Queries, files: Collection[str]) -> set[Place]:
    """Give these files their present names in the messages that have them. Returns those messages."""
    return set(map(place_of, await q.rows(_DESCRIBE_AGAIN, [list(files)]))) if files else set()
