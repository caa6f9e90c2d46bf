"""What an import accepts: plain conversations, or all that an export adds to them."""

import json
from collections import Counter
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from ..infra.messages import Citation, MemoryMode, ToolCall, ToolStatus
from ..infra.messages import Part as MessagePart
from ..infra.text import storable
from ..infra.validation import FailsFast
from .prompts import Category

MOST_MESSAGES = 200_000
MAX_METADATA_CHARS = 16_000


def _moment(at: datetime) -> datetime:
    if not 1900 <= at.year <= 2999:
        raise ValueError("the year must be between 1900 and 2999")
    return at if at.tzinfo else at.replace(tzinfo=UTC)


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("not a time zone; use a name such as Asia/Shanghai") from None
    return name


Moment = Annotated[datetime, AfterValidator(_moment)]
Zone = Annotated[str, Field(max_length=64), AfterValidator(_zone)]
Name = Annotated[str, Field(min_length=1, max_length=200), BeforeValidator(storable)]
Line = Annotated[str, Field(max_length=4000), BeforeValidator(storable)]
Text = Annotated[str, Field(max_length=1_000_000), BeforeValidator(storable)]
Share = Annotated[float, Field(ge=0, le=1)]


class Part(FailsFast):
    # Other systems number their conversations and messages.
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Marks(Part):
    """Of one row in `memories`."""

    id: UUID


class Masked(Part):
    """What prompts show in place of a message, once something in it has been forgotten."""

    content: Text
    tool_calls: Annotated[list[ToolCall], BeforeValidator(storable)] | None = None


class ImportedFile(Part):
    """An export has `data`, in base64, where a conversation first names the file."""

    id: Name
    name: Name
    media_type: Name = "application/octet-stream"
    data: str | None = None
    # Set once forgetting has reached it: what a model may still read in place of its name and text.
    forgotten: Literal["masked", "hidden"] | None = None
    shown_name: Line | None = None
    text: Text | None = None


class ImportedMessage(Part):
    id: Name
    role: Literal["user", "assistant", "tool", "system"]
    content: Text
    at: Moment
    name: Annotated[str, Field(max_length=200), BeforeValidator(storable)] | None = None
    timezone: Zone | None = None
    memory: MemoryMode | None = None
    client_id: Name | None = None

    turn: Name | None = Field(
        default=None, description="The id of its turn's first message. By default, a user or system message opens one"
    )
    agent: Name | None = Field(default=None, description="That of its turn, if it differs from the conversation's")
    replaced: bool | None = Field(default=None, description="Its turn was edited or retried, so no prompt has it")
    parts: Annotated[list[MessagePart], BeforeValidator(storable)] | None = Field(
        default=None, description="What came with it, such as the request's `context`"
    )
    aside: bool | None = Field(default=None, description="A node of your own graph added it, and it is not remembered")
    carried: bool | None = Field(default=None, description="A write or staff's message, kept from a replaced turn")
    hidden: bool = Field(default=False, description="It is left out of all prompts")
    masked: Masked | None = None
    outdated: bool | None = Field(default=None, description="A fact or a document behind it has changed")
    retired: bool | None = Field(default=None, description="It is a reply that cannot be recalled")
    document_versions: list[int] | None = None
    extraction: Literal["pending", "done", "fiction", "set_aside", "skipped"] = "skipped"
    memories: list[Marks] = Field(default_factory=list)
    recalled: list[UUID] | None = None
    citations: Annotated[list[Citation], BeforeValidator(storable)] | None = None
    stopped: bool | None = None
    refused: bool | None = None
    notice: Line | None = None
    author: Literal["agent", "operator"] | None = None
    tool_calls: Annotated[list[ToolCall], BeforeValidator(storable)] | None = None
    reasoning: Text | None = None
    provider: Annotated[dict[str, Any], BeforeValidator(storable)] | None = None
    call_id: Line | None = None
    status: ToolStatus | None = None
    rating: Literal["up", "down"] | None = None
    comment: Line | None = None
    attachments: list[ImportedFile] | None = Field(default=None, max_length=100)


class Constraint(Part):
    topic: Line
    quote: Line
    firm: bool = True
    message_id: Name


class ThreadSummary(Part):
    constraints: list[Constraint] = Field(default=[])
    facts: list[Line] = Field(default=[])
    open_tasks: list[Line] = Field(default=[])
    gist: Line = ""
    private: bool = False

    @model_validator(mode="after")
    def _fits_a_prompt(self) -> Self:
        if len(self.model_dump_json().encode()) > 40_000:
            raise ValueError("a summary may have 40 kB at most")
        return self


class Episode(Marks):
    kind: Literal["summary"]
    text: Text
    at: Moment
    message_id: Name | None = None
    importance: Share = 0.5
    agent: Name | None = None


class Step(Part):
    step: Line
    status: Literal["pending", "in_progress", "done"]


class Conversation(Part):
    id: Name
    messages: list[ImportedMessage]
    title: Line | None = None

    agent: Name = "default"
    plan: list[Step] = Field(default=[], max_length=100)
    summary: ThreadSummary | None = None
    # Message ids, since positions differ from one database to the next.
    summarized_through: Name | None = None
    summary_read: Name | None = None
    episodes: list[Episode] = Field(default=[])

    @model_validator(mode="after")
    def _ids_differ(self) -> Self:
        _refuse_repeats([message.id for message in self.messages], "two messages have the id")
        return self


class FactSource(Part):
    thread_id: Name | None = None
    message_id: Name | None = None
    quote: Line
    at: Moment


class FactEnding(Part):
    """The message that said so, if the fact did not end on a date."""

    thread_id: Name | None = None
    message_id: Name | None = None
    at: Moment


# The attribute of another product's memory, which the extractor is shown only if the import asks for extraction.
IMPORTED = "imported"


FactStatus = Literal["current", "proposed", "rejected", "superseded", "ended", "corrected", "merged"]


class FactVersion(Part):
    id: UUID
    version_id: UUID
    status: FactStatus
    category: Category
    subject: Line
    attribute: Annotated[str, Field(max_length=100), BeforeValidator(storable)]
    value: Line
    many: bool
    text: Line
    confidence: Share
    importance: Share
    origin: Annotated[str, Field(pattern="^(extracted|stated|assistant|operator:[^\x00]*)$", max_length=300)]
    valid_from: Moment
    valid_to: Moment | None = None
    confirmed_at: Moment
    ends_at: Moment | None = None
    end_is_estimate: bool = False
    ended_by: FactEnding | None = None
    sources: list[FactSource]


class Forgotten(Part):
    id: UUID
    digest: Name | None = None
    at: Moment


class ThreadMetadata(Part):
    """What a LangGraph client keeps on a thread, which may have no message yet."""

    thread_id: Name
    metadata: Annotated[dict[str, Any], BeforeValidator(storable)]
    created_at: Moment
    updated_at: Moment

    @model_validator(mode="after")
    def _fits(self) -> Self:
        # A file's streaming parser gives fractions as decimals.
        if len(json.dumps(self.metadata, ensure_ascii=False, default=float)) > MAX_METADATA_CHARS:
            raise ValueError(f"a thread's metadata may have {MAX_METADATA_CHARS:,} characters of JSON")
        return self


class Archive(Part):
    # Other systems' messages have fields of their own, but a misspelt option must not be dropped in silence.
    model_config = ConfigDict(extra="forbid")

    conversations: list[Conversation] = Field(max_length=MOST_MESSAGES)
    extract: bool = Field(default=False, description="Also queue the extraction of facts, which calls the model")
    timezone: Zone | None = Field(default=None, description="The user's zone, if Scrubjay does not know it yet")

    facts: list[FactVersion] = Field(default=[], max_length=MOST_MESSAGES)
    forgotten: list[Forgotten] = Field(default=[], max_length=MOST_MESSAGES)
    thread_metadata: list[ThreadMetadata] = Field(default=[], max_length=MOST_MESSAGES)
    format: Literal[1] = 1
    user_id: Any = Field(default=None, description="Ignored: everything goes to the caller")
    created_at: Any = Field(default=None, description="Ignored")
    claims: Any = Field(default=None, description="Ignored: claims come only from a token")
    records: Any = Field(default=None, description="Ignored: an import grants no approval and rewrites no audit trail")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if sum(len(conversation.messages) for conversation in self.conversations) > MOST_MESSAGES:
            raise ValueError(f"one import takes {MOST_MESSAGES:,} messages at most; send the conversations in parts")
        _refuse_repeats([fact.version_id for fact in self.facts], "two facts have the version_id")
        _refuse_repeats([fact.id for fact in self.facts if fact.status == "current"], "two current facts have the id")
        return self


def _refuse_repeats(ids: list[Any], fault: str) -> None:
    for id, count in Counter(ids).most_common(1):
        if count > 1:
            raise ValueError(f"{fault} '{id}'")
