"""What the nodes work with and write through. None of it is checkpointed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..infra.messages import MemoryMode, Message
from ..infra.usage import Usage, no_usage
from ..memory import Recollection
from ..tools.caller import Caller
from .agent import Agent
from .events import Event, tool_events


@dataclass(frozen=True)
class Snapshot:
    """What Postgres knew of the thread and its user when the graph was started."""

    history: list[Message] = field(default_factory=list)
    summary: dict[str, Any] | None = None
    plan: list[dict[str, Any]] = field(default_factory=list)
    memory_version: int | None = None
    timezone: str | None = None
    lessons: str | None = None
    claims: dict[str, Any] = field(default_factory=dict)


@dataclass
class Context:
    """One start of the graph, up to its next interrupt or its end. Whoever starts it stores what is left here."""

    agent: Agent
    caller: Caller
    background: Snapshot
    emit: Callable[[Event], None]
    # Assistant messages are numbered after it, so that a reader can be told which ones to drop after a crash.
    id_prefix: str
    messages_begun: int = 0
    memory_mode: MemoryMode = "on"

    new_messages: list[Message] = field(default_factory=list)
    # The reply that is streaming, as far as readers have heard it.
    partial: Message | None = None
    recollection: Recollection | None = None
    memories: list[dict[str, Any]] | None = None
    summarize_through: int | None = None
    plan: list[dict[str, Any]] | None = None
    usage: Usage = field(default_factory=no_usage)
    # Ids of this turn's messages that the provider's filter has refused.
    refused: list[str] = field(default_factory=list)

    def next_message_id(self) -> str:
        self.messages_begun += 1
        return f"{self.id_prefix}-{self.messages_begun}"

    def add(self, message: Message) -> None:
        """Put a message whose text readers have heard into the transcript."""
        self.partial = None
        self.new_messages.append(message)
        for event in tool_events(message):
            self.emit(event)

    def conversation(self, turn: list[Message]) -> list[Message]:
        """The stored window, then what is not stored yet. `turn` is the state's messages."""
        if self.caller.run is None:
            return turn  # under Studio, the state holds the whole thread
        # Not from the state: the checkpoint may hold messages that the user has had forgotten since.
        history = self.background.history
        stored = {message["id"] for message in history}
        fresh = [message for message in self.new_messages if message["id"] not in stored]
        calls = {call["id"] for message in (*history, *fresh) for call in message.get("tool_calls", ())}
        return history + [
            _as_news(message) if message["role"] == "tool" and message.get("call_id") not in calls else message
            for message in fresh
        ]


def _as_news(result: Message) -> Message:
    """A result whose call was forgotten, or has left the window, while it waited for approval."""
    text = f"An earlier call of {result.get('name')} has ended with status {result.get('status')}."
    return Message(id=result["id"], role="system", content=text, at=result["at"])
