"""Keyword search in English and Chinese: BM25 over documents that are numbered in the order of adding."""

import re
import unicodedata
import zlib
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
import Stemmer

from .capacity import ensure_capacity

UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0002ffff"
_RUN = re.compile(f"[{UNSPACED}]+")
WORD = re.compile(f"[^\\W_{UNSPACED}]+")
_ANY_WORD = re.compile(r"\w+")
_STOP_WORDS = frozenset(
    re.findall(
        r"\S+",
        """a about after all also am an and any are as at be because been before being both but by can could d did
        didn do does doesn doing don for from had has have having he her here hers him his how i if in into is isn it
        its just ll m me might more most must my no nor not of on or other our ours re s shall she should so some such
        t than that the their them then there these they this those to too us ve very was wasn we were what when where
        which while who whom whose why will with would you your yours
        的 了 着 是 在 我 你 您 他 她 它 们 这 那 吗 呢 吧 啊 呀 哦 嗯 和 与 就 都 也 还 又 很 有
        个 什 么 怎 哪 不 一 些 把 被 给 对 我的 你的 我们 你们 他们 什么 怎么 这个 那个
        一个 一下 哪个 哪里 哪些 我是 我在 我有 是什 是不 不是 有什 了吗""",
    )
)

# "What did I buy?" is answered by "I bought", which a stemmer does not see.
_IRREGULAR = dict(
    re.findall(
        r"(\w+):(\w+)",
        """ate:eat eaten:eat became:become began:begin begun:begin bought:buy broke:break broken:break brought:bring
        built:build came:come caught:catch children:child chose:choose chosen:choose drank:drink drawn:draw drew:draw
        driven:drive drove:drive felt:feel flew:fly flown:fly forgot:forget found:find gave:give given:give gone:go
        got:get grew:grow grown:grow heard:hear held:hold kept:keep left:leave lent:lend lost:lose made:make met:meet
        paid:pay ran:run rode:ride said:say sang:sing saw:see seen:see sent:send slept:sleep sold:sell spent:spend
        spoke:speak stole:steal stolen:steal swam:swim taken:take taught:teach thought:think told:tell took:take
        went:go wore:wear written:write wrote:write""",
    )
)

# A posting is one use of a term, as one integer, so that sorting groups them by term: the term's hash, the document.
_DOCUMENT_BITS = 24
_MAX_COUNT = 7
_K1, _B = 1.2, 0.5
_MAX_POSTINGS = 30_000
_NO_POSTINGS = np.zeros(0, np.int64)


class Matches(NamedTuple):
    # The term's number within this query.
    terms: np.ndarray
    documents: np.ndarray
    # What the term adds to the document's BM25 score.
    weights: np.ndarray
    # The term's share of the query, by rarity.
    shares: np.ndarray


def terms(text: str) -> list[str]:
    """Stems of words; for scripts without spaces, characters and pairs of characters."""
    text = unicodedata.normalize("NFKC", text).casefold()
    found = list(filter(None, map(_term, WORD.findall(text))))
    for run in () if text.isascii() else _RUN.findall(text):
        found += [term for term in (*run, *map(str.__add__, run, run[1:])) if term not in _STOP_WORDS]
    return found


def hashes(found: Iterable[str]) -> np.ndarray:
    """What stands for each term, in a row of `memories` and in an index."""
    return np.fromiter(map(zlib.crc32, map(str.encode, found)), "<u4")


def spellings(text: str) -> dict[str, str]:
    """The word behind each stem, to show to a person."""
    words = WORD.findall(text.casefold())
    return dict(zip(map(_term, words), words, strict=True))


@lru_cache(20_000)
def _term(word: str) -> str:
    """The word's stem, or nothing for a stop word."""
    # A stemmer is cheap to make, and unsafe to share between threads.
    return "" if word in _STOP_WORDS else Stemmer.Stemmer("english", 0).stemWord(_IRREGULAR.get(word, word))


def content_words(text: str, most: int) -> str:
    """The text's first words, without stop words, repeats, punctuation and markup."""
    words: dict[str, None] = {}
    for found in _ANY_WORD.finditer(text):
        if (word := found[0]).lower() not in _STOP_WORDS:
            words[word] = None
            if len(words) == most:
                break
    return " ".join(words) or text


def _fingerprint() -> int:
    sample = terms("Ｓhe bought 2 kayaks_for Zoë's STRAßE-team, 我对花生过敏 すし 김치")
    rules = sorted(_STOP_WORDS), _IRREGULAR, _RUN.pattern, WORD.pattern, Stemmer.version(), hashes(sample).tolist()
    return zlib.crc32(repr(rules).encode()) >> 1 or 1


# Stored beside a row's terms. It changes with the rules above, and such rows are then cut into terms again.
TOKENIZER = _fingerprint()


class WordIndex:
    """Holds no text. Postings lie in a few sorted runs, merged as they grow, so adding never rebuilds the whole."""

    def __init__(self) -> None:
        self.size = 0
        self._runs: list[np.ndarray] = []
        # Zero for a removed document.
        self._lengths = np.zeros(0, np.float32)
        self._live = 0
        self._total_length = 0.0

    @property
    def nbytes(self) -> int:
        return self._lengths.nbytes + sum(run.nbytes for run in self._runs)

    def add(self, texts: Sequence[str]) -> None:
        documents = [terms(text) for text in texts]
        lengths = np.array([len(document) for document in documents], np.int64)
        numbers = np.arange(self.size, self.size + len(texts))
        self.add_hashed(numbers, lengths, hashes(term for document in documents for term in document))

    def add_hashed(self, documents: np.ndarray, lengths: np.ndarray, hashed: np.ndarray) -> None:
        """The next few documents, in any order: their numbers, how many terms each has, and those terms end to end."""
        self.size += len(documents)
        self._lengths = ensure_capacity(self._lengths, self.size)
        self._lengths[documents] = lengths
        self._live += int(np.count_nonzero(lengths))
        self._total_length += int(lengths.sum())

        run = np.left_shift(hashed, _DOCUMENT_BITS, dtype=np.int64)
        run |= documents.astype(np.int32).repeat(lengths)
        run.sort()
        while self._runs and len(self._runs[-1]) < max(8 * len(run), 2048):
            run = np.concatenate([self._runs.pop(), run])
            run.sort(kind="stable")
        self._runs.append(run)

    def remove(self, document: int) -> None:
        if length := float(self._lengths[document]):
            self._live -= 1
            self._total_length -= length
            self._lengths[document] = 0

    def purge(self) -> None:
        """Drop the postings of removed documents, which are otherwise only passed over. It reads the whole index."""
        live = self._lengths > 0
        self._runs = [run[live[_documents(run)]] for run in self._runs]

    def matches(self, query: Collection[str]) -> Matches:
        """A row for each term in each document. A large index leaves out the commonest terms, to bound the work."""
        hashed = sorted(map(zlib.crc32, map(str.encode, set(query))))
        slices, sizes = self._postings(hashed)
        kept, taken = [], 0
        for size, term in sorted((size, term) for term, size in enumerate(sizes) if size):
            taken += size
            if taken - size // 2 > _MAX_POSTINGS and sum(map(bool, sizes)) > 1:
                break
            kept.append(term)
        postings = np.concatenate([_NO_POSTINGS, *(some for term in kept for some in slices[term])])
        # Equal postings lie side by side. These are where each stretch of them begins, and where the last one ends.
        changes = np.ones(len(postings) + 1, bool)
        np.not_equal(postings[1:], postings[:-1], out=changes[1:-1])
        stretches = changes.nonzero()[0]
        first, counts = stretches[:-1], np.minimum(stretches[1:] - stretches[:-1], _MAX_COUNT, dtype=np.float32)
        term = np.array(kept, np.intp).repeat([sizes[term] for term in kept]).take(first)
        documents = _documents(postings.take(first))
        lengths = self._lengths.take(documents)
        if not lengths.all():
            live = lengths > 0
            term, documents, counts, lengths = term[live], documents[live], counts[live], lengths[live]
        frequency = np.minimum(sizes, self._live)
        frequency[kept] = np.bincount(term, minlength=len(sizes))[kept]
        rarity = np.log1p((self._live - frequency + 0.5) / (frequency + 0.5)) * (_K1 + 1)
        damping = lengths * (_K1 * _B * self._live / max(self._total_length, 1)) + _K1 * (1 - _B)
        # In a small index most terms are unknown and the known ones look common, which would make every share tiny.
        worth = np.log1p((self._live + 100) / np.maximum(frequency, 1))
        shares = worth / (worth.sum() or 1)
        return Matches(term, documents, rarity.take(term) * (counts / (counts + damping)), shares.take(term))

    def holding(self, hashed: Sequence[int]) -> np.ndarray:
        """The documents that have any of these terms, with repeats and perhaps removed ones. Nothing is scored."""
        return _documents(np.concatenate([_NO_POSTINGS, *chain.from_iterable(self._postings(hashed)[0])]))

    def _postings(self, hashed: Sequence[int]) -> tuple[list[list[np.ndarray]], list[int]]:
        """For each term, its slices of the runs, and how many postings those hold."""
        edges = np.array([edge << _DOCUMENT_BITS for term in hashed for edge in (term, term + 1)], np.int64)
        slices: list[list[np.ndarray]] = [[] for _ in hashed]
        sizes = [0] * len(hashed)
        for run in self._runs:
            for term, (start, end) in enumerate(run.searchsorted(edges).reshape(-1, 2).tolist()):
                if start < end:
                    slices[term].append(run[start:end])
                    sizes[term] += end - start
        return slices, sizes


def _documents(postings: np.ndarray) -> np.ndarray:
    return postings & (1 << _DOCUMENT_BITS) - 1
