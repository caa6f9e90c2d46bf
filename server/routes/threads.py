"""Threads and their transcripts."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Query, Request
from psycopg.rows import DictRow
from pydantic import BaseModel, Field

from ...infra.errors import not_found
from ...infra.messages import ToolStatus
from ...infra.postgres import Queries
from ...nodes.events import data_of
from ...runtime.deletion import deleting_threads
from ..visibility import visible_event, visible_message
from .common import Page, Paging, TheBackend, ThreadId, User, api_router, backend_of, find_thread, identity_of

router = api_router("Threads")

Seq = Annotated[int, Field(ge=0, lt=2**63)]

_THREADS = """
select id, name, title, created_at, updated_at, plan, thread_status(id) as status,
       (select event from interrupts where thread = t.id and closed_at is null and kind = 'approval') as approval
from threads t
"""


class Thread(BaseModel):
    thread_id: str
    title: str
    status: Literal["idle", "running", "waiting", "human"]
    interrupt: dict[str, Any] | None = Field(description="The data of the `approval` event that is pending.")
    plan: list[dict[str, Any]] = Field(description="The agent's steps, while it is in the middle of a task.")
    created_at: datetime
    updated_at: datetime


class TranscriptCall(BaseModel):
    id: str
    name: str
    args: dict[str, Any] | None = None


class TranscriptMessage(BaseModel):
    id: str
    role: Literal["user", "assistant", "tool", "system"]
    content: str
    at: datetime
    name: str | None = Field(default=None, description="The speaker, or the tool whose result this is.")
    author: Literal["agent", "operator"] | None = None
    reasoning: str | None = None
    tool_calls: list[TranscriptCall] | None = None
    stopped: bool | None = Field(default=None, description="The reply was cut short.")
    notice: str | None = Field(default=None, description="The server wrote this, for the reason named.")
    call_id: str | None = None
    status: ToolStatus | None = None


def _as_thread(request: Request, row: DictRow) -> Thread:
    approval: Any = row["approval"] and visible_event(row["approval"], identity_of(request).sees_internals)
    return Thread(**row, thread_id=row["name"], interrupt=approval and data_of(approval))


async def describe_thread(request: Request, thread: int) -> Thread:
    row = await backend_of(request).db.row(_THREADS + "where id = %s", [thread])
    if row is None:
        raise not_found("thread")
    return _as_thread(request, row)


async def read_transcript(
    db: Queries, thread: int, limit: int, after: int | None = None, *, newest_first: bool = False
) -> list[Any]:
    rows = await db.rows(
        "select as_message(m) from messages m where thread = %s and seq < %s order by seq desc limit %s"
        if newest_first
        else "select as_message(m) from messages m where thread = %s and seq > %s order by seq limit %s",
        [thread, after or (2**63 - 1 if newest_first else 0), limit],
    )
    return [row["as_message"] for row in rows]


async def transcript_page(request: Request, thread: int, paging: Paging, order: str) -> dict[str, Any]:
    db, internals = backend_of(request).db, identity_of(request).sees_internals
    messages = await read_transcript(db, thread, paging.limit + 1, paging.after(Seq), newest_first=order == "desc")
    page = paging.page(messages, lambda message: message["seq"])
    return page | {"items": [visible_message(message, internals) for message in page["items"]]}


@router.get("/threads")
async def list_threads(request: Request, user: User, backend: TheBackend, paging: Paging) -> Page[Thread]:
    """The user's threads, the most recently active first."""
    before = paging.after(tuple[datetime, Seq]) or ("infinity", 0)
    rows = await backend.db.rows(
        _THREADS + "where user_id = %s and (updated_at, id) < (%s, %s) order by updated_at desc, id desc limit %s",
        [user, *before, paging.limit + 1],
    )
    page = paging.page(rows, lambda row: (row["updated_at"], row["id"]))
    return Page(items=[_as_thread(request, row) for row in page["items"]], next=page["next"])


@router.get(
    "/threads/{thread_id:path}/messages", response_model=Page[TranscriptMessage], response_model_exclude_unset=True
)
async def get_transcript(
    request: Request,
    thread_id: ThreadId,
    user: User,
    backend: TheBackend,
    paging: Paging,
    order: Annotated[Literal["asc", "desc"], Query(description="`desc` starts with the newest.")] = "asc",
) -> dict[str, Any]:
    """The transcript, oldest first, with tool calls and their results."""
    return await transcript_page(request, await find_thread(backend, user, thread_id), paging, order)


# After the longer paths, since an id may hold a slash.
@router.get("/threads/{thread_id:path}")
async def get_thread(request: Request, thread_id: ThreadId, user: User, backend: TheBackend) -> Thread:
    return await describe_thread(request, await find_thread(backend, user, thread_id))


@router.delete("/threads/{thread_id:path}", status_code=204)
async def delete_thread(thread_id: ThreadId, user: User, backend: TheBackend) -> None:
    """Delete the thread, and with it whatever was remembered from it alone."""
    thread = await find_thread(backend, user, thread_id)
    async with deleting_threads(backend.runner, user, thread), backend.db.transaction() as tx:
        await tx.execute("select from users where id = %s for no key update", [user])
        await tx.execute("delete from threads where id = %s", [thread])
