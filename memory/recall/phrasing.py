"""What the wording of an English or Chinese text shows that its vector does not."""

import re
from typing import Generic, NamedTuple, TypeVar

Truth = TypeVar("Truth")


def _pattern(english: str, chinese: str) -> re.Pattern[str]:
    # ASCII, so that `\b` finds the edge of an English word inside Chinese text.
    return re.compile(rf"\b(?:{english})\b|{chinese}", re.ASCII | re.IGNORECASE)


_PLEASANTRY = _pattern(
    r"hi|hello|hey|hiya|howdy|yo|there|again|good (?:morning|afternoon|evening|night|day)|morning"
    r"|how are you(?: doing)?(?: today)?|how['’]?s it going|what['’]?s up|thanks?(?: you)?|thx|a lot|(?:so|very) much"
    r"|ok(?:ay)?|got it|great|cool|nice|noted|sure|(?:good)?bye|see you|cheers|lol|(?:ha)+|you['’]re welcome",
    "[你您]们?好|大家好|早上好|[上中下]午好|晚上好|[早午晚]安|在[吗么]|哈[喽啰]|嗨|谢谢[你您]?|多谢|感谢|不客气|好的|好吧|收到"
    "|知道了|明白了?|再见|拜拜|辛苦了|[哈嗯哦呀啊啦吗]",
)
# Sets of words, since these are looked for in many texts and a regular expression takes several times as long.
_FIRST_PERSON, _SECOND_PERSON = {"i", "my", "me", "we", "our", "我", "咱"}, {"you", "your", "你", "您"}
_TIME_WORDS = {
    *("yesterday", "today", "tonight", "tomorrow", "ago", "last", "next", "since", "recently", "week", "weekend"),
    *("month", "year", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"),
}
_CORRECTING_WORDS = {"actually", "correction", "anymore", "instead", "moved", "changed", "switched"}
_CORRECTING_PHRASES = re.compile(r"\b(?:no longer|any more|i meant|(?:is|am|are|i['’]m|it['’]s) now)\b")
_WORD = re.compile("[a-z]+|[我咱你您]")
_CHINESE_TIME = re.compile(
    r"[昨今明前后][天年晚]|[上下这本]个?(?:周|月|星期)|(?:周|星期)[一二三四五六日末]|最近"
    r"|[\d一二三四五六七八九十] ?[月号]"
)
_CHINESE_CORRECTION = re.compile("更正|纠正|其实|说错|不再|[改换][成到为了]|搬[家到去了]|现在[是住在用]")
ASKS_WHEN = _pattern("^when|how long|what (?:date|day|month|year)", "什么时候|何时|哪一?[天年]|几[月号]|多久")
ASKS_OF_THE_PAST = _pattern(
    "did|was|were|happened|told|said|talked|discussed|mentioned", "[说聊提做讲谈干问][了过的到]|告诉"
)
ASKS_FOR_THE_USUAL = _pattern(
    "usual|usually|as always|same as (?:last time|before)|my regular",
    "老规矩|老样子|照旧|照常|跟上次一样|和上次一样|平时",
)
_RECAP = _pattern(
    "what|where|did|was|were|have|i|we|you|to|just|say|said|tell|told|ask(?:ed)?|(?:talk|discuss|chat)(?:ed|ing)?|about"
    "|leave off|earlier|before|previously|last time",
    "之前|以前|刚[才刚]?|上一?[次回]|我们?|咱们?|[跟和对]?[你您]|告诉|[说聊讲问谈][了过到的]?|都|些|什么|啥|哪[里儿]?|来着|了",
)


class Wording(NamedTuple, Generic[Truth]):
    """Of one text, or arrays for several."""

    small_talk: Truth
    # Speaks of the writer, and asks nothing.
    personal: Truth
    about_the_listener: Truth
    mentions_time: Truth
    corrects: Truth


def wording(text: str) -> Wording[bool]:
    text = text.lower()
    words, chinese = _WORD.findall(text), not text.isascii()
    mine, yours = (sum(map(person.__contains__, words)) for person in (_FIRST_PERSON, _SECOND_PERSON))
    return Wording(
        small_talk=is_small_talk(text),
        personal=mine > 0 and not is_question(text),
        about_the_listener=yours > mine,
        mentions_time=not _TIME_WORDS.isdisjoint(words) or (chinese and bool(_CHINESE_TIME.search(text))),
        corrects=not _CORRECTING_WORDS.isdisjoint(words)
        or bool(_CORRECTING_PHRASES.search(text) or (chinese and _CHINESE_CORRECTION.search(text))),
    )


def is_small_talk(text: str) -> bool:
    return len(text) < 60 and not any(map(str.isalnum, _PLEASANTRY.sub("", text)))


def asks_for_a_recap(text: str) -> bool:
    """Such as "What did we talk about last time?", which names no topic to search for."""
    return len(text) < 60 and bool(ASKS_OF_THE_PAST.search(text)) and not any(map(str.isalnum, _RECAP.sub("", text)))


def is_question(text: str) -> bool:
    return "?" in text or "？" in text or text.endswith(("吗", "呢"))


class Concern(NamedTuple):
    """A kind of request, and phrases that put a limit on it. Embedders see no link between dinner and an allergy."""

    name: str
    request: re.Pattern[str]
    limits: str


CONCERNS = [
    Concern(
        "food and drink",
        _pattern(
            "dinner|supper|lunch|breakfast|brunch|(?:meal|snack|dessert|recipe|restaurant|drink|cocktail)s?|dish(?:es)?"
            "|food|eat|eating|cook|cooking|bake|hungry|menu|should (?:i|we) order|take-?(?:out|away)|wine|beer",
            "[吃喝饭餐饿]|[做点道的么]菜|菜[谱单]|食[谱物]|[美零]食|外卖|夜宵|宵夜|甜[点品]",
        ),
        "allergic|allergy|allergies|intolerant|intolerance|vegan|vegetarian|pescatarian|gluten|celiac|coeliac|lactose"
        "|halal|kosher|diabetic|diabetes|pregnant|n't eat|not eat|never eat|n't drink|not drink|never drink"
        "|过敏|忌口|不耐|素食|吃素|清真|糖尿|痛风|怀孕|不吃|不能吃|吃不了|不喝|不能喝",
    ),
    Concern(
        "exercise",
        _pattern(
            "exercises?|work ?outs?|gym|hike|hiking|jog|jogging|marathon|climbing|skiing|sports?|go (?:for a )?run",
            "运动|锻炼|健身|跑步|爬山|徒步|滑雪|打球",
        ),
        "injured|injury|sprained|surgery|asthma|arthritis|pregnant|受伤|伤了|扭伤|骨折|手术|哮喘|心脏病|怀孕",
    ),
    Concern(
        "spending",
        _pattern("buy|buying|purchase|afford|price|quote|spend|recommend", "推荐|买|报价|价[格钱]|多少钱"),
        "budget|afford|预算|买不起",
    ),
]
_LIMITS = [(1 << number, limit) for number, concern in enumerate(CONCERNS) for limit in concern.limits.split("|")]


def concerns_limited_by(text: str) -> int:
    """A bit for each of `CONCERNS`."""
    text = text.lower().replace("’", "'")
    return sum({bit for bit, limit in _LIMITS if limit in text})
