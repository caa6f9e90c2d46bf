"""What all routes share: the router that checks tokens and bodies, the caller, and pages of a list."""

import base64
import json
import math
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Generic, TypeVar

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, TypeAdapter

from ...infra.errors import Refusal
from ...infra.validation import FailsFast
from ...infra.visitors import is_visitor
from ...memory.recall.episode_text import hiding_actions
from ...runtime.backend import Backend
from ...runtime.conversations import Conversations
from ..bodies import LARGE_BODY, MAX_CHAT_OBJECTS, with_json
from ..charging import SHORT_BODY
from ..identity import MAX_ID_LENGTH, Authority, Identity
from ..metering import RequestMeter, Route
from ..visitors import serve_visitor

T = TypeVar("T")


class Body(FailsFast):
    # A misspelt option, such as `memory`, must not be dropped in silence.
    model_config = ConfigDict(extra="forbid")


class Problem(BaseModel):
    code: str
    message: str


class ErrorAnswer(BaseModel):
    error: Problem


ERRORS: Any = {status: {"model": ErrorAnswer, "description": "An error"} for status in ("4XX", "5XX")}


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None


def backend_of(request: Request) -> Backend:
    return request.app.state.backend


def authority_of(request: Request) -> Authority:
    return request.app.state.authority


def meter_of(request: Request) -> RequestMeter:
    return request.app.state.meter


def identity_of(request: Request) -> Identity:
    return request.scope["scrubjay.identity"]


def user_of(request: Request) -> str:
    identity = identity_of(request)
    if identity.user is None:
        raise Refusal("user_required", "With the service key, name the user in the header X-User-Id.")
    if not identity.visitor and is_visitor(identity.user):
        raise Refusal("invalid_user", "This is the id of a visitor, who cannot use this route.")
    return identity.user


async def _backend(request: Request) -> Backend:
    return backend_of(request)


async def _conversations(request: Request) -> Conversations:
    return backend_of(request).conversations


async def _user(request: Request) -> str:
    return user_of(request)


async def _operator(request: Request) -> str:
    operator = identity_of(request).operator
    if operator is None:
        settings = backend_of(request).settings
        role = f"`{settings.jwt_operator_role}` in its claim `{settings.jwt_operator_claim}`"
        raise Refusal("operator_required", f"This needs an operator's token, with {role}, or the service key alone.")
    return operator


TheBackend = Annotated[Backend, Depends(_backend)]
TheConversations = Annotated[Conversations, Depends(_conversations)]
# The caller's user id, and the calling operator's name.
User = Annotated[str, Depends(_user)]
Operator = Annotated[str, Depends(_operator)]
ThreadId = Annotated[str, Path(min_length=1, max_length=MAX_ID_LENGTH, description="Chosen by the client.")]


@dataclass
class Pager:
    limit: int
    cursor: str | None

    def after(self, shape: Any) -> Any:
        """The key that `page` put into the cursor, checked against a type such as `tuple[datetime, int]`."""
        if not self.cursor:
            return None
        try:
            text = base64.urlsafe_b64decode(self.cursor + "==")
            if b"\\u0000" in text:
                raise ValueError
            return TypeAdapter(shape).validate_json(text)
        except ValueError:
            raise Refusal("invalid_request", "`cursor` is not one that this list gave out.") from None

    def page(self, rows: list[Any], key: Callable[[Any], Any]) -> dict[str, Any]:
        """`rows` come from a query for `limit + 1`, which tells whether there are more."""
        items, cursor = rows[: self.limit], None
        if len(rows) > self.limit:
            cursor = base64.urlsafe_b64encode(json.dumps(key(items[-1]), default=str).encode()).decode().rstrip("=")
        return {"items": items, "next": cursor}


async def _paging(
    limit: Annotated[int, Query(ge=1, le=1000)] = 100, cursor: Annotated[str | None, Query(max_length=500)] = None
) -> Pager:
    return Pager(limit, cursor)


Paging = Annotated[Pager, Depends(_paging)]


def takes_uploads(endpoint: T) -> T:
    """Let a route's body be as large as `max_upload_bytes`. Put it below the router's decorator."""
    endpoint.takes_uploads = True  # pyright: ignore[reportAttributeAccessIssue]
    return endpoint


def takes_tickets(endpoint: T) -> T:
    endpoint.takes_tickets = True  # pyright: ignore[reportAttributeAccessIssue]
    return endpoint


def lasts_a_run(endpoint: T) -> T:
    """Such a route neither waits for the caller's other requests nor keeps them waiting."""
    endpoint.lasts_a_run = True  # pyright: ignore[reportAttributeAccessIssue]
    return endpoint


def counted_as_a_run(endpoint: T) -> T:
    """For a route whose first query opens the turn, and counts it. A short message is then not metered at all."""
    endpoint.counted_as_a_run = True  # pyright: ignore[reportAttributeAccessIssue]
    return lasts_a_run(endpoint)


class _GuardedRoute(APIRoute):
    """Checks the token before anything of the body is read, so that no route can be left open or unmetered."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        is_run, is_counted = hasattr(self.endpoint, "lasts_a_run"), hasattr(self.endpoint, "counted_as_a_run")

        async def guarded(request: Request) -> Response:
            scope, headers = request.scope, dict(request.scope["headers"])
            if hasattr(self.endpoint, "takes_tickets") and (ticket := request.query_params.get("ticket")):
                identity = authority_of(request).redeem(ticket, request.path_params["thread_id"])
            else:
                # LangGraph's clients send the second, and fill it with a LangSmith key if they are given none.
                token = headers.get(b"authorization") or b"Bearer " + headers.get(b"x-api-key", b"")
                identity = await authority_of(request).identify(token, headers.get(b"x-user-id"))
            scope["scrubjay.identity"] = identity
            if "\0" in scope["path"] or b"%00" in scope["query_string"]:
                raise Refusal("invalid_request", "The URL holds a NUL character.")
            # No route can then show an end user what tools did. A run has a context of its own, so its model sees that.
            with hiding_actions(not identity.sees_internals):
                return await metered(request, identity, headers)

        async def metered(request: Request, identity: Identity, headers: dict[bytes, bytes]) -> Response:
            size = LARGE_BODY + 1 if b"transfer-encoding" in headers else int(headers.get(b"content-length", 0))
            backend_of(request).db.work_for(identity.user)
            meter = meter_of(request)
            if is_counted and size <= SHORT_BODY and not identity.visitor:
                meter.chatting.turn_begins(identity.user)
                return await handle(await with_body(request))
            meter.count(identity)
            route = Route(self.name, with_body, handle)
            serve = partial(meter.serve_run if is_run else meter.serve, identity, route, request, size)
            if not identity.visitor:
                return await serve()
            name = f"{request.method} {self.path_format}"
            return await serve_visitor(backend_of(request).visitors, user_of(request), name, request, serve)

        async def with_body(request: Request) -> Request:
            if not self.body_field:
                return request
            settings = backend_of(request).settings
            limit = settings.max_upload_bytes if hasattr(self.endpoint, "takes_uploads") else settings.max_body_bytes
            validate = partial(self.body_field.validate, loc=("body",))
            return await with_json(request, limit, MAX_CHAT_OBJECTS if is_run else math.inf, validate)

        return guarded


def api_router(tag: str, prefix: str = "/v1") -> APIRouter:
    """A router whose every route needs a token."""
    return APIRouter(prefix=prefix, tags=[tag], route_class=_GuardedRoute, responses=ERRORS)
