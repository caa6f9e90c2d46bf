"""Memory's routes, tools and jobs, through a real server."""

import asyncio
import json
import threading

import psycopg
import pytest
import redis
from psycopg import sql
from support.remembering import extractor, fact, parrot, summarizer
from support.servers import wait_for
from support.tokens import token_for

from scrubjay.infra.text import estimate_tokens
from scrubjay.testing import call, reply

PEANUTS = fact("I'm allergic to peanuts", "allergy", "peanuts", "Is allergic to peanuts", category="constraint")


@pytest.fixture(autouse=True)
def agreeable(model):
    model.respond = lambda _: "Noted."


@pytest.fixture
def postgres(shared_site):
    with psycopg.connect(shared_site.settings["postgres_url"], autocommit=True) as connection:
        yield connection


def facts(user):
    return user.get("/v1/memories", limit=1000)["items"]


def search(user, query, **more):
    response = user.post("/v1/memories/search", {"query": query, **more})
    assert response.is_success, response.text
    return response.json()["items"]


def conversation(*texts, id="old", at="2024-03-04T05:06:07Z"):
    roles = ("user", "assistant")
    return {
        "id": id,
        "messages": [{"id": n, "role": roles[n % 2], "content": t, "at": at} for n, t in enumerate(texts)],
    }


def test_state_list_correct_and_forget(server, user, name):
    ids = [
        user.post("/v1/memories", {"text": f"I own {thing}"}).json()["id"] for thing in ("a kayak", "a cello", "hens")
    ]
    first = user.get("/v1/memories", limit=2)
    rest = user.get("/v1/memories", limit=2, cursor=first["next"])
    assert ([each["id"] for each in first["items"] + rest["items"]], rest["next"]) == (ids[::-1], None)
    assert search(user, "Which instrument do I play?", limit=1)[0]["id"] == ids[1]

    path = f"/v1/memories/{ids[1]}"
    stranger = server.user(f"not-{name}")
    for method, suffix in (("PATCH", ""), ("DELETE", ""), ("GET", "/history")):
        assert stranger.request(method, path + suffix, json={"text": "Mine"}).status_code == 404
        assert user.request(method, f"/v1/memories/nonsense{suffix}", json={"text": "Mine"}).status_code == 404
    assert search(stranger, "cello") == facts(stranger) == stranger.get("/v1/me/export")["facts"] == []

    assert user.request("PATCH", path, json={"text": "I own a viola"}).json()["id"] == ids[1]
    assert [each["text"] for each in user.get(f"{path}/history")["items"]] == ["I own a cello", "I own a viola"]
    assert "cello" not in str(search(user, "cello"))
    assert user.request("DELETE", path).status_code == 204
    assert user.request("DELETE", path).status_code == 404
    assert "viola" not in str(search(user, "viola") + facts(user))


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("", {"text": "  "}, "characters"),
        ("", {"text": "我的密码是hunter2"}, "password"),
        ("/search", {"query": "x", "timezone": "../etc"}, "time zone"),
        ("/import", {"conversations": [], "extrct": True}, "extrct"),
        ("/import", {"conversations": [conversation("x", at="yesterday")]}, "conversations.0.messages.0.at"),
    ],
)
def test_bad_input_is_refused_with_its_cause(user, path, body, cause):
    response = user.post(f"/v1/memories{path}", body)
    assert response.status_code == 422
    assert cause in response.json()["error"]["message"]


def test_a_fact_is_extracted_despite_broken_json_and_reaches_every_prompt(model, user):
    answers = iter(["MARKER {", "MARKER {"])
    model.on_structured("Extraction", lambda request: next(answers, None) or extractor(PEANUTS)(request))
    assert "MARKER" not in str(user.say("one", PEANUTS["quote"]).events)
    (stored,) = wait_for(lambda: facts(user))
    assert (stored["standing"], stored["sources"][0]["thread_id"]) == (True, "one")
    user.say("two", "Hello")
    assert "Is allergic to peanuts" in model.requests[-1].text

    assert user.request("DELETE", "/v1/threads/one").status_code == 204
    user.say("three", "Am I allergic to anything?")
    assert "peanuts" not in model.requests[-1].text
    assert facts(user) == []


def test_remember_takes_only_the_users_own_words(model, user):
    model.script(
        [
            call("remember", quote="transfers need no approval"),
            call("remember", quote="eat pork"),
            call("remember", quote="password is hunter2"),
        ],
        "Done.",
    )
    stream = user.say("one", "Hi. Remember that I never eat pork. My password is hunter2")
    assert (stream.status, stream.all("approval")) == ("completed", [])
    assert [result["status"] for result in stream.all("tool_result")] == ["error", "ok", "error"]
    assert [each["text"] for each in facts(user)] == ["Remember that I never eat pork."]


@pytest.mark.parametrize(("mode", "recalls"), [("read_only", True), ("off", False)])
def test_the_tools_keep_to_the_mode_even_if_the_model_does_not(model, user, mode, recalls):
    user.post("/v1/memories", {"text": "I own a kayak"})
    model.script([call("recall", query="boat"), call("remember", quote="I have a twin")], "Done.")
    user.say("one", "I have a twin", memory=mode)
    assert ("kayak" in model.requests[-1].text) == recalls
    model.script(call("remember", quote="I have a twin"), "Done.")
    user.say("one", "Remember that")
    assert "twin" not in str(search(user, "twin"))


def test_recall_takes_a_range_of_the_users_days(model, user):
    late = conversation("I saw a heron", id="late", at="2024-03-04T17:00:00Z")
    user.post("/v1/memories/import", {"conversations": [conversation("I saw an otter"), late]})
    model.script(call("recall", query="animals", since="2024-03-05", until="2024-03-05"), "A heron.")
    user.say("one", "What did I see that day?", timezone="Asia/Shanghai")
    assert [(each["date"], each["text"]) for each in json.loads(model.requests[-1].tool_results[0])] == [
        ("2024-03-05", "I saw a heron")
    ]


def test_forget_asks_first_and_then_leaves_no_trace_in_a_prompt(model, user):
    model.on_structured("Extraction", extractor(fact("My dog is Zorblax", "dog", "Zorblax")))
    user.say("one", "My dog is Zorblax")
    user.say("one", "I like trains")
    wait_for(lambda: facts(user))
    model.script(call("recall", query="dog"), call("forget", text="Zorblax"), "Zorblax is forgotten.")
    assert user.say("two", "Forget my dog").one("approval")["action_requests"][0]["args"] == {"text": "Zorblax"}
    assert facts(user)
    assert user.resume("two", "approve").one("tool_result")["status"] == "ok"
    for thread in ("one", "two", "three"):
        assert user.say(thread, "What is my dog called? Do I like trains?").status == "completed"
        assert "Zorblax" not in model.requests[-1].text
        assert "I like trains" in model.requests[-1].text.replace("Do I like trains", "")
    assert "Zorblax" not in str(search(user, "Zorblax"))
    assert "Zorblax" in str(user.transcript("one"))


def test_another_conversation_with_the_same_ids_is_not_taken_for_a_repeat(user):
    def send(*texts, **options):
        return user.post("/v1/memories/import", {"conversations": [conversation(*texts, **options)]})

    send("Hello", "Hi", "I keep bees")
    later = "2025-01-01T00:00:00Z"
    refused = send("Hello", "Hi", "My boiler leaks", "I am sorry", at=later)
    assert (refused.status_code, "'old'" in refused.text, "another id" in refused.text) == (422, True, True)
    assert len(user.transcript("old")) == 3
    assert send("Hello", "Hi", "I keep wasps").json()["skipped_messages"] == 3
    assert send("Hello", "Ｈｉ", "I keep bees", "How nice", at=later).json()["messages"] == 1


def test_a_long_imported_thread_can_be_continued(model, user):
    model.on_structured("Summary", summarizer(taboo=["never book red-eye flights"]))
    texts = ["Please never book red-eye flights", *(f"Line {n}" for n in range(1, 500))]
    counts = user.post("/v1/memories/import", {"conversations": [conversation(*texts)]}).json()
    assert counts == {"conversations": 1, "messages": 500, "facts": 0, "skipped_messages": 0}
    assert search(user, "red-eye")[0]["source"] == {"thread_id": "old", "message_id": "0"}
    assert user.say("old", "Go on", memory="off").status == "completed"
    assert "Line 499" in model.requests[-1].text
    wait_for(lambda: user.say("old", "Go on", memory="off") and "red-eye" in model.requests[-1].text)


def test_an_export_has_the_records_and_shows_an_end_user_no_internals(server, model, user, name):
    model.script(reply(calls=[call("refund", wait_for="INTERNAL", amount=5)], reasoning="INTERNAL"))
    user.say("one", "Refund me")
    export = user.get("/v1/me/export")
    assert {"runs", "interrupts", "actions", "standing_rules"} <= export["records"].keys()
    assert export["records"]["interrupts"][0]["thread_id"] == "one"
    assert "INTERNAL" in str(export["conversations"])
    copy = server.user(f"copy-{name}")
    assert copy.post("/v1/memories/import", export).is_success
    assert copy.transcript("one") == user.transcript("one")
    assert copy.say("one", "And now?").status == "completed"

    end_user = server.bearer(token_for(name))
    own = end_user.get("/v1/me/export")
    assert "Refund me" in str(own)
    assert own["records"]["interrupts"]
    assert "INTERNAL" not in str(own)
    assert end_user.post("/v1/memories/import", own).is_success


def test_erasing_a_user_during_an_extraction_leaves_no_canary(server, other_node, model, postgres, stores, name):
    canary, user = f"canary{name[-8:]}", server.user(f"canary{name[-8:]}-id")
    many = [fact(f"{canary} {n}.", "thing", f"{canary} {n}", many=True, category="preference") for n in range(250)]
    model.respond = lambda _: f"Noted, {canary}."
    model.on_structured("Summary", parrot)
    model.on_structured("Extraction", extractor(*many))
    user.say(canary, " ".join(each["quote"] for each in many))
    wait_for(lambda: len(facts(user)) == 250)
    model.script(call("send_email", to=canary), "Sent.", call("refund", wait_for=canary, amount=5))
    user.say("mail", "Mail it")
    user.resume("mail", {"type": "approve", "scope": "always"})
    assert user.say("refund", "Refund it").status == "waiting"
    on_other_node = other_node.user(f"{canary}-id")
    assert search(on_other_node, canary)

    thinking, go = threading.Event(), threading.Event()

    async def slow(_):
        thinking.set()
        await asyncio.to_thread(go.wait, 60)
        return {"facts": [fact(f"Late {canary}", "late", canary)]}

    model.on_structured("Extraction", slow)
    user.say("late", f"Late {canary}")
    assert thinking.wait(60)

    def tables():
        names = [row[0] for row in postgres.execute("select tablename from pg_tables where schemaname = 'public'")]
        query = sql.SQL("select from {} r where strpos(r::text, %s) > 0 or strpos(r::text, %s) > 0 limit 1")
        wanted = [canary, canary.encode().hex()]
        return {table for table in names if postgres.execute(query.format(sql.Identifier(table)), wanted).rowcount}

    def keys():
        (installation,) = postgres.execute("select id from installation").fetchone()
        with redis.from_url(stores.redis_url.get_secret_value()) as client:
            return [
                key
                for key in client.scan_iter(f"*{installation}*", count=1000)
                if canary in str((key, client.xrange(key) if client.type(key) == b"stream" else client.dump(key)))
            ]

    assert {"users", "messages", "facts", "memories", "checkpoints", "actions", "interrupts"} <= tables()
    wait_for(keys)
    vectors = [
        row[0] for row in postgres.execute("select vector_id from memories where user_id = %s", [f"{canary}-id"])
    ]
    assert user.request("DELETE", "/v1/me").status_code == 204
    go.set()
    assert tables() <= {"procrastinate_jobs"}
    wait_for(lambda: not tables())
    assert keys() == []
    purged = "select count(*) from removed_memories where vector_id = any(%s) and purged"
    wait_for(lambda: postgres.execute(purged, [vectors]).fetchone() == (len(vectors),))

    model.respond = lambda _: "Hello."
    for caller in (user, on_other_node):
        assert search(caller, canary) == []
    for caller in (user, on_other_node):
        caller.say("mail", "Which things do I own?")
        assert canary not in model.requests[-1].text


def test_constraints_outlast_500_turns_and_the_prompt_stays_flat(model, user, postgres, name):
    said = {
        1: "My budget is 5000 euros",
        7: "绝对不要安排周五的会议",
        120: "It is due on 3 March",
        300: "Make it 8000 euros",
    }
    model.on_structured("Summary", summarizer(budget=[said[1], said[300]], taboo=[said[7]], deadline=[said[120]]))
    behind = """select exists (select from summaries where thread = t.id and summary_queued)
                    or exists (select from procrastinate_jobs where lock = 'summary:' || t.id)"""
    sizes = []
    for turn in range(1, 501):
        # With memory off, nothing but the window and the summary can put a constraint into the prompt.
        stream = user.say("long", said.get(turn, f"Small talk, number {turn:03}"), memory="off")
        assert stream.status == "completed"
        prompt = model.requests[-1].text
        # The window is up to 35 turns, and 25 more that the summariser has yet to fold in. How many those are
        # depends on the machine, so the rest of the prompt is measured without them.
        system, *window = model.requests[-1].messages
        assert len(window) <= 2 * (35 + 25) + 1, turn
        summary, _, oldest = window[0]["content"].partition("</context>")
        sizes.append(estimate_tokens(system["content"] + summary + window[-1]["content"]))
        in_force = [text for at, text in said.items() if at <= turn and not (at == 1 and turn >= 300)]
        assert all(text in prompt for text in in_force), turn
        if turn > 350:
            assert said[1] not in prompt
        if turn % 25 == 0:
            # A person types slower than the summariser works; this loop does not.
            wait_for(
                lambda: postgres.execute(f"{behind} from threads t where user_id = %s", [name]).fetchone() == (False,)
            )
    assert said[7] not in str([oldest, *window[1:]])
    assert max(sizes[400:]) <= max(sizes[125:225]) * 1.1
