"""Rules that keep a total, and rules that do not hang on how a text is written."""

import asyncio
import random

import pytest
from pydantic import ValidationError
from support.tool_bench import APPROVE, call, edit

from scrubjay import ToolError, tool
from scrubjay.examples.support_desk import tools as desk
from scrubjay.infra.errors import Refusal
from scrubjay.infra.settings.tools import Policy
from scrubjay.tools.background import run_background_tool
from scrubjay.tools.policy import judge

LEVELS = ["none", "user", "operator", "deny"]


def refunding(paid, approver="none", **options):
    def refund(amount: float):
        if amount == 13:
            raise ToolError("The bank refused.")
        paid.append(amount)

    rules = [{"total": {"amount": {"at_most": 50}}, "period": "24 hours", "approver": approver}]
    return tool(refund, **{"approver": "operator", "rules": rules, **options})


def refund(amount):
    return call("refund", amount=amount)


async def test_three_refunds_in_one_step_do_not_all_pass(open_bench):
    bench = await open_bench(refunding([]))
    assert (await bench.propose(*[refund(50)] * 3)).kinds == ["allow", "operator", "operator"]
    assert (await bench.propose(refund("x"), refund(49.9), refund(0.1))).kinds == ["refuse", "allow", "allow"]


async def test_a_total_holds_across_threads_and_deletions_until_its_period_ends(open_bench, db):
    bench = await open_bench(refunding(paid := []))
    for amount in (13, -100, 30):
        await bench.result(refund(amount))
    other = await bench.elsewhere()
    assert (paid, await other.kind(refund(20)), await other.kind(refund(21))) == ([-100, 30], "allow", "operator")
    assert await (await bench.elsewhere("bob")).kind(refund(50)) == "allow"

    await db.execute("delete from users where id = 'ada'")
    again = await bench.elsewhere()
    assert await again.kind(refund(21)) == "operator"
    await db.execute("update tallies set at = at - interval '25 hours'")
    assert await again.kind(refund(50)) == "allow"


async def test_a_total_counts_only_the_calls_that_its_rule_is_about(open_bench):
    def refund(amount: float, currency: str | None = None):
        pass

    def limited_to(currency):
        rule = {"when": {"currency": currency}, "total": {"amount": {"above": 50}}, "period": "24 hours", "deny": True}
        return tool(refund, approver="none", rules=[rule])

    def dollars(amount):
        return call("refund", amount=amount, currency="USD")

    bench, yen = await open_bench(limited_to("USD")), call("refund", amount=3000, currency="JPY")
    assert (await bench.propose(yen, dollars(50), dollars(1))).kinds == ["allow", "allow", "refuse"]
    bench = await bench.elsewhere()
    for each in (yen, call("refund", amount=20, currency="usd"), call("refund", amount=10)):
        assert (await bench.result(each))["status"] == "ok"
    assert [await bench.kind(dollars(20)), await bench.kind(dollars(21))] == ["allow", "refuse"]
    edited = await open_bench(limited_to(["USD", "JPY"]))
    assert await edited.kind(dollars(1)) == "refuse"


async def test_of_calls_that_race_on_several_nodes_one_passes(open_bench):
    paid = []
    proposals = [await (await open_bench(refunding(paid))).propose(refund(50)) for _ in range(6)]

    # The second round is a repeat after a crash, which counts nothing twice.
    for _ in range(2):
        results = await asyncio.gather(*(proposal.run() for proposal in proposals))
        assert sorted(result["status"] for [result] in results) == ["ok"] + ["rejected"] * 5
    assert paid == [50]


async def test_neither_an_edit_nor_an_older_approval_gets_past_a_total(open_bench):
    bench = await open_bench(refunding(paid := [], "user"))
    older = await (await bench.elsewhere()).propose(refund(40))
    await bench.result(refund(30), APPROVE)
    with pytest.raises(Refusal, match="needs an operator"):
        await bench.result(refund(10), edit("refund", amount=21))

    [result] = await (await older.decide(APPROVE)).run()

    assert "needs the approval of an operator" in result["content"]
    await bench.result(refund(20), APPROVE)
    await bench.result(refund(99), APPROVE, by="operator:kim")
    assert paid == [30, 20, 99]


async def test_a_background_call_is_counted_once(open_bench, db):
    bench = await open_bench(refunding(paid := [], background=True))
    await bench.result(refund(50))

    async def ignore(*_): ...

    await run_background_tool(db, lambda _: bench.toolbox, await db.value("select seq from actions"), ignore)
    assert (paid, await bench.kind(refund(1))) == ([50], "operator")


async def test_calls_can_be_counted_and_reads_too(open_bench):
    @tool(read_only=True, rules=[{"calls": {"above": 2}, "period": 60, "deny": "Twice a minute."}])
    def look_up(): ...

    bench = await open_bench(look_up)
    results = [await bench.result(call("look_up")) for _ in range(3)]
    assert [result["status"] for result in results] == ["ok", "ok", "rejected"]


@pytest.mark.parametrize(
    "rule",
    [
        {"total": {"amount": {"above": 5}}},
        {"total": {"amount": {"above": 5}}, "period": "a while"},
        {"total": {"amount": {"one_of": [5]}}, "period": 5},
        {"when": {"amount": 5}, "period": "1 day"},
    ],
)
def test_a_total_that_cannot_be_kept_is_refused(rule):
    with pytest.raises(ValidationError):
        Policy(rules=[rule | {"deny": True}])


@pytest.mark.parametrize("test", ["KP", {"matches": "KP|IR"}])
@pytest.mark.parametrize("written", ["kp", " KP\n", "ＫＰ", "K P", "K\u200bP", "\u3000ｋｐ"])
def test_a_deny_takes_any_spelling_and_an_allow_only_its_own(test, written):
    def level(default, **outcome):
        return judge(Policy(**default, rules=[{"when": {"to": test}, **outcome}]), {"to": written}, {}).level

    assert level({"approver": "none"}, deny=True) == "deny"
    assert level({"approver": "none"}, approver="operator") == "operator"
    assert level({"deny": True}, approver="none") == "deny"


def test_another_spelling_is_never_looser_than_exact_comparison_or_than_the_rule_that_denies_it():
    chance = random.Random(3)
    spellings = {"KP": "KP", "kp": "KP", " ＫＰ": "KP", "US": "US", "us": "US", "FR": "FR"}

    def outcome():
        return {"deny": True} if (level := chance.choice(LEVELS)) == "deny" else {"approver": level}

    for _ in range(1000):
        tests = [(chance.choice(["one_of", "none_of"]), chance.sample(["KP", "US", "FR"], 2)) for _ in range(3)]
        policy = Policy(rules=[{"when": {"to": dict([test])}, **outcome()} for test in tests], **outcome())
        written = chance.choice(list(spellings))
        exact = (
            rule
            for rule, (kind, listed) in zip(policy.rules, tests, strict=True)
            if (written in listed) == (kind == "one_of")
        )
        deciding = next(exact, policy)
        level = judge(policy, {"to": written}, {}).level
        assert LEVELS.index(level) >= LEVELS.index(deciding.approver or "deny")
        if written == spellings[written]:
            assert level == (deciding.approver or "deny")
        if policy.rules[0].deny and tests[0][0] == "one_of" and spellings[written] in tests[0][1]:
            assert level == "deny"


async def test_the_support_desk_asks_nobody_about_a_refund_that_cannot_be_made(open_bench, db, monkeypatch, tmp_path):
    monkeypatch.setenv("SUPPORT_DESK_DB", str(tmp_path / "shop.db"))
    bench = await open_bench(desk.refund)
    assert "no order Z9" in (await bench.result(call("refund", order_id="Z9", amount=300)))["content"]
    whole = await (await bench.propose(call("refund", order_id="A1001", amount=42))).decide(APPROVE)
    await whole.run()
    assert await bench.kind(call("refund", order_id="A1001", amount=1)) == "refuse"

    # A crash before the result was noted. The check now fails, but only because this very call has paid.
    await db.execute("update actions set status = null, result = null where started_at is not null")
    assert (await whole.run())[0]["content"] == "Refunded 42.00 for order A1001."
    assert desk.query("select amount from refunds") == [(42,)]
