"""A user's answer to an approval, where they have no buttons and type it."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["approve", "reject", "unclear"]

_WORDS: dict[Verdict, str] = {
    "approve": "approve, approved, i approve, yes, yes please, y, confirm, confirmed, "
    "批准, 同意, 我同意, 确认, 確認, 是, 是的",
    "reject": "reject, rejected, no, no thanks, n, deny, cancel, 拒绝, 拒絕, 不同意, 不批准, 取消, 否, 不, 不要, 不用",
    # These may only mean "I see". They neither run the action nor drop it.
    "unclear": "ok, okay, k, sure, yeah, yep, fine, go ahead, do it, continue, "
    "好, 好的, 好吧, 行, 可以, 嗯, 对, 确定, 继续, 没问题",
}
_VERDICTS: dict[str, Verdict] = {word: verdict for verdict, words in _WORDS.items() for word in words.split(", ")}
_ANSWER = re.compile(r"(?P<word>.+?)\s*(?P<code>[0-9a-f]{6})?")


@dataclass(frozen=True)
class Answer:
    verdict: Verdict
    # Of the approval that it answers, if that is known.
    code: str | None


def answer_in(message: str) -> Answer | None:
    """Only a message that is nothing but an answer counts: "yes, but to Bob" is a new request."""
    typed = unicodedata.normalize("NFKC", message).lower().strip(" \t\r\n.。!*`'\"“”")
    parts = _ANSWER.fullmatch(" ".join(typed.replace(",", " ").split())) if len(typed) < 40 else None
    return Answer(_VERDICTS[parts["word"]], parts["code"]) if parts and parts["word"] in _VERDICTS else None
