import asyncio
import subprocess
import sys
from contextlib import AsyncExitStack
from textwrap import dedent

import pytest
from support.tool_bench import APPROVE, call

from scrubjay.infra.errors import SetupError
from scrubjay.tools.toolbox import open_toolbox

ONE_TOOL = 'from scrubjay import tool\n\n@tool(read_only=True)\ndef {name}():\n    return "{name}"\n'


@pytest.fixture
def write(tmp_path):
    def written(name, source, encoding="utf-8"):
        path = tmp_path / "my 项目" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(source), encoding, newline="\r\n")
        return path

    return written


def names(bench):
    return [schema["function"]["name"] for schema in bench.toolbox.schemas]


async def test_files_import_their_neighbours_and_each_other(open_bench, write):
    write("shop_prices.py", "PRICE = 7")
    orders = write("orders.py", ONE_TOOL.format(name="find_order"), "utf-8-sig")
    main = write(
        "email.py",
        """
        from __future__ import annotations
        import email.utils
        from dataclasses import dataclass
        from orders import find_order
        from shop_prices import PRICE
        from scrubjay import tool

        @dataclass
        class Basket:
            items: int

        @tool(read_only=True)
        def price(basket: Basket):
            "价格"
            return basket.items * PRICE
        """,
    )
    bench = await open_bench(tools=[main, orders, main])
    assert names(bench) == ["find_order", "price"]
    assert (await bench.result(call("price", basket={"items": 2})))["content"] == "14"


@pytest.mark.parametrize("header", ["@asynccontextmanager\nasync def", "async def", "@contextmanager\ndef", "def"])
async def test_a_lifespan_opens_and_closes_even_after_a_failure(db, make_settings, write, tmp_path, header):
    mark = tmp_path / "mark"
    lifespan = f"\nmark = Path({str(mark)!r})\n{header} lifespan():\n    mark.touch()\n    yield\n    mark.unlink()\n"
    path = write(
        "tools.py", "from contextlib import *\nfrom pathlib import Path\n" + ONE_TOOL.format(name="a") + lifespan
    )
    with pytest.raises(ZeroDivisionError):
        async with open_toolbox(make_settings(tools=[path]), db):
            assert mark.exists()
            raise ZeroDivisionError
    assert not mark.exists()


@pytest.mark.parametrize("name", ["shared_tools.py", "shared-tools.py"])
async def test_a_file_that_two_agents_name_is_opened_once_and_closed_after_both(db, make_settings, write, name):
    source = """
        from pathlib import Path
        def note(word):
            with Path(__file__).with_suffix(".log").open("a") as log:
                print(word, file=log)
        note("imported")
        def lifespan():
            note("opened")
            yield
            note("closed")
        """
    path = write(name, dedent(source) + ONE_TOOL.format(name="a"))
    first, second = AsyncExitStack(), AsyncExitStack()
    opening = (each.enter_async_context(open_toolbox(make_settings(tools=[path]), db)) for each in (first, second))
    assert [list(toolbox.tools) for toolbox in await asyncio.gather(*opening)] == [["a"], ["a"]]
    await first.aclose()
    assert path.with_suffix(".log").read_text().split() == ["imported", "opened"]
    await second.aclose()
    assert path.with_suffix(".log").read_text().split() == ["imported", "opened", "closed"]


async def test_a_fault_is_one_line_with_its_file_and_line(open_bench, write):
    write("neighbour.py", "\n\n\nundefined")
    start, hooks = "from scrubjay import tool\n", "from scrubjay import hook\n"
    for number, (source, complaint) in enumerate(
        [
            ("x = 1\ndef broken(:\n", r"bad0\.py, line 2: SyntaxError"),
            ("\nimport not_installed", r"bad1\.py, line 2: ModuleNotFoundError: .*'not_installed'.*--with"),
            ("import neighbour", r"neighbour\.py, line 4: NameError"),
            ("", r"no tools in .*bad3\.py"),
            (start + "@tool(readonly=True)\ndef a(): ...", r"line 2: .*readonly: Extra inputs"),
            (start + "@tool\ndef a(): ...\ndef lifespan():\n    1 / 0\n    yield", r"line 5: ZeroDivisionError"),
            (start + "import socket\n@tool\ndef a(s: socket.socket): ...", r"line 3: .*socket"),
            (start + "@tool\ndef a(): ...\n@tool(name='a')\ndef b(): ...", r"named a: .*line 2 and .*line 4"),
            (start + "@tool\ndef a(): ...\n@tool\ndef a(): ...", r"named a: .*line 2 and .*line 4"),
            (hooks + "@hook.reply\ndef a(text): ...", r"line 2: .*must take \(text, context\)"),
            (hooks + "@hook.reply\ndef a(t, c): ...\n@hook.reply\ndef a(t, c): ...", r"line 4: .*Two hooks are named"),
            (start + "@tool(check=lambda order, amout: 1)\ndef a(order): ...", r"line 2: .*cannot take `amout`"),
            (start + "def c(ordr: str, context): ...\n@tool(check=c)\ndef a(order): ...", r"cannot take `ordr`"),
            (start + "@tool(offer=False)\ndef a(): ...", r"line 2: .*`offer` of a must be a function"),
            ("raise SystemExit(3)", r"line 1: SystemExit"),
        ]
    ):
        with pytest.raises(SetupError, match=complaint) as error:
            await open_bench(tools=[write(f"bad{number}.py", source)])
        assert "\n" not in str(error.value)
    with pytest.raises(SetupError, match=r"gbk\.py.*utf-8"):
        await open_bench(tools=[write("gbk.py", "x = '退款'", "gbk")])
    with pytest.raises(SetupError, match=r"missing\.py does not exist"):
        await open_bench(tools=["missing.py"])


async def test_an_installed_package_offers_tools_by_an_entry_point(open_bench, make_settings, db, write, monkeypatch):
    monkeypatch.syspath_prepend(write("acme_tools.py", ONE_TOOL.format(name="acme")).parent)
    write("acme-1.0.dist-info/METADATA", "Name: acme\nVersion: 1.0\n")
    write("acme-1.0.dist-info/entry_points.txt", "[scrubjay.tools]\nacme = acme_tools\n")
    assert (await (await open_bench()).result(call("acme")))["content"] == "acme"
    each = make_settings(agents={"guest": {}, "staff": {"installed_tools": True}}).of_each_agent()
    for agent, names in (("guest", []), ("staff", ["acme"])):
        async with open_toolbox(each[agent], db) as toolbox:
            assert list(toolbox.tools) == names


async def test_langchain_tools_are_writes_until_policy_says_otherwise(open_bench, write):
    path = write(
        "chain.py",
        '''
        from typing import Annotated
        from langchain_core.tools import BaseTool, InjectedToolArg, Tool, tool

        @tool
        def add(a: int, b: int, user: Annotated[str, InjectedToolArg] = "nobody") -> str:
            """Add."""
            return f"{a + b} for {user}"

        class Shout(BaseTool):
            name: str = "shout"
            description: str = "Shout."

            def _run(self, text: str):
                raise NotImplementedError

            async def _arun(self, text: str):
                return text.upper()

        tools = [Shout(), Tool(name="echo", description="Echo.", func=lambda text: text)]
        ''',
    )
    bench = await open_bench(tools=[path], policy={"shout": {"read_only": True}})
    assert (await bench.result(call("add", a=1, b=2), APPROVE))["content"] == "3 for nobody"
    assert await bench.kind(call("add", a=1, b=2, user="bob")) == "refuse"
    assert (await bench.result(call("shout", text="hi")))["content"] == "HI"
    assert (await bench.result(call("echo", __arg1="hi"), APPROVE))["content"] == "hi"


def test_the_mcp_sdk_is_imported_only_when_a_server_is_configured():
    check = "import sys, scrubjay.tools.toolbox; assert not {'mcp', 'langchain_core'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
