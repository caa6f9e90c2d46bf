import random
from decimal import Decimal

import pytest
from pydantic import BaseModel

from scrubjay import tool
from scrubjay.infra.errors import SetupError
from scrubjay.infra.settings.tools import Policy
from scrubjay.tools.policy import configured, fill, judge

REFUNDS = Policy(
    approver="operator",
    rules=[
        {"when": {"amount": {"above": 1000}}, "deny": "Too much."},
        {"when": {"amount": {"at_most": 5}, "currency": ["USD", "EUR"]}, "approver": "none"},
        {"when": {"amount": {"at_most": 49.99}}, "approver": "user"},
        {"claims": {"tier": "gold"}, "approver": "user"},
    ],
)


@pytest.mark.parametrize(
    ("args", "claims", "level", "certain"),
    [
        ({"amount": 5, "currency": "USD"}, {}, "none", True),
        ({"amount": 5, "currency": "BTC"}, {}, "user", True),
        ({"amount": Decimal("49.99")}, {}, "user", True),
        ({"amount": 50}, {}, "operator", True),
        ({"amount": 50}, {"tier": "gold"}, "user", True),
        ({"amount": 1000.01}, {"tier": "gold"}, "deny", True),
        ({"amount": 5}, {}, "user", False),
        ({"amount": "5", "currency": "USD"}, {}, "operator", False),
        ({"amount": True, "currency": "USD"}, {}, "operator", False),
        ({"amount": None}, {}, "operator", False),
        ({"amount": 5, "currency": None}, {}, "user", False),
        ({}, {}, "operator", False),
    ],
)
def test_the_first_matching_rule_decides_and_an_unclear_one_asks(args, claims, level, certain):
    result = judge(REFUNDS, args, claims)
    assert (result.level, result.certain) == (level, certain)


@pytest.mark.parametrize(
    ("to", "level"),
    [
        ("a@example.com", "none"),
        ("a@example.com.evil.test", "user"),
        ("x@evil.test,a@example.com", "user"),
        ("a@example.com\n", "user"),
        (["a@example.com", "b@example.com"], "none"),
        (["a@example.com", "x@evil.test"], "user"),
        ([], "user"),
    ],
)
def test_a_pattern_must_match_the_whole_value_and_every_item(to, level):
    policy = Policy(rules=[{"when": {"to": {"matches": r"[\w.]+@example\.com"}}, "approver": "none"}])
    assert judge(policy, {"to": to}, {}).level == level


def test_an_unreadable_argument_never_gets_a_call_past_a_person():
    chance = random.Random(7)
    order = ["none", "user", "operator", "deny"]

    def outcome():
        level = chance.choice(order)
        return {"deny": True} if level == "deny" else {"approver": level}

    def condition():
        return {chance.choice("ab"): {chance.choice(["below", "at_most", "at_least", "above"]): chance.randrange(9)}}

    for _ in range(1000):
        rules = [{"when": condition() | condition(), **outcome()} for _ in range(chance.randrange(1, 5))]
        policy = Policy(rules=rules, **outcome())
        args = {"a": chance.randrange(9), "b": chance.randrange(9)}
        clear = judge(policy, args, {})
        garbled = judge(policy, args | {"a": chance.choice([str(args["a"]), None, {}, [], True])}, {})
        assert order.index(garbled.level) >= min(order.index(clear.level), order.index("operator"))


class Address(BaseModel):
    country: str


@tool(risk="high", rules=[{"when": {"to.country": "CN"}, "approver": "none"}])
def ship(to: Address | None): ...


def test_a_table_replaces_only_the_keys_that_it_gives():
    policy = configured(ship, Policy(approver="operator")).policy
    assert policy.risk == "high"
    assert [judge(policy, {"to": {"country": code}}, {}).level for code in ("CN", "US")] == ["none", "operator"]
    assert judge(configured(ship, Policy(deny=True)).policy, {"to": {"country": "CN"}}, {}).level == "deny"
    assert ship.policy.approver is None


@pytest.mark.parametrize(
    "table",
    [{"rules": [{"when": {"to.county": "CN"}, "deny": True}]}, {"target": "{too}"}, {"effect": "{to.__class__}"}],
)
def test_an_unknown_argument_is_an_error(table):
    with pytest.raises(SetupError, match=r"policy of ship .* names the argument"):
        configured(ship, Policy(**table))


def test_an_argument_stays_text_in_a_template():
    assert fill("Email {to} {to.real}", {"to": "{body}", "body": "private"}) == "Email {body} ?"
