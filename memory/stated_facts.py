"""Facts that are stated outright. They are stored at once, with no model, and the extractor files them later."""

from datetime import UTC, datetime
from uuid import UUID

from ..infra.errors import Refusal
from ..infra.text import storable
from .facts import FactWriter, Source, Statement
from .secrets import REMOVED, redact

LONGEST_FACT = 2000


def stated_fact(text: str) -> Statement:
    text = storable(text).strip()
    if not 0 < len(text) <= LONGEST_FACT:
        raise Refusal("invalid_request", f"A memory needs between 1 and {LONGEST_FACT} characters of text.")
    if REMOVED in redact(text):
        raise Refusal("holds_secret", "That looks like a password, a key or a card number, so it was not stored.")
    return Statement(text=text, value=text, source=Source(text, datetime.now(UTC)))


async def file_stated_fact(writer: FactWriter, id: UUID, statements: list[Statement]) -> None:
    """Give it the subject and attribute that the extractor found, so that it can supersede and be superseded."""
    tx = writer.tx
    stated = await tx.row(
        "update facts set (subject, attribute, many) = ('user', 'note', true) where id = %s returning *", [id]
    )
    if stated is None or not statements:
        return
    rows = await tx.rows("select quote, at, thread, message_id from fact_sources where fact = %s order by at", [id])
    sources = [Source(**row) for row in rows]
    await tx.execute("delete from facts where id = %s", [id])
    if len(statements) == 1:
        statements[0].text = stated["text"]
    # Whoever stated it holds its id, which must go on working.
    first = statements[0]
    first.id = id
    for statement in statements:
        statement.origin, statement.confidence, statement.doubtful = stated["origin"], stated["confidence"], False
        statement.importance = max(statement.importance, stated["importance"])
        statement.category = statement.category if stated["category"] == "fact" else stated["category"]
        statement.source = sources[-1]
        lineage = await writer.record(statement)
        if not await tx.value("select true from facts where id = %s", [statement.id]):
            await writer.insert(statement, lineage, "merged")
        for source in sources[:-1]:
            await writer.add_source(statement.id, source)
        if statement is first:
            # A fact that was corrected before it was filed has a history to bring along.
            await tx.execute("update facts set lineage = %s where lineage = %s", [lineage, stated["lineage"]])
    writer.changed.add(stated["lineage"])
