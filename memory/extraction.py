"""The job that turns a user's new messages, and the facts that they stated outright, into filed facts."""

import asyncio
from collections import Counter
from dataclasses import replace
from itertools import takewhile
from typing import Any
from uuid import uuid4

from psycopg.rows import DictRow

from ..infra.postgres import Database
from ..infra.settings.memory import MemorySettings
from ..infra.usage import used_for
from ..models import Model, ModelError
from . import assistant_notes, prompts, transcript
from .batches import cost, drain, fitting, pieces, room
from .conversation import Said, conversation, shown
from .fact_checks import checked, holds_any
from .facts import FactWriter, writing_facts
from .forgetting import forget_statement
from .known_facts import known_facts, shown_fact
from .merging import from_visitor_kept
from .quotes import find_quote
from .recall import Recall
from .stated_facts import file_stated_fact
from .statements import Statement, digest
from .topics import are_related, has_many_values
from .transcript.extraction import as_shown_now, mark_extraction, to_extract

_UNFILED = """
    select id as stated_fact, text, origin, valid_from as at,
           (select max(seq) from fact_sources where fact = f.id) as seq
    from facts f where user_id = %s and attribute = '' and status = 'current' order by valid_from limit %s
"""


class Extraction:
    """One run of the job, for one user."""

    def __init__(self, db: Database, recall: Recall, model: Model, settings: MemorySettings, user: str) -> None:
        self.db = db
        self.recall = recall
        self.model = model
        self.user = user
        self.never_kept = settings.facts_never_kept
        self.instructions = prompts.instructions(settings)
        self.room_for_known = room(model, self.instructions) // 3
        self.room_for_messages = 2 * self.room_for_known

    async def run(self, attempts: int = 0) -> None:
        await self.db.execute("update users set extraction_queued = false where id = %s", [self.user])
        await drain(self._load, self._digest, self._set_aside, attempts)
        await self.db.execute("select hurry_summaries(%s)", [self.user])

    async def _load(self, limit: int) -> tuple[list[Said], bool]:
        rows = await to_extract(self.db, self.user, limit + 1) + await self.db.rows(_UNFILED, [self.user, limit + 1])
        rows.sort(key=lambda row: (row["seq"] or 0, row["at"]))
        timezone = await self.db.value("select timezone from users where id = %s", [self.user])
        # Read together, a note could have the model put words into the user's mouth.
        alike = list(takewhile(lambda row: _is_note(row) == _is_note(rows[0]), rows[:limit]))
        pending = await asyncio.to_thread(conversation, alike, timezone)
        batch = fitting(pending, lambda said: cost(shown([said])), self.room_for_messages) or pending[:1]
        return batch, len(rows) > len(batch)

    async def _digest(self, batch: list[Said]) -> bool:
        known = await known_facts(self.db, self.recall, self.user, batch, self.room_for_known)
        found: dict[Said, list[Statement]] = {said: [] for said in batch}
        fiction: set[Said] = set()
        for question in self._questions(batch, known):
            # Imported messages have no `seq` here, and come first.
            with used_for("import" if batch[0].message_id and batch[0].seq is None else "extraction"):
                answer = await self.model.structured_from(self.instructions, question, prompts.Extraction)
            if len(batch) > 1 and len({fact.quote for fact in answer.facts}) == prompts.MOST_FACTS:
                raise ModelError("reply_cut_off", "These messages may hold more facts than fit in one answer.")
            fiction |= _fiction(batch, answer)
            for fact in answer.facts:
                if (result := checked(fact, batch, known)) and self._may_be_kept(result[1]):
                    found[result[0]].append(result[1])

        async with writing_facts(self.db, self.user) as writer:
            if not await self._unchanged(writer, batch, known):
                return False
            await mark_extraction(writer.tx, _messages([said for said in batch if said not in fiction]), "done")
            if fiction:
                await mark_extraction(writer.tx, _messages(list(fiction)), "fiction")
            for thread in {said.thread for said in fiction}:
                await writer.tx.execute("select mark_fiction(%s)", [thread])
            _name_alike([each for statements in found.values() for each in statements])
            for said, all_found in found.items():
                statements = await from_visitor_kept(writer, said.stated_fact, all_found)
                if said.stated_fact:
                    await file_stated_fact(writer, said.stated_fact, statements or _within(said, found))
                elif said not in fiction:
                    await self._record(writer, statements)
        return True

    def _questions(self, batch: list[Said], known: list[DictRow]) -> list[dict[str, Any]]:
        """One, or several for a message that is too long for one."""
        question = {"known": [{"n": n, **shown_fact(fact)} for n, fact in enumerate(known, 1)], **shown(batch)}
        if len(batch) > 1:
            return [question]
        [message] = question["messages"]
        around = cost([question.get("earlier"), message | {"user": ""}])
        parts = pieces(batch[0].text, max(100, self.room_for_messages - around))
        return [question | {"messages": [message | {"user": part}]} for part in parts]

    def _may_be_kept(self, statement: Statement) -> bool:
        return not holds_any(self.never_kept, statement.attribute, statement.text, statement.source.quote)

    async def _unchanged(self, writer: FactWriter, batch: list[Said], known: list[DictRow]) -> bool:
        """Whether all that the model saw is still so. It may be corrected, replaced, masked, forgotten or erased."""
        facts = {fact["id"]: (fact["status"], fact["text"]) for fact in known}
        facts |= {said.stated_fact: ("current", said.stored_text) for said in batch if said.stated_fact}
        rows = await writer.tx.rows("select id, status, text from facts where id = any(%s)", [list(facts)])
        read = {key: content for said in batch for key, content in said.context.items()}
        read |= {(said.thread, said.message_id): said.stored_text for said in batch if not said.stated_fact}
        now = await as_shown_now(writer.tx, read)
        return (
            facts == {row["id"]: (row["status"], row["text"]) for row in rows}
            and read == {key: message["content"] for key, message in now.items()}
            and all(now[key]["extraction"] == "pending" for key in _messages(batch))
        )

    async def _record(self, writer: FactWriter, statements: list[Statement]) -> None:
        for statement in _in_order(statements):
            source = statement.source
            forgotten_at = await writer.tx.value(
                "select max(at) from forgotten where user_id = %s and digest = %s",
                [self.user, digest(statement.subject, statement.attribute, statement.value)],
            )
            said_in = [(source.thread, source.message_id)]
            messages = await transcript.find(writer.tx, self.user, said_in) if forgotten_at else []
            if any(message["at"] <= forgotten_at for message in messages):
                await forget_statement(writer, statement)
            else:
                await writer.record(statement)

    async def _set_aside(self, said: Said) -> None:
        async with writing_facts(self.db, self.user) as writer:
            if said.stated_fact:
                await file_stated_fact(writer, said.stated_fact, [])
            else:
                await mark_extraction(writer.tx, _messages([said]), "set_aside")


def _is_note(row: DictRow) -> bool:
    return row.get("origin") == assistant_notes.ORIGIN


def _messages(batch: list[Said]) -> list[transcript.MessageKey]:
    return [(said.thread, said.message_id) for said in batch if not said.stated_fact]


def _fiction(batch: list[Said], answer: prompts.Extraction) -> set[Said]:
    """Code finds the role-play that is announced. The model may find more, and may say where it has ended."""
    return {
        said
        for number, said in enumerate(batch, 1)
        if not said.stated_fact and (number in answer.fiction or (said.words.is_play and number not in answer.real))
    }


def _name_alike(statements: list[Statement]) -> None:
    """A model has no number for a fact of the same batch, and may call a budget "car_budget" once it has changed."""
    for place, later in enumerate(statements):
        for earlier in statements[:place] if later.is_change and not later.lineage else ():
            same_matter = earlier.subject == later.subject and are_related(earlier.attribute, later.attribute)
            same_chat = earlier.source.thread == later.source.thread
            if same_matter and same_chat and earlier.source.message_id != later.source.message_id:
                later.attribute = earlier.attribute


def _in_order(statements: list[Statement]) -> list[Statement]:
    """One message's statements, endings first. Two values that it gives for one attribute hold side by side."""
    values = Counter((each.subject, each.attribute) for each in statements if not (each.ended or each.is_change))
    for each in statements:
        each.many |= values[each.subject, each.attribute] > 1 and has_many_values(each.attribute, claimed=True)
    return sorted(statements, key=lambda each: not each.ended)


def _within(stated: Said, found: dict[Said, list[Statement]]) -> list[Statement]:
    """`remember` states a sentence of a message as a fact, and a model that is shown both reports it once."""
    statements = (statement for said in found if not said.stated_fact for statement in found[said])
    return [replace(each, id=uuid4()) for each in statements if find_quote(each.source.quote, stated.text)]
