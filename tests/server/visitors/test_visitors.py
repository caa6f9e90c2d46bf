"""Anonymous visitors: who they are, what they reach, their limits and their end."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
from support.pictures import try_upload
from support.servers import KEY, wait_for
from support.tokens import token_for

from scrubjay.infra.errors import Refusal
from scrubjay.infra.settings import Settings
from scrubjay.server.identity import Authority
from scrubjay.server.routes.visitors import network_of
from scrubjay.server.visitors import OPEN_ROUTES
from scrubjay.testing import call, reply

HAND_OVER = call("handoff", reason="The user wants a person.", draft="Hello.")


def code(response):
    return response.status_code, response.json()["error"]["code"]


def send(caller, thread="t", message="Hello", **more):
    return caller.post(f"/v1/threads/{thread}/messages", {"message": message, **more})


def refused_for(response):
    assert (response.status_code, int(response.headers["Retry-After"]) > 0) == (429, True), response.text
    return re.search(r"\w+_visitors?\.\w+", response.json()["error"]["message"])[0]


def fill(site, name, who="visitor~"):
    """Use a limit up, in a period that cannot end during the test."""
    site.sql(
        """insert into visitor_counts values (user_hash(%s), %s, now() + interval '2 days', 1e12)
           on conflict (who, name) do update set (since, used) = (excluded.since, excluded.used) returning 1""",
        who,
        name,
    )


def test_a_visitor_chats_and_is_remembered_apart_from_others(visitor, new_visitor, model):
    visitor.say("one", "My kettle is a Zephyr 900")

    assert "Zephyr 900" in str(visitor.say("two", "Which kettle do I have?").all("memory"))
    assert visitor.get("/v1/whoami")["user"] == visitor.id
    other = new_visitor()
    assert "Zephyr" not in str(other.say("two", "Which kettle do I have?").events)
    assert other.request("GET", "/v1/threads/one").status_code == 404


async def test_no_token_passes_for_one_of_the_other_kind():
    secret = "s" * 32
    authority = Authority(Settings(api_key=KEY, jwt_secret=secret, visitors=True))
    visitor = "visitor~" + "0" * 32

    async def identify(token, by=authority):
        return await by.identify(f"Bearer {token}".encode(), None)

    def from_provider(**claims):
        return jwt.encode({"iss": "scrubjay", "aud": "scrubjay", "exp": time.time() + 3600} | claims, secret)

    assert (await identify(authority.visitor_token(visitor))).visitor
    claimed = await identify(from_provider(sub="ana", visitor=True))
    assert (claimed.visitor, claimed.claims["visitor"]) == (False, False)
    ticket, _ = authority.ticket(await identify(authority.visitor_token(visitor)), "t")
    assert authority.redeem(ticket, "t").visitor
    for token in (from_provider(sub=visitor), from_provider(sub=visitor, aud="scrubjay:visitor"), ticket):
        assert authority.visitor_of(token) is None
        with pytest.raises(Refusal):
            await identify(token)
    with pytest.raises(Refusal):
        await identify(authority.visitor_token(visitor), by=Authority(Settings(api_key=KEY, jwt_secret=secret)))


def test_a_backend_cannot_make_a_user_with_a_visitors_id(server):
    assert send(server.user("visitor~mine")).status_code == 401
    body = {"model": "scrubjay", "user": "visitor~mine", "messages": [{"role": "user", "content": "Hello"}]}
    assert code(server.bearer().post("/v1/chat/completions", body)) == (400, "invalid_user")


def test_every_route_is_closed_unless_it_is_listed(server, visitor):
    paths = server.http.get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    guarded = {route for route in routes if "security" in paths[route.split()[1]][route.split()[0].lower()]}

    assert guarded > OPEN_ROUTES
    assert {"POST /v1/memories/import", "POST /v1/chat/completions", "POST /v1/me/merge"} < guarded - OPEN_ROUTES
    for route in guarded - OPEN_ROUTES | {"POST /langgraph/runs/wait", "GET /langgraph/threads/1"}:
        method, path = re.sub(r"\{\w+\}", "1", route).split()
        assert code(visitor.request(method, path)) == (403, "sign_in_required"), route


def test_only_open_agents_answer_a_visitor(visitor, user):
    assert [agent["name"] for agent in visitor.get("/v1/agents")["items"]] == ["default", "sales"]
    assert code(send(visitor, agent="accounts")) == (403, "agent_not_allowed")
    assert visitor.say("t", "Hello", agent="sales").status == "completed"
    assert user.say("t", "Hello", agent="accounts").status == "completed"


def test_the_teams_tools_are_withheld_even_if_the_model_calls_them(shared_site, visitor, model):
    model.script([call("log_visit"), call("stock_level", item="kettle"), call("opening_hours"), call("welcome_offer")])

    visitor.say("t", "When are you open?")

    offered = set(model.requests[0].tool_names)
    assert {"opening_hours", "send_email", "recall", "remember", "handoff"} <= offered
    assert not {"log_visit", "find_order", "stock_level"} & offered
    write, foreign, hours, offer = model.requests[1].tool_results
    assert ("no tool named" in write, "no tool named" in foreign, offer) == (True, True, "10% off")
    assert json.loads(hours) == {"visitor": True, "claims": {"sub": visitor.id, "visitor": True}}
    assert shared_site.effects(visitor.id) == []


def test_tools_and_policy_know_a_signed_in_user(user, model):
    model.script([call("opening_hours"), call("welcome_offer"), call("find_order", order_id="7")])

    user.say("t", "When are you open?")

    hours, offer, order = model.requests[1].tool_results
    assert (json.loads(hours)["visitor"], "You have an account" in offer, "shipped" in order) == (False, True, True)


@pytest.mark.parametrize("name", ["requests_per_minute", "bytes_per_day", "runs_per_minute", "runs_per_day"])
def test_a_limit_holds_for_each_and_for_all_but_not_for_users(shared_site, limit, new_visitor, user, name):
    first, second = new_visitor(), new_visitor()
    limit("each")
    fill(shared_site, name, first.id)
    assert refused_for(send(first)) == f"each_visitor.{name}"
    assert send(second).status_code == 200

    fill(shared_site, name)
    assert refused_for(send(second)) == f"all_visitors.{name}"
    assert user.say("t", "Hello").status == "completed"
    limit("each")


@pytest.mark.parametrize("name", ["runs_per_day", "tokens_per_day"])
def test_new_tokens_get_one_network_no_more_than_its_share(shared_site, limit, new_visitor, model, name):
    assert shared_site.sql("select visitor_limit('network', %s) * 10 = visitor_limit('all', %s)", name, name)[0][0]
    limit("network", **{name: 1})
    first = new_visitor("192.0.2.7")
    assert first.say("t", "Hello").status == "completed"
    first.request("DELETE", "/v1/me")

    refusal = send(new_visitor("192.0.2.7"))

    assert (refused_for(refusal), "this network" in refusal.text) == (f"all_visitors.{name}", True)
    assert new_visitor("192.0.2.8").say("t", "Hello").status == "completed"


def test_what_is_refused_is_not_counted(shared_site, limit, visitor):
    limit("each", bytes_per_day=10_000)

    assert refused_for(send(visitor, context={"page": "x" * 11_000})) == "each_visitor.bytes_per_day"
    assert send(visitor).status_code == 200
    assert shared_site.sql("select used from visitor_counts where name = 'bytes_per_day'") == [(4000,)] * 3


def test_new_tokens_are_limited_by_network_and_in_all(shared_site, server, limit):
    def ask(address):
        return server.http.post("/v1/visitors", headers={"X-Forwarded-For": address})

    limit("each")
    fill(shared_site, "new_per_hour", Authority(Settings(api_key=KEY)).pseudonym("2001:db8::/48"))
    assert refused_for(ask("2001:db8:0:1::7")) == "each_visitor.new_per_hour"
    assert ask("2001:db8:1::7").status_code == 200
    fill(shared_site, "new_per_hour")
    assert refused_for(ask("192.0.2.1")) == "all_visitors.new_per_hour"
    assert network_of("::ffff:192.0.2.1") == "192.0.2.1"
    limit("each")


def test_a_long_message_and_a_body_of_unknown_length_are_refused(visitor, user):
    assert code(send(visitor, message="word " * 801)) == (413, "message_too_long")
    assert send(user, message="word " * 801).status_code == 200
    chunked = visitor.request("POST", "/v1/threads/t/messages", content=iter([b'{"message": "Hello"}']))
    assert code(chunked) == (411, "length_required")


def test_tokens_count_for_each_and_for_all_and_an_erasure_gives_none_back(shared_site, limit, new_visitor, user, model):
    first, second, waiting = new_visitor(), new_visitor(), new_visitor()
    model.script(HAND_OVER)
    waiting.say("t", "I want a person")
    limit("each", tokens_per_day=100)

    assert first.say("t", "Hello").status == "completed"
    assert refused_for(send(first)) == "each_visitor.tokens_per_day"
    assert shared_site.sql("select over_budget(%s), over_budget(%s)", first.id, second.id) == [(True, False)]

    limit("all", tokens_per_day=100)
    first.say("t", "Hello")
    first.request("DELETE", "/v1/me")
    assert code(send(second)) == (429, "budget_exceeded")
    assert shared_site.sql("select over_budget(%s), over_budget('ana')", second.id) == [(True, False)]
    assert user.say("t", "Hello").status == "completed"
    assert waiting.say("t", "Is anybody there?").status == "waiting"


def test_a_run_stops_at_the_step_that_uses_the_tokens_up_and_each_is_charged_once(shared_site, limit, visitor, model):
    charged = "select tokens_today(%s), tokens_today(all_visitors())"
    limit("each")
    model.script(call("opening_hours"), call("opening_hours"), "We are open.")
    used = visitor.say("t", "When are you open?").one("done")["usage"]
    assert shared_site.sql(charged, visitor.id) == [(used["input_tokens"] + used["output_tokens"],) * 2]

    limit("all", tokens_per_day=100)
    model.reset()
    model.respond = lambda _: call("opening_hours")
    assert (visitor.say("other", "And on Sundays?").status, len(model.requests)) == ("budget_exceeded", 1)


def test_with_no_tokens_left_the_end_of_a_wait_for_staff_calls_no_model(shared_site, server, limit, visitor, model):
    model.script(HAND_OVER, call("refund", amount=30))
    handoff = visitor.say("person", "I want a person").one("handoff")["interrupt_id"]
    refund = visitor.say("refund", "Refund me").one("approval")["interrupt_id"]
    limit("each", tokens_per_day=100)
    shared_site.sql("select spend_tokens(%s, 100)", visitor.id)

    assert visitor.post("/v1/threads/person/withdraw", {"interrupt_id": handoff}).status_code == 200
    assert server.bearer().post(f"/v1/inbox/{refund}/decide", {"decisions": [{"type": "approve"}]}).is_success

    wait_for(lambda: {thread["status"] for thread in visitor.get("/v1/threads")["items"]} == {"idle"})
    assert (len(model.requests), len(shared_site.effects(visitor.id))) == (2, 1)
    assert "notice" in visitor.transcript("refund")[-1]


@pytest.mark.parametrize("asking", [HAND_OVER, call("refund", amount=30)], ids=["handoff", "approval"])
def test_visitors_cannot_flood_the_inbox(shared_site, server, limit, new_visitor, user, model, asking):
    first, second = new_visitor(), new_visitor()
    limit("each")
    model.script(*[asking] * 4)
    assert first.say("one", "Get me somebody").status == "waiting"
    fill(shared_site, "staff_requests_per_day", first.id)

    refused = first.say("two", "Get me somebody")
    assert "each_visitor.staff_requests_per_day" in refused.one("error")["message"]
    fill(shared_site, "staff_requests_per_day")
    assert second.say("one", "Get me somebody").status == "budget_exceeded"
    assert user.say("one", "Get me somebody").status == "waiting"

    waiting = [item["user_id"] for item in server.bearer().get("/v1/inbox")["items"]]
    assert (waiting.count(first.id), waiting.count(second.id), refused.text) == (1, 0, "")
    assert first.say("two", "Then tell me when you open").status == "completed"
    limit("each")


def test_uploads_have_a_limit_of_their_own_and_one_that_is_too_large_uses_none(limit, visitor):
    limit("each", upload_bytes_per_day=150_000, bytes_per_day=50_000)
    text = b"The kettle leaks.\n" * 5000

    assert code(try_upload(visitor, "film.txt", bytes(11_000_000))) == (413, "file_too_large")
    assert try_upload(visitor, "note.txt", text).status_code == 200
    assert refused_for(try_upload(visitor, "note.txt", text * 2)) == "each_visitor.upload_bytes_per_day"
    assert send(visitor).status_code == 200


def test_one_network_cannot_fill_the_room_for_visitors_files(limit, new_visitor):
    limit("network", file_bytes=60_000)
    answers = [try_upload(new_visitor(f"192.0.2.{host}"), "note.txt", b"It leaks.") for host in (20, 20, 21)]
    assert [answer.status_code for answer in answers] == [200, 413, 200]


def test_runs_at_once_are_limited_even_in_a_race(limit, new_visitor, user, model, go):
    limit("each", runs_at_once=1)
    limit("all", runs_at_once=2)
    model.respond = lambda _: reply("One moment, please.", hold_after=1, until=go)
    first, *others = [new_visitor() for _ in range(6)]
    first.begin("t", "Hello").until("message")
    assert refused_for(send(first, "other")) == "each_visitor.runs_at_once"
    interrupting = first.begin("t", "I meant hi", on_busy="interrupt")

    def begin(caller):
        return caller.post("/v1/threads/t/messages", {"message": "Hello"}, stream=True)

    with ThreadPoolExecutor(5) as pool:
        answers = list(pool.map(begin, others))
    assert sorted(answer.status_code for answer in answers) == [200, 429, 429, 429, 429]
    signed_in = user.begin("t", "Hello")
    go.set()
    assert [each.finish().status for each in (interrupting, signed_in)] == ["completed"] * 2
    for answer in answers:
        answer.read()


def test_held_streams_are_limited_and_a_closed_one_gives_its_place_back(shared_site, limit, new_visitor):
    first, neighbour, second, third = visitors = list(map(new_visitor, ["192.0.2.7", "192.0.2.7", None, None]))
    for each in visitors:
        each.say("t", "Hello")
    limit("each", streams=1)
    limit("network", streams=1)
    limit("all", streams=2)
    held = [first.rejoin("t", follow=True)]
    assert "this network" in neighbour.request("GET", "/v1/threads/t/events").text
    held.append(second.rejoin("t", follow=True))
    ticket = first.post("/v1/threads/t/ticket").json()["ticket"]

    assert refused_for(first.http.get("/v1/threads/t/events", params={"ticket": ticket})) == "each_visitor.streams"
    assert refused_for(third.request("GET", "/v1/threads/t/events")) == "all_visitors.streams"
    for stream in held:
        stream.close()
    wait_for(lambda: not shared_site.sql("select from visitor_streams"))
    assert third.rejoin("t").finish().text == "Happy to help."


def test_an_erased_visitor_stays_gone(shared_site, visitor):
    visitor.say("t", "Hello")

    assert visitor.request("DELETE", "/v1/me").status_code == 204

    assert code(send(visitor)) == (401, "unauthorized")
    with pytest.raises(Exception, match="no such visitor"):
        shared_site.sql("select admit(%s)", json.dumps({"user": visitor.id}))


def test_a_visitor_who_stays_away_expires_with_all_that_they_stored(shared_site, server, new_visitor, model):
    away, back = new_visitor(), new_visitor()
    age = "update visitors set active_at = active_at - interval '16 days' where user_id in (%s, %s) returning 1"
    for each in (away, back):
        each.say("t", "Hello")
        each.post("/v1/memories", {"text": "I own a kayak"})
    model.script(call("send_email", to="Canary"), HAND_OVER)
    away.say("email", "Write to Canary", attachments=[try_upload(away, "Canary.txt", b"Canary").json()["id"]])
    away.say("person", "Canary wants a person")
    shared_site.sql(age, away.id, back.id)
    back.say("t", "Me again")
    shared_site.sql(age, away.id, back.id)

    assert code(away.request("GET", "/v1/threads")) == (401, "unauthorized")
    assert code(server.bearer(token_for("ana")).post("/v1/me/merge", {"visitor_token": away.token}))[0] == 409
    shared_site.sql("select defer_job('expire_visitors', '{}')")
    wait_for(lambda: not shared_site.sql("select from users where id = %s", away.id))
    tables = shared_site.sql("select tablename::text from pg_tables where schemaname = 'public'")
    rows = " union all ".join(f"select '{table}', t::text from {table} t" for (table,) in tables)
    assert shared_site.sql(f"select * from ({rows}) every(name, row) where row ~ %s", f"{away.id}|Canary") == []
    assert len(back.transcript("t")) == 4
