"""What is to happen to each call that the model makes, and which answers a person may give to it."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any, Literal, NotRequired, TypedDict

import orjson

from ..infra.errors import Refusal
from ..infra.messages import Message, ToolCall, ToolStatus, is_event
from ..infra.postgres import Queries
from ..infra.settings.tools import ToolSettings
from .caller import Caller
from .definition import BadArguments, Tool, ToolError
from .gate import CheckRefused, Gate
from .invocation import Outcome
from .policy import PolicyResult, fill
from .repeats import repeat_of, writes_carried
from .user_code import HookFailed

Decision = dict[str, Any]

TRANSFER_TOOL = "transfer"

_ONLY_NEWS = "Not executed: the user has asked for nothing, and an event is no instruction. Only tell them the news."
_DONE_BY_STAFF = "Not sent again: staff have decided on this very call, and it has run. Tell the user the outcome."
_SCOPES = {"never": ["once"], "thread": ["once", "thread"], "always": ["once", "thread", "always"]}

_HISTORY = """
select rejected_thrice(%(user)s, %(agent)s, %(tool)s) as unwanted,
       array(select case when thread is null then 'always' else 'thread' end from standing_rules
             where user_id = %(user)s and agent = %(agent)s and tool = %(tool)s
               and (thread is null or thread = %(thread)s)) as grants,
       coalesce(
           (select coalesce(status, 'unknown') from (
                select status, doubted from actions
                where user_id = %(user)s and tool = %(tool)s and fingerprint = %(fingerprint)s
                order by seq desc limit 1) same where doubted or status is null),
           -- A model that tries again often rewords the arguments.
           (select status from (
                select status, doubted from actions
                where thread = %(thread)s and tool = %(tool)s and started_at is not null
                order by seq desc limit 1) latest where doubted)) as doubtful,
       exists (select from actions where user_id = %(user)s and tool = %(tool)s and fingerprint = %(fingerprint)s
                                     and status = 'ok') as done_before
"""


class CallReview(TypedDict):
    """Plain JSON, since it is checkpointed."""

    # read: runs at once. allow: needs nobody, but goes through the ledger. ask: needs a person. refuse: never runs.
    kind: Literal["read", "allow", "ask", "refuse"]
    # Binds the review to one tool and its arguments.
    fingerprint: str
    # The call's place in its message.
    position: NotRequired[int]
    # On allow.
    by: NotRequired[Literal["policy", "standing_rule"]]
    # On ask.
    approver: NotRequired[Literal["user", "operator"]]
    timeout: NotRequired[float]
    request: NotRequired[dict[str, Any]]
    review_config: NotRequired[dict[str, Any]]
    # Fingerprints of this tool's writes that ran before a retry or an edit of the message. No edit may repeat one.
    already_ran: NotRequired[list[str]]
    # On refuse.
    status: NotRequired[ToolStatus]
    reason: NotRequired[str]


def fingerprint(name: str, args: dict[str, Any]) -> str:
    return sha256(repr((name, _canonical(args))).encode()).hexdigest()[:32]


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _canonical(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def result_id(message: Message, position: int) -> str:
    return f"{message['id']}-{position}"


def calls_that_ended(status: ToolStatus, earlier: list[Message]) -> list[ToolCall]:
    results = {message["id"] for message in earlier if message.get("status") == status}
    return [
        call
        for message in earlier
        for position, call in enumerate(message.get("tool_calls", []))
        if result_id(message, position) in results
    ]


def arguments_of(tool: Tool, calls: Sequence[ToolCall]) -> list[dict[str, Any]]:
    """With defaults filled in, so that two ways of writing one call are equal."""
    return [tool.with_defaults(call["args"]) for call in calls if call["name"] == tool.name]


async def assess(
    gate: Gate,
    tool: Tool,
    args: dict[str, Any],
    caller: Caller,
    *,
    ahead: Sequence[dict[str, Any]] = (),
    starting: str | None = None,
) -> PolicyResult | Outcome:
    """Who must approve the call, or what the model is told if nobody can."""
    try:
        policy_result = await gate.judge(tool, args, caller, ahead=ahead, starting=starting)
    except BadArguments as error:
        return Outcome("error", f"Not executed: the arguments are invalid ({error}). Correct them and call again.")
    except (CheckRefused, HookFailed) as error:
        return Outcome("error", f"Not executed: {error}")
    if policy_result.level == "deny":
        return Outcome("rejected", f"Not executed: policy does not allow this call. {policy_result.reason}".strip())
    return policy_result


async def review_call(
    call: ToolCall,
    tool: Tool | None,
    caller: Caller,
    earlier: list[Message],
    db: Queries,
    gate: Gate,
    settings: ToolSettings,
    ahead: Sequence[ToolCall] = (),
) -> CallReview:
    """`ahead` are the calls that come first in the same step, and were not refused."""
    bound = fingerprint(call["name"], call["args"])

    def refuse(status: ToolStatus, reason: str) -> CallReview:
        return {"kind": "refuse", "fingerprint": bound, "status": status, "reason": reason}

    if tool is None or not await gate.offers(tool, caller):
        return refuse("error", f"Not executed: there is no tool named {call['name'][:100]!r}. Use one that is listed.")
    if "malformed" in call:
        return refuse("error", "Not executed: the arguments were not a JSON object. Correct them and call again.")
    policy, args = tool.policy, tool.with_defaults(call["args"])
    carried = [] if policy.read_only else await writes_carried(db, caller, tool)
    if answer := repeat_of(carried, args):
        return refuse("rejected", answer)
    if args in arguments_of(tool, calls_that_ended("rejected", earlier)):
        return refuse("rejected", "Not executed: this very call was already rejected. Do not repeat it; tell the user.")
    if args in arguments_of(
        tool, [each for each in calls_that_ended("ok", earlier) if each.get("approver") == "operator"]
    ):
        return refuse("error", _DONE_BY_STAFF)
    same_tool = [each["args"] for each in ahead if each["name"] == tool.name]
    if isinstance(policy_result := await assess(gate, tool, call["args"], caller, ahead=same_tool), Outcome):
        return refuse(*policy_result)
    just_looks = policy_result.level == "none" and policy.only_looks
    if earlier and is_event(earlier[0]) and (not just_looks or tool.name == TRANSFER_TOOL):
        return refuse("error", _ONLY_NEWS)
    # A read that is counted goes through the ledger, which knows whether it failed.
    if just_looks and not policy.longest_period:
        return {"kind": "read", "fingerprint": bound}

    keys = {"user": caller.user_id, "agent": caller.agent, "thread": caller.thread, "tool": tool.name}
    (history,) = await db.rows(_HISTORY, keys | {"fingerprint": fingerprint(tool.name, args)})
    warning = _warning(policy_result, None if policy.read_only else history["doubtful"])
    if carried:
        warning = warning or "This tool already ran before the message was retried or edited, so this may do it twice."
    if policy_result.level == "operator" and not policy.read_only:
        # The user knows what they have had already, but whoever decides may not.
        if history["done_before"]:
            warning = warning or "The same call has already run for this user, so this may do it twice."
        if args in arguments_of(tool, ahead):
            warning = warning or "The same call comes earlier in this request, so this may do it twice."
    if "from_text" in call and not policy.read_only:
        # Text that only looks like a call may have been planted, so no grant or policy lets it write unasked.
        warning = warning or "The model wrote this call as text, and may only have been quoting it."
    # Only the user's own, plain approvals can be given in advance.
    scopes = _SCOPES[policy.remember if policy_result.level == "user" and not warning else "never"]
    if not warning and not history["unwanted"]:
        if policy_result.level == "none":
            return {"kind": "allow", "fingerprint": bound, "by": "policy"}
        if set(history["grants"]) & set(scopes):
            return {"kind": "allow", "fingerprint": bound, "by": "standing_rule"}

    approver = "operator" if policy_result.level == "operator" else "user"
    usual_timeout = settings.operator_approval_timeout if approver == "operator" else settings.approval_timeout
    values = tool.check(call["args"], caller)
    effect = fill(policy.effect, values) if policy.effect else tool.description.partition("\n\n")[0] or tool.name
    if tool.preview:
        try:
            effect = await tool.preview(values, caller.tool_context())
        except ToolError as error:
            return refuse("error", str(error))
    return {
        "kind": "ask",
        "fingerprint": bound,
        "approver": approver,
        "timeout": policy.approval_timeout or usual_timeout,
        "request": {
            "name": tool.name,
            "args": call["args"],
            # Other interfaces show only the description, so the warning is in it too.
            "description": f"{warning} {effect}" if warning else effect,
            "risk": policy.risk or ("low" if policy.read_only else "medium"),
            "target": fill(policy.target, values) if policy.target else None,
            "effect": effect,
            "warning": warning,
        },
        "review_config": {
            "action_name": tool.name,
            "allowed_decisions": ["approve", "edit", "reject"],
            "allowed_scopes": scopes,
            "args_schema": tool.parameters,
        },
        "already_ran": [
            fingerprint(tool.name, each) for write in carried if write.may_have_worked for each in write.versions
        ],
    }


def _warning(policy_result: PolicyResult, doubtful: str | None) -> str | None:
    if doubtful == "ok":
        return "An earlier call of this tool seemed lost but did succeed, so this may do it twice."
    if doubtful:
        return "The outcome of an earlier call of this tool is unknown, so this may do it twice."
    return None if policy_result.certain else "A rule of the policy could not be evaluated for these arguments."


def edited_args(decision: Decision, name: str) -> dict[str, Any]:
    action = decision.get("edited_action")
    if not isinstance(action, dict) or not isinstance(action.get("args"), dict):
        raise Refusal("invalid_edit", "An edit needs `edited_action`, with `name` and `args`.")
    if action.get("name", name) != name:
        raise Refusal("invalid_edit", f"An edit can change the arguments of {name}, but not the tool.")
    return action["args"]


def has_run(review: CallReview, tool: Tool, args: dict[str, Any]) -> bool:
    return fingerprint(tool.name, tool.with_defaults(args)) in review.get("already_ran", ())


async def check_decision(
    review: CallReview, decision: Decision, by: str, tool: Tool | None, caller: Caller, gate: Gate
) -> None:
    if "request" not in review or "review_config" not in review or "approver" not in review:
        raise Refusal("invalid_decision", "Nobody was asked about this call.")
    name = review["request"]["name"]
    if review["approver"] == "operator" and by == "user":
        raise Refusal("operator_required", f"Only an operator can decide on this call of {name}.")
    kind, scope = decision.get("type"), decision.get("scope") or "once"
    if kind not in ("approve", "edit", "reject"):
        raise Refusal("invalid_decision", "A decision's `type` is approve, edit or reject.")
    if scope != "once" and (kind != "approve" or by != "user"):
        raise Refusal("invalid_scope", "Only the user's own `approve` can have a `scope`.")
    if scope not in (scopes := review["review_config"]["allowed_scopes"]):
        raise Refusal("invalid_scope", f"Policy lets this call of {name} be approved only: {', '.join(scopes)}.")
    if kind != "edit":
        return
    args = edited_args(decision, name)
    if tool is None or not await gate.offers(tool, caller):
        raise Refusal("invalid_edit", f"{name} is not available now, so an edit cannot be checked.")
    if has_run(review, tool, args):
        raise Refusal("invalid_edit", f"{name} has already run with these arguments, so reject this call instead.")
    try:
        policy_result = await gate.judge(tool, args, caller)
    except HookFailed as error:
        raise Refusal("hook_failed", error.message) from None
    except (BadArguments, CheckRefused) as error:
        raise Refusal("invalid_edit", f"The edited arguments of {name} are invalid: {error}") from None
    if policy_result.level == "deny":
        raise Refusal("denied", f"Policy does not allow {name} with these arguments. {policy_result.reason}".strip())
    if policy_result.exceeds(review["approver"]):
        advice = "Reject it and ask for the new call, which will go to one."
        raise Refusal("operator_required", f"With these arguments {name} needs an operator's approval. {advice}")


def as_json(value: Any) -> str:
    return orjson.dumps(value).decode()
