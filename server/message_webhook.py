"""Pushing what each user is to see to `message_webhook_url`: in order within a thread, and at least once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import httpx
import structlog
from psycopg import OperationalError
from psycopg.rows import DictRow

from ..infra import metrics
from ..infra.loops import end_tasks, kept_running
from ..infra.webhooks import TIMEOUT, WebhookFailed, post_webhook
from ..nodes.events import data_of
from ..runtime.backend import Backend
from ..runtime.outbox import Delivery, Outbox
from ..runtime.signals import Watch
from .visibility import visible_event, visible_message

log = structlog.get_logger()

# For new deliveries, and as many again for retries, so that threads which keep failing never crowd out the others.
_AT_ONCE = 64
_POLL_SECONDS = 0.25
_LEASE_SECONDS = TIMEOUT + 5
_LONGEST_PAUSE = 60
_LONGEST_RETRY_AFTER = 600
# These blame the message itself. Any other failure may be the receiver's or its setup's, and so may pass.
_REFUSALS = (400, 410, 413, 422)
_MAX_REFUSALS = 4


@asynccontextmanager
async def pushing_messages(backend: Backend, *, deliver: bool) -> AsyncIterator[None]:
    """While the block lasts, messages are queued if the settings ask for it, and with `deliver` also sent."""
    outbox, wanted = Outbox(backend.runner), bool(backend.settings.message_webhook_url)
    renew = outbox.subscribe if wanted else outbox.unsubscribe

    async def keep_subscription() -> None:
        await asyncio.sleep(60)
        with suppress(OperationalError):
            await renew()

    await renew()
    async with AsyncExitStack() as stack:
        loops = [keep_subscription]
        if wanted and deliver:
            client = await stack.enter_async_context(httpx.AsyncClient(limits=httpx.Limits(max_connections=None)))
            sender = _Sender(backend, outbox, client)
            stack.push_async_callback(sender.drain)
            loops += [sender.send_new, sender.send_again]
        await stack.enter_async_context(kept_running(*loops))
        yield


class _Sender:
    def __init__(self, backend: Backend, outbox: Outbox, client: httpx.AsyncClient) -> None:
        self._settings = backend.settings
        self._outbox = outbox
        self._client = client
        self._new: set[asyncio.Task[None]] = set()
        self._retries: set[asyncio.Task[None]] = set()
        # A delivery's end makes its thread's next one due.
        self._finished = Watch()

    async def send_new(self) -> None:
        while True:
            await self._start(self._new, retries=False)
            await self._finished.wait(_POLL_SECONDS)

    async def send_again(self) -> None:
        while True:
            await self._start(self._retries, retries=True)
            await asyncio.sleep(2 * _POLL_SECONDS)

    async def drain(self) -> None:
        """What is cut off is sent again by another node, or after the next start."""
        if under_way := self._new | self._retries:
            await asyncio.wait(under_way, timeout=min(2, self._settings.drain_timeout))
            await end_tasks(under_way)

    async def _start(self, under_way: set[asyncio.Task[None]], *, retries: bool) -> None:
        with suppress(OperationalError):
            for delivery in await self._outbox.take(_AT_ONCE - len(under_way), _LEASE_SECONDS, retries=retries):
                under_way.add(task := asyncio.create_task(self._attempt(delivery)))
                task.add_done_callback(under_way.discard)

    async def _attempt(self, delivery: Delivery) -> None:
        # Without Postgres, the delivery comes round again when its lease ends.
        with suppress(OperationalError):
            try:
                outcome = await self._send(delivery)
            except WebhookFailed as failure:
                outcome = await self._after_failure(delivery, failure)
            except OperationalError:
                raise
            except Exception:
                # It counts like any failure, or it would block its thread for ever.
                log.exception("a message could not be made ready for the webhook")
                outcome = await self._after_failure(delivery, WebhookFailed("an error of the server's"))
            metrics.MESSAGE_WEBHOOKS.labels(outcome).inc()
            if outcome != "failed":
                await self._outbox.finish(delivery)
                self._finished.changed.set()

    async def _send(self, delivery: Delivery) -> str:
        url, secret = self._settings.message_webhook_url, self._settings.webhook_secret
        assert url and secret
        if (news := await _news(self._outbox, delivery)) is None:
            return "skipped"
        where = {"user_id": delivery.user_id, "thread_id": delivery.thread_id, "agent": delivery.agent}
        payload = {"type": delivery.type, "timestamp": delivery.created_at, "data": where | news}
        await post_webhook(self._client, url, secret, f"msg_{delivery.id}", payload)
        return "delivered"

    async def _after_failure(self, delivery: Delivery, failure: WebhookFailed) -> str:
        refused, left = failure.status in _REFUSALS, self._settings.message_webhook_give_up_after - delivery.age
        about = {"id": f"msg_{delivery.id}", "attempt": delivery.attempts, "reason": str(failure)}
        if delivery.refusals + refused >= _MAX_REFUSALS or left <= 0:
            log.error("a message was dropped, since the webhook's receiver did not take it", **about)
            return "dropped"
        log.warning("the message webhook failed, and is tried again", **about)
        pause = max(min(2 ** (delivery.attempts - 1), _LONGEST_PAUSE), min(failure.retry_after, _LONGEST_RETRY_AFTER))
        await self._outbox.postpone(delivery, min(pause, left), refused=refused)
        return "failed"


async def _news(outbox: Outbox, delivery: Delivery) -> dict[str, Any] | None:
    """What the user may see of it now, whatever `show_internals` says. None if there is nothing left to tell."""
    match delivery.type:
        case "message.created":
            if not (message := await outbox.message(delivery)) or not message["content"]:
                return None
            shown = visible_message(message, internals=False)
            shown.pop("tool_calls", None)
            return {"message": shown | ({"masked": True} if "masked" in message else {})}
        case "approval.requested":
            approval = await outbox.approval(delivery)
            return approval and {"approval": _requested(approval)}
        case "approval.closed":
            closing = await outbox.closing(delivery)
            return closing and {"approval": closing}
        case "run.failed":
            failure = await outbox.failure(delivery)
            return failure and {"run_id": delivery.subject, "error": _visible(failure)}


def _visible(event: Any) -> dict[str, Any]:
    shown = visible_event(event, internals=False)
    assert shown
    return data_of(shown)


def _requested(approval: DictRow) -> dict[str, Any]:
    shown = _visible(approval["event"]) | {"pending": approval["pending"]}
    if approval["forgotten"] or not approval["pending"]:
        # A closed one may have been about forgetting something, and would then quote it.
        shown.pop("value", None)
        shown |= {
            "action_requests": [{"name": each["name"]} for each in shown["action_requests"]],
            "review_configs": [],
        }
    return shown
