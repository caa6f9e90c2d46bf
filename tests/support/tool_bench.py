"""A toolbox on a real database, driven the way the graph and the server drive it."""

import uuid
from dataclasses import dataclass, replace

from scrubjay.infra.messages import now
from scrubjay.tools.caller import Caller

APPROVE = {"type": "approve"}
REJECT = {"type": "reject"}


def edit(name, /, **args):
    return {"type": "edit", "edited_action": {"name": name, "args": args}}


def call(name, /, **args):
    return {"id": f"call_{uuid.uuid4().hex[:8]}", "name": name, "args": args}


async def new_caller(db, user="ada", thread_id="t", claims=None):
    await db.execute("insert into users (id) values (%s) on conflict do nothing", [user])
    thread = await db.value(
        "insert into threads (user_id, name, title) values (%s, %s, '') returning id", [user, thread_id]
    )
    run = await db.value("insert into runs (id, thread) values (%s, %s) returning id", [uuid.uuid4().hex, thread])
    return Caller(user, thread_id, thread, claims or {}, run, 1)


@dataclass
class Proposal:
    bench: "Bench"
    message: dict
    reviews: list
    decisions: list

    @property
    def kinds(self):
        return [review.get("approver", review["kind"]) for review in self.reviews]

    async def decide(self, *decisions, by="user"):
        toolbox, caller = self.bench.toolbox, self.bench.caller
        asked = [position for position, review in enumerate(self.reviews) if review["kind"] == "ask"]
        for position, decision in zip(asked, decisions, strict=True):
            await toolbox.check_decision(self.reviews[position], decision, by.partition(":")[0], caller)
            self.decisions[position] = {**decision, "by": by}
        async with toolbox.db.transaction() as tx:
            await toolbox.record_decisions(tx, caller, self.message["id"], self.reviews, self.decisions, by)
        return self

    async def run(self, on_result=lambda result: None):
        return await self.bench.toolbox.run(self.message, self.reviews, self.decisions, self.bench.caller, on_result)

    async def settle(self):
        toolbox = self.bench.toolbox
        return await toolbox.settle(toolbox.db, self.bench.caller.thread, self.message, "the user stopped the run")


@dataclass
class Bench:
    toolbox: object
    caller: Caller

    async def store(self, message):
        await self.toolbox.db.execute(
            "select append_messages(%s, null, jsonb_build_array(%s::jsonb))",
            # A test may propose arguments that Postgres cannot hold.
            [self.caller.thread, {key: value for key, value in message.items() if key != "tool_calls"}],
        )

    async def propose(self, *calls, earlier=()):
        message = {"id": uuid.uuid4().hex, "role": "assistant", "content": "", "at": now(), "tool_calls": list(calls)}
        await self.store(message)
        reviews = await self.toolbox.review(message, self.caller, list(earlier))
        return Proposal(self, message, reviews, [None] * len(calls))

    async def kind(self, one_call):
        return (await self.propose(one_call)).kinds[0]

    async def result(self, one_call, *decisions, by="user"):
        proposal = await self.propose(one_call)
        if decisions:
            await proposal.decide(*decisions, by=by)
        return (await proposal.run())[0]

    async def elsewhere(self, user="ada", thread_id="other", claims=None):
        return Bench(self.toolbox, await new_caller(self.toolbox.db, user, thread_id, claims))

    async def taken_over(self):
        await self.toolbox.db.execute("update runs set epoch = epoch + 1 where id = %s", [self.caller.run])
        return Bench(self.toolbox, replace(self.caller, epoch=self.caller.epoch + 1))
