"""What the inbox's routes take and give."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints

from ...runtime.inbox import Status
from .chat import Decision, Decisions, Text
from .common import Body
from .threads import TranscriptMessage

NoteText = Annotated[str, StringConstraints(strip_whitespace=True, max_length=10_000)]
Outcome = Literal["approved", "rejected", "handed_back", "answered", "dismissed", "withdrawn", "asked_again", "expired"]


class LastMessage(BaseModel):
    id: str
    author: Literal["user", "agent", "operator"]
    text: str = Field(description="Its first 200 characters.")
    at: datetime


class DecidedAction(BaseModel):
    name: str
    args: dict[str, Any] = Field(description="Those that it ran with, or else those that the agent proposed.")
    decision: Literal["approve", "edit", "reject"]
    message: str | None = Field(description="The reason that was given for the user.")
    status: Literal["queued", "running", "ok", "error", "rejected", "unknown"]
    result: str | None


class ItemOutline(BaseModel):
    id: str
    kind: Literal["approval", "handoff"]
    status: Status
    user_id: str
    title: str


class InboxItem(ItemOutline):
    thread_id: str
    agent: str
    reason: str | None = Field(description="Why the conversation was handed over.")
    action_requests: list[dict[str, Any]] | None = Field(description="What an approval asks about.")
    review_configs: list[dict[str, Any]] | None
    last_message: LastMessage | None = Field(description="Null from an hour after it closed.")
    unread: bool = Field(description="It has news for the caller, and no colleague has claimed it.")
    own: bool = Field(description="It is the caller's own conversation, which a colleague must handle.")
    partial: bool = Field(description="Private or forgotten parts of its conversation are not shown.")
    takes_replies: bool
    note_count: int
    claimed_by: str | None
    claimed_name: str | None
    outcome: Outcome | None = Field(description="How a closed item ended.")
    closed_by: str | None = Field(description="The operator who decided or closed it.")
    closed_name: str | None
    actions: list[DecidedAction] = Field(description="Each decision, and what came of it.")
    created_at: datetime
    updated_at: datetime = Field(description="When the thread last changed.")
    expires_at: datetime
    first_reply_at: datetime | None = Field(description="An operator's first reply or decision.")
    closed_at: datetime | None = Field(description="When it stopped being open, also by being missed.")
    missed_at: datetime | None
    resolved_at: datetime | None = Field(description="When it stopped being missed.")


class Note(BaseModel):
    id: int
    item_id: str
    operator: str
    name: str | None
    text: str
    at: datetime


class InboxDetails(InboxItem):
    messages: list[TranscriptMessage] = Field(description="The latest messages, oldest first; `/messages` has all.")
    notes: list[Note] = Field(description="Staff's notes on this item and on the conversation's others.")
    steps: list[dict[str, Any]] = Field(description="The agent's tool calls in those messages, with their results.")
    plan: list[dict[str, Any]]
    memories: list[dict[str, Any]] = Field(description="What the agent had recalled.")
    suggested_reply: str | None
    review: str | None = Field(description="Why the reviewer or a hook held the reply.")
    current_item: str | None = Field(description="Another handoff of this conversation that is open or missed.")
    handoff_timeout: float = Field(description="The seconds for which any action keeps a handoff with its operator.")


class InboxSummary(BaseModel):
    open: int
    missed: int
    unread: int
    latest_unread: list[ItemOutline] = Field(description="The 20 newest.")


class Takeover(Body):
    user_id: str
    thread_id: str


class Reply(Body):
    message: Text | None = Field(default=None, description="Leave it out to send the suggested reply.")
    remember: bool | None = Field(default=None, description="Keep it as a fact. By default, only an answer is.")


class NewNote(Body):
    text: Annotated[NoteText, StringConstraints(min_length=1)]


class StaffDecision(Decision):
    note: NoteText | None = Field(default=None, exclude=True, description="For staff only. No model reads it.")


class StaffDecisions(Decisions):
    decisions: list[StaffDecision] = Field(  # pyright: ignore[reportIncompatibleVariableOverride]
        description="One for each action, in order."
    )
    note: NoteText | None = Field(default=None, description="For staff only, on all the decisions together.")

    @property
    def notes(self) -> list[str]:
        return [each.note for each in (*self.decisions, self) if each.note]
