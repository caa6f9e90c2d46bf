"""The graph under `langgraph dev`, through the SDK that Studio uses."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import pytest
from langgraph_sdk import get_sync_client
from support.servers import as_environment, free_port, wait_for
from support.sites import open_site

from scrubjay import build_graph
from scrubjay.testing import call, reply

ROOT = Path(__file__).parents[2]


@pytest.fixture
def studio(request, stores, migrated_template, tmp_path):
    port = free_port()
    command = [Path(sys.executable).with_name("langgraph"), "dev", "--no-browser", "--no-reload", "--port", str(port)]
    (tmp_path / "langgraph.json").write_bytes((ROOT / "langgraph.json").read_bytes())
    with open_site(stores, migrated_template, tmp_path) as site, (tmp_path / "studio.log").open("w") as log:
        env = os.environ | as_environment(
            site.settings | {"data_dir": tmp_path / "data"} | getattr(request, "param", {})
        )
        process = subprocess.Popen(command, cwd=tmp_path, env=env, stdout=log, stderr=log)

        def answers():
            assert process.poll() is None
            try:
                return httpx.get(f"http://127.0.0.1:{port}/ok").is_success
            except httpx.TransportError:
                return False

        try:
            wait_for(answers, 120)
            yield site, get_sync_client(url=f"http://127.0.0.1:{port}")
        finally:
            process.kill()
            process.wait()
            print((tmp_path / "studio.log").read_text()[-8000:])


def test_studio_draws_streams_pauses_resumes_and_remembers(studio):
    site, client = studio
    heard = threading.Event()
    site.model.script(
        reply("Noted, no peanuts.", hold_after=1, until=heard),
        call("send_email", to="a"),
        "Sent.",
        "Rice.",
        "Anything.",
    )

    def run(thread, text=None, **options):
        given = {"messages": [{"type": "human", "content": [{"type": "text", "text": text}]}]} if text else None
        tokens = []
        for part in client.runs.stream(thread, "scrubjay", input=given, stream_mode=["messages-tuple"], **options):
            assert part.event != "error"
            if part.event == "messages":
                tokens.append(part.data[0]["content"])
                heard.set()
        return tokens

    drawn = {node["id"] for node in client.assistants.get_graph("scrubjay")["nodes"]} - {"__start__", "__end__"}
    assert drawn == {"retrieve", "plan", "tool", "approval_interrupt", "respond", "memory_write"}
    edges = {(edge["source"], edge["target"]) for edge in client.assistants.get_graph("scrubjay")["edges"]}
    assert edges == {(edge.source, edge.target) for edge in build_graph().compile().get_graph().edges}
    [assistant] = client.assistants.search(graph_id="scrubjay")
    assert "messages" in client.assistants.get_schemas(assistant["assistant_id"])["input_schema"]["properties"]

    first, second, third = (client.threads.create()["thread_id"] for _ in range(3))
    tokens = run(first, "I am allergic to peanuts")
    assert ("".join(tokens), len(tokens) > 1) == ("Noted, no peanuts.", True)

    run(first, "Mail a")
    [pause] = client.threads.get_state(first)["interrupts"]
    assert (pause["value"]["action_requests"][0]["name"], site.effects("studio")) == ("send_email", [])
    assert run(first, command={"resume": {"decisions": [{"type": "approve"}]}}) == ["Sent."]
    assert len(site.effects("studio")) == 1
    assert "Noted, no peanuts." in site.model.requests[-1].text

    run(second, "What should I have for dinner?")
    run(third, "What should I have for dinner?", context={"user_id": "someone else"})
    assert ["peanuts" in request.text for request in site.model.requests[-2:]] == [True, False]


@pytest.mark.parametrize("studio", [{"graph": f"{ROOT}/examples/own_graph/graph.py:graph"}], indirect=True)
def test_studio_draws_and_runs_the_users_own_nodes(studio):
    site, client = studio
    site.model.respond = lambda _: "Fine."
    edges = {(edge["source"], edge["target"]) for edge in client.assistants.get_graph("scrubjay")["edges"]}
    assert edges >= {("ask_consent", "retrieve"), ("ask_consent", "__end__"), ("ask_feedback", "memory_write")}

    thread = client.threads.create()["thread_id"]
    client.runs.wait(thread, "scrubjay", input={"messages": ["Hello"]})
    assert client.threads.get_state(thread)["interrupts"][0]["value"].startswith("An AI will answer you.")
    client.runs.wait(thread, "scrubjay", command={"resume": True})
    for text in ("Again", "Once more"):
        state = client.runs.wait(thread, "scrubjay", input={"messages": [text]})
    assert (state["answers"], state["messages"][-1]["content"]) == (3, "How am I doing so far?")
