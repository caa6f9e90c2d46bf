"""A visitor's memory becomes an account's. Whoever had the browser may have written it, so the account's word stands.

Most of what a visitor said has not been read for facts by the time they sign in. So the rules hold twice: for their
facts at the merge, and for what the extractor finds in their messages later. The latter knows a visitor's word by its
`seq`, which `as_visitor` in merging.sql puts before all that the account has said.
"""

import re
from collections.abc import Awaitable, Callable
from uuid import UUID

from psycopg.rows import DictRow

from ..infra.postgres import Queries
from . import topics
from .facts import FactWriter
from .forgetting import forget_statement, forget_within
from .sentences import sentences
from .statements import Statement, digest, is_instruction, plain, same_value

_ALLERGY = re.compile("allerg|过敏", re.IGNORECASE)
_FACTS = """
select lineage, status, category, subject, attribute, value, text, many, importance,
       exists (select from fact_sources where fact = f.id and thread is null) as stated_outside_chat
from facts f where user_id = %s
"""


class _OwnFacts:
    """The account's facts, by what they are about."""

    def __init__(self, facts: list[DictRow]) -> None:
        self._by_value = {(fact["status"], _matter(fact), plain(fact["value"])): fact for fact in facts}
        self._exclusive = {_matter(fact): fact for fact in facts if fact["status"] == "current" and not fact["many"]}

    def same_as(self, fact: DictRow, status: str = "current") -> DictRow | None:
        return self._by_value.get((status, _matter(fact), plain(fact["value"])))

    def rival_of(self, fact: DictRow) -> DictRow | None:
        """The one that says the same, or that leaves no room for this value."""
        has_one_value = fact["attribute"] and not fact["many"]
        return self.same_as(fact) or (self._exclusive.get(_matter(fact)) if has_one_value else None)


async def merge_memory(writer: FactWriter, visitor: str, move_threads: Callable[[], Awaitable[None]]) -> int:
    """Returns how many facts the account has gained. The writer's transaction holds both users."""
    tx, theirs = writer.tx, await writer.tx.rows(_FACTS, [visitor])
    own = _OwnFacts(await tx.rows(_FACTS + "and status in ('current', 'ended')", [writer.user]))
    await _leave_behind(FactWriter(tx, visitor), theirs, own, await _forgotten(tx, writer.user))
    moved = await tx.rows(_FACTS + "and status = 'current'", [visitor])
    await move_threads()
    await tx.execute("select move_memory(%s, %s)", [visitor, writer.user])
    gained = 0
    for fact in moved:
        if rival := own.rival_of(fact):
            await writer.merge(fact["lineage"], rival["lineage"], same=same_value(fact["value"], rival["value"]))
        else:
            gained += 1
    return gained


async def _leave_behind(visitor: FactWriter, theirs: list[DictRow], own: _OwnFacts, forgotten: set[str]) -> None:
    """It is done while the visitor is still apart, so that forgetting reaches nothing of the account's."""
    current = [fact for fact in theirs if fact["status"] == "current"]
    to_forget = {
        fact["lineage"]
        for fact in theirs
        if _is_among(forgotten, fact["subject"], fact["attribute"], fact["value"]) and not own.same_as(fact)
    }
    if to_forget:
        await forget_within(visitor, to_forget)
    over = [fact["lineage"] for fact in current if own.same_as(fact, "ended") and not own.same_as(fact)]
    await _delete(visitor, [*over, *(fact["lineage"] for fact in current if _is_pinned_or_instruction(fact))])
    await visitor.publish()


async def from_visitor_kept(writer: FactWriter, stated: UUID | None, statements: list[Statement]) -> list[Statement]:
    """Those that may be recorded, of what the extractor has found in one message or in one `stated` fact."""
    if not any((statement.source.seq or 0) < 0 for statement in statements):
        return statements
    forgotten = await _forgotten(writer.tx, writer.user)
    own = _OwnFacts(await writer.tx.rows(_FACTS + "and status = 'current'", [writer.user]))
    kept = []
    for each in statements:
        said = {"subject": each.subject, "attribute": each.attribute, "value": each.value}
        if _is_among(forgotten, **said) and not own.same_as(said):
            await forget_statement(writer, each)
        elif not is_instruction(each.category, each.importance):
            kept.append(each)
    if stated and len(kept) < len(statements):
        await _delete(writer, await writer.tx.value("select array(select lineage from facts where id = %s)", [stated]))
        return []
    return kept


async def _forgotten(tx: Queries, user: str) -> set[str]:
    return set(await tx.value("select array(select distinct digest from forgotten where user_id = %s)", [user]))


def _is_among(forgotten: set[str], subject: str, attribute: str, value: str) -> bool:
    """A fact that was stated outright has no attribute, or is a note, until the extractor finds one."""
    names = [("", ""), ("user", "note"), *((subject, name) for name in topics.names_of(attribute))]
    return any(digest(*name, value) in forgotten for name in names)


def _is_pinned_or_instruction(fact: DictRow) -> bool:
    """An allergy is kept. It is told by its text: a pin may not be filed yet, and an edit keeps the attribute."""
    if fact["category"] == "constraint":
        is_allergy = _ALLERGY.search(fact["text"]) and len(sentences(fact["text"])) == 1
        return fact["stated_outside_chat"] and not is_allergy
    return is_instruction(fact["category"], fact["importance"])


def _matter(fact: DictRow) -> tuple[str, str]:
    return fact["subject"], topics.topic(fact["attribute"])


async def _delete(writer: FactWriter, lineages: list[UUID]) -> None:
    gone = await writer.tx.rows("delete from facts where lineage = any(%s) returning memory_id", [lineages])
    if gone:
        ids = [row["memory_id"] for row in gone]
        await writer.tx.execute("select publish_facts(%s, %s, %s)", [writer.user, lineages, ids])
