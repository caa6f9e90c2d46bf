"""Choosing a chat template that shows tool calls to the model and keeps llama.cpp's prompt cache useful."""

import json
import re
from collections.abc import Callable
from typing import Any

# Renders a chat request with the model's own template.
Render = Callable[[dict[str, Any]], str]

ASSISTANT = "<|im_start|>assistant\n"
# ChatML with tool calls as JSON between tags, known as the Hermes format. How a message is rendered never depends on a
# later one. `end_of_thinking` is empty for a model that cannot think. `text` keeps a message from closing its own turn.
HERMES = r"""
{%- macro text(content) -%}
    {{- (content or '') | replace('<|im_', '<| im_') -}}
{%- endmacro -%}
{%- set has_system = messages[0].role == 'system' -%}
{%- if has_system or tools -%}
    {{- '<|im_start|>system\n' -}}
    {%- if has_system -%}
        {{- text(messages[0].content) + ('\n\n' if tools else '') -}}
    {%- endif -%}
    {%- if tools -%}
        {{- before_tools -}}
        {%- for tool in tools -%}
            {{- text(tool | tojson) + '\n' -}}
        {%- endfor -%}
        {{- after_tools -}}
    {%- endif -%}
    {{- '<|im_end|>\n' -}}
{%- endif -%}
{%- for message in (messages[1:] if has_system else messages) -%}
    {%- if message.role == 'assistant' -%}
        {{- '<|im_start|>assistant\n' -}}
        {%- if end_of_thinking -%}
            {{- '<think>\n' + text(message.reasoning_content) + end_of_thinking -}}
        {%- endif -%}
        {{- text(message.content) -}}
        {%- for call in message.tool_calls or [] -%}
            {{- '\n' if message.content or not loop.first else '' -}}
            {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' -}}
            {{- text(call.function.arguments | tojson) + '}\n</tool_call>' -}}
        {%- endfor -%}
    {%- elif message.role == 'tool' -%}
        {{- '<|im_start|>user\n<tool_response>\n' + text(message.content) + '\n</tool_response>' -}}
    {%- else -%}
        {{- '<|im_start|>' + message.role + '\n' + text(message.content) -}}
    {%- endif -%}
    {{- '<|im_end|>\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}
    {{- '<|im_start|>assistant\n' -}}
    {%- if end_of_thinking -%}
        {{- '<think>\n' + ('' if enable_thinking else end_of_thinking) -}}
    {%- endif -%}
{%- endif -%}
"""
# For a model whose own template has no words for this.
BEFORE_TOOLS = "### Tools\n\nYou have these functions. Call one yourself whenever it helps with the user's request.\n\n"
AFTER_TOOLS = (
    "\n\nTo call a function, reply with nothing but a JSON object with its name and arguments within "
    '<tool_call></tool_call> XML tags:\n<tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n'
    "</tool_call>"
)

_ARGUMENTS = json.dumps({"city": "杭州"}, ensure_ascii=False)
_PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}}
_TOOL = {"type": "function", "function": {"name": "weather", "description": "The forecast.", "parameters": _PARAMETERS}}
# Some templates insist on an id of nine characters.
_CALL = {"id": "call00001", "type": "function", "function": {"name": "weather", "arguments": _ARGUMENTS}}
_SAMPLE = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Will it rain?"},
    {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    {"role": "tool", "tool_call_id": _CALL["id"], "content": "Dry."},
    {"role": "assistant", "content": "No."},
    {"role": "user", "content": "Thanks."},
]


def replacement(own: str, render: Render) -> str | None:
    """Our template, if the model's `own` has a fault that ours mends in a format that the model knows."""
    opening = render({"messages": _SAMPLE[1:2]})
    if ASSISTANT not in opening:
        return None
    first, second, third = (render({"messages": _SAMPLE[:count], "tools": [_TOOL]}) for count in (2, 4, 6))
    if "杭州" in third:
        only_grows = second.startswith(first) and third.startswith(second) and "strftime_now" not in own
        if only_grows or '<tool_call>\n{"name": "weather"' not in third:
            return None
    elif "weather" in first and "<tool_call>" not in first:
        return None  # It knows of tools, but was trained to call them in another way.
    # Thinking is off, so the template of a model that can think has opened the reply with an empty thought.
    _, thinks, thought = opening.rpartition(ASSISTANT)[2].partition("<think>")
    if thinks and "</think>" not in thought:
        return None  # This model always thinks, and its own template knows how.
    # A small model calls tools far more reliably after the very words that it was trained with.
    words = re.search(r"Be brief\.\s*(.*)<tools>\n.*\n</tools>(.*?<tool_call>.*?)<\|im_end\|>", first, re.DOTALL)
    before, after = words.groups() if words else (BEFORE_TOOLS, AFTER_TOOLS)
    values = {
        "before_tools": f"{before}<tools>\n",
        "after_tools": f"</tools>{after}",
        "end_of_thinking": thought.removeprefix("\n"),
    }
    lines = [f"{{%- set {name} = {json.dumps(value, ensure_ascii=False)} -%}}" for name, value in values.items()]
    return "\n".join([*lines, HERMES])
