import subprocess
import sys

import pytest
from pydantic import ValidationError
from support.model_client import failure, said

from scrubjay.infra.errors import SetupError
from scrubjay.infra.settings import Settings
from scrubjay.infra.settings.models import choose_model, require_model
from scrubjay.models import open_models
from scrubjay.testing import ScriptedModel


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({}, "No model is set"),
        ({"model_api_key": "k"}, "Set SCRUBJAY_MODEL"),
        ({"model": "m", "model_api_key": " ", "base_url": ""}, "needs a key or a base URL"),
    ],
)
def test_without_a_model_the_ways_to_give_one_are_named(given, problem):
    with pytest.raises(SetupError, match=rf"(?s){problem}.*OPENAI_BASE_URL.*--local.*--demo"):
        require_model(Settings(**given))


def test_openai_variables_count_unless_ours_or_a_flag_says_otherwise(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", " theirs\n")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:1/v1/chat/completions/")
    assert (Settings().base_url, Settings().model_api_key.get_secret_value()) == ("http://localhost:1/v1", "theirs")
    monkeypatch.setenv("SCRUBJAY_BASE_URL", "http://localhost:2")
    assert Settings().base_url == "http://localhost:2"
    assert Settings(base_url="http://localhost:3").base_url == "http://localhost:3"


@pytest.mark.parametrize(
    "given",
    [
        {"base_url": "localhost:8000/canary"},
        {"base_url": "http://localhost:canary"},
        {"model_api_key": "canary\nX: y"},
        {"model_api_key": "“canary”"},
        {"fallback_model": {"model": "m", "api_key": "canary"}},
    ],
)
def test_a_bad_value_is_refused_without_being_shown(given):
    with pytest.raises(ValidationError) as caught:
        Settings(**given)
    assert "canary" not in str(caught.value)


def test_no_key_is_in_a_dump():
    secret = {"model": "m", "model_api_key": "canary", "base_url": "http://u:canary@localhost/canary?key=canary"}
    settings = Settings(**secret, fallback_model=secret)
    assert "canary" not in f"{settings!r} {settings} {settings.model_dump_json()}"


def test_a_further_model_inherits_only_at_the_same_base_url():
    def chosen(own):
        main = {"model": "m", "base_url": "http://localhost:1", "model_api_key": "k", "temperature": 0.5}
        settings = Settings(**main, fallback_model=own)
        choice = choose_model(settings, settings.fallback_model)
        return choice.model, choice.base_url, bool(choice.model_api_key), choice.temperature

    assert chosen("n") == ("n", "http://localhost:1", True, 0.5)
    assert chosen({"model": "n", "temperature": 0}) == ("n", "http://localhost:1", True, 0)
    assert chosen({"model": "n", "base_url": "http://localhost:2"}) == ("n", "http://localhost:2", False, None)


async def test_openai_credentials_in_the_environment_stay_with_the_chat_model(monkeypatch):
    with ScriptedModel(api_key="canary") as main, ScriptedModel() as other:
        main.script("Main")
        other.script("Other")
        monkeypatch.setenv("OPENAI_API_KEY", "canary")
        monkeypatch.setenv("OPENAI_ORG_ID", "canary")
        monkeypatch.setenv("OPENAI_BASE_URL", main.url)
        monkeypatch.setenv("SCRUBJAY_MODEL", "m")
        monkeypatch.setenv("SCRUBJAY_EXTRACTION_MODEL", f'{{"model": "n", "base_url": "{other.url}"}}')
        async with open_models(Settings()) as models:
            assert (await models.reviewer.reply("", [said("user", "Hi")], [])).content == "Main"
            assert (await models.extraction.reply("", [said("user", "Hi")], [])).content == "Other"
    assert "canary" not in str(other.requests[0].headers)


@pytest.mark.parametrize(
    ("given", "sizes"),
    [
        ({"model": "unheard-of"}, (32768, 4096)),
        ({"model": "gpt-4o"}, (128000, 4096)),
        ({"model": "gpt-4o", "context_size": 2048}, (2048, 512)),
    ],
)
async def test_the_context_leaves_room_for_the_reply(given, sizes):
    async with open_models(Settings(base_url="http://localhost:1", **given)) as models:
        assert (models.chat.context_size, models.chat.max_reply_tokens) == sizes


def test_the_settings_import_no_model_library():
    code = "import sys, scrubjay.infra.settings.models; assert not {'openai', 'aiohttp'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


async def test_a_proxys_password_is_in_no_error(monkeypatch):
    with ScriptedModel() as not_a_proxy:
        monkeypatch.setenv("https_proxy", f"http://ana:canary@127.0.0.1:{not_a_proxy.port}")
        monkeypatch.setenv("no_proxy", "localhost")
        error = await failure(not_a_proxy, base_url="https://model.invalid/v1")
    assert f"[hidden]@127.0.0.1:{not_a_proxy.port}" in error.message
    assert "canary" not in error.message
