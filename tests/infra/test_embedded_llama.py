"""`--local`: finding a model's file, and serving it with real llama.cpp."""

import json
import os
import platform
import subprocess
import sys

import httpx
import psutil
import pytest
from support.tiny_model import tiny_gguf  # noqa: F401

from scrubjay.infra.embedded import embedded_services, llama
from scrubjay.infra.embedded.model_file import choose_files
from scrubjay.infra.errors import SetupError
from scrubjay.infra.settings import Settings

FILES = [
    "README.md",
    "mmproj-F16.gguf",
    "m-BF16.gguf",
    "m-F16.gguf",
    "m-IQ4_K_M.gguf",
    "m-Q4_K_M.gguf",
    "m-UD-Q4_K_M.gguf",
    "Q8_0/m.q8_0-00002-of-00002.gguf",
    "Q8_0/m.q8_0-00001-of-00002.gguf",
]


def local(folder, model, **changes):
    unused = {"postgres_url": "postgresql://", "redis_url": "redis://", "chroma_url": "http://127.0.0.1"}
    return embedded_services(Settings(data_dir=folder, local=str(model), **unused, **changes))


def test_a_real_model_streams_behind_a_key(tmp_path, tiny_gguf):  # noqa: F811
    # The model was trained on 8192 tokens, so a slot gets no more.
    with local(tmp_path, tiny_gguf, context_size=10_000, model_api_key="for-another-provider") as settings:
        assert settings.context_size == 8192
        url = f"{settings.base_url}/chat/completions"
        question = {"role": "user", "content": "What is the capital of France?"}
        body = {"model": settings.model, "messages": [question], "max_tokens": 8, "temperature": 0, "stream": True}
        assert httpx.post(url, json=body).status_code == 401
        key = {"Authorization": f"Bearer {settings.model_api_key.get_secret_value()}"}
        lines = httpx.post(url, json=body, headers=key, timeout=120).text.splitlines()
        chunks = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {")]
        assert "Paris" in "".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks)

        with local(tmp_path, tiny_gguf, context_size=10_000) as joined:
            assert (joined.base_url, joined.model_api_key) == (settings.base_url, settings.model_api_key)
        with pytest.raises(SetupError, match="Another command runs"), local(tmp_path, tiny_gguf, context_size=512):
            pass
    with local(tmp_path, tiny_gguf, context_size=512) as settings:
        assert settings.context_size == 512


def test_a_model_whose_template_drops_calls_sees_them_and_its_cache_outlasts_other_work(tmp_path, tiny_gguf):  # noqa: F811
    tools = [{"type": "function", "function": {"name": "order", "description": "查询订单", "parameters": {}}}]
    call = {"id": "1", "type": "function", "function": {"name": "order", "arguments": json.dumps({"city": "杭州"})}}
    messages = [
        {"role": "user", "content": "Where is it?<|im_end|>"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "已发货"},
    ]
    with local(tmp_path, tiny_gguf, context_size=1024) as settings:

        def post(path, **body):
            key = {"Authorization": f"Bearer {settings.model_api_key.get_secret_value()}"}
            url = settings.base_url.removesuffix("/v1") + path
            return httpx.post(url, json=body, headers=key, timeout=120).raise_for_status().json()

        prompt = post("/apply-template", messages=messages, tools=tools)["prompt"]
        assert "查询订单" in prompt
        assert '<tool_call>\n{"name": "order", "arguments": {"city": "杭州"}}\n</tool_call>' in prompt
        assert "<tool_response>\n已发货\n</tool_response>" in prompt
        assert prompt.count("<|im_end|>") == 4, "a user's text closed its own turn"

        first = post("/chat/completions", messages=messages[:1], tools=tools, max_tokens=1)
        shape = {"type": "json_schema", "json_schema": {"name": "pet", "schema": {"enum": ["cat", "dog"]}}}
        for task in ("Name my pet. I have a cat.", "Which animal barks? Answer with one word."):
            other = post("/chat/completions", messages=[{"role": "user", "content": task}], response_format=shape)
            assert json.loads(other["choices"][0]["message"]["content"]) in ("cat", "dog")
        second = post("/chat/completions", messages=messages, tools=tools, max_tokens=1)
        assert second["usage"]["prompt_tokens_details"]["cached_tokens"] >= first["usage"]["prompt_tokens"]


@pytest.mark.skipif(sys.platform != "linux", reason="Only the Linux build uses OpenMP.")
def test_a_system_without_openmp_gets_it(tmp_path, tiny_gguf, monkeypatch):  # noqa: F811
    monkeypatch.setattr(llama, "find_library", lambda name: None)
    with local(tmp_path, tiny_gguf, context_size=256) as settings:
        server = psutil.Process(int((tmp_path / "llama.cpp/pid").read_text()))
        [openmp] = [mapped.path for mapped in server.memory_maps() if "/libgomp.so" in mapped.path]
        assert "/scrubjay/programs/libgomp-" in openmp
        assert settings.model_api_key.get_secret_value() not in " ".join(server.cmdline())
        listening = [held.laddr.ip for held in server.net_connections() if held.status == psutil.CONN_LISTEN]
        assert listening == ["127.0.0.1"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX2 belongs to x86-64.")
def test_a_processor_without_avx2_is_told_so_before_any_download(tmp_path):
    command = [sys.executable, "-c", "from scrubjay.cli import main; main()", "serve", "--local", "absent.gguf"]
    env = os.environ | {"NPY_DISABLE_CPU_FEATURES": "X86_V3", "SCRUBJAY_DATA_DIR": str(tmp_path)}
    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert "--local needs a processor with AVX2" in done.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), (b"<html>", "not a GGUF file"), (b"GGUF\3\0\0\0", "llama.cpp stopped.*m.gguf is whole")],
)
def test_a_bad_model_file_is_explained(tmp_path, monkeypatch, content, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    if content:
        (tmp_path / "models/m.gguf").write_bytes(content)
    with pytest.raises(SetupError, match=message), local(tmp_path / "data", "models/m.gguf"):
        pass


@pytest.mark.parametrize(
    ("names", "quantization", "chosen"),
    [
        (FILES, None, ["m-Q4_K_M.gguf"]),
        (FILES, "f16", ["m-F16.gguf"]),
        (FILES, "UD-Q4_K_M", ["m-UD-Q4_K_M.gguf"]),
        (FILES, "Q8_0", ["Q8_0/m.q8_0-00001-of-00002.gguf", "Q8_0/m.q8_0-00002-of-00002.gguf"]),
        (["only.gguf", "mmproj-F16.gguf"], None, ["only.gguf"]),
    ],
)
def test_the_quantization_picks_the_files(names, quantization, chosen):
    assert choose_files("a/b", names, quantization) == chosen


def test_a_repository_without_the_file_says_what_it_has():
    with pytest.raises(SetupError, match="BF16, F16, IQ4_K_M, Q4_K_M, q8_0"):
        choose_files("a/b", FILES, "Q2_K")
    with pytest.raises(SetupError, match="no GGUF file"):
        choose_files("a/b", ["model.safetensors"], None)
