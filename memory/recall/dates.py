"""The stretches of time that a query names, in English or Chinese. A phrase is read as lying in the past."""

import calendar
import re
import unicodedata
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from ..vocabulary import MONTHS

# A first day, and the day after the last.
Days = tuple[date, date]


class Period(NamedTuple):
    start: float
    end: float


_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS) + "|sept"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_COUNTS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_COUNT = r"\d{1,3}|(?:a )?couple(?: of)?|(?:a )?few|several|an?|" + "|".join(_COUNTS)
_UNITS = {"天": "day", "日": "day", "周": "week", "星期": "week", "礼拜": "week", "月": "month", "年": "year"}
_NUMBER = r"\d{1,3}|[一二两三四五六七八九十几]{1,3}"
_ORDINAL = r"\d\d?|[一二三四五六七八九十]{1,3}"
_WEEK = "(?:周|星期|礼拜)"
_YEAR = r"(?:19|20)\d\d"
_YEARS_BACK = {"今": 0, "去": 1, "前": 2, "this": 0, "last": 1}
_ZH_YEAR = rf"(?:({_YEAR}|今|去|前) ?年的? ?)?"
_EN_YEAR = rf"(?:,? ?(?:of )?({_YEAR}|(?:this|last)(?= year))(?: year)?)?"
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?"
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12, "春": 3, "夏": 6, "秋": 9, "冬": 12}


def _number(word: str) -> int:
    if word.isdigit():
        return int(word)
    if word in _COUNTS:
        return _COUNTS.index(word) + 1
    if word.isascii():
        return 1 if word in ("a", "an") else 2 if "couple" in word else 3
    digits = {**dict(zip("一二三四五六七八九", range(1, 10), strict=True)), "两": 2, "几": 3}
    tens, ten, ones = word.partition("十")
    return digits.get(tens, 1) * 10 + digits.get(ones, 0) if ten else digits[word[-1]]


def _month(word: str) -> int:
    return next((n for n, name in enumerate(MONTHS, 1) if name.startswith(word)), 0) or _number(word)


def _months(year: int, month: int, count: int = 1) -> Days:
    first, after = (divmod(year * 12 + month - 1 + step, 12) for step in (0, count))
    return date(first[0], first[1] + 1, 1), date(after[0], after[1] + 1, 1)


def _back(today: date, count: int, unit: str) -> Days:
    """The calendar day, week, month or year that lies `count` before today's."""
    unit = _UNITS.get(unit, unit)
    if unit == "year":
        return _months(today.year - count, 1, 12)
    if unit == "month":
        return _months(today.year, today.month - count)
    start = today - timedelta(count if unit == "day" else today.weekday() + 7 * count)
    return start, start + timedelta(1 if unit == "day" else 7)


def _within(today: date, count: int, unit: str) -> Days:
    days = {"day": 1, "week": 7, "month": 31, "year": 366}[_UNITS.get(unit, unit)]
    return today - timedelta(count * days), today + timedelta(1)


def _ago(today: date, count: str, unit: str) -> Days:
    if re.search("few|several|couple|几", count):
        return _back(today, _number(count) * 2, unit)[0], _back(today, 1, unit)[1]
    return _back(today, _number(count), unit)


def _years(today: date, year: str | None) -> list[int]:
    if year:
        return [today.year - _YEARS_BACK[year] if year in _YEARS_BACK else int(year)]
    return list(range(today.year, today.year - 10, -1))


def _dated(today: date, year: str | None, month: str, day: str | None = None) -> list[Days]:
    """Without a year, that day or month of each recent year."""
    number = _month(month)
    if not 1 <= number <= 12:
        return []
    if day is None:
        return [_months(each, number) for each in _years(today, year)]
    years = [each for each in _years(today, year) if 1 <= _number(day) <= calendar.monthrange(each, number)[1]]
    return [_back(date(each, number, _number(day)), 0, "day") for each in years]


def _season(today: date, year: str | None, season: str) -> list[Days]:
    return [_months(each, _SEASONS[season], 3) for each in _years(today, year)]


def _last_season(today: date, season: str) -> Days:
    return next(days for days in _season(today, None, season) if days[1] <= today)


def _weekday(today: date, weekday: int, weeks_back: int | None = None, length: int = 1) -> Days:
    """That day of a calendar week, or else its latest occurrence before today."""
    if weeks_back is None:
        start = today - timedelta((today.weekday() - weekday - length) % 7 + length)
    else:
        start = _back(today, weeks_back, "week")[0] + timedelta(weekday)
    return start, start + timedelta(length)


def _zh_weekday(today: date, which: str | None, day: str) -> Days:
    weekday = {"日": 6, "天": 6, "末": 5}.get(day) or _number(day) - 1
    return _weekday(today, weekday, which.count("上") if which else None, 2 if day == "末" else 1)


# Longer phrases first: what one rule reads is hidden from the rest. Each function takes today and the groups.
_RULES: list[tuple[str, Callable[..., Days | list[Days]]]] = [
    (rf"(?<!\d)({_YEAR})[-/.](\d\d?)[-/.](\d\d?)(?!\d)", _dated),
    (rf"\b{_DAY} (?:of )?({_MONTH})\b{_EN_YEAR}", lambda t, day, month, year: _dated(t, year, month, day)),
    (rf"\b({_MONTH})\.? (?:the )?{_DAY}\b{_EN_YEAR}", lambda t, month, day, year: _dated(t, year, month, day)),
    (rf"\b({_MONTH}),? (?:of )?({_YEAR}|(?:this|last)(?= year))(?: year)?", lambda t, m, year: _dated(t, year, m)),
    # "May" and "march" are verbs too, so a month alone needs a word before it.
    (rf"\b(?:in|during|of|last|this|early|late|mid)[ -]({_MONTH})\b", lambda t, month: _dated(t, None, month)),
    (rf"\b(spring|summer|autumn|fall|winter) (?:of )?({_YEAR})\b", lambda t, season, year: _season(t, year, season)),
    (r"\blast (spring|summer|autumn|fall|winter)\b", _last_season),
    (rf"\b(?:in|during|of) ({_YEAR})\b", lambda t, year: _months(int(year), 1, 12)),
    (r"\bday before yesterday\b|(?<![之以提目大])前天", lambda t: _back(t, 2, "day")),
    (r"大前天", lambda t: _back(t, 3, "day")),
    (r"\byesterday\b|\blast night\b|昨[天日晚夜]", lambda t: _back(t, 1, "day")),
    (r"\b(?:earlier today|this morning)\b|今早|今天(?:早上|上午|早些)", lambda t: _back(t, 0, "day")),
    # "Today" alone is mostly about what to do now.
    (r"\b(?:did|told|said|talked)\b[^.?!]{0,60}\btoday\b|今天.{0,12}[说聊提][了过到的]", lambda t: _back(t, 0, "day")),
    (rf"\b({_COUNT}) (day|week|month|year)s? (?:ago|back)\b", _ago),
    (rf"\b(?:last|past) ({_COUNT}) (day|week|month|year)s\b", lambda t, n, unit: _within(t, _number(n), unit)),
    (r"\bpast (day|week|month|year)\b", lambda t, unit: _within(t, 1, unit)),
    (r"\b(?:last|past|over the) weekend\b", lambda t: _weekday(t, 5, length=2)),
    (rf"\b(?:last|on) ({'|'.join(_WEEKDAYS)})\b", lambda t, day: _weekday(t, _WEEKDAYS.index(day))),
    (r"\b(last|this) (week|month|year)\b(?! of)", lambda t, which, unit: _back(t, _YEARS_BACK[which], unit)),
    (r"\bthe other day\b|前[几两些]天", lambda t: _within(t, 1, "week")),
    (
        rf"(?:最近|过去|近)的?({_NUMBER}) ?个?(天|{_WEEK}|月|年)",
        lambda t, count, unit: _within(t, _number(count), unit),
    ),
    (rf"(?<!\d)({_NUMBER}) ?个?(天|{_WEEK}|(?<=个)月|年)[之以]?前", _ago),
    (rf"{_ZH_YEAR}(?<!\d)({_ORDINAL}) ?月份? ?(?:({_ORDINAL}) ?[日号])?", _dated),
    (rf"({_YEAR}|今|去|前) ?年的?([春夏秋冬])[天季]", _season),
    (rf"(?<![之以提目过失])({_YEAR}|今|去|前) ?年", lambda t, year: _months(_years(t, year)[0], 1, 12)),
    (rf"(上上?|这|本)个?{_WEEK}([一二三四五六日天末])(?![起共直些下次定])", _zh_weekday),
    (rf"(?<![马晚早网加以])(上上?|这|本)个?({_WEEK}|月)", lambda t, which, unit: _back(t, which.count("上"), unit)),
    (rf"(?<![下每个一两]){_WEEK}([一二三四五六日天])", lambda t, day: _zh_weekday(t, None, day)),
]
# ASCII, so that `\b` finds the edge of an English word inside Chinese text.
_COMPILED = [(re.compile(pattern, re.ASCII), read) for pattern, read in _RULES]
# A rule with Chinese in it matches no ASCII text, unless it also has English, which always begins at `\b`.
_FOR_ASCII = [rule for rule in _COMPILED if rule[0].pattern.isascii() or r"\b" in rule[0].pattern]
_ANY = re.compile(rf"{_YEAR}|day|night|morning|week|month|year|last|[天日晚夜早周期拜月年]|\b(?:{_MONTH})\b", re.ASCII)


def named_periods(query: str, now: datetime) -> list[Period]:
    """`now` carries the user's zone, in which days begin and end."""
    periods = (
        Period(*(datetime.combine(day, time(), now.tzinfo).timestamp() for day in days))
        for days in _named_days(unicodedata.normalize("NFKC", query).lower(), now.date())
    )
    return list(dict.fromkeys(periods))


def _named_days(text: str, today: date) -> Iterator[Days]:
    if not _ANY.search(text):
        return
    for pattern, read in _FOR_ASCII if text.isascii() else _COMPILED:
        for found in pattern.finditer(text):
            days = read(today, *found.groups())
            yield from days if isinstance(days, list) else [days]
            text = text.replace(found[0], "|")
