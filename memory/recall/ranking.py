"""Ordering the best matches by what they tell and how far they can be trusted, and choosing among them."""

from collections.abc import Iterator

import numpy as np

from .fusion import closeness
from .index import KINDS, UserIndex
from .items import Recalled
from .matching import DAY, Match, Query
from .phrasing import ASKS_FOR_THE_USUAL, ASKS_OF_THE_PAST, ASKS_WHEN
from .words import spellings, terms

LENGTH, OPENS, QUESTION, PERSONAL, ABOUT_THE_LISTENER, SMALL_TALK = 0.3, 0.8, -0.7, 0.3, -0.45, -3.0
MENTIONS_TIME, TELLS_WHEN = 0.4, 1.5
FACT, IMPORTANCE, CONFIDENCE = 1.0, 1.0, 1.5
RECENCY, RECENCY_FOR_THE_USUAL, HALVED_AFTER_DAYS, HABIT = 0.5, 6.0, 30, 2.5

# The relevance bar is on closeness, plus this much for holding all of the query's keywords.
BAR, COVERAGE = 0.3, 0.5
# It is lower for what is known about the user, which is costly to miss, and higher for old questions and replies.
BAR_FOR_THE_PERSONAL, BAR_FOR_CHATTER = 0.2, 0.42
# With no vector to go by, the share of the keywords that is enough.
_COVERAGE_ALONE = 0.1
# What scores this far below the best would only distract from it.
_MAX_GAP = 6.0
_REPLIES_IN_A_PROMPT = 2
# The closeness of two memories.
_SAME_SUBJECT, _SAME_REQUEST = 0.45, 0.65
_SHORTLIST = 60


class Ranking:
    """`position` counts in the index, and `at` in the shortlist."""

    def __init__(self, index: UserIndex, query: Query, eligible: np.ndarray, limit: int) -> None:
        self._index, self._query, self._limit = index, query, limit
        self._match = Match(index, query, eligible)
        age = np.maximum(query.now.timestamp() - index["at"], 0).astype(np.float32) / DAY
        freshness = 1 / (1 + age / HALVED_AFTER_DAYS)
        scores = self._match.scores + RECENCY * freshness

        shortlist, size = np.flatnonzero(eligible), max(_SHORTLIST, 2 * limit)
        if len(shortlist) > size:
            best = shortlist[np.argpartition(scores[shortlist], -size)[-size:]]
            shortlist = np.array(sorted({*best.tolist(), *self._match.concerns}))
        # Newest first, which settles ties.
        shortlist = shortlist[::-1]
        self._positions: list[int] = shortlist.tolist()
        self._wordings = index.wordings(shortlist)
        self._clears_bar: list[bool] = self._clear_the_bar(shortlist).tolist()
        self._scores = scores[shortlist] + self._preferences(shortlist)
        if ASKS_FOR_THE_USUAL.search(query.text):
            self._scores += self._habits(shortlist, freshness[shortlist])
        self._corrections: set[int] = set()
        self._spellings = spellings(query.subject)
        if query.vector is not None and index.vectors.dimensions:
            self._lift_corrections()

    def best(self) -> list[Recalled]:
        """One item for a message, however many of its passages match."""
        chosen: dict[object, Recalled] = {}
        for at, position in self._in_order():
            if len(chosen) >= self._limit:
                break
            entry = self._index.entry(position)
            key = (entry.thread_name, entry.message_id) if entry.message_id and entry.kind == "message" else entry.id
            if key not in chosen:
                chosen[key] = self._recalled(at)
        return list(chosen.values())

    def relevant(self) -> list[Recalled]:
        """For a prompt: only what clears the bar, no text twice, and few of the assistant's own replies."""
        match = self._match
        looks_back = bool(ASKS_OF_THE_PAST.search(self._query.text))
        chosen: dict[str, Recalled] = {}
        replies, floor = 0, -np.inf
        # A limit such as an allergy has its place kept, however many past dinners match better.
        reserved = set(match.concerns)
        for at, position in self._in_order():
            if len(chosen) >= self._limit or (self._scores[at] < floor and not reserved):
                break
            entry = self._index.entry(position)
            reserved.discard(position)
            if self._wordings.small_talk[at] or entry.text in chosen:
                continue
            if position not in match.concerns:
                if len(chosen) + len(reserved) >= self._limit or self._scores[at] < floor:
                    continue
                if not (looks_back and match.dated[position]) and not self._clears_bar[at]:
                    continue
            if entry.role == "assistant" and (replies := replies + 1) > _REPLIES_IN_A_PROMPT:
                continue
            # An earlier asking of the same question matches best of all, and says nothing about the rest.
            if entry.role != "assistant" and not self._index["asks"][position] and match.closeness[position] < 0.9:
                floor = max(floor, self._scores[at] - _MAX_GAP)
            chosen[entry.text] = self._recalled(at)
        return list(chosen.values())

    def _in_order(self) -> Iterator[tuple[int, int]]:
        return ((at, self._positions[at]) for at in np.argsort(-self._scores, kind="stable").tolist())

    def _clear_the_bar(self, shortlist: np.ndarray) -> np.ndarray:
        index, match = self._index, self._match
        by_keywords = match.coverage[shortlist] >= _COVERAGE_ALONE
        if self._query.vector is None:
            return by_keywords
        known = self._wordings.personal | (index["kind"][shortlist] == KINDS.index("fact"))
        chatter = index["reply"][shortlist] | index["asks"][shortlist]
        bar = np.where(chatter, BAR_FOR_CHATTER, np.where(known, BAR_FOR_THE_PERSONAL, BAR))
        relevance = match.closeness + COVERAGE * match.coverage
        # An answer such as "Suzhou, by the lake" is as relevant as the question before it.
        before = index["previous"][shortlist] - 1
        answers = (before >= 0) & index["asks"][before] & (relevance[before] >= BAR_FOR_CHATTER)
        return np.where(index["embedded"][shortlist], (relevance[shortlist] >= bar) | answers, by_keywords)

    def _preferences(self, shortlist: np.ndarray) -> np.ndarray:
        index = self._index
        small_talk, personal, about_the_listener, mentions_time, _ = self._wordings
        as_a_message = (
            LENGTH * np.log(index["length"][shortlist].clip(20, 400) / 120) * ~index["reply"][shortlist]
            + OPENS * (index["previous"][shortlist] == 0)
            + QUESTION * index["asks"][shortlist]
            + PERSONAL * personal
            + ABOUT_THE_LISTENER * about_the_listener
            + SMALL_TALK * small_talk
        )
        kind = index["kind"][shortlist]
        return (
            np.where(kind == KINDS.index("message"), as_a_message, FACT * (kind == KINDS.index("fact")))
            + (MENTIONS_TIME + TELLS_WHEN * bool(ASKS_WHEN.search(self._query.text))) * mentions_time
            + IMPORTANCE * (index["importance"][shortlist].clip(0, 1) - 0.5)
            + CONFIDENCE * (index["confidence"][shortlist].clip(0, 1) - 1)
        )

    def _habits(self, shortlist: np.ndarray, freshness: np.ndarray) -> np.ndarray:
        """Asked for "the usual", prefer what was said lately and in several conversations, if it is on the topic."""
        index = self._index
        told = ~self._wordings.small_talk & ~index["reply"][shortlist]
        if self._query.vector is None or not index.vectors.dimensions:
            return RECENCY_FOR_THE_USUAL * freshness * (self._match.coverage[shortlist] > 0)
        vectors, conversation = index.vectors[shortlist], index["conversation"][shortlist]
        alike = closeness(vectors @ vectors.T, self._query.unrelated_cosine) >= _SAME_REQUEST
        repeats = (alike & (conversation[:, None] != conversation)).sum(axis=1)
        close = self._match.closeness[shortlist].clip(0, 0.5) * told
        on_topic = (close / close.max(initial=0.1)) ** 3
        return on_topic * (RECENCY_FOR_THE_USUAL * freshness + HABIT * np.minimum(repeats, 2))

    def _lift_corrections(self) -> None:
        """Put "actually, it moved to Wednesday" just above an earlier top match on the same subject."""
        index = self._index
        times, speakers = index["at"], index["speaker"]
        corrections = [
            (times[new], new, at)
            for at in np.flatnonzero(self._wordings.corrects).tolist()
            if not (index["reply"][new := self._positions[at]] or index["outdated"][new] or index["asks"][new])
        ]
        # A question about a named time may well want the old value.
        if not corrections or self._match.dated.any():
            return
        leaders = [at for at in np.argsort(-self._scores)[:3].tolist() if self._clears_bar[at]]
        for time, new, at in sorted(corrections):
            for leader in leaders if self._clears_bar[at] else ():
                old = self._positions[leader]
                close = closeness(index.vectors[new] @ index.vectors[old], self._query.unrelated_cosine)
                if (time, new) > (times[old], old) and speakers[new] == speakers[old] and close >= _SAME_SUBJECT:
                    self._scores[at] = max(self._scores[at], self._scores[leader] + 0.01)
                    self._corrections.add(at)
                    # It may be corrected in its turn.
                    leaders.insert(0, at)
                    break

    def _recalled(self, at: int) -> Recalled:
        match, position = self._match, self._positions[at]
        shared = match.terms.intersection(terms(self._index.entry(position).text)) if match.coverage[position] else ()
        shared = [self._spellings.get(term, term) for term in shared]
        reasons = {
            f"bears on {match.concerns.get(position)}": position in match.concerns,
            "may correct an earlier match": at in self._corrections,
            "from the time named": match.dated[position],
            "similar meaning": match.closeness[position] >= BAR,
            f"keywords: {', '.join(sorted(shared, key=lambda term: (-len(term), term))[:3])}": shared,
        }
        otherwise = "related meaning" if match.closeness[position] >= BAR_FOR_THE_PERSONAL else "weak match"
        if match.context[position] > 1.5:
            otherwise = "near a match in its conversation"
        why = "; ".join(reason for reason, holds in reasons.items() if holds) or otherwise
        return self._index.recalled(position, float(self._scores[at]), why)
