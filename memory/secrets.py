"""Keeping passwords, keys, card numbers and national id numbers out of everything that outlives a thread."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from urllib.parse import quote

from .credentials import NAMES, REMOVED, credentials
from .secret_numbers import CARD_NAMES, ID_NAMES, Span, secret_numbers
from .sentences import SENTENCE_END
from .vocabulary import commonness

__all__ = ["REMOVED", "redact", "redact_all"]

# A text is searched for so many of the secrets before it, and of those after it. The bounds keep the work linear.
_MOST_BEFORE, _MOST_AFTER = 50, 10
_SHORTEST, _LONGEST = 4, 200
_AROUND_A_VALUE = "\"'“”「」`*(){}.,!?;:"

_FLAGS = re.VERBOSE | re.IGNORECASE
_ASKS_FOR_A_SECRET = re.compile(
    rf"""(?: (?:what\ is|what's|enter|provide|confirm|send|(?:tell|give|send)\ me|have)
             \ (?:your|the)\ (?:\S+\ ){{0,2}}?
           | (?:输入|提供|告诉我|请问) [一-鿿]{{0,8}}? )
    (?P<name> {NAMES} | {ID_NAMES} | {CARD_NAMES} )
    (?:\ number|号码?)? (?:是多少|是什么|,?\ please)? [?？.。:：] \s* \Z""",
    _FLAGS,
)
_BARE_ANSWER = re.compile(r"\s*(?=\D*\d)(?:[!-~]{3,64}|[0-9 ]{3,30})\s*")

_ENDS_A_CLAUSE = re.compile(r"\ ?(?:[^\w\s]|$)|\ (?:and|but|so|if|please|can|ok|okay)\b", _FLAGS | re.M)
_ABOUT_SIGNING_IN = re.compile(
    r"passw|pwd|credential|reset|\b(?:log|sign)\w*[ -]?in|密[码碼]|口令|登[录錄]|重置", _FLAGS
)
_QUOTES = "\"'`*“”‘’「」"


def redact(text: str) -> str:
    """Replace each secret. The words around it stay, so the text still says what was meant."""
    return redact_all([text])[0]


def redact_all(texts: list[str]) -> list[str]:
    """The same for consecutive texts, since a reply or a tool may repeat a secret without saying what it is."""
    found = secret_numbers(texts)
    for text, spans in zip(texts, found, strict=True):
        spans += credentials(text)
    for (question, answer), spans in zip(pairwise(texts), found[1:], strict=True):
        if _answers_with_a_secret(question, answer):
            spans.append((0, len(answer)))
    if not any(found):
        return list(texts)

    known: list[_Known] = []
    positions: list[int] = []
    for position, (text, spans) in enumerate(zip(texts, found, strict=True)):
        for secret in dict.fromkeys(secret for span in spans for secret in _known(text, span)):
            known.append(secret)
            positions.append(position)
    redacted = []
    for position, (text, spans) in enumerate(zip(texts, found, strict=True)):
        here, squeezed = bisect_right(positions, position), _squeezed(text)
        for secret in set(known[max(here - _MOST_BEFORE, 0) : here + _MOST_AFTER]):
            if any(form in squeezed for form in secret.squeezed_forms):
                spans += secret.repeats(text)
        redacted.append(_without(text, spans))
    return redacted


def _answers_with_a_secret(question: str, answer: str) -> bool:
    """Such as "hunter2" after "What is your password?"."""
    if len(answer) > 70 or not _BARE_ANSWER.fullmatch(answer):
        return False
    if not (asked := _ASKS_FOR_A_SECRET.search(question[-200:])):
        return False
    return REMOVED in redact(f"{asked['name']}: {answer.strip()}")


@dataclass(frozen=True)
class _Known:
    """A secret that was found once, and is now looked for without its name."""

    value: str

    @cached_property
    def _forms(self) -> set[str]:
        """As it was typed, and as it would stand in a tool's JSON or in a URL."""
        escaped = (json.dumps(self.value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False))
        return {self.value, *escaped, quote(self.value, safe="", errors="replace")}

    @cached_property
    def squeezed_forms(self) -> list[str]:
        return [_squeezed(form) for form in self._forms]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        if (digits := _squeezed(self.value)).isdecimal():
            gap = "[ -]?" if len(digits) >= 6 or digits != self.value else ""
            return re.compile(rf"(?<![\dA-Za-z]){gap.join(digits)}(?![\dA-Za-z])")
        forms = "|".join(map(re.escape, sorted(self._forms, key=len, reverse=True)))
        # In JSON, the letter before it may be that of `\n`.
        return re.compile(rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(?:{forms})(?![A-Za-z0-9])", re.IGNORECASE)

    @cached_property
    def _may_be_an_everyday_word(self) -> bool:
        return self.value.isalpha() and commonness(self.value.lower()) > 0

    def repeats(self, text: str) -> Iterator[Span]:
        for match in self._pattern.finditer(text):
            if not self._may_be_an_everyday_word or _is_meant_as_a_password(text, *match.span()):
                yield match.span()


def _known(text: str, span: Span) -> Iterator[_Known]:
    whole = text[span[0] : span[1]].strip()
    if whole.isalpha() and not _ENDS_A_CLAUSE.match(text, span[1]):
        # In "my password is driving me mad", the word was probably no password.
        return
    # A password may end in "!", or be followed by more with no space, as in `hunter2,thanks`.
    trimmed = whole.strip(_AROUND_A_VALUE)
    for value in (whole.strip(_QUOTES).rstrip(".,"), trimmed, re.split('[,;&"]', trimmed)[0]):
        shortest = _SHORTEST if value.isascii() else 2
        if shortest <= len(_squeezed(value)) and len(value) <= _LONGEST and value.lower() not in REMOVED:
            yield _Known(value)


def _is_meant_as_a_password(text: str, start: int, end: int) -> bool:
    """Whether a word stands alone, in quotes, or in a sentence about signing in."""
    before, after = text[max(start - 80, 0) : start], text[end : end + 80]
    if before[-1:] in _QUOTES and after[:1] in _QUOTES:
        return True
    return bool(_ABOUT_SIGNING_IN.search(f"{SENTENCE_END.split(before)[-1]} {SENTENCE_END.split(after)[0]}"))


def _squeezed(text: str) -> str:
    return text.lower().replace(" ", "").replace("-", "")


def _without(text: str, spans: list[Span]) -> str:
    kept, copied = [], 0
    for start, end in sorted(spans):
        if start >= copied:
            kept += [text[copied:start], REMOVED]
        copied = max(copied, end)
    return "".join(kept) + text[copied:]
