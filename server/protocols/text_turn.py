"""A turn for a client that knows only text: approvals, notices and news all become part of the reply."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any

from ...infra.errors import Refusal
from ...runtime import approvals, exchanges
from ...runtime.admission import RunRequest, Started, open_interrupts
from ...runtime.lease import ThreadKey, new_id
from ...runtime.position import Batch
from ...runtime.runner import Runner
from .approval_text import Answer, Wording, read_answer
from .history import History


@dataclass(frozen=True)
class Opening:
    thread_id: str
    started: Started | None
    # Paragraphs that come before the run's own text.
    preface: list[str]


@dataclass(frozen=True)
class Piece:
    """All that is new of the reply. The last piece has `usage`."""

    text: str = ""
    reasoning: str = ""
    usage: dict[str, int] | None = None


async def open_turn(runner: Runner, ask: RunRequest, history: History, wording: Wording) -> Opening:
    answer = read_answer(history)
    if answer and answer.code and (opening := await _decide(runner, ask, history, answer, wording)):
        return opening
    entered = await exchanges.send(runner, ask, history, may_supersede=answer is None)
    preface = [message["content"] for message in entered.news]
    if entered.approval:
        preface.append(wording["dropped"] if entered.started else wording.question(entered.approval))
    return Opening(entered.thread.name, entered.started, preface)


async def _decide(
    runner: Runner, ask: RunRequest, history: History, answer: Answer, wording: Wording
) -> Opening | None:
    """None if the message answers no approval after all."""
    db = runner.agent.db
    asked = await db.row(
        """select i.id, i.event, i.closed_at, i.thread, t.name from interrupts i join threads t on t.id = i.thread
           where t.user_id = %s and t.name = coalesce(%s, t.name) and i.approver = 'user' and right(i.id, 6) = %s
           order by i.seq desc limit 1""",
        [ask.user, history.thread_id, answer.code],
    )
    if asked is None or (answer.verdict == "unclear" and asked["closed_at"]):
        return None
    thread, started, key = ThreadKey(asked["thread"], ask.user, asked["name"]), None, f"answer:{asked['id']}"
    async with db.transaction() as tx:
        # No budget: a user who has used it up may still decide.
        ask = await exchanges.count_request(tx, ask, None)
        news = await exchanges.record(tx, thread, history, new_id() if answer.verdict == "unclear" else key)
    preface = [message["content"] for message in news]
    if answer.verdict != "unclear":
        decisions = [{"type": answer.verdict} for _ in asked["event"]["action_requests"]]
        # With this key, the same answer again joins the first one's run.
        ask = replace(ask, thread_id=thread.name, idempotency_key=key, body=decisions)
        try:
            started = await approvals.resume(runner, ask, asked["id"], decisions)
        except Refusal as refusal:
            if refusal.code not in ("interrupt_not_pending", "idempotency_key_reused"):
                raise
            preface.append(wording["closed"])
    pending = None if started else (await open_interrupts(db, thread.id)).get("approval")
    if pending and not approvals.is_overdue(pending):
        preface.append(wording.question(pending["event"]))
    return Opening(thread.name, started, preface or ([] if started else [wording["closed"]]))


async def retell(preface: list[str], batches: AsyncGenerator[Batch], wording: Wording) -> AsyncGenerator[Piece]:
    """Text that was sent cannot be taken back. After a `reset`, either the same words come again or a note says so."""
    texts = {str(number): text for number, text in enumerate(preface)}
    sent = ""
    async with aclosing(batches):
        async for batch in batches:
            reasoning, ending = "", None
            for _, event in batch:
                data: Any = event
                match event["event"]:
                    case "message":
                        texts[event["message_id"]] = texts.get(event["message_id"], "") + event["delta"]
                    case "reset":
                        texts.pop(event["message_id"], None)
                    case "reasoning":
                        reasoning += event["delta"]
                    case "handoff" if len(texts) == len(preface):
                        texts["handoff"] = wording["human"]
                    case "approval":
                        texts["approval"] = wording.question(data)
                    case "done" | "error":
                        ending = data
            whole, fresh = "\n\n".join(texts.values()), ""
            if whole.startswith(sent):
                fresh, sent = whole[len(sent) :], whole
            elif ending or not sent.startswith(whole):
                fresh, sent = f"\n\n{wording['restarted']}\n\n{whole}", whole
            if fresh or reasoning:
                yield Piece(fresh, reasoning)
            if ending:
                yield Piece(usage=usage_of(ending))


def usage_of(ending: dict[str, Any]) -> dict[str, int]:
    """Raises unless the reply is whole, since the client would take it to be."""
    if ending["event"] == "error":
        # Clients retry a 5xx by themselves.
        raise Refusal(502 if ending["retryable"] else 424, ending["code"], ending["message"])
    if ending["status"] == "cancelled":
        raise Refusal(424, "run_cancelled", "The reply was stopped before its end.")
    return ending["usage"]
