"""The traces of a fact: the words by which another text gives it away. No model is needed to find them.

The traces of "Lives at 14 Alder Road, Sheffield" are the whole address, "Alder Road", "Alder" and "Sheffield". "14" is
one only beside another word of the fact, and "lives" and "road" are none.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from ..infra.text import HAN
from .spellings import amount_of, amount_pattern, dates_in, digits_pattern
from .vocabulary import FRAME_WORDS, FUNCTION_WORDS, chinese_words, commonness, fold, forms

# sure: wherever it stands. name: where it is written as a name, as "Will" and "Rose" may not be.
# amount: unless it counts something else. common: in a model's text, or where users speak of themselves.
# owned: after "my" or "your". company: in a clause with another word of the fact, which is enough for any of them.
Strength = Literal["sure", "name", "amount", "common", "owned", "company"]


class Trace(NamedTuple):
    # For folded text. Python and Postgres read it alike.
    pattern: str
    strength: Strength
    # A pattern for the fact's other words.
    company: str = ""


class _Word(NamedTuple):
    text: str
    # A capital letter that is not a sentence's first.
    is_name: bool
    # Whether only a space lies between it and the word before.
    joined: bool

    @property
    def tells(self) -> bool:
        """Whether it can be part of a value. "Will" can, though "will" cannot."""
        is_function_word = self.text in FUNCTION_WORDS and not (self.is_name and len(self.text) > 2)
        return not is_function_word and self.text not in FRAME_WORDS


_TOKEN = re.compile(
    r"[a-z0-9._+-]{1,64}+@[a-z0-9.-]{1,100}[a-z]|\d(?:[ -]?\d){6,30}(?![\da-z])"
    r"|[$€£¥]?\d+(?:[.,]\d+)*(?:[千万]|k?(?![a-z\d]))|[\u4e00-\u9fff]+|[^\W_\u4e00-\u9fff]+"
)
_BEFORE_A_SENTENCE = frozenset('.!?:"\n。')
_QUANTITY = re.compile(r"\d+[a-z]{1,3}")
_ADDRESS = re.compile("[省市区县镇路街巷村]")
_AGE = ("age", "aged", "old", "turns", "岁", "周岁")
_GAP = r"\W{0,3}"
# On the Zipf scale. "Diabetes" is rare, "nurse" is neither, "blue" is common and "free" is everywhere.
_RARE, _COMMON, _EVERYWHERE = 4.3, 4.6, 5.6
_LONGEST_PHRASE, _MOST_COMPANY = 12, 30


@lru_cache(1000)
def traces_of(value: str, text: str, quotes: tuple[str, ...] = (), *, sensitive: bool = False) -> tuple[Trace, ...]:
    """`text` is the fact as a sentence, and `quotes` how the user put it. A fact that was stated outright is all value.

    A `sensitive` value, such as an illness, is a sure trace however common a word it is.
    """
    around = [word for each in (text, *quotes) for word in _words(each)]
    names = {word.text for word in around if word.is_name}
    dates = list(dates_in(fold(value)))
    for (start, end), _ in dates:
        value = value[:start] + ";" * (end - start) + value[end:]
    words = [word._replace(is_name=word.text in names) for word in _words(value)]
    found: dict[str, Strength] = dict.fromkeys([pattern for _, pattern in dates], "sure")
    found |= _of_value(words, sensitive=sensitive)
    if len(words) == 1 and not found and words[0].text not in ("yes", "no", "true", "false", "none", "是", "没有"):
        found[_pattern(words)] = "name" if value[:1].isupper() else "company"
    if not found:
        # "Pregnant: yes".
        found |= _of_value(_words(text), sensitive=sensitive)
    if name := re.search(f"(?:我叫|名叫|名字[是叫]|姓名是|我姓)({HAN.pattern})", " ".join((text, *quotes))):
        found[f"[小老]{name[1]}|{name[1]}(?:先生|女士|小姐)"] = "common"

    # In a value of several words, one is no company for the next: "type" and "2" meet in other texts too.
    own = {word.text for word in words if word.tells and len(_runs(words)) == 1}
    others = [*dict.fromkeys(word.text for word in (*words, *around) if word.text not in FUNCTION_WORDS | own)]
    others = others[:_MOST_COMPANY] + [*_AGE] * any(word in _AGE for word in others)
    return tuple(
        Trace(pattern, strength, "" if strength == "sure" else _company(pattern, others))
        for pattern, strength in found.items()
    )


def telling_words(text: str) -> list[str]:
    return [word.text for word in _words(text) if word.tells]


def wording_of(text: str) -> set[str]:
    """Its rare words, numbers and telling pairs of words. Two texts that share none do not repeat each other."""
    telling = telling_words(text)
    zipf = {word: commonness(word) for word in set(telling)}
    words = [word for word in telling if zipf[word] < _EVERYWHERE]
    rare = {word for word in words if len(word) > 1 and (word[0].isdigit() or zipf[word] < _RARE)}
    return rare | {f"{one}{other}" if HAN.match(one) else f"{one} {other}" for one, other in pairwise(words)}


def _words(text: str) -> list[_Word]:
    words, folded, end = [], fold(text), 0
    for match in _TOKEN.finditer(folded):
        token, start = match[0], match.start()
        between, end = folded[end:start], match.end()
        is_name = text[start].isupper() and bool(words) and _BEFORE_A_SENTENCE.isdisjoint(between)
        joined = between in ("", " ", "-")
        if token.isascii() or not HAN.match(token):
            words.append(_Word(token, is_name, joined))
        else:
            words += [_Word(part, is_name, joined or n > 0) for n, part in enumerate(chinese_words(token))]
    return words


def _of_value(words: list[_Word], *, sensitive: bool = False) -> Iterator[tuple[str, Strength]]:
    runs = _runs(words)
    if runs and 1 < len(words) <= _LONGEST_PHRASE:
        yield _pattern(words), "sure"
    if runs and 2 < len(words) <= _LONGEST_PHRASE and words[0].text in ("i", "我") and not words[1].tells:
        yield _pattern(words[1:]), "sure"
    for one, other in pairwise(words):
        both = one.tells and other.tells and not HAN.match(one.text + other.text) and not other.text[0].isdigit()
        if other.joined and (both or (one.is_name and other.is_name)):
            yield _pattern([one, other]), "sure"
    is_address = any(_ADDRESS.search(word.text) for word in words)
    named = any(word.is_name or commonness(word.text) < _RARE for run in runs for word in run if word.text.isalpha())
    # "Orchard" is a name only in "Orchard Lane".
    in_a_name = {one.text for one, other in pairwise(words) if other.is_name and other.joined and not other.tells}
    streets = {one.text for one, other in pairwise(words) if other.text in "路街巷区镇村"}
    for run in runs:
        for word in run:
            strength = _strength(
                word,
                alone=len(runs) == len(run) == 1,
                sensitive=sensitive,
                is_place=is_address and word.text not in streets,
            )
            if strength == "sure" and word.text in in_a_name and commonness(word.text):
                strength = "name"
            # Beside a name, a number is only a house's or a dose's. And "my data" is not about a data analyst.
            if (strength == "amount" and (named or is_address)) or (strength == "owned" and word is not run[-1]):
                strength = "company"
            if strength:
                yield _pattern([word]), strength
            if word.text[0] in "$€£¥":
                yield rf"{re.escape(word.text[0])} ?{_pattern([word])}", "sure"
            if len(digits := _digits(word.text)) > 6:
                yield rf"{digits[-4:]}(?!\d)", "company"
        if 1 < len(run) <= _LONGEST_PHRASE:
            yield _pattern(run), "sure"
        for characters in re.findall(f"{HAN.pattern}{{3,40}}", "".join(word.text for word in run)):
            # Names and streets are in no dictionary. A person called 王小芳 is also called 小芳.
            pieces = [characters[at : at + 3] for at in range(len(characters) - 2)]
            pieces += [characters[1:]] if len(characters) == 3 else []
            pieces += [characters[:-1]] if characters.endswith(("症", "病")) else []
            for piece in pieces:
                if commonness(piece) < _RARE:
                    yield piece, "sure"


def _runs(words: list[_Word]) -> list[list[_Word]]:
    """The stretches of words that tell something."""
    runs: list[list[_Word]] = []
    for tells, group in groupby(words, lambda word: word.tells):
        for n, word in enumerate(group if tells else ()):
            if not (n and word.joined):
                runs.append([])
            runs[-1].append(word)
    return runs


def _strength(word: _Word, *, alone: bool, sensitive: bool, is_place: bool) -> Strength | None:
    """`alone`: it is the whole of the value."""
    if amount := amount_of(word.text):
        is_year = word.text.isdigit() and 1900 <= amount < 2100
        return ("common" if alone else "company") if is_year else "amount" if amount >= 100 else "company"
    zipf, chinese = commonness(word.text), HAN.match(word.text)
    if word.is_name:
        # A common name that has a plural is also an ordinary word.
        return "name" if zipf >= _EVERYWHERE or (zipf >= _RARE and commonness(f"{word.text}s") > 3.3) else "sure"
    if len(word.text) == 1 or (len(word.text) == 2 and word.text.isascii()):
        return "common" if alone else None
    if alone:
        # Chinese has no capitals, so a name cannot be told from a common word.
        return "sure" if sensitive or chinese or zipf < _COMMON else "common"
    if _QUANTITY.fullmatch(word.text):
        return "company"
    return "sure" if zipf < _RARE or (chinese and is_place and not _ADDRESS.match(word.text)) else "owned"


def _digits(word: str) -> str:
    """Of a phone number or an id."""
    digits = re.sub(r"[ ,-]", "", word)
    return digits if digits.isdigit() and not amount_of(word) else ""


def _pattern(words: Sequence[_Word]) -> str:
    last = words[-1].text[-1]
    edge = "" if HAN.match(last) else r"(?![a-z0-9]|[.,]\d)" if last.isdigit() else "(?![a-z0-9])"
    return _GAP.join(map(_spellings, words)) + edge


def _spellings(word: _Word) -> str:
    if amount := amount_of(word.text):
        return amount_pattern(amount)
    if len(digits := _digits(word.text)) > 6:
        return digits_pattern(digits)
    # A name has no other forms: "hamburger" is not about Hamburg.
    return re.escape(word.text) if word.is_name else forms(word.text)


def _company(pattern: str, words: list[str]) -> str:
    """Of a number, a word such as "son" or "budget". A small number or a lone character is no company."""
    others = (
        word for word in words if not re.match(pattern, word) and (len(word) > 1 + word.isdigit() or word in _AGE)
    )
    return "|".join(word if HAN.match(word) else f"(?<![a-z0-9]){forms(word)}(?![a-z0-9])" for word in others)
