"""AG-UI 1.0. An approval is an interrupt, and `resume` decides it."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, StrictBool, ValidationError
from pydantic.alias_generators import to_camel

from ...infra.errors import Refusal
from ...infra.giving_way import aside_if_many
from ...infra.messages import Message
from ...infra.validation import FailsFast
from ...nodes.events import text_events
from ...runtime.admission import Started
from ...runtime.approvals import not_pending
from ...runtime.client_history import Said
from ...runtime.position import Batch
from ..identity import MAX_ID_LENGTH
from ..protocols.agui_events import Json, Translation, as_agui_messages
from ..protocols.client_files import as_agui_parts
from ..protocols.client_messages import ClientMessage, Part, ZoneHeader, history_of
from ..protocols.openai_format import data_frame
from .chat import check_context, check_length, run_request
from .common import api_router, backend_of, counted_as_a_run, identity_of, takes_uploads, user_of
from .streaming import Following, sse

router = api_router("AG-UI")

_SNAPSHOT_MESSAGES = 1000


class _Camel(FailsFast):
    model_config = ConfigDict(alias_generator=to_camel)


class AguiCall(BaseModel):
    model_config = ConfigDict(extra="allow")

    id: str
    function: Json


class AguiMessage(ClientMessage):
    id: str
    tool_calls: list[AguiCall] | None = Field(default=None, alias="toolCalls")
    # An activity message holds an object.
    content: str | list[Part] | Json | None = None  # pyright: ignore[reportIncompatibleVariableOverride]

    @property
    def own_id(self) -> str:
        return self.id

    def as_sent(self) -> Json:
        return self.model_dump(by_alias=True, exclude_unset=True, exclude_none=True)


class ResumeEntry(_Camel):
    interrupt_id: str = Field(max_length=200)
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class ContextEntry(FailsFast):
    description: str
    value: Any


class RunAgentInput(_Camel):
    """`tools`, `state` and `forwardedProps` are ignored: the prompt and the tools are the server's."""

    thread_id: str = Field(min_length=1, max_length=MAX_ID_LENGTH)
    run_id: str = Field(min_length=1, max_length=200)
    messages: list[AguiMessage] = Field(max_length=20_000)
    resume: list[ResumeEntry] | None = Field(default=None, max_length=1000)
    context: list[ContextEntry] | None = Field(default=None, max_length=1000)

    def context_by_description(self) -> Json | None:
        """Entries with the same description become a list."""
        values: dict[str, list[Any]] = {}
        for entry in self.context or ():
            values.setdefault(entry.description, []).append(entry.value)
        return {name: each[0] if len(each) == 1 else each for name, each in values.items()} or None


class _Payload(_Camel):
    # A misspelt `editedArgs` must not approve the arguments as they were.
    model_config = ConfigDict(extra="forbid")

    approved: StrictBool
    edited_args: Json | None = None
    message: str | None = Field(default=None, max_length=2000)
    scope: Literal["once", "thread", "always"] | None = None


@router.post("/agui", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}})
@takes_uploads  # the whole history comes with every message
@counted_as_a_run
async def run_agui(
    request: Request,
    body: RunAgentInput,
    agent: Annotated[str | None, Query(max_length=200, description="The agent of a new thread.")] = None,
    x_timezone: ZoneHeader = None,
) -> Response:
    """Answer the last message, or decide an approval. With neither, send the thread as it stands."""
    backend = backend_of(request)
    kept = await aside_if_many(body.messages, lambda: [message.as_sent() for message in body.messages])
    translation = Translation(body.thread_id, body.run_id, kept)
    spoken = [each for each in body.messages if each.role in ("user", "assistant")]
    last = Said("user", spoken[-1].text, spoken[-1].id) if spoken and spoken[-1].role == "user" else None
    thread = await backend.exchanges.thread_knowing(user_of(request), body.thread_id, last)
    # A message that comes again asks for another answer, unless it is only the history of a `resume`.
    has_message = bool(last) and not (thread and (thread["from_snapshot"] or (body.resume and thread["answered"])))
    named = [entry.interrupt_id.partition(".")[0] for entry in body.resume or ()]
    approval, is_open = (
        await backend.exchanges.users_approval(thread["id"], named) if thread and named else (None, False)
    )

    started, news = None, []
    if approval:
        started = await _resume(request, body, approval, is_open, has_message)
    if has_message and not started:
        check_length(request, spoken[-1].text)
        check_context(context := body.context_by_description())
        history = await history_of(
            spoken, thread_id=body.thread_id, key=body.run_id, context=context, timezone=x_timezone
        )
        entered = await backend.exchanges.send(run_request(request, agent=agent), history, may_supersede=is_open)
        started, news = entered.started, entered.news
        if not started:
            message = "An approval waits in this thread. Answer or cancel it with `resume`; the message was not stored."
            raise Refusal("interrupt_pending", message)
        if entered.joined:
            return await _as_it_stands(request, body, started.thread)
    if started:
        run = Following(request, started)
        # Closing the stream is the only stop button that this protocol has.
        return sse(request, _run(translation, started.run, run.batches, news), on_disconnect=run.stop)
    return await _as_it_stands(request, body, thread["id"] if thread else None)


async def _as_it_stands(request: Request, body: RunAgentInput, thread: int | None) -> Response:
    """The transcript, and then the live run or the open approval."""
    backend = backend_of(request)
    running = await backend.conversations.live_run(thread) if thread else None
    transcript = (
        await backend.conversations.threads.transcript(thread, _SNAPSHOT_MESSAGES, newest_first=True) if thread else []
    )

    def snapshot() -> list[Json]:
        theirs = [Said("user", each.text, each.id) for each in body.messages if each.role == "user"]
        shown = as_agui_messages(transcript[::-1], identity_of(request).sees_internals, theirs)
        _add_files(shown, transcript[::-1], body.messages)
        return shown

    shown = await aside_if_many(body.messages, snapshot)
    translation = Translation(body.thread_id, body.run_id, shown)
    if thread and running:
        batches = Following(request, Started(thread, running)).batches
        return sse(request, _run(translation, running, batches, [], snapshot=True))
    approval, is_open = await backend.exchanges.users_approval(thread, []) if thread else (None, False)
    events = [translation.start(), translation.snapshot(), translation.finish(approval if is_open else None)]
    return Response(b"".join(map(data_frame, events)), media_type="text/event-stream")


def _add_files(shown: list[Json], transcript: list[Message], theirs: list[AguiMessage]) -> None:
    """A snapshot replaces the client's messages, so those that it sent with files keep their own content."""
    given = {each.id: each for each in theirs if isinstance(each.content, list)}
    stored = (message for message in transcript if message["role"] == "user")
    for message, original in zip((each for each in shown if each["role"] == "user"), stored, strict=True):
        if attachments := original.get("attachments"):
            own = given.get(message["id"])
            message["content"] = (
                own.model_dump(exclude_unset=True, exclude_none=True)["content"]
                if own and own.text == original["content"]
                else as_agui_parts(original["content"], attachments)
            )


async def _resume(
    request: Request, body: RunAgentInput, approval: Json, is_open: bool, has_message: bool
) -> Started | None:
    """None if the approval is only being abandoned, and the request goes on as one without `resume`."""
    interrupt_id, actions = approval["interrupt_id"], approval["action_requests"]
    given = {entry.interrupt_id: entry for entry in body.resume or ()}
    entries = [entry for index in range(len(actions)) if (entry := given.get(f"{interrupt_id}.{index}"))]
    if len(entries) < len(actions):
        raise Refusal("interrupt_pending", "`resume` needs an entry for each interrupt that is open.")
    abandoned = all(entry.status == "cancelled" for entry in entries)
    if abandoned and (has_message or not is_open):
        return None
    if has_message:
        raise Refusal("invalid_request", "Send a new message after the resumed run, or cancel the interrupts.")
    decisions = [_decision(entry, action) for entry, action in zip(entries, actions, strict=True)]
    ask = run_request(request, body.thread_id, f"answer:{interrupt_id}", decisions)
    try:
        return await backend_of(request).conversations.resume(ask, interrupt_id, decisions)
    except Refusal as refusal:
        raise not_pending() if refusal.code == "idempotency_key_reused" else refusal from None


def _decision(entry: ResumeEntry, action: Json) -> Json:
    if entry.status == "cancelled":
        return {"type": "reject"}
    try:
        payload = _Payload.model_validate(entry.payload)
    except ValidationError:
        message = 'A `payload` is {"approved": true or false}, with `editedArgs`, `message` or `scope` at most.'
        raise Refusal("invalid_decision", message) from None
    if not payload.approved:
        return {"type": "reject", "message": payload.message}
    scope = {"scope": payload.scope} if payload.scope else {}
    if payload.edited_args in (None, action["args"]):
        return {"type": "approve", **scope}
    return {"type": "edit", "edited_action": {"name": action["name"], "args": payload.edited_args}, **scope}


async def _run(
    translation: Translation, run: str, batches: AsyncGenerator[Batch], news: list[Message], *, snapshot: bool = False
) -> AsyncGenerator[bytes]:
    # A run is told from its start, so a client that joins it again must first drop what it has of it.
    had = [id for id in translation.messages if id.startswith(run) and not id.endswith("-0")]
    for id in had:
        translation.drop(id)
    yield data_frame(translation.start()) + (data_frame(translation.snapshot()) if had or snapshot else b"")
    for message in news:
        if message["id"] not in translation.messages:
            said = next(event for event in text_events(message) if event["event"] == "message")
            yield b"".join(map(data_frame, translation.translate(said)))
    async with aclosing(batches):
        async for batch in batches:
            if frames := [data_frame(told) for _, event in batch for told in translation.translate(event)]:
                yield b"".join(frames)
