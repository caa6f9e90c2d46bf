"""OpenAI's chat completions, so that any client of theirs gets memory and tools."""

import json
from collections.abc import AsyncGenerator, Callable, Coroutine
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any, Literal
from urllib.parse import quote, unquote

from fastapi import Header, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from psycopg import OperationalError
from pydantic import BaseModel, Field

from ...infra.errors import Refusal
from ...infra.messages import Message, now
from ...infra.settings.agents import DEFAULT_AGENT
from ...infra.text import storable
from ...infra.validation import FailsFast
from ...models import ModelError
from ...nodes.events import Failed
from ...runtime.position import Batch
from ...runtime.usage import charging
from ..identity import MAX_ID_LENGTH
from ..protocols.approval_text import Wording
from ..protocols.client_messages import ClientMessage, ZoneHeader, history_of
from ..protocols.openai_format import chunks, completion, error_body
from ..protocols.text_turn import Piece, open_turn, retell, usage_of
from ..protocols.wrappers import is_background_task
from ..visibility import visible_event
from .chat import IdempotencyKey, check_length, run_request
from .common import api_router, backend_of, counted_as_a_run, identity_of, takes_uploads
from .streaming import Following, sse

AGENT = "scrubjay"
PLAIN = "scrubjay-plain"

router = api_router("OpenAI")


class _OpenAIRoute(router.route_class):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def with_their_errors(request: Request) -> Response:
            try:
                return await handle(request)
            except (Refusal, RequestValidationError, OperationalError) as error:
                ours = await request.app.exception_handlers[Refusal](request, error)
                status = 400 if ours.status_code == 422 else ours.status_code
                headers = {name: value for name, value in ours.headers.items() if name != "content-length"}
                return JSONResponse(error_body(status, **json.loads(ours.body)["error"]), status, headers)

        return with_their_errors


router.route_class = _OpenAIRoute

Id = Annotated[str | None, Header(max_length=MAX_ID_LENGTH)]


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class CompletionRequest(FailsFast):
    """Other fields, such as `temperature` and `tools`, are ignored: the server's own settings hold."""

    model: str = Field(max_length=200)
    messages: list[ClientMessage] = Field(min_length=1, max_length=20_000)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    response_format: dict[str, Any] | None = None
    user: str | None = Field(default=None, max_length=MAX_ID_LENGTH, description="Counts only with the service key.")


def _agents_by_model(request: Request) -> dict[str, str | None]:
    """A further agent is the model `scrubjay:NAME`, for those who may use it."""
    allowed = backend_of(request).conversations.request("", "", identity_of(request).claims).agents
    further = {f"{AGENT}:{name}": name for name in allowed if allowed[name] and name != DEFAULT_AGENT}
    return {AGENT: None, PLAIN: None, **further}


def _agent_of(request: Request, model: str) -> str | None:
    if model not in (agents := _agents_by_model(request)):
        message = f"The models are `{AGENT}`, `{AGENT}:AGENT`, and `{PLAIN}`, which has neither memory nor tools."
        raise Refusal("model_not_found", message)
    return agents[model]


def _model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "scrubjay"}


@router.get("/models")
async def list_models(request: Request) -> dict[str, Any]:
    """The agents, and the bare model for a front end's own prompts."""
    names = [name for name in _agents_by_model(request) if name != PLAIN or _may_use_plain(request)]
    return {"object": "list", "data": [_model(name) for name in names]}


@router.get("/models/{model}")
async def get_model(request: Request, model: str) -> dict[str, Any]:
    _agent_of(request, model)
    return _model(model)


@router.post("/chat/completions", responses={200: {"content": {"text/event-stream": {}}}})
@takes_uploads  # the whole history comes with every message
@counted_as_a_run
async def create_chat_completion(
    request: Request,
    body: CompletionRequest,
    x_thread_id: Annotated[str | None, Header(max_length=MAX_ID_LENGTH, pattern=r"^[!-~]*$")] = None,
    x_conversation_id: Id = None,
    x_openwebui_chat_id: Id = None,
    x_openwebui_user_id: Id = None,
    x_timezone: ZoneHeader = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Answer the last message. The thread is found from the history, unless `X-Thread-Id` names it."""
    _name_user(request, x_openwebui_user_id or body.user)
    agent = _agent_of(request, body.model)
    if body.model == PLAIN or _is_front_end_task(body):
        return await _answer(request, body, _just(await _ask_plain_model(request, body)))
    if (body.response_format or {}).get("type", "text") != "text":
        raise Refusal("unsupported_parameter", f"The agent answers in text. `{PLAIN}` takes `response_format`.")

    history = await history_of(
        body.messages,
        wrapped=True,
        timezone=x_timezone,
        thread_id=storable(unquote(x_thread_id or "")) or None,
        chat=x_conversation_id or x_openwebui_chat_id or None,
        key=idempotency_key or None,
        retrying=request.headers.get("x-stainless-retry-count", "0") != "0",
    )
    check_length(request, history.text)
    wording = Wording(history)
    opening = await open_turn(backend_of(request), run_request(request, agent=agent), history, wording)
    if not (started := opening.started):
        response = await _answer(request, body, _just(Piece("\n\n".join(opening.preface), usage={})))
    else:
        run = Following(request, started)
        pieces = retell(opening.preface, run.batches if body.stream else _as_one(run.batches), wording)
        response = await _answer(request, body, pieces, run.stop)
    response.headers["X-Thread-Id"] = quote(opening.thread_id)
    return response


async def _answer(
    request: Request, body: CompletionRequest, pieces: AsyncGenerator[Piece], stop: Callable[[], Any] | None = None
) -> Response:
    if not body.stream:
        return JSONResponse(await completion(body.model, pieces))
    with_usage = bool(body.stream_options and body.stream_options.include_usage)
    return sse(request, chunks(body.model, pieces, with_usage=with_usage), on_disconnect=stop)


def _name_user(request: Request, named: str | None) -> None:
    """A front end holds the service key, but shows the reply to an end user."""
    identity = identity_of(request)
    if identity.user is not None:
        return
    if not named:
        message = "With the service key, name the user in the field `user`, or in X-User-Id or X-OpenWebUI-User-Id."
        raise Refusal("user_required", message)
    internals = backend_of(request).settings.show_internals
    request.scope["scrubjay.identity"] = replace(identity, user=named, operator=None, sees_internals=internals)


def _is_front_end_task(body: CompletionRequest) -> bool:
    first = body.messages[0]
    spoken = list(islice((message.text for message in body.messages if message.role != "system"), 2))
    return is_background_task(first.text if first.role == "system" else "", spoken)


def _may_use_plain(request: Request) -> bool:
    """It obeys any system prompt, so it would be a general model for whoever can sign in."""
    identity = identity_of(request)
    return identity.trusted or identity.operator is not None or backend_of(request).settings.plain_model_for_users


async def _ask_plain_model(request: Request, body: CompletionRequest) -> Piece:
    backend = backend_of(request)
    if not _may_use_plain(request):
        message = f"`{PLAIN}`, which also answers a front end's title prompts, needs the service key"
        raise Refusal("operator_required", f"{message} or the setting `plain_model_for_users`.")
    if isinstance(last := body.messages[-1].content, list) and any(part.type != "text" for part in last):
        raise Refusal("unsupported_content", f"`{PLAIN}` reads only text. Send photos and files to `{AGENT}`.")
    system = [message.text for message in body.messages if message.role in ("system", "developer")]
    if (body.response_format or {}).get("type", "text") != "text":
        system.append(f"Answer with JSON and nothing else, in this format: {json.dumps(body.response_format)}")
    messages = [
        Message(id="", role="user" if message.role == "user" else "assistant", content=message.text, at=now())
        for message in body.messages
        if message.role in ("user", "assistant") and message.text
    ]
    if not messages:
        # Many models refuse a system message with nothing after it.
        messages, system = [Message(id="", role="user", content="\n\n".join(system), at=now())], []
    check_length(request, "".join([*system, *(message["content"] for message in messages)]))
    backend.runner.require_room()
    ask = await backend.conversations.count(run_request(request))
    try:
        async with charging(backend.db, ask.user, backend.runner.project, "default", "plain"):
            reply = await backend.agents.default.models.chat.reply("\n\n".join(system) or "Be concise.", messages, [])
    except ModelError as error:
        failed = Failed(event="error", code=error.code, message=error.message, retryable=error.retryable)
        shown: Any = visible_event(failed, identity_of(request).sees_internals)
        return Piece(usage=usage_of(shown))
    return Piece(reply.content, usage=reply.usage)


async def _just(piece: Piece) -> AsyncGenerator[Piece]:
    yield piece


async def _as_one(batches: AsyncGenerator[Batch]) -> AsyncGenerator[Batch]:
    """So that what a `reset` drops is never sent."""
    yield [item async for batch in batches for item in batch]
