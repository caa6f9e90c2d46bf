import asyncio
import time

import pytest

from scrubjay.runtime import lull


@pytest.fixture
async def busy_node(monkeypatch):
    monkeypatch.setattr(lull, "_SECONDS", 600)
    node = lull.Lull()
    for _ in range(lull._RUNS):
        await node.wait()
    return node


async def work(rounds, order):
    for _ in range(rounds):
        time.sleep(0.001)
        await asyncio.sleep(0)
    order.append("work")


async def run(node, name, order):
    await node.wait()
    order.append(name)


async def test_on_a_quiet_node_a_run_does_not_wait_for_other_work():
    order = []
    await asyncio.gather(work(10, order), run(lull.Lull(), "run", order))
    assert order == ["run", "work"]


async def test_on_a_busy_node_runs_wait_together_and_one_that_is_cancelled_takes_no_other_along(busy_node, monkeypatch):
    monkeypatch.setattr(lull, "_LONGEST_WAIT", 60)
    order = []
    runs = [asyncio.create_task(run(busy_node, name, order)) for name in "abc"]
    await asyncio.sleep(0)
    runs[0].cancel()
    await asyncio.gather(work(10, order), *runs, return_exceptions=True)
    assert order == ["work", "b", "c"]


async def test_a_run_begins_even_if_the_loop_is_never_idle(busy_node):
    order = []
    endless = asyncio.create_task(work(100_000, order))
    await run(busy_node, "run", order)
    endless.cancel()
    assert order == ["run"]
