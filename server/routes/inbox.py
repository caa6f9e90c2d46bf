"""The operators' inbox: approvals and conversations that wait for a person, were missed, or are closed."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from datetime import datetime
from itertools import count
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request, Response
from psycopg.rows import DictRow

from ...infra.errors import Refusal
from ...infra.messages import Message
from ...infra.postgres import Queries
from ...infra.settings.inbox import LONGEST_NAME
from ...runtime.inbox import Inbox, Staff, Status
from ...runtime.inbox.changes import Changes, follow
from ...runtime.inbox.replies import suggested_reply
from ...runtime.marks import with_marks
from ..visibility import visible_message
from .chat import IdempotencyKey, check_length
from .common import Operator, Page, Paging, TheBackend, TheConversations, api_router, identity_of
from .inbox_shapes import InboxDetails, InboxItem, InboxSummary, NewNote, Note, Reply, StaffDecisions, Takeover
from .streaming import frame, sse
from .threads import Seq, TranscriptMessage

router = api_router("Inbox")

_HISTORY_SHOWN = 100


async def _staff(request: Request, operator: Operator, backend: TheBackend) -> Staff:
    identity = identity_of(request)
    name = identity.claims.get("name")
    name = " ".join(name.split())[:LONGEST_NAME] if isinstance(name, str) else None
    return Staff(operator, name or None, None if backend.settings.operators_handle_own else identity.user)


async def _inbox(conversations: TheConversations) -> Inbox:
    return conversations.inbox


TheStaff = Annotated[Staff, Depends(_staff)]
TheInbox = Annotated[Inbox, Depends(_inbox)]


@router.get("/inbox", response_model=Page[InboxItem])
async def list_inbox(staff: TheStaff, inbox: TheInbox, paging: Paging, status: Status = "open") -> Any:
    """Open and missed items come with the oldest first, and closed ones with the latest first."""
    if status == "closed":
        rows = await inbox.items.closed(staff, paging.after(tuple[datetime, Seq]), paging.limit + 1)
        return paging.page(rows, lambda row: (row["ended_at"], row["seq"]))
    rows = await inbox.items.waiting(staff, status, paging.after(Seq) or 0, paging.limit + 1)
    return paging.page(rows, lambda row: row["seq"])


@router.post("/inbox", response_model=InboxItem, status_code=201)
async def take_conversation(body: Takeover, staff: TheStaff, inbox: TheInbox, conversations: TheConversations) -> Any:
    """Take a conversation from the agent. A live run is stopped."""
    if not conversations.agents.settings.handoff:
        raise Refusal("handoff_off", "Handoff is off on this server. Set SCRUBJAY_HANDOFF=true.")
    thread = await conversations.threads.find(body.user_id, body.thread_id)
    return await inbox.items.one(staff, await inbox.take(thread, staff))


@router.get("/inbox/summary", response_model=InboxSummary)
async def inbox_summary(staff: TheStaff, inbox: TheInbox) -> Any:
    """How many items are open, missed, and unread by the caller."""
    return await inbox.items.summary(staff)


@router.get("/inbox/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}})
async def inbox_events(request: Request, staff: TheStaff, backend: TheBackend) -> Response:
    """An `item` event for each open item, then `ready`, and from then on what changes.

    `item` has an open item, and `closed` the id of one that is open no longer. `changed` has a missed or closed item,
    and `deleted` the id of one that is gone.
    """
    identity = identity_of(request)

    async def frames() -> AsyncGenerator[bytes]:
        still_open: dict[str, DictRow] = {}
        greeting, numbers = [{"event": "ready"}], count(1)
        async with aclosing(follow(backend.runner, staff)) as batches:
            async for changes in batches:
                if identity.expired:
                    return
                events, greeting = [*_events(changes, still_open), *greeting], []
                if events:
                    yield b"".join(frame(str(next(numbers)), event) for event in events)

    return sse(request, frames(), endless=True)


def _events(changes: Changes, still_open: dict[str, DictRow]) -> Iterator[dict[str, Any]]:
    """Also brings `still_open`, the open items as the reader knows them, up to date."""
    for row in changes.items:
        if row["status"] != "open":
            if still_open.pop(row["id"], None):
                yield {"event": "closed", "id": row["id"]}
            yield {"event": "changed", **InboxItem(**row).model_dump()}
        elif still_open.get(row["id"]) != row:
            still_open[row["id"]] = row
            yield {"event": "item", **InboxItem(**row).model_dump()}
    for id in changes.deleted:
        if still_open.pop(id, None):
            yield {"event": "closed", "id": id}
        yield {"event": "deleted", "id": id}


@router.get("/inbox/{item_id}", response_model=InboxDetails, response_model_exclude_unset=True)
async def get_inbox_item(item_id: str, staff: TheStaff, inbox: TheInbox, backend: TheBackend) -> Any:
    """Everything that a person needs to answer."""
    item, more = await inbox.items.one(staff, item_id), await inbox.items.background(item_id)
    messages = (await inbox.items.transcript(item, _HISTORY_SHOWN, newest_first=True))[::-1]
    # What the agent wrote for staff may repeat a private turn, so it is shown only while they need it.
    withheld = item["partial"] and item["status"] == "closed"
    return item | {
        "messages": await _shown(backend.db, item, messages),
        "notes": await inbox.items.notes(item),
        "steps": _steps(messages),
        "plan": more["plan"] if item["status"] != "closed" and not item["partial"] else [],
        "memories": more["memories"],
        "suggested_reply": None if item["archived"] or withheld else suggested_reply(more["details"]),
        "review": None if withheld else more["details"].get("note"),
        "current_item": more["current_item"],
        "handoff_timeout": backend.settings.handoff_timeout,
    }


async def _shown(db: Queries, item: DictRow, messages: list[Message]) -> list[dict[str, Any]]:
    return await with_marks(db, item["thread"], [visible_message(message, True) for message in messages])


def _steps(messages: list[Message]) -> list[dict[str, Any]]:
    results = {message.get("call_id"): message for message in messages if message["role"] == "tool"}
    return [
        {"name": call["name"], "args": call["args"], "status": result.get("status"), "result": result.get("content")}
        for message in messages
        for call in message.get("tool_calls", ())
        for result in [results.get(call["id"], {})]
    ]


@router.get("/inbox/{item_id}/messages", response_model=Page[TranscriptMessage], response_model_exclude_unset=True)
async def get_inbox_transcript(
    item_id: str,
    staff: TheStaff,
    inbox: TheInbox,
    backend: TheBackend,
    paging: Paging,
    order: Literal["asc", "desc"] = "asc",
) -> Any:
    """The transcript of the item's thread, up to an hour after the item was closed."""
    item = await inbox.items.one(staff, item_id)
    messages = await inbox.items.transcript(item, paging.limit + 1, paging.after(Seq), newest_first=order == "desc")
    page = paging.page(messages, lambda message: message["seq"])
    return page | {"items": await _shown(backend.db, item, page["items"])}


@router.post("/inbox/{item_id}/read", response_model=InboxItem)
async def mark_item_read(item_id: str, staff: TheStaff, inbox: TheInbox) -> Any:
    """It stays read for the caller until the user writes, a colleague adds a note, or it is missed."""
    await inbox.mark_read(item_id, staff)
    return await inbox.items.one(staff, item_id)


@router.post("/inbox/{item_id}/claim", response_model=InboxItem)
async def claim_item(
    item_id: str,
    staff: TheStaff,
    inbox: TheInbox,
    force: Annotated[bool, Query(description="Take it from the operator who has it.")] = False,
) -> Any:
    """Keep other operators off this item. Claim it again while you type, so that a handoff does not run out."""
    await inbox.claim(item_id, staff, force=force)
    return await inbox.items.one(staff, item_id)


@router.post("/inbox/{item_id}/decide", response_model=InboxItem)
async def decide_item(item_id: str, body: StaffDecisions, staff: TheStaff, inbox: TheInbox) -> Any:
    """Decide an approval. The run goes on in the user's thread."""
    await inbox.decide(item_id, staff, body.as_json(), body.notes)
    return await inbox.items.one(staff, item_id)


@router.post("/inbox/{item_id}/reply", response_model=InboxItem)
async def reply_to_item(
    request: Request,
    item_id: str,
    body: Reply,
    staff: TheStaff,
    inbox: TheInbox,
    idempotency_key: IdempotencyKey = None,
) -> Any:
    """Write to the user. A missed item is closed by this, unless the reply only says that an answer will follow."""
    check_length(request, body.message or "")
    await inbox.reply(item_id, staff, body.message, idempotency_key, remember=body.remember)
    return await inbox.items.one(staff, item_id)


@router.post("/inbox/{item_id}/notes", response_model=Note, status_code=201)
async def add_note(
    item_id: str, body: NewNote, staff: TheStaff, inbox: TheInbox, idempotency_key: IdempotencyKey = None
) -> Any:
    """Write for staff only. Neither the user nor a model gets it."""
    return await inbox.add_note(item_id, staff, body.text, idempotency_key or None) | {"item_id": item_id}


@router.get("/inbox/{item_id}/notes", response_model=Page[Note])
async def list_notes(item_id: str, staff: TheStaff, inbox: TheInbox) -> Any:
    """The notes on this item and on the conversation's others, the oldest first."""
    return {"items": await inbox.items.notes(await inbox.items.one(staff, item_id)), "next": None}


@router.post("/inbox/{item_id}/release", response_model=InboxItem)
async def release_item(item_id: str, staff: TheStaff, inbox: TheInbox) -> Any:
    """Hand a conversation back to the agent, close a missed item, or give up the claim on an approval."""
    await inbox.release(item_id, staff)
    return await inbox.items.one(staff, item_id)


@router.post("/inbox/{item_id}/close", response_model=InboxItem)
async def close_item(item_id: str, staff: TheStaff, inbox: TheInbox) -> Any:
    """Close a missed item without a reply, or hand an open conversation back to the agent."""
    await inbox.release(item_id, staff, must_close=True)
    return await inbox.items.one(staff, item_id)
