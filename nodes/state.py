"""The graph's state: the turn at hand, as plain JSON. Earlier turns are read from the transcript."""

import uuid
from typing import Annotated, Any, NotRequired

from langchain_core.messages import convert_to_messages
from typing_extensions import TypedDict

from ..infra.messages import Message, now
from ..infra.text import storable


class Held(TypedDict):
    """A reply that waits for a person."""

    # The user may be shown the reason, but never the draft or the reviewer's note.
    reason: str
    draft: str
    note: NotRequired[str]
    # Set once a person has answered: the text that goes out in the draft's place.
    answer: NotRequired[str]


class Brief(TypedDict):
    """What a turn's prompt was made of, so that it is the same after a pause. It holds no recalled text."""

    # The message that opens the turn.
    message_id: str
    # Ids of memories.
    profile: list[str]
    items: list[str]
    # The plan as it was then. Later changes are in the turn's own calls.
    steps: list[dict[str, Any]]
    # The names of the tools, where there are too many to offer all.
    tools: list[str] | None


def _append(messages: list[Message], new: Any) -> list[Message]:
    return [*messages, *(_as_ours(message) for message in (new if isinstance(new, list) else [new]))]


def _as_ours(message: Any) -> Message:
    if isinstance(message, dict) and "at" in message:
        return Message(**message)
    # Studio and the LangGraph SDK send a user's message in any of LangChain's shapes.
    text = convert_to_messages([message])[0].text
    return Message(id=uuid.uuid4().hex, role="user", content=storable(str(text)), at=now())


class Input(TypedDict):
    messages: Annotated[list[Message], _append]


class State(Input):
    brief: NotRequired[Brief]
    # One for each call of the last message: what policy ruled, and what a person decided, if one was asked.
    rulings: NotRequired[list[Any]]
    decisions: NotRequired[list[dict[str, Any] | None]]
    # In review mode, the reply that `respond` has yet to release.
    unreleased: NotRequired[Message | None]
    held: NotRequired[Held | None]
    # The agent's plan for work of several steps.
    steps: NotRequired[list[dict[str, Any]]]
