"""Starting, resuming, stopping and following runs."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import Header, Query, Request, Response
from pydantic import AfterValidator, BaseModel, Field

from ...infra.errors import Refusal
from ...infra.messages import MemoryMode
from ...memory.archive import Zone
from ...runtime import approvals, turns
from ...runtime.admission import RunRequest
from ...runtime.position import Position
from .common import (
    Body,
    TheBackend,
    ThreadId,
    User,
    api_router,
    backend_of,
    find_thread,
    identity_of,
    takes_tickets,
    user_of,
)
from .streaming import RUN_RESPONSES, answer_with_run, frames, sse, visible, while_token_lasts
from .threads import Thread, describe_thread

router = api_router("Chat")


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


Text = Annotated[str, AfterValidator(_not_blank)]
IdempotencyKey = Annotated[str | None, Header(max_length=200, description="A repeat joins the first run.")]
OnDisconnect = Literal["continue", "cancel"]


class NewMessage(Body):
    message: Text
    timezone: Zone | None = None
    memory: MemoryMode = "on"
    on_disconnect: OnDisconnect = "continue"
    on_busy: Literal["reject", "interrupt"] = "reject"


class EditedAction(Body):
    name: str
    args: dict[str, Any]


class Decision(Body):
    type: Literal["approve", "edit", "reject"]
    edited_action: EditedAction | None = Field(default=None, description="With `edit`.")
    message: str | None = Field(default=None, max_length=2000, description="With `reject`: why, for the model.")
    scope: Literal["once", "thread", "always"] | None = Field(default=None, description="With `approve`.")


class Decisions(Body):
    decisions: list[Decision] = Field(description="One for each action, in order.")

    def as_json(self) -> list[dict[str, Any]]:
        if any(decision.edited_action and decision.type == "approve" for decision in self.decisions):
            raise Refusal(422, "invalid_request", "A decision with `edited_action` must have the type `edit`.")
        return [
            {key: value for key, value in each.model_dump().items() if value is not None} for each in self.decisions
        ]


class Resume(Decisions):
    interrupt_id: str = Field(max_length=200)
    on_disconnect: OnDisconnect = "continue"


class Ticket(BaseModel):
    ticket: str
    expires_at: datetime


def ask_of(request: Request, thread_id: str, idempotency_key: str | None = None, body: Any = None) -> RunRequest:
    identity, settings = identity_of(request), backend_of(request).settings
    per_minute = settings.service_runs_per_minute if identity.trusted else settings.runs_per_minute
    return RunRequest(user_of(request), thread_id, identity.claims, per_minute, idempotency_key or None, body)


def check_length(request: Request, text: str) -> None:
    if len(text) > (limit := backend_of(request).settings.max_message_chars):
        raise Refusal(413, "message_too_long", f"A message may have {limit:,} characters at most.")


@router.post("/threads/{thread_id:path}/messages", responses=RUN_RESPONSES)
async def send_message(
    request: Request, thread_id: ThreadId, body: NewMessage, idempotency_key: IdempotencyKey = None
) -> Response:
    """Send a message and stream the run that answers it. The first message creates the thread."""
    ask = ask_of(request, thread_id, idempotency_key, [body.message, body.memory])
    check_length(request, body.message)
    if thread_id.endswith(("/messages", "/events")):
        raise Refusal(422, "invalid_request", "A thread's id cannot end in /messages or /events, which are routes.")
    started = await turns.send_message(
        backend_of(request).runner,
        ask,
        body.message,
        timezone=body.timezone,
        memory=body.memory,
        interrupt_if_busy=body.on_busy == "interrupt",
    )
    return await answer_with_run(request, started, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post("/threads/{thread_id:path}/resume", responses=RUN_RESPONSES)
async def resume(
    request: Request, thread_id: ThreadId, body: Resume, idempotency_key: IdempotencyKey = None
) -> Response:
    """Decide the pending approval and stream the rest of the turn."""
    decisions = body.as_json()
    ask = ask_of(request, thread_id, idempotency_key, [body.interrupt_id, decisions])
    started = await approvals.resume(backend_of(request).runner, ask, body.interrupt_id, decisions)
    return await answer_with_run(request, started, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post("/threads/{thread_id:path}/cancel")
async def cancel(request: Request, thread_id: ThreadId, user: User, backend: TheBackend) -> Thread:
    """Stop the run, on whichever node it is, or close the approval that waits for the user."""
    thread = await find_thread(backend, user, thread_id)
    await turns.cancel(backend.runner, thread)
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
    backend: TheBackend,
    follow: Annotated[bool, Query(description="Stay open for later runs and operators' messages.")] = False,
    ticket: Annotated[str | None, Query(description="In place of a token, for a browser's EventSource.")] = None,
    after: Annotated[str | None, Query(description="Last-Event-ID, for a new EventSource.")] = None,
    last_event_id: Annotated[str | None, Header()] = None,
) -> Response:
    """The events after `Last-Event-ID` or, without it, the latest run from its start."""
    thread = await find_thread(backend, user, thread_id)
    position = Position.parse(given) if (given := last_event_id or after) else None
    if position and position.ended and not follow:
        return Response(status_code=204)
    run = await backend.db.value(
        """select coalesce((select id from runs where thread = %(thread)s and id = %(run)s),
                           (select id from runs where thread = %(thread)s order by seq desc limit 1))""",
        {"thread": thread, "run": position and position.run},
    )
    if position is None or position.run != run:
        position = Position(run) if run else None
    if follow:
        batches = while_token_lasts(request, backend.reader.thread_events(thread, position))
        return sse(request, frames(visible(request, batches)), endless=True)
    if position is None:
        return Response(status_code=204)
    return sse(request, frames(visible(request, backend.reader.run_events(thread, position))))


@router.post("/threads/{thread_id:path}/ticket")
async def ticket(request: Request, thread_id: ThreadId, user: User, backend: TheBackend) -> Ticket:
    """A short-lived ticket for this thread's `events`, since EventSource cannot send a token."""
    await find_thread(backend, user, thread_id)
    text, expires_at = backend.authority.ticket(identity_of(request), thread_id)
    return Ticket(ticket=text, expires_at=datetime.fromtimestamp(expires_at, UTC))
