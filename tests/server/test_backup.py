"""Backing up and restoring, with the real programs."""

import asyncio
import os
import shutil
import subprocess

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from support.databases import new_database
from support.forking import run_forked
from support.pictures import upload
from support.servers import KEY, Server, as_environment, wait_for
from support.sites import DESK_TOOLS

from scrubjay.infra import backups
from scrubjay.infra.backups import check_backup, read_backup, write_backup
from scrubjay.infra.embedded import postgres_programs
from scrubjay.infra.errors import SetupError
from scrubjay.infra.migrate import migrate
from scrubjay.testing import ScriptedModel, call

MEMORIES = ["I play the cello", "我对花生过敏", "My dog is called Biscuit", "I live in Lisbon", "I drive a blue van"]


def scrubjay(folder, *arguments, **settings):
    env = os.environ | as_environment({"data_dir": folder / "data"} | settings)
    done = run_forked(*arguments, cwd=folder, env=env)
    return done.returncode, done.stderr


def sql(url, statement):
    with psycopg.connect(url) as connection:
        cursor = connection.execute(statement)
        return cursor.description and cursor.fetchall()


def tables(url):
    return sql(url, "select count(*) from pg_tables where schemaname = 'public'")[0][0]


def recall(user):
    questions = ("Which instrument do I play?", "What am I allergic to?", "我的宠物叫什么？")
    found = [item for query in questions for item in user.post("/v1/memories/search", {"query": query}).json()["items"]]
    return [(item["id"], item["text"], item["why"]) for item in found], [item["score"] for item in found]


def test_back_up_wipe_restore_and_move_to_external_stores(stores, empty_database_url, tmp_path):
    external = {"postgres_url": empty_database_url, "redis_url": stores.redis_url, "chroma_url": stores.chroma_url}
    with ScriptedModel() as model:
        agent = {"base_url": model.url, "model": "scripted", "tools": [DESK_TOOLS], "worker": False}
        with Server(tmp_path, **agent) as server:
            user = server.user()
            for text in MEMORIES:
                user.post("/v1/memories", {"text": text})
            photo = upload(user)
            model.script(call("send_email", to="bo@example.com"), "Sent.")
            approval = user.say("t", "Write to Bo", attachments=[photo["id"]]).one("approval")
            (found, scores), transcript = recall(user), user.transcript("t")
            assert scrubjay(tmp_path, "backup", "live.dump") == (0, "")
        assert (tmp_path / "live.dump").stat().st_mode & 0o077 == 0
        assert KEY.encode() not in subprocess.check_output(
            [postgres_programs() / "pg_restore", "--file=-", tmp_path / "live.dump"]
        )

        shutil.rmtree(tmp_path / "data")
        assert "holds no Scrubjay data" in scrubjay(tmp_path, "backup", "live.dump")[1]
        restored = run_forked("restore", "live.dump", "--data-dir", "data", cwd=tmp_path, env=os.environ)
        assert (restored.returncode, restored.stderr) == (0, "") and "erased since" in restored.stdout
        assert scrubjay(tmp_path, "backup", "stopped.dump") == (0, "")
        shutil.rmtree(tmp_path / "data")
        assert scrubjay(tmp_path, "restore", "stopped.dump", **external) == (0, "")
        assert sql(empty_database_url, "select count(*) from unindexed_memories") == [(0,)]
        deadlines = "select queue_name from procrastinate_jobs where task_name = 'expire_interrupt'"
        assert sql(empty_database_url, deadlines) == [("urgent",)]

        with Server(tmp_path, **agent, **external) as server:
            user = server.user()
            assert len(found) > len(MEMORIES) and recall(user) == (found, pytest.approx(scores, abs=0.01))
            assert user.transcript("t") == transcript
            [request] = user.thread("t")["interrupt"]["action_requests"]
            assert "may do it twice" in request["warning"]
            assert request["description"] == f"{request['warning']} {request['effect']}"
            assert user.resume("t", "approve", interrupt_id=approval["interrupt_id"]).text == "Sent."
            assert model.requests[-1].images == model.requests[0].images != []
            assert wait_for((tmp_path / "effects.jsonl").read_text).count("bo@example.com") == 1


@pytest.fixture
def url(make_settings):
    url = make_settings().postgres_url.get_secret_value()
    sql(url, "insert into users (id) select md5(n::text) from generate_series(1, 5000) n")
    return url


@pytest.fixture
def backup(url, tmp_path):
    write_backup(url, tmp_path / "good.dump")
    return tmp_path / "good.dump"


def test_a_database_that_is_not_empty_or_is_newer_is_left_as_it_is(url, backup, empty_database_url):
    sql(empty_database_url, "create table invoices (id int)")
    with pytest.raises(SetupError, match=r"not empty .*invoices"):
        read_backup(empty_database_url, backup)
    assert tables(empty_database_url) == 1

    sql(url, "delete from users; insert into migrations values ('scrubjay/999_future.sql')")
    with pytest.raises(SetupError, match="This database was written by a newer Scrubjay"):
        read_backup(url, backup)
    assert sql(url, "select from users") == []


def test_a_backup_from_a_newer_release_is_refused_before_anything_is_made(url, tmp_path):
    sql(url, "insert into migrations values ('scrubjay/999_future.sql')")
    write_backup(url, tmp_path / "newer.dump")
    status, said = scrubjay(tmp_path, "restore", "newer.dump")
    assert status == 1 and "This backup was written by a newer Scrubjay" in said
    assert not (tmp_path / "data").exists()


def test_a_damaged_backup_changes_nothing(backup, empty_database_url):
    whole = backup.read_bytes()
    for content in (b"", b"Dear diary", whole[:5000], whole[:-20_000]):
        backup.write_bytes(content)
        with pytest.raises(SetupError, match=r"damaged|nothing was changed"):
            check_backup(backup)
            read_backup(empty_database_url, backup)
        assert tables(empty_database_url) == 0


def test_work_that_was_under_way_is_not_done_again(url, empty_database_url, tmp_path):
    sql(
        url,
        """insert into threads (user_id, name, title) values (md5('1'), 't', '');
           insert into runs (id, thread) select 'r', id from threads;
           insert into actions (thread, message_id, position, user_id, tool, proposed_args, decision, decided_by, job)
           select id, 'm', 0, user_id, 'pay', '{}', 'approve', 'user', 'queued' from threads""",
    )
    write_backup(url, tmp_path / "busy.dump")
    read_backup(empty_database_url, tmp_path / "busy.dump")
    assert sql(empty_database_url, "select stop_requested, job from runs, actions") == [(True, "running")]


def test_a_decision_that_was_queued_is_in_doubt_and_does_not_resume(url, empty_database_url, tmp_path):
    sql(
        url,
        """insert into threads (user_id, name, title) values (md5('1'), 't', '');
           insert into interrupts (id, thread, kind, approver, event, details, expires_at, closed_at, queued)
           select 'i', id, 'approval', 'operator', '{}', '{}', now(), now(), '{"decisions": []}' from threads;
           insert into actions (thread, message_id, position, user_id, tool, proposed_args, decision, decided_by)
           select id, 'm', 0, user_id, 'pay', '{}', 'approve', 'operator:op' from threads""",
    )
    write_backup(url, tmp_path / "queued.dump")
    read_backup(empty_database_url, tmp_path / "queued.dump")
    assert sql(empty_database_url, "select queued, status, doubted from interrupts, actions") == [({}, "unknown", True)]


def test_only_a_whole_backup_of_the_same_installation_replaces_a_file(stores, url, backup, tmp_path, monkeypatch):
    good = backup.read_bytes()
    with new_database(stores) as (_, other):
        with pytest.raises(SetupError, match="holds no Scrubjay data"):
            write_backup(other, backup)
        asyncio.run(migrate(other))
        with pytest.raises(SetupError, match="not a backup of this installation"):
            write_backup(other, backup)
    # A table that stays locked makes pg_dump fail after it has opened its file.
    with psycopg.connect(url) as holder, monkeypatch.context() as patch:
        holder.execute("lock table messages")
        run = backups._run
        impatient = {"pg_dump": ["--lock-wait-timeout=50"]}
        patch.setattr(backups, "_run", lambda name, *rest, **env: run(name, *impatient.get(name, []), *rest, **env))
        with pytest.raises(SetupError, match="pg_dump failed"):
            write_backup(url, backup)
    assert backup.read_bytes() == good and list(tmp_path.iterdir()) == [backup]

    sql(url, "delete from users")
    write_backup(url, backup)
    assert len(backup.read_bytes()) < len(good)
    with pytest.raises(SetupError, match="Cannot write"):
        write_backup(url, tmp_path / "no such folder" / "new.dump")


def test_no_command_line_holds_the_password(url, empty_database_url, tmp_path, monkeypatch):
    started = []

    class Watched(subprocess.Popen):
        def __init__(self, command, **options):
            started.append((str(command), (options.get("env") or {}).get("PGPASSWORD")))
            super().__init__(command, **options)

    password = psycopg.conninfo.conninfo_to_dict(url).get("password", "canary-password")
    monkeypatch.setattr(subprocess, "Popen", Watched)
    write_backup(make_conninfo(url, password=password), tmp_path / "b.dump")
    read_backup(make_conninfo(empty_database_url, password=password), tmp_path / "b.dump")
    assert [given for command, given in started if "--dbname" in command] == [password, password]
    assert not any("password=" in command for command, _ in started)
