"""Two projects on one data folder, and Scrubjay within another application."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.forking import run_forked
from support.servers import Server, as_environment, wait_for
from support.sites import DESK_TOOLS

from scrubjay.infra.embedded.projects import with_own_data
from scrubjay.infra.settings.load import load_settings
from scrubjay.testing import ScriptedModel, call, reply

MOUNTED = """
import structlog
from fastapi.testclient import TestClient
from scrubjay import create_app

with TestClient(create_app(), headers={"Authorization": "Bearer k", "X-User-Id": "me"}) as client:
    print(client.post("/v1/threads/t/messages", json={"message": "can" + "ary"}).text)
try:
    raise ValueError("the host's own")
except ValueError:
    structlog.get_logger().exception("host")
"""


def test_a_node_leaves_another_projects_work_alone_until_its_folder_is_gone(tmp_path, go):
    def project(name, model):
        folder = tmp_path / name
        folder.mkdir(exist_ok=True)
        shutil.copy(DESK_TOOLS, folder)
        return Server(
            folder, data_dir=tmp_path / "data", tools=[DESK_TOOLS.name], base_url=model.url, model="m"
        ).launch()

    with ScriptedModel() as ours, ScriptedModel() as theirs:
        shop, clinic = project("shop", ours), project("clinic", theirs)
        try:
            user, elsewhere = shop.wait_until_ready().user(), clinic.wait_until_ready().user()
            ours.script(call("send_email", to="a"), call("refund", amount=1), call("report", wait_for="gate"), "Soon.")
            ours.script(reply("Half a reply", hold_after=1, until=go))
            theirs.script(reply("Half of theirs", hold_after=1, until=go))
            asked = user.say("asks", "Mail").one("approval")
            user.say("staff", "Refund")
            user.say("later", "Report")
            (speaking := user.begin("speaks", "Talk")).until_text("Half")
            shop.kill()
            speaking.close()

            body = {"interrupt_id": asked["interrupt_id"], "decisions": [{"type": "approve"}]}
            assert elsewhere.post("/v1/threads/asks/resume", body).json()["error"]["code"] == "other_project"
            assert clinic.bearer().get("/v1/inbox")["items"] == []
            # A run of its own that was orphaned later is taken over, so the shop's has been passed by.
            (speaking := elsewhere.begin("own", "Talk")).until_text("Half")
            theirs.respond = lambda _: "Theirs."
            clinic.kill()
            speaking.close()
            assert clinic.start().user().rejoin("own").finish().text == "Theirs."
            assert (len(theirs.requests), elsewhere.thread("speaks")["status"]) == (2, "running")

            (tmp_path / "shop").rename(tmp_path / "moved")
            (tmp_path / "moved/gate").touch()
            ours.respond = lambda _: "Ours."
            user = (shop := project("moved", ours)).wait_until_ready().user()
            assert user.rejoin("speaks").finish().text == user.resume("asks", "approve").text == "Ours."
            wait_for(lambda: user.transcript("later")[-1]["content"] == "Ours.")
            assert len(theirs.requests) == 2
        finally:
            shop.stop()
            clinic.stop()


def test_projects_that_name_no_data_folder_do_not_share_one(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    monkeypatch.chdir(tmp_path)
    accounts = load_settings().data_dir
    if not accounts.is_relative_to(tmp_path):
        pytest.skip("this system's data folder does not follow XDG_DATA_HOME")

    def enter(name):
        (tmp_path / name).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / name)
        return Path.cwd()

    def data_dir(**flags):
        return with_own_data(load_settings(**flags)).data_dir

    shop = enter("shop")
    assert data_dir(prompt="prompt.md") == data_dir(prompt="moved/prompt.md") == data_dir(tools=["t.py"]) == accounts
    enter("elsewhere")
    assert data_dir(prompt=shop / "prompt.md") == data_dir() == data_dir(prompt="p.md", data_dir=accounts) == accounts

    clinic = enter("clinic")
    (clinic / "scrubjay.toml").write_text("handoff = true")
    with ScriptedModel() as model, Server(clinic, data_dir=None, api_key=None, base_url=model.url, model="m") as server:
        assert f"the project in {shop}" in server.log
    # Other commands, such as `token` and `backup`, find it too.
    assert load_settings().data_dir == clinic / ".scrubjay"
    assert all((clinic / ".scrubjay" / name).exists() for name in ("api_key", "postgres"))
    assert [path.name for path in accounts.iterdir()] == ["project.json"]

    shop.rename(tmp_path / "renamed")
    enter("renamed")
    assert data_dir(prompt="prompt.md") == accounts

    # As the first release leaves it.
    (accounts / "project.json").unlink()
    (accounts / "postgres").mkdir()
    for name in ("renamed", "bakery"):
        enter(name)
        assert data_dir(prompt="prompt.md") == accounts


def test_a_checkup_before_the_first_start_does_not_leave_the_data_folder_shared(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    for name in ("shop", "clinic"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "scrubjay.toml").write_text("handoff = true")
    monkeypatch.chdir(tmp_path / "clinic")
    if not load_settings().data_dir.is_relative_to(tmp_path):
        pytest.skip("this system's data folder does not follow XDG_DATA_HOME")

    with ScriptedModel() as model:
        model.respond = lambda _: "Hello."
        run_forked("doctor", "--base-url", model.url, "--model", "m", cwd=tmp_path / "shop", env=os.environ)

    assert with_own_data(load_settings()).data_dir == tmp_path / "clinic" / ".scrubjay"


def test_mounted_in_another_application_it_logs_no_user_text(make_settings, tmp_path):
    (tmp_path / "graph.py").write_text(
        "from scrubjay import build_graph\n"
        "def bug(state):\n"
        "    text = state['messages'][-1].content\n"
        "    raise ValueError(text)\n"
        "graph = build_graph(before=bug)\n"
    )
    stores = {name: value for name, value in make_settings() if name in ("postgres_url", "redis_url", "chroma_url")}
    env = as_environment(
        stores | {"api_key": "k", "model": "m", "base_url": "http://127.0.0.1:1", "graph": "graph.py:graph"}
    )
    done = subprocess.run(
        [sys.executable, "-c", MOUNTED], cwd=tmp_path, env=os.environ | env, capture_output=True, text=True
    )
    output = done.stdout + done.stderr
    assert all(words in output for words in ("internal_error", "in bug", "the host's own")), output
    assert "canary" not in output
