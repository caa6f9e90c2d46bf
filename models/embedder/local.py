"""The in-process embedder: a query never waits for more than one small batch, and never for a long text."""

import asyncio
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np

from ...infra.giving_way import COURTESY
from ...infra.text import estimate_tokens
from .weights import MAX_TOKENS, Encoder

_BATCH_TOKENS = 256
_QUERIES_AT_ONCE = 16
# A text that is longer, and is not cut shorter, would keep a query waiting for tens of milliseconds.
_SHORT_TOKENS = 100
# More texts come from an import or a reindex, which would keep a batch in front of every query for minutes.
_FEW_TEXTS = 32
# With fewer, a long batch takes the core that others' queries and Postgres need.
_HAS_SPARE_CORES = (os.cpu_count() or 1) >= 4


class LocalEmbedder:
    def __init__(self, encoder: Encoder, thread: ThreadPoolExecutor, thread_for_long_texts: ThreadPoolExecutor) -> None:
        # Differs between any two models whose vectors must not mix.
        self.name = encoder.name
        self._encoder = encoder
        self._thread = thread
        self._thread_for_long_texts = thread_for_long_texts
        self._queries: list[tuple[str, asyncio.Future[np.ndarray]]] = []
        self._answering: asyncio.Task[None] | None = None
        self._background = asyncio.Lock()

    async def query(self, text: str) -> np.ndarray:
        """Someone is waiting. Queries that arrive while the thread is busy share its next batch."""
        if len(text) > _SHORT_TOKENS and estimate_tokens(text) > _SHORT_TOKENS:
            return (await self.documents([text]))[0]
        answer = asyncio.get_running_loop().create_future()
        self._queries.append((text, answer))
        if not self._answering or self._answering.done():
            self._answering = asyncio.create_task(self._answer_queries())
        return await answer

    async def documents(self, texts: Sequence[str], max_tokens: int = MAX_TOKENS) -> np.ndarray:
        """Background work: a row for each of one or more texts, from its first `max_tokens`."""
        loop = asyncio.get_running_loop()
        long = max_tokens > _SHORT_TOKENS and any(estimate_tokens(text) > _SHORT_TOKENS for text in texts)
        apart = long or len(texts) > _FEW_TEXTS
        thread, queue = (self._thread_for_long_texts, nullcontext()) if apart else (self._thread, self._background)
        parts, done, began = [], 0, time.monotonic()
        while done < len(texts):
            if apart and done and not _HAS_SPARE_CORES and (courtesy := COURTESY.get()):
                await asyncio.sleep(courtesy.rest_after(time.monotonic() - began))
                began = time.monotonic()
            async with queue:
                parts.append(await loop.run_in_executor(thread, self._embed_some, texts, done, max_tokens))
            done += len(parts[-1])
        return np.concatenate(parts)

    async def _answer_queries(self) -> None:
        loop = asyncio.get_running_loop()
        while self._queries:
            texts = [text for text, _ in self._queries[:_QUERIES_AT_ONCE]]
            try:
                outcomes = await loop.run_in_executor(self._thread, self._embed_some, texts, 0, MAX_TOKENS)
            except Exception as error:
                outcomes = [error]
            for outcome in outcomes:
                _, answer = self._queries.pop(0)
                if answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    answer.set_exception(outcome)
                else:
                    answer.set_result(outcome)

    def _embed_some(self, texts: Sequence[str], start: int, max_tokens: int) -> np.ndarray:
        batch, tokens = [], 0
        while tokens < _BATCH_TOKENS and start + len(batch) < len(texts):
            batch.append(self._encoder.tokenize(texts[start + len(batch)], max_tokens))
            tokens += len(batch[-1])
        return self._encoder.encode(batch)
