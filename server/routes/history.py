"""The staff's history: everyone's conversations, and a customer's memory and actions."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Depends, Path, Query, Response
from pydantic import AfterValidator, BaseModel, Field

from ...infra.errors import Refusal
from ...infra.messages import ToolStatus
from ...runtime.history.listing import Filters, Status
from ...runtime.history.search import Match
from ..identity import MAX_ID_LENGTH
from ..visibility import visible_message
from .addresses import CustomersThread
from .common import Operator, Page, Paging, TheBackend, api_router
from .memories import Fact
from .threads import Search, Seq, Snippet, TranscriptMessage

router = api_router("History")


async def _staff(operator: Operator, backend: TheBackend) -> str:
    if not backend.settings.staff_history:
        raise Refusal("staff_history_off", "Staff may not browse conversations here. Set SCRUBJAY_STAFF_HISTORY=true.")
    return operator


def _zoned(at: datetime) -> datetime:
    if not 1 < at.year < 9999:
        raise ValueError("is not a time at which a conversation can have begun")
    return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)


Staff = Annotated[str, Depends(_staff)]
UserId = Annotated[str, Path(min_length=1, max_length=MAX_ID_LENGTH)]
Name = Annotated[str | None, Query(max_length=MAX_ID_LENGTH)]
Time = Annotated[datetime, AfterValidator(_zoned)]


class Conversation(BaseModel):
    user_id: str
    thread_id: str
    title: str = Field(description="The start of the first message that staff may read. Empty until it is indexed.")
    agent: str
    status: Literal["idle", "running", "waiting", "human"]
    resolved: bool = Field(description="No person was asked for, and no operator's approval.")
    handed_off: bool
    missed: bool = Field(description="At some time the user waited for staff in vain.")
    unanswered: bool = Field(description="It has a question that found no document.")
    inbound: bool = Field(description="The user has written here, so it is not just imported or a notification.")
    imported: bool = Field(description="All of it came from an import.")
    ratings: list[Literal["up", "down"]] = Field(description="Which ratings its replies have.")
    began_at: datetime
    updated_at: datetime


class ListedConversation(Conversation):
    snippet: Snippet | None = Field(default=None, description="What a search matched, unless that was the user's id.")


class ConversationDetails(Conversation):
    partial: bool = Field(description="Something in it is private or forgotten, and is not shown.")
    inbox_item: str | None = Field(description="The item under which it is open or missed in the inbox.")


class Conversations(Page[ListedConversation]):
    pending: bool = Field(description="Some conversations are not indexed yet, as after an upgrade. Ask again later.")
    meaning_unavailable: bool = Field(description="Chroma or the embedder is down, so only words were searched.")


class Action(BaseModel):
    id: int = Field(description="Its id in the audit trail.")
    thread_id: str
    message_id: str
    tool: str
    args: dict[str, Any] | None = Field(description="As the model proposed them.")
    decision: Literal["approve", "edit", "reject", "allow", "deny"]
    decided_by: str
    decided_at: datetime
    status: ToolStatus | None
    result: str | None


async def _filters(
    user_id: Name = None,
    agent: Name = None,
    status: Status | None = None,
    rating: Literal["up", "down"] | None = None,
    since: Annotated[Time | None, Query(description="It began at this time or later. UTC unless it says.")] = None,
    until: Annotated[Time | None, Query(description="It began before this time.")] = None,
    unanswered: bool | None = None,
    inbound: bool | None = None,
    imported: bool | None = None,
) -> Filters:
    return Filters(user_id or None, agent or None, status, rating, since, until, unanswered, inbound, imported)


@router.get("/conversations", response_model=Conversations)
async def list_conversations(
    operator: Staff,
    backend: TheBackend,
    paging: Paging,
    filters: Annotated[Filters, Depends(_filters)],
    q: Search = "",
    match: Annotated[Match, Query(description="How `q` is searched for.")] = "both",
) -> dict[str, Any]:
    """Everyone's conversations, the most recently active first. Those that `q` matches only by meaning come last."""
    after = paging.after(tuple[datetime, Seq] | Seq)
    found = await backend.history.conversations(operator, q.strip(), match, filters, paging.limit, after)
    notes = {"pending": found.pending, "meaning_unavailable": found.meaning_unavailable}
    return paging.page(found.rows, lambda row: row["position"]) | notes


@router.get(
    "/users/{user_id:path}/threads/{thread_id:path}/messages",
    response_model=Page[TranscriptMessage],
    response_model_exclude_unset=True,
)
async def get_customers_transcript(
    operator: Staff,
    address: CustomersThread,
    backend: TheBackend,
    paging: Paging,
    order: Literal["asc", "desc"] = "asc",
) -> dict[str, Any]:
    """A customer's transcript, without private turns, what was forgotten, and secrets."""
    messages, length = await backend.history.transcript(
        operator, *address, paging.limit, paging.after(Seq), newest_first=order == "desc"
    )
    page = replace(paging, limit=length).page(messages, lambda message: message["seq"])
    rated = ({field: each[field] for field in ("rating", "comment") if field in each} for each in page["items"])
    return page | {
        "items": [visible_message(each, True) | more for each, more in zip(page["items"], rated, strict=True)]
    }


@router.get(
    "/users/{user_id:path}/threads/{thread_id:path}/dialogue",
    response_class=Response,
    responses={200: {"content": {"application/yaml": {}}}},
)
async def save_as_dialogue(operator: Staff, address: CustomersThread, backend: TheBackend) -> Response:
    """The same transcript as a file for `scrubjay eval`."""
    name, text = await backend.history.dialogue(operator, *address)
    headers = {"Content-Disposition": f'attachment; filename="{name}.yaml"', "X-Content-Type-Options": "nosniff"}
    return Response(text, media_type="application/yaml; charset=utf-8", headers=headers)


# After the longer paths, since an id may hold a slash.
@router.get("/users/{user_id:path}/threads/{thread_id:path}", response_model=ConversationDetails)
async def get_conversation(operator: Staff, address: CustomersThread, backend: TheBackend) -> Any:
    return await backend.history.conversation(operator, *address)


@router.get("/users/{user_id:path}/memories", response_model=Page[Fact])
async def list_customers_memories(
    operator: Staff,
    user_id: UserId,
    backend: TheBackend,
    paging: Paging,
    status: Literal["current", "ended"] = "current",
) -> dict[str, Any]:
    """A customer's facts that hold now, or those that have ended, newest first."""
    after = paging.after(tuple[datetime, UUID])
    facts = await backend.history.facts(operator, user_id, paging.limit + 1, after, ended=status == "ended")
    return paging.page(facts, lambda fact: (fact["valid_from"], fact["version_id"]))


@router.get("/users/{user_id:path}/actions", response_model=Page[Action])
async def list_customers_actions(operator: Staff, user_id: UserId, backend: TheBackend, paging: Paging) -> Any:
    """What the agent did for a customer, or was refused, in the turns that staff may read. The newest come first."""
    rows = await backend.history.actions(operator, user_id, paging.limit + 1, paging.after(Seq))
    return paging.page(rows, lambda row: row["id"])
