"""The user's approval of `forget`, in an agent that runs elsewhere and may have no way to pause.

The server's question takes the place of the model's next reply, and the user's next message answers it. Nothing is
stored in between. A yes counts only if the question before it is word for word the one that we would ask now, so a
model gains nothing by writing such a question itself.
"""

import json
import re
from dataclasses import dataclass
from itertools import takewhile

from ...infra.errors import Refusal
from ...infra.text import writes_chinese
from ...nodes.agent import Agent
from ...tools.caller import Caller
from ...tools.definition import ToolError
from ..typed_answers import answer_in
from .mirror import Conversation
from .tools import permitted_tool

# The result of the model's call.
USER_IS_ASKED = "Nothing is forgotten yet. The user is asked to confirm it, and a later reply says if it was done."

_MOST_CALLS = 10
_JSON_STRING = re.compile(r'"(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u00[01][0-9a-f])*"')
# In English and in Chinese.
_OPENING = ("Shall I forget {}?", "要忘记 {} 吗？")
_CLOSING = ("Reply **yes** to forget it, or **no** to keep it.", "回复 **同意** 即忘记，回复 **拒绝** 则保留。")
_DONE = ("I have forgotten it.", "已经忘记了。")
_NOT_DONE = (
    "I could not forget all of that just now. It may be gone already.",
    "这次未能全部忘记，相关内容可能已经不在记忆中。",
)


@dataclass(frozen=True)
class Forgetting:
    agent: Agent
    caller: Caller

    async def preview(self, text: str) -> str:
        """What would go. Raises `Refusal` or `ToolError` if the call could not run."""
        tool, _ = await permitted_tool(self.agent, self.caller, "forget", {"text": text})
        return await tool.preview({"text": text}, self.caller.tool_context()) if tool.preview else ""

    async def reply(self, given: Conversation) -> str | None:
        """The question after the model's call, or the outcome after the user's yes. None if the model is to reply."""
        asked, answer = given.earlier[-1] if given.earlier else None, answer_in(given.opening.content)
        if given.steps:
            texts, approved = _just_called_with(given), None
        elif asked and asked.is_reply and _is_question(asked.content) and answer and answer.verdict != "reject":
            texts = list(map(json.loads, _JSON_STRING.findall(asked.content.partition("\n")[0])))
            approved = asked.content if answer.verdict == "approve" else None
        else:
            return None
        if not (texts := list(dict.fromkeys(texts))[:_MOST_CALLS]):
            return None
        chinese = writes_chinese([each.content for each in given.messages if each.role == "user"])
        try:
            previews = [await self.preview(text) for text in texts]
            questions = [_question(texts, previews, chinese=each) for each in (False, True)]
            if approved not in questions:
                return questions[chinese]
            return (_DONE if all([await self._forget(text) for text in texts]) else _NOT_DONE)[chinese]
        except (Refusal, ToolError):
            return _NOT_DONE[chinese]

    async def _forget(self, text: str) -> bool:
        toolbox = self.agent.toolbox
        outcome = await toolbox.invoker.invoke(toolbox.tools["forget"], {"text": text}, self.caller.tool_context())
        return outcome.status == "ok"


def without_preview(reply: str) -> str:
    """A question is stored and shown to models without its list, of which masking might leave something."""
    lines = reply.split("\n")
    return f"{lines[0]}\n\n{lines[-1]}" if _is_question(reply) else reply


def _is_question(reply: str) -> bool:
    return reply.endswith(_CLOSING)


def _question(texts: list[str], previews: list[str], *, chinese: bool) -> str:
    quoted = ", ".join(json.dumps(text, ensure_ascii=False) for text in texts)
    return "\n\n".join([_OPENING[chinese].format(quoted), *previews, _CLOSING[chinese]])


def _just_called_with(given: Conversation) -> list[str]:
    """The texts of the calls that the turn's last step has left waiting."""
    results = takewhile(lambda each: each.role == "tool", reversed(given.steps))
    waiting = {each.call_id for each in results if each.content == USER_IS_ASKED}
    return [str(call.args.get("text")) for each in given.steps for call in each.tool_calls if call.id in waiting]
