"""Retrieving for a prompt, searching, and reading through a user's memories."""

import asyncio
from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from ...infra.chroma import Collection
from ...infra.messages import Message
from ...infra.postgres import Database
from ...infra.settings import Settings
from ...models.embedder import Embedder
from .choosing import Choice
from .index import KINDS, UserIndex
from .items import Recalled, Recollection
from .matching import Query
from .passages import is_speech
from .phrasing import FURTHEST_BACK, is_assent, is_follow_up, is_question, is_small_talk, leaned_on
from .ranking import Ranking
from .storage import Storage

# A `message` is the user's here, and a `reply` the assistant's.
Kind = Literal["fact", "episode", "message", "reply"]
# A day stands for the whole of it, in the user's zone.
Bound = date | datetime | None

# How much of each earlier message is searched for with a follow-up.
_EARLIER_CHARACTERS = 200
_EARLIER_WEIGHT = 0.8


class Recall(Storage):
    def __init__(self, settings: Settings, db: Database, embedder: Embedder, collection: Collection) -> None:
        super().__init__(settings, db, embedder, collection)
        self._limit = settings.recall_limit
        self._tokens = 0 if self._limit == 0 else settings.recall_tokens

    def anticipate(self, user: str, query: str) -> None:
        """An optional hint that `retrieve` will follow: the query is embedded while Postgres stores the message."""
        if (index := self.cache.peek(user)) and self._tokens and not is_small_talk(query):
            self.turn_vector(user, Query.read(query, index, None).subject)

    async def retrieve(
        self,
        user: str,
        query: str,
        *,
        earlier: Sequence[Message] = (),
        room: int | None = None,
        agent: str | None = None,
        version: int | None = None,
        thread: int | None = None,
        window_since: datetime | None = None,
        timezone: str | None = None,
    ) -> Recollection:
        """What goes into a turn's prompt, within `recall_tokens` and `room`. The profile is whole even if it is larger.

        `earlier` are the messages before the query. Those of `thread` from `window_since` on are in the prompt already.
        Replies and episodes are found only for their own `agent`, here and below. None finds every agent's.
        """
        index = await self.cache.get(user, version)
        tokens = self._tokens if room is None else min(self._tokens, room)

        def eligible() -> np.ndarray:
            allowed = index.visible_to(agent) & ~_in_profile(index)
            if thread is not None and window_since and (conversation := index.conversations.get(thread)):
                allowed &= (index["conversation"] != conversation) | (index["at"] < window_since.timestamp() - 1e-6)
            return allowed

        offer = _offer(earlier) if is_assent(query) else None
        query = offer or query
        if tokens <= 0 or is_small_talk(query) or not eligible().any():
            return Recollection(_profile(index), [])
        asked = Query.read(query, index, timezone)
        asked.agent = agent
        asked.vector = await asyncio.shield(self.turn_vector(user, asked.subject))
        if offer or (earlier and is_follow_up(asked.text)):
            await self._add_earlier(asked, index, earlier, thread)
        await self._prepare(user, asked, index, eligible(), in_turn=True)
        # Other turns may have changed the index meanwhile.
        wanted, profile = eligible(), _profile(index)
        if not wanted.any():
            return Recollection(profile, [])
        return Recollection(profile, Choice(Ranking(index, asked, wanted), wanted, profile, tokens, self._limit).items)

    async def recollect(self, user: str, profile: list[str], items: list[str], version: int | None) -> Recollection:
        """What `retrieve` once returned, by each item's `reference`, without whatever has been forgotten since."""
        index = await self.cache.get(user, version)
        places = index.find([reference.partition(":")[0] for reference in (*profile, *items)])

        def found(references: list[str], why: str) -> list[Recalled]:
            recalled = []
            for id, *span in (reference.split(":") for reference in references):
                if id in places:
                    recalled.append(item := Recalled.of(index, places[id], why=why))
                    if span:
                        item.cut_to((int(span[0]), int(span[1])))
            return recalled

        return Recollection(found(profile, "standing"), found(items, "recalled earlier in this turn"))

    async def search(
        self,
        user: str,
        query: str,
        *,
        limit: int,
        agent: str | None = None,
        kind: Kind | None = None,
        since: Bound = None,
        until: Bound = None,
        timezone: str | None = None,
    ) -> list[Recalled]:
        """A turn's ranking, best first, with whole passages and however weak the match."""
        index = await self.cache.get(user)
        if not index.live:
            return []
        asked = Query.read(query, index, timezone)
        asked.agent = agent
        asked.vector = await self.query_vector(asked.subject)
        await self._prepare(user, asked, index, index.visible_to(agent), in_turn=False)
        wanted = _among(index, agent, kind, since, until, timezone)
        return Ranking(index, asked, wanted, 2 * limit).best(limit) if wanted.any() else []

    async def listed(
        self,
        user: str,
        part: slice,
        *,
        agent: str | None = None,
        kind: Kind | None = None,
        since: Bound = None,
        until: Bound = None,
        timezone: str | None = None,
    ) -> list[Recalled]:
        """A part of the memories, oldest first. Replies are so many that they are listed only as a `kind`."""
        index = await self.cache.get(user)
        wanted = _among(index, agent, kind, since, until, timezone)
        positions = np.flatnonzero(wanted if kind else wanted & ~index["reply"])
        in_order = positions[np.argsort(index["at"][positions], kind="stable")]
        return [Recalled.of(index, position) for position in in_order[part].tolist()]

    async def around(
        self, user: str, id: str, part: slice, *, agent: str | None = None
    ) -> tuple[list[Recalled], bool] | None:
        """A part of the conversation that a memory is in, and whether it goes on after that.

        In `part`, 0 is the memory and -1 the passage before it. A fact or an episode comes alone.
        None if there is no such memory.
        """
        index = await self.cache.get(user)
        visible = index.visible_to(agent)
        if (position := index.find([id]).get(id)) is None or not visible[position]:
            return None
        conversation = index["conversation"][position]
        positions = np.flatnonzero(visible & (index["conversation"] == conversation)) if conversation else [position]
        at = int(np.searchsorted(positions, position))
        start, stop = max(at + part.start, 0), at + part.stop
        return [Recalled.of(index, int(each)) for each in positions[start:stop]], stop < len(positions)

    async def _add_earlier(
        self, query: Query, index: UserIndex, earlier: Sequence[Message], thread: int | None
    ) -> None:
        """Add the last reply to a follow-up, and the user's messages back to one that stands alone."""
        speech = [message for message in earlier if is_speech(message)]
        written = [message["content"] for message in speech if message["role"] == "user"]
        said = [Query.read(text, index, None) for text in leaned_on(written)]
        replies = [message["content"] for message in speech[-1:] if message["role"] == "assistant"]
        query.earlier = " ".join(text[:_EARLIER_CHARACTERS] for text in (*(each.subject for each in said), *replies))
        query.speakers = query.speakers or next((each.speakers for each in said if each.speakers), [])
        if query.vector is None or not said:
            return
        subject = said[-1].subject
        vector = _stored_vector(index, thread, subject)
        if vector is None:
            vector = await self.query_vector(subject)
        if vector is not None and len(vector) == len(query.vector):
            blend = query.vector + _EARLIER_WEIGHT * vector
            query.vector = blend / (np.linalg.norm(blend) or 1)

    async def _prepare(self, user: str, query: Query, index: UserIndex, wanted: np.ndarray, *, in_turn: bool) -> None:
        """Give the index the vectors that the query's will be compared with."""
        if query.vector is not None:
            query.unrelated_cosine = self.unrelated_cosine or 0
            await self.await_vectors(user, index, wanted, in_turn=in_turn)


def _offer(earlier: Sequence[Message]) -> str | None:
    """The end of the last reply, if that asks something. A "Sure" is searched for as what it agrees to."""
    if not earlier or earlier[-1]["role"] != "assistant" or not is_speech(earlier[-1]):
        return None
    end = earlier[-1]["content"].rstrip()[-_EARLIER_CHARACTERS:]
    return end if is_question(end) else None


def _stored_vector(index: UserIndex, thread: int | None, text: str) -> np.ndarray | None:
    """That of a recent message of the thread, which saves embedding it again."""
    if thread is None or not (conversation := index.conversations.get(thread)):
        return None
    said = np.flatnonzero((index["conversation"] == conversation) & index["embedded"] & ~index["reply"])
    same = [position for position in said[-FURTHEST_BACK:].tolist() if index.text(position) == text]
    return index.vectors[same[0]] if same else None


def _in_profile(index: UserIndex) -> np.ndarray:
    return index["pinned"] & index["alive"] & ~index["outdated"]


def _profile(index: UserIndex) -> list[Recalled]:
    return [Recalled.of(index, position, why="standing") for position in np.flatnonzero(_in_profile(index)).tolist()]


def _among(
    index: UserIndex, agent: str | None, kind: Kind | None, since: Bound, until: Bound, timezone: str | None
) -> np.ndarray:
    def timestamp(bound: date, on_a_day: time) -> float:
        zone = ZoneInfo(timezone or index.timezone or "UTC")
        return (bound if isinstance(bound, datetime) else datetime.combine(bound, on_a_day, zone)).timestamp()

    wanted = index.visible_to(agent).copy()
    if kind:
        stored_as = {"episode": "summary", "reply": "message"}.get(kind, kind)
        wanted &= (index["kind"] == KINDS.index(stored_as)) & (index["reply"] == (kind == "reply"))
    if since:
        wanted &= index["at"] >= timestamp(since, time.min)
    if until:
        wanted &= index["at"] <= timestamp(until, time.max)
    return wanted
