"""A request at the limits for every route. Those that are not written out here are made up from their schema."""

import io
import random
import re
import uuid
import warnings
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import orjson
from fastapi.openapi.utils import get_openapi
from PIL import Image

from scrubjay.infra.settings import Settings
from scrubjay.memory.archive import MOST_MESSAGES
from scrubjay.server.langgraph.routes import router as langgraph

from .peers import talk

Json = dict[str, Any]

LIMITS = Settings.model_construct()
USER = "noisy"
LONG_THREAD = "long"
# It ends with a message of the greatest length.
PASTED_THREAD = "pasted"
_MOST_RESENT = 20_000
# Every stored message has it, so that forgetting or correcting a fact about it has the most to follow up.
DENTIST = "Quillon"
# They end the user's data, so they are sent last.
DESTRUCTIVE = ("DELETE /v1/threads/{thread_id}", "DELETE /langgraph/threads/{thread_id}", "DELETE /v1/me")
# Served without being in the OpenAPI document.
_UNLISTED = ["POST /mcp", "GET /", "GET /widget.js", "GET /openapi.json"]
_BOUNDARY = "noisy-boundary"
_CHUNK = 65_536
NEW = "NEW-ID".ljust(32, "0")


@dataclass
class Call:
    route: str
    # Bytes that are sent as they are, except that each request gets a new id in place of an early `NEW`.
    body: bytes | None = None
    query: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    # Tells apart several calls of one route.
    variant: str = ""
    # `NEW` for one that needs a thread with no run.
    thread: str = LONG_THREAD

    @property
    def name(self) -> str:
        return f"{self.route} ({self.variant})" if self.variant else self.route

    async def chunks(self) -> AsyncIterator[bytes]:
        """Its body, a little at a time, since the others' turns are timed on the same event loop."""
        body = self.body or b""
        yield body[:_CHUNK].replace(NEW.encode(), uuid.uuid4().hex.encode(), 1)
        for start in range(_CHUNK, len(body), _CHUNK):
            yield body[start : start + _CHUNK]


@cache
def chinese(characters: int) -> str:
    """For its length, the costliest text to index and to embed."""
    dice = random.Random(characters)
    return "".join("。" if at % 20 == 19 else chr(dice.randrange(0x4E00, 0x6E00)) for at in range(characters))


def _said(count: int) -> list[Json]:
    """It begins and ends with the user."""
    return [
        {
            "id": str(number),
            "role": "assistant" if number % 2 else "user",
            "content": f"{talk.message(number)} {DENTIST}",
        }
        for number in range(count - 1 + count % 2)
    ]


def archive(thread: str, messages: int) -> Json:
    said = [each | {"at": "2026-01-01T00:00:00Z"} for each in _said(messages)]
    return {"conversations": [{"id": thread, "messages": said}]}


def _form(name: str, content: bytes) -> Call:
    head = f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'
    body = head.encode() + content + f"\r\n--{_BOUNDARY}--\r\n".encode()
    headers = {"Content-Type": f"multipart/form-data; boundary={_BOUNDARY}"}
    return Call("POST /v1/files", body, headers=headers, variant=name)


def _photo() -> bytes:
    file = io.BytesIO()
    Image.linear_gradient("L").resize((7000, 7000)).save(file, "PNG", compress_level=1)
    return file.getvalue()


def _written_out(messages: int) -> list[Call]:
    def call(route: str, body: Any, variant: str = "", **options: Any) -> Call:
        return Call(route, orjson.dumps(body), variant=variant, **options)

    longest = chinese(LIMITS.max_message_chars)
    # The longest whose body is not yet counted as an upload.
    long = chinese(33_000)
    history = _said(_MOST_RESENT - 1)
    turn = {"thread_id": NEW, "messages": [*history[:-1], {"role": "user", "content": longest}]}
    run = {"assistant_id": "default", "input": {"messages": [{"role": "user", "content": longest}]}}
    run["if_not_exists"] = "create"
    tools = {
        "search_memories": {"query": chinese(2000)},
        "list_memories": {},
        "remember": {"text": f"{NEW} {chinese(1900)}"},
        "search_documents": {"query": chinese(2000)},
    }
    accept = {"Accept": "application/json, text/event-stream"}
    send = "POST /v1/threads/{thread_id}/messages"
    return [
        # First, since an import waits until all that the user has written is embedded.
        call("POST /v1/memories/import", archive(NEW, messages), f"{messages:,} messages"),
        call(send, {"message": longest}, "100,000 characters", thread=NEW),
        call(send, {"message": long}, "33,000 characters", thread=NEW),
        call(send, {"message": "What did I say?"}, "long thread"),
        Call("POST /v1/threads/{thread_id}/retry", variant="100,000 characters", thread=PASTED_THREAD),
        call("POST /v1/users/{user_id}/threads/{thread_id}/notify", {"message": longest}, thread=NEW),
        call(
            "POST /v1/chat/completions",
            {"model": "scrubjay", "messages": [{"role": "user", "content": NEW}, *history[1:]]},
        ),
        call("POST /v1/agui", {"threadId": NEW, "runId": "run", "messages": history}),
        call("POST /v1/memories/recall", turn),
        call("POST /v1/memories/record", turn),
        call(
            "POST /v1/memories/tool", {"thread_id": LONG_THREAD, "name": "recall", "arguments": {"query": chinese(500)}}
        ),
        call("POST /v1/memories", {"text": f"{NEW} {chinese(1900)}"}),
        call("PATCH /v1/memories/{memory_id}", {"text": f"My dentist is {NEW}."}),
        call("POST /v1/inbox/{item_id}/reply", {"message": longest}),
        call("POST /v1/inbox", {"user_id": "neighbour-0", "thread_id": "history-1"}),
        Call("GET /v1/conversations", query={"q": f"{DENTIST} order", "limit": "1000"}),
        Call("GET /v1/threads", query={"q": DENTIST, "limit": "1000"}),
        Call("PUT /v1/documents/{name}", f"# {NEW}\n\n{longest}".encode(), {"replace": "true"}),
        _form("photo.png", _photo()),
        _form("notes.txt", chinese(499_000).encode()),
        *(
            call(
                "POST /mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}, name, headers=accept
            )
            for name, arguments in tools.items()
            for params in [{"name": name, "arguments": arguments}]
        ),
        *(
            call(f"POST /langgraph{thread}/runs{way}", run, thread=NEW)
            for thread in ("", "/threads/{thread_id}")
            for way in ("", "/stream", "/wait")
        ),
        call(
            "POST /langgraph/threads/{thread_id}/commands",
            {"id": 1, "method": "run.start", "params": run},
            thread=NEW,
        ),
        call("POST /langgraph/threads/{thread_id}/stream/events", {"channels": ["values", "messages"]}),
    ]


def largest_imports() -> list[Call]:
    """They take minutes, so they are not among `every_call`."""
    said = _said(1000)
    # The rest of a message takes 90 bytes.
    length = LIMITS.max_upload_bytes // MOST_MESSAGES - 90
    filled = [each | {"content": (each["content"] * length)[:length], "at": "2026-01-01T00:00:00Z"} for each in said]
    valid = [{"id": f"{NEW}-{number}", "messages": filled} for number in range(MOST_MESSAGES // 1000)]
    # Nearly as many values as a body may have.
    wrong = [{"id": number, "messages": [{"who": "me", "text": "Hi"}] * 1000} for number in range(2000)]
    return [
        Call("POST /v1/memories/import", orjson.dumps({"conversations": given}), variant=variant)
        for given, variant in ((wrong, "2 million wrong entries"), (valid, f"{MOST_MESSAGES:,} messages"))
    ]


def _at_its_limit(schema: Json, resolve: Callable[[Json], Json]) -> Any:
    """The longest text and the largest number that the schema allows. Of an object, what is required, and `limit`."""
    schema = resolve(schema)
    if choices := schema.get("anyOf"):
        return _at_its_limit(choices[0], resolve)
    if values := schema.get("enum"):
        return values[0]
    match schema.get("type"):
        case "object":
            wanted = {*schema.get("required", ()), "limit"}
            parts = schema.get("properties", {}).items()
            return {name: _at_its_limit(part, resolve) for name, part in parts if name in wanted}
        case "array":
            return [_at_its_limit(schema["items"], resolve)]
        case "integer" | "number":
            return int(schema.get("maximum", 1))
        case "boolean":
            return True
    return chinese(schema.get("maxLength", 200))


def _made_up(document: Json, prefix: str) -> list[Call]:
    def resolve(schema: Json) -> Json:
        return document["components"]["schemas"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    calls = []
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            query = {
                each["name"]: str(_at_its_limit(each["schema"], resolve))
                for each in operation.get("parameters", ())
                if each["in"] == "query" and (each["required"] or each["name"] == "limit")
            }
            content = orjson.dumps(_at_its_limit(body["schema"], resolve)) if body else None
            calls.append(Call(f"{method.upper()} {prefix}{path}", content, query))
    return calls


def every_call(document: Json, messages: int) -> list[Call]:
    """`document` is the server's OpenAPI document. `messages` is the size of an import."""
    made_up = _made_up(document, "") + [Call(route) for route in _UNLISTED]
    with warnings.catch_warnings(action="ignore"):  # its catch-all route has one name for five methods
        made_up += _made_up(get_openapi(title="LangGraph", version="", routes=langgraph.routes), "/langgraph")
    written = _written_out(messages)
    covered = {call.route for call in written}
    if unknown := covered - {call.route for call in made_up}:
        raise LookupError(f"The server has no such routes: {unknown}")
    calls = written + [call for call in made_up if call.route not in covered]
    return sorted(
        calls, key=lambda call: (call.route in DESTRUCTIVE, call.route == "DELETE /v1/me", "DELETE" in call.route)
    )


def path_of(call: Call, known: dict[str, str]) -> str:
    """An id that is not `known` names nothing, so its route is measured up to its refusal."""
    known = known | {"thread_id": uuid.uuid4().hex if call.thread == NEW else call.thread}
    known |= {"name": "default"} if "/assistants/" in call.route else {}
    return re.sub(r"\{(\w+)\}", lambda found: known.get(found[1], "0" * 32), call.route.partition(" ")[2])
