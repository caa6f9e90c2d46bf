"""The terms by which a conversation is found, and the part of a text that shows why.

Unlike recall, this keeps every word, since a search for "Will" or "no" means it.
"""

import re
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, groupby, islice, pairwise
from typing import Any

from ...memory.recall.words import UNSPACED, WORD
from ...memory.recall.words import terms as stems
from ...memory.vocabulary import FUNCTION_WORDS, chinese_words, fold

# Characters of a script without spaces, or a word with whatever is joined to it, as in an email or ORD-2027-17.
_TOKEN = re.compile(f"([{UNSPACED}]+)|{WORD.pattern}(?:[-@._+/:]{WORD.pattern})*")
_IDENTIFIER = re.compile(r"[\d@]")
_SNIPPET_LENGTH, _BEFORE_THE_MATCH = 180, 30
# A snippet is chosen among the first so many matches in its text.
_MOST_MATCHES = 200

# A term, with where it starts and ends in its text.
Placed = tuple[str, int, int]


@lru_cache(50_000)
def _stem(word: str) -> str:
    return next(iter(stems(word)), word)


def _spaced_terms(token: re.Match[str]) -> Iterator[Placed]:
    if token[0].isalnum():
        yield _stem(token[0]), *token.span()
        return
    parts = list(WORD.finditer(token.string, *token.span()))
    yield from ((_stem(part[0]), *part.span()) for part in parts)
    # The order of its parts tells anna@example.com from a text that has "Anna" and bo@example.com.
    if _IDENTIFIER.search(token[0]):
        yield from ((f"{one[0]} {other[0]}", one.start(), other.end()) for one, other in pairwise(parts))


def terms_of(text: str) -> set[str]:
    """Stems and joined parts of words; in a script without spaces, characters and pairs of characters."""
    return set(chain.from_iterable(_terms_by_token(text)))


def hashed_terms_of(text: str) -> set[int]:
    """A token at a time, which lets its thread give way in the middle of a long text."""
    return set(chain.from_iterable(map(hashed, _terms_by_token(text))))


def _terms_by_token(text: str) -> Iterator[Iterable[str]]:
    for token in {token[0]: token for token in _TOKEN.finditer(fold(text))}.values():
        if run := token[1]:
            yield chain(run, map(str.__add__, run, run[1:]))
        else:
            yield [term for term, _, _ in _spaced_terms(token)]


def _matches(text: str, wanted: set[str]) -> Iterator[Placed]:
    """Where a text has any of these terms, token by token, so that its reader can stop early."""
    for token in _TOKEN.finditer(fold(text)):
        if run := token[1]:
            for term in filter(run.__contains__, wanted):
                places = (token.start() + each.start() for each in re.finditer(f"(?={term})", run))
                yield from ((term, place, place + len(term)) for place in islice(places, _MOST_MATCHES))
        else:
            yield from (placed for placed in _spaced_terms(token) if placed[0] in wanted)


def found_in(text: str, wanted: set[str]) -> set[str]:
    """The same as `wanted & terms_of(text)`, but it keeps no other terms, and stops when it has found all."""
    found: set[str] = set()
    for term, _, _ in _matches(text, wanted):
        found.add(term)
        if found == wanted:
            break
    return found


def wanted_terms(query: str) -> set[str]:
    """What a conversation must have. Words such as "my" and 的 count only in a query that has no others."""
    groups = [group for token in _TOKEN.finditer(fold(query)) for group in _groups(token)]
    telling = [terms for word, terms in groups if word not in FUNCTION_WORDS]
    return set().union(*(telling or (terms for _, terms in groups)))


def _groups(token: re.Match[str]) -> Iterator[tuple[str, set[str]]]:
    """Each word of a query's token, with its terms."""
    if not token[1]:
        yield token[0], terms_of(token[0])
        return
    # What the dictionary lacks, such as a name, comes in single characters, which belong together.
    for unknown, words in groupby(chinese_words(token[1]), lambda word: len(word) == 1 and word not in FUNCTION_WORDS):
        for word in ["".join(words)] if unknown else words:
            yield word, set(map(str.__add__, word, word[1:])) or {word}


def names_one_thing(query: str) -> bool:
    """Such as an order number or an email, for which something like it is of no use."""
    return any(len(token[0]) > 3 and _IDENTIFIER.search(token[0]) for token in _TOKEN.finditer(fold(query)))


def hashed(terms: Iterable[str]) -> set[int]:
    """As Postgres's signed integers."""
    return {zlib.crc32(term.encode()) - 2**31 for term in terms}


def excerpt(text: str, wanted: set[str]) -> dict[str, Any]:
    """The stretch of a text with the most of these terms, on one line: whole as `text`, and cut into `parts`."""
    text = " ".join(text.split())
    found = sorted((start, end, term) for term, start, end in islice(_matches(text, wanted), _MOST_MATCHES))

    def within(start: int) -> int:
        return len({term for at, _, term in found if start <= at < start + _SNIPPET_LENGTH - _BEFORE_THE_MATCH})

    first = max((start for start, _, _ in found), key=within, default=0)
    start = max(first - _BEFORE_THE_MATCH, 0)
    # Begin and end between words, where the script has them.
    start = start and (text.find(" ", start, first) + 1 or start)
    end = min(start + _SNIPPET_LENGTH, len(text))
    if end < len(text):
        end = max(text.rfind(" ", end - 20, end), 0) or end
    matched = {place for begins, ends, _ in found for place in range(begins, ends)}
    characters = [(text[place], place in matched) for place in range(start, end)]
    characters = [("…", False)] * (start > 0) + characters + [("…", False)] * (end < len(text))
    parts = [
        {"text": "".join(character for character, _ in part), "match": match}
        for match, part in groupby(characters, lambda each: each[1])
    ]
    return {"text": "".join(part["text"] for part in parts), "parts": parts}
