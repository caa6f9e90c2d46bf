from dataclasses import replace

import pytest
from support.tool_bench import APPROVE, REJECT, Bench, call, edit

from scrubjay import tool
from scrubjay.infra.errors import Refusal, SetupError
from scrubjay.infra.messages import now
from scrubjay.memory.transcript.dependents import drop_lessons
from scrubjay.tools import records


@tool(
    approver="operator",
    risk="high",
    remember="always",
    target="order {order}",
    effect="Pays {amount} back.",
    rules=[
        {"when": {"amount": {"above": 1000}}, "deny": "Refunds end at 1000."},
        {"when": {"amount": {"at_most": 1}}, "approver": "none"},
        {"when": {"amount": {"at_most": 50}}, "approver": "user"},
    ],
)
def refund(amount: float, order: str = "A1"):
    return "refunded"


@tool
def send_email(to: str):
    """Send an email."""
    return "sent"


def approve(scope):
    return {"type": "approve", "scope": scope}


async def lessons_of(bench, user):
    return await bench.toolbox.db.value("select lessons ->> 'default' from users where id = %s", [user]) or ""


async def test_a_request_says_what_will_happen_and_who_has_how_long(open_bench):
    bench = await open_bench(refund, send_email, policy={"send_email": {"approval_timeout": 20}})
    proposal = await bench.propose(*(call("refund", amount=n) for n in (1, 50, 51, 1001)), call("send_email", to="a"))
    assert proposal.kinds == ["allow", "user", "operator", "refuse", "user"]
    assert [review.get("timeout") for review in proposal.reviews] == [None, 300, 8 * 3600, None, 20]
    shown = proposal.reviews[1]["request"]
    assert (shown["target"], shown["effect"], shown["risk"]) == ("order A1", "Pays 50.0 back.", "high")
    assert proposal.reviews[4]["request"]["description"] == "Send an email."
    assert "Refunds end at 1000." in proposal.reviews[3]["reason"]


async def test_decisions_that_would_dodge_the_policy_are_refused(open_bench):
    bench = await open_bench(refund, send_email)
    small, large, email = (
        await bench.propose(call("refund", amount=10), call("refund", amount=100), call("send_email", to="a"))
    ).reviews
    for review, decision, by, code in [
        (small, edit("refund", amount=51), "user", "operator_required"),
        (small, edit("refund", amount=5000), "user", "denied"),
        (large, edit("refund", amount=5000), "operator", "denied"),
        (small, edit("refund", amount="51"), "user", "invalid_edit"),
        (small, edit("refund", amount=float("nan")), "user", "invalid_edit"),
        (email, edit("refund", amount=10), "user", "invalid_edit"),
        (small, {"type": "edit"}, "user", "invalid_edit"),
        (large, APPROVE, "user", "operator_required"),
        (large, approve("always"), "operator", "invalid_scope"),
        (email, approve("thread"), "user", "invalid_scope"),
        (small, {"type": "maybe"}, "user", "invalid_decision"),
    ]:
        with pytest.raises(Refusal) as refusal:
            await bench.toolbox.check_decision(review, decision, by, bench.caller)
        assert refusal.value.code == code


async def test_a_rejected_call_is_refused_for_the_rest_of_its_turn(open_bench):
    bench = await open_bench(refund)
    first = await (await bench.propose(call("refund", amount=10))).decide(REJECT)
    earlier = [first.message, *await first.run()]
    again = await bench.propose(call("refund", order="A1", amount=10.0), call("refund", amount=5), earlier=earlier)
    assert again.kinds == ["refuse", "user"]
    assert await bench.kind(call("refund", amount=10)) == "user"


async def test_a_grant_covers_only_what_the_user_could_approve(open_bench):
    bench = await open_bench(refund)
    other_thread, other_user = await bench.elsewhere(), await bench.elsewhere("bob")
    await bench.result(call("refund", amount=10), approve("thread"))
    assert (await bench.result(call("refund", amount=20)))["content"] == "refunded"
    assert await bench.kind(call("refund", amount=51)) == "operator"
    await other_thread.result(call("refund", amount=10), approve("always"))
    assert await (await bench.elsewhere(thread_id="third")).kind(call("refund", amount=20)) == "allow"
    assert await other_user.kind(call("refund", amount=20)) == "user"
    narrowed = await open_bench(refund, policy={"refund": {"remember": "thread"}})
    assert await narrowed.kind(call("refund", amount=20)) == "user"


async def test_a_read_can_be_guarded_and_a_tool_switched_off(open_bench, db):
    @tool(read_only=True, rules=[{"when": {"field": "salary"}, "approver": "user"}])
    def look_up(field: str):
        return f"the {field}"

    bench = await open_bench(look_up, refund, policy={"refund": {"deny": True}})
    assert [schema["function"]["name"] for schema in bench.toolbox.schemas] == ["look_up"]
    assert await bench.kind(call("look_up", field="name")) == "read"
    assert (await bench.result(call("look_up", field="salary"), APPROVE))["content"] == "the salary"
    assert (await bench.result(call("refund", amount=1)))["status"] == "rejected"
    assert await db.rows("select tool, decision, decided_by, args from actions order by seq") == [
        {"tool": "look_up", "decision": "approve", "decided_by": "user", "args": {"field": "salary"}},
        {"tool": "refund", "decision": "deny", "decided_by": "policy", "args": None},
    ]


@pytest.mark.parametrize(("key", "hint"), [("refnud", "Did you mean refund"), ("shop/refund", "MCP server 'shop'")])
async def test_a_policy_for_an_unknown_tool_is_an_error(open_bench, key, hint):
    with pytest.raises(SetupError, match=hint):
        await open_bench(refund, policy={key: {"deny": True}})


async def test_decisions_edits_and_expiries_are_remembered_for_their_user_alone(open_bench):
    bench = await open_bench(send_email)
    assert await lessons_of(bench, "ada") == ""
    await bench.result(call("send_email", to="planted"), edit("send_email", to="work@example.com"))
    await bench.result(call("send_email", to="planted"), REJECT, by="expiry")
    await bench.result(call("send_email", to="planted"), {"type": "reject", "message": "周末别发 password=hunter2"})
    await bench.result(call("send_email", to="planted"), REJECT, by="superseded")
    lessons = await lessons_of(bench, "ada")
    assert lessons.endswith(
        '- send_email: approved after the user changed arguments to {"to":"work@example.com"}; expired unanswered; '
        'rejected by the user, saying "周末别发 [secret]".'
    )
    await bench.elsewhere("bob")
    assert await lessons_of(bench, "bob") == ""


async def test_three_rejections_in_a_row_only_ever_tighten(open_bench):
    bench = await open_bench(refund)
    for by in ("user", "user", "expiry"):
        await bench.result(call("refund", amount=10), REJECT, by=by)
    assert "do not propose" not in await lessons_of(bench, "ada")
    assert await bench.kind(call("refund", amount=1)) == "allow"
    await bench.result(call("refund", amount=10), REJECT)
    assert "do not propose or call refund" in await lessons_of(bench, "ada")
    assert await bench.kind(call("refund", amount=1)) == "user"
    other_agent = replace(bench, caller=replace(bench.caller, agent="billing"))
    assert await other_agent.kind(call("refund", amount=1)) == "allow"
    for _ in range(5):
        await bench.result(call("refund", amount=10), APPROVE)
    assert "do not propose" not in await lessons_of(bench, "ada")
    assert await bench.kind(call("refund", amount=10)) == "user"


async def test_a_lesson_respects_memory_off_forgetting_and_erasure(open_bench, db):
    kept = await open_bench(refund)
    private, forgotten, deleted = [await kept.elsewhere(thread_id=name) for name in ("private", "forgotten", "deleted")]
    await private.store({"id": "m", "role": "user", "content": "", "at": now(), "memory": "off"})
    for bench in (kept, private, forgotten, deleted):
        proposal = await bench.propose(call("refund", amount=10))
        await proposal.decide({"type": "reject", "message": f"said in {bench.caller.thread_id}"})

    async def sources():
        lessons = await lessons_of(kept, "ada")
        return [name for name in ("t0", "private", "forgotten", "deleted") if f"said in {name}" in lessons]

    assert await sources() == ["t0", "forgotten", "deleted"]
    await db.execute("select drop_lessons('ada', %s, array(select id from messages))", [forgotten.caller.thread])
    assert await sources() == ["t0", "deleted"]
    await db.execute("delete from threads where name = 'deleted'")
    assert await sources() == ["t0"]
    await kept.result(call("refund", amount=10), approve("always"))
    await db.execute("delete from users")
    assert await db.value("select (select count(*) from actions) + (select count(*) from standing_rules)") == 0


async def test_a_lesson_follows_its_own_turn_and_goes_when_that_is_replaced(open_bench, db):
    bench = await open_bench(refund)
    proposals = {}
    for memory in ("on", "off", "read_only"):
        await bench.store({"id": memory, "role": "user", "content": "Refund it.", "at": now(), "memory": memory})
        proposals[memory] = await bench.propose(call("refund", amount=10))
    for memory, proposal in proposals.items():
        await proposal.decide({"type": "reject", "message": memory})
    assert (await lessons_of(bench, "ada")).endswith('- refund: rejected by the user, saying "on".')
    await drop_lessons(db, "ada", bench.caller.thread, [])
    assert await lessons_of(bench, "ada")
    await drop_lessons(db, "ada", bench.caller.thread, [proposals["on"].message["id"]])
    assert await lessons_of(bench, "ada") == ""
    assert [entry["note"] for entry in await records.audit_trail(db, 100, 10, user="ada")] == ["read_only", "off", "on"]


async def test_a_grant_stays_with_its_agent_until_its_user_revokes_it(open_bench, db):
    default = await open_bench(refund)
    billing = Bench(default.toolbox, replace(default.caller, agent="billing"))
    await billing.result(call("refund", amount=10), approve("always"))
    assert [await each.kind(call("refund", amount=20)) for each in (billing, default)] == ["allow", "user"]
    [grant] = await records.list_grants(db, "ada", 0, 10)
    assert (grant["agent"], grant["tool"], grant["scope"]) == ("billing", "refund", "always")
    assert [await records.revoke_grant(db, user, grant["id"]) for user in ("bob", "ada")] == [False, True]
    assert await billing.kind(call("refund", amount=20)) == "user"
