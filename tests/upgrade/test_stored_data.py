"""What the first release stored opens whole, from its data folder and from its backup."""

import json
import os

import pytest
from support import first_release
from support.first_release import FORGOTTEN, PRIVATE
from support.forking import run_forked
from support.servers import Server, as_environment, wait_for
from support.sites import Site

from scrubjay.infra.backups import write_backup
from scrubjay.infra.embedded import embedded_services
from scrubjay.infra.settings import Settings
from scrubjay.testing import ScriptedModel

IN_FLIGHT = {"asking", "whispering", "writing", "written", "queued"}


class Upgraded(Site):
    """A server on the upgraded data. `before` is what the first release's API answered."""

    def serve(self, server, before):
        self.ana, self.operator, self.before = server.user(), server.bearer(), before
        self.settle()
        return self

    def settle(self):
        busy = """select from runs where status = 'running' union all select from procrastinate_jobs where task_name in
                  ('extract_facts', 'summarize_thread', 'wake_thread', 'remember_answer')"""
        wait_for(lambda: not self.sql(busy))

    def item(self, thread):
        [item] = [each for each in self.operator.get("/v1/inbox")["items"] if each["thread_id"] == thread]
        return f"/v1/inbox/{item['id']}"

    def emails_to(self, name):
        return sum(effect.get("to") == f"{name}@example.com" for effect in self.effects("ana"))

    def last_words(self, thread):
        return self.ana.transcript(thread)[-1]["content"]


@pytest.fixture(scope="module")
def folder(stores, tmp_path_factory):
    path = tmp_path_factory.mktemp("upgraded")
    shared = {"redis_url": stores.redis_url, "chroma_url": stores.chroma_url}
    with ScriptedModel() as model, embedded_services(Settings(data_dir=path / "data", **shared)) as own:
        before = first_release.load(url := own.postgres_url.get_secret_value(), model.url)
        with Server(path, **first_release.set_up(model, path), **shared) as server:
            yield Upgraded(path, model, None, postgres_url=url).serve(server, before)
            assert "Traceback" not in server.log and "job failed" not in server.log, server.log
            assert not model.refused


def within(old, new):
    """`new`, without the fields that were added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(value, new.get(key)) for key, value in old.items()} | _joined_profile(old)
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [within(*pair) for pair in zip(old, new, strict=True)]
    return new


def _joined_profile(old):
    """Who the user is has joined the profile, so `standing` may have become true."""
    return {"standing": False} if old.get("standing") is False else {}


def assert_whole(site):
    """All that was there still is. Work that was under way has added to it."""
    for who, caller in (("user", site.ana), ("operator", site.operator)):
        for path, old in site.before[who].items():
            now = caller.get(path)["items"]
            assert old["items"], path
            for item in old["items"]:
                if item.get("thread_id") not in IN_FLIGHT:
                    assert item in [within(item, each) for each in now], path
    # The other line had a greeting as its correction.
    [real] = [line for line in site.before["corrections"].splitlines() if "I am here." not in line]
    assert site.operator.request("GET", "/v1/corrections").text.splitlines() == [real]

    old, new = site.before["export"], site.ana.get("/v1/me/export")
    del new["conversations"][len(old["conversations"]) :]
    for was, now in zip(old["conversations"], new["conversations"], strict=True):
        del now["messages"][len(was["messages"]) :]
        for message, same in zip(was["messages"], now["messages"], strict=True):
            # Neither is content: they say how far the background jobs are.
            expected = {key: value for key, value in message.items() if key not in ("extraction", "memories")}
            assert within(expected, same) == expected
            # A reply that may repeat a private turn or an old value has left recall.
            if not (message["role"] == "assistant" and (same.get("retired") or PRIVATE in str(was))):
                assert {each["id"] for each in message["memories"]} <= {each["id"] for each in same["memories"]}
        assert now["title"] == was["title"]
        # The user has moved away from Bonn, which a job takes out of the summary soon after the upgrade.
        assert str(now["summary"]).replace("Bonn", "[outdated]") == str(was["summary"]).replace("Bonn", "[outdated]")
    assert {fact["status"] for fact in old["facts"]} == {"current", "superseded", "proposed"}
    # These said whether a fact had been recalled lately, which no longer matters.
    facts = [{key: value for key, value in fact.items() if key not in ("cold", "recalled_at")} for fact in old["facts"]]
    versions = {each["version_id"]: each for each in new["facts"]}
    assert [within(fact, versions[fact["version_id"]]) for fact in facts] == facts
    assert new["forgotten"] == old["forgotten"] != []
    assert new["records"]["erased_actions"] == old["records"]["erased_actions"] != []


def assert_approval_resumes(site):
    site.ana.say("lessons", "Hello")
    assert "Never to my boss." in site.model.requests[-1].text

    resumed = site.ana.resume("for-user", "approve")
    assert (resumed.status, resumed.text) == ("completed", "The result: sent to bo@example.com")
    assert site.emails_to("bo") == 1
    prompt = site.model.requests[-1]
    assert [message["role"] for message in prompt.messages] == ["system", "user", "assistant", "tool"]
    assert prompt.messages[2]["reasoning_content"] == "They want an email sent."
    assert "对花生过敏" in prompt.text


def test_everything_is_there(folder):
    assert_whole(folder)


def test_the_users_approval_resumes(folder):
    assert_approval_resumes(folder)


def test_an_operators_approval_resumes_behind_a_later_message(folder):
    assert folder.operator.post(
        f"{folder.item('for-operator')}/decide", {"decisions": [{"type": "approve"}]}
    ).is_success
    folder.settle()
    assert [effect["amount"] for effect in folder.effects("ana") if effect["tool"] == "refund"] == [30]
    prompt = folder.model.requests[-1]
    assert [message["role"] for message in prompt.messages] == ["system", "user", "assistant", "tool", "user"]
    assert all(words in folder.last_words("for-operator") for words in ("Staff have decided", "refunded 30"))
    assert "Is there any news?" in prompt.last_user_text


def test_a_private_turn_that_waits_a_second_time_resumes(folder):
    assert folder.ana.resume("twice", "approve").status == "completed"
    assert folder.emails_to("receipts") == 1
    prompt = folder.model.requests[-1]
    assert (prompt.text.count("Refund 12 euros"), prompt.text.count("refunded 12")) == (1, 1)
    assert "recall" not in prompt.tool_names


def test_runs_that_were_in_flight_go_on(folder):
    assert folder.ana.resume("asking", "approve").text == "The result: sent to di@example.com"
    assert folder.last_words("written") == "The result: sent to cy@example.com"
    assert [each["status"] for each in folder.ana.transcript("writing") if each["role"] == "tool"] == ["unknown"]
    assert [folder.emails_to(name) for name in ("di", "cy", "stuck")] == [1, 0, 0]
    assert folder.last_words("whispering") == f"You said: I dreamt of a {PRIVATE}"


def test_handoffs_can_be_answered(folder):
    assert folder.operator.post(f"{folder.item('unanswered')}/reply", {}).is_success
    assert folder.operator.post(f"{folder.item('answered')}/reply", {"message": "It comes on Friday."}).is_success
    folder.settle()
    for thread, text in (("unanswered", "We can replace the kettle."), ("answered", "It comes on Friday.")):
        replies = [each["content"] for each in folder.ana.transcript(thread) if each.get("author") == "operator"]
        assert (replies[-1], replies.count(text)) == (text, 1)
        assert folder.operator.post(f"{folder.item(thread)}/release").is_success
        assert folder.ana.say(thread, "Thanks").text == "You said: Thanks"


def test_a_queued_background_tool_runs_and_waiting_news_is_told(folder):
    folder.open_gate("upgrade")
    wait_for(lambda: folder.last_words("queued") == "Your report is ready.")
    folder.ana.resume("news", "approve")
    wait_for(lambda: folder.last_words("news") == "Your report is ready.")


def test_a_grant_holds_and_documents_are_found(folder):
    assert folder.ana.say("granted", "Write to flo@example.com").text == "The result: sent to flo@example.com"
    found = folder.operator.post("/v1/documents/search", {"query": "水壶保修"}).json()["items"]
    assert found[0]["name"] == "保修.md"


def test_an_openai_client_finds_its_thread(folder):
    chat = folder.before["openai"]
    messages = [*chat["messages"], {"role": "user", "content": "And tomorrow?"}]
    response = folder.ana.post("/v1/chat/completions", {"model": "scrubjay", "messages": messages})
    assert response.headers["x-thread-id"] == chat["thread"]
    assert "Tuesday" in folder.model.requests[-1].text and "Monday?" not in folder.model.requests[-1].text


def test_forgotten_and_private_turns_stay_so(folder):
    for number in range(7):
        for thread in ("long", "private-handoff"):
            folder.ana.say(thread, f"Small talk {number}")
    folder.settle()
    jobs = folder.model.structured_requests
    extracted = " ".join(request.text for request in jobs if request.schema["title"] == "Extraction")
    assert "I keep bees" in extracted
    # A private turn may reach its own thread's prompt and summary. A forgotten one may reach neither.
    summary = folder.ana.get("/v1/me/export")["conversations"][0]["summary"]
    assert "Small talk 0" in summary["gist"] and summary["private"]
    assert FORGOTTEN not in " ".join(request.text for request in (*folder.model.requests, *jobs))

    folder.ana.say("new", "Where am I flying to, and what did I dream of? Who is ill?")
    prompt = folder.model.requests[-1]
    kept = json.dumps(folder.sql("select text from memories union all select text from facts"))
    corrections = folder.operator.request("GET", "/v1/corrections").text
    for word in (FORGOTTEN, PRIVATE):
        for place in (extracted, prompt.text, kept, corrections):
            assert word not in place


def warn_of_restore(requests):
    warning = "The server was restored from a backup, and this may have been carried out since that was made, "
    warning += "so this may do it twice."
    for request in requests or ():
        request |= {"warning": warning, "description": f"{warning} {request['effect']}"}


def test_a_backup_is_restored(stores, empty_database_url, tmp_path):
    with ScriptedModel() as model:
        before = first_release.load(empty_database_url, model.url)
        write_backup(empty_database_url, tmp_path / "old.dump")
        settings = first_release.set_up(model, tmp_path) | {"redis_url": stores.redis_url, "drain_timeout": 1}
        with embedded_services(Settings(**settings)) as own:
            env = os.environ | as_environment(settings)
            run_forked("restore", "old.dump", cwd=tmp_path, env=env).check_returncode()
            with Server(tmp_path, **settings) as server:
                site = Upgraded(tmp_path, model, None, postgres_url=own.postgres_url.get_secret_value())
                for thread in before["user"]["/v1/threads"]["items"]:
                    warn_of_restore((thread["interrupt"] or {}).get("action_requests"))
                for item in before["operator"]["/v1/inbox"]["items"]:
                    warn_of_restore(item.get("action_requests"))
                assert_whole(site.serve(server, before))
                assert_approval_resumes(site)
                found = site.ana.post("/v1/memories/search", {"query": "What is my dog called?"}).json()["items"]
                assert found[0]["text"] == "My dog is called Biscuit"
                assert len(site.effects("ana")) == 1
