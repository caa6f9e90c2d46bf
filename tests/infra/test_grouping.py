import asyncio

import psycopg
import pytest

from scrubjay.infra.grouping import GroupedFunction


@pytest.fixture
async def add(db):
    """Adds to a counter, and returns its new value with the id of the transaction."""
    await db.execute("create table counters as select generate_series(0, 19) as id, 0 as total")
    await db.execute("""create function add(_id int, _amount int) returns jsonb language sql as $$
                            update counters set total = total + _amount where id = _id
                            returning jsonb_build_array(total, pg_current_xact_id()) $$""")
    return GroupedFunction(db, "add((call -> 0)::int, (call -> 1)::int)")


async def totals(db, count):
    return await db.value("select array_agg(total order by id) from counters where id < %s", [count])


async def test_calls_of_one_moment_share_transactions_and_each_gets_its_own_result(add):
    nothing, *results = await asyncio.gather(add(99, 1), *(add(id, 10 * id) for id in range(19)))
    assert (nothing, [total for total, _ in results]) == (None, list(range(0, 190, 10)))
    assert len({transaction for _, transaction in results}) == 3


async def test_later_calls_in_a_group_see_the_earlier_ones(add):
    assert [total for total, _ in await asyncio.gather(add(0, 1), add(0, 1), add(0, 1))] == [1, 2, 3]


@pytest.mark.parametrize("bad", ["no number", "\0", 1 << 70])
async def test_one_failure_is_nobody_elses_and_nothing_runs_twice(db, add, bad):
    results = await asyncio.gather(add(0, 1), add(1, bad), add(2, 1), return_exceptions=True)
    assert [isinstance(each, Exception) for each in results] == [False, True, False]
    assert await totals(db, 3) == [1, 0, 1]


async def test_only_the_call_that_needs_a_lock_waits_for_it(db, add):
    async with db.transaction() as tx:
        await tx.execute("select from counters where id = 1 for update")
        first, blocked, last = (asyncio.create_task(add(id, 1)) for id in range(3))
        await asyncio.gather(first, last)
        assert not blocked.done()
    await blocked
    assert await totals(db, 3) == [1, 1, 1]
    assert await db.value("show lock_timeout") == "0"


async def test_a_group_does_not_wait_for_a_user_who_has_borrowed_their_whole_share(db, add):
    async def as_user(user, id):
        db.work_for(user)
        return await add(id, 1)

    async with db.transaction() as tx:
        await tx.execute("select from counters where id = 0 for update")
        blocked = [asyncio.create_task(as_user("noisy", 0)) for _ in range(6)]
        while await tx.value("select count(*) from pg_locks where not granted") < 4:
            await asyncio.sleep(0.01)
        await asyncio.gather(as_user("noisy", 1), as_user("other", 2))
    await asyncio.gather(*blocked)
    assert await totals(db, 3) == [6, 1, 1]


async def test_a_cancelled_call_stops_no_other_and_does_not_join_a_later_group(db, add):
    alone = asyncio.create_task(add(0, 1))
    await asyncio.sleep(0)
    alone.cancel()
    await asyncio.wait([alone])
    cancelled, other = asyncio.create_task(add(1, 0)), asyncio.create_task(add(2, 1))
    for _ in range(3):
        await asyncio.sleep(0)
    cancelled.cancel()
    await other
    assert await totals(db, 3) == [0, 0, 1]


async def test_calls_are_not_repeated_when_the_connection_breaks(db):
    await db.execute("create sequence attempts")
    broken = GroupedFunction(db, "jsonb_build_array(nextval('attempts'), pg_terminate_backend(pg_backend_pid()))")
    results = await asyncio.gather(broken(), broken(), return_exceptions=True)
    assert all(isinstance(each, psycopg.OperationalError) for each in results)
    assert await db.value("select last_value from attempts") == 1
