"""The Python client, and the manual's examples."""

import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from support.manual import examples
from support.servers import KEY, Server, free_port, wait_for

from scrubjay import AsyncClient, Client, Reply, RunFailed, ScrubjayError, Unreachable
from scrubjay.testing import call, fail, reply


@pytest.fixture
def client(server, name):
    with Client(server.url, KEY, user=name) as opened:
        yield opened


@contextmanager
def flaky_proxy(port, limits):
    """Each connection passes on the next limit's bytes of the answer, and is then cut."""
    limits = iter(limits)

    def copy(source, target, limit):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data[:limit])
                if (limit := limit - len(data)) <= 0:
                    break
        for end in source, target:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def serve():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                threading.Thread(target=copy, args=(near, far, 2**30), daemon=True).start()
                threading.Thread(target=copy, args=(far, near, next(limits, 2**30)), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)


def test_dropped_connections_lose_and_repeat_nothing(server, model, name, user):
    text = " ".join(f"词{number}" for number in range(40))
    model.script(reply(text, delay=0.01))
    with flaky_proxy(server.port, [0, 100, 500, 700, 0, 900, 600]) as url, Client(url, KEY, user=name) as client:
        events = list(client.stream("t", "Count"))
    assert [event.id for event in events] == [event.id for event in user.rejoin("t").finish().events]
    assert "".join(event.data["delta"] for event in events if event.name == "message") == text
    assert [message["content"] for message in user.transcript("t")] == ["Count", text]


def test_turns_share_one_connection(server, model, name):
    model.script("One.", "Two.")
    with flaky_proxy(server.port, [2**30, 0]) as url, Client(url, KEY, user=name, reconnect_for=0) as client:
        assert [client.send("t", "Count").text for _ in range(2)] == ["One.", "Two."]


def test_a_reply_outlasts_a_killed_server_and_giving_up_is_bounded(site, go):
    server = site.node()
    site.model.script(reply("First attempt", hold_after=1, until=go), "Second attempt")
    with Client(server.url, KEY, user="ana", reconnect_for=200) as client:
        whole, names = Reply(), []
        for event in client.stream("t", "Hi"):
            if event.name == "message" and "message" not in names:
                server.kill()
                server.launch()
            whole.add(event)
            names.append(event.name)
    assert (whole.text, whole.status) == ("Second attempt", "completed") and "reset" in names
    with Client(server.url, KEY, user="ana", reconnect_for=0.2) as client:
        client.thread("t")
        server.kill()
        with pytest.raises(Unreachable):
            client.send("t", "Anyone?")


def test_errors_carry_their_code(client, model):
    with pytest.raises(ScrubjayError) as caught:
        client.thread("nothing")
    assert (caught.value.code, caught.value.status) == ("not_found", 404)
    model.script(fail(500))
    with pytest.raises(RunFailed) as failed:
        client.send("t", "Hi")
    assert failed.value.retryable and failed.value.code.startswith("model_")
    with pytest.raises(Unreachable), Client(f"http://127.0.0.1:{free_port()}", KEY, reconnect_for=1000) as lost:
        lost.thread("t")


async def test_a_long_list_comes_whole_and_in_order(server, client, name):
    said = [{"id": n, "role": "user", "content": str(n), "at": "2024-01-01", "hidden": True} for n in range(1150)]
    client.request("POST", "/v1/memories/import", json={"conversations": [{"id": "t", "messages": said}]})
    texts = [message["content"] for message in said]
    assert [message["content"] for message in client.transcript("t")] == texts
    async with AsyncClient(server.url, KEY, user=name) as other:
        assert [message["content"] async for message in other.transcript("t", order="desc")] == texts[::-1]


def test_threads_can_share_a_client_and_any_id_stays_an_id(client, model):
    model.respond = lambda request: "Hello."
    ids = ["..", "a b?c#d", "对话", "100%"]
    with ThreadPoolExecutor() as pool:
        assert [each.text for each in pool.map(client.send, ids, ["Hi"] * 4)] == ["Hello."] * 4
    assert sorted(each["thread_id"] for each in client.items("/v1/threads", limit=3)) == sorted(ids)
    with pytest.raises(ScrubjayError, match="no such thread"):
        client.delete_thread("../me")
    client.delete_thread("..")
    assert len(list(client.threads())) == 3


async def test_async_client_with_an_operators_approval(server, model, name):
    model.script(call("refund", amount=5), "Refunded.")
    async with AsyncClient(server.url, KEY, user=name) as client, AsyncClient(server.url, KEY) as operator:
        last = [event async for event in client.stream("t", "Refund me")][-1]
        [item] = [item async for item in operator.inbox() if item["user_id"] == name]
        await operator.decide(item["id"], ["approve"])
        whole, events = Reply(), client.events("t", after=last.id, follow=True)
        while whole.status == "running":
            whole.add(await anext(events))
        await events.aclose()
    assert whole.text == "Refunded." and [each["status"] for each in whole.tool_calls.values()] == ["ok"]


def test_retrying_editing_and_context(client, model):
    model.script(fail(500), "Bonn is lovely.", "So is Bern.")
    with pytest.raises(RunFailed):
        client.send("t", "I live in Bonn")
    assert [client.retry("t", idempotency_key="once").text for _ in range(2)] == ["Bonn is lovely."] * 2
    said, _ = client.transcript("t")
    edited = client.send("t", "I live in Bern", replaces=said["id"], context={"page": "/kettles/k2"})
    assert (edited.thread_id, edited.status) == ("t", "completed") and "/kettles/k2" in model.requests[-1].text
    assert [message["content"] for message in client.transcript("t")] == ["I live in Bern", "So is Bern."]


def test_the_client_loads_nothing_of_the_server():
    check = "import sys; from scrubjay import Client; assert not {'fastapi', 'pydantic', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_manuals_examples(server, model, name, shared_site, monkeypatch, capsys):
    monkeypatch.setenv("SCRUBJAY_API_KEY", KEY)
    model.respond = lambda request: (
        call("send_email", to="bo@example.com") if "Email Bo" in request.messages[-1]["content"][-40:] else "Gladly."
    )
    *client_examples, _ = examples("clients.md")
    for source in [*client_examples, *examples("protocols.md")]:
        exec(source.replace("http://127.0.0.1:8000", server.url).replace('"ana"', repr(name)), {})
        assert "Gladly." in capsys.readouterr().out
    assert len(shared_site.effects(name)) == 1


def test_mounting_as_the_manual_shows(site):
    (site.folder / "main.py").write_text(examples("clients.md")[-1])
    server = Server(site.folder, **site.settings)
    server.arguments = [sys.executable, "-m", "uvicorn", "main:app", "--port", str(server.port)]
    site.model.script("Hello.")
    server.launch()
    try:
        wait_for(lambda: "Uvicorn running" in server.log or server.process.poll() is not None, 240)
        with Client(f"{server.url}/agent", KEY, user="ana") as client:
            assert client.send("t", "Hi").text == "Hello."
        assert server.http.get("/").json() == {"shop": "open"}
        assert server.http.get("/agent/v1/threads").json()["error"]["code"] == "unauthorized"
    finally:
        server.stop()
    assert "Application shutdown complete" in server.log and "Traceback" not in server.log
