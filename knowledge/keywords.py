"""This node's word index of one agent's chunks, kept in step with Postgres."""

import asyncio
from typing import NamedTuple

import numpy as np

from ..infra.postgres import Database, for_everybody
from ..memory.recall.fusion import keyword_scores
from ..memory.recall.words import WordIndex, terms
from .chunks import searched_text

_CHANGED = """
    select id, version, title,
           (select json_agg(json_build_array(id, section, text)) from chunks where document = d.id) as chunks
    from documents d where agent = %s and version > %s order by version limit 50
"""
# Between two slices the event loop serves chats.
_SLICE = 10


class WordMatch(NamedTuple):
    # The share of the query's words that a chunk has, with rare words counting for more.
    coverage: float
    # Its BM25 score, in standard deviations.
    strength: float


class Keywords:
    def __init__(self, db: Database, agent: str) -> None:
        self._db = db
        self._agent = agent
        self._following = asyncio.Lock()
        self._clear()

    def _clear(self) -> None:
        # That of the knowledge base, once all of it is here. Zero during the first load.
        self.version = 0
        self._words = WordIndex()
        self._chunk_ids: list[int] = []
        self._positions: dict[int, int] = {}
        self._documents: dict[int, range] = {}
        self._read_through = 0

    async def follow(self, version: int, removed_at: int) -> None:
        """Catch up with this state of the `knowledge` row, at least."""
        if self.version >= version:
            return
        async with for_everybody(self._following):
            if self.version >= version:
                return
            # Removed chunks keep their postings, so an index that is mostly those starts afresh.
            if self._words.size > 3 * len(self._positions) + 10_000:
                self._clear()
            while self._read_through < version and (
                rows := await self._db.rows(_CHANGED, [self._agent, self._read_through])
            ):
                for row in rows:
                    await self._put(row["id"], row["title"], row["chunks"] or [])
                    self._read_through = row["version"]
            if removed_at > self.version:
                for document in self._documents.keys() - set(
                    await self._db.value("select array(select id from documents where agent = %s)", [self._agent])
                ):
                    self._remove(document)
            self.version = version

    async def _put(self, document: int, title: str, chunks: list[list]) -> None:
        start = self._words.size
        for at in range(0, len(chunks), _SLICE):
            some = chunks[at : at + _SLICE]
            self._words.add([searched_text(title, section, text) for _, section, text in some])
            self._chunk_ids += [id for id, _, _ in some]
            await asyncio.sleep(0)
        self._remove(document)
        self._documents[document] = added = range(start, self._words.size)
        self._positions.update((self._chunk_ids[position], position) for position in added)

    def _remove(self, document: int) -> None:
        for position in self._documents.pop(document, ()):
            self._words.remove(position)
            del self._positions[self._chunk_ids[position]]

    def matches(self, query: str, limit: int, also: list[int]) -> dict[int, WordMatch]:
        """By chunk id: the best matches, and those in `also` that match at all."""
        if not self._positions:
            return {}
        found = self._words.matches(set(terms(query)))
        bm25 = np.bincount(found.documents, found.weights, self._words.size)
        coverage = np.bincount(found.documents, found.shares, self._words.size)
        matching = np.flatnonzero(bm25)
        best = matching[np.argpartition(-bm25[matching], limit)[:limit]] if len(matching) > limit else matching
        # Counted from no match, so that a chunk that is left out scores zero.
        standard = keyword_scores(np.append(bm25, 0), len(self._positions))
        positions = [*best.tolist(), *(self._positions[id] for id in also if id in self._positions)]
        return {
            self._chunk_ids[at]: WordMatch(float(coverage[at]), float(standard[at] - standard[-1]))
            for at in positions
            if bm25[at]
        }
