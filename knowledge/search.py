"""Hybrid search. Chroma and the word index nominate chunks, and Postgres says which exist."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from psycopg.rows import DictRow

from ..infra.chroma import ChromaDown, Collection
from ..infra.postgres import Database, for_everybody
from ..memory.recall.fusion import closeness, unrelated_cosine
from ..models.embedder import Embedder, EmbedderDown
from .chatter import CHATTER
from .keywords import Keywords, WordMatch
from .relevance import Candidate, clearly_relevant, ranked

_CANDIDATES = 20
_CHROMA_SECONDS = 2
# A turn that may need no document at all waits less for anything than a search that the model has asked for.
_TURN_SECONDS = 1
# A node's first question waits for the embedder to be measured, since it would otherwise miss its passages.
_MEASURING_SECONDS = 10
_QUICKLY_READ = 1000
_LIKE_CHATTER = 0.45
_CHUNKS = """
    select c.id, d.version, d.name, d.title, d.url, d.origin, c.section, c.page, c.text, c.embedded
    from chunks c join documents d on d.id = c.document
"""
_FETCH = f"""
    with rewritten as (
        select c.id, r.id as was from removed_chunks r join chunks c on c.document = r.document
        where r.id = any(%(ids)s::bigint[]) and not c.embedded
          and (c.section, c.page) is not distinct from (r.section, r.page) limit 50
    ), found as (
        select *, array(select was from rewritten where id = chunk.id) as replaces
        from ({_CHUNKS} where c.id = any(%(ids)s::bigint[] || array(select id from rewritten))) chunk
    )
    select version, removed_at, (select coalesce(json_agg(found), '[]') from found) as chunks from knowledge
"""


@dataclass
class Passage:
    id: int
    # The document's, as are the name, the title and the URL.
    version: int
    name: str
    title: str
    url: str | None
    section: str | None
    page: int | None
    text: str
    score: float
    citation: str


@dataclass(frozen=True)
class _Baselines:
    """What this embedder makes of unrelated texts, and of messages that need no document."""

    unrelated: float
    chatter: np.ndarray


class Search:
    def __init__(self, db: Database, embedder: Embedder, collection: Collection, keywords: Keywords) -> None:
        self._db = db
        self._embedder = embedder
        self._collection = collection
        self._keywords = keywords
        self._measuring: asyncio.Task[_Baselines | None] | None = None
        self._holding_writers = asyncio.Lock()

    async def __call__(self, query: str, limit: int) -> list[Passage]:
        """The best passages, however weak."""
        wanted, close = max(_CANDIDATES, 2 * limit), {}
        with suppress(EmbedderDown):
            # The query goes first, since it fails at once while an endpoint is down.
            vector = None if self._collection.down else await self._embedder.query(query)
            if vector is not None and (baselines := await self._baselines(None)):
                close = await self._nearest(vector, baselines, wanted, _CHROMA_SECONDS)
        return [_passage(each.chunk, each.score) for each in (await self._candidates(query, close, wanted))[:limit]]

    async def bearing_on(self, message: str, vector: np.ndarray | None) -> list[Passage]:
        """Only the passages that clearly bear on a message, the best first. Without its vector, words decide."""
        close, chatter = {}, await self._likeness_to_chatter(vector)
        if vector is not None and (baselines := await self._baselines(0)):
            close = await self._nearest(vector, baselines, _CANDIDATES, _TURN_SECONDS)
        found = await self._candidates(message, close, _CANDIDATES, _TURN_SECONDS)
        return [_passage(each.chunk, each.score) for each in clearly_relevant(message, found, chatter)]

    async def is_chatter(self, vector: np.ndarray | None) -> bool:
        """Whether a message is like those that need no document, such as "Yes, do that"."""
        return await self._likeness_to_chatter(vector) >= _LIKE_CHATTER

    async def again(self, ids: list[int]) -> list[Passage]:
        """Passages that were found earlier, without those that have been rewritten or removed since."""
        found = {chunk["id"]: chunk for chunk in await self._db.rows(f"{_CHUNKS} where c.id = any(%s)", [ids])}
        return [_passage(found[id], 0) for id in ids if id in found]

    async def _candidates(
        self, query: str, close: dict[int, float], wanted: int, patience: float | None = None
    ) -> list[Candidate]:
        """The best first, as of one moment: never a part of a document's old text beside its new."""

        async def look() -> tuple[DictRow, dict[int, WordMatch]]:
            words = self._keywords.matches(query, wanted, list(close))
            [found] = await self._db.rows(_FETCH, {"ids": list(close.keys() | words.keys())})
            return found, words

        seen = self._keywords.version
        found, words = await look()
        # A node that has just started takes a while to read a large base, and meaning alone serves until then.
        if found["version"] > seen and not (close and not seen and found["version"] > _QUICKLY_READ):
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    asyncio.shield(self._keywords.follow(found["version"], found["removed_at"])), patience
                )
            found, words = await look()
            if self._keywords.version > seen and words.keys() - {chunk["id"] for chunk in found["chunks"]}:
                # What we look for is being rewritten as fast as we follow, so its writers wait a moment.
                async with for_everybody(self._holding_writers), self._db.transaction() as tx:
                    [state] = await tx.rows("select version, removed_at from knowledge for share")
                    await asyncio.shield(self._keywords.follow(**state))
                    found, words = await look()
        return ranked(found["chunks"], close, words)

    async def _nearest(
        self, vector: np.ndarray, baselines: _Baselines, limit: int, patience: float
    ) -> dict[int, float]:
        """Closeness by chunk id. Nothing during an outage, whose end `Knowledge` looks for in the background."""
        if self._collection.down:
            return {}
        try:
            cosines = await asyncio.wait_for(self._collection.nearest(vector, limit), patience)
        except (ChromaDown, TimeoutError):
            self._collection.down = True
            return {}
        close = closeness(np.array(list(cosines.values())), baselines.unrelated)
        return dict(zip(map(int, cosines), close.tolist(), strict=True))

    async def _likeness_to_chatter(self, vector: np.ndarray | None) -> float:
        if vector is None or not (baselines := await self._baselines(_MEASURING_SECONDS)):
            return 0
        return float(closeness(baselines.chatter @ vector, baselines.unrelated).max())

    async def _baselines(self, patience: float | None) -> _Baselines | None:
        """They are measured once. None until then."""
        if not self._measuring or (self._measuring.done() and not self._measuring.result()):
            self._measuring = asyncio.create_task(self._measure())
        if not self._measuring.done():
            await asyncio.wait([self._measuring], timeout=patience)
        return self._measuring.result() if self._measuring.done() else None

    async def _measure(self) -> _Baselines | None:
        with suppress(EmbedderDown):
            return _Baselines(await unrelated_cosine(self._embedder), await self._embedder.documents(CHATTER))


def _passage(chunk: DictRow, score: float) -> Passage:
    stored = {name: chunk[name] for name in ("id", "version", "name", "title", "url", "section", "page", "text")}
    return Passage(**stored, score=score, citation=_citation(chunk))


def _citation(chunk: DictRow) -> str:
    # A promoted answer's name is made up by the server, and means nothing to a reader.
    if chunk["origin"] == "answer":
        return f"[{chunk['title']}]"
    if chunk["page"]:
        return f"[{chunk['name']}, p. {chunk['page']}]"
    return f"[{chunk['name']} § {chunk['section']}]" if chunk["section"] else f"[{chunk['name']}]"
