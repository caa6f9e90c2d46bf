"""LangGraph's API, through its Python SDK and `RemoteGraph`."""

import base64
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteException, RemoteGraph
from langgraph.types import Command
from langgraph_sdk import get_sync_client
from langgraph_sdk.errors import APIStatusError
from support.desk import staff
from support.langgraph_routes import langgraph_document
from support.manual import examples
from support.pictures import phone_photo, upload
from support.servers import KEY
from support.tokens import token_for

from scrubjay.memory.imports import Reading, batches
from scrubjay.testing import call, fail, reply

APPROVE = {"decisions": [{"type": "approve"}]}
ALL_MODES = ["values", "updates", "messages", "messages-tuple", "custom", "tools"]


def connect(server, name):
    """As an end user."""
    return get_sync_client(url=f"{server.url}/langgraph", api_key=token_for(name))


@pytest.fixture
def client(server, name, model):
    model.respond = lambda request: f"You said {request.last_user_text.splitlines()[-1]}"
    with connect(server, name) as connected:
        connected.threads.create(thread_id="t")
        yield connected


@pytest.fixture
def remote(client):
    return RemoteGraph("default", sync_client=client)


def said(text, **fields):
    return {"messages": [{"type": "human", "content": text, **fields}]}


def say(client, text, thread="t", id=None, **options):
    return client.runs.wait(thread, "default", input=said(text, id=id), **options)


def stream(client, text, modes, **options):
    return client.runs.stream("t", "default", input=said(text), stream_mode=modes, **options)


def texts(values):
    return [each["content"] if isinstance(each, dict) else each.content for each in values["messages"]]


def tokens(parts):
    """By message, as a client joins them."""
    joined = {}
    for chunk in (part.data[0] for part in parts if part.event == "messages"):
        if chunk["type"] == "remove":
            joined.pop(chunk["id"], None)
        else:
            joined[chunk["id"]] = joined.get(chunk["id"], "") + chunk["content"]
    return list(joined.values())


def until_tokens(parts, count):
    seen = []
    while sum(part.event == "messages" for part in seen) < count:
        seen.append(next(parts))
    return seen


def refusal(action, *arguments, **options):
    with pytest.raises((APIStatusError, httpx.HTTPStatusError)) as raised:
        result = action(*arguments, **options)
        list(result or ())
    return raised.value.response.status_code, raised.value.response.json()["error"]["code"]


def test_the_agents_are_the_assistants(client, remote):
    [assistant] = client.assistants.search()

    assert assistant["assistant_id"] == assistant["graph_id"] == "default"
    assert client.assistants.get("default") == assistant
    assert (client.assistants.count(), client.assistants.search(graph_id="other")) == (1, [])
    assert "messages" in client.assistants.get_schemas("default")["input_schema"]["properties"]
    assert {"retrieve", "plan"} < remote.get_graph().nodes.keys()
    assert refusal(client.assistants.get, "agent") == (404, "agent_not_found")
    assert refusal(client.runs.wait, "t", "agent", input=said("Hi")) == (404, "agent_not_found")


def test_threads_are_created_found_changed_and_deleted(client, user):
    made = client.threads.create(metadata={"topic": "billing", "graph_id": "default"})["thread_id"]
    user.say("a/b", "From elsewhere")

    def found(**filters):
        return [each["thread_id"] for each in client.threads.search(**filters)]

    assert [each["thread_id"] for each in user.get("/v1/threads")["items"]] == ["a/b"]
    assert refusal(client.threads.create, thread_id="t") == (409, "thread_exists")
    assert client.threads.create(thread_id="t", if_exists="do_nothing")["values"] == {"messages": []}
    assert refusal(say, client, "Hi", "missing") == (404, "not_found")
    say(client, "One", made)
    say(client, "Two", made)
    assert user.thread(made)["title"] == "One"
    assert found() == [made, "a/b", "t"]
    assert found(sort_by="created_at", sort_order="asc", limit=2, offset=1) == [made, "a/b"]
    assert found(metadata={"graph_id": "default"}) == [made, "a/b"]
    assert (found(ids=["t"]), found(status="busy"), client.threads.count()) == (["t"], [], 3)
    [listed] = client.threads.search(metadata={"topic": "billing"})
    assert texts(listed["values"]) == ["One", "You said Two"]
    assert client.threads.search(ids=["t"], select=["status"]) == [{"status": "idle"}]
    assert texts(client.threads.get("a/b")["values"]) == ["From elsewhere", "You said From elsewhere"]

    changed = client.threads.update(made, metadata={"pinned": True})["metadata"]
    assert (changed["topic"], changed["pinned"], changed["title"]) == ("billing", True, "One")
    assert refusal(client.threads.update, made, metadata={"long": "x" * 16_000}) == (422, "invalid_request")
    assert "billing" in json.dumps(user.get("/v1/me/export"))
    user.request("DELETE", f"/v1/threads/{made}")
    client.threads.delete("t")
    client.threads.delete("a/b")
    assert found() == []


def test_every_mode_tells_the_same_turn(client, model):
    model.script(reply("Let me look.", calls=[call("find_order", order_id="A1")]), "It has shipped.")

    parts = list(stream(client, "Where is A1?", ALL_MODES))

    def of(event):
        return [part.data for part in parts if part.event == event]

    state = client.threads.get_state("t")
    stored = state["values"]["messages"]
    assert texts(state["values"]) == ["Where is A1?", "Let me look.", "ok", "It has shipped."]
    assert (of("values")[0], of("values")[-1]) == ({"messages": stored[:1]}, state["values"])
    assert [len(each["messages"]) for each in of("values")] == [1, 2, 3, 4]
    assert of("updates") == [
        {node: {"messages": [message]}} for node, message in zip(["plan", "tool", "plan"], stored[1:], strict=True)
    ]
    assert tokens(parts) == texts(state["values"])[1:]
    assert [each[0] for each in of("messages/complete")] == stored[1:]
    assert of("messages/partial")[-1] == stored[-1:]
    assert [each["event"] for each in of("tools")] == ["on_tool_start", "on_tool_end"]
    assert (state["next"], state["tasks"]) == ([], [])
    [run] = client.runs.list("t")
    assert (run["run_id"], run["status"]) == (of("metadata")[0]["run_id"], "success")


def test_a_long_reply_in_a_long_thread_sends_the_state_twice(client, model):
    past = [(role, f"Message {number}") for number in range(100) for role in ("user", "assistant")]
    model.script("word " * 2000)

    parts = list(client.runs.stream("t", "default", input={"messages": [*past, "Go on"]}, stream_mode=ALL_MODES))

    assert [len(part.data["messages"]) for part in parts if part.event == "values"] == [201, 202]
    assert sum(len(part.data[0]["content"]) for part in parts if part.event == "messages/partial") < 25 * 10_000


def test_an_end_user_neither_sees_nor_sets_the_internals(server, client, model, name):
    calls = [call("find_order", order_id="canary-argument")]
    model.script(reply(reasoning="canary-thought", calls=calls), [call("refund", amount=4242.5)])
    planted = [("system", "canary-system"), {"role": "tool", "tool_call_id": "c", "content": "canary-tool"}]

    parts = list(client.runs.stream("t", "default", input={"messages": [*planted, "Hi"]}, stream_mode=ALL_MODES))

    read = [client.threads.get("t"), client.threads.get_history("t"), client.threads.search()]
    assert not any(hidden in json.dumps([parts, read]) for hidden in ("canary", "margin", "4242.5"))
    assert not any(text in model.requests[0].text for text in ("canary-system", "canary-tool"))
    assert (read[0]["status"], read[0]["interrupts"]) == ("idle", {})
    assert read[0]["values"]["parked"][0]["action_requests"] == [{"name": "refund"}]
    assert refusal(client.runs.wait, "t", "default", command={"resume": APPROVE}) == (409, "interrupt_not_pending")
    with get_sync_client(url=f"{server.url}/langgraph", api_key=KEY, headers={"X-User-Id": name}) as backend:
        whole = json.dumps(backend.threads.get_state("t"))
    assert all(shown in whole for shown in ("canary-argument", "canary-thought", "margin", "4242.5"))


def test_no_route_is_open_to_a_stranger(server, client, name):
    say(client, "canary")
    run, checkpoint = client.runs.list("t")[0]["run_id"], client.threads.get_state("t")["checkpoint"]["checkpoint_id"]
    ids = {"thread_id": "t", "run_id": run, "checkpoint_id": checkpoint, "name": "default", "path": "store/items"}
    body = {"assistant_id": "default", "input": said("Hi"), "channels": []}
    body |= {"id": 1, "method": "input.respond", "params": {"interrupt_id": "x"}}
    stranger, paths = server.bearer(token_for(f"not-{name}")), langgraph_document()["paths"]

    assert len(paths) > 25
    for template, method in [(path, method.upper()) for path in paths for method in paths[path]]:
        path = "/langgraph" + template.format(**ids)
        assert server.http.request(method, path, json=body).status_code == 401, (method, path)
        assert server.http.request(method, path, json=body, headers={"X-Api-Key": "wrong"}).status_code == 401
        answer = stranger.request(method, path, {"X-User-Id": name}, json=body)
        assert "canary" not in answer.text, (method, path)
        if "{thread_id}" in template and answer.status_code != 501:
            assert answer.status_code == 404, (method, path)

    assert stranger.post("/langgraph/threads/search", {"ids": ["t"]}).json() == []
    stranger.say("t", "My own")
    assert stranger.request("GET", f"/langgraph/threads/t/runs/{run}/stream").status_code == 404
    assert texts(client.threads.get("t")["values"]) == ["canary", "You said canary"]


def test_runs_are_limited_as_on_other_routes(retrying_node, model, name):
    model.respond = lambda request: "Yes."
    user = retrying_node.bearer(token_for(name))

    # One a minute is allowed, and a new minute may begin among these.
    answers = [user.post("/langgraph/runs/wait", {"assistant_id": "default", "input": said("Hi")}) for _ in range(3)]
    answers += [
        user.post("/langgraph/threads/t/runs/wait", {"input": said("Hi"), "if_not_exists": "create"}) for _ in range(3)
    ]

    assert all(429 in [each.status_code for each in three] for three in (answers[:3], answers[3:]))


def test_an_approval_is_an_interrupt_that_is_decided_once(client, model, shared_site, name):
    model.script([call("send_email", to="a@example.com")], "Sent.")
    [asked] = say(client, "Mail Ann")["__interrupt__"]
    edit = {"type": "edit", "edited_action": {"name": "send_email", "args": {"to": "b@example.com"}}}

    def resume(value):
        return client.runs.wait("t", "default", command={"resume": value})

    assert asked["value"]["action_requests"][0]["args"] == {"to": "a@example.com"}
    assert "edit" in asked["value"]["review_configs"][0]["allowed_decisions"]
    assert client.threads.get_state("t")["tasks"][0]["interrupts"] == [asked]
    assert [each["thread_id"] for each in client.threads.search(status="interrupted")] == ["t"]
    assert (
        refusal(resume, True)
        == refusal(resume, {"decisions": [edit | {"type": "respond"}]})
        == (422, "invalid_decision")
    )
    assert refusal(resume, {"0" * 32: APPROVE}) == (409, "interrupt_not_pending")
    assert texts(resume({asked["id"]: {"decisions": [edit]}}))[-2:] == ["ok", "Sent."]
    assert refusal(resume, APPROVE) == (409, "interrupt_not_pending")
    assert "__interrupt__" not in client.runs.join("t", client.runs.list("t")[1]["run_id"])

    model.script([call("send_email", to="c@example.com")])
    say(client, "Mail Cy")
    client.runs.wait("t", "default", command={"goto": "__end__"})
    assert client.threads.get("t")["status"] == "idle"
    assert [each["to"] for each in shared_site.effects(name)] == ["b@example.com"]


def test_a_run_is_rejoined_after_any_event_on_any_node(client, model, go, other_node, name):
    model.script(reply("One two three four.", hold_after=2, until=go))
    run = client.runs.create("t", "default", input=said("Count"))
    assert (run["status"], client.threads.get_state("t")["next"]) == ("running", ["plan"])
    parts = client.runs.join_stream("t", run["run_id"])
    whole = until_tokens(parts, 1)
    go.set()
    whole += parts

    with connect(other_node, name) as elsewhere:
        for place, part in enumerate(whole):
            if place + 1 == len(whole) or part.id != (whole[place - 1].id if place else None):
                rest = list(elsewhere.runs.join_stream("t", run["run_id"], last_event_id=part.id))
                assert tokens(whole[: place + 1] + rest) == ["One two three four."]
                assert [each.data for each in whole[: place + 1] + rest if each.event == "values"][-1] == whole[-1].data
    # As from a node that has died since.
    rest = list(client.runs.join_stream("t", run["run_id"], last_event_id=f"{run['run_id']}.7.5.1"))
    assert tokens(until_tokens(iter(whole), 2) + rest) == ["One two three four."]
    assert texts(client.runs.join("t", run["run_id"])) == ["Count", "One two three four."]


def test_a_busy_thread_refuses_stops_or_takes_back(client, model, go):
    def hold(text):
        model.script(reply("Half way there", hold_after=1, until=go))
        run = client.runs.create("t", "default", input=said(text))["run_id"]
        until_tokens(client.runs.join_stream("t", run), 1)
        return run

    first = hold("First")
    assert refusal(say, client, "No", multitask_strategy="reject") == (409, "thread_busy")
    client.runs.cancel("t", first, wait=True)
    assert client.runs.get("t", first)["status"] == "interrupted"
    hold("Second")
    say(client, "Third", multitask_strategy="interrupt")
    hold("Taken back")
    client.runs.cancel("t", first)
    assert client.threads.get("t")["status"] == "busy"
    kept = [text.strip() for text in texts(say(client, "Fourth", multitask_strategy="rollback"))]
    assert kept == ["First", "Half", "Second", "Half", "Third", "You said Third", "Fourth", "You said Fourth"]


def test_messages_that_come_at_once_wait_for_their_turns_on_any_node(client, model, go, other_node, name):
    model.script(reply("Half way there", hold_after=1, until=go))
    first = client.runs.create("t", "default", input=said("First"), multitask_strategy="enqueue")
    until_tokens(client.runs.join_stream("t", first["run_id"]), 1)

    with connect(other_node, name) as elsewhere, ThreadPoolExecutor() as pool:
        answers = pool.map(say, [client, elsewhere] * 2, "abcd")
        go.set()
        assert all(f"You said {text}" in texts(answer) for text, answer in zip("abcd", answers, strict=True))

    told = texts(client.threads.get("t")["values"])
    assert (told[:2], sorted(told[2::2])) == (["First", "Half way there"], list("abcd"))
    assert told[3::2] == [f"You said {text}" for text in told[2::2]]
    assert first["multitask_strategy"] == "enqueue"


def test_a_chinese_thread_goes_through_an_export_with_its_metadata_and_ids(server, client, user, name, tmp_path):
    thread, metadata = "会话一", {"主题": "退款", "share": 0.5, "huge": 1e30, "tags": [{"a": None}]}
    client.threads.create(thread_id=thread, metadata=metadata)
    parts = list(client.runs.stream(thread, "default", input=said("你好", id="第一"), stream_mode="messages-tuple"))
    assert tokens(parts) == tokens(client.runs.join_stream(thread, parts[0].data["run_id"])) == ["You said 你好"]
    export = server.bearer(token_for(name)).get("/v1/me/export")
    (tmp_path / "export.json").write_text(json.dumps(export))
    [batch] = batches(Reading(None, "me").parts([tmp_path / "export.json"]))

    for place, body in enumerate([export, json.loads(batch.body(extract=False))]):
        server.bearer(token_for(f"{place}-{name}")).post("/v1/memories/import", body).raise_for_status()
        with connect(server, f"{place}-{name}") as copy:
            [found] = copy.threads.search(metadata={"主题": "退款"})
            assert found["metadata"] == client.threads.get(thread)["metadata"]
            assert (found["values"]["messages"][0]["id"], copy.threads.count()) == ("第一", 2)

    client.threads.update(thread, metadata={"主题": "发票"})
    user.post("/v1/memories/import", export).raise_for_status()
    assert client.threads.get(thread)["metadata"]["主题"] == "发票"
    export["thread_metadata"][0]["metadata"]["long"] = "长" * 16_000
    assert user.post("/v1/memories/import", export).status_code == 422


def test_a_failure_is_told_and_can_be_retried(client, remote, model):
    model.script(fail(500))

    with pytest.raises(RemoteException, match="could not answer"):
        remote.invoke(said("Hello"), {"configurable": {"thread_id": "t"}})

    assert "could not answer" in client.threads.get_state("t")["tasks"][0]["error"]
    assert (client.threads.get("t")["status"], client.runs.list("t")[0]["status"]) == ("error", "error")
    assert texts(client.runs.wait("t", "default")) == ["Hello", "You said Hello"]
    assert refusal(client.runs.wait, "t", "default") == (422, "invalid_request")


def test_checkpoints_and_ids_edit_and_regenerate(client, model):
    for text in ("One", "Two", "Three"):
        say(client, text, id=text)
    history = client.threads.get_history("t")
    at = [state["checkpoint"] for state in reversed(history)]

    assert [len(state["values"]["messages"]) for state in history] == [6, 5, 4, 3, 2, 1, 0]
    assert [state["parent_checkpoint"] for state in history] == [*at[-2::-1], None]
    assert client.threads.get_history("t", limit=2, before=at[4]) == history[3:5]
    assert client.threads.get_state("t", checkpoint=at[2]) == history[4]
    model.script("Again.", "And again.")
    assert texts(client.runs.wait("t", "default", checkpoint=at[5]))[3:] == ["You said Two", "Three", "Again."]
    again = client.runs.wait("t", "default", checkpoint=at[3])
    assert (texts(again)[2:], again["messages"][2]["id"]) == (["Two", "And again."], "Two")
    assert (
        refusal(say, client, "Stale", checkpoint=at[6])
        == refusal(client.threads.get_state, "t", at[6])
        == (404, "not_found")
    )
    assert texts(say(client, "Deux", checkpoint=at[2]))[2:] == ["Deux", "You said Deux"]
    assert len(say(client, "Trois", checkpoint=client.threads.get_state("t")["checkpoint"])["messages"]) == 6
    assert texts(say(client, "Un", id="One")) == ["Un", "You said Un"]
    asked = len(model.requests)
    assert (texts(say(client, "Un", id="One")), len(model.requests)) == (["Un", "You said Un"], asked)


def test_the_checkpoint_that_an_old_hook_sends_with_each_message_replaces_nothing(client):
    say(client, "One")
    [read] = client.threads.get_history("t", limit=1)
    say(client, "From another tab")
    as_the_hook_sends_it = {name: value for name, value in read["checkpoint"].items() if name != "thread_id"}

    assert texts(say(client, "Two", checkpoint=as_the_hook_sends_it))[::2] == ["One", "From another tab", "Two"]
    assert texts(say(client, "Back", checkpoint=read["checkpoint"]))[::2] == ["One", "Back"]


def test_a_private_turn_stays_private_when_it_is_edited_or_answered_again(client, user):
    say(client, "One", id="One", config={"configurable": {"memory": "off"}})
    asked = client.threads.get_history("t")[1]["checkpoint"]
    say(client, "Two")

    assert texts(client.runs.wait("t", "default", checkpoint=asked)) == ["One", "You said One"]
    assert user.thread("t")["memory"] == "off"
    assert texts(say(client, "Un", id="One")) == ["Un", "You said Un"]
    assert user.thread("t")["memory"] == "off"


def test_context_files_and_options_reach_the_turn(client, user, model):
    photo = base64.b64encode(phone_photo()).decode()
    blocks = [
        "See these",
        {"type": "image", "mimeType": "image/jpeg", "data": photo, "metadata": {"name": "cat.jpg"}},
        {
            "type": "file",
            "mime_type": "text/plain",
            "base64": base64.b64encode(b"Room 214").decode(),
            "extras": {"filename": "a.txt"},
        },
        {"type": "file", "file_id": upload(user, "b.txt", b"Floor two")["id"]},
    ]
    options = {"context": {"page": "/cart"}, "config": {"configurable": {"memory": "off", "timezone": "Asia/Shanghai"}}}

    [shown, _] = say(client, blocks, **options)["messages"]
    threadless = client.runs.stream(None, "default", input=said("Hi"), **options)

    assert [block.get("extras") for block in shown["content"]][1:] == [
        {"filename": each} for each in ("cat.jpg", "a.txt", "b.txt")
    ]
    assert all(text in model.requests[0].text for text in ("Room 214", "Floor two", "/cart", "Shanghai"))
    for thread in ("t", next(iter(list(threadless))).data["thread_id"]):
        assert (user.transcript(thread)[0]["context"], user.thread(thread)["memory"]) == ({"page": "/cart"}, "off")
    assert refusal(say, client, [{"type": "image", "url": "https://example.com/a.png"}]) == (400, "unsupported_content")
    assert refusal(say, client, "Hi", context={"page": "x" * 16_000}) == (413, "context_too_long")
    assert refusal(say, client, "x" * 500_000) == (413, "message_too_long")
    for path, field in (("/threads", "metadata"), ("/threads/t/runs/wait", "context")):
        assert user.post(f"/langgraph{path}", {"input": said("Hi"), field: {"huge": 2**70}}).status_code == 422
    for broken in ([7], [("user", 7)], [("robot", "Hi")], [("ai", "Hi")], [" "]):
        assert refusal(client.runs.wait, "t", "default", input={"messages": broken}) == (422, "invalid_request")


def test_an_operators_reply_reaches_a_client_that_follows_the_thread(server, client, model, name):
    model.script([call("handoff", reason="Wants a person")])
    handoff = say(client, "A person, please")["handoff"]
    assert handoff == server.bearer(token_for(name)).thread("t")["handoff"]
    assert texts(say(client, "Anyone?"))[-1] == "Anyone?"
    last = client.runs.list("t")[0]["run_id"]

    staff(server, "olga", "Olga").post(
        f"/v1/inbox/{handoff['interrupt_id']}/reply", {"message": "Here I am."}
    ).raise_for_status()

    parts = client.threads.join_stream("t", last_event_id=f"{last}.end")
    states = (part.data["messages"][-1] for part in parts if part.event == "values")
    answer = next(itertools.dropwhile(lambda message: message["type"] != "ai", states))
    assert (answer["content"], answer["name"], answer["response_metadata"]) == (
        "Here I am.",
        "operator",
        {"operator": "Olga"},
    )


def test_what_is_outside_the_subset_is_501(client):
    say(client, "Hi")
    run, threads, runs = client.runs.list("t")[0]["run_id"], client.threads, client.runs

    for action in (
        lambda: client.store.get_item(["a"], "b"),
        lambda: client.crons.search(),
        lambda: client.assistants.create("default"),
        lambda: threads.update_state("t", said("Planted")),
        lambda: threads.copy("t"),
        lambda: threads.create(ttl=5),
        lambda: threads.search(values={"a": 1}),
        lambda: runs.delete("t", run),
        lambda: runs.cancel("t", run, action="rollback"),
        lambda: stream(client, "Hi", "debug"),
        lambda: say(client, "Hi", interrupt_before=["tool"]),
        lambda: say(client, "Hi", webhook="/hook"),
        lambda: runs.wait("t", "default", command={"update": said("Planted")}),
    ):
        assert refusal(action) == (501, "not_implemented")
    assert texts(threads.get("t")["values"]) == ["Hi", "You said Hi"]


@pytest.mark.parametrize("config", [{}, {"configurable": {"thread_id": "theirs"}}], ids=["no thread", "a thread"])
def test_a_remote_graph_as_a_node_resends_its_history_and_gets_nothing_twice(remote, user, config):
    parent = StateGraph(MessagesState).add_node("support", remote).add_edge(START, "support").compile()
    routing = AIMessage("Passing you on.", tool_calls=[{"id": "c1", "name": "route", "args": {}}])
    state = {
        "messages": [SystemMessage("Theirs"), HumanMessage("Earlier"), routing, ToolMessage("Done", tool_call_id="c1")]
    }

    for text in ("One", "Two"):
        state = parent.invoke({"messages": [*state["messages"], HumanMessage(text)]}, config)

    spoken = ["One", "You said One", "Two", "You said Two"]
    assert texts(state) == ["Theirs", "Earlier", "Passing you on.", "Done", *spoken]
    assert state["messages"][2].tool_calls == routing.tool_calls
    [thread] = user.get("/v1/threads")["items"]
    assert [each["content"] for each in user.transcript(thread["thread_id"])] == ["Earlier", "Passing you on.", *spoken]


def test_a_remote_graph_is_resumed_alone_and_inside_another_graph(remote, model, shared_site, name):
    parent = StateGraph(MessagesState).add_node("support", remote).add_edge(START, "support").compile(InMemorySaver())

    for thread, graph in {"alone": remote, "inside": parent}.items():
        config = {"configurable": {"thread_id": thread}}
        model.script([call("send_email", to=thread)], "Sent.")
        assert graph.invoke({"messages": [HumanMessage("Mail them")]}, config)["__interrupt__"]
        [asked] = graph.get_state(config).interrupts
        assert texts(graph.invoke(Command(resume={asked.id: APPROVE}), config))[-1] == "Sent."

    assert [each["to"] for each in shared_site.effects(name)] == ["alone", "inside"]
    assert len(list(remote.get_state_history({"configurable": {"thread_id": "alone"}}))) == 5


def test_the_manuals_examples_run(server, model, name, capsys, monkeypatch, shared_site):
    monkeypatch.setenv("TOKEN", token_for(name))
    model.script("It has shipped.", [call("send_email", to="ann@example.com")], "Sent.", "You are welcome.")
    defined = {}

    for example in examples("langgraph.md"):
        exec(example.replace("http://127.0.0.1:8000", server.url), defined)

    assert capsys.readouterr().out.split() == ["It", "has", "shipped.", "send_email", "Sent.", "You", "are", "welcome."]
    assert len(shared_site.effects(name)) == 1
