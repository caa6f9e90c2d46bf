"""Choosing a turn's tools, when there are more than a provider takes or than fit the model's context."""

from typing import Any

import numpy as np
import orjson

from ..infra.messages import Message
from ..memory.recall.words import terms
from ..models.embedder import Embedder, EmbedderDown
from ..models.schemas import MOST_TOOLS

Schema = dict[str, Any]

# The tools that fit the message best are sure of a place. The other places go in a fixed order, so that most turns
# are offered the same tools, and the provider's cache hits.
_BEST = 12


def tool_tokens(tools: list[Schema]) -> int:
    return len(orjson.dumps(tools)) // 3


class ToolChooser:
    def __init__(self, embedder: Embedder, always: set[str]) -> None:
        self._embedder = embedder
        self._always = always
        self._vectors: dict[str, np.ndarray] = {}

    async def choose(self, tools: list[Schema], conversation: list[Message], tokens: int) -> list[str] | None:
        """The names of those to offer, within `tokens`. None if all fit."""
        if len(tools) <= MOST_TOOLS and tool_tokens(tools) <= tokens:
            return None
        by_name = {tool["function"]["name"]: tool for tool in tools}
        # The message before counts too, since "yes, do that" names nothing.
        said = [message["content"][:1000] for message in conversation if message["role"] == "user"][-2:]
        ranked = await self._ranked([tool for name, tool in by_name.items() if name not in self._always], said)
        used = [call["name"] for message in conversation[:-13:-1] for call in message.get("tool_calls", ())]
        chosen = [name for name in by_name if name in self._always]
        tokens -= tool_tokens([by_name[name] for name in chosen])
        for place, name in enumerate(dict.fromkeys([*ranked[:3], *used, *ranked[:_BEST], *by_name])):
            if name in by_name and name not in self._always and len(chosen) < MOST_TOOLS:
                cost = tool_tokens([by_name[name]])
                if cost <= tokens or place == 0:
                    chosen.append(name)
                    tokens -= cost
        return chosen

    async def _ranked(self, tools: list[Schema], said: list[str]) -> list[str]:
        """The best first. Meaning finds a tool that is described in another language, and words one that is named."""
        names = [tool["function"]["name"] for tool in tools]
        texts = [
            f"{name.replace('_', ' ')}: {tool['function']['description']}"
            for name, tool in zip(names, tools, strict=True)
        ]
        if not (texts and said):
            return names
        asked = set(terms(" ".join(said).replace("_", " ")))
        shared = [asked.intersection(terms(text)) for text in texts]
        rarity = {term: 1 / sum(term in each for each in shared) for term in set().union(*shared)}
        scores = np.array([sum(rarity[term] for term in each) for each in shared]) / 10
        try:
            if new := [text for text in texts if text not in self._vectors]:
                self._vectors.update(zip(new, await self._embedder.documents(new), strict=True))
            vectors = np.stack([self._vectors[text] for text in texts])
            scores = scores + np.max([vectors @ await self._embedder.query(text) for text in said], axis=0)
        except EmbedderDown:
            pass
        return [names[place] for place in np.argsort(-scores, kind="stable")]
