"""Storing an archive's facts, with their sources and endings, beside those that the user already has."""

from collections.abc import Callable
from uuid import UUID

from psycopg.types.json import Jsonb

from ..memory.archive import FactVersion
from ..memory.facts import FactWriter
from ..memory.secrets import redact
from ..memory.statements import same_value


async def store_versions(
    writer: FactWriter, user: str, versions: list[FactVersion], own_id: Callable[[UUID], UUID], *, trusted: bool
) -> int:
    """Returns how many current facts are new. `own_id` gives the id under which one of the archive's is stored."""
    tx = writer.tx
    rows, sources = [], []
    for version in versions:
        id = own_id(version.version_id)
        row = version.model_dump(exclude={"sources"}) | {"id": id, "lineage": own_id(version.id)}
        row |= {"text": redact(version.text), "value": redact(version.value)}
        if not trusted and version.origin.startswith("operator"):
            row["origin"] = "stated"
        rows.append(row)
        sources += [source.model_dump() | {"fact": id, "quote": redact(source.quote)} for source in version.sources]
    stored = await tx.rows(
        """
        insert into facts (id, lineage, user_id, status, category, subject, attribute, value, many, text,
                           confidence, importance, origin, valid_from, valid_to, confirmed_at, ends_at,
                           end_is_estimate)
        select r.id, lineage, u.id, status, category, subject, attribute, value, many, text,
               confidence, importance, origin, least(valid_from, now()), valid_to, least(confirmed_at, now()),
               ends_at, end_is_estimate
        from jsonb_populate_recordset(null::facts, %s) r, users u where u.id = %s
        on conflict do nothing returning id, lineage, status
        """,
        [Jsonb(rows), user],
    )
    new = [row["id"] for row in stored]
    await tx.execute(
        """insert into fact_sources
           select fact, t.id, case when t.id is not null then message_id end, quote, at
           from jsonb_to_recordset(%s) s(fact uuid, thread_id text, message_id text, quote text, at timestamptz)
           left join threads t on t.user_id = %s and t.name = s.thread_id
           where fact = any(%s) on conflict do nothing""",
        [Jsonb(sources), user, new],
    )
    await tx.execute(
        """insert into fact_endings
           select fact, t.id, case when t.id is not null then ended_by ->> 'message_id' end,
                  least((ended_by ->> 'at')::timestamptz, now())
           from jsonb_to_recordset(%s) r(fact uuid, ended_by jsonb)
           left join threads t on t.user_id = %s and t.name = ended_by ->> 'thread_id'
           where fact = any(%s)""",
        [
            Jsonb([{"fact": row["id"], "ended_by": row["ended_by"]} for row in rows if row["ended_by"]]),
            user,
            new,
        ],
    )
    await tx.execute("select store_facts(%s, %s)", [user, [row["lineage"] for row in stored]])
    await _settle_rivals(writer, user, {row["attribute"] for row in rows if not row["many"]} - {""}, set(new))
    return sum(row["status"] == "current" for row in stored)


async def _settle_rivals(writer: FactWriter, user: str, attributes: set[str], new: set[UUID]) -> None:
    """Where the user already has another value for the same thing, the later one stands."""
    # Paired here: as a join, with statistics from before the import, this takes quadratic time.
    facts = await writer.tx.rows(
        """select id, lineage, subject, attribute, value, confirmed_at from facts
           where user_id = %s and attribute = any(%s) and status = 'current' and not many""",
        [user, list(attributes)],
    )
    present = {(fact["subject"], fact["attribute"]): fact for fact in facts if fact["id"] not in new}
    for theirs in facts:
        if theirs["id"] in new and (ours := present.get((theirs["subject"], theirs["attribute"]))):
            older, newer = (ours, theirs) if theirs["confirmed_at"] > ours["confirmed_at"] else (theirs, ours)
            await writer.merge(older["lineage"], newer["lineage"], same=same_value(ours["value"], theirs["value"]))
