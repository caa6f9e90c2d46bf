"""What the client makes of the streams that providers really send."""

import asyncio
import json
import random

import pytest
import uvloop
from support.model_client import Heard, after, ask, chat_model, chunk, failure, fragment, said, schemas

from scrubjay.models.draft import Draft
from scrubjay.models.history import History
from scrubjay.models.sse import EventStream
from scrubjay.models.wires.chat import ChatWire
from scrubjay.testing import ScriptedModel, call, raw, reply

STOP = chunk("stop")


def reading(listener, tools):
    draft = Draft(History("", [], tools, None, "chat"), listener, lambda _: None)
    return draft, EventStream(draft, ChatWire.read_event)


@pytest.fixture
def server():
    with ScriptedModel() as model:
        yield model


async def test_text_reasoning_calls_and_usage_arrive(server):
    server.script(reply("Sure, 好的", reasoning="They want mail.", calls=[call("send", to="李"), call("ping")]))
    heard = Heard()
    answer = await ask(server, listener=heard)
    assert (heard.shown, heard.thoughts) == (answer.content, answer.reasoning) == ("Sure, 好的", "They want mail.")
    assert [(each["name"], each["args"]) for each in answer.tool_calls] == [("send", {"to": "李"}), ("ping", {})]
    assert answer.usage["input_tokens"] == server.requests[0].tokens


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
@pytest.mark.parametrize("drop", [False, True])
def test_tokens_that_gather_on_a_busy_node_all_arrive(server, run, drop):
    words = [f"{number} " for number in range(30)]
    server.respond = lambda _: raw(*(chunk(content=word) for word in words), STOP, delay=0.002, drop=drop)
    listeners = [Heard() for _ in range(100)]

    async def ask_all():
        async with chat_model(server, model_retries=0) as model:
            await asyncio.gather(*(model.reply("", [said("user", "Hi")], [], heard) for heard in listeners))

    run(ask_all())
    assert {heard.shown for heard in listeners} == {"".join(words)}


def test_the_listener_is_called_once_for_a_read():
    heard = Heard()
    reading(heard, [])[1].feed(f"data: {json.dumps(chunk(content='a'))}\n\n".encode() * 100)
    assert (heard.shown, heard.calls) == ("a" * 100, 1)


@pytest.mark.parametrize(("finish", "code"), [("length", "reply_too_long"), (None, "reply_cut_off")])
@pytest.mark.parametrize("arguments", ['{"amount": 10', '{"amount": 10}'])
async def test_a_cut_reply_is_an_error_even_if_its_call_looks_whole(server, finish, code, arguments):
    server.script(reply("Refunding", calls=[call("refund", arguments)], finish=finish))
    heard = Heard()
    assert (await failure(server, listener=heard)).code == code
    assert heard.shown == "Refunding"


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (raw(chunk(content="Hal"), "data: [DONE]\n\n"), "reply_cut_off"),
        (raw(chunk(content="Hal"), drop=True), "reply_cut_off"),
        (raw(chunk(content="Hal"), 'data: {"choices": [{"del'), "reply_cut_off"),
        (raw(chunk("error", content="Hal")), "reply_cut_off"),
        (raw(chunk("content_filter", content="Hal")), "content_filtered"),
        (raw(chunk(content="Hal"), {"error": {"message": "Overloaded"}}, STOP), "model_unavailable"),
        (raw(chunk(content="Hal"), {"error": {"message": "Slow down", "code": 429}}), "model_rate_limited"),
        (raw(chunk(content="Hal"), 'error: {"code": 500, "message": "Out of memory"}\n\n'), "model_unavailable"),
        (raw(chunk(content="Hal"), "data: {lost text\n\n", STOP), "model_bad_response"),
        (raw(chunk(content="Hal"), {"choices": "nonsense"}, STOP), "model_bad_response"),
        (raw(chunk(content="Hal"), chunk(content=5), STOP), "model_bad_response"),
    ],
)
async def test_a_broken_stream_names_its_cause_and_leaves_the_text(server, answer, code):
    server.script(answer)
    heard = Heard()
    assert (await failure(server, listener=heard)).code == code
    assert heard.shown == "Hal"


@pytest.mark.parametrize(
    "answer",
    [
        raw({"choices": []}, {"id": "x"}, ": ping\n\n", chunk(content=None), chunk(content="你好"), STOP),
        raw(*(bytes([byte]) for byte in 'data:{"choices":[{"delta":{"content":"你好"}}]}\r\n\r\n'.encode()), STOP),
        raw("\ufeffdata: " + json.dumps(chunk("stop", content="你好"))),
        raw('event: message\ndata: {"choices":\ndata: [{"delta": {"content": "你好"}}]}\n\n', STOP),
        raw(chunk(content=[{"type": "text", "text": "你好"}]), STOP),
        raw(chunk(refusal="你"), chunk(refusal="好"), STOP),
        raw(chunk("stop", content="你好"), drop=True),
        raw(chunk("stop", content="你好", role="assistant"), "data: [DONE]\n\n", *[": open\n\n"] * 10_000, delay=0.02),
        raw(
            json.dumps({"choices": [{"message": {"content": "你好"}, "finish_reason": "stop"}]}, indent=2),
            content_type="application/json",
        ),
    ],
)
async def test_odd_but_complete_streams_are_accepted(server, answer):
    server.script(answer)
    result = await ask(server, model_retries=0)
    assert result.content == "你好"
    assert min(result.usage["input_tokens"], result.usage["output_tokens"]) > 0


async def test_repeated_usage_is_not_added_up(server):
    counts = [{"usage": {"prompt_tokens": 50, "completion_tokens": count}} for count in (1, 2)]
    server.script(raw(chunk(content="a") | counts[0], STOP, counts[1]))
    assert (await ask(server)).usage == {
        "input_tokens": 50,
        "output_tokens": 2,
        "cached_tokens": 0,
        "reasoning_tokens": 0,
    }


async def test_split_pairs_are_joined_and_the_unstorable_is_replaced(server):
    texts = [chunk(content=piece) for piece in ("a\ud83d", "\ude00b\0", "\udc00c\ud83d")]
    calls = [fragment("f", '{"a": "\ud83d', index=0), fragment(None, '\ude00\\u0000\\ud800"}', index=0)]
    server.script(raw(*texts, *calls, STOP, delay=0.005))
    heard = Heard()
    answer = await ask(server, listener=heard)
    assert answer.content == heard.shown == "a😀b\ufffd\ufffdc\ufffd"
    assert answer.tool_calls[0]["args"] == {"a": "😀\ufffd\ufffd"}


@pytest.mark.parametrize(
    ("text", "thoughts", "content"),
    [
        ("\n<think>a <b> c</think>\n\nHello", "a <b> c", "Hello"),
        ("<thin> ice", "", "<thin> ice"),
        ("Use <think> and </think>", "", "Use <think> and </think>"),
        ("<", "", "<"),
    ],
)
async def test_leading_think_tags_are_reasoning(server, text, thoughts, content):
    server.script(raw(*(chunk(content=letter) for letter in text), STOP, delay=0.001))
    heard = Heard()
    answer = await ask(server, listener=heard)
    assert (answer.reasoning, answer.content) == (heard.thoughts, heard.shown) == (thoughts, content)


A, B = ("send", {"n": 1}), ("send", {"n": 2})
FRAGMENTS = {
    "index reused": ([fragment("send", f'{{"n": {n}}}', index=0, id=f"call_0000{n}") for n in (1, 2)], [A, B]),
    "no index or id": ([fragment("send", '{"n"'), fragment(None, ": 1}"), fragment("send", '{"n": 2}', id="")], [A, B]),
    "one id for all": ([fragment("send", f'{{"n": {n}}}', index=0, id="call_00000") for n in (1, 2)], [A, B]),
    "name repeated": ([fragment("send", part, index=0, id="call_00000") for part in ('{"n"', ": 1}", "")], [A]),
    "id changes": ([fragment("send", '{"n"', index=0, id="a"), fragment("send", ": 1}", index=0, id="b")], [A]),
    "index changes": ([fragment("send", '{"n"', index=0), fragment(None, ": 1}", index=1)], [A]),
    "sent twice": ([fragment("send", '{"n": 1}', index=0, id="call_00000")] * 2, [A]),
    "name in pieces": ([fragment("se", index=0), fragment("nd", index=0), fragment(None, '{"n": 1}', index=0)], [A]),
    "placeholder": ([fragment("send", "{}", index=0), fragment(None, '{"n": 1}', index=0)], [A]),
    "an object": ([fragment("send", {"n": 1})], [A]),
    "no arguments": ([fragment("ping", index=0), fragment("send", "", index=0)], [("ping", {}), ("send", {})]),
    "interleaved": (
        [fragment("send", '{"n":', index=n) for n in (1, 2)] + [fragment("", f"{n}}}", index=n) for n in (1, 2)],
        [A, B],
    ),
}


@pytest.mark.parametrize("case", FRAGMENTS)
async def test_fragments_become_whole_calls_that_can_be_sent_back(server, case):
    fragments, expected = FRAGMENTS[case]
    server.script(raw(*fragments, STOP), "Done")
    answer = await ask(server, tools=schemas("send", "ping"))
    assert [(each["name"], each["args"]) for each in answer.tool_calls] == expected
    assert not any("malformed" in each for each in answer.tool_calls)
    assert (await ask(server, after(answer))).content == "Done"


@pytest.mark.parametrize("call_id", ["call_0", "call_same_every_time"])
async def test_an_id_from_an_earlier_step_is_not_used_again(server, call_id):
    server.respond = lambda request: raw(fragment("send", "{}", id=call_id), STOP)
    first = await ask(server)
    second = await ask(server, after(first))
    assert first.tool_calls[0]["id"] != second.tool_calls[0]["id"]


@pytest.mark.parametrize(
    "arguments", ['{"amount": 10', "[1]", '"{}"', "{'a': 1}", '{"a": NaN}', '{"a": 1}{"a": 2}', f'{{"a": {10**30}}}']
)
async def test_arguments_that_are_no_object_are_marked_and_go_back_legally(server, arguments):
    server.script(call("no such/tool", arguments), "Sorry")
    answer = await ask(server)
    assert (answer.tool_calls[0]["malformed"], answer.tool_calls[0]["args"]) == (arguments, {})
    assert (await ask(server, [*after(answer), said("user", "Well?")])).content == "Sorry"


def cut(rng, whole):
    points = sorted(rng.randrange(len(whole) + 1) for _ in range(rng.choice([0, 3, len(whole)])))
    return [whole[start:end] for start, end in zip([0, *points], [*points, len(whole)], strict=True)]


def random_text(rng):
    return "".join(rng.choices(["a", " ", "花", "😀", "\n", "\r", "\u2028", '"', "\\", "}", "{", "data: "], k=12)) + "."


def utf16_pieces(rng, text):
    """As a server written in JavaScript cuts text: between any two UTF-16 units."""
    units = text.encode("utf-16-le")
    halves = "".join(chr(int.from_bytes(units[at : at + 2], "little")) for at in range(0, len(units), 2))
    return [piece.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass") for piece in cut(rng, halves)]


def test_any_framing_of_a_reply_gives_that_reply():
    for seed in range(200):
        rng = random.Random(seed)
        text, thoughts = random_text(rng), random_text(rng)
        calls = [(rng.choice("fg"), {"n": n, "deep": {"text": random_text(rng)}}) for n in range(rng.randrange(4))]
        field = rng.choice(["reasoning", "reasoning_content"])
        index_of = rng.choice([lambda n: n, lambda n: 0, lambda n: None])
        id_of = rng.choice([lambda n: f"call_0000{n}", lambda n: "call_00000", lambda n: "", lambda n: None])
        repeats = rng.random() < 0.3

        chunks = [chunk(**{field: piece}) for piece in utf16_pieces(rng, thoughts)]
        chunks += [chunk(content=piece) for piece in utf16_pieces(rng, text)]
        for n, (name, args) in enumerate(calls):
            pieces = [each for each in utf16_pieces(rng, json.dumps(args, ensure_ascii=rng.random() < 0.5)) if each]
            chunks.append(fragment(name, pieces[0], index=index_of(n), id=id_of(n)))
            for piece in pieces[1:]:
                chunks.append(fragment(repeats and name, piece, index=index_of(n), id=repeats and id_of(n)))
        wire, end = "", rng.choice(["\n", "\r\n"])
        for each in [*chunks, STOP]:
            wire += rng.choice(["", "", f": ping{end}{end}", f"id: 1{end}", f'data: {{"choices": []}}{end}{end}'])
            lines = json.dumps(each, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, None, 0])).split("\n")
            wire += "".join(f"data:{rng.choice(['', ' '])}{line}{end}" for line in lines) + end

        heard = Heard()
        stream, events = reading(heard, schemas("f", "g"))
        for data in cut(rng, wire.encode(errors="backslashreplace")):
            events.feed(data)
        events.end()
        stream.flush(final=True)
        found = stream.calls.finish(set())
        assert (stream.content, stream.reasoning) == (heard.shown, heard.thoughts) == (text, thoughts), seed
        assert [(each["name"], each["args"]) for each in found] == calls, seed
        assert len({each["id"] for each in found} - {""}) == len(calls), seed
        assert stream.finish_reason == "stop", seed
