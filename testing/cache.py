"""A provider's prompt cache. Each wire says where a request may read from it and where it writes."""

import hashlib
from collections import OrderedDict
from collections.abc import Collection

import orjson

from ..infra.text import estimate_tokens
from .blocks import Block
from .request import Request

_MAX_PREFIXES = 20_000


class PromptCache:
    def __init__(self) -> None:
        # The size in tokens of each prefix, by its digest.
        self._prefixes: OrderedDict[bytes, int] = OrderedDict()

    def look_up(
        self, request: Request, blocks: list[Block], reads: Collection[int], writes: Collection[int]
    ) -> dict[bytes, int]:
        """Set the request's cache figures, and return the prefixes to keep if it is answered."""
        digest = hashlib.sha256(orjson.dumps([request.api, request.body.get("model")]))
        prefixes: dict[bytes, int] = {}
        tokens = 0
        for index, block in enumerate(blocks):
            digest.update(orjson.dumps([block.kind, block.value]))
            text = orjson.dumps(block.value).decode() if block.kind == "tool" else block.text
            # Each estimate is rounded up, which would make the parts larger than the whole.
            tokens = request.tokens if index == len(blocks) - 1 else tokens + estimate_tokens(text) - 1
            key = digest.digest()
            size = min(self._prefixes.get(key, tokens), request.tokens)
            if index in reads and key in self._prefixes:
                request.cached_tokens = size
            if index in writes:
                prefixes[key] = size
        request.cache_write_tokens = max([request.cached_tokens, *prefixes.values()]) - request.cached_tokens
        return prefixes

    def keep(self, prefixes: dict[bytes, int]) -> None:
        for key, tokens in prefixes.items():
            self._prefixes[key] = tokens
            self._prefixes.move_to_end(key)
        while len(self._prefixes) > _MAX_PREFIXES:
            self._prefixes.popitem(last=False)
