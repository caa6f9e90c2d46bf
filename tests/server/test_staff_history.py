"""What staff can find and read of past conversations, and what they must not."""

import json
import socket
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from support.remembering import extractor, fact
from support.servers import wait_for
from support.tokens import token_for

from scrubjay.runtime.history.index import SECTION_MESSAGES
from scrubjay.testing import call


@pytest.fixture
def staff(desk):
    return desk.bearer(token_for("olga", operator=True))


@pytest.fixture
def user(desk, model, name):
    model.respond = lambda _: "Thank you, I have noted that."
    return desk.user(name)


def listed(staff, **params):
    return wait_for(lambda: not (page := staff.get("/v1/conversations", **params))["pending"] and page)["items"]


def found(staff, name, q="", **params):
    return [each["thread_id"] for each in listed(staff, user_id=name, q=q, **{"match": "words", **params})]


def everything(staff, name):
    """All that the history shows of a user, as one text."""
    threads = listed(staff, user_id=name)
    paths = [f"threads/{each['thread_id']}{end}" for each in threads for end in ("", "/messages", "/dialogue")]
    answers = [staff.request("GET", f"/v1/users/{name}/{path}") for path in (*paths, "memories", "actions")]
    assert all(each.is_success for each in answers)
    return json.dumps(threads, ensure_ascii=False) + "".join(each.text for each in answers)


def import_into(user, thread, *texts, days_ago=0):
    at = (datetime.now(UTC) - timedelta(days_ago)).isoformat()
    messages = [
        {"id": uuid.uuid4().hex, "role": ("user", "assistant")[n % 2], "content": text, "at": at}
        for n, text in enumerate(texts)
    ]
    assert user.post("/v1/memories/import", {"conversations": [{"id": thread, "messages": messages}]}).is_success


def test_it_needs_the_setting_and_an_operator(server, user, name):
    user.say("t", "Hello there")
    for path in ("conversations", *(f"users/{name}/{end}" for end in ("memories", "actions", "threads/t"))):
        assert server.bearer().request("GET", f"/v1/{path}").json()["error"]["code"] == "staff_history_off"
        assert user.request("GET", f"/v1/{path}").json()["error"]["code"] == "operator_required"
    for end in ("messages", "dialogue"):
        assert server.bearer().request("GET", f"/v1/users/{name}/threads/t/{end}").status_code == 403
        assert user.request("GET", f"/v1/users/{name}/threads/t/{end}").status_code == 403


def test_words_are_found_at_once_in_both_languages(user, staff, name, model):
    model.script("I am sorry. A refund is on its way.")
    user.say("kettle", "My Kettle from order ORD-2027-0017 leaks. Write to anna.lee@example.com")
    user.say("other", "Anna Lee here, is ORD-2027-0018 late? I am bo@example.com, room 0017")
    user.say("zh", "我买的水壶有点漏水，订单号Ａ１００１，收件人张伟")
    for query, threads in {
        "kettles LEAKING": ["kettle"],
        "my kettle refund": ["kettle"],
        "ord-2027-0017": ["kettle"],
        "2027-0018": ["other"],
        "anna.lee@example.com": ["kettle"],
        "example.com": ["other", "kettle"],
        "水壶漏水": ["zh"],
        "张伟 a1001": ["zh"],
        "壶": ["zh"],
        "is": ["other", "kettle"],
        name: ["zh", "other", "kettle"],
        **{query: [] for query in ["kettle late", "伟张", "%", "_", "\\", "' or 1=1 --", "zz:* & !b", "🙂", "{0}"]},
    }.items():
        assert found(staff, name, query) == threads, query
    [hit] = listed(staff, user_id=name, q="leak")
    assert [part["text"] for part in hit["snippet"]["parts"] if part["match"]] == ["leaks"]
    assert hit["snippet"]["message_id"] == user.transcript("kettle")[0]["id"]
    user.say("kettle", "And the toaster smokes")
    import_into(user, "other", "The blender rattles")
    assert (found(staff, name, "toaster kettle"), found(staff, name, "blender")) == (["kettle"], ["other"])


def test_a_private_turn_and_the_replies_after_it_are_never_shown(user, staff, name, model):
    model.script("Quokka, I see.", call("log_visit"), "Noted: quokka.", "About the quokka again.", "Fine.")
    user.say("only", "I have a quokka", memory="off")
    user.say("mixed", "The quokka is ill", memory="read_only")
    user.say("mixed", "Where is my parcel?")
    user.say("open", "A plain question")
    assert user.request("PATCH", "/v1/threads/open", json={"title": "Quokka matters"}).is_success
    assert [(each["thread_id"], each["title"]) for each in listed(staff, user_id=name)] == [
        ("open", "A plain question"),
        ("mixed", "Where is my parcel?"),
    ]
    assert "quokka" not in everything(staff, name).lower() and "log_visit" not in everything(staff, name)
    private, unsaid = (staff.get("/v1/conversations", user_id=name, q=word, limit=1) for word in ("quokka", "wombat"))
    assert private == unsaid
    assert staff.request("GET", f"/v1/users/{name}/threads/only/messages").status_code == 404
    assert staff.get(f"/v1/users/{name}/threads/mixed")["partial"]
    assert [each["thread_id"] for each in user.get("/v1/threads", q="quokka")["items"]] == ["open", "mixed", "only"]


def test_what_is_forgotten_or_replaced_is_no_longer_found(user, staff, name, model):
    model.on_structured("Extraction", extractor(fact("My dog is called Bartholomew", "dog name", "Bartholomew")))
    model.script(call("send_email", to="Bartholomew"), "Bartholomew gets no more deliveries.")
    user.say("pets", "My dog is called Bartholomew. Cancel the order of biscuits", context={"pet": "Bartholomew"})
    user.resume("pets", "approve")
    user.say("edited", "I live in Timbuktu")
    user.say("whole", "The gazebo collapsed on my neighbour")
    [dog] = wait_for(lambda: user.get("/v1/memories")["items"])
    assert [each["id"] for each in staff.get(f"/v1/users/{name}/memories")["items"]] == [dog["id"]]
    assert [found(staff, name, q) for q in ("Bartholomew", "Timbuktu", "gazebo")] == [["pets"], ["edited"], ["whole"]]

    user.say("edited", "I live by the sea", replaces=user.transcript("edited")[0]["id"])
    said = user.post("/v1/memories/search", {"query": "gazebo"}).json()["items"]
    for memory in (dog, next(each for each in said if "gazebo" in each["text"])):
        assert user.request("DELETE", f"/v1/memories/{memory['id']}").is_success
    shown = everything(staff, name)
    for value in ("Bartholomew", "Timbuktu", "gazebo"):
        assert value not in shown and not found(staff, name, value, match="both")
    assert found(staff, name) == ["edited", "pets"] and found(staff, name, "biscuits") == ["pets"]
    assert staff.get(f"/v1/users/{name}/actions")["items"][0]["args"] == {"to": "[forgotten]"}
    assert user.get("/v1/threads", q="Bartholomew")["items"] and not user.get("/v1/threads", q="Timbuktu")["items"]


def test_a_secret_is_neither_shown_nor_matched_wherever_it_is_repeated(user, staff, name, model):
    model.on_structured("Extraction", extractor(fact("Zx81plum is not working", "problem", "Zx81plum")))
    user.say("t", "Zx81plum is not working")
    wait_for(lambda: "Zx81plum" in str(user.get("/v1/memories")))
    rating = {"rating": "down", "comment": "Zx81plum is right!"}
    assert user.request(
        "PUT", f"/v1/threads/t/messages/{user.transcript('t')[-1]['id']}/feedback", json=rating
    ).is_success
    assert found(staff, name, "Zx81plum") == ["t"]
    import_into(user, "t", *["Let us try again."] * (SECTION_MESSAGES + 20))
    model.script(call("send_email", to="Zx81plum"), "What is your PIN?", "I tried 4821 and Zx81plum.")
    user.say("t", "My password is Zx81plum and my card is 4111 1111 1111 1111")
    user.resume("t", "approve")
    assert found(staff, name, "password") == ["t"]
    user.say("t", "4821")
    user.say("u", "My password is Qq77plum", memory="off")
    user.say("u", "I typed Qq77plum twice")
    shown = everything(staff, name) + json.dumps(listed(staff, user_id=name, q="tried"))
    shown += json.dumps(staff.get(f"/v1/users/{name}/threads/t/messages", order="desc", limit=1))
    for secret in ("Zx81plum", "4111 1111", "Qq77plum", "tried 4821", '"4821"'):
        assert secret not in shown and not found(staff, name, secret, match="both")
    assert listed(staff, user_id=name)[1]["title"] == "[secret removed] is not working"
    assert "[secret removed] is right!" in shown


def test_long_messages_are_read_in_steps_and_none_is_lost(user, staff, name, shared_site):
    filler, token = " " * 299_000, f"eyJ{'a' * 20}.{'b' * 1500}.sig"
    texts = [f"{token} fails{filler}", f"Zx81plum{filler}What is your PIN?", "4821", *[f"Marzipan{filler}"] * 27]
    import_into(user, "t", *[text.replace(filler, " FILLER ") for text in texts], "My password is Zx81plum, nougat")
    # Only now, so that it is not embedded.
    shared_site.sql(
        """update messages set content = replace(content, 'FILLER', %s)
           where thread = (select id from threads where user_id = %s) returning seq""",
        filler,
        name,
    )
    assert [found(staff, name, q) for q in ("marzipan", "nougat", "4821", "Zx81plum")] == [["t"], ["t"], [], []]
    assert listed(staff, user_id=name)[0]["title"] == "[secret removed] fails"
    for reader, path in ((user, "/v1/threads/t/messages"), (staff, f"/v1/users/{name}/threads/t/messages")):
        first = reader.get(path)
        second = reader.get(path, cursor=first["next"])
        assert (len(first["items"]), len(second["items"]), second["next"]) == (28, 3, None)


def test_pages_are_full_and_whole_though_matches_are_hidden(user, staff, name):
    for number in range(7):
        user.say(f"t{number}", f"Marzipan number {number}")
    assert len(found(staff, name, "marzipan")) == 7
    for number in (0, 3, 4, 5):
        user.say(f"t{number}", "Nougat", replaces=user.transcript(f"t{number}")[0]["id"])
    for reader, path, more in ((staff, "conversations", {"user_id": name, "match": "words"}), (user, "threads", {})):
        first = reader.get(f"/v1/{path}", q="marzipan", limit=2, **more)
        second = reader.get(f"/v1/{path}", q="marzipan", limit=1, cursor=first["next"], **more)
        assert [each["thread_id"] for each in first["items"] + second["items"]] == ["t6", "t2", "t1"]
        assert second["next"] is None


def test_filters(user, staff, name, model):
    import_into(user, "old", "From long ago", days_ago=40)
    user.say("fine", "A question")
    reply = user.transcript("fine")[1]["id"]
    assert user.request("PUT", f"/v1/threads/fine/messages/{reply}/feedback", json={"rating": "down"}).is_success
    model.script(call("refund", amount=70), call("handoff", reason="Asked for a person", draft="Hello"))
    user.say("refund", "Refund me")
    user.say("person", "A person, please")
    assert staff.post(f"/v1/users/{name}/threads/news/notify", {"message": "Your parcel has shipped"}).is_success
    last_week = (datetime.now(UTC) - timedelta(7)).date().isoformat()
    for filters, threads in (
        ({"status": "resolved", "inbound": True}, ["fine"]),
        ({"status": "handed_off"}, ["person"]),
        ({"status": "human"}, ["person"]),
        ({"status": "waiting"}, ["refund"]),
        ({"status": "idle"}, ["news", "fine", "old"]),
        ({"status": "missed"}, []),
        ({"rating": "down"}, ["fine"]),
        ({"rating": "up"}, []),
        ({"until": last_week}, ["old"]),
        ({"since": last_week, "inbound": False}, ["news"]),
        ({"until": "1999-01-01T00:00+23:59"}, []),
        ({"imported": True}, ["old"]),
        ({"unanswered": True}, []),
        ({"agent": "other"}, []),
        ({"q": "parcel"}, ["news"]),
    ):
        assert found(staff, name, **filters) == threads, filters
    user.say("news", "Thanks")
    assert found(staff, name, inbound=False) == ["old"]
    assert staff.get(f"/v1/users/{name}/threads/fine/messages")["items"][1]["rating"] == "down"
    assert staff.get(f"/v1/users/{name}/threads/person")["inbox_item"]
    for bad in (
        {"status": "x"},
        {"since": "soon"},
        {"until": "0001-01-01T00:00+23:59"},
        {"cursor": "e30"},
        {"q": "x" * 201},
    ):
        assert staff.request("GET", "/v1/conversations", params=bad).status_code == 422


def test_another_projects_conversations_are_not_ours(user, staff, name, shared_site):
    user.say("theirs", "A trampoline")
    shared_site.sql("update threads set project = 'another' where user_id = %s returning id", name)
    assert not listed(staff, user_id=name) and not listed(staff, q="trampoline", match="words")
    for path in ("threads/theirs", "threads/theirs/messages", "memories", "actions"):
        assert staff.request("GET", f"/v1/users/{name}/{path}").status_code == 404


def test_meaning_comes_after_words(user, staff, name, model, shared_site):
    facts = (
        fact("I cannot eat shrimp", "allergy", "shrimp", "Is allergic to shrimp"),
        fact("I drive a van", "car", "van"),
    )
    model.on_structured("Extraction", extractor(*facts))
    user.say("words", "Do you label every seafood allergy?")
    user.say("meaning", "I cannot eat shrimp, it gives me hives")
    user.say("unrelated", "I drive a van")
    embedded = "select from memories where user_id = %s and kind = 'fact' and embedder > 0"
    wait_for(lambda: len(user.get("/v1/memories")["items"]) == 2)

    def in_chroma():
        shared_site.sql(
            "select defer_job('catch_up_vectors', '{}') where (select count(*) from procrastinate_jobs) < 20"
        )
        return len(shared_site.sql(embedded, name)) == 2 and "shrimp" in str(listed(staff, q="对虾过敏"))

    wait_for(in_chroma)
    first = staff.get("/v1/conversations", user_id=name, q="seafood allergy", limit=1)
    second = staff.get("/v1/conversations", user_id=name, q="seafood allergy", cursor=first["next"])
    assert [(each["thread_id"], each["snippet"]["source"]) for each in first["items"] + second["items"]] == [
        ("words", "message"),
        ("meaning", "fact"),
    ]
    assert found(staff, name, "seafood allergy", match="meaning") == ["meaning"]
    assert user.request("DELETE", "/v1/threads/meaning").is_success
    assert name not in str(listed(staff, q="对虾过敏"))


def test_each_read_is_in_the_audit_trail_and_outlives_the_user_without_their_name(user, staff, name, model):
    model.script(call("log_visit"))
    user.say("t", "The xylophone is out of tune")
    staff.get("/v1/conversations", q="xylophone", match="words", status="idle")
    everything(staff, name)
    trail = staff.get("/v1/audit", user_id=name)["items"][::-1]
    reads = ["search", "list", "conversation", "transcript", "dialogue", "memories", "actions"]
    assert [each["tool"] for each in trail] == ["log_visit", *(f"staff:{what}" for what in reads)]
    assert {(each["kind"], each["decided_by"]) for each in trail[1:]} == {("read", "operator:olga")}
    assert (trail[1]["listed"], trail[1]["args"]) == (1, {"status": "idle"})
    assert [each["tool"] for each in staff.get("/v1/audit", user_id=name, kind="call")["items"]] == ["log_visit"]
    page = staff.get("/v1/audit", user_id=name, limit=7)
    assert staff.get("/v1/audit", user_id=name, cursor=page["next"])["items"] == trail[:1]
    assert len(user.get("/v1/me/export")["records"]["staff_reads"]) == 6

    assert user.request("DELETE", "/v1/me").is_success
    after = staff.get("/v1/audit", kind="read", limit=7)["items"]
    assert [each["id"] for each in after[::-1]] == [each["id"] for each in trail[1:]]
    assert name not in str(after) and "xylophone" not in str(after)


def test_ids_with_odd_characters(desk, staff, model, name):
    model.script("Hello.")
    desk.user(f"{name}/李 ?#").say("a/b%20c", "Odd ids")
    path = f"/v1/users/{name}%2F李%20%3F%23"
    assert staff.get(f"{path}/threads/a%2Fb%20c")["title"] == "Odd ids"
    assert len(staff.get(f"{path}/threads/a%2Fb%20c/messages")["items"]) == 2
    assert staff.get(f"{path}/actions")["items"] == staff.get(f"{path}/memories")["items"] == []


def test_a_user_searches_their_own_without_the_setting(server, model, name):
    model.respond = lambda _: "Try descaling it."
    user, other = server.user(name), server.user(f"{name}-2")
    user.say("a", "The espresso machine drips")
    user.say("b", "咖啡机漏水了", memory="off")
    other.say("c", "My espresso is cold")

    def own(q):
        return [
            (each["thread_id"], each["snippet"] and each["snippet"]["text"])
            for each in user.get("/v1/threads", q=q)["items"]
        ]

    assert own("espresso") == [("a", "The espresso machine drips")]
    assert (own("espr"), own("漏水"), own("%")) == ([("a", None)], [("b", "咖啡机漏水了")], [])
    assert own("descale") == [("b", "Try descaling it."), ("a", "Try descaling it.")]


def test_jobs_index_what_no_search_has_waited_for(server, user, name, shared_site):
    behind = "select from threads where user_id = %s and indexed_at is distinct from updated_at"
    for task, args in (("index_words", {"user": name}), ("index_all_words", {"timestamp": 0})):
        import_into(user, task, "An old conversation")
        shared_site.sql("select defer_job(%s, %s)", task, json.dumps(args))
        wait_for(lambda: not shared_site.sql(behind, name))


def test_words_still_work_while_chroma_is_down(site):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        node = site.node(staff_history=True, chroma_url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        site.model.script("I am sorry.")
        node.user().say("t", "The kettle leaks")
        stamp = wait_for(lambda: site.sql("select embedder from memories where embedder > 0"))[0][0]
        site.sql("update memory_collection set embedder = %s returning id", stamp)
        page = node.bearer().get("/v1/conversations", q="kettle")
    assert page["meaning_unavailable"] and [each["thread_id"] for each in page["items"]] == ["t"]
