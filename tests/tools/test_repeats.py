import uuid

import pytest
from psycopg.types.json import Jsonb
from support.tool_bench import APPROVE, REJECT, call, edit

from scrubjay import OutcomeUnknown, ToolError, tool
from scrubjay.infra.errors import Refusal


def payments(error=None, **options):
    paid = []

    def pay(amount: float, currency: str = "EUR"):
        paid.append(amount)
        if error:
            raise error
        return f"paid {amount:g}"

    return paid, tool(pay, **options)


async def carry(proposal):
    """Run the call, and store it with its result as a retry leaves them."""
    kept = [{**each, "id": uuid.uuid4().hex, "carried": True} for each in (proposal.message, *await proposal.run())]
    bench = proposal.bench
    await bench.toolbox.db.execute("select append_messages(%s, null, %s)", [bench.caller.thread, Jsonb(kept)])


async def test_a_carried_write_is_not_run_again_as_proposed_or_as_edited(open_bench):
    paid, pay = payments()
    bench = await open_bench(pay)
    await carry(await (await bench.propose(call("pay", amount=10))).decide(edit("pay", amount=7)))
    again = await bench.propose(call("pay", amount=10.0, currency="EUR"), call("pay", amount=7))
    assert again.kinds == ["refuse", "refuse"]
    for result in await again.run():
        assert "has already run, with status ok" in result["content"]
        assert result["content"].endswith("paid 7")
    assert paid == [7]


async def test_another_call_cannot_be_edited_into_a_carried_write(open_bench):
    paid, pay = payments()
    bench = await open_bench(pay)
    await carry(await (await bench.propose(call("pay", amount=10))).decide(APPROVE))
    other = await bench.propose(call("pay", amount=11))
    with pytest.raises(Refusal, match="already run"):
        await other.decide(edit("pay", amount=10.0, currency="EUR"))
    # As in Studio, where nothing checks a decision.
    other.decisions = [edit("pay", amount=10)]
    assert (await other.run())[0]["status"] == "rejected"
    await bench.result(call("pay", amount=11), edit("pay", amount=12))
    assert paid == [10, 12]


@pytest.mark.parametrize(
    ("error", "background", "same"),
    [
        (None, False, "refuse"),
        (None, True, "refuse"),
        (OutcomeUnknown(), False, "refuse"),
        (ToolError(), False, "user"),
    ],
)
async def test_another_write_of_a_carried_tool_always_asks(open_bench, error, background, same):
    _, pay = payments(error, approver="none", remember="always", background=background)
    bench = await open_bench(pay, tool(lambda: "noted", name="note", approver="none"))
    await carry(await bench.propose(call("pay", amount=10)))
    again = await bench.propose(call("pay", amount=10), call("pay", amount=11), call("note"))
    assert again.kinds == [same, "user", "allow"]
    assert "may do it twice" in again.reviews[1]["request"]["warning"]
    assert again.reviews[1]["review_config"]["allowed_scopes"] == ["once"]


async def test_a_grant_does_not_cover_a_carried_tool_but_covers_one_that_never_ran(open_bench):
    bench = await open_bench(payments(remember="thread")[1])
    await carry(await (await bench.propose(call("pay", amount=1))).decide(REJECT))
    granted = await (await bench.propose(call("pay", amount=2))).decide(APPROVE | {"scope": "thread"})
    assert await bench.kind(call("pay", amount=3)) == "allow"
    await carry(granted)
    assert await bench.kind(call("pay", amount=3)) == "user"
