"""The same script on each wire, through the provider's own client."""

import json
import threading

import anthropic
import httpx
import openai
import pytest
from pydantic import BaseModel, Field

from scrubjay.testing import ScriptedModel, call, fail, raw, reply

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
FUNCTION = {"name": "find", "description": "Finds an order.", "parameters": SCHEMA}
REFUSED = (openai.BadRequestError, anthropic.BadRequestError)


class Facts(BaseModel):
    facts: list[str]
    score: int = Field(ge=0)


class Chat:
    api, path = "chat", "chat/completions"

    def __init__(self, model, key="k"):
        self.client = self.connect(model, key)
        self.history = []

    def connect(self, model, key):
        # With this flag the client checks every response and event against its own types.
        return openai.OpenAI(base_url=model.url, api_key=key, max_retries=0, _strict_response_validation=True)

    def say(self, text):
        self.history.append({"role": "user", "content": text})
        return self

    def ask(self, stream=False):
        """Adds the reply to the history, and returns its text, calls, finish, and (all, cached, reasoning) tokens."""
        body = {"model": "m", "messages": [{"role": "system", "content": "Be brief."}, *self.history]}
        body["tools"] = [{"type": "function", "function": FUNCTION}]
        if stream:
            with self.client.chat.completions.stream(**body, stream_options={"include_usage": True}) as events:
                whole = events.until_done().current_completion_snapshot
        else:
            whole = self.client.chat.completions.create(**body)
        message, usage = whole.choices[0].message, whole.usage
        self.history.append(message.model_dump(include={"role", "content", "reasoning_content"}))
        calls = [(each.id, each.function.name, each.function.arguments) for each in message.tool_calls or ()]
        if calls:
            self.history[-1]["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": text}}
                for id, name, text in calls
            ]
        cached, reasoning = usage.prompt_tokens_details.cached_tokens, usage.completion_tokens_details.reasoning_tokens
        return message.content, calls, whole.choices[0].finish_reason, (usage.prompt_tokens, cached, reasoning)

    def answer(self, calls):
        self.history += [{"role": "tool", "tool_call_id": id, "content": f"Found {text}"} for id, _, text in calls]

    def extract(self):
        whole = self.client.chat.completions.parse(model="m", messages=self.history, response_format=Facts)
        return whole.choices[0].message.parsed


class Responses(Chat):
    api = path = "responses"

    def ask(self, stream=False):
        body = {"model": "m", "instructions": "Be brief.", "input": self.history, "store": False}
        body |= {"tools": [{"type": "function", **FUNCTION}], "reasoning": {"summary": "auto"}}
        if stream:
            with self.client.responses.stream(**body) as events:
                events = list(events)
            whole = events[-1].response
            assert (
                "".join(each.delta for each in events if each.type.endswith("output_text.delta")) == whole.output_text
            )
        else:
            whole = self.client.responses.create(**body)
        self.history += [each.model_dump(exclude_none=True, warnings=False) for each in whole.output]
        calls = [(each.call_id, each.name, each.arguments) for each in whole.output if each.type == "function_call"]
        finish, usage = whole.incomplete_details.reason if whole.incomplete_details else whole.status, whole.usage
        cached, reasoning = usage.input_tokens_details.cached_tokens, usage.output_tokens_details.reasoning_tokens
        return whole.output_text, calls, finish, (usage.input_tokens, cached, reasoning)

    def answer(self, calls):
        for id, _, text in calls:
            self.history.append({"type": "function_call_output", "call_id": id, "output": f"Found {text}"})

    def extract(self):
        return self.client.responses.parse(model="m", input=self.history, text_format=Facts).output_parsed


class Claude(Chat):
    api, path = "anthropic", "messages"

    def connect(self, model, key):
        url = model.url.removesuffix("/v1")
        return anthropic.Anthropic(base_url=url, api_key=key, max_retries=0, _strict_response_validation=True)

    def ask(self, stream=False):
        body = {"model": "m", "max_tokens": 99, "system": "Be brief.", "messages": self.history}
        body["tools"] = [{"name": "find", "description": "Finds an order.", "input_schema": SCHEMA}]
        body |= {"thinking": {"type": "adaptive", "display": "summarized"}, "cache_control": {"type": "ephemeral"}}
        if stream:
            with self.client.messages.stream(**body) as events:
                whole = events.get_final_message()
        else:
            whole = self.client.messages.create(**body)
        self.history.append({"role": "assistant", "content": whole.content})
        text = "".join(each.text for each in whole.content if each.type == "text")
        calls = [(each.id, each.name, json.dumps(each.input)) for each in whole.content if each.type == "tool_use"]
        usage = whole.usage
        cached, reasoning = usage.cache_read_input_tokens, usage.output_tokens_details.thinking_tokens
        tokens = usage.input_tokens + cached + usage.cache_creation_input_tokens
        return text, calls, whole.stop_reason, (tokens, cached, reasoning)

    def answer(self, calls):
        self.say([{"type": "tool_result", "tool_use_id": id, "content": f"Found {text}"} for id, _, text in calls])

    def extract(self):
        whole = self.client.messages.parse(model="m", max_tokens=99, messages=self.history, output_format=Facts)
        return whole.parsed_output


@pytest.fixture
def model():
    with ScriptedModel(api_key="k") as model:
        yield model


@pytest.fixture(params=[Chat, Responses, Claude])
def talk(request, model):
    talk = request.param(model)
    with talk.client:
        yield talk


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_loop_with_reasoning_looks_the_same_on_every_wire(model, talk, stream):
    finding = [call("find", id="a long enough order id"), call("find")]
    model.script(
        reply("Let me 看看", reasoning="Look it up", calls=finding), reply("Shipped.", reasoning="Done"), "Bye"
    )
    text, calls, _, first = talk.say("Where is it?").ask(stream)
    assert (text, [each[1:] for each in calls]) == ("Let me 看看", [(each.name, each.arguments) for each in finding])
    assert first == (model.requests[0].tokens, 0, 3)
    talk.answer(calls)
    text, _, _, second = talk.ask(stream)
    assert (text, second[1]) == ("Shipped.", first[0])
    assert talk.say("Thanks").ask(stream)[3][1] == model.requests[2].cached_tokens == second[0]

    _, middle, last = model.requests
    assert (last.api, last.path, last.system) == (talk.api, f"/v1/{talk.path}", "Be brief.")
    assert [each["role"] for each in last.messages] == "system user assistant tool tool assistant user".split()  # noqa: SIM905
    assert middle.tool_results == [f"Found {each.arguments}" for each in finding]
    assert (middle.last_user_text, last.last_user_text) == ("Where is it?", "Thanks")
    assert last.tools == [{"type": "function", "function": FUNCTION}]
    assert last.reasoning == ["Look it up", "Done"]
    assert model.stored == 0


@pytest.mark.parametrize("stream", [False, True])
def test_a_cut_off_reply_says_why(model, talk, stream):
    model.script(reply("Half", finish="length"), reply("Half", finish="content_filter"))
    expected = {
        "chat": ["length", "content_filter"],
        "responses": ["max_output_tokens", "content_filter"],
        "anthropic": ["max_tokens", "refusal"],
    }
    assert [talk.say("Hi").ask(stream)[2] for _ in range(2)] == expected[talk.api]


def test_a_stream_can_be_held_and_can_end_early(model, talk):
    go = threading.Event()
    model.script(reply("alpha beta gamma", hold_after=2, until=go, finish=None), raw({"type": "ping"}))
    history = "input" if talk.api == "responses" else "messages"
    body = {"model": "m", "stream": True, history: talk.say("Hi").history}
    body |= {"max_tokens": 99} if talk.api == "anthropic" else {}
    with httpx.Client(trust_env=False, headers=talk.client.auth_headers | {"anthropic-version": "2023-06-01"}) as http:
        with http.stream("POST", f"{model.url}/{talk.path}", json=body) as answer:
            reads, text = answer.iter_text(), ""
            while "beta" not in text:
                text += next(reads)
            assert "gamma" not in text
            go.set()
            assert '" gamma"' in "".join(reads).strip().splitlines()[-1]
        name = "" if talk.api == "chat" else "event: ping\n"
        assert http.post(f"{model.url}/{talk.path}", json=body).text == name + 'data: {"type":"ping"}\n\n'


def test_structured_output(model, talk):
    assert talk.say("Hi").extract() == Facts(facts=[], score=0)
    model.on_structured("Facts", lambda request: {"facts": [request.last_user_text], "score": 2})
    assert talk.extract() == Facts(facts=["Hi"], score=2)
    assert model.stored == (2 if talk.api == "responses" else 0)


def test_errors_come_in_the_providers_form(model, talk):
    model.script(fail(429, "Slow down", retry_after=3), "Fine")
    with pytest.raises((openai.RateLimitError, anthropic.RateLimitError), match="Slow down") as caught:
        talk.say("Hi").ask()
    assert caught.value.response.headers["Retry-After"] == "3"
    assert talk.api != "anthropic" or caught.value.body["error"]["type"] == "rate_limit_error"
    assert talk.ask()[3][1] == 0, "A failed request leaves nothing in the cache."
    with pytest.raises((openai.AuthenticationError, anthropic.AuthenticationError)):
        type(talk)(model, "wrong").say("Hi").ask()
    model.context_size = 5
    with pytest.raises(REFUSED, match=r"context (length|window)|prompt is too long"):
        talk.say("Hi").ask()
    model.apis = {"chat", "responses", "anthropic"} - {talk.api}
    with pytest.raises((openai.NotFoundError, anthropic.NotFoundError)):
        talk.ask()


def test_a_blocked_word_is_refused_wherever_it_stands(model, talk):
    model.blocked = ["Found"]
    model.script(call("find", id="1"))
    talk.answer(talk.say("Hi").ask()[1])
    with pytest.raises(REFUSED, match="Content Exists Risk"):
        talk.ask()


def test_kimis_call_ids_count_on_and_no_others_are_taken(model, talk):
    model.call_ids = "kimi"
    model.respond = lambda request: [call("find", id="1")] * 2
    talk.answer(talk.say("Hi").ask()[1])
    talk.answer(calls := talk.ask()[1])
    assert [each[0] for each in calls] == ["functions.find:2", "functions.find:3"]
    model.call_ids, talk.history = None, []
    talk.answer(talk.say("Hi").ask()[1])
    model.call_ids = "kimi"
    with pytest.raises(REFUSED, match=r"functions\.NAME"):
        talk.ask()


def test_truncation_drops_the_oldest_messages_in_silence(model, talk):
    model.truncate_at = 300
    model.respond = lambda request: "Fine"
    sizes = [talk.say(letter * 350).ask()[3][0] for letter in "abc"]
    assert [each["content"][0] for each in model.requests[-1].messages] == list("BFbFc")
    assert sizes[0] + 100 < sizes[1] < sizes[2] < sizes[1] + 10
    assert talk.say("d" * 3500).ask()[3][0] == 300


def test_tools_can_need_the_responses_api(model):
    model.tools_need_responses = True
    model.script("Fine")
    with pytest.raises(openai.BadRequestError, match="use /v1/responses"):
        Chat(model).say("Hi").ask()
    assert Responses(model).say("Hi").ask()[0] == "Fine"


@pytest.mark.parametrize("kind", [Chat, Responses])
def test_azures_routes_and_key(model, kind):
    model.respond = lambda request: request.path
    root, talk = model.url.removesuffix("/v1"), kind(model)
    talk.client = openai.OpenAI(base_url=f"{root}/openai/v1", api_key="k")
    assert talk.say("Hi").ask()[0] == f"/openai/v1/{kind.path}"
    talk.client = openai.AzureOpenAI(azure_endpoint=root, api_key="k", api_version="2025-04-01-preview")
    assert talk.say("Hi").ask()[0] in ("/openai/responses", "/openai/deployments/m/chat/completions")
    talk.client = talk.client.with_options(api_key="wrong")
    with pytest.raises(openai.AuthenticationError, match="subscription key"):
        talk.ask()
    assert httpx.post(f"{root}/openai/responses", headers={"api-key": "k"}, trust_env=False).status_code == 404
