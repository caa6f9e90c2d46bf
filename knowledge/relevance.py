"""Scoring chunks for a query, and telling those that clearly bear on a message from those that are merely the best.

Closeness is about 0 for unrelated texts and 1 for the same text, whatever the embedder. The figures here were chosen on
the tuning half of benchmarks/answers.
"""

import re
from typing import NamedTuple

from psycopg.rows import DictRow

from ..infra.text import HAN
from .keywords import WordMatch

# Words count for little, since they favour the question's language. They tell like products and codes apart.
_COVERAGE, _STRENGTH = 0.15, 0.015
# The score that a message's best passage must reach. The others may lie behind it, down to a lower limit.
LEAST_BEST, _FURTHEST_BEHIND, _LEAST_OTHER = 0.32, 0.25, 0.28
# How many passages in the other language are sure of a place, and after how many of the best.
_RESERVED, _RESERVED_AFTER = 2, 3
# How much closer to an example of chatter than to any passage a message must be, to be taken for chatter.
_CHATTER_LEAD = 0.05
_NUMBER = re.compile(r"[a-z]+\d{4,}|\d{5,}", re.IGNORECASE)
_ASKS = re.compile(
    r"[?？吗呢]|\b(?:what|how|why|when|can i|do i)\b|怎么|什么|多[久少]|能不能", re.ASCII | re.IGNORECASE
)


class Candidate(NamedTuple):
    chunk: DictRow
    closeness: float
    score: float


def ranked(chunks: list[DictRow], close: dict[int, float], words: dict[int, WordMatch]) -> list[Candidate]:
    # A chunk that Chroma passed over is no closer than its last.
    least = min(close.values(), default=0)
    candidates = []
    for chunk in chunks:
        coverage, strength = words.get(chunk["id"], (0, 0))
        closeness = close.get(chunk["id"], least)
        if chunk["id"] not in close and not (close and chunk["embedded"]):
            # Its vector is not to be had, so it is judged by its words, or by the text that it replaces.
            closeness = max(least, _closeness_by_words(coverage), *(close.get(id, least) for id in chunk["replaces"]))
        candidates.append(Candidate(chunk, closeness, closeness + _COVERAGE * coverage + _STRENGTH * strength))
    return sorted(candidates, key=lambda each: (-each.score, each.chunk["id"]))


def _closeness_by_words(coverage: float) -> float:
    """A passage that answers a question has about this closeness when it has this much of the question's words."""
    return min(1.4 * coverage, 0.2 + 0.6 * coverage)


def clearly_relevant(message: str, candidates: list[Candidate], chatter: float) -> list[Candidate]:
    """Of ranked candidates. `chatter` is the message's closeness to the nearest example of one that needs none."""
    if not candidates or candidates[0].score < LEAST_BEST:
        return []
    least = max(_LEAST_OTHER, candidates[0].score - _FURTHEST_BEHIND)
    found = _with_the_other_language(message, [each for each in candidates if each.score >= least], candidates)
    if numbers := _NUMBER.findall(message):
        # A number that a passage has is an error code or a model. Any other is an order's or a parcel's.
        written = " ".join(f"{each.chunk['title']} {each.chunk['section']} {each.chunk['text']}" for each in found)
        if any(number.lower() in written.lower() for number in numbers):
            return found
        if not _ASKS.search(message):
            return []
    return [] if chatter > max(each.closeness for each in found) + _CHATTER_LEAD else found


def _with_the_other_language(message: str, found: list[Candidate], candidates: list[Candidate]) -> list[Candidate]:
    """Such a passage earns nothing for its words, so those in the message's language would crowd it out."""
    chinese, closest = bool(HAN.search(message)), max(each.closeness for each in candidates)
    other = [
        each
        for each in candidates
        if bool(HAN.search(each.chunk["text"])) != chinese
        and each.score >= _LEAST_OTHER
        and each.closeness >= closest - _FURTHEST_BEHIND
    ]
    merged = (*found[:_RESERVED_AFTER], *other[:_RESERVED], *found[_RESERVED_AFTER:])
    return list({each.chunk["id"]: each for each in merged}.values())
