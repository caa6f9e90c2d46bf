"""From the agent to a person and back."""

import base64
import hmac
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.desk import DRAFT, HAND_OVER, Desk
from support.servers import Stream, wait_for
from support.tokens import token_for

from scrubjay.testing import call, fail, reply


def operator_on(server, name="op1"):
    return server.bearer(token_for(name, operator=True))


@pytest.fixture
def operator(server):
    return operator_on(server)


def item_of(operator, user_name):
    [item] = [item for item in operator.get("/v1/inbox", limit=1000)["items"] if item["user_id"] == user_name]
    return f"/v1/inbox/{item['id']}"


def all_that_the_user_can_get(user):
    found = user.post("/v1/memories/search", {"query": "zebra voucher draft"}).json()
    return str(
        [user.rejoin("t").finish().events, user.transcript("t"), user.thread("t"), user.get("/v1/me/export"), found]
    )


def test_a_conversation_goes_to_an_operator_and_back_with_a_kill_at_each_stage(site):
    node = site.node(handoff=True)
    user, operator, model = node.user(), operator_on(node), site.model

    def crash():
        node.kill()
        node.start()

    model.script(HAND_OVER)
    stream = user.say("t", "I want a person")
    assert (stream.one("handoff")["reason"], stream.status) == ("The user wants a person.", "waiting")
    crash()
    item = item_of(operator, "ana")
    assert operator.post(f"{item}/claim").json()["claimed_by"] == "op1"
    assert user.say("t", "My kettle leaks").status == "waiting"
    crash()
    assert operator_on(node, "op2").post(f"{item}/reply", {"message": "Not mine"}).status_code == 409
    operator.post(f"{item}/reply", {"message": "We will send a new kettle on Monday."})
    crash()
    assert user.thread("t")["status"] == "human"
    user.say("t", "Which colour?")
    model.respond = lambda request: "Back with you: it is red."
    operator.post(f"{item}/release")
    crash()

    following = user.rejoin("t", stream, follow=True).until_text("it is red.")
    following.until("done")
    assert following.close().texts == user.replies("t")
    assert [m.get("notice") or m["content"] for m in user.transcript("t") if m["role"] != "system"] == [
        *("I want a person", "person_coming", "My kettle leaks", "We will send a new kettle on Monday."),
        *("Which colour?", "handed_back", "Back with you: it is red."),
    ]
    assert all(words in model.requests[-1].text for words in ("kettle leaks", "on Monday", "Which colour?"))
    assert (user.thread("t")["status"], operator.get("/v1/inbox")["items"]) == ("idle", [])


def test_an_item_has_what_an_operator_needs_and_the_user_never_gets_the_draft(user, name, operator, model):
    model.script("Noted.", call("find_order", order_id="7"), HAND_OVER)
    user.say("earlier", "I am allergic to peanuts")

    stream = user.say("t", "Does my dinner order have peanuts? 请帮我转人工客服")

    details = operator.get(item_of(operator, name))
    assert (details["suggested_reply"], details["reason"]) == (DRAFT, "The user wants a person.")
    assert [(step["name"], step["status"]) for step in details["steps"]] == [("find_order", "ok")]
    assert "I am allergic to peanuts" in [memory["text"] for memory in details["memories"]]
    assert details["messages"] == user.transcript("t")
    assert "人工客服" in stream.text
    assert "zebra" not in str(stream.events) + all_that_the_user_can_get(user)
    assert len(model.requests) == 3


def test_replies_reach_the_user_live_and_become_memory_and_training_data(user, name, operator, other_node, model):
    model.script(HAND_OVER, "Two years.")
    following = other_node.user(name).rejoin("t", user.say("t", f"How long is the warranty, {name}?"), follow=True)
    item = item_of(operator, name)

    user.say("t", "I am waiting", {"Idempotency-Key": "k"})
    for _ in range(2):
        answer = {"message": "Your warranty lasts two years."}
        operator.post(f"{item}/reply", answer, headers={"Idempotency-Key": "k"})
    assert operator.post(f"{item}/reply", {"message": "Other"}, headers={"Idempotency-Key": "k"}).status_code == 422
    operator.post(f"{item}/reply", {"message": "One moment, please."})

    following.until_text("One moment, please.").close()
    spoken = [data["delta"] for data in following.all("message") if data["author"] == "operator"]
    assert spoken == ["Your warranty lasts two years.", "One moment, please."]
    [fact] = wait_for(lambda: user.get("/v1/memories")["items"])
    assert "warranty lasts two years" in fact["text"]
    assert fact["confidence"] >= 0.9
    assert fact["origin"].startswith("operator")
    lines = [json.loads(line) for line in operator.request("GET", "/v1/corrections").text.splitlines() if name in line]
    assert [(line["non_preferred_output"][0]["content"], line["preferred_output"][0]["content"]) for line in lines] == [
        (DRAFT, "Your warranty lasts two years.")
    ]


def test_of_operators_who_claim_at_once_one_gets_it(server, user, name, operator, model):
    model.script(HAND_OVER)
    user.say("t", "A person, please")
    item = item_of(operator, name)

    with ThreadPoolExecutor(4) as pool:
        codes = pool.map(lambda number: operator_on(server, f"op{number}").post(f"{item}/claim").status_code, range(4))

    assert sorted(codes) == [200, 409, 409, 409]
    assert operator_on(server, "lead").post(f"{item}/claim?force=true").json()["claimed_by"] == "lead"


def test_an_operator_can_take_a_conversation_in_mid_reply(user, name, operator, model, go):
    model.script(reply("Wrong advice follows", hold_after=1, until=go))
    stream = user.begin("t", "Help").until_text("Wrong")

    taken = operator.post("/v1/inbox", {"user_id": name, "thread_id": "t"})

    assert (taken.status_code, taken.json()["claimed_by"]) == (201, "op1")
    assert (stream.finish().status, user.thread("t")["status"]) == ("cancelled", "human")
    assert user.say("t", "Hello?").all("handoff")
    assert len(model.requests) == 1


def test_the_user_can_write_while_an_operators_approval_waits(server, name, operator, model, shared_site):
    user = server.bearer(token_for(name))
    model.script(call("refund", amount=90), "Noted.", "Refunded to your card.")
    inbox = Stream(operator.request("GET", "/v1/inbox/events", stream=True))
    inbox.until("ready")
    approval = user.say("t", "Refund me").one("approval")
    assert inbox.until(lambda event: event.data.get("user_id") == name)["action_requests"][0]["args"] == {"amount": 90}

    assert user.say("t", "To my card, please").text == "Noted."
    user.post("/v1/threads/t/cancel")
    operator.post(f"{item_of(operator, name)}/decide", {"decisions": [{"type": "approve"}]})

    assert inbox.until("closed") == {"id": approval["interrupt_id"]}
    inbox.close()
    assert user.rejoin("t").finish().text == "Refunded to your card."
    assert "To my card" in model.requests[2].text
    [effect] = shared_site.effects(name)
    assert effect["claims"]["sub"] == name


@pytest.fixture
def receiver():
    """A webhook receiver that fails the first time."""
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(500 if len(received) == 1 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{hook.server_port}/hook", received
        hook.shutdown()


def test_review_holds_a_poor_reply_and_says_so_to_operators_only(site, receiver):
    url, received = receiver
    secret = b"a-secret-of-enough-length"
    webhook = {"webhook_url": url, "webhook_secret": f"whsec_{base64.b64encode(secret).decode()}"}
    node = site.node(handoff=True, review=True, reviewer_model="critic", **webhook)
    user, operator, model = node.user(), operator_on(node), site.model
    model.on_structured(
        "Review", lambda request: {"reason": "A zebra?", "score": 0.69 if "zebra" in request.text else 0.7}
    )
    model.script(
        "A good reply.",
        reply("Offering a zebra", calls=[call("find_order", order_id="7")]),
        reply(DRAFT, reasoning="zebra"),
    )

    good = user.say("t", "One")
    assert good.text == "A good reply."
    assert good.one("done")["usage"]["input_tokens"] == model.requests[0].tokens + model.structured_requests[0].tokens
    held = user.say("t", "Two")

    assert model.structured_requests[0].body["model"] == "critic"
    assert held.all("handoff")
    assert "zebra" not in str(held.events) + all_that_the_user_can_get(user)
    item = item_of(operator, "ana")
    assert operator.get(item).items() >= {"suggested_reply": DRAFT, "review": "Scored 0.69: A zebra?"}.items()

    wait_for(lambda: len(received) == 2)
    headers, body = received[1]
    signed = hmac.digest(secret, f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body, "sha256")
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(signed).decode()}"
    assert item.endswith(json.loads(body)["data"]["id"])

    operator.post(f"{item}/reply", {})
    assert user.transcript("t")[-1].items() >= {"content": DRAFT, "author": "operator"}.items()

    model.on_structured("Review", fail(500))
    model.script("Unchecked.")
    unchecked = user.say("other", "Three").one("handoff")["interrupt_id"]

    # When nobody comes, the agent's second try is held too. That makes no second item.
    desk = Desk(site, operator, user, "ana")
    model.script("Still unchecked.")
    desk.run_out(f"/v1/inbox/{unchecked}")
    assert desk.said("other") == ["person_coming", "nobody_came"]
    assert (len(model.requests), desk.listed("open"), desk.listed("missed")) == (5, [item], [f"/v1/inbox/{unchecked}"])
