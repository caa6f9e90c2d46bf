"""`scrubjay doctor`, on real stores and a model with one fault or another."""

import os

import psycopg
import pytest
from support.forking import run_forked
from support.recalling import Store
from support.servers import as_environment, free_port
from support.sites import DESK_TOOLS

from scrubjay.cli.checkup import checks
from scrubjay.infra.errors import SetupError
from scrubjay.memory.prompts import EXTRACTION
from scrubjay.testing import ScriptedModel, call, fail, reply


def answer(request):
    if not request.tools:
        return reply("word " * 30, delay=0.02)
    return call("recall", query="blue kettle") if len(request.messages) == 2 else "I found nothing."


@pytest.fixture
def sound():
    with ScriptedModel() as model:
        model.respond = answer
        fact = {"quote": "I live in Lisbon", "attribute": "city", "value": "Lisbon", "text": "Lives in Lisbon"}
        model.on_structured("Extraction", {"facts": [fact]})
        yield model


def doctor(folder, **settings):
    env = os.environ | as_environment(settings)
    return run_forked("doctor", cwd=folder, env=env)


def test_each_failure_names_its_setting_and_no_password(tmp_path):
    nowhere = f"ana:canary-password@127.0.0.1:{free_port()}"
    urls = {"postgres_url": f"postgresql://{nowhere}/db", "redis_url": f"redis://{nowhere}"}
    urls |= {"chroma_url": f"http://{nowhere}", "embedding_url": f"http://{nowhere}"}
    done = doctor(tmp_path, **urls)
    assert (done.returncode, done.stderr) == (1, "scrubjay: 8 of the checks failed.\n")
    assert all(f"SCRUBJAY_{name.upper()}" in done.stdout for name in [*urls, "model"])
    assert "canary" not in done.stdout


async def failures(settings, about):
    found = {}
    for name, check in checks(settings):
        if about in name.lower() or (about, name) == ("model", "Prompt and tools"):
            try:
                await check()
            except SetupError as error:
                found[name] = str(error)
    return found


async def test_a_model_that_neither_streams_nor_calls_tools_nor_writes_json(make_settings, sound):
    sound.respond = lambda _: "No."
    sound.on_structured("Extraction", lambda _: {"town": 3})
    found = await failures(make_settings(base_url=sound.url, model="scripted"), "model")
    assert "Turn streaming on" in found["Model: streaming"]
    assert "--enable-auto-tool-choice" in found["Model: tool calls"]
    assert "SCRUBJAY_EXTRACTION_MODEL" in found["Model: extraction"]


async def test_a_fallback_does_not_hide_a_broken_model(make_settings, sound):
    with ScriptedModel() as broken:
        broken.respond = lambda _: fail(401)
        other = {"model": "scripted", "base_url": sound.url}
        settings = make_settings(base_url=broken.url, model="scripted", fallback_model=other, extraction_model=other)
        found = await failures(settings, "model")
    assert found.keys() == {"Model: streaming", "Model: tool calls"}
    assert "OPENAI_API_KEY" in found["Model: streaming"]


async def test_the_real_prompt_tools_and_extraction_are_sent(make_settings, sound, tmp_path):
    (prompt := tmp_path / "prompt.md").write_text("You sell kettles.")
    assert not await failures(make_settings(base_url=sound.url, model="m", prompt=prompt, tools=[DESK_TOOLS]), "model")
    assert all(each.system.startswith("You sell kettles.") for each in sound.requests)
    assert {"recall", "refund"} <= set(sound.requests[-1].tool_names)
    assert sound.structured_requests[-1].system.startswith(EXTRACTION)


async def test_each_agent_is_checked_with_its_own_prompt_and_model(make_settings, sound, tmp_path):
    (prompt := tmp_path / "prompt.md").write_text("You do billing.")
    with ScriptedModel() as broken:
        broken.respond = lambda _: fail(401)
        agents = {"billing": {"prompt": prompt, "model": {"model": "b", "base_url": broken.url}}, "own": {"graph": "x"}}
        found = await failures(make_settings(base_url=sound.url, model="m", agents=agents), "agent")
        assert broken.requests[0].system.startswith("You do billing.")
    assert "Agent billing: streaming" in found and "Agent own: streaming" not in found
    assert "FILE:NAME" in found["Agent own: prompt and tools"]


async def test_the_tool_the_setting_or_the_line_at_fault_is_named(make_settings, sound, tmp_path):
    (prompt := tmp_path / "prompt.md").write_text("You sell kettles.\nNever mention taboo.")

    async def found(**changes):
        given = {"base_url": sound.url, "model": "m", "prompt": prompt, "tools": [DESK_TOOLS]}
        return await failures(make_settings(**given | changes), "model")

    sound.respond = lambda request: fail(400, "Bad request.") if "refund" in request.tool_names else answer(request)
    assert "The tool at fault is refund." in (await found())["Model: tool calls"]

    sound.respond = lambda request: fail(400, "Bad request.") if "top_k" in request.body else answer(request)
    assert "without `top_k` in" in (await found(temperature=1, extra_body={"seed": 1, "top_k": 3}))["Model: streaming"]

    sound.blocked = ["taboo"]
    assert "refuses line 2 of the prompt" in (await found())["Model: streaming"]

    sound.blocked, sound.truncate_at = [], 4096
    assert "takes only 4096 tokens" in (await found())["Model: context"]


async def test_a_database_from_a_newer_release(make_settings, db):
    await db.execute("insert into migrations values ('scrubjay/999_future.sql')")
    assert "upgrade Scrubjay" in (await failures(make_settings(), "postgres"))["Postgres"]


async def test_it_tells_how_many_memories_wait_for_their_vectors(make_settings, db):
    _, postgres = next(checks(make_settings()))
    assert "wait" not in await postgres()
    await Store(db).say("I keep bees", "I knit")
    assert "memories that wait for their vectors: 2" in await postgres()


async def test_a_sound_installation_passes_and_is_not_migrated(make_settings, empty_database_url, sound):
    settings = make_settings(base_url=sound.url, model="scripted", postgres_url=empty_database_url)
    assert len([await check() for _, check in checks(settings)]) == 9
    with psycopg.connect(empty_database_url) as connection:
        assert not connection.execute("select from pg_tables where schemaname = 'public'").fetchall()
