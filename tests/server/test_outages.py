"""Each store goes away and comes back, under a server that keeps running."""

import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from itertools import product
from pathlib import Path

import psycopg
import pytest
from support.pgbouncer import PGBOUNCER, pgbouncer
from support.private_stores import private_store
from support.servers import Server, wait_for
from support.sites import DESK_TOOLS

from scrubjay.testing import ScriptedModel, call, reply


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outages")
    with ExitStack() as stack:
        stores = {kind: stack.enter_context(private_store(kind, folder)) for kind in ("postgres", "redis", "chroma")}
        model = stack.enter_context(ScriptedModel())
        settings = {f"{kind}_url": store.url for kind, store in stores.items()}
        settings |= {"base_url": model.url, "model": "scripted", "tools": [DESK_TOOLS], "postgres_pool_size": 5}
        yield stores, model, stack.enter_context(Server(folder, **settings))


@pytest.mark.parametrize("step", ["delete", "update"])
def test_a_job_whose_end_is_not_recorded_does_not_keep_its_lock(world, step):
    with psycopg.connect(world[0]["postgres"].url, autocommit=True) as db:
        # Postgres fails once, when a job is deleted after a success or put back after a failure.
        db.execute(f"""
            create sequence breaks_{step};
            create function break_{step}() returns trigger language plpgsql as $$ begin
                assert nextval('breaks_{step}') > 1; return null; end $$;
            create trigger break_{step} after {step} on procrastinate_jobs for each row
            when (old.lock = '{step}' and old.status = 'doing') execute function break_{step}()""")
        args = '{"user": "nobody"}' if step == "delete" else '{"wrong": "argument"}'
        db.execute("select defer_job('extract_facts', %s, %s)", [args, step])
        stuck = "select from procrastinate_jobs where lock = %s and attempts = 0"
        wait_for(lambda: not db.execute(stuck, [step]).fetchall())
        assert db.execute(f"select is_called from breaks_{step}").fetchall() == [(True,)]
        db.execute(f"drop function break_{step} cascade")


def test_postgres_restarts_between_turns_and_within_one(world):
    stores, model, server = world
    user, go = server.user(), threading.Event()
    model.script("One.", "Two.", reply("Three is long", hold_after=1, until=go), call("hurry"))
    user.say("pg", "First")
    stores["postgres"].stop()
    stores["postgres"].start()
    assert user.say("pg", "Second").text == "Two."

    stream = user.begin("pg", "Third").until_text("Three")
    stores["postgres"].kill()
    go.set()
    refused = user.post("/v1/threads/other/messages", {"message": "Anyone?"})
    assert (refused.status_code, refused.json()["error"]["code"]) == (503, "database_unavailable")
    assert (server.http.get("/readyz").status_code, server.http.get("/healthz").status_code) == (503, 200)
    stores["postgres"].start()

    assert (stream.finish().status, stream.all("reset")) == ("completed", [])
    assert list(user.replies("pg").values()) == ["One.", "Two.", "Three is long"]
    user.say("pg", "Hurry")
    wait_for(lambda: user.thread("pg")["status"] == "idle")  # jobs go on
    assert "Traceback" not in server.log


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_node_is_not_ready_while_postgress_disk_is_full(world):
    stores, model, server = world
    temporary = stores["postgres"].service.folder / "data" / "base" / "pgsql_tmp"
    wait_for(lambda: server.http.get("/readyz").status_code == 200 and temporary.exists())

    def refusal():
        # Mounting a small disk takes privileges. So the next files that Postgres will make lead to a full device.
        for process, number in product(stores["postgres"].service.processes(), range(100)):
            with suppress(FileExistsError):
                (temporary / f"pgsql_tmp{process.pid}.{number}").symlink_to("/dev/full")
        answer = server.http.get("/readyz")
        return answer.status_code == 503 and "disk is full" in answer.text

    wait_for(refusal)
    assert server.http.get("/healthz").status_code == 200
    for link in list(temporary.iterdir()):
        link.unlink(missing_ok=True)
    wait_for(lambda: server.http.get("/readyz").status_code == 200)
    model.script("There is room again.")
    assert server.user().say("full", "Hello").text == "There is room again."


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_log_on_a_full_disk_stops_nothing():
    program = "import structlog, scrubjay.server.logs as l; l.configure_logs('info'); structlog.get_logger().error('x')"
    with Path("/dev/full").open("w") as full:
        ran = subprocess.run([sys.executable, "-c", f"{program}; print('alive')"], stdout=subprocess.PIPE, stderr=full)
    assert ran.stdout == b"alive\n"


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_chat_goes_on_without_redis(world, fault):
    stores, model, server = world
    user, thread = server.user(), f"redis-{fault}"
    model.script(reply("One two three", delay=0.06), call("send_email", to="a"), "Sent.", "Back.")

    getattr(stores["redis"], fault)()
    stream = user.say(thread, "Talk")
    stream.events = stream.events[:6]
    assert user.rejoin(thread, stream).finish().text == "One two three"
    user.say(thread, "Mail a")
    assert user.resume(thread, "approve").text == "Sent."
    stores["redis"].start() if fault == "kill" else stores["redis"].thaw()

    assert user.say(thread, "Again").text == "Back."
    assert server.http.get("/readyz").status_code == 200


def test_recall_goes_on_without_chroma(world):
    stores, model, server = world
    model.script("Noted.", "Peanuts.")
    stores["chroma"].kill()

    server.user("bo").say("one", "I am allergic to peanuts")
    server.user("bo").say("two", "What am I allergic to?")
    stores["chroma"].start()

    assert "allergic to peanuts" in model.requests[-1].last_user_text


def test_fifty_aborted_streams_leak_no_connection(world):
    _, model, server = world
    user, go = server.user(), threading.Event()
    model.script(*[reply("Held for a while", hold_after=1, until=go)] * 50, "Fine.")

    for number in range(50):
        user.begin(f"leak{number}", "Talk", on_disconnect="cancel" if number % 2 else "continue").until_text(
            "Held"
        ).close()
        user.rejoin(f"leak{number}", follow=True).close()
    go.set()

    wait_for(lambda: all(thread["status"] == "idle" for thread in user.get("/v1/threads")["items"]))
    assert user.say("after", "Hello").text == "Fine."


@pytest.mark.skipif(not PGBOUNCER, reason="needs pgbouncer")
def test_behind_a_transaction_pooler(site):
    direct = site.settings["postgres_url"]
    with pgbouncer(direct) as pooled:
        node = site.node(postgres_url=pooled, postgres_direct_url=direct)
        site.model.respond = lambda request: "Sent." if request.tool_results else call("send_email", to="a")
        for _ in range(8):  # past the count at which a driver would prepare its statements
            node.user().say("t", "Mail a")
            assert node.user().resume("t", "approve").text == "Sent."
        site.model.script(call("hurry"))
        node.user().say("t", "Hurry")
        wait_for(lambda: node.user().thread("t")["status"] == "idle")
        node.stop()
