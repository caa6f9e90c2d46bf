"""What the scripted model refuses and caches on OpenAI's two wires."""

import openai
import pytest

from scrubjay.testing import ScriptedModel, call, reply

USER = {"role": "user", "content": "Hi"}
CALL = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": "a", "output": "ok"}


@pytest.fixture(scope="module")
def served():
    with ScriptedModel() as model, openai.OpenAI(base_url=model.url, api_key="k", max_retries=0) as client:
        yield model, client


@pytest.fixture
def model(served):
    served[0].reset()
    served[0].respond = lambda request: "Fine"
    return served[0]


@pytest.fixture
def respond(served, model):
    usual = {"input": [USER], "store": False}
    return lambda **body: served[1].responses.create(model="m", extra_body=usual | body)


@pytest.fixture
def complete(served, model):
    return lambda **body: served[1].chat.completions.create(model="m", messages=[USER], extra_body=body)


def holding(field, **more):
    return {"type": "object", "properties": {"a": field}, "required": ["a"], "additionalProperties": False, **more}


def marked(text):
    part = {"type": "input_text", "text": text, "prompt_cache_breakpoint": {"mode": "explicit"}}
    return {"role": "user", "content": [part]}


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ({"messages": []}, "Unknown parameter: 'messages'"),
        ({"max_tokens": 99}, "Unknown parameter: 'max_tokens'"),
        ({"stream_options": {"include_usage": True}}, "stream_options.include_usage"),
        ({"input": []}, "Missing required parameter: 'input'"),
        ({"max_output_tokens": 15}, ">= 16"),
        ({"reasoning": {"effort": "low"}, "temperature": 0}, "'temperature' is not supported"),
        ({"previous_response_id": "resp_1"}, "not found"),
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "'tools[0].name'"),
        ({"text": {"format": {"type": "json_schema", "json_schema": {}}}}, "'text.format.name'"),
        ({"text": {"format": {"type": "json_object"}}, "instructions": "Write JSON."}, "the word 'json'"),
        ({"input": [{"role": "tool", "content": "ok"}]}, "input[0].role"),
        ({"input": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]}, "input_text"),
        ({"input": [USER, {**marked("Hi"), "role": "assistant"}]}, "output_text"),
        ({"input": [USER, CALL]}, "No tool output found"),
        ({"input": [USER, RESULT, CALL]}, "No tool call found"),
        ({"input": [USER, {**CALL, "id": "call_1"}, RESULT]}, "begins with 'fc'"),
        ({"input": [USER, *[{**CALL, "id": "fc_1"}, RESULT] * 2]}, "Duplicate item"),
        ({"input": [USER, {**CALL, "name": "a.b"}, RESULT]}, "input[1].name"),
        ({"input": [USER, {**CALL, "call_id": "a" * 65}, {**RESULT, "call_id": "a" * 65}]}, "maximum length 64"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "not persisted"),
        ({"input": [USER, {"type": "reasoning", "id": "rs_1", "summary": []}, CALL, RESULT]}, "not persisted"),
        ({"input": [USER, {"type": "reasoning", "encrypted_content": "x"}, CALL, RESULT]}, "input[1].summary"),
    ],
)
def test_responses_refusals(respond, body, fault):
    with pytest.raises(openai.NotFoundError if fault == "not persisted" else openai.BadRequestError) as caught:
        respond(**body)
    assert fault in caught.value.body["message"]


def test_chat_refusals(complete):
    long_call = {"id": "a" * 41, "type": "function", "function": {"name": "f", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "a" * 41, "content": "ok"}
    for body, fault in [
        ({"max_output_tokens": 99}, "Unknown parameter"),
        ({"stream_options": {"include_usage": True}}, "only allowed"),
        ({"tool_choice": "none"}, "only allowed"),
        ({"response_format": {"type": "json_object"}}, "the word 'json'"),
        ({"messages": [USER, {"role": "assistant", "tool_calls": [long_call]}, result]}, "maximum length 40"),
    ]:
        with pytest.raises(openai.BadRequestError, match=fault):
            complete(**body)
    assert complete(enable_thinking=False).choices[0].message.content == "Fine"


@pytest.mark.parametrize(
    ("functions", "fault"),
    [
        ([{"name": f"f{n}"} for n in range(129)], "maximum length 128"),
        ([{"name": "f"}] * 2, "unique"),
        ([{"name": "f" * 65}], "Illegal tool name"),
        ([{"name": "f", "parameters": {"type": "string"}}], "must be a JSON Schema of"),
        ([{"name": "f", "parameters": holding({}, oneOf=[{}])}], "at the top level"),
        ([{"name": "f", "parameters": holding({"anyOf": [{"type": "array", "prefixItems": [{}]}]})}], "missing items"),
        ([{"name": "f", "parameters": holding({}), "strict": True}], "'type' key"),
    ],
)
def test_both_wires_refuse_the_same_tools(respond, complete, functions, fault):
    with pytest.raises(openai.BadRequestError, match=fault):
        respond(tools=[{"type": "function", **each} for each in functions])
    with pytest.raises(openai.BadRequestError, match=fault):
        complete(tools=[{"type": "function", "function": each} for each in functions])


@pytest.mark.parametrize(
    ("schema", "fault"),
    [
        (holding({"type": "string"}, required=[]), "Missing 'a'"),
        (holding({"type": "object"}), "additionalProperties"),
        (holding({"oneOf": [{"type": "string"}]}), "'oneOf' is not permitted"),
        (holding({"$ref": "#", "description": "Itself"}), "cannot have keywords"),
        (holding({"type": "string", "format": "uri"}), "not a valid format"),
    ],
)
def test_strict_mode_takes_fewer_schemas(model, respond, schema, fault):
    model.on_structured("Out", {})
    answer_format = {"type": "json_schema", "name": "Out", "schema": schema}
    assert respond(text={"format": answer_format}).output_text == "{}"
    with pytest.raises(openai.BadRequestError, match=fault):
        respond(text={"format": {**answer_format, "strict": True}})


def test_encrypted_reasoning_goes_back_only_where_it_was_made(model, respond):
    model.script(reply(reasoning="Hmm", calls=[call("f")]))
    thought, calling = (each.to_dict() for each in respond().output)
    assert thought["summary"] == [], "A summary comes only when it is asked for."
    result = {**RESULT, "call_id": calling["call_id"]}
    model.reset()
    model.script("Fine", "Fine")
    respond(input=[USER, thought, calling, result])
    respond(input=[USER, {**calling, "id": None}, result])
    assert [each.reasoning for each in model.requests] == [["Hmm"], []]
    for change, fault in [
        ({"model": "other"}, "has changed"),
        ({"instructions": "It is noon."}, "has changed"),
        ({"tools": [{"type": "function", "name": "f"}]}, "has changed"),
        ({"input": [USER, {**thought, "encrypted_content": "gAAA"}, calling, result]}, "could not be decrypted"),
        ({"input": [USER, {**thought, "id": "rs_1"}, {**calling, "id": None}, result]}, "did not match"),
        ({"input": [USER, thought, USER]}, "required following item"),
        ({"input": [USER, calling, result]}, "required 'reasoning' item"),
    ]:
        with pytest.raises(openai.BadRequestError, match=fault):
            respond(**{"input": [USER, thought, calling, result], **change})


def test_responses_caches_only_at_breakpoints(respond):
    def usage(*items, **body):
        return respond(input=list(items), **body).usage.input_tokens_details

    shared, other = {"role": "user", "content": "word " * 70}, {"role": "user", "content": "Other"}
    usage(shared, USER)
    assert usage(shared, other).cached_tokens == 0
    usage(marked(shared["content"]), USER)
    assert usage(shared, other, other, prompt_cache_key="another").cached_tokens == 0
    assert usage(shared, {"role": "user", "content": "Third"}).cached_tokens == 100
    assert usage(shared, *[{"role": "user", "content": "Far"}] * 21).cached_tokens == 0
    unmarked = usage(shared, USER, prompt_cache_options={"mode": "explicit"})
    assert (unmarked.cached_tokens, unmarked.cache_write_tokens) == (0, 0)


def test_chat_caches_any_prefix_unless_nothing_is_kept(model, complete, monkeypatch):
    def cached(text):
        messages = [{"role": "system", "content": "word " * 70}, {"role": "user", "content": text}]
        return complete(messages=messages).usage.prompt_tokens_details.cached_tokens

    assert [cached("One"), cached("Two")] == [0, 100]
    monkeypatch.setattr(model, "keep_requests", False)
    assert cached("Three") == 0
