import asyncio
import contextvars
import threading
from datetime import date

import pytest
from support.tool_bench import APPROVE, REJECT, call, edit

from scrubjay import ToolContext, tool
from scrubjay.tools import ToolError, invocation


def notebook(**options):
    """A write, a read of it, and what was written."""
    lines = []

    @tool(**options)
    async def write(text: str):
        await asyncio.sleep(0.01)
        lines.append(text)
        return f"wrote {text}"

    @tool(read_only=True)
    async def read():
        return lines

    return write, read, lines


async def test_reads_run_side_by_side_and_report_in_call_order(open_bench):
    together = threading.Barrier(3, timeout=5)
    turns = [threading.Event() for _ in range(3)]

    @tool(read_only=True)
    def meet(number: int):
        together.wait()
        if number < 2:
            turns[number + 1].wait(5)
        turns[number].set()
        return number

    bench = await open_bench(meet)
    heard = []
    results = await (await bench.propose(*(call("meet", number=n) for n in range(3)))).run(heard.append)
    assert [result["content"] for result in results] == ["0", "1", "2"]
    assert heard == results


async def test_each_decision_reaches_its_own_call_and_a_later_read_sees_the_write(open_bench):
    write, read, lines = notebook()
    bench = await open_bench(write, read)
    calls = [call("read"), call("write", text="a"), call("write", text="b"), call("write", text="c"), call("read")]
    proposal = await bench.propose(*calls)
    assert proposal.kinds == ["read", "user", "user", "user", "read"]
    await proposal.decide(APPROVE, {"type": "reject", "message": "not b"}, edit("write", text="d"))
    results = await proposal.run()
    assert [result["call_id"] for result in results] == [each["id"] for each in calls]
    assert [result["status"] for result in results] == ["ok", "ok", "rejected", "ok", "ok"]
    assert (results[0]["content"], results[4]["content"]) == ("[]", '["a","d"]')
    assert 'the user rejected this call, saying: "not b"' in results[2]["content"]
    assert results[3]["content"] == '[Before it ran, the user changed the arguments to {"text":"d"}]\nwrote d'

    again = await proposal.run()
    assert lines == ["a", "d"]
    assert [result["content"] for result in again[1:]] == [result["content"] for result in results[1:]]


async def test_the_executor_demands_a_decision_for_this_call_and_these_arguments(open_bench):
    write, _, lines = notebook(rules=[{"when": {"text": "big"}, "approver": "operator"}])
    bench = await open_bench(write)

    undecided = await bench.propose(call("write", text="a"))
    swapped = await (await bench.propose(call("write", text="a"))).decide(APPROVE)
    swapped.message["tool_calls"][0]["args"] = {"text": "b"}
    overruled = await (await bench.propose(call("write", text="a"))).decide(REJECT)
    overruled.decisions = [APPROVE]
    proposals = [undecided, swapped, overruled]
    # Studio hands decisions straight to the graph, so nothing has checked these.
    for decision in (edit("write", text="big"), edit("other", text="a"), edit("write", text=1), {"type": "yes"}):
        proposals.append(await bench.propose(call("write", text="a")))
        proposals[-1].decisions = [decision]

    for proposal in proposals:
        assert (await proposal.run())[0]["content"].startswith("Not executed")
    assert lines == []


async def test_a_policy_tightened_during_the_pause_holds_but_does_not_rewrite_what_ran(open_bench):
    write, _, lines = notebook()
    before, after = await open_bench(write), await open_bench(write, policy={"write": {"approver": "operator"}})
    done = await (await before.propose(call("write", text="a"))).decide(APPROVE)
    pending = await (await before.propose(call("write", text="b"))).decide(APPROVE)
    await done.run()
    before.toolbox = after.toolbox
    assert (await done.run())[0]["content"] == "wrote a"
    assert "needs the approval of an operator" in (await pending.run())[0]["content"]
    assert lines == ["a"]


async def test_the_model_is_told_of_its_mistakes_before_anyone_is_asked(open_bench):
    write, _, _ = notebook()
    bench = await open_bench(write)
    proposal = await bench.propose(call("wrote"), call("write", text=3), {**call("write"), "malformed": "[1"})
    assert proposal.kinds == ["refuse"] * 3
    results = await proposal.run()
    assert {result["status"] for result in results} == {"error"}
    for result, complaint in zip(results, ["no tool named", "not of type 'string'", "JSON object"], strict=True):
        assert complaint in result["content"]


async def test_reads_are_retried_and_writes_are_not(open_bench):
    tries = []

    async def flaky(name: str):
        tries.append(name)
        if name == "deliberate":
            raise ToolError("No such order.")
        if tries.count(name) < 2:
            raise ConnectionError("refused")
        return "fine"

    bench = await open_bench(tool(flaky, name="read", read_only=True), tool(flaky, name="write", approver="none"))
    assert (await bench.result(call("read", name="read")))["content"] == "fine"
    assert (await bench.result(call("write", name="write")))["content"] == "write failed with ConnectionError: refused"
    assert (await bench.result(call("read", name="deliberate")))["content"] == "No such order."
    assert tries == ["read", "read", "write", "deliberate"]


async def test_an_exception_leaks_no_secret_and_no_traceback(open_bench, monkeypatch, capfd):
    monkeypatch.setenv("SHOP_TOKEN", "canary-from-env")

    @tool(approver="none")
    def leak():
        raise RuntimeError(
            "401 for https://me:canary1@shop.test/x?sig=canary2 with canary-from-env, canary-in-settings, "
            "Bearer canary345 and password='canary6'\nTraceback (most recent call last):\n  File canary7"
        )

    result = await (await open_bench(leak, model_api_key="canary-in-settings")).result(call("leak"))
    assert result["status"] == "error"
    assert "RuntimeError: 401 for https://" in result["content"]
    assert "canary" not in result["content"] + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("fault", "status"),
    [(SystemExit, "error"), (StopIteration, "error"), (asyncio.CancelledError, "error"), (TimeoutError, "unknown")],
)
async def test_no_exception_of_a_tool_ends_the_run(open_bench, fault, status):
    @tool(approver="none")
    def fail():
        raise fault

    assert (await (await open_bench(fail)).result(call("fail")))["status"] == status


async def test_any_result_is_capped_and_storable(open_bench):
    loop = []
    loop.append(loop)
    values = ["a\x00\ud800", {"on": date(2027, 1, 2), "名": "\ud800"}, "长" * 100_000, None, b"\xff", loop]

    @tool(approver="none")
    def give(index: int):
        return values[index]

    bench = await open_bench(give, max_tool_result_chars=500)
    results = await (await bench.propose(*(call("give", index=n) for n in range(len(values))))).run()
    assert {result["status"] for result in results} == {"ok"}
    texts = [result["content"] for result in results]
    assert texts[:2] == ["a\ufffd\ufffd", '{"on":"2027-01-02","名":"\ufffd"}']
    assert texts[2].startswith("长" * 500 + "\n[Cut: these are the first 500 of 100000 characters")
    assert all(texts)


async def test_a_hung_tool_starves_no_other(open_bench, monkeypatch):
    monkeypatch.setattr(invocation, "THREADS_PER_FUNCTION", 40)
    release = threading.Event()
    started = []

    @tool(read_only=True, timeout=0.2)
    def hang():
        started.append(1)
        release.wait(30)

    @tool(read_only=True)
    def quick():
        return "here"

    bench = await open_bench(hang, quick)
    try:
        results = await (await bench.propose(*(call("hang") for _ in range(42)))).run()
        assert {result["status"] for result in results} == {"error"}
        assert "timed out after 0.2 s" in results[0]["content"]
        assert "busy" in results[-1]["content"]
        assert len(started) == 40
        assert (await bench.result(call("quick")))["content"] == "here"
        assert await asyncio.wait_for(asyncio.to_thread(lambda: "free"), 5) == "free"
    finally:
        release.set()


async def test_a_plain_function_gets_the_caller_and_context_variables(open_bench):
    trace = contextvars.ContextVar("trace")

    @tool(read_only=True)
    def who(context: ToolContext):
        return [context.user_id, context.thread_id, context.claims, trace.get()]

    bench = await (await open_bench(who)).elsewhere("bob", "7", {"tier": "gold"})
    trace.set("span")
    assert (await bench.result(call("who")))["content"] == '["bob","7",{"tier":"gold"},"span"]'
