"""Starting, resuming, stopping and following runs."""

import json
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from fastapi import Header, Query, Request, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from ...infra.errors import Refusal
from ...infra.messages import MemoryMode
from ...memory.archive import Zone
from ...runtime.admission import RunRequest, Started
from ...runtime.approvals import Value
from ...runtime.conversations import NewMessage
from ...runtime.position import Position
from ..bodies import check_numbers
from ..charging import charge_for_message
from .addresses import require_usable
from .common import (
    Body,
    Page,
    TheConversations,
    ThreadId,
    User,
    api_router,
    authority_of,
    backend_of,
    counted_as_a_run,
    identity_of,
    lasts_a_run,
    takes_tickets,
    user_of,
)
from .files import attachments_of
from .streaming import RUN_RESPONSES, answer_with_run, frames, sse, visible, while_token_lasts
from .threads import Thread, describe_thread

MAX_CONTEXT_CHARS = 16_000

router = api_router("Chat")


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


Text = Annotated[str, AfterValidator(_not_blank)]
IdempotencyKey = Annotated[str | None, Header(max_length=200, description="A repeat joins the first run.")]
OnDisconnect = Literal["continue", "cancel"]


class RunOptions(Body):
    on_disconnect: OnDisconnect = "continue"
    on_busy: Literal["reject", "interrupt"] = "reject"


class MessageBody(RunOptions):
    model_config = ConfigDict(title="NewMessage")

    attachments: list[Annotated[str, Field(max_length=200)]] | None = Field(
        default=None, description="Ids from `POST /v1/files`. By default, an edit keeps those of the old message."
    )
    replaces: str | None = Field(default=None, max_length=200, description="The id of an earlier message to edit.")
    message: str = Field(description="It may be empty if there are attachments.")
    timezone: Zone | None = None
    memory: MemoryMode | None = Field(
        default=None, description="By default on, or as for the message that it replaces."
    )
    agent: str | None = Field(default=None, max_length=200, description="The agent of a new thread.")
    context: dict[str, Any] | None = Field(default=None, description="Data for this turn, such as the open page.")

    @field_validator("message")
    @classmethod
    def _says_something(cls, text: str, info: ValidationInfo) -> str:
        given = info.data.get("attachments")
        return text if given or (given is None and info.data.get("replaces")) else _not_blank(text)


class AgentInfo(BaseModel):
    name: str
    description: str


class EditedAction(Body):
    name: str
    args: dict[str, Any]


class Decision(Body):
    type: Literal["approve", "edit", "reject"]
    edited_action: EditedAction | None = Field(default=None, description="With `edit`.")
    message: str | None = Field(default=None, max_length=2000, description="With `reject`: why, for the user.")
    scope: Literal["once", "thread", "always"] | None = Field(default=None, description="With `approve`.")


class Decisions(Body):
    decisions: list[Decision] = Field(description="One for each action, in order.")

    def as_json(self) -> list[dict[str, Any]]:
        if any(decision.edited_action and decision.type == "approve" for decision in self.decisions):
            raise Refusal("invalid_request", "A decision with `edited_action` must have the type `edit`.")
        return [
            {key: value for key, value in each.model_dump().items() if value is not None} for each in self.decisions
        ]


class Resume(Decisions):
    interrupt_id: str = Field(max_length=200)
    decisions: list[Decision] = Field(default=[], description="One for each action, in order.")
    value: Any = Field(default=None, description="In place of decisions: what your own node's `interrupt()` returns.")
    on_disconnect: OnDisconnect = "continue"

    @model_validator(mode="after")
    def _has_one_answer(self) -> Self:
        if len({"decisions", "value"} & self.model_fields_set) != 1:
            raise ValueError("give either `decisions` or `value`")
        return self


class Withdrawal(Body):
    interrupt_id: str = Field(max_length=200, description="Of one of the thread's `parked`, or of its `handoff`.")


class Ticket(BaseModel):
    ticket: str
    expires_at: datetime


def run_request(
    request: Request, thread_id: str = "", key: str | None = None, body: Any = None, agent: str | None = None
) -> RunRequest:
    identity, backend = identity_of(request), backend_of(request)
    per_minute = backend.settings.service_runs_per_minute if identity.trusted else backend.settings.runs_per_minute
    return backend.conversations.request(
        user_of(request),
        thread_id,
        identity.claims,
        per_minute=per_minute,
        idempotency_key=key or None,
        body=body,
        agent=agent,
    )


def check_length(request: Request, text: str) -> None:
    settings = backend_of(request).settings
    limit = settings.visitor_message_chars if identity_of(request).visitor else settings.max_message_chars
    if len(text) > limit:
        raise Refusal("message_too_long", f"A message may have {limit:,} characters at most.")
    charge_for_message(text)


async def charge_for_retry(request: Request, started: Started) -> None:
    """The request is short, but its run works through the whole message again."""
    last = "select content from transcript where thread = %s and role = 'user' order by seq desc limit 1"
    charge_for_message(await backend_of(request).db.value(last, [started.thread]) or "")


def check_context(context: dict[str, Any] | None) -> None:
    if context and len(json.dumps(check_numbers(context), ensure_ascii=False)) > MAX_CONTEXT_CHARS:
        raise Refusal("context_too_long", f"A `context` may have {MAX_CONTEXT_CHARS:,} characters of JSON at most.")


@router.get("/agents", response_model=Page[AgentInfo])
async def list_agents(request: Request, conversations: TheConversations) -> Any:
    """The agents that the caller may use. For an operator, all."""
    identity = identity_of(request)
    allowed = conversations.request("", "", identity.claims).agents
    agents = [agent for name, agent in conversations.agents.by_name.items() if allowed[name] or identity.operator]
    return {
        "items": [{"name": agent.name, "description": agent.settings.description} for agent in agents],
        "next": None,
    }


@router.post("/threads/{thread_id:path}/messages", responses=RUN_RESPONSES)
@counted_as_a_run
async def send_message(
    request: Request, thread_id: ThreadId, body: MessageBody, idempotency_key: IdempotencyKey = None
) -> Response:
    """Send a message, or edit an earlier one, and stream the run that answers it. The first creates the thread."""
    extras = [each for each in (body.agent, body.context, body.replaces, body.attachments) if each]
    asked = run_request(request, thread_id, idempotency_key, [body.message, body.memory or "on", *extras], body.agent)
    check_length(request, body.message)
    check_context(body.context)
    require_usable(thread_id)
    attachments = None if body.attachments is None else await attachments_of(request, body.attachments)
    new = NewMessage(body.message, body.timezone, body.memory, body.context, body.replaces, attachments)
    started = await backend_of(request).conversations.send(asked, new, interrupt_if_busy=body.on_busy == "interrupt")
    return await answer_with_run(request, started, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post("/threads/{thread_id:path}/retry", responses=RUN_RESPONSES)
@lasts_a_run
async def retry(
    request: Request, thread_id: ThreadId, body: RunOptions | None = None, idempotency_key: IdempotencyKey = None
) -> Response:
    """Answer the last message again, after a failure or for another reply. A write that ran does not run again."""
    body, asked = body or RunOptions(), run_request(request, thread_id, idempotency_key, "retry")
    started = await backend_of(request).conversations.retry(asked, interrupt_if_busy=body.on_busy == "interrupt")
    await charge_for_retry(request, started)
    return await answer_with_run(request, started, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post("/threads/{thread_id:path}/resume", responses=RUN_RESPONSES)
@lasts_a_run
async def resume(
    request: Request, thread_id: ThreadId, body: Resume, idempotency_key: IdempotencyKey = None
) -> Response:
    """Decide the pending approval and stream the rest of the turn."""
    answer = Value(body.value) if "value" in body.model_fields_set else body.as_json()
    given = vars(answer) if isinstance(answer, Value) else answer
    asked = run_request(request, thread_id, idempotency_key, [body.interrupt_id, given])
    started = await backend_of(request).conversations.resume(asked, body.interrupt_id, answer)
    return await answer_with_run(request, started, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post("/threads/{thread_id:path}/cancel")
@lasts_a_run
async def cancel(request: Request, thread_id: ThreadId, user: User, conversations: TheConversations) -> Thread:
    """Stop the run, on whichever node it is, or close the approval that waits for the user."""
    thread = await conversations.threads.find(user, thread_id)
    await conversations.cancel(thread)
    return await describe_thread(request, thread)


@router.post("/threads/{thread_id:path}/withdraw")
async def withdraw(request: Request, thread_id: ThreadId, body: Withdrawal, conversations: TheConversations) -> Thread:
    """Take back a request that waits for staff, or leave a handoff."""
    thread = await conversations.withdraw(run_request(request, thread_id), body.interrupt_id)
    return await describe_thread(request, thread)


@router.get(
    "/threads/{thread_id:path}/events",
    response_class=Response,
    responses={
        200: {"content": {"text/event-stream": {}}},
        204: {"description": "The run's last event has been sent."},
    },
)
@takes_tickets
async def events(
    request: Request,
    thread_id: ThreadId,
    user: User,
    conversations: TheConversations,
    follow: Annotated[bool, Query(description="Stay open for later runs and operators' messages.")] = False,
    ticket: Annotated[str | None, Query(description="In place of a token, for a browser's EventSource.")] = None,
    after: Annotated[str | None, Query(description="Last-Event-ID, for a new EventSource.")] = None,
    last_event_id: Annotated[str | None, Header()] = None,
) -> Response:
    """The events after `Last-Event-ID` or, without it, the latest run from its start."""
    thread = await conversations.threads.find(user, thread_id)
    position = Position.parse(given) if (given := last_event_id or after) else None
    if position and position.ended and not follow:
        return Response(status_code=204)
    run = await conversations.threads.run_or_latest(thread, position and position.run)
    if position is None or position.run != run:
        position = Position(run) if run else None
    if follow:
        batches = while_token_lasts(request, conversations.reader.thread_events(thread, position))
        return sse(request, frames(visible(request, batches)), endless=True)
    if position is None:
        return Response(status_code=204)
    return sse(request, frames(visible(request, conversations.reader.run_events(thread, position))))


@router.post("/threads/{thread_id:path}/ticket")
async def ticket(request: Request, thread_id: ThreadId, user: User, conversations: TheConversations) -> Ticket:
    """A short-lived ticket for this thread's `events`, since EventSource cannot send a token."""
    await conversations.threads.find(user, thread_id)
    text, expires_at = authority_of(request).ticket(identity_of(request), thread_id)
    return Ticket(ticket=text, expires_at=datetime.fromtimestamp(expires_at, UTC))
