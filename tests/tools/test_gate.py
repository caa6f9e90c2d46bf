import asyncio
from dataclasses import replace
from decimal import Decimal

import pytest
from support.tool_bench import APPROVE, Bench, call, edit

from scrubjay import ToolContext, ToolError, tool
from scrubjay.infra.errors import Refusal
from scrubjay.tools.background import run_background_tool


class Shop:
    def __init__(self, **options):
        self.open_orders, self.refunds = {"A1", "A2"}, []

        def is_open(args, context):
            if args["order"] not in self.open_orders:
                raise ToolError(f"{context.user_id} has no open order {args['order']}.")

        def refund(order: str, context: ToolContext, amount: float = 10):
            self.open_orders.remove(order)
            self.refunds.append((order, amount, context))
            return "refunded"

        self.refund = tool(refund, **{"check": is_open, **options})


def by_amount(amount):
    return "none" if amount <= 1 else "user" if amount <= 50 else "operator"


async def test_a_check_refuses_before_anyone_is_asked_after_an_edit_and_after_a_wait(open_bench):
    shop = Shop()
    bench = await open_bench(shop.refund)
    assert (await bench.result(call("refund", order="B")))["content"] == "Not executed: ada has no open order B."
    twice = await bench.propose(call("refund", order="A1"), call("refund", order="A1", amount=5))
    with pytest.raises(Refusal, match="no open order B") as refusal:
        await twice.decide(edit("refund", order="B"), APPROVE)
    assert refusal.value.code == "invalid_edit"
    await twice.decide(APPROVE, APPROVE)
    # The second time is a repeat after a crash. The check now fails, but the ledger knows that the first call ran.
    for _ in range(2):
        assert [result["status"] for result in await twice.run()] == ["ok", "error"]
    assert len(shop.refunds) == 1


async def test_a_check_guards_a_read_gets_its_values_and_cannot_change_them(open_bench):
    seen = []

    async def check(args, context):
        seen.append((args["price"], args["tags"][:]))
        args["tags"].append("changed")
        context.claims["tier"] = "gold"
        return args["price"] < 5

    @tool(read_only=True, check=check)
    def search(tags: list[str], context: ToolContext, price: Decimal = Decimal(1)):
        return [tags, context.claims]

    bench = await open_bench(search)
    assert (await bench.result(call("search", tags=["a"])))["content"] == '[["a"],{}]'
    assert seen[0] == (Decimal(1), ["a"])
    assert await bench.kind(call("search", tags=[], price="7")) == "refuse"


async def hangs(args, context):
    await asyncio.Event().wait()


@pytest.mark.parametrize("option", ["check", "approver"])
@pytest.mark.parametrize("function", [lambda args, context: {}[args["order"]], lambda order: order, hangs])
async def test_a_faulty_check_or_approver_lets_nothing_run(open_bench, option, function):
    shop = Shop(**{"approver": "none", option: function})
    bench = await open_bench(shop.refund, hook_timeout=0.05 if function is hangs else 30)
    result = await bench.result(call("refund", order="A1"))
    assert (result["status"], shop.refunds) == ("error", [])
    assert f"The {option} hook of refund" in result["content"]
    assert "A1" not in result["content"]


@pytest.mark.parametrize(
    ("table", "kinds"),
    [
        ({}, ["allow", "user", "operator"]),
        ({"risk": "high"}, ["allow", "user", "operator"]),
        ({"approver": "operator"}, ["operator"] * 3),
        ({"deny": True}, ["refuse"] * 3),
        ({"rules": [{"when": {"amount": {"below": 5}}, "deny": True}]}, ["refuse", "user", "operator"]),
        ({"rules": [{"when": {"amount": {"below": 5}}, "approver": "user"}]}, ["user", "user", "operator"]),
    ],
)
async def test_an_approver_function_takes_the_place_of_a_fixed_approver(open_bench, table, kinds):
    bench = await open_bench(Shop(approver=by_amount).refund, policy={"refund": table})
    assert (await bench.propose(*(call("refund", order="A1", amount=n) for n in (1, 50, 51)))).kinds == kinds


async def test_no_edit_grant_or_restart_gets_past_an_approver_function(open_bench):
    bench = await open_bench(Shop(approver=by_amount, remember="always").refund)
    proposal = await bench.propose(call("refund", order="A1"))
    with pytest.raises(Refusal, match="needs an operator"):
        await proposal.decide(edit("refund", order="A1", amount=51))
    await proposal.decide({"type": "approve", "scope": "always"})
    assert (await bench.propose(*(call("refund", order="A2", amount=n) for n in (50, 51)))).kinds == [
        "allow",
        "operator",
    ]
    stricter = Shop(approver=lambda args, context: "operator")
    proposal.bench = Bench((await open_bench(stricter.refund)).toolbox, bench.caller)
    assert ((await proposal.run())[0]["status"], stricter.refunds) == ("rejected", [])


async def test_a_tool_that_is_not_offered_is_unknown(open_bench):
    shop = Shop(offer=lambda context: context.claims["member"])
    stranger = await open_bench(shop.refund)
    unknown = await (await open_bench()).result(call("refund", order="A1"))
    for number, claims in enumerate([{}, {"member": False}, {"member": "false"}]):
        bench = await stranger.elsewhere(thread_id=f"guest{number}", claims=claims)
        assert await bench.toolbox.withheld_from(bench.caller) == {"refund"}
        assert (await bench.result(call("refund", order="A1")))["content"] == unknown["content"]
    member = await stranger.elsewhere(claims={"member": True})
    assert await member.toolbox.withheld_from(member.caller) == set()
    approved = await (await member.propose(call("refund", order="A1"))).decide(APPROVE)
    member.caller.claims["member"] = False
    assert ((await approved.run())[0]["status"], shop.refunds) == ("error", [])


async def test_a_background_call_keeps_its_agent_and_context_and_is_checked_when_it_starts(open_bench, db):
    shops = {name: Shop(background=True, approver="none") for name in ("default", "billing", "removed")}
    toolboxes, notes = {}, []
    for amount, (name, shop) in enumerate(shops.items()):
        bench = await open_bench(shop.refund)
        bench.caller = replace(bench.caller, agent=name, claims={"tier": "gold"}, context={"page": "/orders"})
        await bench.result(call("refund", order="A1", amount=amount))
        toolboxes[name] = bench.toolbox
    del toolboxes["removed"]
    shops["default"].open_orders.clear()

    async def wake(tx, thread, note, cause):
        notes.append(note.partition("\n")[2])

    for action in await db.rows("select seq from actions order by seq"):
        await run_background_tool(db, toolboxes.__getitem__, action["seq"], wake)
    assert notes == [
        "Not executed: ada has no open order A1.",
        "refunded",
        "Not executed: refund is not available now.",
    ]
    [(_, _, context)] = shops["billing"].refunds
    assert (context.agent, context.claims, context.context) == ("billing", {"tier": "gold"}, {"page": "/orders"})
    assert await db.value("select count(claims) + count(context) from actions") == 0
