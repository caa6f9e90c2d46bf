"""Storing an archive. It commits in small steps and skips what is there, so a broken import can simply be repeated."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, cast
from uuid import UUID, uuid5

from psycopg.types.json import Jsonb

from ..files.store import Files
from ..infra.errors import Refusal
from ..infra.messages import Message
from ..infra.postgres import Database, Queries
from ..infra.users import lock_user
from ..memory import Memory
from ..memory.archive import IMPORTED, Archive, Conversation, FactVersion, ImportedMessage
from ..memory.fact_checks import holds_any
from ..memory.facts import FactWriter, writing_facts
from ..memory.forgetting import tombstone_of
from ..memory.masking import is_empty
from ..memory.recall import prepare
from ..memory.secrets import redact, redact_all
from ..memory.stored_episodes import as_story
from . import labels
from .file_archive import restore_files
from .imported_facts import store_versions
from .imported_turns import fields_of, in_turns
from .ratings import import_ratings

_STEP = 1000


@dataclass
class Imported:
    """How much was new."""

    conversations: int = 0
    messages: int = 0
    facts: int = 0
    skipped_messages: int = 0


async def import_archive(
    memory: Memory, user: str, archive: Archive, *, trusted: bool = True, files: Files | None = None
) -> Imported:
    """What it stores can be searched when it returns. Without `files`, attachments are left out."""
    never_kept = memory.settings.facts_never_kept
    # Some have not been through the extractor, which would have kept these out.
    archive.facts = [
        fact for fact in archive.facts if fact.attribute not in ("", IMPORTED) or not holds_any(never_kept, fact.text)
    ]
    imported = await Importing(memory.db, user, archive, trusted=trusted, files=files).run()
    await memory.recall.index_user(user)
    return imported


class Importing:
    """One import. `trusted` says that it comes from a holder of the service key."""

    def __init__(self, db: Database, user: str, archive: Archive, *, trusted: bool, files: Files | None = None) -> None:
        self.db = db
        self.user = user
        self.archive = archive
        self.trusted = trusted
        self.files = files
        self.counts = Imported()
        self.own: set[UUID] = set()
        self.forgotten: set[UUID] = set()

    async def run(self) -> Imported:
        archive = self.archive
        await self.db.execute(
            """insert into users (id, timezone) values (%s, %s)
               on conflict (id) do update set timezone = coalesce(users.timezone, excluded.timezone)""",
            [self.user, archive.timezone],
        )
        await self._look_up_ids()
        tombstones = [entry.model_dump() | {"id": self._id(entry.id)} for entry in archive.forgotten]
        await self.db.execute(
            """insert into forgotten select %s, id, digest, least(at, now())
               from jsonb_populate_recordset(null::forgotten, %s) on conflict do nothing""",
            [self.user, Jsonb(tombstones)],
        )
        self.forgotten = set(
            await self.db.value("select array(select id from forgotten where user_id = %s)", [self.user])
        )
        for conversation in archive.conversations:
            await self._conversation(conversation)
        if archive.thread_metadata:
            await labels.restore(self.db, self.user, archive.thread_metadata)

        lineages: dict[UUID, list[FactVersion]] = defaultdict(list)
        for version in archive.facts:
            if self.own.isdisjoint({self._id(version.id), self._id(version.version_id)}):
                lineages[version.id].append(version)
        facts = list(lineages.values())
        for start in range(0, len(facts), _STEP):
            async with self._step() as writer:
                versions = [version for fact in facts[start : start + _STEP] for version in fact]
                self.counts.facts += await store_versions(writer, self.user, versions, self._id, trusted=self.trusted)
        # Once, since both the profile and the follow-up read all that the user has.
        async with writing_facts(self.db, self.user) as writer:
            if archive.extract:
                await writer.tx.execute(
                    """update facts set (subject, attribute, many) = ('', '', false)
                       where id = any(%s) and user_id = %s and attribute = %s and status = 'current'""",
                    [[self._id(version.version_id) for version in archive.facts], self.user, IMPORTED],
                )
            await writer.tx.execute("select choose_profile(%s)", [self.user])
        await self.db.execute(
            """select queue_extraction(%(user)s)
               where exists (select from messages_to_extract where user_id = %(user)s and extraction = 'pending')
                  or exists (select from facts where user_id = %(user)s and attribute = '' and status = 'current')""",
            {"user": self.user},
        )
        return self.counts

    @asynccontextmanager
    async def _step(self) -> AsyncIterator[FactWriter]:
        """Like `writing_facts`, but what follows from the changes is left to the next writer, or the import's end."""
        async with self.db.transaction() as tx:
            await lock_user(tx, self.user)
            yield (writer := FactWriter(tx, self.user))
            await writer.publish()

    async def _look_up_ids(self) -> None:
        """Which of the archive's ids the user has, as they are or as an earlier import changed them."""
        archive = self.archive
        ids = {entry.id for entry in archive.forgotten}
        ids.update(id for version in archive.facts for id in (version.id, version.version_id))
        for conversation in archive.conversations:
            ids.update(episode.id for episode in conversation.episodes)
            for message in conversation.messages:
                ids.update(message.recalled or (), (marks.id for marks in message.memories))
        given = list(ids)
        for start in range(0, len(given), _STEP):
            step = given[start : start + _STEP]
            rows = await self.db.rows(
                """select id, exists (select from forgotten f where (f.user_id, f.id) = (%(user)s, given.id)) as gone,
                          %(user)s in ((select user_id from memories where id = given.id),
                                       (select user_id from facts where id = given.id),
                                       (select user_id from facts where lineage = given.id limit 1)) as kept
                   from unnest(%(ids)s::uuid[]) given(id)""",
                {"user": self.user, "ids": step + [self._id(id) for id in step]},
            )
            self.own.update(row["id"] for row in rows if row["gone"] or row["kept"])

    def _id(self, id: UUID) -> UUID:
        """An id that is not this user's may be another's, so it is changed: in the same way every time."""
        return id if id in self.own else uuid5(id, f"import:{self.user}")

    async def _conversation(self, conversation: Conversation) -> None:
        messages = in_turns(conversation, trusted=self.trusted)
        self.counts.skipped_messages += len(conversation.messages) - len(messages)
        self._hide_forgotten(conversation.id, messages)
        columns = _thread_columns(conversation, messages)
        for start in range(0, max(len(messages), 1), _STEP):
            step = messages[start : start + _STEP]
            rows, memories = await asyncio.to_thread(self._rows, step)
            sent = await restore_files(self.files, self.user, step, self.forgotten) if self.files else {}
            rows = [row | {"attachments": sent[row["id"]]} if sent.get(row["id"]) else row for row in rows]
            async with self._step() as writer:
                tx = writer.tx
                given = [self.user, columns, Jsonb(rows), Jsonb(memories)]
                [stored] = await tx.rows("select * from import_messages(%s, %s, %s, %s)", given)
                if (thread := stored["thread"]) is None:
                    raise Refusal("user_erased", "The user was erased during the import.")
                new = set(stored["new_ids"])
                await _require_repeats(tx, thread, conversation.id, [each for each in step if each.id not in new])
                await import_ratings(tx, thread, [message for message in step if message.id in new])
                if any(message.extraction == "fiction" for message in messages):
                    await tx.execute("select mark_fiction(%s)", [thread])
                if self.archive.extract:
                    ids = [message.id for message in step]
                    await tx.execute("select extract_messages(%s, %s, %s)", [self.user, thread, ids])
                if start + _STEP >= len(messages):
                    await self._working_memory(tx, thread, conversation, messages)
                    await tx.execute("select import_episodes(%s, %s)", [thread, self.archive.extract])
            self.counts.conversations += stored["is_new"]
            self.counts.messages += len(new)
            self.counts.skipped_messages += len(step) - len(new)

    def _hide_forgotten(self, thread_name: str, messages: list[ImportedMessage]) -> None:
        """Those of an export from before the user had something forgotten. Which words it was is not on record."""
        turns = {message.turn for message in messages if self._holds_forgotten(thread_name, [message])}
        for message in messages:
            message.hidden |= message.turn in turns

    def _rows(self, messages: list[ImportedMessage]) -> tuple[list[Any], list[Any]]:
        """What goes to `append_messages`, and what to `store_memories`."""
        rows, memories = [], []
        texts = redact_all([(each.masked or each).content for each in messages])
        for message, text in zip(messages, texts, strict=True):
            row = fields_of(message, trusted=self.trusted)
            if message.recalled is not None:
                row["recalled"] = [self._id(id) for id in message.recalled]
            passages = []
            gone = message.hidden or message.replaced or message.retired or (message.masked and is_empty(text))
            if message.memory in (None, "on") and not gone:
                # A notice or a call is no speech, even where an end user's import loses the field that says so.
                said = row | {"content": text, "notice": message.notice, "tool_calls": message.tool_calls}
                passages = prepare([cast(Message, said)], row["agent"])
            for passage, marks in zip(passages, message.memories, strict=False):
                passage["id"] = self._id(marks.id)
            # Older exports call every message pending, even a reply or a private one.
            if message.extraction not in ("done", "fiction") and not (passages and message.role == "user"):
                row["extraction"] = "skipped"
            rows.append(row)
            memories += passages
        return rows, memories

    async def _working_memory(
        self, tx: Queries, thread: int, conversation: Conversation, messages: list[ImportedMessage]
    ) -> None:
        if not conversation.summary and not conversation.episodes:
            return
        # A thread that has moved on keeps its own summary, and what was forgotten or replaced since must not return.
        gone = [message.id for message in messages if message.hidden or message.replaced]
        restored = await tx.value(
            """
            insert into summaries as s (thread, summary, summarized_through, summary_due, summary_read)
            select %(thread)s, %(summary)s, through.seq, through.seq,
                   coalesce((select seq from messages where thread = %(thread)s and id = %(read)s), 0)
            from (select coalesce(max(seq), 0) from messages
                  where thread = %(thread)s and id = %(through)s) through(seq)
            where not exists (select from messages m join turns t on t.id = m.turn where m.thread = %(thread)s
                              and (hidden or t.status = 'replaced') and m.id <> all(%(gone)s))
            on conflict (thread) do update set (summary, summarized_through, summary_due, summary_read) =
                (excluded.summary, excluded.summarized_through, excluded.summary_due, excluded.summary_read)
            where s.summary is null
            returning true
            """,
            {
                "thread": thread,
                "summary": conversation.summary and conversation.summary.model_dump(exclude_unset=True),
                "through": conversation.summarized_through,
                "read": conversation.summary_read,
                "gone": [] if self._holds_forgotten(conversation.id, messages) else gone,
            },
        )
        if restored:
            episodes = [
                episode.model_dump()
                | {"id": self._id(episode.id)}
                | {"text": redact(episode.text if self.trusted else as_story(episode.text))}
                | {"agent": episode.agent or conversation.agent}
                for episode in conversation.episodes
                if self._id(episode.id) not in self.forgotten
            ]
            await tx.execute("select store_memories(%s, %s, %s)", [self.user, thread, Jsonb(episodes)])
            await tx.execute("select queue_summary(%s, 0)", [thread])

    def _holds_forgotten(self, thread_name: str, messages: list[ImportedMessage]) -> bool:
        if not self.forgotten:
            return False
        ids = [marks.id for each in messages for marks in each.memories]
        ids += [tombstone_of(thread_name, each.id, (each.masked or each).content) for each in messages]
        return any(id in self.forgotten or self._id(id) in self.forgotten for id in ids)


async def _require_repeats(tx: Queries, thread: int, name: str, skipped: list[ImportedMessage]) -> None:
    """Two systems may both number their messages from 1. One that was only edited at its source keeps its time."""
    different = skipped and await tx.value(
        """select m.id from unnest(%s::text[], %s::text[], %s::timestamptz[]) given(id, content, at),
                lateral (select * from messages where thread = %s and id = given.id offset 0) m
           where m.at <> given.at and normalize(m.content, nfkc) <> normalize(given.content, nfkc) limit 1""",
        [*([getattr(each, field) for each in skipped] for field in ("id", "content", "at")), thread],
    )
    if different:
        raise Refusal(
            "invalid_request",
            f"The conversation {name!r} is already stored, and its message {different!r} has another text and time. "
            "If these are two conversations, give the new one another id.",
        )


def _thread_columns(conversation: Conversation, messages: list[ImportedMessage]) -> dict[str, Any]:
    title = conversation.title or next((each.content for each in messages if each.role == "user"), conversation.id)
    return {
        "name": conversation.id,
        "title": " ".join(title[:400].split())[:200],
        "agent": conversation.agent,
        "plan": [step.model_dump() for step in conversation.plan],
        "updated_at": conversation.messages[-1].at if conversation.messages else None,
    }
