"""Bounding the text that is read at once. A thousand messages may have 100 KB between them, or 300 MB."""

from collections.abc import Iterable, Iterator
from typing import Literal, LiteralString

from psycopg.rows import DictRow

from ...infra.postgres import Queries

# So much is fetched and worked on in one step. The event loop takes a few milliseconds to decode it.
STEP_BYTES = 500_000
PAGE_BYTES = 8_000_000
LAST = 2**63 - 1

# Of a row `m`. Postgres knows both without reading the values.
SIZE: LiteralString = "(octet_length(m.content) + pg_column_size(m.details))"

Messages = Literal["messages", "transcript", "staff_messages"]


def in_steps(threads: Iterable[DictRow]) -> Iterator[list[int]]:
    """The `id` of each, in groups whose `size` fits a step. The smallest come first, and a larger one comes alone."""
    step, total = [], 0
    for thread in sorted(threads, key=lambda thread: thread["size"]):
        if step and total + thread["size"] > STEP_BYTES:
            yield step
            step, total = [], 0
        step.append(thread["id"])
        total += thread["size"]
    if step:
        yield step


async def page_length(
    db: Queries, source: Messages, thread: int, limit: int, after: int | None, *, newest_first: bool
) -> int:
    """`limit`, or less if so many messages would make a page of over `PAGE_BYTES`."""
    order = "m.seq < %s order by m.seq desc" if newest_first else "m.seq > %s order by m.seq"
    full_at = await db.value(
        f"""select min(number) from (
                select row_number() over so_far as number, sum(size) over so_far as total
                from (select {SIZE} as size from {source} m where m.thread = %s and {order} limit %s) page
                window so_far as (rows unbounded preceding)) counted
            where total >= %s""",
        [thread, after or (LAST if newest_first else 0), limit, PAGE_BYTES],
    )
    return full_at or limit
