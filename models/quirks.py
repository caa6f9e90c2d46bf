"""Ways in which an endpoint departs from its protocol, which its refusals reveal."""

import re
from collections.abc import Iterator
from enum import Enum
from typing import Any

from .errors import ProviderError

_ABOUT_A_SCHEMA = re.compile(r"schema|parameters", re.IGNORECASE)
_TOOL_BY_NAME = re.compile(r"(?:function|tool) \\?['\"`]([\w-]+)\\?['\"`]")
_TOOL_BY_PLACE = re.compile(r"(?:tools|function_declarations)[\[.](\d+)")


class Quirk(Enum):
    """The value matches the endpoint's complaint."""

    # This one is about a single prompt, so it is never remembered.
    REFUSES_SIGNATURE = (
        r"(invalid|corrupt\w*).{0,20}signature|thinking.{0,60}cannot be modified|required.{0,20}(following|reasoning)"
        r"|invalid_encrypted_content|encrypted content.{0,200}could not be|items are not persisted"
    )
    NO_STREAM_OPTIONS = r"stream_options|include_usage"
    NO_MAX_TOKENS = r"(unsupported|unrecognized|unknown).{0,40}max_tokens|max_tokens.{0,60}(supported|permitted)"
    NO_MAX_COMPLETION_TOKENS = r"(unsupported|unrecognized|unknown)[^.]{0,40}max_completion_tokens"
    NO_BREAKPOINTS = r"cache_control|prompt_cache"
    NO_ENCRYPTED_REASONING = r"encrypted.content|\binclude\b"
    NO_REASONING_SUMMARY = r"reasoning.summar|(unsupported|unrecognized|unknown).{0,40}reasoning"
    NO_JSON_SCHEMA = r"response_format|text\.format|output_config|schema|grammar|structured.output|guided"
    NO_JSON_OBJECT = r"response_format|json_object|json.mode|structured.output"
    NEEDS_SIGNATURE = r"missing.{0,20}thought.signature"
    NEEDS_REASONING = r"missing.{0,20}reasoning_content|reasoning_content.{0,60}(is missing|must be passed)"
    NO_REASONING = r"\breasoning(_content)?\b"
    SHORT_CALL_IDS = r"tool call id.{0,100}length of 9"
    NO_SYSTEM_ROLE = r"system role (is )?not supported|developer instruction is not enabled"
    STRICT_ROLES = r"must alternate|unexpected role|first message must|no user query found"


def suspected_quirks(complaint: ProviderError) -> Iterator[Quirk]:
    """The likeliest first."""
    # Whatever the status: llama.cpp reports a template's objections as a 500.
    yield from (quirk for quirk in Quirk if re.search(quirk.value, complaint.body, re.IGNORECASE))
    if complaint.status in (400, 422):
        # Some refuse a response format without saying so.
        yield from (Quirk.NO_JSON_SCHEMA, Quirk.NO_JSON_OBJECT)


def blamed_tool(complaint: ProviderError, tools: list[dict[str, Any]]) -> str | None:
    """The tool whose schema the complaint is about, if it says."""
    if not _ABOUT_A_SCHEMA.search(complaint.body):
        return None
    names = [tool["function"]["name"] for tool in tools]
    if (named := _TOOL_BY_NAME.search(complaint.body)) and named[1] in names:
        return named[1]
    # Gemini writes tools[0].function_declarations[3].
    places = [int(place) for place in _TOOL_BY_PLACE.findall(complaint.body)[:2]]
    return names[max(places)] if places and max(places) < len(names) else None
