"""Finding the text that a provider's content filter refuses, so that prompts can go on without it.

Such a filter refuses every prompt that holds the text, and does not say which text it is. It may be an old message, a
memory or a line of a summary. Halving the suspects finds it in a few requests, and refused ones cost nothing.
"""

import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from ..infra.usage import stop_if_over_budget, used_for
from .errors import ContentFiltered, ModelError
from .protocol import Prompt, probe

WITHHELD = "[Left out, because the model provider's content filter refuses this text.]"

# Filters change and make mistakes, so a text gets another chance.
_REMEMBERED_SECONDS = 6 * 3600
_MOST_REMEMBERED = 10_000
# Enough for about a dozen refused texts in a long prompt. What was found is kept, so the next search gets further.
_MOST_PROBES = 100
_HARMLESS = "Good morning."


class Screen:
    def __init__(self, ask: Callable[[Prompt], Awaitable[object]]) -> None:
        self._ask = ask
        # By hash, to keep no text, with the time until which it is left out.
        self._refused: dict[int, float] = {}

    def allows(self, text: str) -> bool:
        return not self._refused or self._refused.get(hash(text), 0) < time.monotonic()

    def within(self, data: Any) -> tuple[Any, list[str]]:
        """JSON data without the texts that are known to be refused, and the texts that are left in it."""
        texts: list[str] = []

        def sift(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: sift(item) for name, item in value.items()}
            if isinstance(value, list):
                return [sift(item) for item in value]
            if isinstance(value, str):
                if not self.allows(value):
                    return WITHHELD
                texts.append(value)
            return value

        return sift(data), texts

    async def refuses(self, texts: Iterable[str]) -> bool:
        if not (joined := "\n\n".join(texts)).strip():
            return False
        await stop_if_over_budget()
        try:
            with used_for("probe"):
                await self._ask(probe([joined]))
        except ContentFiltered:
            return True
        except ModelError as error:
            # Whatever the model made of it, the filter let it through.
            if error.code not in ("reply_too_long", "empty_reply"):
                raise
        return False

    async def find_refused(self, texts: Iterable[str]) -> bool:
        """Whether any is refused by itself. From now on `allows` says no to those."""
        groups, found = [[text for text in dict.fromkeys(texts) if text.strip()]], False
        for _ in range(_MOST_PROBES):
            if not groups:
                break
            if not await self.refuses(group := groups.pop()):
                continue
            # A text is left out for every user, so it is never blamed for its neighbours,
            if len(group) > 1:
                groups += [group[: len(group) // 2], group[len(group) // 2 :]]
                continue
            # nor by a filter that refuses everything, as it may for a barred account.
            if not found and await self.refuses([_HARMLESS]):
                return False
            found = True
            self._refused[hash(group[0])] = time.monotonic() + _REMEMBERED_SECONDS
        while len(self._refused) > _MOST_REMEMBERED:
            del self._refused[next(iter(self._refused))]
        if groups:
            raise ContentFiltered("The model's content filter refuses too many texts of this prompt. Try again.")
        return found
