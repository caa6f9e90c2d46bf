import asyncio
from dataclasses import replace

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import ObjectNotInPrerequisiteState
from support.tool_bench import APPROVE, call

from scrubjay import ToolContext, tool
from scrubjay.tools.background import run_background_tool


class Payments:
    """A write that stays in the middle of its work until the test lets it go."""

    def __init__(self, **options):
        self.keys = []
        self.started, self.release = asyncio.Event(), asyncio.Event()

        async def pay(amount: float, context: ToolContext):
            self.keys.append(context.idempotency_key)
            self.started.set()
            await self.release.wait()
            return f"paid {amount:g} for {context.user_id}"

        self.tool = tool(pay, **{"approver": "none", **options})

    async def midway(self, work):
        task = asyncio.create_task(work)
        await asyncio.wait_for(self.started.wait(), 60)
        self.started.clear()
        return task


async def status_becomes(db, status):
    async with asyncio.timeout(60):
        while await db.value("select status from actions order by seq limit 1") != status:
            await asyncio.sleep(0.01)


async def test_a_new_owner_reports_unknown_and_the_old_one_changes_nothing(open_bench, db):
    payments = Payments()
    bench = await open_bench(payments.tool)
    proposal = await bench.propose(call("pay", amount=1), call("pay", amount=2))
    frozen = await payments.midway(proposal.run())
    repeated = replace(proposal, bench=await bench.taken_over())
    payments.release.set()
    with pytest.raises(ObjectNotInPrerequisiteState):
        await frozen
    assert len(payments.keys) == 1
    assert [result["status"] for result in await repeated.run()] == ["unknown", "ok"]
    assert len(set(payments.keys)) == len(payments.keys) == 2


async def test_only_an_idempotent_tool_is_retried_and_with_the_same_key(open_bench):
    payments = Payments(idempotent=True)
    bench = await open_bench(payments.tool)
    proposal = await bench.propose(call("pay", amount=1))
    frozen = await payments.midway(proposal.run())
    first_release, payments.release = payments.release, asyncio.Event()
    retry = await payments.midway(replace(proposal, bench=await bench.taken_over()).run())
    first_release.set()
    with pytest.raises(ObjectNotInPrerequisiteState):
        await frozen
    payments.release.set()
    assert (await retry)[0]["content"] == "paid 1 for ada"
    assert payments.keys == [payments.keys[0]] * 2


async def test_of_many_executors_of_one_call_only_one_runs_it(open_bench):
    payments = Payments()
    payments.release.set()
    proposal = await (await open_bench(payments.tool)).propose(call("pay", amount=1))
    await asyncio.gather(*(proposal.run() for _ in range(8)))
    assert len(payments.keys) == 1
    assert (await proposal.run())[0]["status"] == "ok"


async def test_no_write_starts_once_a_stop_is_requested(open_bench, db):
    payments = Payments()
    proposal = await (await open_bench(payments.tool)).propose(call("pay", amount=1), call("pay", amount=2))
    running = await payments.midway(proposal.run())
    await db.execute("update runs set stop_requested = true")
    payments.release.set()
    assert [result["status"] for result in await running] == ["ok", "rejected"]
    assert len(payments.keys) == 1


async def test_a_cancelled_run_lets_its_write_finish_and_settles_truthfully(open_bench):
    payments = Payments(approver="user")
    proposal = await (await open_bench(payments.tool)).propose(call("pay", amount=1), call("pay", amount=2))
    running = await payments.midway((await proposal.decide(APPROVE, APPROVE)).run())
    for _ in range(2):
        running.cancel()
        await asyncio.sleep(0.01)
    assert not running.done()
    payments.release.set()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert [(result["status"], result["content"]) for result in await proposal.settle()] == [
        ("ok", "paid 1 for ada"),
        ("rejected", "Not executed: the user stopped the run."),
    ]


async def test_settling_a_started_write_says_unknown(open_bench):
    payments = Payments()
    proposal = await (await open_bench(payments.tool)).propose(call("pay", amount=1))
    running = await payments.midway(proposal.run())
    assert (await proposal.settle())[0]["status"] == "unknown"
    payments.release.set()
    await running


async def test_after_a_timeout_a_repeat_always_asks_and_the_ledger_learns_the_truth(open_bench, db):
    payments = Payments(timeout=0.05)
    bench = await open_bench(payments.tool)
    twice = await bench.propose(call("pay", amount=10), call("pay", amount=10))
    assert [result["status"] for result in await twice.run()] == ["unknown", "rejected"]

    other_thread = await bench.elsewhere()
    assert await bench.kind(call("pay", amount=11)) == "user"
    assert await other_thread.kind(call("pay", amount=10.0)) == "user"
    assert await other_thread.kind(call("pay", amount=11)) == "allow"
    assert await (await bench.elsewhere("bob")).kind(call("pay", amount=10)) == "allow"

    payments.release.set()
    await status_becomes(db, "ok")
    repeat = await bench.propose(call("pay", amount=10))
    assert "did succeed" in repeat.reviews[0]["request"]["description"]
    await (await repeat.decide(APPROVE)).run()
    assert await bench.kind(call("pay", amount=10)) == "allow"


async def test_a_result_is_recorded_after_an_outage(open_bench, db, stores, make_settings):
    payments = Payments()
    running = await payments.midway((await (await open_bench(payments.tool)).propose(call("pay", amount=1))).run())
    name = conninfo_to_dict(make_settings().postgres_url.get_secret_value())["dbname"]
    with psycopg.connect(stores.postgres_url.get_secret_value(), autocommit=True) as admin:
        admin.execute(f"alter database {name} allow_connections false")
        admin.execute("select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = %s", [name])
        # So that the outage outlasts the pool's own patience.
        db.pool.timeout = 0.1
        payments.release.set()
        await asyncio.sleep(0.5)
        assert not running.done()
        admin.execute(f"alter database {name} allow_connections true")
        db.pool.timeout = 5
    assert (await running)[0]["status"] == "ok"
    assert await db.value("select result from actions") == "paid 1 for ada"


@pytest.mark.parametrize(
    ("crash", "idempotent", "runs", "told"),
    [(False, False, 1, "paid 1 for ada"), (True, False, 1, "status unknown"), (True, True, 2, "paid 1 for ada")],
)
async def test_a_background_tool_runs_at_most_once_and_wakes_its_thread_once(
    open_bench, db, crash, idempotent, runs, told
):
    payments = Payments(background=True, idempotent=idempotent)
    bench = await open_bench(payments.tool)
    proposal = await bench.propose(call("pay", amount=1))
    for _ in range(2):
        assert (await proposal.run())[0]["content"].startswith("Started in the background")
    assert payments.keys == []
    (job,) = await db.rows("select args from procrastinate_jobs where task_name = 'run_background_tool'")
    notes = []

    async def wake(tx, thread, note, cause):
        notes.append((thread, note))

    if crash:
        (await payments.midway(run_background_tool(db, lambda _: bench.toolbox, job["args"]["action"], wake))).cancel()
    payments.release.set()
    for _ in range(2):
        await run_background_tool(db, lambda _: bench.toolbox, job["args"]["action"], wake)
    [(thread, note)] = notes
    assert (thread, len(payments.keys), len(set(payments.keys))) == (bench.caller.thread, runs, 1)
    assert told in note
