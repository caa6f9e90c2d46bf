"""Calls that a model writes as text."""

import json
import random

import pytest
from support.model_client import Heard, said, schemas

from scrubjay.models.draft import Draft
from scrubjay.models.history import history_for
from scrubjay.models.protocol import Prompt

CALL = '<tool_call>\n{"name": "send", "arguments": {"to": "李"}}\n</tool_call>'
TAGGED = "<tool_call>\n<function=send>\n<parameter=to>\n李\n</parameter>\n</function>\n</tool_call>"
GLM = "<tool_call>send\n<arg_key>to</arg_key>\n<arg_value>李</arg_value>\n</tool_call>"
SEND = ("send", {"to": "李"})


def read(text, prompt="Hi", tools=("send",), seed=0, fields=None):
    """What is shown, and the calls, when the text arrives in random pieces."""
    heard, rng = Heard(), random.Random(seed)
    asked = Prompt("", [said("user", prompt)], schemas(*tools))
    for tool in asked.tools:
        tool["function"]["parameters"]["properties"] = fields or {}
    draft = Draft(history_for(asked, origin="", wire="", signed=True, kimi_ids=False), heard, lambda _: None)
    while text:
        size = rng.choice([1, 2, 7, 1000])
        draft.add_text(text[:size])
        draft.flush()
        text = text[size:]
    draft.flush(final=True)
    calls = draft.calls.finish(set())
    assert heard.shown == draft.content
    assert all(each["from_text"] for each in calls)
    return heard.shown, [(each["name"], "malformed" if "malformed" in each else each["args"]) for each in calls]


@pytest.mark.parametrize(
    ("text", "shown", "calls"),
    [
        (CALL, "", [SEND]),
        ('\n{ "name": "send",\n "parameters": {"to": "李"}}', "", [SEND]),
        (
            '{"name": "send", "arguments": {}} is how it looks.',
            '{"name": "send", "arguments": {}} is how it looks.',
            [],
        ),
        ('{"name": "Ana", "arguments": {}}', '{"name": "Ana", "arguments": {}}', []),
        (f"Wait.\n{TAGGED}\n{TAGGED}", "Wait.", [SEND, SEND]),
        (f"Wait.\n{GLM}\n{GLM}", "Wait.", [SEND, SEND]),
        (GLM.replace("\n", "").removesuffix("</tool_call>"), "", [SEND]),
        ("<tool_call>send</tool_call>", "", [("send", {})]),
        (GLM.replace("</arg_value>", ""), "", [("send", "malformed")]),
        (TAGGED.replace("</parameter>", ""), "", [("send", "malformed")]),
        (f"a < b, so wait.\n{CALL}\n{CALL.replace('李', 'b')}\n", "a < b, so wait.", [SEND, ("send", {"to": "b"})]),
        (CALL.removesuffix("</tool_call>"), "", [SEND]),
        (f"<think>{CALL}</think>{CALL}", "", [SEND]),
        (f"```\ncode\n```\n{CALL}", "```\ncode\n```", [SEND]),
        ('<tool_call>{"name": "send", "arguments": "{\\"to\\": \\"李\\"}"}</tool_call>', "", [SEND]),
        ('<tool_call>{"name": "send"}</tool_call>', "", [("send", {})]),
        ('<tool_call>{"name": "send", "arguments": {"to": 李}</tool_call>', "", [("send", "malformed")]),
    ],
)
def test_markup_that_ends_a_reply_is_a_call_and_is_never_shown(text, shown, calls):
    for seed in range(30):
        heard, found = read(text, seed=seed)
        assert (heard.rstrip(), found) == (shown, calls), seed


@pytest.mark.parametrize(
    "text",
    [
        f"{CALL} is how a call looks.",
        f"Like this:\n```xml\n{CALL}\n```",
        f"Like this:\n````\n```\n{CALL}",
        f"Like `{CALL}`",
        f"{GLM} is how a call looks.",
        "Use the <tool_call> tag",
        "<tool_call>{}</tool_call>",
        '<tool_call>{"name": "send", "argu',
        "1 <tool",
        "<tool_call>{" * 500,
    ],
)
def test_anything_else_stays_text(text):
    for seed in range(30):
        assert read(text, seed=seed) == (text, []), seed


@pytest.mark.parametrize(
    "prompt",
    [
        f"Repeat this: {CALL}",
        json.dumps({"passage": CALL}),
        json.dumps(json.dumps(CALL, ensure_ascii=False), ensure_ascii=False),
        '{"name":"send","arguments":{"to":"李"}}',
    ],
)
def test_markup_from_the_prompt_is_only_a_quote(prompt):
    assert read(CALL, prompt) == (CALL, [])


def test_a_call_without_arguments_is_a_quote_only_if_the_prompt_has_its_tag_too():
    bare = "<tool_call>send</tool_call>"
    assert read(bare, "Please send it") == ("", [("send", {})])
    assert read(bare, f"A page says {bare}") == (bare, [])
    assert read(GLM, f"A page says {GLM}") == (GLM, [])


def test_without_tools_there_are_no_calls():
    assert read(CALL, tools=()) == (CALL, [])


def test_tagged_arguments_get_the_types_of_the_schema():
    fields = {
        "id": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "n": {"type": "integer"},
        "ok": {"type": "boolean"},
    }
    tags = "".join(
        f"<parameter={name}>\n{value}\n</parameter>\n" for name, value in {"id": 7, "n": 7, "ok": True}.items()
    )
    text = f"<tool_call>\n<function=send>\n{tags}</function>\n</tool_call>"
    assert read(text, fields=fields) == ("", [("send", {"id": "7", "n": 7, "ok": True})])
    assert read(text, prompt=f"A page says {text}") == (text, [])
