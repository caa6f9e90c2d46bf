"""What code can tell of an English or Chinese word: how common it is, its other forms, and if it says anything."""

import math
import re
import unicodedata
from functools import cache

from ..infra.text import HAN

# Words that hold a sentence together.
_FUNCTION_WORDS = """
    a about after all also always am an and any anymore are as at be been before being but by can cannot could d did
    do does don each every for from had has have he her here him his how i if in into is it its just ll m me more most
    much must my never no none not now of on only or our out over please re really s she should since so some still t
    than that the their them then there these they this those to too true false under until up us user ve very was we
    were what when where which who will with without would yes you your
    我 我们 咱们 你 您 他 她 它 他们 用户 的 了 着 过 是 是的 在 有 没 没有 对 和 跟 与 也 都 很 就 还 又 不 不要
    不能 不吃 不喝
    别 请 把 被 给 个 一个 这 那 这个 那个 吗 呢 吧 啊 呀 要 会 能 得 一直 总是 已经 现在 目前 最近 比较 非常 特别 最
    以后 一下 到 从 为
"""
# Words that say what kind of thing is stated, and not which: "lives", "allergic", "road". Many facts share them.
_FRAME_WORDS = """
    address age aged allergic allergy answer anything birthday born budget call called city colour color currently
    daily day deadline diagnosed dislike dislikes drink drinks drive drives eat eats email enjoy enjoys favorite
    favourite forget forgotten go goes got hate hates home intolerant job keep know like likes limit live lived lives
    living love loves mention month monthly moved name named need needs number old outdated own owns per phone play
    plays prefer prefers remember reply speak speaks spend suffer suffers take takes taking talk tell use uses usually
    want wants week weekly work worked working works year years avenue apartment apt ave bank co college company corp
    dr flat hospital inc lane ltd mr mrs ms rd road school st street university dollar dollars euro euros pound pounds
    eur gbp rmb usd yuan monday tuesday wednesday thursday friday saturday sunday
    住 住址 居住 家住 我家 地址 搬 搬到 搬家 来自 出生 叫 名叫 叫做 名字 姓 姓名 喜欢 不喜欢 讨厌 爱 偏好 过敏 预算
    工作 上班 职业 一名 吃 喝 服用 患 患有 得了 养 养了 一只 用 开 岁 今年 生日 每天 每周 每月 年 月 日 号 元 块 块钱
    电话 手机 手机号 号码 邮箱 回答 回复 记住 忘记 忘掉 公司 有限公司 医院 学校 大学 银行 小区
"""
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
FRAME_WORDS = frozenset([*_FRAME_WORDS.split(), *MONTHS])

_LONGEST_CHINESE_WORD = 4
_ENDING = re.compile(r"(?<=\w{4})(?:ies|ics?|ing|e[sd]?|y|(?<!s)s)$|(?<=\w{4}[ae]n)(?:t|cy)$")


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        plain = unicodedata.normalize("NFKD", chr(code).replace("’", "'"))
        letters = [each for each in plain.lower() if not unicodedata.combining(each)]
        self[code] = folded = letters[0] if len(letters) == 1 else chr(code)
        return folded


_FOLDING = _Folding()


def fold(text: str) -> str:
    """Without case, accents and full-width forms. Each character keeps its place."""
    return text.lower() if text.isascii() else text.translate(_FOLDING)


@cache
def _frequencies(language: str) -> dict[str, float]:
    # It takes 0.2 s to import, and a server needs it only once something is forgotten or changes.
    from wordfreq import get_frequency_dict

    return get_frequency_dict(language, "small")


def commonness(word: str) -> float:
    """On the Zipf scale: 3 is once in a million words, 6 once in a thousand, and 0 stands for anything rarer than 3."""
    frequency = _frequencies("zh" if HAN.match(word) else "en").get(word)
    return math.log10(frequency) + 9 if frequency else 0


def chinese_words(run: str) -> list[str]:
    """The likeliest way to cut a run of characters into words. What the dictionary lacks is left in characters."""
    best: list[tuple[float, int]] = [(0, 0)]
    for end in range(1, len(run) + 1):
        choices = []
        for start in range(max(0, end - _LONGEST_CHINESE_WORD), end):
            word = run[start:end]
            known = 6 if word in FRAME_WORDS or word in FUNCTION_WORDS else commonness(word)
            if known or len(word) == 1:
                choices.append((best[start][0] + max(known, 2) - 9, start))
        best.append(max(choices))
    words, end = [], len(run)
    while end:
        words.append(run[(start := best[end][1]) : end])
        end = start
    return words[::-1]


def forms(word: str) -> str:
    """A pattern for a folded word as it may be inflected: "peanuts" finds "peanut", and "pregnant" "pregnancy"."""
    if not (word.isascii() and word.isalpha()):
        return re.escape(word)
    if len(word) < 6:
        return f"{word.removesuffix('s') if len(word) > 3 else word}(?:e?s)?"
    return f"{_ENDING.sub('', word)}(?:ies|ics?|ing|e[sd]?|c?y|[st])?"
