"""What the commands that read the API share: their actions, and output as columns or JSON."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from datetime import datetime
from typing import Any

from ..infra.terminal import as_json, one_line
from .connection import add_connection_flags


def add_action(actions: Any, name: str, summary: str, *positionals: str) -> ArgumentParser:
    parser = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    for positional in positionals:
        parser.add_argument(positional)
    parser.add_argument("--json", action="store_true", help="Print the API's answer as JSON.")
    add_connection_flags(parser)
    return parser


def show(arguments: Namespace, answer: Any, row: Callable[[Any], list[str]], if_empty: str = "") -> None:
    """`answer` is one item or a list of them, and `row` gives an item's columns."""
    if arguments.json:
        print(as_json(answer, indent=2))
        return
    rows = [list(map(one_line, row(item))) for item in (answer if isinstance(answer, list) else [answer])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for *cells, last in rows:
        print(*(cell.ljust(width) for cell, width in zip(cells, widths, strict=False)), last, sep="  ")
    if not rows:
        print(if_empty, file=sys.stderr)


def describe_action(request: dict[str, Any]) -> str:
    """Every argument in full, since that is what is being approved."""
    lines = [f"{one_line(request['name'])} ({request['risk']} risk): {one_line(request['description'])}"]
    return "\n".join(lines + [f"  {one_line(name)} = {as_json(value)}" for name, value in request["args"].items()])


def moment(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}"


def day(time: str) -> str:
    return moment(time)[:10]
