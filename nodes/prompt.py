"""A turn's prompt, laid out from what changes least to what changes most, so that providers' caches hit.

The system message and the tools never change. The summary and the earlier turns change when a summary is written.
The clock and the recalled memories go in a block before the latest message, and stay the same within the turn.
"""

import json
from typing import Any
from zoneinfo import ZoneInfo

from ..infra.messages import Message
from ..infra.text import estimate_tokens
from ..memory import summaries
from ..models.screen import WITHHELD
from . import window
from .context import Context
from .own_tools import offered_tools
from .prompt_text import for_model, latest_block, summary_block
from .state import Brief
from .tool_choice import tool_tokens


def room_for_turns(context: Context, tools: list[dict[str, Any]]) -> int:
    agent, summary = context.agent, context.background.summary
    fixed = estimate_tokens(agent.system_prompt + (summaries.render(summary) if summary else "")) + tool_tokens(tools)
    return agent.models.chat.context_size - agent.models.chat.max_reply_tokens - fixed


def text_of(message: Message) -> str:
    """All of a message that a content filter reads."""
    calls = "".join(json.dumps(call["args"], ensure_ascii=False) for call in message.get("tool_calls", ()))
    return message["content"] + (calls and calls + message.get("reasoning", ""))


class TurnPrompt:
    def __init__(self, context: Context, brief: Brief, turns: list[window.Turn], squeeze: int | None = None) -> None:
        """`squeeze` caps the tokens of all turns together, after the provider has refused a longer prompt."""
        agent = context.agent
        self._screen = agent.models.chat.screen
        # Every text in the prompt that could be left out, should the provider's filter refuse it.
        self.texts: list[str] = []
        self.context_size = agent.models.chat.context_size
        self.system = agent.system_prompt
        self.tools = offered_tools(agent, context.memory_mode, brief["tools"])
        self.summary = self._summary(context.background.summary)
        self.block = self._block(context, brief, turns)

        room = room_for_turns(context, self.tools)
        self.budget = window.earlier_budget(room if squeeze is None else squeeze, agent.settings.window_tokens)
        room -= estimate_tokens(self.block)
        self.shown = window.fit(turns, room if squeeze is None else min(room, squeeze), self.budget)
        self.messages: list[Message] = []
        self.cache_points: list[int] = []
        self._lay_out()

    def tokens(self) -> int:
        texts = self.system + self.summary + self.block
        return estimate_tokens(texts) + tool_tokens(self.tools) + window.size(self.shown)

    def screened(self, message: Message) -> Message:
        """The message, or what is left of it if the filter refuses its text. That a call was made always stays."""
        if not message.get("refused") and self._passes(text_of(message)):
            return message
        rest: Any = {name: value for name, value in message.items() if name not in ("reasoning", "provider")}
        if calls := message.get("tool_calls"):
            rest["tool_calls"] = [{**call, "args": {}} for call in calls]
        outcome = f" The call ended with status {message.get('status')}." if message["role"] == "tool" else ""
        return rest | {"content": WITHHELD + outcome}

    def _lay_out(self) -> None:
        *earlier, (opening, *steps) = self.shown
        starts = []
        if self.summary or self.shown[0][0]["role"] == "assistant":
            # An imported thread may open with a greeting, and some chat templates refuse that.
            self.messages.append(
                Message(id="", role="user", content=self.summary or "(The conversation begins.)", at="")
            )
        for turn in earlier:
            starts.append(len(self.messages))
            # A refused message that got no answer is best not there at all.
            if len(turn) > 1 or not turn[0].get("refused"):
                self.messages += [for_model(self.screened(message)) for message in turn]
        starts.append(len(self.messages))
        opening = for_model(opening)
        self.messages.append({**opening, "content": f"{self.block}\n\n{opening['content']}"})
        self.messages += [for_model(self.screened(message)) for message in steps]
        # Where the last turn's prefix ended, where the next turn's will, and where this turn's next step begins.
        self.cache_points = [*starts[-2:], len(self.messages)]

    def _passes(self, text: str) -> bool:
        if allowed := self._screen.allows(text):
            self.texts.append(text)
        return allowed

    def _lines(self, text: str) -> str:
        return "\n".join(filter(self._passes, text.splitlines()))

    def _summary(self, summary: dict[str, Any] | None) -> str:
        text = self._lines(summaries.render(summary)) if summary else ""
        return text and summary_block(text)

    def _block(self, context: Context, brief: Brief, turns: list[window.Turn]) -> str:
        background, openings = context.background, [turn[0] for turn in turns]
        lessons = (background.lessons or "") if context.memory_mode != "off" else ""
        zone = ZoneInfo(background.timezone or "UTC")
        return latest_block(openings, zone, context.recollection, lessons, brief["steps"], self._lines)
