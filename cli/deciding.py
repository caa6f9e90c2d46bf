"""Asking the user at the terminal to decide an approval."""

import json
from typing import Any

from ..client.reply import Approval, Decision
from ..infra.terminal import as_json
from .listing import describe_action
from .screen import RED, YELLOW, Screen

APPROVING = ("y", "yes", "approve", "同意", "批准")
REJECTING = ("n", "no", "reject", "拒绝")
_SCOPES = {"thread": "[t]hread: yes, for this whole thread", "always": "always: yes, and never ask again"}


class Unanswered(Exception):
    """A piped line that is no answer. It is the next message."""

    def __init__(self, line: str) -> None:
        self.line = line


def ask_for_decisions(screen: Screen, approval: Approval) -> list[Decision]:
    return [
        _decide(screen, request, [scope for scope in _SCOPES if scope in config["allowed_scopes"]])
        for request, config in zip(approval["action_requests"], approval["review_configs"], strict=True)
    ]


def _decide(screen: Screen, request: dict[str, Any], scopes: list[str], *, edited: bool = False) -> Decision:
    screen.note(describe_action(request), YELLOW)
    screen.note(" · ".join(["[y]es", "[n]o", "[e]dit", *(_SCOPES[scope] for scope in scopes)]))
    while True:
        line = screen.read("Approve? ", fresh=True)
        answer = line.lower()
        if answer in APPROVING and edited:
            return Decision(type="edit", edited_action={"name": request["name"], "args": request["args"]})
        if answer in APPROVING:
            return Decision(type="approve")
        if answer in ("t", "thread") and "thread" in scopes:
            return Decision(type="approve", scope="thread")
        if answer == "always" and "always" in scopes:
            return Decision(type="approve", scope="always")
        if answer in REJECTING:
            reason = screen.read("Why? (Enter to skip) ") if screen.interactive else ""
            return Decision(type="reject", message=reason[:2000])
        if answer in ("e", "edit"):
            screen.note("Enter keeps a value.")
            args = {name: _edit(screen, name, value) for name, value in request["args"].items()}
            # The description tells of the old arguments.
            return _decide(screen, request | {"args": args, "description": "as edited"}, [], edited=True)
        if line and not screen.interactive:
            raise Unanswered(line)


def _edit(screen: Screen, name: str, value: Any) -> Any:
    while typed := screen.read(f"{name} [{as_json(value)[:40]}]: "):
        if isinstance(value, str):
            return typed
        try:
            edited = json.loads(typed)
            json.dumps(edited, allow_nan=False)
            return edited
        except ValueError:
            screen.note('Write it as JSON, such as 12.5, true or ["a"].', RED)
    return value
