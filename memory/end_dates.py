"""When a temporary state or limit stops being true."""

import re
from datetime import date, datetime, time, timedelta

from .cues import cue
from .vocabulary import MONTHS

_A_TIME = cue(
    r"until|till|through|today|tonight|tomorrow|(?:day|week|fortnight|month|year|weekend|term|semester)s?|lent|ramadan"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day|spring|summer|autumn|fall|winter"
    rf"|{'|'.join(MONTHS)}|\d+(?:st|nd|rd|th)|\d+[-/]\d+",
    r"[天周月年号日]|星期|礼拜|学期|[寒暑]假",
)
_UNTIL = cue(r"until|till|through|for", r"到|为期|为止")
_NUMBERS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "两": 2}
_NUMBERS |= {digit: number for number, digit in enumerate("一二三四五六七八九十", 1)}
_DAYS = {"day": 1, "week": 7, "month": 31, "year": 366, "天": 1, "周": 7, "星期": 7, "月": 31, "年": 366}
_FOR_THE_NEXT = re.compile(
    rf"(?:for (?:the next|another) |为期|接下来的?|未来)(\d{{1,3}}|{'|'.join(_NUMBERS)})[ 个]?({'|'.join(_DAYS)})",
    re.IGNORECASE,
)
# States that pass by themselves, with the days that they last at most.
_PASSING = {
    cue(r"(?:is|am|['’]m|weeks|months|^) ?pregnant", "(?<!想)怀孕(?!过)|孕期"): 270,
    cue(r"crutches|in a (?:cast|sling)|sprained|broken (?:arm|leg|wrist|ankle|foot)", "石膏|拐杖|拄拐|骨折|崴"): 90,
}


def end_of(
    until: str, text: str, quote: str, sentence: str, said_at: datetime, *, is_identity: bool
) -> tuple[datetime | None, bool]:
    """The end, and whether it is an estimate. `until` is the model's last day, which it may have made up."""
    try:
        last_day = date.fromisoformat(until.strip("~ ")[:10])
    except ValueError:
        last_day = date.min
    is_estimate, names_a_time = "~" in until, bool(_A_TIME.search(sentence))
    # "I moved to York this month" names a time, but no end.
    is_unfounded = not (names_a_time and _UNTIL.search(sentence)) if is_identity else not (names_a_time or is_estimate)
    if said_at.date() <= last_day < date(2999, 1, 1) and not is_unfounded:
        return datetime.combine(last_day + timedelta(days=1), time(), said_at.tzinfo), is_estimate
    if span := _FOR_THE_NEXT.search(quote):
        days = (_NUMBERS.get(span[1].lower()) or int(span[1])) * _DAYS[span[2].lower()]
    else:
        days = next((days for state, days in _PASSING.items() if state.search(text)), 0)
    return (said_at + timedelta(days=days), True) if days else (None, False)
