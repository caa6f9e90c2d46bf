"""Keeping out of a story what only a tool has said. End users read stories, but may not see tools' results."""

import re
from collections.abc import Iterable

from .spellings import amount_of, amount_pattern
from .summary_turns import Turn

_VALUE = re.compile(r"[\w.+-]{1,30}@[\w.-]{2,29}\w|(?<![\w-])(?=[\w-]{0,39}\d)\w(?:[\w-]|[.,](?=\d))*", re.ASCII)
_CURRENCY = re.compile(r"^[#$€£¥￥-]| ?(?:USD|EUR|GBP|CNY|RMB|元)$")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def values_in(notes: str) -> list[str]:
    """Its ids, numbers and addresses. A summary does not record which of them came from a tool."""
    return [value for value in _VALUE.findall(notes) if not _DAY.fullmatch(value)]


def without_unspoken(story: str, values: Iterable[str], turns: list[Turn]) -> str:
    """With a gap for each of `values`, however it is spelled, that neither the user nor a reply has in these turns."""
    speech = [each["content"] for turn in turns for each in turn.messages if each["role"] in ("user", "assistant")]
    for pattern in map(_spellings, dict.fromkeys(values)):
        if pattern.search(story) and not any(map(pattern.search, speech)):
            story = pattern.sub("…", story)
    return story


def _spellings(value: str) -> re.Pattern[str]:
    value = _CURRENCY.sub("", value)
    ways = amount_pattern(amount) if (amount := amount_of(value)) else re.escape(value)
    return re.compile(rf"(?<![a-z0-9])(?<!\d[.,-]){ways}(?![a-z0-9]|[.,-]\d)", re.IGNORECASE)
