"""The API as methods. `Client` runs these same methods for code that is not async."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack
from urllib.parse import quote

import httpx2

from .errors import ScrubjayError
from .reply import Decision, Event, Reply
from .transport import Transport

Json = dict[str, Any]
Decisions = Sequence[Decision | Literal["approve", "reject"]]


class RunOptions(TypedDict, total=False):
    on_busy: Literal["reject", "interrupt"]
    # Your own key makes a repeat safe even after your process has restarted.
    idempotency_key: str


class MessageOptions(RunOptions, total=False):
    timezone: str
    memory: Literal["on", "read_only", "off"]
    # The agent of a new thread.
    agent: str
    # Data for this turn only, such as the page that is open.
    context: Json
    # The id of an earlier message of the user's, which this one edits.
    replaces: str
    # Ids from `upload`.
    attachments: list[str]


class TurnOptions(TypedDict, total=False):
    # With the service key, in place of the client's own user.
    user: str | None
    memory: Literal["on", "read_only", "off"]
    timezone: str | None
    agent: str | None


class AsyncClient:
    """`token` is a JWT or the service key. The service key acts as `user` or, without one, as an operator.

    After losing the server, a call keeps trying for `reconnect_for` seconds, wherever a repeat is safe.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        user: str | None = None,
        timeout: float = 60,
        reconnect_for: float = 60,
        trust_env: bool | None = None,
    ) -> None:
        try:
            address = httpx2.URL(url)
        except httpx2.InvalidURL:
            address = httpx2.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise ValueError(f"{url!r} is not a URL such as http://127.0.0.1:8000.")
        token = token.strip()
        if not token or not token.isprintable():
            raise ValueError("The token is empty, or holds a line break.")
        headers = {b"Authorization": f"Bearer {token}".encode()} | _acting_as(user)
        if trust_env is None:
            # HTTP_PROXY would carry a key that is meant for this machine away from it.
            trust_env = address.host not in ("127.0.0.1", "::1", "localhost")
        http = httpx2.AsyncClient(
            base_url=url,
            headers=headers,
            timeout=httpx2.Timeout(timeout, connect=10),
            # Each open stream holds a connection.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            trust_env=trust_env,
        )
        self._transport = Transport(http, reconnect_for)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.http.aclose()

    async def request(self, method: str, path: str, **options: Any) -> Any:
        """The JSON that any route answers, or None. Options are httpx's: params, json, content, headers, timeout."""
        return await self._transport.request(method, path, **options)

    async def items(self, path: str, **params: Any) -> AsyncGenerator[Json]:
        """Every item of any list, fetched a page at a time."""
        async for page in self._transport.pages(path, params):
            for item in page:
                yield item

    # Chat

    def stream(self, thread_id: str, message: str, **options: Unpack[MessageOptions]) -> AsyncGenerator[Event]:
        """Send a message when iteration begins, and yield each event of its run once."""
        key = options.pop("idempotency_key", None)
        return self._transport.run(_thread(thread_id), "messages", {"message": message, **options}, key)

    async def send(self, thread_id: str, message: str, **options: Unpack[MessageOptions]) -> Reply:
        """Send a message and wait for the whole reply."""
        return await whole_reply(self.stream(thread_id, message, **options))

    def stream_retry(self, thread_id: str, **options: Unpack[RunOptions]) -> AsyncGenerator[Event]:
        """Have the last message answered again, after a failure or for another reply, and yield the events."""
        key = options.pop("idempotency_key", None)
        return self._transport.run(_thread(thread_id), "retry", options, key)

    async def retry(self, thread_id: str, **options: Unpack[RunOptions]) -> Reply:
        return await whole_reply(self.stream_retry(thread_id, **options))

    def stream_resume(self, thread_id: str, interrupt_id: str, decisions: Decisions) -> AsyncGenerator[Event]:
        """Decide an approval, one decision for each action, and yield the events of the rest of the turn."""
        body = {"interrupt_id": interrupt_id, "decisions": _spelled_out(decisions)}
        return self._transport.run(_thread(thread_id), "resume", body, None)

    async def resume(self, thread_id: str, interrupt_id: str, decisions: Decisions) -> Reply:
        return await whole_reply(self.stream_resume(thread_id, interrupt_id, decisions))

    def stream_answer(self, thread_id: str, interrupt_id: str, value: Any) -> AsyncGenerator[Event]:
        """Answer an `interrupt()` of your own graph with any JSON value, and yield the rest of the turn's events."""
        return self._transport.run(_thread(thread_id), "resume", {"interrupt_id": interrupt_id, "value": value}, None)

    async def answer(self, thread_id: str, interrupt_id: str, value: Any) -> Reply:
        return await whole_reply(self.stream_answer(thread_id, interrupt_id, value))

    def events(self, thread_id: str, *, after: str | None = None, follow: bool = False) -> AsyncGenerator[Event]:
        """What follows the event `after`, or else the latest run. With `follow`, later runs too, without end."""
        path = _thread(thread_id) + ("/events?follow=true" if follow else "/events")
        return self._transport.events(path, after=after, endless=follow)

    async def cancel(self, thread_id: str) -> Json:
        """Stop the run, or close the approval that waits for the user."""
        return await self.request("POST", _thread(thread_id) + "/cancel")

    async def withdraw(self, thread_id: str, interrupt_id: str) -> Json:
        """Take back a request that waits for staff, or leave a handoff. Returns the thread."""
        return await self.request("POST", _thread(thread_id) + "/withdraw", json={"interrupt_id": interrupt_id})

    def agents(self) -> AsyncGenerator[Json]:
        """The agents that this caller may use."""
        return self.items("/v1/agents")

    # Photos and files

    async def upload(self, path: str | Path, data: bytes | None = None, *, encoding: str | None = None) -> Json:
        """Store a file, whose `id` can then be among a message's `attachments`. With `data`, `path` only names it."""
        data = await asyncio.to_thread(Path(path).read_bytes) if data is None else data
        params = {"encoding": encoding} if encoding else {}
        return await self.request("POST", "/v1/files", files={"file": (Path(path).name, data)}, params=params)

    async def download(self, file_id: str) -> bytes:
        """A document as it was sent, or a photo's scaled copy."""
        return await self._transport.content(f"/v1/files/{_segment(file_id)}")

    # Threads

    def threads(self) -> AsyncGenerator[Json]:
        return self.items("/v1/threads")

    async def thread(self, thread_id: str) -> Json:
        return await self.request("GET", _thread(thread_id))

    def search_threads(self, q: str) -> AsyncGenerator[Json]:
        """The user's threads that have these words, each with a `snippet`."""
        return self.items("/v1/threads", q=q)

    def transcript(self, thread_id: str, *, order: Literal["asc", "desc"] = "asc") -> AsyncGenerator[Json]:
        return self.items(_thread(thread_id) + "/messages", order=order)

    async def rename(self, thread_id: str, title: str) -> Json:
        return await self.request("PATCH", _thread(thread_id), json={"title": title})

    def unread(self) -> AsyncGenerator[Json]:
        return self.items("/v1/unread")

    async def mark_read(self, thread_id: str, message_id: str) -> None:
        await self.request("POST", _thread(thread_id) + "/read", json={"message_id": message_id})

    def recalled(self, thread_id: str, message_id: str) -> AsyncGenerator[Json]:
        return self.items(f"{_thread(thread_id)}/messages/{_segment(message_id)}/recalled")

    async def delete_thread(self, thread_id: str) -> None:
        await self.request("DELETE", _thread(thread_id))

    async def rate(
        self, thread_id: str, message_id: str, rating: Literal["up", "down"] | None, comment: str | None = None
    ) -> None:
        """Rate a reply. None takes the rating back."""
        path = f"{_thread(thread_id)}/messages/{_segment(message_id, slashes=True)}/feedback"
        await self.request("PUT", path, json={"rating": rating, "comment": comment})

    # Memory

    def memories(self) -> AsyncGenerator[Json]:
        """The facts that hold now, newest first."""
        return self.items("/v1/memories")

    async def search(self, query: str, *, limit: int = 10) -> list[Json]:
        return (await self.request("POST", "/v1/memories/search", json={"query": query, "limit": limit}))["items"]

    async def remember(self, text: str, *, standing: bool = False) -> Json:
        return await self.request("POST", "/v1/memories", json={"text": text, "standing": standing})

    async def correct(self, memory_id: str, text: str) -> Json:
        return await self.request("PATCH", _memory(memory_id), json={"text": text})

    def history(self, memory_id: str) -> AsyncGenerator[Json]:
        return self.items(_memory(memory_id) + "/history")

    async def impact(self, memory_id: str) -> Json:
        """What forgetting it would remove or mask."""
        return await self.request("GET", _memory(memory_id) + "/impact")

    async def forget(self, memory_id: str) -> None:
        await self.request("DELETE", _memory(memory_id))

    async def export(self) -> Json:
        """Everything about the user."""
        return await self.request("GET", "/v1/me/export")

    async def erase(self) -> None:
        """Delete everything about the user, for good."""
        await self.request("DELETE", "/v1/me")

    async def merge(self, visitor_token: str) -> Json:
        """Make a visitor's threads and memories this user's. A repeat gets the same answer."""
        return await self.request("POST", "/v1/me/merge", json={"visitor_token": visitor_token})

    # Memory for an agent of your own

    async def recall(
        self, thread_id: str, messages: list[Json], *, max_tokens: int | None = None, **options: Unpack[TurnOptions]
    ) -> Json:
        """Before a model call: the `block`, `instructions` and `masks` for its prompt, or the `reply` to give."""
        return await self._turn("recall", thread_id=thread_id, messages=messages, max_tokens=max_tokens, **options)

    async def record(self, thread_id: str, messages: list[Json], **options: Unpack[TurnOptions]) -> Json:
        """Store the last turn of these messages, with its reply. A repeat stores nothing."""
        return await self._turn("record", thread_id=thread_id, messages=messages, **options)

    async def memory_tool(self, thread_id: str, name: str, arguments: Json, *, user: str | None = None) -> Json:
        """Run the model's call of `recall`, `remember` or `forget`. Returns its `status` and `content`."""
        body = {"thread_id": thread_id, "name": name, "arguments": arguments}
        return await self.request("POST", "/v1/memories/tool", json=body, headers=_acting_as(user))

    async def _turn(self, action: str, user: str | None = None, **body: Any) -> Json:
        # The server knows a repeat by its messages. The key only tells our transport that one is safe.
        headers = _acting_as(user) | {b"Idempotency-Key": uuid.uuid4().hex.encode()}
        return await self.request("POST", f"/v1/memories/{action}", json=body, headers=headers)

    # Operators

    def inbox(self, status: Literal["open", "missed", "closed"] = "open") -> AsyncGenerator[Json]:
        return self.items("/v1/inbox", status=status)

    async def inbox_summary(self) -> Json:
        """How many items are `open`, `missed`, and `unread` by you."""
        return await self.request("GET", "/v1/inbox/summary")

    def inbox_events(self) -> AsyncGenerator[Event]:
        """Without end. Each connection begins with all that waits, and then `ready`."""
        return self._transport.events("/v1/inbox/events", endless=True)

    async def stats(
        self,
        *,
        since: date | None = None,
        until: date | None = None,
        timezone: str | None = None,
        agent: str | None = None,
    ) -> Json:
        """The figures from the first day to the last, by default those of the last 30 days."""
        given = {"since": since, "until": until, "timezone": timezone, "agent": agent}
        return await self.request("GET", "/v1/stats", params={k: str(v) for k, v in given.items() if v is not None})

    def conversations(self, q: str | None = None, **filters: str | bool | datetime) -> AsyncGenerator[Json]:
        """Everyone's, or those that match `q`. The filters are those of `GET /v1/conversations`, such as `user_id`."""
        given = {name: value.isoformat() if isinstance(value, datetime) else value for name, value in filters.items()}
        return self.items("/v1/conversations", **given, **({"q": q} if q else {}))

    def customer_transcript(self, user: str, thread_id: str) -> AsyncGenerator[Json]:
        return self.items(f"{_customer(user)}/threads/{_segment(thread_id, slashes=True)}/messages")

    def customer_memories(self, user: str) -> AsyncGenerator[Json]:
        return self.items(_customer(user) + "/memories")

    def customer_actions(self, user: str) -> AsyncGenerator[Json]:
        return self.items(_customer(user) + "/actions")

    def audit(self, **filters: str) -> AsyncGenerator[Json]:
        """The audit trail, newest first. `status="unknown"` gives the writes that someone should look into."""
        return self.items("/v1/audit", **filters)

    async def notify(
        self,
        user: str,
        thread_id: str,
        message: str | None = None,
        *,
        event: Json | str | None = None,
        agent: str | None = None,
        title: str | None = None,
        idempotency_key: str | None = None,
    ) -> Json:
        """Write to a user who has not asked: a `message` as it is, or an `event` that the agent puts into words."""
        path = f"{_customer(user)}/threads/{_segment(thread_id, slashes=True)}/notify"
        body = {"message": message, "event": event, "agent": agent, "title": title}
        headers = {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
        return await self.request("POST", path, json=body, headers=headers)

    async def inbox_item(self, item_id: str) -> Json:
        return await self.request("GET", _item(item_id))

    async def claim(self, item_id: str, *, force: bool = False) -> Json:
        return await self.request("POST", _item(item_id) + "/claim", params={"force": force})

    async def mark_item_read(self, item_id: str) -> Json:
        return await self.request("POST", _item(item_id) + "/read")

    async def decide(self, item_id: str, decisions: Decisions, *, note: str | None = None) -> Json:
        """A rejection's `message` is for the user, and `note` is for staff only."""
        body = {"decisions": _spelled_out(decisions), "note": note}
        return await self.request("POST", _item(item_id) + "/decide", json=body)

    async def add_note(self, item_id: str, text: str) -> Json:
        """Write for staff only."""
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        return await self.request("POST", _item(item_id) + "/notes", json={"text": text}, headers=headers)

    async def close_item(self, item_id: str) -> Json:
        """Close a missed item without a reply."""
        return await self.request("POST", _item(item_id) + "/close")

    async def reply(self, item_id: str, message: str | None = None, *, remember: bool | None = None) -> Json:
        """Write to the user. Without a message, the suggested reply is sent. `remember` says if it becomes a fact."""
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        body = {"message": message, "remember": remember}
        return await self.request("POST", _item(item_id) + "/reply", json=body, headers=headers)

    async def release(self, item_id: str) -> Json:
        return await self.request("POST", _item(item_id) + "/release")


def _acting_as(user: str | None) -> dict[bytes, bytes]:
    if user is not None and not (user and user == user.strip() and user.isprintable()):
        raise ValueError("A user's id cannot be empty, hold control characters, or begin or end with a space.")
    return {b"X-User-Id": user.encode()} if user else {}


def _segment(name: str, *, slashes: bool = False) -> str:
    # The server decodes %2F before it routes, and `..` would be resolved on the way: either would reach another route.
    if not name or ("/" in name and not slashes):
        raise ScrubjayError("invalid_request", f"{name!r} is not an id: an id is not empty and has no slash.")
    return quote(name, safe="").replace(".", "%2E")


def _customer(user: str) -> str:
    return f"/v1/users/{_segment(user, slashes=True)}"


def _thread(thread_id: str) -> str:
    return f"/v1/threads/{_segment(thread_id, slashes=True)}"


def _memory(memory_id: str) -> str:
    return f"/v1/memories/{_segment(memory_id)}"


def _item(item_id: str) -> str:
    return f"/v1/inbox/{_segment(item_id)}"


def _spelled_out(decisions: Decisions) -> list[Decision]:
    return [Decision(type=decision) if isinstance(decision, str) else decision for decision in decisions]


async def whole_reply(events: AsyncGenerator[Event]) -> Reply:
    reply = Reply()
    async with aclosing(events):
        async for event in events:
            reply.add(event)
    return reply
