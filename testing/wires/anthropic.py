"""Anthropic's Messages API, as today's Claude models answer on it."""

import contextlib
import json
import uuid
from collections.abc import Collection, Iterator
from itertools import accumulate, takewhile
from typing import Any

from ..answers import Failure, Reply, fragments, words
from ..blocks import Block
from ..request import Request
from . import anthropic_input
from .anthropic_input import blocks, open_thinking
from .events import Piece, named
from .seals import Seal, digest, digest_prefix

CALL_PREFIX: str = "toolu"
read = anthropic_input.read
check_call_id = anthropic_input.check_call_id
encode = named

_LOOK_BACK = 20
_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class _Input(dict[str, Any]):
    """A call's input, with the scripted text that it streams as. Only a stream can carry broken arguments."""

    def __init__(self, text: str) -> None:
        self.text = text
        with contextlib.suppress(ValueError, TypeError):
            self.update(json.loads(text))


def cache_points(request: Request) -> tuple[list[Block], Collection[int], Collection[int]]:
    """A prefix is kept only at a breakpoint, and is looked for only in the 20 positions up to a breakpoint."""
    prompt = blocks(request.body)
    writes = [index for index, block in enumerate(prompt) if block.marked]
    if request.body.get("cache_control"):
        writes.append(len(prompt) - 1)
    # A run of calls, or of results, is one position.
    steps = (
        block.kind != "settings" and not (block.kind in ("call", "result") and block.kind == prompt[index - 1].kind)
        for index, block in enumerate(prompt)
    )
    positions = list(accumulate(map(int, steps)))
    reads = {index for end in writes for index in range(end + 1) if positions[end] - positions[index] < _LOOK_BACK}
    return prompt, reads, writes


def overflow(tokens: int, limit: int) -> Failure:
    return Failure(400, f"prompt is too long: {tokens} tokens > {limit} maximum")


def error_body(failure: Failure) -> dict[str, Any]:
    kind = _ERROR_TYPES.get(failure.status, "api_error" if failure.status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": failure.message}, "request_id": "req_scripted"}


def write(request: Request, answer: Reply, call_ids: list[str]) -> dict[str, Any]:
    content = [_thinking(request.body, answer)] if answer.reasoning and _thinks(request) else []
    if answer.text:
        content.append({"type": "text", "text": answer.text})
    for call_id, each in zip(call_ids, answer.calls, strict=True):
        content.append({"type": "tool_use", "id": call_id, "name": each.name, "input": _Input(each.arguments)})
    return {
        "id": f"msg_{uuid.uuid4().hex[:24]}",
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": content,
        "stop_reason": answer.finish and _STOP_REASONS.get(answer.finish, answer.finish),
        "stop_sequence": None,
        "usage": {
            "input_tokens": request.tokens - request.cached_tokens - request.cache_write_tokens,
            "cache_read_input_tokens": request.cached_tokens,
            "cache_creation_input_tokens": request.cache_write_tokens,
            "output_tokens": answer.tokens,
            "output_tokens_details": {"thinking_tokens": answer.reasoning_tokens},
        },
    }


def _thinks(request: Request) -> bool:
    kind = (request.body.get("thinking") or {}).get("type")
    if kind != "enabled":
        return kind != "disabled"
    # With a fixed budget, a tool loop that did not begin with thinking goes on without it, and with no error.
    turn = list(takewhile(lambda message: message["role"] != "user", reversed(request.messages)))
    return not turn or "reasoning_content" in turn[-1]


def _thinking(body: dict[str, Any], answer: Reply) -> dict[str, Any]:
    thinking = body.get("thinking") or {}
    display = thinking.get("display") or ("summarized" if thinking.get("type") == "enabled" else "omitted")
    shown = answer.reasoning if display == "summarized" and not answer.redacted else ""
    prompt = blocks(body)
    valid = open_thinking(body, prompt)
    previous = next((digest(each.value) for each in reversed(prompt) if each.where in valid), None)
    seal = Seal(answer.reasoning, shown, body["model"], digest_prefix(prompt), previous).close()
    if answer.redacted:
        return {"type": "redacted_thinking", "data": seal}
    return {"type": "thinking", "thinking": shown, "signature": seal}


def stream(request: Request, whole: dict[str, Any]) -> Iterator[dict[str, Any]]:
    usage = {**whole["usage"], "output_tokens": 1, "output_tokens_details": None}
    yield {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None, "usage": usage}}
    yield {"type": "ping"}
    empty = {"text": "", "thinking": "", "signature": "", "input": {}}
    for index, block in enumerate(whole["content"]):
        begun = {key: empty.get(key, value) for key, value in block.items()}
        yield {"type": "content_block_start", "index": index, "content_block": begun}
        step = {"type": "content_block_delta", "index": index}
        for field in block.keys() & {"text", "thinking"}:
            for word in words(block[field]):
                yield Piece(step, delta={"type": f"{field}_delta", field: word})
        if "signature" in block:
            yield {**step, "delta": {"type": "signature_delta", "signature": block["signature"]}}
        if "input" in block:
            # Claude opens with an empty fragment, and sends no other for a call without arguments.
            text = block["input"].text
            for fragment in ["", *fragments("" if text == "{}" else text)]:
                yield Piece(step, delta={"type": "input_json_delta", "partial_json": fragment})
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": whole["usage"]}
    yield {"type": "message_stop"}
