"""Nothing is missed: missed and closed items, names, notes, unread marks, and what is learned from operators."""

import json

import psycopg
import pytest
from support.desk import DRAFT, HAND_OVER, Desk, staff
from support.pictures import upload
from support.servers import Stream, wait_for

from scrubjay.testing import call, reply

APPROVE = {"decisions": [{"type": "approve"}]}


@pytest.fixture
def dana(server):
    return staff(server, "op-dana", "Dana 王")


@pytest.fixture
def lee(server):
    return staff(server, "op-lee")


@pytest.fixture
def desk(shared_site, dana, user, name):
    return Desk(shared_site, dana, user, name)


def code(response):
    return response.json()["error"]["code"]


def watch(operator):
    events = Stream(operator.request("GET", "/v1/inbox/events", stream=True))
    events.until("ready")
    return events


def until(events, item, test):
    return events.until(lambda event: item.endswith(f"/{event.data.get('id')}") and test(event))


def test_a_missed_handoff_stays_until_a_late_reply_and_the_agent_answers_meanwhile(desk, user, dana, model):
    item = desk.hand_over("When does my kettle ship?")
    events = watch(dana)
    model.script("Orders usually ship within two days.")

    desk.run_out(item)

    assert until(events, item, lambda event: event.name == "changed")["status"] == "missed"
    assert desk.said() == ["person_coming", "nobody_came", "Orders usually ship within two days."]
    assert "When does my kettle ship?" in model.requests[-1].text
    assert "handoff" not in model.requests[-1].tool_names
    assert (desk.listed("open"), desk.listed("missed"), desk.listed("closed")) == ([], [item], [])
    assert dana.get(item)["suggested_reply"] == DRAFT

    assert dana.post(f"{item}/reply", {"message": "One moment, let me check."}).json()["status"] == "missed"
    for _ in range(2):
        answered = dana.post(f"{item}/reply", {"message": "It ships on Monday."}, headers={"Idempotency-Key": "k"})
        assert answered.json().items() >= {"status": "closed", "outcome": "answered", "closed_name": "Dana 王"}.items()
    assert dana.post(f"{item}/reply", {"message": "Sorry for the wait."}).is_success

    assert desk.said()[-3:] == ["One moment, let me check.", "It ships on Monday.", "Sorry for the wait."]
    assert user.transcript("t")[-1]["name"] == user.rejoin("t").finish().one("message")["name"] == "Dana 王"
    assert (desk.listed("missed"), desk.listed("closed"), user.thread("t")["status"]) == ([], [item], "idle")
    assert "handoff" in model.requests[0].tool_names
    events.close()


def test_a_model_that_only_ever_hands_over_makes_one_item_for_each_wish_and_one_waits(desk, user, dana, model):
    model.respond = lambda request: HAND_OVER
    user.say("t", "A person, please")
    [first] = desk.listed("open")
    desk.run_out(first)
    assert (desk.listed("open"), desk.listed("missed"), len(model.requests)) == ([], [first], 2)
    dana.post(f"{first}/notes", {"text": "Called twice before."})

    user.say("t", "I really want a person")

    [second] = desk.listed("open")
    assert desk.listed("missed") == []
    assert (dana.get(first)["outcome"], f"/v1/inbox/{dana.get(first)['current_item']}") == ("asked_again", second)
    assert [note["text"] for note in dana.get(second)["notes"]] == ["Called twice before."]
    desk.run_out(second)
    assert desk.listed("missed") == [second]
    assert dana.post(f"{second}/close").json().items() >= {"outcome": "dismissed", "closed_by": "op-dana"}.items()
    assert code(dana.post(f"{second}/reply", {"message": "Hello?"})) == "interrupt_not_pending"
    assert "zebra" not in str(user.transcript("t"))


@pytest.mark.parametrize(
    ("talk", "status"),
    [
        (["One moment, please."], "missed"),
        (["It ships on Monday.", "user: And the lid?"], "missed"),
        (["It ships on Monday.", "user: Great, thanks!"], "closed"),
    ],
)
def test_a_handoff_that_an_operator_began_is_missed_if_the_user_still_waits(desk, user, dana, lee, model, talk, status):
    item = desk.hand_over("When does my kettle ship?")
    for text in talk:
        user.say("t", text[6:]) if text.startswith("user: ") else dana.post(f"{item}/reply", {"message": text})
    model.respond = lambda request: "Let me help."

    desk.run_out(item)

    assert dana.get(item)["status"] == status
    assert desk.said()[-1] == ("Let me help." if status == "missed" else "handed_back")
    assert lee.post(f"{item}/reply", {"message": "The lid too."}).is_success == (status == "missed")


def test_a_late_reply_reaches_a_user_whose_run_is_live(desk, user, dana, model, go):
    item = desk.hand_over("When does my kettle ship?")
    model.script("I cannot say.", reply("We open at nine", hold_after=1, until=go), "You are welcome.")
    desk.run_out(item)
    user.begin("t", "When do you open?").until_text("We").close()

    assert dana.post(f"{item}/reply", {"message": "It ships on Monday."}).is_success
    returning = user.rejoin("t", follow=True).until_text("We")
    go.set()

    assert "We open at nine" in returning.until_text("It ships on Monday.").close().text
    user.say("t", "Thanks")
    assert "It ships on Monday." in model.requests[-1].text
    [fact] = wait_for(lambda: user.get("/v1/memories")["items"])
    assert fact["text"].startswith("When does my kettle ship?")


def test_a_late_reply_in_the_middle_of_a_write_does_not_part_the_call_from_its_result(desk, user, name, dana, model):
    item = desk.hand_over("When does my kettle ship?")
    model.script("I cannot say.", call("log_visit", wait_for=name), "Logged.", "You are welcome.")
    desk.run_out(item)
    stream = user.begin("t", "Log my visit")
    wait_for(lambda: any("tool_calls" in message for message in user.transcript("t")))

    dana.post(f"{item}/reply", {"message": "It ships on Monday."})
    desk.site.open_gate(name)

    assert (stream.finish().text, user.say("t", "Thanks").text) == ("Logged.", "You are welcome.")
    messages = model.requests[-1].messages
    [place] = [place for place, message in enumerate(messages) if message["role"] == "tool"]
    assert messages[place - 1]["tool_calls"] and "It ships on Monday." in model.requests[-1].text


def test_a_user_can_leave_an_open_handoff_and_a_missed_one(desk, user, dana, model):
    for missed in (False, True):
        item = desk.hand_over("Can I return a kettle?")
        model.script("Yes, within 30 days.")
        if missed:
            desk.run_out(item)

        assert user.post("/v1/threads/t/withdraw", {"interrupt_id": item.split("/")[-1]}).json()["handoff"] is None

        wait_for(lambda: desk.said()[-1] == "Yes, within 30 days.")
        assert dana.get(item)["outcome"] == "withdrawn"


def test_an_approval_that_expires_is_missed_and_asking_again_replaces_it(desk, user, dana, model):
    model.script(*[call("refund", amount=amount) for amount in (90, 95, 90)])
    user.say("t", "Refund me")
    [first] = desk.listed("open")
    dana.post(f"{first}/claim")

    desk.run_out(first)

    assert dana.get(first).items() >= {"status": "missed", "claimed_by": None, "unread": True}.items()
    assert code(dana.post(f"{first}/decide", APPROVE)) == "interrupt_not_pending"
    user.say("t", "Refund the other order")
    assert desk.listed("missed") == [first]
    user.say("t", "Please try the first again")
    assert (desk.listed("missed"), len(desk.listed("open"))) == ([], 2)


def test_every_operator_sees_later_messages_and_who_decided_what_and_how_it_ended(desk, user, dana, other_node, model):
    model.script(call("refund", amount=90), "Noted.", "It is refunded.")
    user.say("t", "Refund me")
    [item] = desk.listed("open")
    events = watch(staff(other_node, "op-lee"))

    user.say("t", "Make it 80")
    until(events, item, lambda event: event.data["last_message"]["text"] == "Noted.")
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 80}}}
    dana.post(f"{item}/decide", {"decisions": [edit]})

    ended = until(events, item, lambda event: event.data.get("last_message", {}).get("text") == "It is refunded.")
    assert ended.items() >= {"outcome": "approved", "closed_by": "op-dana", "closed_name": "Dana 王"}.items()
    assert ended["actions"][0].items() >= {"decision": "edit", "args": {"amount": 80}, "status": "ok"}.items()
    assert ended["first_reply_at"]
    user.request("DELETE", "/v1/threads/t")
    until(events, item, lambda event: event.name == "deleted")
    events.close()


def test_a_change_that_commits_after_a_later_one_is_not_skipped(desk, user, dana, shared_site):
    slow, quick = desk.hand_over("One"), desk.hand_over("Two", thread="other")
    events = watch(dana)

    with psycopg.connect(shared_site.settings["postgres_url"]) as late:
        late.execute("update interrupts set claimed_by = 'late' where id = %s", [slow.split("/")[-1]])
        dana.post(f"{quick}/claim")
        until(events, quick, lambda event: event.data["claimed_by"] == "op-dana")

    until(events, slow, lambda event: event.data["claimed_by"] == "late")
    events.close()


def test_notes_reach_the_user_and_the_model_by_no_route(desk, user, name, dana, lee, model, shared_site):
    model.script(call("refund", amount=90), "Sorry, that was declined.", "Hello.")
    user.say("t", "Refund me")
    [item] = desk.listed("open")
    for _ in range(2):
        note = lee.post(f"{item}/notes", {"text": " a walrus, I think\n"}, headers={"Idempotency-Key": "k"})
    assert (note.status_code, dana.get(item)["claimed_by"]) == (201, None)
    assert [
        lee.post(f"{item}/notes", {"text": " "}).status_code,
        user.post(f"{item}/notes", {"text": "x"}).status_code,
    ] == [422, 403]

    rejection = {"type": "reject", "message": "It is past the 30 days.", "note": "a serial walrus"}
    assert dana.post(f"{item}/decide", {"decisions": [rejection]}).json()["outcome"] == "rejected"
    wait_for(lambda: user.thread("t")["status"] == "idle")
    user.say("other", "Hi again")

    assert [(note["operator"], note["name"], note["text"]) for note in lee.get(item)["notes"]] == [
        ("op-lee", None, "a walrus, I think"),
        ("op-dana", "Dana 王", "a serial walrus"),
    ]
    assert "past the 30 days" in model.requests[1].text
    routes = ("/v1/me/export", "/v1/threads/t/messages", "/v1/threads/t")
    assert "walrus" not in str([[user.get(route) for route in routes], [each.body for each in model.requests]])
    user.request("DELETE", "/v1/me")
    assert shared_site.sql("select from inbox_notes where item = %s", item.split("/")[-1]) == []


def test_what_the_user_has_had_forgotten_leaves_the_notes(desk, user, dana):
    fact = user.post("/v1/memories", {"text": "I live in Zanzibar"}).json()
    item = desk.hand_over("A person, please")
    dana.post(f"{item}/notes", {"text": "Lives in Zanzibar. Prefers a call."})

    user.request("DELETE", f"/v1/memories/{fact['id']}")

    [note] = dana.get(f"{item}/notes")["items"]
    assert "Zanzibar" not in note["text"] and "Prefers a call." in note["text"]


def test_an_item_is_unread_for_each_operator_until_they_have_seen_its_news(desk, user, dana, lee):
    item = desk.hand_over("A person, please")

    def unread():
        marks = [operator.get(item)["unread"] for operator in (dana, lee)]
        latest = [operator.get("/v1/inbox/summary")["latest_unread"] for operator in (dana, lee)]
        assert marks == [any(item.endswith(each["id"]) for each in some) for some in latest]
        return marks

    assert unread() == [True, True]
    dana.post(f"{item}/read")
    assert unread() == [False, True]
    lee.post(f"{item}/notes", {"text": "Dana knows this one."})
    assert unread() == [True, False]
    dana.post(f"{item}/reply", {"message": "Hello"})
    assert unread() == [False, False]
    user.say("t", "My kettle leaks")
    assert unread() == [True, False]


def test_operators_leave_their_own_conversation_to_a_colleague(server, desk, name, dana, model, shared_site):
    me = staff(server, name)
    model.script(call("refund", amount=90), "Hello", "Refunded.")
    me.say("t", "Refund me")
    me.say("other", "Hi")
    [item] = desk.listed("open")
    dana.post(f"{item}/notes", {"text": "A colleague's own refund."})

    attempts = {"decide": APPROVE, "reply": {"message": "Yes"}, "notes": {"text": "Fine"}, "claim": None, "close": None}
    refusals = [me.post(f"{item}/{verb}", body) for verb, body in attempts.items()]
    refusals.append(me.post("/v1/inbox", {"user_id": name, "thread_id": "other"}))

    assert {(each.status_code, code(each)) for each in refusals} == {(403, "own_conversation")}
    assert me.get(item).items() >= {"own": True, "notes": [], "note_count": 0, "unread": False}.items()
    assert dana.post(f"{item}/decide", APPROVE).is_success
    wait_for(lambda: desk.said()[-1] == "Refunded.")


def test_closed_items_come_latest_first_and_do_not_show_what_was_said_long_after(desk, user, dana, model, shared_site):
    old, new = desk.hand_over("One"), desk.hand_over("Two", thread="other")
    for item in (new, old):
        dana.post(f"{item}/reply", {"message": "It ships on Monday."})
        dana.post(f"{item}/release")
    first = dana.get("/v1/inbox", status="closed", limit=1)
    second = dana.get("/v1/inbox", status="closed", limit=1, cursor=first["next"])
    assert [f"/v1/inbox/{page['items'][0]['id']}" for page in (first, second)] == [old, new]

    desk.backdate(old)
    model.script("A walrus.")
    user.say("t", "Something about a walrus")

    shown = str([dana.get(old), dana.get(f"{old}/messages"), dana.get(f"{old}/messages", order="desc")])
    assert shown.count("It ships on Monday.") == 3
    assert "walrus" not in shown


def test_an_old_item_shows_nothing_that_is_private_forgotten_or_secret(desk, user, dana, model):
    model.script(call("handoff", reason="It is about a quokka.", draft="Sorry about the quokka."))
    private = f"/v1/inbox/{user.say('private', 'My quokka is ill', memory='off').one('handoff')['interrupt_id']}"
    forgotten = desk.hand_over("The gazebo collapsed on my neighbour", thread="forgotten")
    secret = desk.hand_over("My password is Zx81plum", thread="secret")
    items = {private: "quokka", forgotten: "gazebo", secret: "Zx81plum"}
    for item, word in items.items():
        dana.post(f"{item}/reply", {"message": "One moment, please."})
        assert word in str(dana.get(item)["messages"])
        dana.post(f"{item}/release")
        assert (word in str(dana.get(item))) == (item != private)
        desk.backdate(item)
    said = user.post("/v1/memories/search", {"query": "gazebo"}).json()["items"]
    assert user.request("DELETE", f"/v1/memories/{next(m['id'] for m in said if 'gazebo' in m['text'])}").is_success

    closed = [
        each for each in dana.get("/v1/inbox", status="closed", limit=1000)["items"] if each["user_id"] == desk.name
    ]
    assert [each["partial"] for each in closed] == [False, True, True]
    assert closed[0]["title"] == "My password is [secret removed]"
    for item, word in items.items():
        assert word not in str([closed, dana.get(item), dana.get(f"{item}/messages")])


@pytest.mark.parametrize("way", ["handoff", "approval", "takeover"])
def test_staff_who_were_not_asked_in_private_see_no_private_turn(desk, user, dana, name, model, way):
    photo = upload(user)
    model.script("Poor quokka.", "No quokka rides in a kettle.")
    user.say("t", "My quokka is ill", memory="off", attachments=[photo["id"]])
    user.say("t", "My kettle leaks", memory="on")
    if way == "takeover":
        dana.post("/v1/inbox", {"user_id": name, "thread_id": "t"})
    else:
        model.script(HAND_OVER if way == "handoff" else call("refund", amount=30))
        user.say("t", "Help me", memory="on")
    [item] = desk.listed("open")
    model.respond = lambda _: "A walrus, you say."
    user.say("t", "And my walrus", memory="off")

    shown = dana.get(item)

    assert "quokka" not in str([shown, dana.get(f"{item}/messages"), dana.get("/v1/inbox/summary")])
    assert (shown["title"], shown["partial"]) == ("My kettle leaks", True)
    assert dana.request("GET", f"/v1/files/{photo['id']}").status_code == 404
    # In a handoff, the user is writing to a person.
    assert ("walrus" in str(shown)) == (way != "approval")
    assert [step["name"] for step in shown["steps"]] == (["refund"] if way == "approval" else [])


def test_the_export_has_the_real_correction_and_the_draft_stays_until_then(desk, user, name, dana):
    item = desk.hand_over(f"How long is the warranty, {name}?")
    for text in ("Hi, this is Dana.", "One moment, please.", "Which kettle is it?"):
        dana.post(f"{item}/reply", {"message": text})
    user.say("t", "The red one")
    assert dana.get(item)["suggested_reply"] == DRAFT

    for text in ("Two years\u2028from delivery.", "We also sell lids."):
        dana.post(f"{item}/reply", {"message": text})

    [line] = [json.loads(line) for line in dana.request("GET", "/v1/corrections").text.splitlines() if name in line]
    assert line["preferred_output"][0]["content"] == "Two years\u2028from delivery."
    assert line["input"]["messages"][-1] == {"role": "user", "content": "The red one"}
    assert dana.get(item)["suggested_reply"] is None


def test_the_export_has_no_repeated_secret_and_nothing_of_private_threads_or_other_projects(
    desk, user, name, dana, model
):
    model.respond = lambda _: "Noted."
    user.say("secret", "My password is Zx81plum")
    user.say("private", "I have a quokka", memory="off")
    for _ in range(10):
        user.say("private", "Hello")
    items = {}
    for thread in ("secret", "private", "elsewhere"):
        items[thread] = desk.hand_over(f"Why does Zx81plum fail, {name}?", thread=thread)
        dana.post(f"{items[thread]}/reply", {"message": "Zx81plum ran out on Monday."})
    desk.site.sql("update threads set project = 'another' where (user_id, name) = (%s, 'elsewhere') returning 1", name)

    [line] = [line for line in dana.request("GET", "/v1/corrections").text.splitlines() if name in line]
    assert "Zx81plum" not in line and "[secret removed] ran out on Monday." in line
    body = {"message_id": user.transcript("secret")[-1]["id"], "text": "Zx81plum has run out."}
    assert "a secret" in dana.post(f"{items['secret']}/promote", body).json()["error"]["message"]


def test_a_promoted_answer_is_checked_as_it_is_saved_and_cited_by_its_title(desk, user, name, dana):
    item = desk.hand_over("Where is my order?")
    dana.post(f"{item}/reply", {"message": "Order A1001 left today, and we wrote to ana@example.com."})

    def promote(**body):
        return dana.post(f"{item}/promote", {"message_id": user.transcript("t")[-1]["id"], **body})

    for body in (
        {"text": "Order A1001 left today!"},
        {"text": "We wrote to ana＠example.com.", "public": ["help@example.com"]},
        {"text": "订单１２３\u200b４５６已发出。"},
        {"text": "Orders leave the same day.", "title": "Where is A1001?"},
        {"text": f"Orders of {name} leave the same day.", "public": [name]},
    ):
        assert code(promote(**body)) == "private_details", body
    saved = promote(text="Ask help@example.com about ferrets.", title="[Ferrets]\nby post", public=["help@example.com"])

    [found, *_] = dana.post("/v1/documents/search", {"query": "ferrets by post"}).json()["items"]
    dana.request("DELETE", f"/v1/documents/{saved.json()['name']}")
    assert found["citation"] == "[Ferrets by post]"
