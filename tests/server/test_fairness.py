"""One caller, one bad file or one hanging model must not hold up the others."""

import asyncio
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from types import SimpleNamespace

import httpx
import psycopg
import pytest
from fastapi import Request, Response
from pydantic import TypeAdapter, ValidationError
from sse_starlette import EventSourceResponse
from starlette.requests import ClientDisconnect
from support.remembering import extractor
from support.servers import KEY, wait_for

from scrubjay.infra import giving_way, loops, postgres
from scrubjay.infra.errors import Refusal
from scrubjay.infra.settings import Settings
from scrubjay.memory.archive import Archive
from scrubjay.server import app, charging, metering, side_threads
from scrubjay.server.identity import Identity
from scrubjay.testing import ScriptedModel, call, reply


def test_a_file_with_wrong_field_names_costs_a_handful_of_errors(user):
    wrong = {
        "conversations": [{"id": number, "messages": [{"who": "me", "text": "Hi"}] * 100} for number in range(100)]
    }
    with pytest.raises(ValidationError) as refusal:
        Archive.model_validate(wrong)
    assert refusal.value.error_count() == 4

    answer = user.post("/v1/memories/import", wrong)
    assert (answer.status_code, "conversations.0.messages.0.role" in answer.text) == (422, True)


def test_a_body_that_would_swell_when_parsed_is_refused(user):
    keys = user.post("/v1/threads/t/messages", {f"field_{number}": 0 for number in range(10_001)})
    assert (keys.status_code, "10,000 keys" in keys.text) == (422, True)
    values = user.request("POST", "/v1/memories/import", content=b"[" + b"{}," * 3_300_000 + b"{}]")
    assert (values.status_code, "commas" in values.text) == (413, True)
    messages = [{"role": "user", "content": [{"type": "text"}] * 200_000}]
    parts = user.post("/v1/chat/completions", {"model": "scrubjay", "messages": messages})
    assert (parts.status_code, "200,000 JSON objects" in parts.text) == (413, True)


def test_a_users_writes_wait_without_holding_the_pools_connections(shared_site, server, user, name, model):
    model.respond = lambda _: "Hello."
    user.post("/v1/memories", {"text": "I own a kayak"})
    blocked = "select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
    with ThreadPoolExecutor(42) as pool:
        with psycopg.connect(shared_site.settings["postgres_url"]) as slow_write:
            slow_write.execute("select from users where id = %s for no key update", [name])
            writes = [pool.submit(user.post, "/v1/memories", {"text": f"I own {n} hens"}) for n in range(30)]
            wait_for(lambda: shared_site.sql(blocked)[0][0] >= 2)
            assert user.get("/v1/threads")["items"] == []
            turns = [pool.submit(user.say, f"t{n}", "Hello") for n in range(12)]
            wait_for(lambda: shared_site.sql(blocked)[0][0] >= 4)

            assert server.user(f"not-{name}").say("t", "Hello").status == "completed"
            assert shared_site.sql(blocked)[0][0] < 10
        assert {write.result().status_code for write in writes} == {201}
        assert {turn.result().status for turn in turns} == {"completed"}


def test_runs_that_wait_for_their_model_do_not_keep_their_users_next_ones_waiting(server, user, name, model, go):
    long, asked = "A long message. " * 300, []

    def respond(request):
        if long.strip() in str(request.messages):
            asked.append(request)
            return reply("Hello there.", hold_after=1, until=go)
        return "Hello."

    def send(thread):
        return user.post(f"/v1/threads/{thread}/messages", {"message": long}, headers={"Accept": "application/json"})

    model.respond, other = respond, server.user(f"not-{name}")
    other.say("t", "Hello")
    with ThreadPoolExecutor(4) as pool:
        answers = [pool.submit(send, thread) for thread in range(4)]
        try:
            wait_for(lambda: other.say("t", "Hello") and len(asked) == 4)
        finally:
            go.set()
    assert [answer.result().status_code for answer in answers] == [200] * 4


def test_requests_are_counted_for_each_caller_and_minute(monkeypatch):
    meter = metering.RequestMeter(Settings(api_key=KEY, requests_per_minute=2, service_requests_per_minute=3))
    monkeypatch.setattr(metering, "time", type("Clock", (), {"time": lambda: now}))
    for now in (0, 60):  # noqa: B007
        for caller, limit in ((Identity("ana"), 2), (Identity("bo"), 2), (Identity("ana", trusted=True), 3)):
            for _ in range(limit):
                meter.count(caller)
            with pytest.raises(Refusal, match=f"{limit} requests"):
                meter.count(caller)


@pytest.fixture
def clock(monkeypatch):
    """Time passes only in sleeping, and CPU time only when the test says so."""
    clock = SimpleNamespace(now=0.0, cpu=0.0)

    def sleep(seconds):
        clock.now += seconds

    async def wait(seconds):
        sleep(seconds)

    monkeypatch.setattr(charging, "asyncio", SimpleNamespace(sleep=wait, Lock=asyncio.Lock, timeout=asyncio.timeout))
    fake = SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: clock.cpu, sleep=sleep)
    for module in (charging, giving_way, loops, postgres, side_threads):
        monkeypatch.setattr(module, "time", fake)
    return clock


async def test_a_caller_who_has_spent_their_share_waits_while_others_chat(clock):
    others = SimpleNamespace(others_than=lambda _: True)
    charges = charging.Charges(0.1, others)

    async def wait_of(user, route, cpu, size=0, steps=200):
        async def work():
            for _ in range(steps):
                await asyncio.sleep(0)
                clock.cpu += cpu / steps
            return clock.now

        asked = clock.now
        return round(await charges.run(user, route, size, work) - asked, 3)

    async def seconds_of(*request, **options):
        return round(await wait_of(*request, **options))

    assert [await wait_of("ana", "list", 0.001) for _ in range(2)] == [0, 0]
    assert [await seconds_of("ana", "search", 0.99) for _ in range(7)] == [0, 0, 0, 0, 10, 10, 10]
    assert [await wait_of("ana", "list", 0.001) for _ in range(2)] == [0.005, 0.005]
    assert await seconds_of("ana", "send", 0, size=300_000) == 10
    assert [await seconds_of("bo", "stall", 0.409, steps=1) for _ in range(2)] == [0, 10]
    assert [await seconds_of(None, "search", 1) for _ in range(7)] == [0] * 7
    await wait_of("ana", "import", 1000)
    assert await seconds_of("ana", "search", 1) == 30
    others.others_than = lambda _: False
    assert await wait_of("ana", "search", 1) == await wait_of("ana", "list", 0.001) == 0


async def test_what_a_stream_of_events_costs_later_makes_its_users_next_one_wait(clock):
    meter, closed = metering.RequestMeter(Settings(api_key=KEY, caller_share=0.5)), []

    async def events():
        try:
            clock.cpu += 0.409
            yield b"the whole thread"
            yield b"a token"
        finally:
            closed.append(True)

    async def read(request):
        return request

    async def handle(_):
        return EventSourceResponse(events())

    meter.chatting.turn_begins("bo")
    began = []
    for _ in range(2):
        response = await meter.serve(Identity("ana"), metering.Route("join", read, handle), request_of("GET"), 0)
        began.append(round(clock.now))
        assert await anext(response.body_iterator) == b"the whole thread"
        await response.body_iterator.aclose()
    assert (began, closed) == ([0, 2], [True, True])


@pytest.mark.parametrize(("cpu", "waits"), [(0, False), (1, True)])
async def test_a_stream_that_was_idle_for_hours_is_charged_only_for_its_next_event(clock, cpu, waits):
    charges = charging.Charges(0.05, SimpleNamespace(others_than=lambda _: True))

    async def events():
        for _ in range(4 * 3600):
            clock.cpu += 0.001
            asyncio.get_running_loop().call_soon(setattr, clock, "now", clock.now + 1)
            await asyncio.sleep(0)
        clock.cpu += cpu
        yield b"news"

    assert [chunk async for chunk in charges.follow("ana", "events", events())] == [b"news"]
    began = clock.now
    await charges.run("ana", "events", 0, lambda: asyncio.sleep(0))
    assert (clock.now > began) == waits


async def test_a_routes_first_call_goes_alone_and_costly_ones_go_two_at_once():
    charges, running, at_once = charging.Charges(0.1, SimpleNamespace(others_than=lambda _: True)), set(), []

    async def work():
        running.add(asyncio.current_task())
        for _ in range(10):
            await asyncio.sleep(0)
        at_once.append(len(running))
        running.remove(asyncio.current_task())

    await asyncio.gather(*(charges.run("ana", "send", 5000, work) for _ in range(4)))
    assert at_once == [1, 2, 1, 1]


async def test_a_first_call_that_waits_for_the_next_does_not_keep_it_out(monkeypatch):
    monkeypatch.setattr(charging, "_SECONDS_FOR_A_FIRST_CALL", 0.01)
    charges, both = charging.Charges(0.1, SimpleNamespace(others_than=lambda _: True)), asyncio.Barrier(2)
    calls = asyncio.gather(*(charges.run("ana", "wait", 0, both.wait) for _ in range(2)))
    assert sorted(await asyncio.wait_for(calls, 60)) == [0, 1]


def test_only_the_recent_turns_of_others_are_reason_to_wait(clock):
    turns = giving_way.Chatting()
    assert not turns.others_than("ana")
    for clock.now, user in ((0, "bo"), (1, "ana"), (2, "ana")):
        turns.turn_begins(user)
    assert [turns.others_than(user) for user in ("ana", "bo", None)] == [True, True, True]
    clock.now = 31
    assert [turns.others_than(user) for user in ("ana", "bo", None)] == [False, True, True]


@pytest.mark.parametrize(("user", "pause"), [("ana", 1.5), ("bo", 0)])
def test_a_threads_work_is_charged_and_gives_way_to_others_turns_for_two_seconds(clock, user, pause):
    turns, usual = giving_way.Chatting(), sys.getswitchinterval()
    turns.turn_begins("bo")

    def long_work():
        clock.cpu = 0.5
        for _ in range(300):
            clock.now += 0.011
            turns.turn_begins("bo")
        return clock.now - 3.3, sys.getswitchinterval()

    bill = charging.Bill()
    token = charging.BILL.set(bill)
    with side_threads.SideThreads() as threads, giving_way.giving_way(giving_way.Courtesy(turns, user)):
        paused, interval = threads.submit(long_work).result()
    charging.BILL.reset(token)
    assert paused == pytest.approx(pause, abs=0.1) and bill.seconds == 0.5
    assert interval < usual / 10 and sys.getswitchinterval() == usual


def test_a_thread_does_not_pause_with_a_lock_that_the_event_loop_may_need(clock):
    turns = giving_way.Chatting()

    def is_paused(_=None):
        clock.now = began = clock.now + 0.011
        turns.turn_begins("bo")
        turns.others_than("ana")
        return clock.now > began

    class Secret:
        pattern = cached_property(is_paused)

    turns.turn_begins("bo")
    clock.now = 1
    with side_threads.SideThreads() as threads, giving_way.giving_way(giving_way.Courtesy(turns, "ana")):
        assert [threads.submit(work).result() for work in (lambda: Secret().pattern, is_paused)] == [False, True]


async def test_a_long_loop_gives_way_to_others_turns_for_two_seconds(clock, monkeypatch):
    turns, pauses = giving_way.Chatting(), []

    async def sleep(seconds):
        pauses.append(round(seconds, 3))
        clock.now += seconds
        turns.turn_begins("bo")

    for module in (loops, giving_way):
        monkeypatch.setattr(module, "asyncio", SimpleNamespace(sleep=sleep))
    with giving_way.giving_way(giving_way.Courtesy(turns, "ana")):
        async for _ in loops.paced(range(100)):
            clock.now += 0.005
    assert (pauses.count(0.005), pauses.count(0.03)) == (100, 50)


async def test_work_between_two_statements_of_a_transaction_gives_way_for_two_seconds_in_all(db, clock):
    turns = giving_way.Chatting()

    def pause_in_long_work():
        began = clock.now
        for _ in range(300):
            clock.now += 0.011
            turns.turn_begins("bo")
        return clock.now - began > 4

    turns.turn_begins("bo")
    with side_threads.SideThreads() as threads, giving_way.giving_way(giving_way.Courtesy(turns, "ana")):
        pauses = []
        async with db.transaction() as tx:
            for _ in range(2):
                await tx.execute("select")
                pauses += [threads.submit(pause_in_long_work).result() for _ in range(2)]
        pauses += [threads.submit(pause_in_long_work).result() for _ in range(2)]
    assert pauses == [True, False, True, False, True, True]


async def test_a_job_gives_way_for_as_long_as_it_takes_but_not_in_a_transaction(db, clock):
    turns = giving_way.Chatting()

    def seconds_of_long_work():
        began = clock.now
        for _ in range(1000):
            clock.now += 0.01
            turns.turn_begins("bo")
        return round(clock.now - began)

    async with db.lend() as connection:
        await postgres.Queries(connection).execute("select")
    # Nobody is chatting when it begins.
    with side_threads.SideThreads() as threads, giving_way.giving_way(giving_way.Courtesy(turns, None, math.inf)):
        assert threads.submit(seconds_of_long_work).result() == 40
        async with db.transaction() as tx:
            await tx.execute("select")
            assert threads.submit(seconds_of_long_work).result() == 10


async def test_only_large_work_leaves_the_event_loop():
    here = threading.get_ident()
    assert await giving_way.aside_if_many(range(300), threading.get_ident) == here
    assert await giving_way.aside_if_many(range(301), threading.get_ident) != here
    assert await giving_way.aside_if_long(["a" * 5000] * 2, threading.get_ident) == here
    assert await giving_way.aside_if_long(["a" * 5000] * 3, threading.get_ident) != here


@pytest.mark.parametrize("route", ["/v1/chat/completions", "/v1/agui"])
def test_a_long_history_is_answered_and_refused_as_a_short_one_is(user, model, route):
    def send(count, **last):
        earlier = [{"id": f"m{n}", "role": ("user", "assistant")[n % 2], "content": f"Line {n}"} for n in range(count)]
        messages = [*earlier, {"id": "last", "role": "user", "content": "And now?"} | last]
        return user.post(route, {"model": "scrubjay", "threadId": f"t{count}", "runId": "r", "messages": messages})

    model.respond = lambda _: "Hello."
    for count in (2, 4000):
        assert "Hello." in send(count).text
        assert f"Line {count - 1}" in model.requests[-1].text
        refused = send(count, role=None)
        assert refused.is_client_error and f"messages.{count}.role" in refused.text


def request_of(method, connected=True):
    async def receive():
        return {"type": "http.request" if connected else "http.disconnect"}

    return Request({"type": "http", "method": method}, receive)


@pytest.mark.parametrize(("size", "most"), [(20_000_000, 2), (20_000_001, 1)])
async def test_a_user_sends_two_large_bodies_at_once_but_only_one_over_20_mb(size, most):
    meter, running, at_once = metering.RequestMeter(Settings(api_key=KEY)), set(), []

    async def read(request):
        running.add(request_id := id(request))
        await asyncio.sleep(0)
        at_once.append(len(running))
        running.remove(request_id)

    route = metering.Route("import", read, lambda _: asyncio.sleep(0, Response()))
    await asyncio.gather(*(meter.serve(Identity("ana"), route, request_of("POST"), size) for _ in range(4)))
    assert max(at_once) == most


async def test_a_read_whose_client_has_gone_is_dropped_but_a_deletion_is_not():
    meter, handled = metering.RequestMeter(Settings(api_key=KEY)), []

    async def handle(request):
        handled.append(request.method)

    route = metering.Route("thread", lambda request: asyncio.sleep(0, request), handle)
    with pytest.raises(ClientDisconnect):
        await meter.serve(Identity("ana"), route, request_of("GET", connected=False), 0)
    await meter.serve(Identity("ana"), route, request_of("DELETE", connected=False), 0)
    await meter.serve(Identity("ana"), route, request_of("GET"), 0)
    assert handled == ["DELETE", "GET"]


async def test_large_bodies_count_against_their_caller_until_their_replies_end():
    meter = metering.RequestMeter(Settings(api_key=KEY, max_upload_bytes=1_000_000))

    async def read(request):
        return SimpleNamespace(body=lambda: asyncio.sleep(0, b" " * 1_000_000))

    async def handle(request):
        return Response()

    async def send(user):
        return await meter.serve_run(Identity(user), metering.Route("chat", read, handle), None, 1_000_000)

    replies = [await send(user) for user in ("ana", "ana", "bo")]
    with pytest.raises(Refusal, match="2,000,000 bytes"):
        await send("ana")
    await replies[0]({"type": "http"}, None, lambda message: asyncio.sleep(0))
    await send("ana")


async def test_a_retry_is_charged_for_the_message_that_it_answers_again(make_settings, db, monkeypatch):
    monkeypatch.setattr(charging, "_SECONDS_TO_EMBED_A_TOKEN", 1000)
    headers = {"Authorization": f"Bearer {KEY}", "X-User-Id": "ana", "Accept": "application/json"}
    with ScriptedModel() as model:
        model.respond = lambda _: "Hello."
        node = app.create_app(make_settings(base_url=model.url, model="scripted", api_key=KEY, worker=False))
        async with (
            node.router.lifespan_context(node),
            httpx.AsyncClient(transport=httpx.ASGITransport(node), base_url="http://localhost", headers=headers) as ana,
        ):
            await ana.post("/v1/threads/t/messages", json={"message": "Hello"})
            assert (await ana.post("/v1/threads/t/retry")).json()["status"] == "completed"
    assert node.state.meter._charges._accounts["ana"].costs["retry"] >= 1000


async def test_a_charged_request_can_be_cancelled_and_fail():
    charges, began = charging.Charges(0.1, giving_way.Chatting()), asyncio.Event()

    async def work():
        began.set()
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            raise LookupError from None

    request = asyncio.create_task(charges.run("ana", "search", 0, work))
    await began.wait()
    request.cancel()
    with pytest.raises(LookupError):
        await request


def test_a_hanging_model_delays_no_background_tool(shared_site, server, user, name, model, go):
    async def hang(request):
        while not go.is_set():
            await asyncio.sleep(0.02)
        return extractor()(request)

    model.on_structured("Extraction", hang)
    for number in range(17):
        server.user(f"{name}-{number}").post("/v1/memories", {"text": "I own a kayak"})
    running = "select count(*) from procrastinate_jobs where status = 'doing' and task_name = 'extract_facts'"
    wait_for(lambda: shared_site.sql(running)[0][0] >= 16)

    model.script(call("report", wait_for=""), "I have started it.", "Your report is ready.")
    user.say("t", "Make my report")
    wait_for(lambda: user.transcript("t")[-1]["content"] == "Your report is ready.")
    go.set()
    wait_for(lambda: shared_site.sql(running) == [(0,)])


def _lists_in(schema):
    if isinstance(schema, dict):
        if schema.get("type") == "list" and schema.get("items_schema", {"type": "any"})["type"] != "any":
            yield schema
        schema = list(schema.values())
    for child in schema if isinstance(schema, list | tuple) else ():
        yield from _lists_in(child)


def test_every_list_in_every_body_is_checked_only_up_to_its_first_bad_item():
    routers = [each.router for each in vars(app).values() if hasattr(each, "router")]
    bodies = {r.name: r.body_field for router in routers for r in router.routes if getattr(r, "body_field", None)}
    lists = {
        name: list(_lists_in(TypeAdapter(body.field_info.annotation).core_schema)) for name, body in bodies.items()
    }

    assert all(lists[name] for name in ("import_memories", "create_chat_completion", "resume"))
    assert [name for name, found in lists.items() if not all(each.get("fail_fast") for each in found)] == []
