"""What becomes of a person's decision: the audit trail, approval grants, and lessons for later prompts."""

from collections.abc import Callable, Sequence
from typing import Any

from ..infra.postgres import Queries
from ..infra.text import storable
from .caller import Caller
from .redaction import Redactor
from .reviews import CallReview, Decision, as_json, edited_args

# Why a call that nobody decided on was not executed.
UNANSWERED = {
    "expiry": "nobody approved it before the deadline",
    "superseded": "the user sent a new message instead of approving it",
    "cancel": "the user cancelled it",
    "takeover": "an operator took over the conversation",
    "withdrawn": "the user withdrew the request",
}
_MAX_NOTE = 2000

# From consecutive texts to the same without their secrets.
SecretFilter = Callable[[list[str]], list[str]]

_LAST_SAID = """
select array(select left(content, 2000) from transcript where thread = %s and role = 'user' order by seq desc limit 25)
"""
_RECORD = """
insert into actions (thread, message_id, position, user_id, agent, tool, proposed_args,
                     decision, decided_by, note, scope, status, result, lesson)
values (%(thread)s, %(message_id)s, %(position)s, %(user)s, %(agent)s, %(tool)s, %(args)s,
        %(decision)s, %(by)s, %(note)s, %(scope)s, %(status)s, %(result)s,
        -- A turn that is not to be remembered teaches nothing, nor does one that may repeat such a turn.
        (select %(lesson)s from shown_messages s
         where thread = %(thread)s and id = %(message_id)s and memory = 'on' and not after_private
           and (select masked is null from messages where (thread, seq) = (s.thread, s.seq))))
on conflict do nothing
"""


def person(by: str) -> str:
    return "an operator" if by.startswith("operator") else "the user"


def rejection(decision: Decision, by: str) -> str:
    """The result that the model gets for a rejected call."""
    if by in UNANSWERED:
        return f"Not executed: {UNANSWERED[by]}."
    said = f", saying: {as_json(note)}" if (note := _note(decision)) else ""
    return f"Not executed: {person(by)} rejected this call{said}. Do not repeat it."


def _note(decision: Decision) -> str | None:
    return storable(str(decision.get("message") or "")[:_MAX_NOTE]) or None


async def record(
    tx: Queries,
    caller: Caller,
    message_id: str,
    reviews: Sequence[CallReview],
    decisions: Sequence[Decision | None],
    by: str,
    remove_secrets: SecretFilter,
) -> None:
    said = await tx.value(_LAST_SAID, [caller.thread])

    def redact(text: str) -> str:
        # "No, use hunter2" names no secret, but an earlier message may have.
        return remove_secrets([*said[::-1], text])[-1]

    for review, decision in zip(reviews, decisions, strict=True):
        if decision is None or "request" not in review or "position" not in review:
            continue
        request = review["request"]
        rejected = decision["type"] == "reject"
        scope = decision.get("scope") if decision["type"] == "approve" else None
        row = {
            "thread": caller.thread,
            "message_id": message_id,
            "position": review["position"],
            "user": caller.user_id,
            "agent": caller.agent,
            "tool": request["name"],
            "args": request["args"],
            "decision": decision["type"],
            "by": by,
            "note": _note(decision),
            "scope": scope,
            "status": "rejected" if rejected else None,
            "result": rejection(decision, by) if rejected else None,
            "lesson": _lesson(request, decision, by, redact),
        }
        await tx.execute(_RECORD, row)
        if scope in ("thread", "always"):
            await tx.execute(
                "insert into standing_rules (user_id, agent, tool, thread) values (%s, %s, %s, %s) "
                "on conflict do nothing",
                [caller.user_id, caller.agent, request["name"], caller.thread if scope == "thread" else None],
            )
    await tx.execute("select refresh_lessons(%s)", [caller.user_id])


async def lessons_before(db: Queries, caller: Caller, message_ids: list[str]) -> str:
    """The user's lessons as they were before the calls of these messages were decided."""
    return await db.value(
        "select lessons_of(%s, %s, (select min(seq) from actions where thread = %s and message_id = any(%s)))",
        [caller.user_id, caller.agent, caller.thread, message_ids],
    )


def _lesson(request: dict[str, Any], decision: Decision, by: str, redact: Redactor) -> str | None:
    """Quotes only what a person typed. The model's own arguments may carry text planted by a tool or a document."""

    def quote(value: Any) -> str:
        text = redact(as_json(value))
        return text if len(text) <= 200 else f"{text[:200]}…"

    if by in UNANSWERED:
        return "expired unanswered" if by == "expiry" else None
    if decision["type"] == "reject":
        return f"rejected by {person(by)}" + (f", saying {quote(note)}" if (note := _note(decision)) else "")
    if decision["type"] == "edit":
        before, after = request["args"], edited_args(decision, request["name"])
        if changes := {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}:
            return f"approved after {person(by)} changed arguments to {quote(changes)}"
    return f"approved by {person(by)}"
