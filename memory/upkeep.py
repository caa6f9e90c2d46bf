"""The daily round: merge duplicates, let old memories go cold, and offer the extractor what it has not managed."""

from datetime import UTC, datetime, timedelta
from typing import Any

from ..infra.postgres import Database
from . import transcript
from .facts import FactWriter, plain, writing_facts

# An import brings old messages that have had no chance to be recalled, so their time counts from the import.
_STALE = f"""
    not m.cold and not m.standing and m.recalled_at is null and m.at < %(cutoff)s
    and not exists (select from facts where lineage = m.id and status = 'current' and category = 'constraint')
    and not {transcript.RECENTLY_IMPORTED}
"""


async def upkeep(db: Database, cold_after_days: int) -> None:
    cutoff = datetime.now(UTC) - timedelta(days=cold_after_days)
    users = await db.rows(
        f"""select user_id from memories m where {_STALE}
            union select user_id from facts where status = 'current' group by user_id, subject
                  having count(*) >
                         count(distinct regexp_replace(lower(value), '[[:space:][:punct:]。！]', '', 'g'))""",
        {"cutoff": cutoff},
    )
    for row in users:
        async with writing_facts(db, row["user_id"]) as writer:
            await _merge_duplicates(writer)
            await writer.tx.execute(
                f"update memories m set cold = true where user_id = %(user)s and {_STALE}",
                {"user": writer.user, "cutoff": cutoff},
            )

    unfiled = await db.rows("select distinct user_id from facts where attribute = '' and status = 'current'")
    for user in await transcript.users_to_extract(db) | {row["user_id"] for row in unfiled}:
        async with writing_facts(db, user) as writer:
            await transcript.retry_set_aside(writer.tx, user)
            await writer.tx.execute("select queue_extraction(%s)", [writer.user])
    for row in await db.rows("select thread from summaries where summary_read < summarized_through"):
        await db.execute("select queue_summary(%s, 0)", [row["thread"]])


async def _merge_duplicates(writer: FactWriter) -> None:
    """Only facts that say the very same. "Budget 5000" and "budget 50000" are all but identical to an embedder."""
    facts = await writer.tx.rows(
        """select lineage, subject, attribute, value, text from facts f
           where user_id = %s and status = 'current' and attribute <> ''
             and not exists (select from facts where lineage = f.lineage and status = 'proposed')
           order by valid_from, id""",
        [writer.user],
    )
    first: dict[tuple[str, ...], Any] = {}
    for fact in facts:
        keys: list[tuple[str, ...]] = [(fact["subject"], fact["attribute"], plain(fact["value"]))]
        # One sentence may hold two facts, so the same text counts only with the same value.
        keys.append((fact["subject"], "", plain(fact["text"]), plain(fact["value"])))
        kept = next((first[key] for key in keys if key in first), None)
        if kept:
            await writer.merge(fact["lineage"], kept)
        for key in keys:
            first.setdefault(key, kept or fact["lineage"])
