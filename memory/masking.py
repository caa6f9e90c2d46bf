"""Taking what a fact's traces give away out of a text, and leaving the rest as it is."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import orjson

from ..infra.text import HAN
from .quotes import find_quote
from .traces import Trace
from .vocabulary import chinese_words, fold

FORGOTTEN = "[forgotten]"
OUTDATED = "[outdated]"

Span = tuple[int, int]

# People string statements together: "I live in Berlin and I am allergic to peanuts", and any Chinese comma.
_SUBJECT = r"(?:i|i'm|im|my|we|our|you|your|he|she|his|her|it|they|there|please|can|could|what|how|where|when|am)\b"
_CLAUSE_END = re.compile(
    rf"""[。！？；，\n]+ | (?<!\bmr)(?<!\bms)(?<!\bdr)(?<!\bst)(?<!\bmrs)[.!?;]+["')\]”]*(?=\s) | \s[-–—](?=\s) | —
       | ,(?=\s+(?:(?:and|but|so|because)\s|{_SUBJECT})) | (?<!,)\s(?=(?:and|but|so|because)\s+{_SUBJECT})
       | (?<=[\u4e00-\u9fff])(?:[,;!?]|\ (?=[\u4e00-\u9fff])) | ,(?=\s*[\u4e00-\u9fff])""",
    re.VERBOSE | re.IGNORECASE,
)
# Of a text with no punctuation, only so much goes on each side of the value.
_REACH = 160
# Postgres refuses a much longer one as too complex.
_LONGEST_PATTERN = 4000
# From here on, as in an import, looking a text's pieces up is quicker than searching it for each trace.
_MANY_TRACES = 2000
_INDEXED_CHARACTERS = 12
_BEFORE_AN_ITEM = re.compile(r"\w(?:[,、和或]| and| or) ?$", re.IGNORECASE)
_AFTER_AN_ITEM = re.compile(r" ?(?:[,、]|(?:and|or)\b|[和或]|而且|并且|还有|另外|但是)\W*\w", re.IGNORECASE)
_ID = re.compile(r"(?<![a-z\d])(?:[a-z]{1,5}-?\d{3,}|\d{6,})", re.IGNORECASE)
_FIRST_PERSON = re.compile(r"\b(?:i|im|my|me|we|our)\b|[我咱]", re.ASCII)
_OWNER = re.compile(r"(?:\b(?:my|our|your) |[我你您]们?的)$", re.ASCII)
_AFTER_A_VERB = re.compile(r" (?:i|you|we|it|he|she|they|the|this|that|these|an?|my|me|your|there|all)\b")
_LABEL = re.compile(r"(?:[a-z]-|#|\b(?:http|error|status|order|room|route|bus|flight|page|top|no\.) |第)$", re.ASCII)
# A unit, or any plural that is not money.
_MEASURE = re.compile(
    r" ?-?(?:(?:k?g|[kcm]?m|ml|kcal|people|[mg]b|error|word|page|(?!(?:dollar|euro|pound|buck|plu|thank|a[lw]{2}ay)s)"
    r"[a-z]{3,}(?<!s)s)(?![a-z])|[米克字人页步个张条次年万千]|公里|毫升|分钟)"
)


class Masker:
    """`loose` is for what a model or a tool wrote. Users' own words go only on better evidence."""

    def __init__(self, traces: Iterable[Trace]) -> None:
        self._traces = [(_literal_start(each.pattern), each) for each in dict.fromkeys(traces)]
        self._compiled = cache(re.compile)

    @property
    def pattern(self) -> str | None:
        """For `may_match` in dependents.sql, to choose the texts worth reading."""
        if not self._traces:
            return None
        patterns = [trace.pattern for _, trace in self._traces]
        too_long = sum(map(len, patterns)) > _LONGEST_PATTERN
        return "." if too_long else "|".join(patterns)

    def carries(self, text: str, *, loose: bool = True) -> bool:
        return next(self._hits(text, loose), None) is not None

    def found_in(self, text: str) -> set[Trace]:
        return {trace for trace, _, _ in self._hits(text, True)}

    def clauses(
        self, text: str, *, loose: bool = True, quotes: Sequence[str] = (), keep: Sequence[str] = ()
    ) -> list[Span]:
        """The clauses that carry a trace or hold one of `quotes`.

        Only the trace goes if its clause says more: if it has one of the values to `keep`, or an id, or if the trace
        is one item of several, as in "allergic to [forgotten] and sesame".
        """
        hits = [(span, clause) for _, span, clause in self._hits(text, loose)]
        for quote in filter(None, (find_quote(each, text) for each in quotes)):
            start = text.find(quote)
            if not any(start < end and begin < start + len(quote) for (begin, end), _ in hits):
                hits.append((span := (start, start + len(quote)), _clause(text, span)))
        return _merged(text, [span if _says_more(text, span, clause, keep) else clause for span, clause in hits])

    def outdate(self, text: str) -> str:
        return self._in_text(text, mark=OUTDATED)

    def values(self, text: str) -> str:
        """Without the traces alone. JSON stays JSON."""
        if text.startswith(("{", "[")):
            try:
                parsed = orjson.loads(text)
            except orjson.JSONDecodeError:
                return self._in_text(text)
            masked = self.in_json(parsed)
            return text if masked == parsed else orjson.dumps(masked).decode()
        return self._in_text(text)

    def in_json(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: self.in_json(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.in_json(item, key) for item in value]
        if value is None or isinstance(value, bool):
            return value
        # The key is the company of a small number, as in {"age": 5}.
        masked = self._in_text(str(value), key.replace("_", " "))
        return value if masked == str(value) else masked

    def _in_text(self, text: str, company: str = "", mark: str = FORGOTTEN) -> str:
        return without(text, _merged(text, [span for _, span, _ in self._hits(text, True, company)]), mark)

    def _worth_trying(self, folded: str) -> list[Trace]:
        """The traces whose literal start is in the text."""
        if len(self._traces) < _MANY_TRACES:
            return [trace for start, trace in self._traces if start in folded]
        places, lengths = self._index
        pieces = (folded[at : at + length] for length in lengths for at in range(len(folded) - length + 1))
        found = sorted(place for piece in places.keys() & pieces for place in places[piece])
        return [self._traces[place][1] for place in found]

    @cached_property
    def _index(self) -> tuple[dict[str, list[int]], set[int]]:
        """The traces' places in the list by their first characters, and the lengths that those have."""
        places = defaultdict(list)
        for place, (start, _) in enumerate(self._traces):
            places[start[:_INDEXED_CHARACTERS]].append(place)
        return places, set(map(len, places))

    def _hits(self, text: str, loose: bool, company: str = "") -> Iterator[tuple[Trace, Span, Span]]:
        """Each place that gives the fact away, with its clause."""
        folded = fold(text) if self._traces else ""
        for trace in self._worth_trying(folded):
            for match in self._compiled(trace.pattern).finditer(folded):
                if _cuts_a_word(folded, *match.span()):
                    continue
                clause = _clause(text, match.span())
                if _counts(trace, match, text, f"{company} {folded[slice(*clause)]}", clause[0], loose):
                    yield trace, match.span(), clause


def without(text: str, spans: Sequence[Span], mark: str = FORGOTTEN) -> str:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return mark.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def is_empty(text: str) -> bool:
    """Whether masking has left nothing of it."""
    return not any(map(str.isalnum, text.replace(FORGOTTEN, "").replace(OUTDATED, "")))


def _literal_start(pattern: str) -> str:
    """A text without it cannot match, which is far quicker to see. Of thousands of traces, few are then compiled."""
    return found[0] if (found := re.match(r"[^\W_]+(?![?*{])", pattern)) else ""


def _counts(trace: Trace, match: re.Match[str], text: str, clause: str, clause_start: int, loose: bool) -> bool:
    if trace.strength == "sure":
        return True
    folded, (start, end) = match.string, match.span()
    before, has_company = folded[max(0, start - 12) : start], bool(trace.company and re.search(trace.company, clause))
    if trace.strength == "amount":
        measure = None if before.endswith(tuple("$€£¥")) else _MEASURE.match(folded, end)
        other_measure = measure and not (trace.company and re.search(trace.company, measure[0]))
        return not other_measure and (has_company or not _LABEL.search(before))
    if has_company:
        return True
    if trace.strength in ("owned", "company"):
        return trace.strength == "owned" and bool(_OWNER.search(before))
    # "Will you help?" and "Mark the date" begin with a capital too.
    is_a_name = text[start].isupper() and not (
        not text[clause_start:start].strip() and _AFTER_A_VERB.match(folded, end)
    )
    return is_a_name or (trace.strength == "common" and (loose or bool(_FIRST_PERSON.search(clause))))


def _cuts_a_word(folded: str, start: int, end: int) -> bool:
    """Such as "Anna" in "Savannah", "500" in "1,500", or 高原 in 提高原有. 花生 in 花生酱 is a mention."""
    if not start:
        return False
    before, first = folded[start - 1], folded[start]
    if not HAN.match(first):
        after_digits = first.isdigit() and before in ".," and folded[max(0, start - 2)].isdigit()
        return after_digits or (first.isalnum() and before.isalnum() and not HAN.match(before))
    if first in "一二两三四五六七八九十":
        return before in "十百千万"
    if end - start != 2 or not HAN.match(before) or not HAN.match(folded, end):
        return False
    return list(map(len, chinese_words(folded[start - 1 : end + 1]))) == [2, 2]


def _clause(text: str, span: Span) -> Span:
    start, end = max(span[0] - _REACH, 0), min(span[1] + _REACH, len(text))
    for match in _CLAUSE_END.finditer(text, start, end):
        if match.end() <= span[0]:
            start = match.end()
        elif match.end() >= span[1]:
            return start, match.end()
    return start, end


def _merged(text: str, spans: list[Span]) -> list[Span]:
    """In order and without the spaces at their edges. Those with nothing but a space or a comma between become one."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        piece = text[start:end]
        start, end = start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip())
        if merged and not text[merged[-1][1] : start].strip(" ,-"):
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def _says_more(text: str, span: Span, clause: Span, values: Sequence[str]) -> bool:
    before, after = text[clause[0] : span[0]], text[span[1] : clause[1]]
    rest = f"{before} / {after}"
    is_an_item = _AFTER_AN_ITEM.match(after) or _BEFORE_AN_ITEM.search(before)
    return bool(is_an_item or _ID.search(rest)) or any(find_quote(value, rest) for value in values)
