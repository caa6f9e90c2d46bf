"""One site with visitors for each module here. The test of a limit lowers it in the database, where it is enforced."""

import json
from ipaddress import IPv4Address
from itertools import count

import pytest
from support.sites import DESK_TOOLS, open_site

OPEN_TOOLS = '''
from langchain_core.tools import tool as langchain_tool

from scrubjay import ToolContext, tool


@tool(read_only=True, visitors=True)
def opening_hours(context: ToolContext) -> dict:
    """Say when the shop is open."""
    return {"visitor": context.visitor, "claims": context.claims}


@tool(read_only=True, visitors=True, rules=[{"claims": {"visitor": False}, "deny": "You have an account."}])
def welcome_offer() -> str:
    """Give the offer for new customers."""
    return "10% off"


@langchain_tool
def stock_level(item: str) -> str:
    """Count an item in the warehouse."""
    return "7"
'''
_ADDRESSES = map(IPv4Address, count(int(IPv4Address("198.18.0.1"))))


@pytest.fixture(scope="module")
def shared_site(stores, migrated_template, tmp_path_factory):
    with open_site(stores, migrated_template, tmp_path_factory.mktemp("visitors")) as site:
        (site.folder / "open_tools.py").write_text(OPEN_TOOLS)
        site.settings |= {
            "visitors": True,
            "handoff": True,
            "handoff_timeout": 86_400,
            "extraction_delay": 3600,
            "trusted_proxies": ["127.0.0.1"],
            "requests_per_minute": 5000,
            "tools": [DESK_TOOLS, site.folder / "open_tools.py"],
            "policy": {name: {"visitors": True} for name in ("send_email", "refund", "report")},
            "agents": {"sales": {"visitors": True}, "accounts": {"allow": {"plan": {"none_of": ["banned"]}}}},
            "each_visitor": {"new_per_hour": 1000, "requests_per_minute": 5000},
        }
        yield site


@pytest.fixture(scope="module")
def _server(shared_site):
    return shared_site.node()


@pytest.fixture
def model(shared_site):
    shared_site.model.respond = lambda _: "Happy to help."
    yield shared_site.model
    shared_site.model.reset()


@pytest.fixture
def new_visitor(server):
    """Makes a caller, with its `id` and `token`. By default, each comes from a network of its own."""

    def make(address=None):
        answer = server.http.post("/v1/visitors", headers={"X-Forwarded-For": address or str(next(_ADDRESSES))}).json()
        caller = server.bearer(answer["token"])
        caller.id, caller.token = answer["user_id"], answer["token"]
        return caller

    return make


@pytest.fixture
def visitor(new_visitor):
    return new_visitor()


@pytest.fixture
def limit(shared_site, server):
    """`limit("each", runs_per_day=2)`, with nothing used yet."""
    sql = shared_site.sql
    [(before,)] = sql("select visitor_limits::text from installation")

    def lower(scope, **limits):
        sql("with gone as (delete from visitor_counts), also as (delete from allowances) select")
        change = "jsonb_set(visitor_limits, array[%s], visitor_limits -> %s || %s::jsonb)"
        sql(f"update installation set visitor_limits = {change} returning 1", scope, scope, json.dumps(limits))

    yield lower
    sql("update installation set visitor_limits = %s returning 1", before)
