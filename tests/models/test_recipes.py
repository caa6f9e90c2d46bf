"""The ways to give a model that docs/models.md describes."""

import re
from pathlib import Path

import httpx
import pytest
from langchain_openai import ChatOpenAI

from scrubjay.infra.settings.load import load_settings
from scrubjay.infra.settings.models import choose_model, require_model
from scrubjay.models.wires.choice import likely_apis
from scrubjay.server.app import create_app
from scrubjay.testing import ScriptedModel

MANUAL = (Path(__file__).parents[2] / "docs/models.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"### ([\w ]+) \(spec-checked\)\n\n```sh\n(.*?)```", MANUAL, re.DOTALL))
APIS = {"OpenAI": "responses", "Azure OpenAI": "responses", "Claude": "anthropic"}
APIS |= dict.fromkeys(["Gemini", "DeepSeek", "Qwen", "Kimi", "OpenRouter", "vLLM", "Ollama"], "chat")


@pytest.mark.parametrize("provider", APIS)
def test_a_recipe_loads_from_a_dotenv(provider, tmp_path, monkeypatch):
    (tmp_path / ".env").write_text(recipe := RECIPES[provider])
    monkeypatch.chdir(tmp_path)
    require_model(settings := load_settings())
    choice = choose_model(settings)
    assert likely_apis(choice)[0] == APIS[provider]
    assert f"SCRUBJAY_MODEL={choice.name}\n" in recipe
    assert bool(choice.model_api_key) == ("API_KEY" in recipe)
    assert bool(choice.extra_body) == ("EXTRA_BODY" in recipe)
    assert "BASE_URL" not in recipe or f"={choice.base_url}\n" in recipe


async def test_a_langchain_object_answers_through_create_app(make_settings):
    key = "canary-service-key-0123456789"
    with ScriptedModel() as server:
        server.script("Hello there")
        chat = ChatOpenAI(model="m", base_url=server.url, api_key="k")
        app = create_app(make_settings(model=chat, api_key=key))
        async with (
            app.router.lifespan_context(app),
            httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http,
        ):
            headers = {"Authorization": f"Bearer {key}", "X-User-Id": "ana", "Accept": "application/json"}
            answer = await http.post("/v1/threads/t/messages", json={"message": "Hi"}, headers=headers)
    assert "Hello there" in answer.text
    assert "recall" in server.requests[0].tool_names
