"""Reading a request's JSON at a cost that is bounded, whatever it holds."""

import itertools
import json
import re
from collections.abc import Callable, Iterable
from typing import Any, Self

import orjson
from fastapi import Request
from fastapi.exceptions import RequestValidationError

from ..infra.errors import Refusal
from ..infra.giving_way import without_haste
from ..infra.text import storable

MAX_JSON_DEPTH = 32
# An unknown key is an error of its own, which takes a thousand times the room of the key.
MAX_JSON_KEYS = 10_000
# A chat's body may be large for its photos. Each of its messages and parts takes 1 KB until the reply has ended.
MAX_CHAT_OBJECTS = 200_000
# Parsed, a value takes about 70 bytes however short it is. Real files spend well over this on each.
_BYTES_FOR_A_VALUE = 10
# Checking a longer one would hold up other turns, and an import would let this node's leases lapse.
LARGE_BODY = 100_000
# What may stand for a NUL or a lone surrogate: escaped, or as it is in any encoding that the parser accepts.
_PERHAPS_UNSTORABLE = re.compile(rb"\\u(?:0000|[dD][89a-fA-F])|\xed[\xa0-\xbf]|\x00")
# One call of C keeps the interpreter's lock, so it gets so many bytes at most.
_SLICE = 200_000
_CONTAINERS = (dict, list)

# Gives a model and its errors.
Validate = Callable[[Any], tuple[Any, list[Any]]]


async def with_json(request: Request, limit: int, most_objects: float, validate: Validate) -> Request:
    """A large body is also validated here, in a thread. FastAPI then accepts the finished model as it is."""
    body = await read_body(request, limit)
    if len(body) > LARGE_BODY:
        return await without_haste(lambda: _large_json_request(request, body, limit, most_objects).validated(validate))
    return _JsonRequest(request, body)


async def read_body(request: Request, limit: int) -> bytes:
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            raise _too_large(limit)
    # Joining megabytes lets go of the interpreter's lock.
    return await without_haste(b"".join, chunks) if size > 10 * _SLICE else b"".join(chunks)


class _JsonRequest(Request):
    """The body as JSON whatever its Content-Type, since `curl -d` sends the wrong one. No cookie signs anybody in."""

    def __init__(self, request: Request, body: bytes, **options: Any) -> None:
        headers = [(b"content-type", b"application/json"), *request.scope["headers"]]
        super().__init__({**request.scope, "headers": headers}, request.receive)
        self._body = body
        try:
            self._json = json.loads(body, parse_constant=_refuse_constant, **options) if body else None
        except ValueError as error:
            raise Refusal("invalid_json", f"The body is not valid JSON in UTF-8: {error}.") from None
        except RecursionError:
            raise _too_deep() from None
        _check_depth(self._json)
        # Otherwise a large one would be in memory twice.
        if any(_PERHAPS_UNSTORABLE.search(body, start, start + _SLICE + 6) for start in range(0, len(body), _SLICE)):
            self._json = storable(self._json)

    def validated(self, validate: Validate) -> Self:
        self._json, errors = validate(self._json)
        if errors:
            raise RequestValidationError(errors)
        return self


def _large_json_request(request: Request, body: bytes, limit: int, most_objects: float) -> _JsonRequest:
    most = max(limit // _BYTES_FOR_A_VALUE, 1_000_000)
    if sum(body.count(mark, start, start + _SLICE) for start in range(0, len(body), _SLICE) for mark in b",[{") > most:
        raise Refusal("body_too_large", f"The body may have {most:,} commas and opening brackets at most.")
    objects = itertools.count(1)

    def check(value: dict[str, Any]) -> dict[str, Any]:
        if len(value) > MAX_JSON_KEYS:
            raise Refusal("invalid_request", f"A JSON object may have {MAX_JSON_KEYS:,} keys at most.")
        if next(objects) > most_objects:
            raise Refusal("body_too_large", f"The body may have {most_objects:,} JSON objects at most.")
        return value

    # The parser keeps the interpreter's lock from start to end, unless it has a function of ours to call.
    return _JsonRequest(request, body, object_hook=check)


def check_numbers(value: Any) -> Any:
    """For free-form JSON that will be stored or sent on."""
    try:
        orjson.dumps(value)
    except TypeError:
        raise Refusal("invalid_request", "A whole number may have 64 bits at most.") from None
    return value


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


def _too_large(limit: int) -> Refusal:
    return Refusal("body_too_large", f"The body may have {limit:,} bytes at most.")


def _too_deep() -> Refusal:
    return Refusal("json_too_deep", f"JSON may be nested {MAX_JSON_DEPTH} levels deep at most.")


def _check_depth(value: Any) -> None:
    level = _containers([value])
    for _ in range(MAX_JSON_DEPTH + 1):
        if not level:
            return
        level = [child for item in level for child in _containers(item.values() if isinstance(item, dict) else item)]
    raise _too_deep()


def _containers(values: Iterable[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, _CONTAINERS)]
