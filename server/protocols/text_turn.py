"""A turn for a client that knows only text: approvals, notices and news all become part of the reply."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any

from ...infra.errors import Refusal
from ...infra.reply import Reply
from ...nodes.events import data_of
from ...runtime.admission import RunRequest, Started
from ...runtime.backend import Backend
from ...runtime.client_history import History
from ...runtime.lease import ThreadKey, new_id
from ...runtime.position import Batch
from ...runtime.typed_answers import Answer
from ..errors import HttpRefusal
from .annotations import annotations
from .approval_text import Wording, read_answer


@dataclass(frozen=True)
class Opening:
    thread_id: str
    started: Started | None
    # Paragraphs that come before the run's own text.
    preface: list[str]


@dataclass(frozen=True)
class Piece:
    """All that is new of the reply. The last piece has `usage`, and any `annotations`."""

    text: str = ""
    reasoning: str = ""
    usage: dict[str, int] | None = None
    annotations: list[dict[str, Any]] = field(default_factory=list)


async def open_turn(backend: Backend, ask: RunRequest, history: History, wording: Wording) -> Opening:
    answer = read_answer(history)
    if answer and answer.code and (opening := await _decide(backend, ask, history, answer, wording)):
        return opening
    entered = await backend.exchanges.send(ask, history, may_supersede=answer is None)
    preface = [message["content"] for message in entered.news]
    if entered.approval:
        preface.append(wording["dropped"] if entered.started else wording.question(entered.approval))
    return Opening(entered.thread.name, entered.started, preface)


async def _decide(
    backend: Backend, ask: RunRequest, history: History, answer: Answer, wording: Wording
) -> Opening | None:
    """None if the message answers no approval after all."""
    asked = await backend.exchanges.approval_by_code(ask.user, history.thread_id, answer.code or "")
    if asked is None or (answer.verdict == "unclear" and asked["closed_at"]):
        return None
    thread, started, key = ThreadKey(asked["thread"], ask.user, asked["name"]), None, f"answer:{asked['id']}"
    news = await backend.exchanges.note_answer(ask, thread, history, new_id() if answer.verdict == "unclear" else key)
    preface = [message["content"] for message in news]
    if answer.verdict != "unclear":
        decisions = [{"type": answer.verdict} for _ in asked["event"]["action_requests"]]
        # With this key, the same answer again joins the first one's run.
        ask = replace(ask, per_minute=None, thread_id=thread.name, idempotency_key=key, body=decisions)
        try:
            started = await backend.conversations.resume(ask, asked["id"], decisions)
        except Refusal as refusal:
            if refusal.code not in ("interrupt_not_pending", "idempotency_key_reused"):
                raise
            preface.append(wording["closed"])
    pending, is_open = (None, False) if started else await backend.exchanges.users_approval(thread.id, [])
    if pending and is_open:
        preface.append(wording.question(pending))
    return Opening(thread.name, started, preface or ([] if started else [wording["closed"]]))


async def retell(preface: list[str], batches: AsyncGenerator[Batch], wording: Wording) -> AsyncGenerator[Piece]:
    """Text that was sent cannot be taken back. After a `reset`, either the same words come again or a note says so."""
    reply, sent, content = Reply(), "", ""
    async with aclosing(batches):
        async for batch in batches:
            reasoning, ending = "", None
            for _, event in batch:
                reply.apply(event["event"], data_of(event))
                reasoning += event["delta"] if event["event"] == "reasoning" else ""
                ending = event if event["event"] in ("done", "error") else ending
            paragraphs = [*preface, *reply.messages.values()]
            paragraphs += [wording["human"]] if reply.handoff and not reply.messages else []
            paragraphs += [wording.question({**reply.approval})] if reply.approval else []
            whole, fresh = "\n\n".join(paragraphs), ""
            if whole.startswith(sent):
                fresh, sent = whole[len(sent) :], whole
            elif ending or not sent.startswith(whole):
                fresh, sent = f"\n\n{wording['restarted']}\n\n{whole}", whole
            content += fresh
            if fresh or reasoning:
                yield Piece(fresh, reasoning)
            if ending:
                yield Piece(usage=usage_of(ending), annotations=annotations(reply, content))


def usage_of(ending: Any) -> dict[str, int]:
    """Raises unless the reply is whole, since the client would take it to be."""
    if ending["event"] == "error":
        # Clients retry a 5xx by themselves.
        raise HttpRefusal(502 if ending["retryable"] else 424, ending["code"], ending["message"])
    if ending["status"] == "cancelled":
        raise Refusal("run_cancelled", "The reply was stopped before its end.")
    return ending["usage"]
