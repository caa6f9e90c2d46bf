"""The ways in which people write one amount, phone number or date, as patterns for folded text."""

import calendar
import re
from collections.abc import Iterator

from .vocabulary import MONTHS

_NUMBER = re.compile(r"[$€£¥]?([\d,]{1,15}(?:\.\d{1,4})?)([k千万]?)")
_UNITS = {"": 1, "k": 1000, "千": 1000, "万": 10_000}
_CHINESE_DIGITS = ("", "一", "[二两]", *"三四五六七八九")
_ENGLISH_NUMBERS = ("", "", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_MONTHS = [name[:3] for name in MONTHS]
_MONTH = rf"(?P<name>{'|'.join(_MONTHS)})(?:{'|'.join(name[3:] for name in MONTHS)}|t)\b"
_DATES = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"\b\d{4}-(?P<month>\d\d)-(?P<day>\d\d)\b",
        r"(?:\d{4}年)?(?P<month>\d\d?)月(?P<day>\d\d?)[日号]",
        rf"\b(?P<day>\d\d?)(?:st|nd|rd|th)?(?: of)? {_MONTH}(?:,? \d{{4}})?",
        rf"\b{_MONTH} (?P<day>\d\d?)(?:st|nd|rd|th)?\b(?:,? \d{{4}})?",
    )
]


def amount_of(word: str) -> float | None:
    match = _NUMBER.fullmatch(word)
    if not match or word.startswith("0") or not (digits := match[1].replace(",", "")):
        return None
    amount = float(digits) * _UNITS[match[2]]
    # A longer run of digits is a phone number or an id.
    return amount if amount < 10**7 or match[2] else None


def amount_pattern(amount: float) -> str:
    """5000 is also "5,000.00", "5k" and 五千."""
    written = f"{amount:,.4f}".rstrip("0").rstrip(".")
    ways = [written.replace(",", "[, ]?").replace(".", r"\.") + ("0?" if "." in written else r"(?:\.00?)?")]
    if amount.is_integer() and 1 < amount < 100:
        ways += [_in_chinese(int(amount)), *_ENGLISH_NUMBERS[int(amount) : int(amount) + 1]]
    for unit, size in (("百", 100), ("[k千]", 1000), ("[w万]", 10_000)):
        count = amount / size
        if 1 <= count < 1000 and round(count, 1) == count:
            ways.append(f"{re.escape(f'{count:g}')} ?{unit}")
        if 1 <= count < 100 and count.is_integer():
            ways.append(_in_chinese(int(count)) + unit)
        elif 1 <= count < 100 and round(count, 1) == count:
            # 两万三 and 2万3.
            whole, tenths = divmod(round(count * 10), 10)
            ways.append(f"(?:{whole}|{_in_chinese(whole)}){unit}(?:{tenths}|{_in_chinese(tenths)})")
    return f"(?:{'|'.join(ways)})"


def digits_pattern(digits: str) -> str:
    """In any grouping, and with a country's code in place of a leading 0."""
    return r"(?:\+\d{1,3}[ -]?)?0?" + "[ ,-]?".join(digits.removeprefix("0"))


def dates_in(folded: str) -> Iterator[tuple[tuple[int, int], str]]:
    """The place of each day of the year that a text names, and a pattern for that day."""
    for match in (match for pattern in _DATES for match in pattern.finditer(folded)):
        found, day = match.groupdict(), int(match["day"])
        month = _MONTHS.index(found["name"]) + 1 if "name" in found else int(found["month"])
        if 1 <= month <= 12 and 1 <= day <= calendar.monthrange(2000, month)[1]:
            name, nth, m, d = rf"{_MONTHS[month - 1]}[a-z]*\.?", rf"0?{day}(?:st|nd|rd|th)?", f"0?{month}", f"0?{day}"
            chinese = f"(?:{m}|{_in_chinese(month)})月(?:{d}|{_in_chinese(day)})[日号]"
            digits = rf"(?:\d{{4}}[-/.]{m}[-/.]{d}|{m}/{d}|{d}/{m}|{name} (?:the )?{nth})(?![a-z0-9])"
            yield match.span(), f"(?:{nth}(?: of)? {name}|{digits}|{chinese})"


def _in_chinese(number: int) -> str:
    tens, ones = divmod(number, 10)
    return (f"{_CHINESE_DIGITS[tens] if tens > 1 else ''}十" if tens else "") + _CHINESE_DIGITS[ones]
