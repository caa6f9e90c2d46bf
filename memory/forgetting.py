"""Forgetting: what exactly goes with a fact, a message or an episode. The transcript that the user sees stays whole."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Literal
from uuid import UUID, uuid5

from psycopg.rows import DictRow
from pydantic import BaseModel, Field

from ..infra.errors import not_found
from ..infra.postgres import Database, Queries
from . import stored_summaries, transcript
from .dependents import VERSIONS, change_of
from .facts import FactWriter, lineage_of, writing_facts
from .follow_up import Change, FollowUp
from .masking import Masker, without
from .statements import Statement, digest
from .traces import Trace, telling_words, traces_of
from .transcript import dependents as messages
from .transcript.dependents import Place, Scope, place_of
from .transcript.files import tombstone_of_file
from .vocabulary import fold

_MOST_LISTED, _LONGEST_LISTED = 100, 500
# Of a message that is forgotten whole, so many characters are looked for in what answered it.
_ECHOED = 2000
# Signs, in its attribute or its text, that a fact is the name of a person, an animal, a place or a firm.
_NAMES = re.compile(r"(?i)name|called|city|town|address|employer|school|\b(?:lives? (?:in|at)|works? at)\b|叫|名字|住")
_TOMBSTONES = UUID("1f0d6c4e-5c1b-4a53-9a55-7d0b3f0c9e21")


class LostFact(BaseModel):
    id: UUID
    text: str


class LostSentence(BaseModel):
    thread_id: str
    message_id: str
    role: Literal["user", "assistant"]
    text: str


class MaskedAction(BaseModel):
    thread_id: str
    message_id: str
    tool: str


class Impact(BaseModel):
    """What forgetting takes from the agent. Each list has the first 100, and `totals` has their full lengths."""

    facts: list[LostFact] = Field(description="Deleted: the fact, its earlier versions, and others that carry it.")
    masked_facts: list[LostFact] = Field(description="Other facts that stay without it, as they will read.")
    sentences: list[LostSentence] = Field(description="Masked in every prompt. The user's transcript keeps them.")
    actions: list[MaskedAction] = Field(description="Calls and results that lose the value. That they ran stays.")
    files: list[str] = Field(default=[], description="Names of the user's files that lose it. They keep the originals.")
    replies: int = Field(description="The agent's replies that can no longer be recalled in other threads.")
    episodes: int = Field(description="Episodes that are written again without it.")
    totals: dict[Literal["facts", "masked_facts", "sentences", "actions"], int]


class _Previewed(Exception):
    """Rolls the transaction back."""


async def forget(db: Database, user: str, *ids: str, words: str = "", preview: bool = False) -> Impact:
    """Forget facts, messages or episodes by id, and whatever holds these `words`.

    A `preview` does the very same and takes it back, so it cannot differ from the real thing.
    """
    impact = None
    with suppress(_Previewed):
        async with writing_facts(db, user) as writer:
            forgetting = _Forgetting(writer)
            if not all([await forgetting.add(id) for id in ids]):
                raise not_found("memory")
            impact = await forgetting.run(words)
            if preview:
                raise _Previewed
    assert impact
    return impact


async def forget_within(writer: FactWriter, lineages: Iterable[UUID]) -> None:
    """Forget these facts in a transaction that is under way."""
    forgetting = _Forgetting(writer)
    for lineage in lineages:
        await forgetting.add(str(lineage))
    await forgetting.run("")


async def forget_statement(writer: FactWriter, statement: Statement) -> None:
    """The extractor has found a forgotten fact in a message from before it was forgotten, such as an imported one."""
    source = statement.source
    traces = await asyncio.to_thread(traces_of, statement.value, statement.text, (source.quote,))
    for message in await transcript.find(writer.tx, writer.user, [(source.thread, source.message_id)]):
        change = Change(True, list(traces), quotes={place_of(message): [source.quote]})
        await FollowUp(writer.tx, Scope(writer.user, turn=message["turn"]), change).run()


def tombstone_of(thread_name: str, message_id: str, text: str) -> UUID:
    """Stands for a message as it read before something in it was forgotten, so that no old export brings that back."""
    return uuid5(_TOMBSTONES, repr((thread_name, message_id, text)))


class _Forgetting:
    def __init__(self, writer: FactWriter) -> None:
        self._writer, self._tx, self._user = writer, writer.tx, writer.user
        self._lineages: set[UUID] = set()
        # The messages that go whole, and the memories that were named.
        self._wiped: list[DictRow] = []
        self._memories: set[str] = set()
        self._lost: list[DictRow] = []
        self._masked: list[LostFact] = []

    async def add(self, given: str) -> bool:
        """False if the user has no such memory."""
        try:
            id = UUID(given)
        except ValueError:
            return False
        if lineage := await lineage_of(self._tx, self._user, id):
            self._lineages.add(lineage)
            return True
        memory = await self._tx.row(
            "select kind, thread, message_id from memories where user_id = %s and id = %s", [self._user, id]
        )
        if memory is None:
            return False
        self._memories.add(str(id))
        if memory["kind"] == "summary":
            covered = await stored_summaries.messages_of_episode(self._tx, id)
            self._wiped += await messages.between(self._tx, *covered) if covered else []
        for message in await transcript.find(self._tx, self._user, [(memory["thread"], memory["message_id"])]):
            if memory["kind"] == "message":
                # What answers a user's message goes with it. A reply goes alone.
                turn = await messages.in_turns(self._tx, [message["turn"]])
                asked = any(each["seq"] == message["seq"] and each["role"] == "user" for each in turn)
                self._wiped += [each for each in turn if asked or each["seq"] == message["seq"]]
        return True

    async def run(self, words: str) -> Impact:
        tx = self._tx
        speech = [each for each in self._wiped if each["role"] in ("user", "assistant")]
        self._lineages.update(await self._resting_on(speech))
        versions = await tx.rows(VERSIONS + "where lineage = any(%s) order by valid_from desc", [list(self._lineages)])
        change = await change_of(tx, versions, forgotten=True)
        for source in (source for version in versions for source in version["sources"] if source["seq"]):
            change.quotes.setdefault(place_of(source), []).append(source["quote"])
        if words:
            change.traces.append(Trace(re.escape(fold(words)) + "(?![a-z0-9])", "sure"))
            change.traces += [] if versions else await asyncio.to_thread(traces_of, words, words)
        change.wiped = set(map(place_of, speech))
        change.memories |= self._memories
        change.messages |= change.wiped
        change.replies |= set(map(place_of, self._wiped))
        # The extractor may have reworded a value, as when "next Friday" becomes a date. A reply has the user's words.
        masker, quotes = Masker(change.traces), chain.from_iterable(change.quotes.values())
        said = [each["content"] for each in speech if each["role"] == "user"]
        said += [quote for quote in quotes if not masker.carries(quote)]
        change.echoes = await asyncio.to_thread(_echoes, said)

        await self._delete(versions)
        await self._drop_sources(speech)
        await messages.withdraw_requests(tx, change.wiped)
        about = [f"{version['attribute']} {version['text']}" for version in versions] or [words]
        await self._take_from_other_facts(change, names=all(map(_NAMES.search, about)))
        await tx.execute("delete from memories where id = any(%s::uuid[]) and kind = 'fact'", [list(change.memories)])
        followed = await FollowUp(tx, Scope(self._user), change).run()
        await tx.execute("delete from memories where id = any(%s::uuid[])", [list(self._memories)])
        masked = [each for each, removed in followed.masked.values() if removed or each["role"] in ("tool", "system")]
        ids = [tombstone_of(each["thread_name"], each["id"], each["content"]) for each in masked]
        ids += [id for version in self._lost for id in version["memory_ids"] if version["lineage"] in self._lineages]
        await _tombstone(
            tx, self._user, [*ids, *followed.episodes, *self._memories, *map(tombstone_of_file, followed.files)]
        )
        return _impact(self._lost, self._masked, followed)

    async def _resting_on(self, wiped: list[DictRow]) -> list[UUID]:
        """The facts that were said in these messages and nowhere else."""
        return await self._tx.value(
            """select array(
                   select lineage from facts f join fact_sources s on s.fact = f.id
                   where f.user_id = %s and f.status = 'current' group by f.id
                   having every(((s.thread, s.message_id) in (select * from unnest(%s::bigint[], %s::text[])))
                                is true))""",
            [self._user, *transcript.key_columns(map(transcript.key_of, wiped))],
        )

    async def _drop_sources(self, wiped: list[DictRow]) -> None:
        in_thread = defaultdict(list)
        for message in wiped:
            in_thread[message["thread"]].append(message["id"])
        for thread, ids in in_thread.items():
            await self._tx.execute("select drop_fact_sources(%s, %s, %s)", [self._user, thread, ids])
            await messages.drop_lessons(self._tx, self._user, thread, ids)

    async def _delete(self, versions: Sequence[DictRow]) -> None:
        await self._tx.execute("delete from facts where id = any(%s)", [[version["id"] for version in versions]])
        for version in versions:
            said = digest(version["subject"], version["attribute"], version["value"])
            await _tombstone(self._tx, self._user, [version["id"]], said)
        self._writer.changed.update(version["lineage"] for version in versions)
        self._lost += versions

    async def _take_from_other_facts(self, change: Change, *, names: bool) -> None:
        """Those that carry the value go. The others are told to `change`, so that their words stay."""
        masker = Masker(change.traces)
        versions = await self._tx.rows(VERSIONS + "where user_id = %s", [self._user])
        rests = await asyncio.to_thread(lambda: [_rest_of(version, masker, only_a_name=names) for version in versions])
        gone = [version for version, rest in zip(versions, rests, strict=True) if rest is None]
        await self._delete(gone)
        for version in gone:
            ids = version["memory_ids"]
            change.memories.update(ids if version["status"] == "current" else set(ids) - {str(version["lineage"])})
            change.in_profile.update(ids if version["in_profile"] else ())
        for version, rest in zip(versions, rests, strict=True):
            if rest is not None:
                await self._keep(version, rest, masker, change.keep)

    async def _keep(self, version: DictRow, rest: list[str], masker: Masker, keep: dict[Place, list[str]]) -> None:
        if rest != [version["subject"], version["value"], version["text"]]:
            await self._tx.execute(
                "update facts set (subject, value, text) = (%s, %s, %s) where id = %s", [*rest, version["id"]]
            )
            self._writer.changed.add(version["lineage"])
            self._masked.append(LostFact(id=version["lineage"], text=rest[2]))
        for source in version["sources"]:
            if source["seq"]:
                keep.setdefault(place_of(source), []).append(rest[1])
            quote = source["quote"]
            if spans := masker.clauses(quote, keep=[rest[1]]):
                await self._tx.execute(
                    "update fact_sources set quote = %s where fact = %s and quote = %s",
                    [without(quote, spans), version["id"], quote],
                )


def _rest_of(version: DictRow, masker: Masker, *, only_a_name: bool) -> list[str] | None:
    """The subject, value and text that another fact keeps. None if it goes too.

    "Tobias is allergic to penicillin" can do without its name. "Takes metformin for diabetes" would still tell.
    """
    subject, value, text = version["subject"], version["value"], version["text"]
    subject = "someone" if masker.carries(subject.replace("_", " ").title()) else subject
    if not (spans := masker.clauses(text, loose=False)):
        return [subject, value, text]
    if value == text:
        # It was stated outright, and may hold several things.
        rest = masker.values(text) if only_a_name else without(text, spans)
        return [subject, rest, rest] if telling_words(rest) else None
    if masker.carries(value) or not (only_a_name or "allerg" in version["attribute"]):
        return None
    return [subject, value, masker.values(text)]


def _echoes(said: list[str]) -> list[Trace]:
    traces = (trace for text in said for trace in traces_of(text[:_ECHOED], text[:_ECHOED]))
    return [trace for trace in traces if trace.strength in ("sure", "amount")]


async def _tombstone(tx: Queries, user: str, ids: Sequence[UUID | str], fact_digest: str | None = None) -> None:
    await tx.execute(
        "insert into forgotten (user_id, id, digest) select %s, unnest(%s::uuid[]), %s on conflict do nothing",
        [user, [str(id) for id in ids], fact_digest],
    )


def _impact(lost: list[DictRow], masked_facts: list[LostFact], followed: FollowUp) -> Impact:
    facts = [LostFact(id=each["lineage"], text=each["text"]) for each in lost if each["status"] != "merged"]
    sentences, actions = [], []
    for _, (message, removed) in sorted(followed.masked.items(), key=lambda item: item[0].seq):
        where, details = {"thread_id": message["thread_name"], "message_id": message["id"]}, message["details"]
        # A node's aside and a tool's result are not for the user's eyes.
        if message["role"] in ("user", "assistant") and "aside" not in details:
            sentences += [where | {"role": message["role"], "text": text[:_LONGEST_LISTED]} for text in removed]
        tools = [details.get("name", "")] if message["role"] == "tool" else []
        actions += [where | {"tool": name} for name in (*tools, *(c["name"] for c in details.get("tool_calls", ())))]
    lists = {"facts": facts, "masked_facts": masked_facts, "sentences": sentences, "actions": actions}
    return Impact.model_validate(
        {name: items[:_MOST_LISTED] for name, items in lists.items()}
        | {"totals": {name: len(items) for name, items in lists.items()}, "episodes": len(followed.episodes)}
        | {"files": list(followed.files.values())[:_MOST_LISTED]}
        | {"replies": sum("tool_calls" not in reply["details"] for reply in followed.retired.values())}
    )
