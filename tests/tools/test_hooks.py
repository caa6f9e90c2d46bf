import asyncio
import contextvars
import sys
import threading

import pytest
from structlog.testing import capture_logs

from scrubjay import ToolContext, ToolError, hook
from scrubjay.tools.hooks import HookFailed, Hooks, call_user_code
from scrubjay.tools.user_code import THREADS_PER_FUNCTION, HookRunner

ADA = ToolContext("ada")


def hooks_of(*functions, timeout=30):
    return Hooks(functions, HookRunner(timeout))


async def test_the_hooks_of_a_file_without_tools_run_in_order(open_bench, tmp_path):
    (tmp_path / "shared_guards.py").write_text(
        "from scrubjay import hook\n@hook.message\ndef first(text, context): return text + ' 1'\n"
    )
    (tmp_path / "guards.py").write_text(
        "from unittest.mock import MagicMock\nfrom scrubjay import hook\nfrom shared_guards import first\n"
        "client = MagicMock()\n"
        "@hook.reply\n@hook.message\nasync def _second(text, context): return f'{text} {context.user_id}'\n"
    )
    hooks = (await open_bench(tools=[tmp_path / "guards.py", tmp_path / "shared_guards.py"])).toolbox.hooks
    assert (hooks.has_instructions, hooks.has_message, hooks.has_reply) == (False, True, True)
    assert [await run("你好", ADA) for run in (hooks.instructions, hooks.message, hooks.reply)] == [
        "你好",
        "你好 1 ada",
        "你好 ada",
    ]


async def test_a_hold_has_the_text_as_earlier_hooks_left_it():
    mask = hook.reply(lambda text, context: text.replace("1234", "****"))
    hold = hook.reply(lambda text, context: hook.Hold("A card."))
    assert await hooks_of(mask, hold).reply("Card 1234", ADA) == hook.Hold("A card.", "Card ****")


async def test_only_a_message_hook_can_refuse_and_only_a_reply_hook_can_hold():
    @hook.message
    @hook.reply
    def refuse(text, context):
        raise ToolError("Not here.")

    with pytest.raises(ToolError, match="Not here"):
        await hooks_of(refuse).message("Hi", ADA)
    with pytest.raises(HookFailed, match="reply hook refuse raised ToolError"):
        await hooks_of(refuse).reply("Hi", ADA)
    with pytest.raises(HookFailed, match="returned Hold"):
        await hooks_of(hook.message(lambda text, context: hook.Hold("Why?"))).message("Hi", ADA)


async def leaks_a_cancellation(text, context):
    raise asyncio.CancelledError(text)


@pytest.mark.parametrize("kind", ["instructions", "message", "reply"])
@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda text, context: {}[text], "raised KeyError"),
        (lambda text, context: sys.exit(text), "raised SystemExit"),
        (lambda text, context: next(iter(())), "raised RuntimeError"),
        (leaks_a_cancellation, "raised CancelledError"),
        (lambda text, context: None, "returned NoneType"),
        (lambda text, context: [text], "returned list"),
        (lambda text, context: " \n", "returned empty text"),
    ],
)
async def test_a_faulty_hook_fails_closed_and_quotes_nobody(kind, function, fault):
    hooks = hooks_of(getattr(hook, kind)(function))
    with capture_logs() as logs, pytest.raises(HookFailed) as failure:
        await getattr(hooks, kind)("my diagnosis", ADA)
    assert failure.value.message.startswith(f"The {kind} hook {function.__name__} {fault}")
    assert [entry["event"] for entry in logs] == ["hook_failed"]
    assert "diagnosis" not in f"{failure.value.message} {failure.value.__context__} {logs}"


async def test_a_hook_that_ignores_its_cancellation_still_times_out():
    release = asyncio.Event()

    @hook.reply
    async def stubborn(text, context):
        try:
            await release.wait()
        except asyncio.CancelledError:
            await release.wait()
        return text

    with pytest.raises(HookFailed, match="stubborn timed out"):
        await hooks_of(stubborn, timeout=0.01).reply("Hi", ADA)
    release.set()


async def test_a_hook_that_hangs_takes_only_so_many_threads():
    release = threading.Event()
    hooks = hooks_of(hook.message(lambda text, context: release.wait(60)), timeout=0.01)
    try:
        calls = (hooks.message("Hi", ADA) for _ in range(THREADS_PER_FUNCTION))
        failures = await asyncio.gather(*calls, return_exceptions=True)
        assert all("timed out" in failure.message for failure in failures)
        with pytest.raises(HookFailed, match="still hangs"):
            await hooks.message("Hi", ADA)
    finally:
        release.set()


async def test_a_plain_function_runs_off_the_loop_with_the_callers_context_variables():
    variable = contextvars.ContextVar("variable")
    variable.set("set")
    seen = await call_user_code(
        lambda function: (function, variable.get(), threading.current_thread().daemon), function=1
    )
    assert seen == (1, "set", True)
