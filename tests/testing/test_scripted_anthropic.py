"""What the scripted model refuses and caches on Anthropic's wire."""

import itertools

import anthropic
import pytest

from scrubjay.testing import ScriptedModel, call, reply

MARK = {"cache_control": {"type": "ephemeral"}}
CALL = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
BUDGET = {"type": "enabled", "budget_tokens": 1024}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def tool(name="f", **schema):
    return {"name": name, "input_schema": {"type": "object", **schema}}


def output(**fields):
    schema = {"title": "Out", "type": "object", "properties": fields, "additionalProperties": False}
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


USER = user(text("Hi"))


@pytest.fixture(scope="module")
def served():
    with ScriptedModel() as model:
        url = model.url.removesuffix("/v1")
        with anthropic.Anthropic(base_url=url, api_key="k", max_retries=0) as client:
            yield model, client


@pytest.fixture
def model(served):
    served[0].reset()
    served[0].respond = lambda request: reply("Fine", reasoning=f"Thought {len(request.messages) // 2}")
    return served[0]


@pytest.fixture
def ask(served, model):
    def ask(headers=None, **body):
        usual = {"model": "m", "max_tokens": 2000, "messages": [USER]}
        return served[1].messages.create(**usual, extra_body=body, extra_headers=headers)

    return ask


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ({"headers": {"anthropic-version": anthropic.omit}}, "header is required"),
        ({"max_tokens": None}, "max_tokens: Field required"),
        ({"response_format": {}}, "response_format: Extra inputs"),
        ({"messages": []}, "at least one message"),
        ({"messages": [{"role": "system", "content": "x"}, USER]}, "top-level 'system'"),
        ({"messages": [USER, assistant(text("So"))]}, "prefill"),
        ({"messages": [user()]}, "non-empty content"),
        ({"messages": [user(text(""))]}, "must be non-empty"),
        ({"system": [text(" \n")]}, "non-whitespace"),
        ({"messages": [user(CALL)]}, "messages.0.content.0.type"),
        ({"messages": [USER, assistant(CALL), USER]}, "without `tool_result`"),
        ({"messages": [USER, assistant(CALL), user(text("Here"), RESULT)]}, "without `tool_result`"),
        ({"messages": [user(RESULT)]}, "unexpected `tool_use_id`"),
        ({"messages": [USER, *[assistant(CALL), user(RESULT)] * 2]}, "ids must be unique"),
        ({"messages": [USER, assistant({**CALL, "input": "{}"}), user(RESULT)]}, "content.0.input"),
        ({"messages": [USER, assistant({**CALL, "id": "f:0"}), user({**RESULT, "tool_use_id": "f:0"})]}, "pattern"),
        ({"messages": [USER, assistant(CALL), user({**RESULT, "content": "", "is_error": True})]}, "cannot be empty"),
        ({"messages": [USER, assistant({"type": "thinking", "thinking": "x"}), USER]}, "signature: Field required"),
        ({"system": [text("x", **MARK)] * 4, **MARK}, "maximum of 4"),
        ({"thinking": {**BUDGET, "budget_tokens": 1000}}, "1024"),
        ({"thinking": BUDGET, "max_tokens": 1024}, "must be greater"),
        ({"thinking": BUDGET, "tool_choice": {"type": "any"}}, "forces tool use"),
        ({"thinking": {"type": "adaptive"}, "temperature": 0}, "may only be set to 1"),
        ({"thinking": {"type": "adaptive", "block_binding": {}}}, "block_binding: Extra inputs"),
        ({"temperature": 0}, "deprecated"),
        ({"tools": [tool("a.b")]}, "name: String should match"),
        ({"tools": [tool()] * 2}, "must be unique"),
        ({"tools": [tool(type="array")]}, "should be 'object'"),
        ({"tools": [tool(anyOf=[{}])]}, "at the top level"),
        ({"tools": [tool(properties={"a b": {}})]}, "Property keys"),
        ({"tools": [tool(properties={"a": {"type": "array", "items": [{}]}})]}, "draft 2020-12"),
        ({"tools": [{**tool(), "strict": True}]}, "additionalProperties"),
        (output(a={"type": "string", "maxLength": 9}), "'maxLength' is not supported"),
        (output(a={"type": "array", "minItems": 2}), "minItems"),
        (output(a={"$ref": "#"}), "Recursive"),
        (output(**{f"a{n}": {"type": "string"} for n in range(25)}), "optional parameters"),
        (output(**{f"a{n}": {"type": ["string", "null"]} for n in range(17)}), "union types"),
    ],
)
def test_refusals(ask, body, fault):
    with pytest.raises(anthropic.BadRequestError) as caught:
        ask(**body)
    assert fault in caught.value.body["error"]["message"]


def test_thinking_may_be_left_out_at_either_end_but_not_in_the_middle(model, ask):
    history, turns = [USER], []
    for _ in range(3):
        turns.append(ask(messages=history).to_dict()["content"])
        history += [assistant(*turns[-1]), USER]
    assert turns[0][0]["thinking"] == "", "The text is shown only when it is asked for."
    for kept in itertools.product([True, False], repeat=3):
        messages = [USER]
        for keep, blocks in zip(kept, turns, strict=True):
            messages += [assistant(*blocks[not keep :]), USER]
        if kept == (True, False, True):
            with pytest.raises(anthropic.BadRequestError, match=r"messages\.5\.content\.0.*different conversation"):
                ask(messages=messages)
        else:
            ask(messages=messages)
            assert model.requests[-1].reasoning == [f"Thought {n}" for n in range(3) if kept[n]]


@pytest.mark.parametrize("redacted", [False, True])
def test_a_signature_binds_the_prompt_before_it(model, ask, redacted):
    model.script(reply(reasoning="Hmm", calls=[call("f")], redacted=redacted))
    body = {"system": "Be brief.", "tools": [tool()], "thinking": BUDGET}
    thought, calling = ask(**body).to_dict()["content"]
    result = user({**RESULT, "tool_use_id": calling["id"]})
    body["messages"] = [USER, assistant(thought, calling), result]
    model.reset()
    model.respond = lambda request: reply("Fine", reasoning="More")
    assert ask(**body | {"system": [text("Be brief.", **MARK)], "max_tokens": 3000}).content[0].thinking == "More"
    assert model.requests[0].reasoning == ["Hmm"]
    assert ask(**body | {"messages": [USER, assistant(calling), result]}).content[0].type == "text"

    altered = {**thought, "data" if redacted else "thinking": "Hmmm"}
    for change in [{"model": "other"}, {"messages": [USER, assistant(altered, calling), result]}]:
        with pytest.raises(anthropic.BadRequestError, match=r"Invalid `(signature|data)`"):
            ask(**body | change)
    dropping = {"thinking": {**BUDGET, "block_binding": {"prefix_mismatch_behavior": "drop_block"}}}
    for change in [{"system": "It is noon."}, {"tools": [tool("g")]}, {"messages": [USER, *body["messages"]]}]:
        with pytest.raises(anthropic.BadRequestError, match="different conversation"):
            ask(**body | change)
        ask({"anthropic-beta": "thinking-binding-controls-2026-08-01"}, **body | change | dropping)
        assert model.requests[-1].reasoning == []


def test_the_cache_is_written_at_breakpoints_and_read_within_twenty_blocks(ask):
    def cached(*blocks):
        return ask(messages=[user(*blocks)]).usage.cache_read_input_tokens

    shared = "word " * 70
    cached(text(shared), text("One", **MARK))
    assert cached(text(shared), text("Two", **MARK)) == 0
    usage = ask(messages=[user(text(shared, **MARK), text("x" * 33))]).usage
    assert (usage.cache_creation_input_tokens, usage.input_tokens) == (100, 11)
    assert cached(text(shared), text("Three")) == 0
    assert cached(text(shared), *[text("x")] * 18, text("Near", **MARK)) == 100
    assert cached(text(shared), *[text("x")] * 19, text("Far", **MARK)) == 0
