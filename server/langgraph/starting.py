"""What a request for a run means: a new message, an edit, another answer, or a decision."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fastapi import Request
from psycopg.rows import DictRow
from pydantic import ValidationError

from ...infra.errors import Refusal, not_found
from ...infra.giving_way import aside_if_many
from ...infra.messages import request_context
from ...runtime import labels, timeline
from ...runtime.admission import Started
from ...runtime.approvals import Answer, Value, not_pending
from ...runtime.client_files import with_files_stored
from ...runtime.client_history import History, Said
from ...runtime.conversations import NewMessage
from ..bodies import check_numbers
from ..identity import MAX_ID_LENGTH
from ..routes.chat import Decisions, charge_for_retry, check_context, check_length, run_request
from ..routes.common import backend_of
from . import Lines
from .bodies import Command, RunBody, check_new_thread_id, not_implemented
from .messages import Given, read_messages
from .states import interrupt_id, position_of

_SECONDS_IN_LINE = 60


@dataclass(frozen=True)
class Begun:
    started: Started
    thread_id: str
    # The messages that came with the request.
    given: Sequence[Given] = ()


async def start(request: Request, thread_id: str | None, body: RunBody) -> Begun:
    body.refuse("interrupt_before", "interrupt_after", "webhook", "after_seconds")
    body.checkpoint.refuse("checkpoint_ns")
    if thread_id is not None and not 0 < len(thread_id) <= MAX_ID_LENGTH:
        raise Refusal("invalid_request", f"A thread's id has 1 to {MAX_ID_LENGTH} characters.")
    if thread_id is None and body.on_completion == "delete":
        raise not_implemented("Deleting a run's thread when it ends")
    return await _Start(request, thread_id or "", body).run()


class _Start:
    def __init__(self, request: Request, thread_id: str, body: RunBody) -> None:
        self._request, self._body, self._options = request, body, body.config.configurable
        self._backend = backend_of(request)
        self._conversations, self._db = self._backend.conversations, self._backend.db
        self._ask = run_request(request, thread_id, agent=body.assistant_id)
        self._interrupts = body.multitask_strategy in ("interrupt", "rollback")
        self._give_up = time.monotonic() + _SECONDS_IN_LINE
        # Chat front ends built on agent-chat-ui put it into the input.
        context = body.context or body.input.get("context")
        self._context = context if isinstance(context, dict) else None

    async def run(self) -> Begun:
        body, name = self._body, self._ask.thread_id
        if body.assistant_id:
            self._ask.require_agent(body.assistant_id)
        check_context(self._context)
        given = [] if body.input.get("messages") in (None, []) else await read_messages(body.input["messages"])
        if body.input and "messages" not in body.input:
            raise Refusal("invalid_request", "`input` must have `messages`.")
        if given and body.command:
            raise Refusal("invalid_request", "Send either `input` or `command`.")
        # After a checkpoint, a message that stood in line would be taken for an edit of the one before it.
        if name and given and body.multitask_strategy == "enqueue" and not body.goes_back_to:
            return await self._enqueue(given)
        return await self._begin(given)

    async def _enqueue(self, given: list[Given]) -> Begun:
        lines: Lines = self._request.app.state.thread_lines
        async with lines.setdefault((self._ask.user, self._ask.thread_id), asyncio.Lock()):
            while True:
                try:
                    return await self._begin(given)
                except Refusal as refusal:
                    if refusal.code != "thread_busy" or time.monotonic() >= self._give_up:
                        raise
                # A request on another node was quicker. This one has been counted.
                self._ask = replace(self._ask, per_minute=None)

    async def _begin(self, given: list[Given]) -> Begun:
        body, name = self._body, self._ask.thread_id
        thread = await labels.find(self._db, self._ask.user, name) if name else None
        if name and not thread and body.if_not_exists == "reject":
            raise not_found("thread")
        if not (thread and thread["id"]):
            return await self._open(given)
        if body.command:
            started = await self._obey(thread, body.command)
        elif resumed := await self._resume_for_parent(thread):
            started = resumed
        else:
            started = await (self._say(thread, given) if given else self._answer_again(thread))
        return Begun(started, name, given)

    async def _open(self, given: list[Given]) -> Begun:
        """The first message of a thread, or a run that names none."""
        name = check_new_thread_id(self._ask.thread_id)
        if not given:
            raise Refusal("invalid_request", "There is no conversation to go on with. Send `input.messages`.")
        if name and len(given) == 1:
            return Begun(await self._send(given, None), name, given)
        said = await aside_if_many(
            given, lambda: [each.as_said() for each in given[:-1] if each.role == "user" or each.text.strip()]
        )
        details: Any = {"context": self._context, "timezone": self._options.timezone, "memory": self._options.memory}
        history = History([*said, self._checked(given[-1:])], thread_id=name or None, **details)
        entered = await self._backend.exchanges.send(replace(self._ask, thread_id=""), history)
        assert entered.started, "a new message supersedes an approval"
        return Begun(entered.started, entered.thread.name, given)

    async def _say(self, thread: DictRow, given: list[Given]) -> Started:
        """The thread knows its own past, so of a history only the last message counts."""
        new = given if all(each.role == "user" for each in given) else given[-1:]
        ids = [each.id for each in new if each.id]
        known = await timeline.questions_with_ids(self._db, thread["id"], ids) if ids else {}
        old = known.get(new[-1].id or "")
        new = [*(each for each in new[:-1] if each.id not in known), new[-1]]
        if checkpoint := self._body.goes_back_to:
            old = old or (await self._after(thread, checkpoint)).question
        elif old and await self._repeats(old, new):
            return await self._repeat(thread, old)
        elif not old and thread["status"] == "busy" and self._body.multitask_strategy == "rollback":
            last = await timeline.question_through(self._db, thread["id"])
            old = last if last and last["run"] == thread["run"] else None
        await self._wait_for_live_run(thread)
        return await self._send(new, thread["run"], old["id"] if old else None)

    async def _repeats(self, old: DictRow, new: list[Given]) -> bool:
        """Whether the words are the same. What is stored may be what a hook has made of them."""
        text = _text_of(new)
        return text == old["content"] or await self._conversations.screened(self._ask, text) == old["content"]

    async def _repeat(self, thread: DictRow, old: DictRow) -> Started:
        """A message that comes again gets the answer that it has, unless that failed."""
        last = await timeline.question_through(self._db, thread["id"])
        is_last = last is not None and last["id"] == old["id"]
        if is_last and thread["run_status"] in ("failed", "cancelled", None):
            return await self._retry(interrupt_if_busy=False)
        if is_last:
            return Started(thread["id"], thread["run"])
        if old["run"] and await timeline.runs(self._db, thread["id"], run=old["run"]):
            return Started(thread["id"], old["run"])
        raise Refusal("invalid_request", "The thread has gone on since this message. Give a new message a new id.")

    async def _retry(self, *, interrupt_if_busy: bool) -> Started:
        started = await self._conversations.retry(self._ask, interrupt_if_busy=interrupt_if_busy)
        await charge_for_retry(self._request, started)
        return started

    def _checked(self, new: list[Given]) -> Said:
        files = tuple(file for each in new for file in each.files(strict=True))
        said = Said("user", _text_of(new), new[-1].id or "", files)
        if not (files or said.text.strip()):
            raise Refusal("invalid_request", "The user's message is empty.")
        check_length(self._request, said.text)
        return said

    async def _send(self, new: list[Given], after_run: str | None, replaces: str | None = None) -> Started:
        said, ask, options = self._checked(new), self._ask, self._options
        if said.id and not replaces and not self._body.goes_back_to:
            # Two copies of a request may both find that the thread does not have its message yet.
            ask = replace(ask, idempotency_key=f"message:{after_run}:{said.id}", body=said.text)
        if said.files:
            ask = await self._conversations.count(ask)
            [said] = (await with_files_stored(self._conversations.files, self._db, ask.user, History([said]))).said
        files = list(said.attachments)
        message = NewMessage(said.text, options.timezone, options.memory, self._context, replaces, files, said.id)
        return await self._conversations.send(ask, message, interrupt_if_busy=self._interrupts)

    async def _answer_again(self, thread: DictRow) -> Started:
        """With no input, a run goes on from its checkpoint. Here a turn can only be answered from its start."""
        question, last = None, await timeline.question_through(self._db, thread["id"])
        if checkpoint := self._body.goes_back_to:
            sequel, seq = await self._after(thread, checkpoint), position_of(checkpoint)
            question = await timeline.question_through(self._db, thread["id"], seq)
            if not (question and question["seq"] == seq):
                between_turns = not sequel.seq or (sequel.question and sequel.question["seq"] == sequel.seq)
                question = sequel.question if between_turns else question
        if not question and thread["run_status"] in ("failed", "cancelled"):
            question = last
        if not (question and last):
            raise Refusal(
                "invalid_request", "Nothing is left to run. Send `input`, `command` or an earlier `checkpoint`."
            )
        await self._wait_for_live_run(thread)
        if question["id"] == last["id"]:
            return await self._retry(interrupt_if_busy=self._interrupts)
        # Without what has been forgotten, which would otherwise be remembered anew.
        text, details = (question["masked"] or question)["content"], question["details"]
        id = details.get("client_id", question["id"])
        again = NewMessage(text, context=request_context(details), replaces=question["id"], client_id=id)
        return await self._conversations.send(self._ask, again, interrupt_if_busy=self._interrupts)

    async def _after(self, thread: DictRow, checkpoint: str) -> timeline.Sequel:
        if sequel := await timeline.sequel(self._db, thread["id"], position_of(checkpoint)):
            return sequel
        raise not_found("checkpoint")

    async def _wait_for_live_run(self, thread: DictRow) -> None:
        if thread["status"] == "busy" and self._body.multitask_strategy == "enqueue":
            self._ask = await self._conversations.count(self._ask)
            await self._backend.runner.wait_for_end(thread["id"], thread["run"], self._give_up - time.monotonic())

    async def _obey(self, thread: DictRow, command: Command) -> Started:
        ends = command.goto in ("__end__", ["__end__"]) and command.resume is None
        if command.update or (command.goto and not ends):
            raise not_implemented("A command's `update` or `goto`")
        if not ends and "resume" not in command.model_fields_set:
            raise Refusal("invalid_request", "`command` must have `resume`.")
        approval, _ = await self._backend.exchanges.users_approval(thread["id"], [])
        if not approval:
            raise not_pending()
        if ends:
            await self._conversations.cancel(thread["id"])
            return Started(thread["id"], await self._conversations.threads.run_or_latest(thread["id"], None) or "")
        resume = command.resume
        if isinstance(resume, dict) and resume and all(map(_is_an_id, resume)):
            if resume.keys() != {interrupt_id(approval)}:
                raise not_pending()
            resume = resume[interrupt_id(approval)]
        return await self._decide(approval, resume)

    async def _resume_for_parent(self, thread: DictRow) -> Started | None:
        """A graph that is resumed runs its `RemoteGraph` again with the same input, and the answers in its config."""
        if not (answers := self._options.resumed_with):
            return None
        approval, _ = await self._backend.exchanges.users_approval(thread["id"], [])
        if approval and interrupt_id(approval) in answers:
            return await self._decide(approval, answers[interrupt_id(approval)])
        return None

    async def _decide(self, approval: Any, resume: Any) -> Started:
        check_numbers(resume)
        answer = Value(resume) if "value" in approval else _decisions(resume)
        return await self._conversations.resume(self._ask, approval["interrupt_id"], answer)


def _text_of(messages: list[Given]) -> str:
    return "\n\n".join(each.text for each in messages)


def _is_an_id(key: str) -> bool:
    return len(key) == 32 and not key.strip("0123456789abcdef")


def _decisions(resume: Any) -> Answer:
    match resume:
        case {"decisions": list(given)} if all(isinstance(each, dict) for each in given):
            # JavaScript's clients send this in either spelling, or in both.
            spelt = [
                {key.replace("editedAction", "edited_action"): value for key, value in each.items()} for each in given
            ]
            try:
                return Decisions.model_validate({"decisions": spelt}).as_json()
            except ValidationError:
                pass
    message = '`resume` is {"decisions": [...]}, with one {"type": "approve", "edit" or "reject"} for each action.'
    raise Refusal("invalid_decision", message)
