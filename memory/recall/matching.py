"""How well each of a user's memories matches a query, from arrays alone.

The weights here and in ranking.py are log-odds of being what the query needs; docs/recall.md says how they were set.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from ...infra.text import storable
from ..secrets import redact
from .dates import named_periods
from .fusion import closeness, keyword_scores, meaning_scores
from .index import UserIndex
from .phrasing import CONCERNS, asks_for_a_recap
from .words import terms

MEANING, KEYWORDS = 0.75, 0.55
# Shares of the match of a question just before, of the message two before, of each of the next two, and of the best
# in the conversation.
ANSWERS, CONTINUES, LEADS_TO, CONVERSATION = 0.33, 0.22, 0.1, 0.38
# The share of a keyword that counts one and two messages away.
KEYWORD_REACH = {"next": (0.8, 0.6), "previous": (0.6, 0.5)}
NAMED_SPEAKER, NAMED_TIME, SOON_AFTER, CONCERN = 2.3, 3.5, 1.0, 4.0
REPLY, OUTDATED = -1.0, -2.5
DAY = 86_400
# Of a long message, the characters at each end that are searched for: the request stands before or after a paste.
_QUERY_END = 500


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

    @classmethod
    def read(cls, text: str, index: UserIndex, timezone: str | None) -> "Query":
        # The same text as `prepare` keeps, so that its vector serves twice and no secret goes to an endpoint.
        text = redact(storable(text)).strip()
        if len(text) > 2 * _QUERY_END:
            text = f"{text[:_QUERY_END]} {text[-_QUERY_END:]}"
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
        self._links = {"previous": index.links("previous"), "next": index.links("next")}
        # What the agent may not see matches nothing, so it cannot lift the messages around it either.
        self._visible = index.visible_to(query.agent)
        self.terms = set(terms(query.subject))
        self.closeness, meaning = self._by_meaning()
        self.coverage, own_words, nearby_words = self._by_keywords()
        self.context = self._by_context(np.maximum(0.65 * meaning + 0.35 * own_words, 0) * self._visible)
        self.concerns = self._by_concern(eligible)
        self.scores = MEANING * meaning + KEYWORDS * nearby_words + self.context
        self.scores += np.float32(REPLY) * index["reply"] + np.float32(OUTDATED) * index["outdated"]
        self.scores[list(self.concerns)] += CONCERN
        if len(query.speakers) == 1:
            self.scores += np.float32(NAMED_SPEAKER) * (index["speaker"] == query.speakers[0])
        self.dated = np.zeros(len(index), bool)
        if periods := named_periods(query.text, query.now)[:40]:
            at, soon_after = index["at"], self.dated.copy()
            for start, end in periods:
                self.dated |= (at >= start) & (at < end)
                # People tell of a thing in the days that follow it.
                soon_after |= (at >= end) & (at < end + 7 * DAY)
            self.scores += np.where(self.dated, NAMED_TIME, SOON_AFTER * soon_after)
        elif asks_for_a_recap(query.text) and (said := eligible & (index["conversation"] > 0)).any():
            latest = np.where(said, index["at"], -np.inf).argmax()
            self.dated = index["conversation"] == index["conversation"][latest]
            self.scores += 2 * NAMED_TIME * self.dated

    def _by_meaning(self) -> tuple[np.ndarray, np.ndarray]:
        index, query = self._index, self._query
        close, scores = np.zeros(len(index), np.float32), np.zeros(len(index), np.float32)
        if query.vector is not None and index.vectors.dimensions == len(query.vector):
            known = slice(None) if index["embedded"].all() else index["embedded"]
            close[known] = closeness(index.cosines(query.vector)[known], query.unrelated_cosine)
            scores[known] = meaning_scores(close[known], (2 * index["speaker"] + index["reply"])[known])
        return close * self._visible, scores

    def _by_keywords(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The share of the query that each memory holds, its own score, and its score with the messages around it."""
        size, count = len(self._index), len(self._index.positions) or 1
        found = self._index.words.matches(self.terms)
        visible = self._visible[found.documents]
        documents, weights = [found.documents + 1], [found.weights * visible]
        for direction, shares in KEYWORD_REACH.items():
            step = self._links[direction]
            documents += [neighbours := step[documents[0]], step[neighbours]]
            weights += [weights[0] * share for share in shares]
        # A term counts once for a message, where it is strongest: sort (term, message, weight) and keep the last.
        packed = np.concatenate([found.terms << 44] * len(documents)) | np.concatenate(documents) << 16
        packed |= (np.concatenate(weights) * 1000).astype(np.int64)
        packed.sort()
        pairs, strengths = packed >> 16, packed & 0xFFFF
        strengths[:-1] *= pairs[:-1] != pairs[1:]
        nearby = np.bincount(pairs & (1 << 28) - 1, strengths, size + 1)[1:] / 1000
        own = np.bincount(found.documents, weights[0], size)
        coverage = np.bincount(found.documents, found.shares * visible, size)
        return coverage, keyword_scores(own, count), keyword_scores(nearby, count)

    def _by_context(self, match: np.ndarray) -> np.ndarray:
        previous, following, conversation = self._links["previous"], self._links["next"], self._index["conversation"]
        padded = np.concatenate([np.zeros(1, np.float32), match])
        before, after = padded.take(previous), padded.take(following)
        asked = np.concatenate([[False], self._index["asks"]]).take(previous)
        shares = ANSWERS * before * asked + CONTINUES * before.take(previous)
        shares += LEADS_TO * (after + after.take(following))
        best = np.zeros(len(self._index.conversations) + 1, np.float32)
        np.maximum.at(best, conversation, match)
        # A fact or a summary stands alone, and must not lose to a message for that.
        alone = (CONVERSATION + CONTINUES) * match
        return np.where(conversation, shares[1:] + CONVERSATION * best.take(conversation), alone)

    def _by_concern(self, eligible: np.ndarray) -> dict[int, str]:
        """A few statements that limit this kind of request, the latest about the user first."""
        index, found = self._index, {}
        for number, concern in enumerate(CONCERNS):
            stated = np.flatnonzero(index["limits"] & 1 << number)
            if len(stated) and concern.request.search(self._query.text):
                stated = stated[eligible[stated] & ~index["outdated"][stated]]
                personal = index.wordings(stated).personal
                limits: dict[str, int] = {}
                for at in stated[np.lexsort((stated, personal, ~index["asks"][stated]))][::-1].tolist():
                    limits.setdefault(index.entry(at).text, at)
                    if len(limits) == 3:
                        break
                found |= dict.fromkeys(limits.values(), concern.name)
        return found
