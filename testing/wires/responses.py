"""OpenAI's Responses API, as GPT-5.6 and later models answer on it."""

import uuid
from collections.abc import Collection, Iterator
from typing import Any

from ..answers import Failure, Reply, fragments, words
from ..blocks import Block
from ..request import Request
from . import chat, responses_input
from .events import Piece, named
from .responses_input import REASONED, blocks
from .seals import Seal, digest_prefix

CALL_PREFIX: str = "call"
read = responses_input.read
check_call_id = responses_input.check_call_id
error_body = chat.error_body
encode = named

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter", None: None}


def cache_points(request: Request) -> tuple[list[Block], Collection[int], Collection[int]]:
    """A prefix is kept only at a breakpoint: those that the request marks, and one after its last eligible message."""
    prompt = blocks(request.body)
    marked = [index for index, block in enumerate(prompt) if block.marked]
    reads = {*marked[:2], *marked[-50:]}
    if (request.body.get("prompt_cache_options") or {}).get("mode") == "explicit":
        return prompt, reads, marked[-4:]
    start = next((index for index, each in enumerate(prompt) if each.kind not in ("settings", "tool", "system")), 0)
    # Eligible are the end of the opening instructions, of each user message and of each run of tool results.
    endings = [(start or len(prompt)) - 1]
    for index, (block, following) in enumerate(zip(prompt, [*prompt[1:], Block("settings", None)], strict=True)):
        if (block.kind == "user" and following.message != block.message) or block.kind == "result" != following.kind:
            endings.append(index)
    return prompt, {*reads, endings[0], *endings[-21:]}, [*marked[-3:], endings[-1]]


def overflow(tokens: int, limit: int) -> Failure:
    message = "Your input exceeds the context window of this model. Please adjust your input and try again."
    return Failure(400, message, "context_length_exceeded", param="input")


def write(request: Request, answer: Reply, call_ids: list[str]) -> dict[str, Any]:
    body = request.body
    status = "incomplete" if answer.finish in _INCOMPLETE else "completed"
    stem = (REASONED if answer.reasoning else "0000") + uuid.uuid4().hex
    output: list[dict[str, Any]] = []
    if answer.reasoning:
        seal = Seal(answer.reasoning, f"rs_{stem}00", body["model"], digest_prefix(blocks(body)))
        asked = (body.get("reasoning") or {}).get("summary")
        summary = [{"type": "summary_text", "text": answer.reasoning}] if asked else []
        output.append({"type": "reasoning", "id": seal.label, "summary": summary, "encrypted_content": seal.close()})
    if answer.text or not (answer.calls or status == "incomplete"):
        part = {"type": "output_text", "text": answer.text, "annotations": [], "logprobs": []}
        message = {"type": "message", "id": f"msg_{stem}01", "status": status, "role": "assistant"}
        output.append({**message, "content": [part], "phase": "commentary" if answer.calls else "final_answer"})
    for index, (call_id, each) in enumerate(zip(call_ids, answer.calls, strict=True), 2):
        call = {"type": "function_call", "id": f"fc_{stem}{index:02x}", "status": status}
        output.append({**call, "call_id": call_id, "name": each.name, "arguments": each.arguments})
    cache = {"cached_tokens": request.cached_tokens, "cache_write_tokens": request.cache_write_tokens}
    return {
        "id": f"resp_{stem}",
        "object": "response",
        "created_at": 0,
        "model": body["model"],
        "status": status,
        "error": None,
        "incomplete_details": {"reason": _INCOMPLETE[answer.finish]} if status == "incomplete" else None,
        "output": output,
        "parallel_tool_calls": body.get("parallel_tool_calls", True),
        "tool_choice": body.get("tool_choice", "auto"),
        "tools": body.get("tools") or [],
        "usage": {
            "input_tokens": request.tokens,
            "input_tokens_details": cache,
            "output_tokens": answer.tokens,
            "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
            "total_tokens": request.tokens + answer.tokens,
        },
    }


def stream(request: Request, whole: dict[str, Any]) -> Iterator[dict[str, Any]]:
    begun = {**whole, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    events = [{"type": "created", "response": begun}, {"type": "in_progress", "response": begun}]
    for index, item in enumerate(whole["output"]):
        events += _item_events(item, index)
    events.append({"type": whole["status"], "response": whole})
    for number, event in enumerate(events):
        event |= {"type": f"response.{event['type']}", "sequence_number": number}
        yield event


def _item_events(item: dict[str, Any], index: int) -> Iterator[dict[str, Any]]:
    place = {"item_id": item["id"], "output_index": index}
    # As at OpenAI, only the finished item has encrypted content that can be sent back.
    empty = {"summary": [], "encrypted_content": "", "content": [], "arguments": "", "status": "in_progress"}
    begun = {key: empty.get(key, value) for key, value in item.items()}
    yield {"type": "output_item.added", "output_index": index, "item": begun}
    for part in item.get("summary", ()):
        yield from _part_events(part, "reasoning_summary_part", "reasoning_summary_text", {**place, "summary_index": 0})
    for part in item.get("content", ()):
        yield from _part_events(part, "content_part", "output_text", {**place, "content_index": 0})
    if item["type"] == "function_call":
        for fragment in fragments(item["arguments"]):
            yield Piece(place, type="function_call_arguments.delta", delta=fragment)
        yield {**place, "type": "function_call_arguments.done", "name": item["name"], "arguments": item["arguments"]}
    yield {"type": "output_item.done", "output_index": index, "item": item}


def _part_events(part: dict[str, Any], kind: str, text_kind: str, place: dict[str, Any]) -> Iterator[dict[str, Any]]:
    extra = {"logprobs": []} if "logprobs" in part else {}
    yield {**place, "type": f"{kind}.added", "part": {**part, "text": ""}}
    for word in words(part["text"]):
        yield Piece({**place, **extra, "type": f"{text_kind}.delta", "delta": word})
    yield {**place, **extra, "type": f"{text_kind}.done", "text": part["text"]}
    yield {**place, "type": f"{kind}.done", "part": part}
