"""The part of an episode that code writes: which tools the agent called, how each call ended, and the ids involved."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from psycopg.rows import DictRow

from ..infra.loops import paced
from ..infra.postgres import Queries
from .identifiers import Value, in_arguments, in_result
from .secrets import redact_all
from .summary_turns import says_something, start_of, without_ended
from .transcript.summaries import Stretch, calls_in, where_said

# They serve the conversation, and change nothing outside it.
_OWN_TOOLS = {"recall", "remember", "forget", "update_plan", "search_documents"}
_TOOL_NAME = re.compile(r"[\w.-]{1,64}")
_OUTCOMES = {"ok": "done", "error": "failed", "rejected": "rejected, not run", "unknown": "outcome unknown"}
_MOST_READS = 6
_REQUEST_TOKENS = 30


@dataclass
class Action:
    tool: str
    outcome: str
    # It is in the ledger, as every write is, or was imported without one.
    may_write: bool
    # Whether its outcome, or its result may come after its stretch has ended.
    unsettled: bool
    arguments: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    # The start of the user's message that led to a write. A later question about it uses these words.
    request: str = ""

    def told(self, keeps: Callable[[str], bool]) -> str:
        arguments = ", ".join(str(value) for value in self.arguments if keeps(value.text))
        results = [str(value) for value in self.results if keeps(value.text)]
        return f"{self.tool}({arguments}): " + ", ".join([self.outcome, *results])


def tell(actions: list[Action], keeps: Callable[[str], bool] = lambda _: True) -> str:
    """Every write, and then the last few reads. For example `refund(order_id A-1042): done, refund_id RF-77`."""
    writes, last_request = [], ""
    for action in (action for action in actions if action.may_write):
        is_new = action.request not in ("", last_request) and keeps(action.request)
        writes.append(action.told(keeps) + (f', after "{action.request}"' if is_new else ""))
        last_request = action.request
    reads = dict.fromkeys(action.told(keeps) for action in actions if not action.may_write)
    return "; ".join(writes + list(reads)[-_MOST_READS:])


async def actions_in(q: Queries, stretches: Sequence[Stretch]) -> list[list[Action]]:
    calls = [
        call
        for call in await calls_in(q, stretches)
        if call["tool"] not in _OWN_TOOLS and _TOOL_NAME.fullmatch(call["tool"])
    ]
    actions = [_action(call) async for call in paced(calls)]
    to_trace = {
        (call["thread"], value.text)
        for call, action in zip(calls, actions, strict=True)
        if call["after_private"] or _from_ledger(call)
        for value in action.arguments + action.results
    }
    said = await where_said(q, to_trace) if to_trace else {}
    found: dict[int, list[Action]] = defaultdict(list)
    for call, action in zip(calls, actions, strict=True):
        _keep_traced(call, action, said)
        found[call["n"]].append(action)
    return [found[n] for n in range(len(stretches))]


def _action(call: DictRow) -> Action:
    entry = call["entry"] or {}
    status = entry.get("status") if entry else call["status"]
    if status:
        outcome = _OUTCOMES.get(status, "outcome unknown")
    elif entry.get("background"):
        outcome = "started in the background"
    else:
        outcome = "outcome unknown" if entry.get("started") or call["result"] is not None else "not run yet"
    unsettled = status in (None, "unknown") or bool(entry.get("background") or call["answered_later"])
    action = Action(call["tool"], outcome, bool(entry) or call["imported"], unsettled)

    said = list(zip(call["said"], redact_all([message["content"] for message in call["said"]]), strict=True))
    for message, clean in said if action.may_write else ():
        if message["seq"] >= call["first"] and message["memory"] == "on" and says_something(clean):
            action.request = start_of(without_ended(message, clean), _REQUEST_TOKENS)

    def is_secret(value: Value) -> bool:
        """The user has called it a password, whatever the tool calls it."""
        return any(value.text in message["content"] and value.text not in clean for message, clean in said)

    action.arguments = [value for value in in_arguments(entry.get("args") or call["args"]) if not is_secret(value)]
    if status == "ok":
        given = {value.text for value in action.arguments}
        results = in_result((entry["result"] if entry.get("background") else call["result"]) or "")
        action.results = [value for value in results if value.text not in given and not is_secret(value)]
    return action


def _from_ledger(call: DictRow) -> bool:
    return bool(call["entry"] and (call["entry"]["args"] or call["entry"]["result"]))


def _keep_traced(call: DictRow, action: Action, said: dict[tuple[int, str], DictRow]) -> None:
    thread = call["thread"]
    if _from_ledger(call):
        # The ledger keeps what the user has forgotten, so its values count only if a message still shows them.
        if call["entry"]["args"]:
            action.arguments = [value for value in action.arguments if said[thread, value.text]["shown"]]
        action.results = [value for value in action.results if said[thread, value.text]["shown"]]
    if call["after_private"]:
        # A short number is found by chance, and an amount in a result may be worked out from a private one.
        action.arguments = [
            value for value in action.arguments if len(value.text) > 3 and said[thread, value.text]["openly"]
        ]
        action.results = [
            value for value in action.results if value.text[0].isalpha() and not said[thread, value.text]["private"]
        ]
