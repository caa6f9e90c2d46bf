"""What is pushed to `message_webhook_url`, in which order, and what never is."""

import threading
from unittest.mock import ANY

import pytest
from support.receiver import gist
from support.remembering import extractor, fact
from support.servers import wait_for
from support.tokens import token_for

from scrubjay.testing import call, fail, reply

QUEUED = "select o.* from outbox o join threads t on t.id = o.thread where t.user_id = %s"


@pytest.fixture
def operator(server):
    return server.bearer(token_for("op-secret-id", operator=True))


@pytest.fixture
def stalled(receiver, name, go):
    """Set once the receiver holds a delivery of the text "Hold on.", which it answers after `go`."""
    arrived = threading.Event()

    def answer(payload):
        if gist(payload) == "Hold on.":
            arrived.set()
            go.wait()
        return 204

    receiver.answers[name] = answer
    return arrived


def item_of(operator, name):
    [item] = [each for each in operator.get("/v1/inbox", limit=1000)["items"] if each["user_id"] == name]
    return f"/v1/inbox/{item['id']}"


def test_a_turn_with_an_approval_is_pushed_in_order(user, name, model, receiver):
    model.script(reply("I will mail them.", calls=[call("send_email", to="a")], reasoning="A zebra."), "已发送。")

    asked = user.say("t", "Mail a").one("approval")
    receiver.taken(name, 2)
    user.resume("t", "approve")

    said, requested, closed, done = pushed = receiver.until(name, "已发送。")
    assert list(map(gist, pushed)) == ["I will mail them.", "approval.requested", "approval.closed", "已发送。"]
    assert requested["data"]["approval"] == asked | {"pending": True}
    assert closed["data"]["approval"] == {
        "interrupt_id": asked["interrupt_id"],
        "approver": "user",
        "closed_by": "user",
        "decisions": ["approve"],
    }
    assert done["type"] == "message.created"
    message = {
        "id": user.transcript("t")[-1]["id"],
        "role": "assistant",
        "content": "已发送。",
        "author": "agent",
        "at": ANY,
    }
    assert done["data"] == {"user_id": name, "thread_id": "t", "agent": "default", "message": message}
    assert "zebra" not in str(said)


def test_what_is_for_staff_stays_with_staff(user, name, model, receiver, operator):
    model.script(call("refund", amount=4321.5), "That was turned down.")
    user.say("t", "Refund me")
    wait_for(lambda: "approval.requested" in map(gist, receiver.taken(name)))
    operator.post(f"{item_of(operator, name)}/decide", {"decisions": [{"type": "reject"}]}).raise_for_status()
    receiver.until(name, "That was turned down.")
    model.script(call("handoff", reason="Wants a person.", draft="A zebra voucher?"))
    user.say("t", "A person, please")
    operator.post(f"{item_of(operator, name)}/reply", {"message": "Hello, I can help."}).raise_for_status()

    pushed = receiver.until(name, "Hello, I can help.")

    requested, closed = (each["data"]["approval"] for each in pushed if "approval" in each["data"])
    assert (requested["action_requests"], requested["pending"]) == ([{"name": "refund"}], True)
    assert (closed["closed_by"], closed["decisions"]) == ("operator", ["reject"])
    assert pushed[-2]["data"]["message"]["notice"] == "person_coming"
    assert pushed[-1]["data"]["message"]["author"] == "operator"
    assert not [word for word in ("4321.5", "zebra", "op-secret-id") if word in str(pushed)]


def test_an_expiry_and_a_failure_are_pushed(user, name, model, receiver):
    model.script(call("hurry"))
    user.say("t", "Hurry")
    _, closed, told = receiver.taken(name, 3)
    model.script(fail(500, "The zebra cluster is down."))
    user.say("t", "Again")

    failed = receiver.taken(name, 4)[-1]

    assert (closed["data"]["approval"]["closed_by"], closed["data"]["approval"]["decisions"]) == ("expiry", [])
    assert told["data"]["message"]["notice"] == "expired"
    assert failed["type"] == "run.failed"
    assert failed["data"]["error"]["message"] == "The assistant could not answer. Please try again."


def test_no_failure_follows_an_outcome_that_the_server_has_told(user, name, model, receiver, operator):
    model.script(call("refund", amount=1), fail(500), "Hello.")
    user.say("t", "Refund me")
    operator.post(f"{item_of(operator, name)}/decide", {"decisions": [{"type": "approve"}]}).raise_for_status()
    user.say("t", "Hi")

    *_, told, _ = receiver.until(name, "Hello.")

    assert "has been carried out" in gist(told)


def test_a_delivery_names_the_agent_of_its_turn(user, name, model, receiver, stalled, go):
    model.script("Hold on.", "The desk here.", call("transfer", agent="sales"), "Sales here.")
    user.say("t", "One")
    assert stalled.wait(60)
    user.say("t", "Two")
    user.say("t", "Sales, please")
    go.set()

    assert [each["data"]["agent"] for each in receiver.until(name, "Sales here.")] == ["default", "default", "sales"]


def test_imported_history_is_not_pushed(user, name, model, receiver):
    old = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "An old reply."}]
    old = [each | {"id": each["role"], "at": "2026-01-01T10:00:00Z"} for each in old]
    user.post("/v1/memories/import", {"conversations": [{"id": "t", "messages": old}]}).raise_for_status()
    model.script("A new reply.")
    user.say("t", "Hi again")

    assert list(user.replies("t").values()) == ["An old reply.", "A new reply."]
    assert list(map(gist, receiver.until(name, "A new reply."))) == ["A new reply."]


def test_a_failed_delivery_is_repeated_with_its_id_and_a_refused_one_is_given_up(
    pushing_site, server, user, name, model, receiver, operator
):
    statuses = {"One.": iter([503, 204]), "Two.": iter([422] * 4), "Three.": iter([204])}
    receiver.answers[name] = lambda payload: next(statuses[gist(payload)])
    model.script(*statuses)
    for _ in statuses:
        user.say("t", "Go on")

    # The pauses are cut short, without touching a delivery that is under way.
    hurry = "update outbox set due_at = now() where refusals > 0 and due_at < now() + interval '5 s' returning 1"
    wait_for(lambda: pushing_site.sql(hurry) is None or len(receiver.taken(name)) == 2)

    tried = receiver.tried(name)
    assert list(map(gist, tried)) == ["One."] * 2 + ["Two."] * 4 + ["Three."]
    assert len({each["id"] for each in tried}) == 3
    assert 'scrubjay_message_webhooks_total{outcome="dropped"} 1' in operator.request("GET", "/metrics").text
    assert "Two." not in server.log


def test_a_stalled_thread_holds_up_no_other(user, name, model, receiver, operator, stalled, go):
    model.script("Hold on.", "Behind it.", "Elsewhere.")
    user.say("t", "One")
    user.say("t", "Two")
    wait_for(stalled.is_set)
    user.say("other", "Three")

    assert list(map(gist, receiver.taken(name, 1))) == ["Elsewhere."]
    assert "scrubjay_message_webhook_backlog 0" not in operator.request("GET", "/metrics").text
    go.set()
    assert list(map(gist, receiver.taken(name, 3))) == ["Elsewhere.", "Hold on.", "Behind it."]


def test_what_is_forgotten_or_replaced_meanwhile_does_not_go_out(user, name, model, receiver, stalled, go):
    dog = fact("My dog is called Zorblax", "dog", "Zorblax", "Has a dog called Zorblax")
    model.on_structured("Extraction", extractor(dog))
    model.script(
        "Hold on.", "Zorblax is a fine name. We open at nine.", "A poor reply.", call("send_email", to="Zorblax")
    )
    user.say("t", "Hello")
    user.say("t", "My dog is called Zorblax. When do you open?")
    [known] = wait_for(lambda: user.get("/v1/memories")["items"])
    user.say("t", "Mail him")
    user.post("/v1/threads/t/retry").raise_for_status()
    user.request("DELETE", f"/v1/memories/{known['id']}").raise_for_status()
    go.set()

    pushed = receiver.until(name, "approval.requested")

    assert len(pushed) == 3
    assert "Zorblax" not in str(pushed)
    assert "We open at nine." in gist(pushed[1])
    assert pushed[1]["data"]["message"]["masked"]


@pytest.mark.parametrize("path", ["/v1/threads/t", "/v1/me"])
def test_a_deletion_empties_the_queue(pushing_site, user, name, model, stalled, path):
    model.script("Hold on.", "A private matter.")
    user.say("t", "One")
    user.say("t", "Two")
    queued = pushing_site.sql(QUEUED, name)

    user.request("DELETE", path).raise_for_status()

    assert len(queued) == 2
    assert "private" not in str(queued)
    assert not pushing_site.sql("select 1 from outbox where thread = %s", queued[0][0])


def test_a_deletion_closes_what_waits_and_says_so(user, name, model, receiver, operator, stalled, go):
    model.script("Hold on.", call("refund", amount=30), call("send_email", to="a"))
    user.say("t", "Hello")
    asked = [user.say("t", text).one("approval")["interrupt_id"] for text in ("Refund me", "Mail a")]
    stalled.wait()

    user.request("DELETE", "/v1/threads/t").raise_for_status()
    go.set()

    _, *closed = pushed = receiver.taken(name, 3)
    assert list(map(gist, pushed)) == ["Hold on.", "approval.closed", "approval.closed"]
    assert {each["data"]["thread_id"] for each in closed} == {"t"}
    closings = {each["data"]["approval"]["interrupt_id"]: each["data"]["approval"]["closed_by"] for each in closed}
    assert closings == dict(zip(asked, ("withdrawn", "cancel"), strict=True))
    trail = [(each["tool"], each["decided_by"]) for each in operator.get("/v1/audit", user_id=name)["items"]]
    assert trail == [("refund", "withdrawn"), ("send_email", "cancel")]


def test_an_erasure_closes_what_waits_and_then_keeps_nothing(pushing_site, user, name, model, receiver, stalled, go):
    model.script("Hold on.", call("refund", amount=30), call("send_email", to="a"))
    user.say("t", "Hello")
    asked = [user.say("t", text).one("approval")["interrupt_id"] for text in ("Refund me", "Mail a")]
    stalled.wait()

    user.request("DELETE", "/v1/me").raise_for_status()
    assert pushing_site.sql("select 1 from outbox where user_id = %s", name)
    go.set()

    _, *closed = pushed = receiver.taken(name, 3)
    assert list(map(gist, pushed)) == ["Hold on.", "approval.closed", "approval.closed"]
    closings = {each["data"]["approval"]["interrupt_id"]: each["data"]["approval"]["closed_by"] for each in closed}
    assert closings == dict.fromkeys(asked, "withdrawn")
    wait_for(lambda: not pushing_site.sql("select 1 from outbox where user_id = %s", name))


def test_a_killed_node_loses_nothing(pushing_site, server, user, name, model, receiver, stalled, go):
    model.script("Hold on.", "Behind it.")
    user.say("t", "One")
    user.say("t", "Two")
    wait_for(stalled.is_set)

    server.kill()
    go.set()
    pushing_site.sql("update outbox set due_at = now() where due_at is not null returning 1")  # its lease runs out
    server.start()

    assert list(map(gist, receiver.taken(name, 2))) == ["Hold on.", "Behind it."]
    assert len([each for each in receiver.tried(name) if gist(each) == "Hold on."]) >= 2
