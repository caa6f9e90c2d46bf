"""OpenAI's Responses API, also on Azure. Every request carries the whole conversation, and nothing is stored there."""

from collections.abc import Set
from typing import Any

from ..draft import Draft
from ..errors import ProviderError
from ..history import Entry, History, data_url, legal_name
from ..quirks import Quirk
from ..schemas import closed
from .base import HttpWire, with_calls, with_extras

_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
# Fields of Chat Completions that `extra_body` may hold, since the wire is chosen without the user.
_MOVED = {
    "reasoning_effort": ("reasoning", "effort"),
    "verbosity": ("text", "verbosity"),
    "max_tokens": ("max_output_tokens", None),
    "max_completion_tokens": ("max_output_tokens", None),
}


class ResponsesWire(HttpWire):
    name = "responses"

    def request(self, history: History, quirks: Set[Quirk]) -> dict[str, Any]:
        choice = self.choice
        # Strict is the default here, and would make the model fill every optional argument.
        tools = [{"type": "function", **tool["function"], "strict": False} for tool in history.tools]
        body: dict[str, Any] = {
            "model": choice.name,
            "temperature": choice.temperature,
            "max_output_tokens": choice.max_reply_tokens,
            "tools": tools or None,
            "store": False,
        }
        if tools and Quirk.NO_ENCRYPTED_REASONING not in quirks:
            body["include"] = ["reasoning.encrypted_content"]
        if not history.schema and Quirk.NO_REASONING_SUMMARY not in quirks:
            body["reasoning"] = {"summary": "auto"}
        if (schema := history.schema) and Quirk.NO_JSON_SCHEMA not in quirks:
            named = {"name": legal_name(schema["title"]), "schema": closed(schema), "strict": True}
            body["text"] = {"format": {"type": "json_schema", **named}}
        for name, value in choice.extra_body.items():
            field, inner = _MOVED.get(name, (name, None))
            body = with_extras(body, {field: {inner: value} if inner else value})
        return with_extras(body, {"stream": True, "input": _input(history, Quirk.NO_BREAKPOINTS not in quirks)})

    @staticmethod
    def read_event(event: Any, draft: Draft) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                draft.add_text(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                draft.add_reasoning(event["delta"])
            case "response.reasoning_summary_part.added" | "response.output_item.added":
                _start_paragraph(event, draft)
            case "response.function_call_arguments.delta":
                draft.progressed = True
            case "response.output_item.done":
                _read_item(event["item"], draft)
            case "response.completed" | "response.incomplete" | "response.failed":
                _read_ending(event["response"], draft)
            case None if event.get("object") == "response":
                _read_ending(event, draft)


def _input(history: History, breakpoints: bool) -> list[dict[str, Any]]:
    def parts(text: str, marked: bool) -> list[dict[str, Any]]:
        return [{"type": "input_text", "text": text} | (_BREAKPOINT if marked else {})]

    # Not as `instructions`, which the newest models read after the input, outside the cache.
    items = [{"role": "system", "content": parts(history.system, breakpoints)}] if history.system else []
    # A reply cannot carry a breakpoint, so all other messages do. The earlier ones must stay, or they are not read.
    marked = breakpoints and any(entry.ends_prefix for entry in history.entries)
    for entry in history.entries:
        if entry.role == "user":
            pictures = [
                {"type": "input_image", "image_url": data_url(each), "detail": "auto"} for each in entry.pictures
            ]
            items.append({"role": "user", "content": pictures + parts(entry.text, marked)})
        elif entry.role == "tool":
            output = parts(entry.text, marked) if marked else entry.text
            items.append({"type": "function_call_output", "call_id": entry.call_id, "output": output})
        else:
            items += _reply_items(entry)
    return items


def _reply_items(entry: Entry) -> list[dict[str, Any]]:
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call in entry.calls
    ]
    items = entry.signed or ([_assistant(entry.text, entry.notes.get("phase"))] if entry.text else [])
    return with_calls(items, "function_call", calls)


def _assistant(text: str, phase: str | None) -> dict[str, Any]:
    return {"type": "message", "role": "assistant", "content": text} | ({"phase": phase} if phase else {})


def _start_paragraph(event: dict[str, Any], draft: Draft) -> None:
    draft.progressed = True
    if event.get("summary_index"):
        draft.add_reasoning("\n\n")
    elif event.get("item", {}).get("type") == "message" and any(each["type"] == "message" for each in draft.blocks):
        draft.add_text("\n\n")


def _read_item(item: dict[str, Any], draft: Draft) -> None:
    draft.progressed = True
    match item["type"]:
        case "reasoning" if item.get("encrypted_content"):
            draft.blocks.append({name: value for name, value in item.items() if name != "status" and value is not None})
            draft.signed = draft.blocks
        case "message":
            if phase := item.get("phase"):
                draft.notes["phase"] = phase
            draft.blocks.append(_assistant(_text_of(item), phase))
        case "function_call":
            draft.add_call(len(draft.blocks), item["call_id"], item["name"], item["arguments"])
            draft.blocks.append({"type": "function_call"} | ({"id": item["id"]} if item.get("id") else {}))


def _text_of(message: dict[str, Any]) -> str:
    return "".join(part.get("text") or part.get("refusal") or "" for part in message["content"])


def _read_ending(response: dict[str, Any], draft: Draft) -> None:
    if response.get("error"):
        raise ProviderError.within_stream({"error": response["error"]})
    if not draft.blocks:
        # The server sent no event for each item, or no stream at all.
        for item in response.get("output") or ():
            _read_item(item, draft)
            if item["type"] == "message" and not draft.has_text:
                draft.add_text(_text_of(item))
    usage = response.get("usage") or {}
    draft.usage = {
        "input_tokens": usage.get("input_tokens"),
        "output_tokens": usage.get("output_tokens"),
        "cached_tokens": (usage.get("input_tokens_details") or {}).get("cached_tokens"),
        "reasoning_tokens": (usage.get("output_tokens_details") or {}).get("reasoning_tokens"),
    }
    reason = (response.get("incomplete_details") or {}).get("reason")
    completed = response.get("status", "completed") == "completed"
    draft.finish("stop" if completed else reason if reason in ("max_output_tokens", "content_filter") else "error")
    draft.done = True
