"""`scrubjay inbox`"""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from ..client.reply import Decision
from ..infra.errors import SetupError
from ..infra.terminal import as_json, one_line
from .connection import connect
from .listing import add_action, describe_action, moment, show


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    add_action(actions, "list", "What waits for an operator, the oldest first.")
    add_action(actions, "show", "An item with its conversation, the agent's steps and what it recalled.", "id")
    claim = add_action(actions, "claim", "Keep other operators off an item.", "id")
    claim.add_argument("--force", action="store_true", help="Take it from the operator who has it.")
    decide = add_action(actions, "decide", "Decide an approval.", "id")
    decide.add_argument(
        "decisions",
        nargs="+",
        metavar="decision",
        help="One for each action: approve, reject, or a JSON object with the arguments to change before it runs.",
    )
    decide.add_argument("--reason", help="Why it is rejected, for the agent.")
    reply = add_action(actions, "reply", "Write to the user.", "id")
    text = reply.add_mutually_exclusive_group(required=True)
    text.add_argument("message", nargs="?")
    text.add_argument("--suggested", action="store_true", help="Send the agent's suggested reply.")
    add_action(actions, "release", "Hand a conversation back to the agent, or give up a claim.", "id")


def run(arguments: Namespace) -> None:
    with connect(arguments) as client:
        match arguments.action:
            case "list":
                show(arguments, list(client.inbox()), _row, "Nothing waits.")
            case "show":
                item = client.inbox_item(arguments.id)
                print(as_json(item, indent=2) if arguments.json else _details(item))
            case "claim":
                show(arguments, client.claim(arguments.id, force=arguments.force), lambda _: ["Claimed."])
            case "decide":
                decisions = _decisions(arguments, client.inbox_item(arguments.id)["action_requests"])
                show(arguments, client.decide(arguments.id, decisions), lambda _: ["Decided."])
            case "reply":
                show(arguments, client.reply(arguments.id, arguments.message), lambda _: ["Sent."])
            case "release":
                show(arguments, client.release(arguments.id), lambda _: ["Released."])


def _decisions(arguments: Namespace, requests: list[dict[str, Any]] | None) -> list[Decision]:
    if requests is None:
        raise SetupError("This item is a conversation: reply to it, or release it.")
    if len(requests) != len(arguments.decisions):
        raise SetupError(f"Give one decision for each action: {len(requests)}, not {len(arguments.decisions)}.")
    return [_decision(*pair, arguments.reason) for pair in zip(arguments.decisions, requests, strict=True)]


def _decision(typed: str, request: dict[str, Any], reason: str | None) -> Decision:
    if typed == "approve":
        return Decision(type="approve")
    if typed == "reject":
        return Decision(type="reject", message=reason or "")
    try:
        args = request["args"] | json.loads(typed)
    except (ValueError, TypeError):
        raise SetupError("""A decision is approve, reject, or a JSON object such as '{"amount": 20}'.""") from None
    return Decision(type="edit", edited_action={"name": request["name"], "args": args})


def _row(item: dict[str, Any]) -> list[str]:
    about = item["reason"] or ", ".join(request["name"] for request in item["action_requests"] or ())
    holder = item["claimed_by"] or "unclaimed"
    return [item["id"], moment(item["created_at"]), item["kind"], holder, item["user_id"], about]


def _details(item: dict[str, Any]) -> str:
    """Each entry takes one line, so that no user's text can pass for a section or another speaker."""
    state = f"closed {moment(item['closed_at'])}" if item["closed_at"] else f"expires {moment(item['expires_at'])}"
    sections = {
        "Conversation": [
            f"{message.get('author') or 'user'}: {message['content']}"
            for message in item["messages"]
            if message["role"] in ("user", "assistant") and message["content"]
        ],
        "Steps": [
            f"{step['name']} {as_json(step['args'])}: {step['status'] or 'waiting'} {(step['result'] or '')[:200]}"
            for step in item["steps"]
        ],
        "Recalled": [memory["text"] for memory in item["memories"]],
        "Reason": [item["reason"]],
        "Review": [item["review"]],
        "Suggested reply": [item["suggested_reply"]],
    }
    holder = item["claimed_by"] or "unclaimed"
    lines = [one_line(f"{item['kind']} for {item['user_id']} in thread {item['thread_id']}, {holder}, {state}")]
    for title, entries in sections.items():
        if any(entries):
            lines += ["", title, *(f"  {one_line(entry)}" for entry in entries)]
    for request in item["action_requests"] or ():
        lines += ["", f"To decide: {describe_action(request)}"]
    return "\n".join(lines)
