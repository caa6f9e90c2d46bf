"""Tools learn who is calling, and neither the model nor an approver can make it someone else."""

import json
import sys
from pathlib import Path
from typing import Annotated

import pytest
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import ToolRuntime
from pydantic import AliasChoices, BaseModel, Field, create_model
from support.model_client import eventually
from support.tool_bench import APPROVE, call, edit

from scrubjay import ToolContext, tool
from scrubjay.infra.errors import Refusal, SetupError
from scrubjay.infra.settings.tools import Policy
from scrubjay.tools.background import run_background_tool
from scrubjay.tools.definition import BadArguments, Tool
from scrubjay.tools.langchain import from_langchain
from scrubjay.tools.policy import configured, fitted
from scrubjay.tools.toolbox import open_toolbox

BIND = {"customer_id": "user_id", "tenant": "claims.https://shop.example/org.id"}
ADA = {"https://shop.example/org": {"id": "7"}}


def refund(customer_id: str, amount: int, tenant: int = 0) -> str:
    """Refund."""
    return f"{amount} to {customer_id} of {tenant!r}"


def injected_refund(customer_id: str, amount: int, tenant: Annotated[int, InjectedToolArg] = 0) -> str:
    """Refund."""
    return refund(customer_id, amount, tenant)


@pytest.fixture(params=["ours", "langchain"])
def open_shop(request, open_bench):
    ours = request.param == "ours"
    made = tool(refund) if ours else from_langchain(langchain_tool("refund")(injected_refund), "a test")

    async def opened(claims=ADA, **policy):
        return await (await open_bench(made, policy={"refund": {"bind": BIND} | policy})).elsewhere(claims=claims)

    return opened


async def test_neither_the_model_nor_an_edit_nor_a_grant_sets_a_bound_argument(open_shop):
    ada = await open_shop(remember="always", target="{customer_id}")
    assert list(ada.toolbox.schemas[0]["function"]["parameters"]["properties"]) == ["amount"]
    proposal = await ada.propose(call("refund", amount=5))
    [review] = proposal.reviews
    assert review["request"]["target"] == "ada"
    assert "customer_id" not in json.dumps(review["review_config"])
    with pytest.raises(Refusal, match="customer_id is always the current user's"):
        await proposal.decide(edit("refund", amount=5, customer_id="bob"), by="operator:eve")
    # Even an edit that nobody checked.
    proposal.decisions = [edit("refund", amount=5, tenant=8)]
    assert (await proposal.run())[0]["content"].startswith("Not executed")

    edited = await ada.result(call("refund", amount=5), edit("refund", amount=6), by="operator:eve")
    assert edited["content"].endswith("6 to ada of 7")
    await ada.result(call("refund", amount=1), APPROVE | {"scope": "always"})
    assert (await ada.result(call("refund", amount=2)))["content"] == "2 to ada of 7"
    for name in ("customer_id", "CustomerID", "tenant"):
        assert "must be left out" in (await ada.result(call("refund", amount=2, **{name: "bob"})))["content"]


async def test_a_claim_that_is_missing_or_unfit_refuses_the_call_before_anyone_is_asked(open_shop):
    shop = await open_shop()
    for number, id in enumerate([None, "", [], "007", True, ["7"]]):
        user = await shop.elsewhere(thread_id=str(number), claims={"https://shop.example/org": {"id": id}})
        [review] = (await user.propose(call("refund", amount=5))).reviews
        assert (review["kind"], "https://shop.example/org.id" in review["reason"]) == ("refuse", True), id


async def test_a_background_call_runs_for_the_user_who_made_it(open_shop, db):
    ada, told = await open_shop(background=True), []
    await ada.result(call("refund", amount=5), APPROVE, by="operator:eve")

    async def wake(tx, thread, note, message_id):
        told.append(note)

    await run_background_tool(db, lambda _: ada.toolbox, await db.value("select max(seq) from actions"), wake)
    assert told[0].endswith("5 to ada of 7")


async def test_a_misspelt_binding_stops_the_start(open_shop):
    with pytest.raises(SetupError, match="Did you mean customer_id"):
        await open_shop(bind={"customer": "user_id"})
    with pytest.raises(ValueError, match='must be "user_id", or a claim'):
        await open_shop(bind={"customer_id": "context.customer"})


async def test_a_check_and_a_rule_see_the_bound_value(open_bench, tmp_path):
    (tmp_path / "shop.py").write_text(
        "from scrubjay import tool\n"
        "@tool(bind={'customer': 'user_id'}, check=lambda customer: customer != 'cy',\n"
        "      rules=[{'when': {'customer': 'ada'}, 'claims': {'roles': {'includes': 'vip'}}, 'approver': 'none'}])\n"
        "def gift(customer: str): ..."
    )
    shop = await open_bench(tools=[tmp_path / "shop.py"])
    callers = [("ada", ["staff", "vip"]), ("ada", ["staff"]), ("ada", None), ("bo", ["vip"]), ("cy", ["vip"])]
    users = [await shop.elsewhere(user, str(n), {"roles": roles}) for n, (user, roles) in enumerate(callers)]
    assert [await user.kind(call("gift")) for user in users] == ["allow", "user", "user", "user", "refuse"]


@pytest.mark.parametrize(
    ("made", "policy", "bound"),
    [
        (tool(refund), {"approver": "none"}, ["customer_id", "tenant"]),
        (from_langchain(langchain_tool("refund")(injected_refund), "a test"), {}, ["customer_id", "tenant"]),
        (tool(refund), {"bind": {}}, []),
        (tool(lambda customer_id: "", name="refund"), {}, ["customer_id"]),
    ],
)
async def test_another_agents_binding_holds_unless_it_is_lifted(make_settings, db, made, policy, bound):
    billing = {"policy": {"refund": {"bind": BIND}, "absent": {"bind": BIND}}}
    each = make_settings(policy={"refund": policy}, agents={"billing": billing}).of_each_agent()
    async with open_toolbox(each["default"], db, [made], agents=each.values()) as toolbox:
        assert [binding.steps[0] for binding in toolbox.tools["refund"].bindings] == bound


async def test_an_mcp_servers_bindings_hold_for_an_agent_that_calls_it_by_another_name(make_settings, db):
    server = {"command": sys.executable, "args": [str(Path(__file__).parents[1] / "support/mcp_shop.py")]}
    policy = {"shop/*": {"bind": {"customer_id": "user_id"}}, "shop/invoices": {"bind": {"filter.tenant": "claims.a"}}}
    agents = {"billing": {"mcp_servers": {"store": server}}}
    each = make_settings(mcp_servers={"shop": server}, policy=policy, agents=agents).of_each_agent()
    async with open_toolbox(each["billing"], db, agents=each.values()) as toolbox:
        await eventually(lambda: toolbox.tools)
        bindings = toolbox.tools["store__invoices"].bindings
    assert [binding.steps for binding in bindings] == [("customer_id",), ("filter", "tenant")]


class Line(BaseModel):
    customer_id: str | None = None
    sku: str = "A"


class Other(BaseModel):
    customer_id: str


class Tree(BaseModel):
    customer_id: str
    branches: list["Tree"] = []


def under_a_servers_binding(own=None, **fields):
    schema = create_model("Arguments", **fields).model_json_schema()
    made = Tool("find", "Find.", schema, lambda *_: None, Policy(), "shop/find")
    return configured(made, fitted(Policy(bind={"customer_id": "user_id"}), made, own), own)


@pytest.mark.parametrize(
    ("name", "kind", "honest", "forged", "sent"),
    [
        ("customerId", str, None, "bob", "ada"),
        ("params", Line | None, None, {"customer_id": "bob"}, {"customer_id": "ada"}),
        ("lines", list[Line] | None, [{}, {}], [{}, {"customer_id": "bob"}], [{"customer_id": "ada"}] * 2),
    ],
)
def test_a_servers_binding_holds_wherever_a_tool_has_the_argument(name, kind, honest, forged, sent):
    find = under_a_servers_binding(**{name: kind if kind is str else (kind, None)}, again=(Line, None))
    assert "customer" not in json.dumps(find.schema)
    args = find.check({name: honest} if honest else {}, ToolContext("ada"))
    assert args == {name: sent, "again": {"customer_id": "ada"}}
    with pytest.raises(BadArguments, match="must be left out"):
        find.check({name: forged}, ToolContext("ada"))


@pytest.mark.parametrize("kind", [Line | Other, Tree, dict[str, Line]])
def test_a_tool_whose_argument_cannot_be_bound_must_be_switched_off(kind):
    with pytest.raises(SetupError, match="cannot be bound"):
        under_a_servers_binding(query=kind)
    assert under_a_servers_binding(Policy(deny=True), query=kind).policy.deny


@pytest.mark.parametrize("field", [Field(None, alias="account"), Field(None, validation_alias=AliasChoices("a", "b"))])
async def test_a_langchain_field_with_an_alias_gets_its_bound_value(open_bench, field):
    schema = create_model("Arguments", customer_id=(str | None, field))
    orders = StructuredTool(
        name="orders", description="Orders.", args_schema=schema, func=lambda customer_id: customer_id or "everyone's"
    )
    policy = {"orders": {"read_only": True, "bind": {"customer_id": "user_id"}}}
    ada = await open_bench(from_langchain(orders, "a test"), policy=policy)
    assert (await ada.result(call("orders")))["content"] == "ada"


async def test_a_langchain_subclass_is_told_the_caller_out_of_the_models_sight(open_bench):
    class Points(BaseTool):
        name: str = "points"
        description: str = "Points."

        def _run(self, config: RunnableConfig, runtime: ToolRuntime, who: Annotated[str, InjectedToolArg] = "") -> str:
            return f"{config['configurable']['user_id']} {runtime.context.user_id} {who}"

    policy = {"points": {"read_only": True, "bind": {"who": "user_id"}}}
    ada = await open_bench(from_langchain(Points(), "a test"), policy=policy)
    assert ada.toolbox.schemas[0]["function"]["parameters"]["properties"] == {}
    assert (await ada.result(call("points")))["content"] == "ada ada ada"
