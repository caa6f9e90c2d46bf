"""The one way in which memory follows up something that has been forgotten, changed or deleted.

Text that carries its value is masked. What a model wrote with it in the prompt leaves recall, and so does any later
reply that repeats such a one. Summaries and episodes of all that are rebuilt. No step needs a model.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from psycopg.rows import DictRow
from psycopg.types.json import Jsonb

from ..infra.loops import paced
from ..infra.postgres import Queries
from . import stored_summaries
from .masking import FORGOTTEN, OUTDATED, Masker, Span, is_empty, without
from .traces import Trace, wording_of
from .transcript import dependents as transcript
from .transcript import key_columns, key_of
from .transcript.dependents import Place, Scope, place_of
from .transcript.files import describe_again, forget_in_files

# Messages to a statement. Each may have 100,000 characters.
_BATCH = 20


@dataclass
class Change:
    # What is forgotten goes from every text. What has changed or was deleted goes only from a model's replies.
    forgotten: bool
    traces: list[Trace] = field(default_factory=list)
    # What has gone or changed: memories by id, and messages. Replies that had one in their prompt rest on it.
    memories: set[str] = field(default_factory=set)
    messages: set[Place] = field(default_factory=set)
    # Those of the memories that were in the profile. It is in every prompt, so only its traces are followed.
    in_profile: set[str] = field(default_factory=set)
    # Replies that leave recall in any case.
    replies: set[Place] = field(default_factory=set)
    # Threads whose replies leave recall but keep their text, since the change can be read there. None for all.
    unmasked: set[int] | None = field(default_factory=set)

    # For forgetting. Messages that go whole, what was quoted of a message, and the values in it that stay.
    wiped: set[Place] = field(default_factory=set)
    quotes: dict[Place, list[str]] = field(default_factory=dict)
    keep: dict[Place, list[str]] = field(default_factory=dict)
    # Traces that count only in the text that rests on the change.
    echoes: list[Trace] = field(default_factory=list)


class Masked(NamedTuple):
    message: DictRow
    # What has gone from its text.
    removed: list[str]


class _Source(NamedTuple):
    """A text that has left recall, and that later replies may repeat."""

    memories: Collection[str]
    place: Place | None
    text: str


class FollowUp:
    """One change, in a transaction that holds the user's lock. Afterwards its attributes say what was done."""

    def __init__(self, tx: Queries, scope: Scope, change: Change) -> None:
        self._tx, self._scope, self._change = tx, scope, change
        self._masker = Masker(change.traces)
        self.masked: dict[Place, Masked] = {}
        self.retired: dict[Place, DictRow] = {}
        self.episodes: set[str] = set()
        # The names of the files that have lost something, by id.
        self.files: dict[str, str] = {}
        # Messages whose summaries and episodes are yet to be rebuilt.
        self._changed: set[Place] = set()
        self._memory_results: dict[Place, list[str]] = {}
        self._wordings: dict[str, set[str]] = {}

    async def run(self, outdated: Iterable[Place] = ()) -> "FollowUp":
        """`outdated` are messages that the caller has marked so."""
        change = self._change
        await allow_long_work(self._tx)
        self._scope = await transcript.with_threads(self._tx, self._scope)
        self._memory_results = await transcript.memory_results(self._tx, self._scope)
        self._changed.update(outdated)
        memories, messages = await self._mask_carriers()
        if change.forgotten and self._scope.turn is None:
            self.files = await forget_in_files(self._tx, self._scope.user, self._masker, change.wiped)
            messages |= await describe_again(self._tx, self.files)
        sources = await self._retire_dependents(change.memories | memories, change.messages | messages)
        # Any summary in reach may carry the value. After one round, only those of newly changed messages are left.
        everywhere = change.forgotten and self._scope.turn is not None
        reached = await transcript.with_threads(self._tx, Scope(self._scope.user)) if everywhere else self._scope
        threads = reached.threads or []
        while sources or threads or self._changed:
            while sources:
                sources = await self._retire(await self._repeating(sources))
            sources, threads = await self._rebuild_summaries(threads), []
        if change.traces or change.echoes:
            await self._mask_other_text()
        if self._scope.turn is None:
            # What `catch_up` in dependents.py reads.
            word = {"forgotten": change.forgotten, "traces": [list(each) for each in (*change.traces, *change.echoes)]}
            await transcript.overtake_turns(self._tx, self._scope.user, word)
        return self

    async def _mask_carriers(self) -> tuple[set[str], set[Place]]:
        """Returns the people's words that were masked, as memories and as messages, if replies may rest on them."""
        change, found = self._change, await transcript.at(self._tx, {*self._change.wiped, *self._change.quotes})
        if pattern := self._masker.pattern:
            found += await transcript.matching(self._tx, self._scope, pattern, replies_only=not change.forgotten)
        carriers, memories = await self._mask({place_of(each): each for each in found}.values(), self._masker)
        # Whatever repeats the value is a carrier itself, so nothing more is looked for behind these.
        await self._retire([each for each in carriers if each["by_model"]])
        said = [each for each in carriers if not each["by_model"]]
        answers = await transcript.in_turns(self._tx, {each["turn"] for each in said if each["role"] == "user"})
        change.replies.update(map(place_of, answers))
        if change.in_profile and change.in_profile >= change.memories:
            return set(), set()
        return memories, set(map(place_of, said))

    async def _retire_dependents(self, memories: set[str], messages: set[Place]) -> list[_Source]:
        tx, change = self._tx, self._change
        found = await transcript.at(tx, change.replies)
        if memories:
            found += await transcript.recalling(tx, self._scope, memories, change.in_profile)
            results = await self._results_naming(memories)
            messages = messages | {place_of(result) for result in results}
            if change.forgotten:
                change.wiped.update(map(place_of, results))
                await self._mask(results, self._masker)
        found += await transcript.following(tx, messages)
        sources = await self._retire([each for each in found if each["by_model"]])
        if change.echoes:
            turns = await transcript.in_turns(tx, {each["turn"] for each in found})
            await self._mask([each for each in turns if each["role"] != "user"], Masker(change.echoes))
        return sources

    async def _repeating(self, sources: list[_Source]) -> list[DictRow]:
        """Replies that had one of these in their prompt, and share some of its wording.

        Without that test, one change would spread through every reply since, each having seen the one before.
        """
        wordings: dict[Any, set[str]] = {}
        async for source in paced(sources):
            wording = self._wording_of(source.text)
            wordings |= dict.fromkeys([*source.memories, source.place], wording)
        ids = [id for source in sources for id in source.memories]
        scope = self._scope._replace(since=min(each.place.seq if each.place else self._scope.since for each in sources))
        results = await self._results_naming(set(ids))
        wordings |= {place_of(result): wording_of(result["content"]) for result in results}
        found = await transcript.recalling(self._tx, scope, ids) if ids else []
        found += await transcript.following(self._tx, [key for key in wordings if isinstance(key, Place)])
        repeating = []
        async for reply in paced(found):
            seen = [*(reply.get("recalled") or ()), *(Place(reply["thread"], seq) for seq in reply.get("saw", ()))]
            wording = self._wording_of(reply["content"])
            if any(not wording.isdisjoint(wordings.get(each, ())) for each in seen):
                repeating.append(reply)
        return repeating

    def _wording_of(self, text: str) -> set[str]:
        """A reply is compared in round after round, and at last becomes a source itself."""
        if text not in self._wordings:
            self._wordings[text] = wording_of(text)
        return self._wordings[text]

    async def _results_naming(self, memories: set[str]) -> list[DictRow]:
        naming = [place for place, ids in self._memory_results.items() if not memories.isdisjoint(ids)]
        return await transcript.at(self._tx, naming)

    async def _retire(self, replies: list[DictRow]) -> list[_Source]:
        new = {place_of(each): each for each in replies if place_of(each) not in self.retired and not each["retired"]}
        if not new:
            return []
        self.retired |= new
        self._changed.update(new)
        await transcript.mark(self._tx, new, "retired")
        rows = await self._tx.rows(
            f"delete from memories where {_OF_MESSAGES} returning id::text, thread, message_id", _keys(new.values())
        )
        ids = defaultdict(list)
        for row in rows:
            ids[row["thread"], row["message_id"]].append(row["id"])
        return [_Source(ids[key_of(reply)], place, reply["content"]) for place, reply in new.items()]

    async def _mask(self, messages: Iterable[DictRow], masker: Masker) -> tuple[list[DictRow], set[str]]:
        """Returns those that carry a trace, and the ids of the memories that have changed with them."""
        change, carriers, masks = self._change, [], []
        async for message in paced(messages):
            place = place_of(message)
            if not change.forgotten and not message["by_model"]:
                continue
            if (mask := self._mask_of(message, masker)) is None:
                continue
            carriers.append(message)
            if change.forgotten or (change.unmasked is not None and place.thread not in change.unmasked):
                masks.append(place._asdict() | {"masked": mask[0]})
                earlier = self.masked.get(place, Masked(message, []))
                self.masked[place] = Masked(earlier.message, earlier.removed + mask[1])
                self._changed.add(place)
        for start in range(0, len(masks), _BATCH):
            await transcript.store_masks(self._tx, masks[start : start + _BATCH])
        return carriers, await self._mask_memories([each for each in carriers if not each["by_model"]], masker)

    def _mask_of(self, message: DictRow, masker: Masker) -> tuple[dict[str, Any], list[str]] | None:
        """The fields that prompts are to show in place of its own, and what has gone. None if nothing has."""
        change, text, details = self._change, message["content"], message["details"]
        if message["role"] in ("tool", "system") and place_of(message) not in change.wiped:
            masked, removed = masker.values(text), []
        else:
            spans = self._spans(message, text, masker)
            masked = without(text, spans, FORGOTTEN if change.forgotten else OUTDATED)
            removed = [text[start:end] for start, end in spans]
        mask: dict[str, Any] = {"content": masked}
        if calls := details.get("tool_calls"):
            # What was done stays as it was done when a fact merely changes.
            mask["tool_calls"] = [_masked_call(call, masker) for call in calls] if change.forgotten else calls
        thoughts = [details.get("reasoning"), details.get("provider")]
        same = masked == text and mask.get("tool_calls") == calls and masker.in_json(thoughts) == thoughts
        return None if same else (mask, removed)

    def _spans(self, message: DictRow, text: str, masker: Masker) -> list[Span]:
        change, place = self._change, place_of(message)
        if place in change.wiped:
            return [(0, len(text))] if text else []
        quotes, keep = change.quotes.get(place, ()), change.keep.get(place, ())
        return masker.clauses(text, loose=message["role"] != "user", quotes=quotes, keep=keep)

    async def _mask_memories(self, messages: list[DictRow], masker: Masker) -> set[str]:
        """Passage by passage, so that the rest of a long message need not be embedded again."""
        by_key, ids = {key_of(message): message for message in messages}, set[str]()
        for start in range(0, len(messages), _BATCH):
            rows = await self._tx.rows(
                f"select id::text, thread, message_id, text from memories where {_OF_MESSAGES}",
                _keys(messages[start : start + _BATCH]),
            )
            texts = {}
            async for row in paced(rows):
                if spans := self._spans(by_key[row["thread"], row["message_id"]], row["text"], masker):
                    texts[row["id"]] = without(row["text"], spans)
            empty = [id for id, text in texts.items() if is_empty(text)]
            await self._tx.execute("delete from memories where id = any(%s::uuid[])", [empty])
            await self._tx.execute(
                "update memories set text = new.value from jsonb_each_text(%s) new where id = new.key::uuid",
                [Jsonb(texts)],
            )
            ids.update(texts)
        return ids

    async def _rebuild_summaries(self, threads: list[int]) -> list[_Source]:
        changed, self._changed = self._changed, set()
        if not (changed or threads):
            return []
        episodes = await self._tx.rows(
            "select id::text, text from memories where thread = any(%s) and kind = 'summary'",
            [list({place.thread for place in changed})],
        )
        outdate = None if self._change.forgotten else self._masker.outdate
        user, carries = self._scope.user, self._masker.carries
        gone = await stored_summaries.invalidate(self._tx, user, threads, changed, carries, outdate)
        new = {str(id) for id in gone} - self.episodes
        self.episodes |= new
        return [_Source([row["id"]], None, row["text"]) for row in episodes if row["id"] in new]

    async def _mask_other_text(self) -> None:
        """The text beside messages and memories: past decisions, plans, untold news, comments and staff's notes."""
        tx, user, masker = self._tx, self._scope.user, Masker([*self._change.traces, *self._change.echoes])
        mask = masker.values if self._change.forgotten else masker.outdate
        for action in await transcript.lessons(tx, user):
            if (lesson := mask(action["lesson"])) != action["lesson"]:
                await transcript.store_lesson(tx, user, action["seq"], lesson)
        if not self._change.forgotten:
            return
        for thread in await transcript.plans(tx, user):
            plan = [step | {"step": mask(step["step"])} for step in thread["plan"]]
            if plan != thread["plan"]:
                await transcript.store_plan(tx, thread["id"], plan)
        for news in await transcript.waiting_news(tx, user):
            await transcript.store_news(tx, news["id"], mask(news["text"]))
        for comment in await transcript.comments(tx, user):
            if (text := without(comment["text"], masker.clauses(comment["text"]))) != comment["text"]:
                await transcript.store_comment(tx, comment["thread"], comment["message_id"], text)
        for note in await transcript.staff_notes(tx, user):
            if (text := mask(note["text"])) != note["text"]:
                await transcript.store_staff_note(tx, note["id"], text)


async def allow_long_work(tx: Queries) -> None:
    """Postgres ends a transaction that idles for a few seconds, and reading a long history takes more than that."""
    await tx.execute("set local idle_in_transaction_session_timeout = '2min'")


# `is true` makes it a look-up in a hash. As a join, it may read a thread's memories again for each message.
_OF_MESSAGES = """
    thread = any(%s) and kind = 'message'
    and ((thread, message_id) in (select * from unnest(%s::bigint[], %s::text[]))) is true
"""


def _keys(messages: Iterable[DictRow]) -> Sequence[Any]:
    threads, ids = key_columns(map(key_of, messages))
    return [list(set(threads)), threads, ids]


def _masked_call(call: dict[str, Any], masker: Masker) -> dict[str, Any]:
    return call | {field: masker.in_json(call[field]) for field in ("args", "malformed") if field in call}
