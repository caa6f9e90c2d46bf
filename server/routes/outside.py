"""Memory for an agent that runs elsewhere: recall before each of its model calls, and record its turn afterwards."""

from typing import Any, Literal

from fastapi import Request
from pydantic import BaseModel, Field, field_validator

from ...infra.errors import Refusal
from ...infra.messages import ToolStatus
from ...memory.archive import Zone
from ...nodes.recalling import MEMORY_RULES, memory_event
from ...runtime.admission import RunRequest
from ...runtime.outside.masks import Mask
from ...runtime.outside.mirror import Conversation, Given
from ...runtime.outside.turns import OutsideTurn
from ..identity import MAX_ID_LENGTH
from .chat import check_length, run_request
from .common import Body, TheBackend, api_router, identity_of, takes_uploads, user_of
from .memory_search import Found

router = api_router("Memory")

_MOST_STEPS = 1000


class InThread(Body):
    thread_id: str = Field(min_length=1, max_length=MAX_ID_LENGTH, description="The thread that mirrors the agent's.")


class AgentTurn(InThread):
    messages: list[Given] = Field(
        max_length=20_000, description="What the agent's prompt has. The user's last message opens the turn."
    )
    memory: Literal["on", "read_only", "off"] = "on"
    timezone: Zone | None = None
    agent: str | None = Field(default=None, max_length=200, description="The agent of a new thread.")

    @field_validator("messages")
    @classmethod
    def _has_a_turn(cls, messages: list[Given]) -> list[Given]:
        if not any(each.role == "user" for each in messages[-_MOST_STEPS:]):
            raise ValueError(f"one of the last {_MOST_STEPS:,} must be the user's")
        return messages


class AgentRecall(AgentTurn):
    max_tokens: int | None = Field(default=None, ge=0, description="A budget below `recall_tokens`.")


class InPrompt(Found):
    standing: bool = False


class MemoryBlock(BaseModel):
    block: str = Field(description="To put before the user's last message, in the prompt only.")
    instructions: str = Field(description="To add to the system prompt. They never change.")
    items: list[InPrompt] = Field(description="The memories in the block.")
    masks: list[Mask] = Field(description="The messages that have lost something, as the prompt is to show them.")
    reply: str | None = Field(description="If set, send it to the user and call no model. It is about `forget`.")


class Recorded(BaseModel):
    message_ids: list[str] = Field(description="Of the messages that the thread did not have yet.")


class MemoryToolCall(InThread):
    name: Literal["recall", "remember", "forget"]
    arguments: dict[str, Any]


class MemoryToolResult(BaseModel):
    status: ToolStatus
    content: str


def _request(request: Request, thread_id: str, agent: str | None = None) -> RunRequest:
    named = dict(request.scope["headers"]).get(b"x-user-id")
    if named is not None and named != user_of(request).encode():
        # Elsewhere the header is ignored. Here that would pour all of an application's users into one memory.
        raise Refusal("wrong_user", "This token is another user's. Only the service key can name a user.")
    return run_request(request, thread_id, agent=agent)


def _turn(request: Request, body: AgentTurn) -> OutsideTurn:
    given = Conversation(body.messages)
    stored = [] if body.memory == "off" else [given.opening, *(each for each in given.steps if each.role != "tool")]
    for message in stored:
        check_length(request, message.content)
    asked = _request(request, body.thread_id, body.agent)
    return OutsideTurn(asked, given, body.memory, body.timezone, identity_of(request).trusted)


@router.post("/memories/recall", response_model=MemoryBlock)
@takes_uploads
async def recall_for_agent(request: Request, body: AgentRecall, backend: TheBackend) -> dict[str, Any]:
    """The profile and the memories that bear on the user's last message. The turn so far is stored."""
    prepared = await backend.outside.prepare(_turn(request, body), body.max_tokens)
    items = memory_event(prepared.found)["items"]
    return vars(prepared) | {"instructions": MEMORY_RULES, "items": items}


@router.post("/memories/record")
@takes_uploads
async def record_agents_turn(request: Request, body: AgentTurn, backend: TheBackend) -> Recorded:
    """Store the turn with its reply. A repeat stores nothing."""
    return Recorded(message_ids=[each["id"] for each in await backend.outside.record(_turn(request, body))])


@router.post("/memories/tool")
async def use_memory_tool(request: Request, body: MemoryToolCall, backend: TheBackend) -> MemoryToolResult:
    """Run one of the agent's memory tools in the thread's latest turn. The result is for the model."""
    outcome = await backend.outside.use_tool(_request(request, body.thread_id), body.name, body.arguments)
    return MemoryToolResult(status=outcome.status, content=outcome.content)
