"""Has the first release write data.sql and answers.json. README.md says how to run it."""

import json
import subprocess
import sys
import threading
from datetime import UTC, datetime
from pathlib import Path

import psycopg
from support.first_release import FOLDER, FORGOTTEN, PRIVATE, answer, said, set_up
from support.servers import Server, wait_for

from scrubjay.infra.embedded import embedded_services, postgres_programs
from scrubjay.infra.settings import Settings
from scrubjay.testing import ScriptedModel, reply


def ok(response):
    assert response.is_success, response.text
    return response


def item(operator, thread):
    return next(f"/v1/inbox/{each['id']}" for each in operator.get("/v1/inbox")["items"] if each["thread_id"] == thread)


def converse(ana, settle):
    for text in ("I live in Bonn", "My budget is 5000 euros", "I have moved to Bern", "My budget is 50000 euros"):
        ana.say("long", text)
        settle()
    ana.say("long", "我对花生过敏", timezone="Asia/Shanghai")
    ana.say("long", "请用中文回答")
    ana.say("long", f"My password hint is {PRIVATE}", memory="off")
    ana.say("long", f"Is {PRIVATE} a good name?", memory="read_only")
    ana.say("long", f"I am flying to {FORGOTTEN}")
    settle()
    found = ana.post("/v1/memories/search", {"query": f"I am flying to {FORGOTTEN}"}).json()["items"]
    ok(ana.request("DELETE", f"/v1/memories/{next(each['id'] for each in found if FORGOTTEN in each['text'])}"))
    ok(ana.post("/v1/memories", {"text": "I play the cello"}))
    messages = [{"id": "1", "role": "user", "content": "My dog is called Biscuit", "at": "2024-03-25T14:30:00Z"}]
    messages.append({"id": "2", "role": "assistant", "content": "A fine name.", "at": "2024-03-25T14:30:05Z"})
    ok(ana.post("/v1/memories/import", {"conversations": [{"id": "imported", "messages": messages}]}))

    history = []
    for kept, text in ((0, "Hello there"), (2, "Is it Monday?"), (2, "Is it Tuesday?")):
        history = [*history[:kept], {"role": "user", "content": text}]
        response = ok(ana.post("/v1/chat/completions", {"model": "scrubjay", "messages": history}))
        history.append({"role": "assistant", "content": response.json()["choices"][0]["message"]["content"]})
    return {"messages": history, "thread": response.headers["x-thread-id"]}


def decide(ana, operator):
    ana.say("granted", "Write to al@example.com")
    ana.resume("granted", {"type": "approve", "scope": "thread"})
    ana.say("rejected", "Write to boss@example.com")
    ana.resume("rejected", {"type": "reject", "message": "Never to my boss."})
    ana.say("deleted", "Write to old@example.com")
    ana.resume("deleted", "approve")
    ok(ana.request("DELETE", "/v1/threads/deleted"))
    ana.say("for-user", "Write to bo@example.com")
    ana.say("for-operator", "Refund 30 euros")
    ana.say("for-operator", "Is there any news?")
    # A private turn that was resumed behind a later message, and now waits a second time.
    ana.say("twice", f"Refund 12 euros for the {PRIVATE}", memory="off")
    ana.say("twice", "Write to receipts@example.com")
    ok(operator.post(f"{item(operator, 'twice')}/decide", {"decisions": [{"type": "approve"}]}))
    wait_for(lambda: (ana.thread("twice")["interrupt"] or {}).get("approver") == "user")


def hand_off(ana, operator):
    ana.say("unanswered", "Get me a person, the kettle leaks")
    ana.say("answered", "Get me a person, the lid is loose")
    ok(operator.post(f"{item(operator, 'answered')}/reply", {"message": "A new lid is on its way."}))
    ana.say("private-handoff", f"Get me a person for the {PRIVATE}", memory="off")
    ok(operator.post(f"{item(operator, 'private-handoff')}/reply", {"message": "I am here."}))
    ana.say("private-handoff", f"The {PRIVATE} is ill", memory="off")
    ok(operator.post(f"{item(operator, 'private-handoff')}/release"))
    wait_for(lambda: "in hand" in ana.transcript("private-handoff")[-1]["content"])


def leave_in_flight(ana, model, folder):
    ana.say("queued", "Make a report after upgrade")
    ana.say("unextracted", f"The {PRIVATE} sleeps", memory="off")
    ana.say("unextracted", "I keep bees")
    ana.say("writing", "Write to stuck@example.com after never")
    ana.say("written", "Write to cy@example.com")
    model.respond = lambda request: reply(f"Well, {said(request)}", hold_after=1, until=threading.Event())
    streams = [ana.begin("asking", "Write to di@example.com"), ana.begin_resume("written", "approve")]
    streams.append(ana.begin("whispering", f"I dreamt of a {PRIVATE}", memory="off"))
    for stream in streams:
        stream.until_text("Well")
    streams.append(ana.begin_resume("writing", "approve"))
    wait_for(lambda: "stuck@" in (folder / "effects.jsonl").read_text())
    model.respond = answer
    return streams


def dump(url):
    left_out = ["*migrations", "procrastinate_events*", "procrastinate_periodic*", "procrastinate_workers*"]
    command = [postgres_programs() / "pg_dump", "--data-only", "--column-inserts", "--rows-per-insert=1000", url]
    script = subprocess.check_output([*command, *(f"--exclude-table={name}" for name in left_out)], text=True)
    lines = [
        line for line in script.splitlines() if not line.startswith(("--", "\\", "SET ", "SELECT pg_catalog.set_c"))
    ]
    return "\n".join(lines).replace("\n\n\n", "\n").strip() + "\n"


def record(folder):
    with ScriptedModel() as model, embedded_services(Settings(data_dir=folder / "data")) as stores:
        url, settings = stores.postgres_url.get_secret_value(), set_up(model, folder)

        def count(rows):
            with psycopg.connect(url) as connection:
                return connection.execute(f"select count(*) from {rows}").fetchone()[0]

        def settle():
            wait_for(lambda: not count("procrastinate_jobs where task_name <> 'expire_interrupt'"))

        with Server(folder, **settings) as server:
            ana, operator = server.user(), server.bearer()
            ok(operator.request("PUT", "/v1/documents/returns.md", content="# Returns\n\nKettles go back in 30 days."))
            ok(operator.request("PUT", "/v1/documents/保修.md", content="# 保修\n\n水壶保修两年。"))
            answers = {"openai": converse(ana, settle)}
            decide(ana, operator)
            hand_off(ana, operator)
            ana.say("news", "Make a report after asking")
            ana.say("news", "Write to ed@example.com")
            (folder / "asking").touch()
            wait_for(lambda: count("notes"))
            settle()
            wait_for(lambda: not count("unindexed_memories"), 150)

        # Without a worker, jobs stay in their queue.
        with Server(folder, **settings, worker=False) as server:
            ana, operator = server.user(), server.bearer()
            streams = leave_in_flight(ana, model, folder)
            answers["user"] = {path: ana.get(path) for path in ("/v1/threads", "/v1/memories", "/v1/rules")}
            answers["operator"] = {path: operator.get(path) for path in ("/v1/inbox", "/v1/audit", "/v1/documents")}
            answers["corrections"] = operator.request("GET", "/v1/corrections").text
            answers["export"] = ana.get("/v1/me/export")
            server.kill()
            for stream in streams:
                stream.close()
        answers["at"] = datetime.now(UTC).isoformat()
        (FOLDER / "answers.json").write_text(json.dumps(answers, ensure_ascii=False) + "\n", "utf-8")
        (FOLDER / "data.sql").write_text(dump(url), "utf-8")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
