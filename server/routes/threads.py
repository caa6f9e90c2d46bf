"""Threads and their transcripts."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Query, Request
from psycopg.rows import DictRow
from pydantic import BaseModel, Field

from ...infra.messages import Approver, Attachment, Citation, MemoryMode, ToolStatus
from ...nodes.events import data_of
from ...runtime.history.sizes import page_length
from ...runtime.marks import with_marks
from ...runtime.ratings import with_ratings
from ..visibility import visible_event, visible_message
from .common import Page, Paging, TheConversations, ThreadId, User, api_router, backend_of, identity_of

router = api_router("Threads")

Seq = Annotated[int, Field(ge=0, lt=2**63)]
Search = Annotated[str, Query(max_length=200, description="Words to search for.")]


class SnippetPart(BaseModel):
    text: str
    match: bool


class Snippet(BaseModel):
    source: Literal["message", "fact", "episode"] = Field(description="A fact or an episode has matched by meaning.")
    message_id: str | None
    role: Literal["user", "assistant"] | None
    text: str
    parts: list[SnippetPart] = Field(description="The same text, cut where the words that matched begin and end.")


class Handoff(BaseModel):
    interrupt_id: str
    status: Literal["open", "missed"]


class Thread(BaseModel):
    thread_id: str
    title: str
    agent: str
    status: Literal["idle", "running", "waiting", "human"]
    interrupt: dict[str, Any] | None = Field(description="The user's own `approval`, or else the first of `parked`.")
    parked: list[dict[str, Any]] = Field(description="The `approval` of each request that waits for staff.")
    handoff: Handoff | None
    plan: list[dict[str, Any]] = Field(description="The agent's steps, while it is in the middle of a task.")
    memory: MemoryMode = Field(default="on", description="The memory mode of the user's latest message.")
    created_at: datetime
    updated_at: datetime


class FoundThread(Thread):
    snippet: Snippet | None = Field(description="Null if only the title has matched.")


class FoundThreads(Page[FoundThread]):
    pending: bool = Field(description="Some threads are not indexed yet, as after a large import. Ask again later.")


class TranscriptCall(BaseModel):
    id: str
    name: str
    args: dict[str, Any] | None = None
    approver: Approver | None = None
    edited_args: dict[str, Any] | None = Field(default=None, description="What it ran with, if a person edited it.")
    closed_by: str | None = Field(default=None, description="Why it was closed, if nobody decided on it.")


class TranscriptMessage(BaseModel):
    id: str
    role: Literal["user", "assistant", "tool", "system"]
    content: str
    at: datetime
    name: str | None = Field(default=None, description="The speaker, or the tool whose result this is.")
    author: Literal["agent", "operator"] | None = None
    reasoning: str | None = None
    tool_calls: list[TranscriptCall] | None = None
    citations: list[Citation] | None = Field(default=None, description="The passages that the reply rests on.")
    stopped: bool | None = Field(default=None, description="The reply was cut short.")
    failed: bool | None = Field(default=None, description="Its turn ended here, with an error.")
    memory: MemoryMode | None = Field(default=None, description="Its turn's memory mode, unless that is `on`.")
    recalled: int | None = Field(default=None, description="How many memories were found for it and are still there.")
    notice: str | None = Field(default=None, description="The server wrote this, for the reason named.")
    context: dict[str, Any] | None = Field(default=None, description="What was sent with the message.")
    attachments: list[Attachment] | None = Field(default=None, description="Its photos and files.")
    replaced: bool | None = None
    rating: Literal["up", "down"] | None = None
    comment: str | None = Field(default=None, description="What the user wrote with their rating.")
    call_id: str | None = None
    status: ToolStatus | None = None


def _as_thread(request: Request, row: DictRow) -> Thread:
    internals = identity_of(request).sees_internals
    approvals = [data_of(shown) for event in row["approvals"] if (shown := visible_event(event, internals))]
    parked = [approval for approval in approvals if approval["approver"] == "operator"]
    return Thread(**row, thread_id=row["name"], interrupt=next(iter(approvals), None), parked=parked)


async def describe_thread(request: Request, thread: int) -> Thread:
    return _as_thread(request, await backend_of(request).conversations.threads.describe(thread))


@router.get("/threads")
async def list_threads(
    request: Request, user: User, conversations: TheConversations, paging: Paging, q: Search = ""
) -> FoundThreads | Page[Thread]:
    """The user's threads, the most recently active first. With `q`, those that have its words, or it in their title."""
    threads, before = conversations.threads, paging.after(tuple[datetime, Seq])
    if not q.strip():
        page = paging.page(await threads.page(user, paging.limit + 1, before), _position)
        return Page[Thread](items=[_as_thread(request, row) for row in page["items"]], next=page["next"])
    rows, pending = await threads.search(user, q.strip(), paging.limit + 1, before)
    page = paging.page(rows, _position)
    items = [FoundThread(**dict(_as_thread(request, row)), snippet=row["snippet"]) for row in page["items"]]
    return FoundThreads(items=items, next=page["next"], pending=pending)


def _position(row: DictRow) -> tuple[datetime, int]:
    return row["updated_at"], row["id"]


@router.get(
    "/threads/{thread_id:path}/messages", response_model=Page[TranscriptMessage], response_model_exclude_unset=True
)
async def get_transcript(
    request: Request,
    thread_id: ThreadId,
    user: User,
    conversations: TheConversations,
    paging: Paging,
    order: Annotated[Literal["asc", "desc"], Query(description="`desc` starts with the newest.")] = "asc",
    replaced: Annotated[bool, Query(description="Also list the turns that an edit or a retry has replaced.")] = False,
) -> dict[str, Any]:
    """The transcript, oldest first, with tool calls and their results."""
    thread = await conversations.threads.find(user, thread_id)
    db, after, newest_first = backend_of(request).db, paging.after(Seq), order == "desc"
    source = "messages" if replaced else "transcript"
    length = await page_length(db, source, thread, paging.limit, after, newest_first=newest_first)
    messages = await conversations.threads.transcript(
        thread, length + 1, after, newest_first=newest_first, replaced=replaced
    )
    page = replace(paging, limit=length).page(messages, lambda message: message["seq"])
    shown = [visible_message(message, identity_of(request).sees_internals) for message in page["items"]]
    return page | {"items": await with_ratings(db, thread, await with_marks(db, thread, shown))}


# After the longer paths, since an id may hold a slash.
@router.get("/threads/{thread_id:path}")
async def get_thread(request: Request, thread_id: ThreadId, user: User, conversations: TheConversations) -> Thread:
    return await describe_thread(request, await conversations.threads.find(user, thread_id))


@router.delete("/threads/{thread_id:path}", status_code=204)
async def delete_thread(thread_id: ThreadId, user: User, conversations: TheConversations) -> None:
    """Delete the thread, and with it whatever was remembered from it alone."""
    await conversations.threads.delete(user, await conversations.threads.find(user, thread_id))
