"""What a chat screen asks for beside messages: a new title, read marks, what was recalled, and words for tools."""

from typing import Annotated, Any

from fastapi import Request
from pydantic import AfterValidator, BaseModel, Field

from ...infra.settings.tools import Words
from ...nodes.recalling import memory_event
from ...runtime import marks
from .common import Body, Page, TheBackend, ThreadId, User, api_router, identity_of
from .threads import Thread, describe_thread

router = api_router("Threads")


def _one_line(text: str) -> str:
    if not (line := " ".join(text.split())):
        raise ValueError("must not be empty")
    return line


class Renaming(Body):
    title: Annotated[str, Field(max_length=200), AfterValidator(_one_line)]


class ReadMark(Body):
    message_id: str = Field(max_length=200, description="The last message that the user has seen.")


class Unread(BaseModel):
    thread_id: str
    count: int


class ToolWords(BaseModel):
    agent: str
    name: str
    title: Words | None
    explanation: Words | None
    labels: dict[str, Words]


@router.patch("/threads/{thread_id:path}")
async def rename_thread(
    request: Request, thread_id: ThreadId, body: Renaming, user: User, backend: TheBackend
) -> Thread:
    """Give the thread another title. It keeps its place in the list."""
    thread = await backend.conversations.threads.find(user, thread_id)
    await backend.db.execute("update threads set title = %s where id = %s", [body.title, thread])
    return await describe_thread(request, thread)


@router.post("/threads/{thread_id:path}/read", status_code=204)
async def mark_read(thread_id: ThreadId, body: ReadMark, user: User, backend: TheBackend) -> None:
    """Note that the user has seen the thread up to this message. The mark never moves back."""
    await marks.mark_read(backend.db, await backend.conversations.threads.find(user, thread_id), body.message_id)


@router.get("/unread", response_model=Page[Unread])
async def list_unread(user: User, backend: TheBackend) -> Any:
    """Those of the user's 50 latest threads that have replies which they have not seen."""
    return {"items": await marks.unread(backend.db, user), "next": None}


@router.get("/threads/{thread_id:path}/messages/{message_id:path}/recalled", response_model=Page[dict[str, Any]])
async def list_recalled(request: Request, thread_id: ThreadId, message_id: str, user: User, backend: TheBackend) -> Any:
    """What was recalled for a reply, as in the `memory` event, without whatever has been forgotten since."""
    thread = await backend.conversations.threads.find(user, thread_id)
    found = await marks.recalled_for(backend.memory, user, thread, message_id)
    return {"items": memory_event(found)["items"], "next": None}


@router.get("/wording", response_model=Page[ToolWords])
async def list_wording(request: Request, backend: TheBackend) -> Any:
    """The plain words that tools have for customers, for the agents that the caller may use."""
    allowed = backend.conversations.request("", "", identity_of(request).claims).agents
    items = [
        {"agent": name, "name": tool.name, **tool.policy.model_dump(include={"title", "explanation", "labels"})}
        for name, agent in backend.agents.by_name.items()
        for tool in agent.toolbox.tools.values()
        if allowed[name] and (tool.policy.title or tool.policy.explanation or tool.policy.labels)
    ]
    return {"items": items, "next": None}
