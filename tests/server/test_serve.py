"""The command, as a new user meets it."""

import io
import os
import re
import socket
import subprocess

import psutil
from PIL import Image
from support.forking import run_forked
from support.servers import Server, free_port, wait_for
from support.tiny_model import tiny_gguf  # noqa: F401

from scrubjay.testing import call


def run(folder, *arguments, **env):
    env = os.environ | {"SCRUBJAY_DATA_DIR": str(folder / "data")} | env
    return run_forked(*arguments, cwd=folder, env=env)


def complaint(result):
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def services_in(folder):
    processes = psutil.process_iter(["cmdline", "cwd", "status"])
    return [
        p for p in processes if p.info["status"] != "zombie" and str(folder) in f"{p.info['cmdline']} {p.info['cwd']}"
    ]


def test_without_a_model_it_stops_and_names_the_ways(tmp_path):
    message = complaint(run(tmp_path, "serve"))
    assert all(way in message for way in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "--local", "--demo"))
    assert not (tmp_path / "data").exists()


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} on 127.0.0.1 is already in use" in complaint(
            run(tmp_path, "serve", "--demo", "--port", str(port))
        )


def test_a_missing_prompt_is_named(tmp_path, stores):
    urls = {"SCRUBJAY_POSTGRES_URL": stores.postgres_url.get_secret_value(), "SCRUBJAY_CHROMA_URL": stores.chroma_url}
    flags = ["--model", "m", "--base-url", "http://127.0.0.1:9/v1", "--port", "0", "--prompt", "gone.md"]
    assert "gone.md" in complaint(run(tmp_path, "serve", *flags, **urls))


def test_an_unreachable_model_is_named_and_the_message_is_kept(site):
    address = f"http://127.0.0.1:{free_port()}"
    node = site.node(base_url=f"{address}/v1")

    assert address in node.user().say("t", "Hello").one("error")["message"]
    assert [m["content"] for m in node.user().transcript("t")] == ["Hello"]
    assert "Traceback" not in node.log


def visit_the_shop(demo, staff):
    page = demo.http.get("/shop", follow_redirects=True)
    for address in re.findall(r'(?:src|href)="([^#"]+)"', page.text):
        assert demo.http.get(page.url.join(address)).status_code == 200, address
    visitor = demo.bearer(demo.http.post("/v1/visitors").json()["token"])
    assert "sign in" in visitor.say("t", "Where is my order A1003?").text

    customer, again = (demo.bearer(demo.http.post("/shop/token").text) for _ in range(2))
    demo.http.cookies.clear()
    me, stranger = customer.get("/v1/whoami"), demo.bearer(demo.http.post("/shop/token").text).get("/v1/whoami")
    assert me["user"] == again.get("/v1/whoami")["user"] != stranger["user"] and not me["operator"]

    assert "记下了" in customer.say("me", "I work as a nurse. 我家猫叫豆豆").text
    facts = wait_for(lambda: customer.get("/v1/memories")["items"])
    assert {fact["text"] for fact in facts} == {"I work as a nurse", "我家猫叫豆豆"}
    assert "only a few rules" in customer.say("poem", "Write a poem").text

    Image.new("RGB", (64, 64)).save(data := io.BytesIO(), "JPEG")
    photo = customer.request("POST", "/v1/files", files={"file": ("a.jpg", data.getvalue())}).json()["id"]
    assert "the photo" in customer.say("t", "I want a refund", attachments=[photo]).text
    assert customer.say("t", "The espresso machine").one("approval")["approver"] == "operator"
    assert "not decided" in customer.say("t", "Any news?").text
    assert "withdrawn" in customer.say("t", "Never mind").text

    customer.say("zh", "用了3天就坏了，A1002 退款100元")
    customer.say("zh", "谢谢")
    [item] = (each for each in staff.get("/v1/inbox")["items"] if each["user_id"] == me["user"])
    staff.post(f"/v1/inbox/{item['id']}/decide", {"decisions": [{"type": "approve"}]})
    wait_for(lambda: "[规则替身] 订单 A1002 已退款 100.00。" in customer.replies("zh").values())
    staff.post(f"/v1/users/{me['user']}/threads/poem/notify", {"event": {"shipped": "A1003"}})
    wait_for(lambda: "shipped: A1003" in "".join(customer.replies("poem").values()))


def test_the_demo_does_what_its_start_up_message_says_and_survives_kill_9(tmp_path):
    folder = tmp_path / "a folder with spaces"
    folder.mkdir()
    # None of these may be reached by the demo.
    elsewhere = {"OPENAI_BASE_URL": "http://127.0.0.1:9/v1", "SCRUBJAY_POSTGRES_URL": "postgresql://127.0.0.1:9/real"}
    with Server(folder, "--demo", api_key=None, env=elsewhere) as demo:
        lines = re.findall(r"^  ((?:sj|OUT=|ID=).*)$", demo.log, re.MULTILINE)
        pasted = subprocess.run(["bash", "-c", "\n".join(lines)], capture_output=True, text=True, check=True).stdout
        said = "".join(re.findall(r'"delta":"(.*?)","author"', pasted))
        assert "I recall: “I am allergic to peanuts”" in said
        assert "Refunded 5.00 for order A1001" in said
        assert pasted.index("event: approval") < pasted.index("Refunded")

        user = demo.bearer(run(folder, "token", "--demo", "me").stdout.strip())
        user.say("mail", "Write to team@example.com")
        demo.kill()
        demo.start()
        assert "outbox" in user.resume("mail", "approve").text
        assert "peanuts" in user.say("zh", "晚饭吃什么？").text

        assert user.say("large", "Refund order A1002").one("approval")["approver"] == "operator"
        assert user.say("person", "转人工").all("handoff")
        user.say("parcel", "Trace the parcel of A1003")
        user.rejoin("parcel", follow=True).until_text("in transit").close()
        visit_the_shop(demo, staff=demo.bearer(re.search(r"#token=(\S+)", demo.log)[1]))
        assert run(folder, "reindex", "--demo").returncode == 0
        assert services_in(folder / "data")

    assert demo.process.returncode == 0
    wait_for(lambda: not services_in(folder / "data"))


def test_a_starter_project_runs_as_written(site):
    assert run(site.folder, "init").returncode == 0
    assert "already there" in complaint(run(site.folder, "init"))
    node = site.node(tools=None)
    assert [node.http.get("/shop/").status_code, node.http.post("/shop/token").status_code] == [404, 404]
    user = node.user()
    site.model.script(call("save_note", text="Buy rice"), call("list_notes"), "Saved.")

    assert user.say("t", "Note: buy rice").status == "waiting"
    user.resume("t", "approve")

    assert "Buy rice" in site.model.requests[-1].tool_results[0]
    assert site.model.requests[0].system.startswith("You are a friendly personal assistant.")
    assert "handoff" not in site.model.requests[0].tool_names


def test_a_real_model_streams_through_llama_cpp(site, tiny_gguf):  # noqa: F811
    node = site.node(
        "--local",
        tiny_gguf,
        base_url=None,
        model=None,
        tools=None,
        temperature=0,
        max_reply_tokens=48,
        extraction_delay=3600,
    )

    stream = node.user().say("t", "What is the capital of France?")

    assert "Paris" in stream.text
    assert stream.texts == node.user().replies("t")
