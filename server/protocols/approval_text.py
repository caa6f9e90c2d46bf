"""An approval as a question in the chat, for clients that know only text, and the user's answer to it."""

import re
from typing import Any

from ...infra.terminal import as_json, one_line
from ...infra.text import writes_chinese
from ...runtime.client_history import History, code_of
from ...runtime.typed_answers import Answer, answer_in

_CODE_AT_END = re.compile(r"\[#([0-9a-f]{6})\]\Z")
_MARKUP = re.compile(r"<[!?a-zA-Z]")

_TEXTS = {
    "needed": ("**Your approval is needed.**", "**需要您的确认。**"),
    "answer": (
        "Reply **approve{0}** or **reject{0}**. Any other request drops it.",
        "请回复 **同意{0}** 或 **拒绝{0}**。提出其他要求将放弃该操作。",
    ),
    "dropped": ("_The action that waited for your approval was not carried out._", "_等待您确认的操作未执行。_"),
    "closed": (
        "That approval is no longer open, so this answer changed nothing.",
        "该确认请求已结束，本次回复未产生任何效果。",
    ),
    "operator": (
        "_The outcome will come with the reply to a later message._",
        "_审批结果会随之后的回复一起显示。_",
    ),
    "human": (
        "A person has this conversation. Write again later to see their reply.",
        "对话已由人工客服接手，请稍后再发消息查看回复。",
    ),
    "restarted": (
        "_The reply above was interrupted. Please disregard it; it starts again here._",
        "_上面的回复已中断，请忽略，以下是重新生成的回复。_",
    ),
}


def read_answer(history: History) -> Answer | None:
    """A message with a photo is a new request, whatever its words."""
    answer = None if history.said[-1].has_own_files else answer_in(history.text)
    before = history.said[-2] if len(history.said) > 1 else None
    if not answer or answer.code or not before or before.role != "assistant":
        return answer
    if not (asked := _CODE_AT_END.search(before.text)):
        return answer
    # A model could hide our question behind an unclosed tag, and ask one of its own.
    may_be_hidden = answer.verdict == "approve" and _MARKUP.search(before.text)
    return Answer("unclear" if may_be_hidden else answer.verdict, asked[1])


class Wording:
    """The server's own words, in the language of the user's latest real message."""

    def __init__(self, history: History) -> None:
        self._chinese = writes_chinese([history.said[place].text for place in history.questions[-5:]])
        # A client that names its thread may resend nothing, and then only a typed code says what is being answered.
        self._typed_code = history.thread_id is not None and len(history.said) == 1

    def __getitem__(self, name: str) -> str:
        return _TEXTS[name][self._chinese]

    def question(self, approval: dict[str, Any]) -> str:
        if approval["approver"] != "user":
            return self["operator"]
        # No line can close the fence, since each begins with a number, a bracket or an indented JSON value.
        actions = "\n".join(
            f"{number}. {request['name']}: {one_line(request['description'])}\n{as_json(request['args'], indent=2)}"
            for number, request in enumerate(approval["action_requests"], 1)
        )
        shown = _MARKUP.sub(lambda found: "\\u003c" + found[0][1:], actions)
        code = code_of(approval["interrupt_id"])
        how = self["answer"].format(f" {code}" if self._typed_code else "")
        return f"{self['needed']}\n\n```text\n{shown}\n```\n\n{how} [#{code}]"
