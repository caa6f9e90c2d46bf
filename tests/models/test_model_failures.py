"""Retries, timeouts, the fallback, and errors that say what to mend."""

import asyncio
import json
import logging
import socket
import threading
import time
import traceback
from contextlib import suppress
from email.utils import formatdate
from types import SimpleNamespace

import psutil
import pytest
from structlog.testing import capture_logs
from support.model_client import Heard, ask, chat_model, chunk, eventually, failure, said

from scrubjay.models import ContextOverflow
from scrubjay.testing import ScriptedModel, call, fail, raw, reply

HI = [said("user", "Hi")]
CANARY = "canary-0123456789"


@pytest.fixture
def server():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def spare():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def nowhere():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield SimpleNamespace(url=f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")


@pytest.fixture
def pauses(monkeypatch):
    """The client's pauses between attempts, recorded and skipped."""
    taken, sleep, main = [], asyncio.sleep, threading.current_thread()

    async def skip(seconds):
        if threading.current_thread() is main and seconds >= 0.25:
            taken.append(seconds)
        else:
            await sleep(seconds)

    monkeypatch.setattr(asyncio, "sleep", skip)
    return taken


@pytest.fixture
async def skip_time(monkeypatch):
    skipped = []
    monkeypatch.setattr(asyncio.get_running_loop(), "time", lambda: time.monotonic() + sum(skipped))

    async def skip(seconds):
        skipped.append(seconds)
        await asyncio.sleep(0.01)

    return skip


async def test_retries_are_bounded_and_wait_as_asked(server, pauses):
    server.script(fail(429, retry_after=7), fail(503, retry_after=formatdate(time.time() + 19, usegmt=True)), "Hello")
    assert (await ask(server)).content == "Hello"
    assert pauses[0] == 7
    assert 1 < pauses[1] <= 19

    server.script(*[fail(500, "Broken", retry_after="soon")] * 3)
    error = await failure(server, model_retries=2)
    assert (error.code, error.retryable, len(server.requests)) == ("model_unavailable", True, 6)
    assert "Broken" in error.message


@pytest.mark.parametrize(
    "limited",
    [
        fail(429),
        fail(503),
        fail(529),
        raw({"type": "error", "error": {"type": "overloaded_error"}}),
        fail(429, "Allocated quota exceeded, please increase your quota limit.", code="insufficient_quota"),
        fail(429, "You exceeded your current quota, please check your plan and billing.", code="insufficient_quota"),
        fail(429, "Your account reached max RPM: 3, please try again after 1 seconds"),
    ],
)
async def test_a_rate_limit_or_an_overload_that_names_no_believable_time_gets_a_real_pause(server, pauses, limited):
    server.script(limited, limited, "Hello")
    assert (await ask(server)).content == "Hello"
    assert 4 <= pauses[0] <= 6
    assert 12 <= pauses[1] <= 18


@pytest.mark.parametrize("limited", [fail(429, retry_after=3600), fail(429, "Quota exceeded. Please retry in 3600s.")])
async def test_a_long_retry_after_is_passed_on_at_once(server, pauses, limited):
    server.script(limited)
    error = await failure(server, model_retries=2)
    assert (error.code, error.retry_after, pauses) == ("model_rate_limited", 3600, [])


@pytest.mark.parametrize(("second", "shown"), [("Anew", "Anew"), (call("send"), "")])
async def test_a_retry_after_output_resets_the_listener(server, pauses, second, shown):
    server.script(reply("Half a", finish=None), fail(500), second)
    heard = Heard()
    assert (await ask(server, listener=heard)).content == heard.shown == shown
    assert heard.resets == 1


async def test_text_stays_when_no_retry_has_any(server, pauses):
    server.script(reply("Half a", finish=None), fail(500))
    heard = Heard()
    await failure(server, listener=heard, model_retries=1)
    assert (heard.shown, heard.resets) == ("Half a", 0)


async def test_an_empty_reply_is_retried_and_then_an_error(server, pauses):
    server.script("", "Hello", reply(" \n", reasoning="Only thoughts"))
    assert (await ask(server)).content == "Hello"
    assert (await failure(server)).code == "empty_reply"


@pytest.mark.parametrize(
    ("answer", "code", "names"),
    [
        (fail(401), "model_key_refused", "OPENAI_API_KEY"),
        (fail(400, "API key not valid. Please pass a valid API key."), "model_key_refused", "OPENAI_API_KEY"),
        (fail(403, "Region not supported"), "model_key_refused", "Region"),
        (fail(404, "The model `main` does not exist"), "model_not_found", "SCRUBJAY_MODEL"),
        (fail(404, "model 'main' not found"), "model_not_found", "SCRUBJAY_MODEL"),
        (fail(400, "Model Not Exist"), "model_not_found", "SCRUBJAY_MODEL"),
        (raw("404 page not found", status=404), "model_not_found", "OPENAI_BASE_URL"),
        (raw("<html>\n<p>Welcome\n</html>", content_type="text/html"), "model_not_found", "OPENAI_BASE_URL"),
        (raw(status=308), "model_not_found", "OPENAI_BASE_URL"),
        (fail(429, "See https://platform.openai.com/docs", code="insufficient_quota"), "model_quota", "credit"),
        (fail(429, "Free allocated quota exceeded.", code="insufficient_quota"), "model_quota", "credit"),
        (fail(429, "您的账户已欠费,请充值后重试", code="1113"), "model_quota", "credit"),
        (fail(429, "Your account is suspended due to insufficient balance"), "model_quota", "credit"),
        (fail(400, "Your credit balance is too low to access the API."), "model_quota", "credit"),
        (fail(400, "Content Exists Risk"), "content_filtered", "filter"),
        (fail(400, "The request was rejected because it was considered high risk"), "content_filtered", "filter"),
        (fail(400, "系统检测到输入或生成内容可能包含不安全或敏感内容", code="1301"), "content_filtered", "filter"),
        (fail(400, "Invalid prompt: your prompt was flagged as", code="invalid_prompt"), "content_filtered", "filter"),
        (fail(502, "Output data may contain inappropriate content."), "content_filtered", "filter"),
        (fail(400, code="data_inspection_failed"), "content_filtered", "filter"),
        (fail(400, "main does not support tools"), "model_bad_request", "tool calls"),
        (fail(400, "temperature must be 1"), "model_bad_request", "SCRUBJAY_TEMPERATURE. It said: temperature must"),
        (fail(400, "Range of max_tokens should be [1, 8192]"), "model_bad_request", "max_tokens"),
        (reply("Long", finish="length"), "reply_too_long", "SCRUBJAY_MAX_REPLY_TOKENS"),
    ],
)
async def test_what_a_retry_cannot_mend_fails_at_once_and_says_what_can(server, answer, code, names):
    server.script(answer)
    error = await failure(server, model_retries=2)
    assert (error.code, error.retryable, len(server.requests)) == (code, False, 1)
    assert names in error.message


async def test_an_unreachable_model_is_named(nowhere):
    error = await failure(nowhere)
    assert (error.code, error.retryable) == ("model_unreachable", True)
    assert "OPENAI_BASE_URL" in error.message
    assert nowhere.url.removesuffix("/v1") in error.message


@pytest.mark.parametrize(
    ("status", "error", "limit"),
    [
        (400, "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens", 8192),
        (400, {"message": "Your input exceeds the context window of this model."}, None),
        (400, "The decoder prompt (length 9000) is longer than the maximum model length of 8192.", 8192),
        (400, "Input length (9000) exceeds model's maximum context length (8192).", 8192),
        (400, {"type": "exceed_context_size_error", "n_prompt_tokens": 9000, "n_ctx": 8192}, 8192),
        (400, "request (9000 tokens) exceeds the available context size (8192 tokens)", 8192),
        (500, "Context size has been exceeded.", None),
        (400, "InternalError.Algo.InvalidParameter: Range of input length should be [1, 8192]", 8192),
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192),
        (400, "prompt is too long: 9000 tokens > 8192 maximum", 8192),
        (400, "The input token count (9000) exceeds the maximum number of tokens allowed (8192).", 8192),
        (400, "Your request exceeded model token limit: 8192", 8192),
        (400, "Prompt contains 9000 tokens, too large for model with 8192 maximum context length", 8192),
        (400, "Prompt 超长", None),
        (413, "", None),
        (200, {"message": "This model's maximum context length is 8,192 tokens", "code": 400}, 8192),
    ],
)
async def test_overflow_is_recognised_and_left_to_the_caller(server, status, error, limit):
    server.script(raw({"error": error} if status == 200 else json.dumps({"error": error}), status=status))
    caught = await failure(server, model_retries=2, fallback_model="spare")
    assert isinstance(caught, ContextOverflow)
    assert (caught.limit, len(server.requests)) == (limit, 1)


async def test_no_key_is_in_an_error_or_a_log(server, nowhere, caplog):
    caplog.set_level(logging.DEBUG)
    in_url = server.url.replace("//", f"//user:{CANARY}@") + f"?key={CANARY}"
    server.respond = lambda request: fail(400, f"{'x' * 390}{CANARY}" if len(server.requests) % 2 else f"Bad {CANARY}")
    with capture_logs() as logs:
        errors = [await failure(server, model_api_key=CANARY) for _ in range(2)]
        errors += [await failure(server, base_url=in_url, model_api_key="other") for _ in range(2)]
        errors.append(await failure(nowhere, base_url=f"{nowhere.url}/{CANARY}?key={CANARY}"))
        server.script(raw({"error": {"message": CANARY}}), fail(400, "Bad key canary-01***789"))
        errors += [await failure(server, model_api_key=CANARY) for _ in range(2)]
        server.api_key = "right"
        errors.append(await failure(server, model_api_key=CANARY))
    assert [error.__context__ for error in errors] == [None] * 8
    assert "canary" not in f"{[traceback.format_exception(error) for error in errors]} {logs} {caplog.text}"


async def test_a_model_that_is_silent_for_70_seconds_survives_the_defaults(server, skip_time):
    for hold_after in (0, 1):
        go, heard = threading.Event(), Heard()
        server.requests.clear()
        server.script(reply("one two", hold_after=hold_after, until=go))
        asking = asyncio.create_task(ask(server, listener=heard))
        await eventually(lambda: server.requests and heard.calls == hold_after)  # noqa: B023
        await skip_time(70)
        go.set()
        assert (await asking).content == "one two"
    assert server.aborted == 0


@pytest.mark.parametrize(("start", "setting"), [("", "FIRST_TOKEN_TIMEOUT"), ("Hal", "STALL_TIMEOUT")])
async def test_keep_alives_do_not_hide_a_silent_model(server, skip_time, start, setting):
    server.script(raw(chunk(content=start), *[": busy\n\n", chunk(content="")] * 10_000, delay=0.002))
    heard = Heard()
    asking = asyncio.create_task(failure(server, listener=heard))
    await eventually(lambda: server.requests and heard.shown == start)
    for _ in range(7):
        await skip_time(50)
    await eventually(asking.done)
    assert f"SCRUBJAY_{setting}" in asking.result().message
    await eventually(lambda: server.aborted == 1)


async def test_a_steady_reply_may_outlast_both_timeouts(server, skip_time):
    server.script(reply("word " * 12, delay=0.02))
    heard = Heard()
    asking = asyncio.create_task(ask(server, listener=heard))
    while not asking.done():
        calls = heard.calls
        await eventually(lambda: heard.calls > calls or asking.done())  # noqa: B023
        await skip_time(100)
    assert asking.result().content == "word " * 12


@pytest.mark.parametrize("answer", [reply("a b", hold_after=1, until=threading.Event()), reply("a", first_delay=600)])
async def test_cancelling_aborts_the_request(server, answer):
    server.script(answer)
    heard = Heard()
    async with chat_model(server) as model:
        asking = asyncio.create_task(model.reply("", HI, [], heard))
        await eventually(lambda: server.requests and heard.calls == answer.hold_after)
        asking.cancel()
        with pytest.raises(asyncio.CancelledError):
            await asking
        await eventually(lambda: server.aborted == 1)


async def test_connections_are_reused_and_not_capped(server):
    def connections():
        return {each.laddr for each in psutil.Process().net_connections() if each.raddr[1:] == (server.port,)}

    go = threading.Event()
    server.respond = lambda request: reply("Hello", until=go)
    async with chat_model(server) as model:
        asking = asyncio.gather(*(model.reply("", HI, []) for _ in range(150)))
        await eventually(lambda: len(server.requests) == 150)
        go.set()
        await asking
        before = connections()
        await model.reply("", HI, [])
        assert before
        assert connections() == before


async def test_the_fallback_answers_at_once_until_the_main_model_is_back(server, spare, pauses, skip_time):
    server.script(reply("Half", finish=None), "Back", "Still back")
    spare.respond = lambda request: "Spare"
    fallback = {"model": "spare", "base_url": spare.url}
    async with chat_model(server, model_api_key=CANARY, extra_body={"top_k": 1}, fallback_model=fallback) as model:
        heard = Heard()
        assert [(await model.reply("", HI, [], each)).content for each in (heard, None, None)] == ["Spare"] * 3
        assert (heard.shown, len(server.requests), pauses) == ("Spare", 1, [])
        await skip_time(31)
        # Only one of these tries the main model.
        probing = await asyncio.gather(*(model.reply("", HI, []) for _ in range(3)))
        assert [each.content for each in probing] == ["Back", "Spare", "Spare"]
        assert (await model.reply("", HI, [])).content == "Still back"
    assert "Authorization" not in spare.requests[0].headers
    assert "top_k" not in spare.requests[0].body


async def test_a_resting_main_model_is_asked_if_the_fallback_fails(server):
    server.script(fail(500), "Spare", fail(500), "Main")
    async with chat_model(server, fallback_model="spare", model_retries=0) as model:
        assert [(await model.reply("", HI, [])).content for _ in range(2)] == ["Spare", "Main"]
    assert [request.body["model"] for request in server.requests] == ["main", "spare", "spare", "main"]


async def test_when_both_fail_both_causes_are_given(nowhere, spare):
    spare.api_key = "right"
    error = await failure(nowhere, fallback_model={"model": "spare", "base_url": spare.url})
    assert "OPENAI_BASE_URL" in error.message
    assert "model_api_key in fallback_model" in error.message


async def test_a_proxy_is_not_used_for_a_model_on_this_machine(server, nowhere, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", nowhere.url.removesuffix("/v1"))
    server.script("Direct")
    assert (await ask(server, model_retries=0)).content == "Direct"


async def test_a_proxy_is_used_for_any_other_host(server, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1"))
    server.script("Relayed")
    # Still loopback, but not one of the names that go direct.
    host = f"127.0.0.2:{server.port}"
    assert (await ask(server, base_url=f"http://{host}/v1", model_retries=0)).content == "Relayed"
    assert server.requests[0].headers["Host"] == host


async def test_a_kept_connection_that_the_server_closes_costs_no_retry():
    async def answer_once(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        body = b'data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        with suppress(asyncio.IncompleteReadError):
            await reader.readuntil(b"POST")
        writer.close()

    async with await asyncio.start_server(answer_once, "127.0.0.1") as listening:
        address = SimpleNamespace(url=f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}/v1")
        async with chat_model(address, model_retries=0) as model:
            assert [(await model.reply("", HI, [])).content for _ in range(3)] == ["Hi"] * 3
