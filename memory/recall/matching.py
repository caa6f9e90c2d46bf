"""How well each of a user's memories matches a query, from arrays alone."""

import re
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from ...infra.text import storable
from ..secrets import redact
from .dates import named_periods
from .fusion import closeness, keyword_scores, meaning_scores
from .index import KINDS, UserIndex
from .nearby import with_neighbours
from .phrasing import ASKS_FOR_A_REPLY, ASKS_FOR_MANY, ASKS_OF_THE_PAST, LASTING, LASTING_IN_CHINESE, asks_for_a_recap
from .words import hashes, terms

# A signal has a value for each of some memories. Its name is its key in weights.py.
Signals = dict[str, np.ndarray]

DAY = 86_400
# Of a long message, the characters at each end that are searched for: the request stands before or after a paste.
_QUERY_END = 500
# How many memories stand for a user's usual subjects, and how much of those is taken out of a query.
_SAMPLE, _USUAL_SHARE = 64, 0.8
_LASTING_TERMS = hashes([*terms(LASTING), *LASTING_IN_CHINESE]).tolist()


def query_text(message: str) -> str:
    """The same text as `prepare` keeps, so that its vector serves twice and no secret goes to an endpoint."""
    text = redact(storable(message)).strip()
    return f"{text[:_QUERY_END]} {text[-_QUERY_END:]}" if len(text) > 2 * _QUERY_END else text


@dataclass(slots=True)
class Query:
    text: str
    # The text without the names of speakers. A name says whose words to search, and would blur what to look for.
    subject: str
    speakers: list[int]
    now: datetime
    # The subject's vector, unless the embedder is down.
    vector: np.ndarray | None = None
    unrelated_cosine: float = 0
    # The agent that asks, or None for the user's own search.
    agent: str | None = None
    # What a follow-up refers to. Its words count as the query's own.
    earlier: str = ""

    @classmethod
    def read(cls, text: str, index: UserIndex, timezone: str | None) -> "Query":
        text = query_text(text)
        subject, lowered, speakers = text, text.lower(), []
        for name, speaker in index.speakers.items():
            if name.lower() in lowered:
                pattern = rf"(?<![a-z]){re.escape(name)}(?:['’]s)?(?![a-z])"
                subject, count = re.subn(pattern, "", subject, flags=re.IGNORECASE)
                speakers += [speaker] if count else []
        if not any(map(str.isalnum, subject)):
            subject = text
        return cls(text, subject.strip(), speakers, datetime.now(ZoneInfo(timezone or index.timezone or "UTC")))


class Match:
    """Each array has a value for every position of the index."""

    def __init__(self, index: UserIndex, query: Query, eligible: np.ndarray) -> None:
        self._index, self._query = index, query
        # What the agent may not see matches nothing, so it cannot lift the messages around it either.
        self._visible = index.visible_to(query.agent)
        self._own = self._visible & ~index["reply"]
        self.has_vectors = query.vector is not None and index.vectors.dimensions == len(query.vector)
        self.looks_back = bool(ASKS_OF_THE_PAST.search(query.text))
        # It asks what the user has said or done, as opposed to asking for help or telling something.
        self.of_the_past = bool(self.looks_back or query.speakers or ASKS_FOR_MANY.search(query.text))
        self.wants_replies = bool(ASKS_FOR_A_REPLY.search(query.text))
        self.terms = set(terms(f"{query.subject} {query.earlier}"))
        self.coverage, own_words, nearby_words = self._by_keywords()
        meaning = self._by_meaning(otherwise=own_words)
        # In standard deviations above this user's average memory.
        self.strength = np.maximum(0.7 * meaning + 0.3 * own_words, 0) * self._visible
        # By how much the passage before it matches better. That counts if it turns out to be a question.
        self.lift = np.maximum(_after_zero(self.strength).take(index["previous"]) - self.strength, 0)
        # The user's tastes, rules and limits.
        self.lasting = np.zeros(len(index), bool)
        self.lasting[index.words.holding(_LASTING_TERMS)] = True
        self.lasting &= self._own
        self.dated, soon_after = self._by_time(eligible)
        self.signals: Signals = {
            "meaning": meaning,
            "keywords": np.log1p(np.maximum(nearby_words, 0)),
            "coverage": self.coverage,
            # They bear on a request, and seldom on a question about what happened.
            "lasting": self.lasting & (not self.of_the_past),
            **self._by_conversation(),
        }
        if len(query.speakers) == 1:
            self.signals["named speaker"] = index["speaker"] == query.speakers[0]
        if self.dated.any():
            # A request for a recap has no subject, so the time is all that counts.
            self.signals["named time"] = self.dated * (1 + asks_for_a_recap(query.text))
            self.signals["episode of the time named"] = self.dated & (index["kind"] == KINDS.index("summary"))
        if soon_after.any():
            self.signals["soon after"] = soon_after

    def best_neighbour(self, positions: np.ndarray) -> np.ndarray:
        """The strength of the best match that is one or two messages away."""
        neighbours = []
        for step in map(self._index.links, ("previous", "next")):
            neighbours += [adjacent := step[positions + 1], step[adjacent]]
        return _after_zero(self.strength)[np.array(neighbours)].max(axis=0)

    def _by_meaning(self, otherwise: np.ndarray) -> np.ndarray:
        """A memory that has no vector yet is taken to match as well as its words do."""
        index, query = self._index, self._query
        if query.vector is None or not self.has_vectors:
            return otherwise
        known = index["embedded"] & self._visible
        # All of a baker's messages are near a question about baking. What sets the query apart finds the right one.
        own = np.flatnonzero(known & self._own)
        sample = own[:: len(own) // _SAMPLE + 1]
        usual = index.vectors[sample].sum(axis=0) / max(len(sample), 1)
        share = _USUAL_SHARE * len(own) / (len(own) + 20)
        # Mostly all have one, and a slice copies nothing.
        known = slice(None) if known.all() else known
        cosines = index.cosines(query.vector - share * usual)[known] + share * float(usual @ usual)
        groups = (2 * index["speaker"] + index["reply"])[known].astype(np.intp)
        scores = otherwise.copy()
        scores[known] = meaning_scores(closeness(cosines, query.unrelated_cosine), groups)
        return scores

    def _by_keywords(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The share of the query that each memory holds, its own score, and its score with the messages around it."""
        size, count = len(self._index), self._index.live or 1
        found = self._index.words.matches(self.terms)
        weights, shares = found.weights, found.shares
        if np.count_nonzero(self._visible) < self._index.live:
            visible = self._visible.take(found.documents)
            weights, shares = weights * visible, shares * visible
        nearby = with_neighbours(self._index, found.terms, found.documents, weights)
        own, coverage = np.bincount(found.documents, weights, size), np.bincount(found.documents, shares, size)
        return coverage, keyword_scores(own, count), keyword_scores(nearby, count)

    def _by_conversation(self) -> Signals:
        conversation, strength = self._index["conversation"].astype(np.intp), self.strength
        said = strength * self._own
        best = np.zeros(len(self._index.conversations) + 1, np.float32)
        np.maximum.at(best, conversation, said)
        mean = np.bincount(conversation, said) / (np.bincount(conversation, self._own) + 3)
        mean = mean.astype(np.float32)
        # A fact or an episode is a conversation of its own. A reply lifts nothing else, but it lifts itself.
        return {
            "best in conversation": np.maximum(best.take(conversation) * (conversation > 0), strength),
            "mean of conversation": np.where(conversation, mean.take(conversation), strength / 4),
        }

    def _by_time(self, eligible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What was said at a time that the query names, and in the week after it, when people tell of a thing."""
        index, query = self._index, self._query
        at, dated, soon_after = index["at"], np.zeros(len(index), bool), np.zeros(len(index), bool)
        if periods := named_periods(query.text, query.now)[:40]:
            for start, end in periods:
                dated |= (at >= start) & (at < end)
                soon_after |= (at >= end) & (at < end + 7 * DAY)
        elif asks_for_a_recap(query.text) and (said := eligible & (index["conversation"] > 0)).any():
            latest = int(np.where(said, at, -np.inf).argmax())
            dated = index["conversation"] == index["conversation"][latest]
            # An episode has no conversation in the index, but it has the time of one.
            dated |= (index["kind"] == KINDS.index("summary")) & (at >= at[dated].min())
        return dated, soon_after & ~dated


def _after_zero(values: np.ndarray) -> np.ndarray:
    """To be indexed by a position plus one, where 0 stands for none."""
    return np.concatenate([np.zeros(1, values.dtype), values])
