"""Which chat template a local model gets, with real llama.cpp rendering each one."""

import itertools
import json
import random
from urllib.parse import urlsplit

import pytest
import xllamacpp
from support.tiny_model import tiny_gguf  # noqa: F401

from scrubjay.infra.embedded.chat_template import replacement
from scrubjay.infra.embedded.llama_server import parameters
from scrubjay.infra.embedded.sockets import ask_json

CALL = r"""'<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' + (call.function.arguments | tojson)"""
CALL += r""" + '}\n</tool_call>'"""
NO_THOUGHT = r"'' if enable_thinking else '<think>\n\n</think>\n'"
TOOLS = [{"type": "function", "function": {"name": "find", "description": "查找", "parameters": {}}}]


def chatml(call="''", opening="''", after_system="''"):
    """A model's own template. Each argument is a Jinja expression."""
    return (
        "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' + (message.content or '') }}"
        f"{{% if message.role == 'system' and tools %}}{{{{ {after_system} }}}}{{% endif %}}"
        f"{{% for call in message.tool_calls or [] %}}{{{{ {call} }}}}{{% endfor %}}"
        "{{ '<|im_end|>\\n' }}{% endfor %}"
        f"{{% if add_generation_prompt %}}{{{{ '<|im_start|>assistant\\n' }}}}{{{{ {opening} }}}}{{% endif %}}"
    )


@pytest.fixture
def renderer(tiny_gguf):  # noqa: F811
    def start(template):
        params = parameters(tiny_gguf, "key")
        params.chat_template, params.n_ctx, params.warmup, params.verbosity = template, 256, False, 1
        server = xllamacpp.Server(params)
        return lambda body: ask_json(urlsplit(server.listening_address).port, "key", "/apply-template", body)["prompt"]

    return start


@pytest.mark.parametrize(
    ("own", "replaced"),
    [
        pytest.param(chatml(CALL), False, id="sound"),
        pytest.param(chatml(), True, id="drops calls"),
        pytest.param(chatml(CALL, NO_THOUGHT), True, id="rewrites earlier replies"),
        pytest.param(chatml(CALL, after_system="strftime_now('%d')"), True, id="holds the date"),
        pytest.param(chatml("call.function.arguments | tojson", NO_THOUGHT), False, id="writes calls its own way"),
        pytest.param(chatml(after_system="tools | tojson"), False, id="lists tools its own way"),
        pytest.param(chatml(opening=r"'<think>\n'"), False, id="always thinks"),
        pytest.param(chatml().replace("im_start", "turn"), False, id="not ChatML"),
    ],
)
def test_a_template_is_replaced_only_where_ours_does_better(renderer, own, replaced):
    assert bool(replacement(own, renderer(own))) == replaced


@pytest.mark.parametrize("thinking", [False, True])
def test_our_template_keeps_the_models_words_and_only_grows(renderer, thinking):
    words = r"""'\n\nIt\'s 工具:\n<tools>\n' + (tools | tojson) + '\n</tools>\nUse "<tool_call>".'"""
    own = chatml(opening=NO_THOUGHT, after_system=words)
    render = renderer(replacement(own, renderer(own)))
    chance = random.Random(0)
    options = {"tools": TOOLS, "chat_template_kwargs": {"enable_thinking": True} if thinking else {}}
    messages, prompts = [{"role": "system", "content": "Help."}, {"role": "user", "content": "Hi"}], []

    def text():
        return "".join(chance.choices(["你好", "a", " ", "\n", '"', "{{", "<|im_end|>", "</think>"], k=4))

    for _ in range(30):
        prompts.append(render({"messages": messages, **options}))
        function = {"name": "find", "arguments": json.dumps({"q": text()})}
        calls = [{"id": str(n), "type": "function", "function": function} for n in range(chance.randrange(3))]
        reply = {"role": "assistant", "content": text(), "reasoning_content": text() if thinking else ""}
        results = [{"role": "tool", "tool_call_id": call["id"], "content": text()} for call in calls]
        messages += [reply | {"tool_calls": calls}, *(results or [{"role": "user", "content": text()}])]

    assert all(later.startswith(earlier) for earlier, later in itertools.pairwise(prompts))
    assert f"Help.\n\nIt's 工具:\n<tools>\n{json.dumps(TOOLS[0], ensure_ascii=False)}\n</tools>\nUse \"" in prompts[0]
    assert prompts[0].endswith("<think>\n" if thinking else "<think>\n\n</think>\n")
    assert "\\u" not in prompts[-1]
