"""Announcing what waits for an operator, signed as the Standard Webhooks specification says."""

import base64
import hmac
import time

import httpx
import orjson

from ..backend import Backend


class WebhookFailed(Exception):
    """Says nothing of the URL, which often holds a secret."""


async def announce(backend: Backend, interrupt_id: str) -> None:
    """Raises if the receiver does not answer 2xx, so that the job is retried for as long as the item waits."""
    url, secret = backend.settings.webhook_url, backend.settings.webhook_secret
    if not (url and secret):
        return
    # Ids only: a receiver is often a chat room, and what was said is one authorised request away.
    item = await backend.db.row(
        """select i.id, kind, user_id, name as thread_id, i.created_at, expires_at
           from interrupts i join threads t on t.id = i.thread where i.id = %s and closed_at is null""",
        [interrupt_id],
    )
    if item is None:
        return
    body = orjson.dumps({"type": f"inbox.{item['kind']}", "timestamp": item["created_at"], "data": item})
    sent_at = str(int(time.time()))
    key = secret.get_secret_value()
    key = base64.b64decode(key.removeprefix("whsec_")) if key.startswith("whsec_") else key.encode()
    signature = hmac.digest(key, f"{interrupt_id}.{sent_at}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": interrupt_id,
        "webhook-timestamp": sent_at,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    try:
        async with httpx.AsyncClient(timeout=10) as client:
            response = await client.post(url.get_secret_value(), content=body, headers=headers)
    except httpx.HTTPError as error:
        raise WebhookFailed(type(error).__name__) from None
    if not response.is_success:
        raise WebhookFailed(f"status {response.status_code}")
