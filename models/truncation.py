"""Noticing a server that cuts long prompts in silence, as Ollama does.

The only sign is that it reports fewer input tokens than were sent. We cannot count tokens as the model does, so a low
figure is only a suspicion. One request of a known length then settles it, and shows the size of the context.
"""

import asyncio
import math
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from ..infra.usage import Usage, add_usage
from .errors import ContextOverflow, ModelError
from .history import History
from .protocol import Prompt, probe

# No server's default is smaller.
_SMALLEST_CONTEXT = 2048
# 48 words, each of which is one token to any tokenizer. In messages this short, a server drops no more than it must.
_FILLER = "the cat and the dog sat " * 8
_FILLER_TOKENS = 48


class TruncationWatch:
    def __init__(self, send: Callable[[Prompt], Awaitable[Usage]], *, trusted: bool) -> None:
        self._send = send
        self._probing = asyncio.Lock()
        # Prompts of up to this many tokens are known to arrive whole.
        self._whole = math.inf if trusted else _SMALLEST_CONTEXT
        self._limit: int | None = None
        # Real tokens for each one that we estimate, as last seen in a prompt that gave no cause for doubt.
        self._ratio = 0.8

    async def limit_if_cut(self, history: History, reported: Any, spent: Usage) -> int | None:
        """The server's context in tokens, if it has cut this prompt. What measuring costs is added to `spent`."""
        if self._whole == math.inf or not isinstance(reported, int) or reported < _SMALLEST_CONTEXT // 4:
            return None
        estimated = history.estimated_tokens()
        expected = estimated * self._ratio
        # Contexts are mostly powers of two, so a figure just under one is suspect even if little is missing.
        suspect = expected > max(self._whole, min(reported * 1.15, 2 ** math.ceil(math.log2(reported))))
        if suspect:
            async with self._probing:
                if self._limit is None and expected > self._whole:
                    await self.measure(int(expected * 1.25), spent)
            if self._limit and expected > self._limit:
                return self._limit
        # A small shortfall is not learned from, or a chat that outgrows the context bit by bit would never be noticed.
        if suspect or expected <= max(self._whole, reported):
            self._ratio = reported / estimated
        self._whole = max(self._whole, reported)
        return None

    async def measure(self, tokens: int, spent: Usage) -> int | None:
        """The server's context, if it is under `tokens`."""
        if self._whole >= tokens:
            return None
        # The random start keeps the server's cache out of the count.
        filler = [secrets.token_hex(4), *[_FILLER] * (tokens // _FILLER_TOKENS // 2 * 2 + 2)]
        try:
            usage = await self._send(probe(filler))
        except ContextOverflow as overflow:
            self._whole = math.inf  # it does say so
            return overflow.limit
        except ModelError:
            return None
        add_usage(spent, usage)
        if _SMALLEST_CONTEXT * 0.9 < (reported := usage["input_tokens"]) < tokens * 0.95:
            self._limit = math.ceil(reported / 128) * 128
        else:
            self._whole = max(self._whole, tokens)
        return self._limit
