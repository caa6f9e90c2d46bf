"""A bridge between Scrubjay and the direct messages of a Slack app. See docs/messages.md.

    pip install slack-sdk standardwebhooks
    uvicorn --factory scrubjay.examples.bridge.slack:create_app --port 8100

It stores nothing. Scrubjay knows a repeat by its Idempotency-Key, and each post carries its webhook's id as metadata.

A bridge for another channel should do what this one does. It checks the signatures of both sides, and sends
`on_busy: "interrupt"` so that a user can write during a reply. It escapes the reply, so that this cannot mention
people, and sends a click as the user who clicked, so that nobody else can approve.
"""

import asyncio
import html
import json
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs
from weakref import WeakValueDictionary

import httpx
from fastapi import FastAPI, HTTPException, Request
from slack_sdk.errors import SlackApiError
from slack_sdk.signature import SignatureVerifier
from slack_sdk.web.async_client import AsyncWebClient
from standardwebhooks import Webhook, WebhookVerificationError

# The Slack user U123 is Scrubjay's user `slack:U123`, and has one thread.
PREFIX, THREAD = "slack:", "slack"
# Slack takes 50 blocks, and 3,000 characters in each. Escaping can make a text five times as long.
MOST_SECTIONS, SECTION = 48, 600
OUTCOMES = {"approve": "Approved.", "edit": "Approved with changes.", "reject": "Rejected."}
# Slack's errors that no later attempt would mend.
HOPELESS = {"user_not_found", "user_not_visible", "user_disabled", "cannot_dm_bot", "channel_not_found", "is_archived"}
HOPELESS |= {"invalid_blocks", "msg_too_long", "message_not_found", "cant_update_message", "edit_window_closed"}


class Bridge:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.slack = AsyncWebClient(env["SLACK_BOT_TOKEN"], env.get("SLACK_API_URL", AsyncWebClient.BASE_URL))
        self.slack_signature = SignatureVerifier(env["SLACK_SIGNING_SECRET"])
        secret = env["SCRUBJAY_WEBHOOK_SECRET"]
        self.webhook = Webhook(secret if secret.startswith("whsec_") else secret.encode())
        self.url, self.key = env["SCRUBJAY_URL"], env["SCRUBJAY_API_KEY"]
        self.locks = WeakValueDictionary[str, asyncio.Lock]()

    async def on_slack_event(self, request: Request) -> dict[str, str]:
        payload = json.loads(await self.signed_by_slack(request))
        event = payload.get("event", {})
        # Edits have a subtype, and our own posts a bot_id.
        is_new = event.get("type") == "message" and event.get("subtype") in (None, "file_share")
        if is_new and event.get("channel_type") == "im" and "bot_id" not in event and event.get("text"):
            body = {"message": as_typed(event["text"]), "on_busy": "interrupt"}
            await self.start_run(event["user"], "messages", body, f"{event['channel']}-{event['ts']}")
        return {"challenge": payload["challenge"]} if payload["type"] == "url_verification" else {}

    async def on_slack_click(self, request: Request) -> None:
        payload = json.loads(parse_qs(await self.signed_by_slack(request))["payload"][0])
        if payload["type"] == "block_actions":
            button = payload["actions"][0]
            interrupt, count = button["value"].split()
            body = {"interrupt_id": interrupt, "decisions": [{"type": button["action_id"]}] * int(count)}
            # As whoever clicked, so Scrubjay refuses anybody but the user who was asked.
            await self.start_run(payload["user"]["id"], "resume", body, f"{interrupt}-{button['action_id']}")

    async def signed_by_slack(self, request: Request) -> str:
        body = await request.body()
        try:
            if self.slack_signature.is_valid_request(body, dict(request.headers)):
                return body.decode()
        except (ValueError, TypeError):
            pass  # a header or a body that is not even well formed
        raise HTTPException(401)

    async def start_run(self, user: str, action: str, body: dict[str, Any], key: str) -> None:
        """The run goes on without us, and what it says comes back through the webhook."""
        headers = {"Authorization": f"Bearer {self.key}", "X-User-Id": PREFIX + user, "Idempotency-Key": key}
        async with (
            httpx.AsyncClient(base_url=self.url, headers=headers, timeout=30) as http,
            http.stream("POST", f"/v1/threads/{THREAD}/{action}", json=body) as response,
        ):
            if response.is_success:
                return
            if response.is_server_error:
                raise HTTPException(503)  # Slack sends an event again
            error = json.loads(await response.aread())["error"]
        await self.post_once(user, key, error["message"])

    async def on_scrubjay_event(self, request: Request) -> None:
        try:
            payload = self.webhook.verify(await request.body(), dict(request.headers))
        except WebhookVerificationError:
            raise HTTPException(401) from None
        data = payload["data"]
        if data["user_id"].startswith(PREFIX) and data["thread_id"] == THREAD:
            try:
                await self.relay(data["user_id"].removeprefix(PREFIX), request.headers["webhook-id"], payload)
            except SlackApiError as error:
                # After a 503 Scrubjay tries again. A 422 makes it go on to the next message.
                status = 422 if error.response.get("error") in HOPELESS else 503
                wait = {"Retry-After": error.response.headers.get("Retry-After", "0")}
                raise HTTPException(status, headers=wait) from None

    async def relay(self, user: str, id: str, payload: dict[str, Any]) -> None:
        message, approval = payload["data"].get("message", {}), payload["data"].get("approval", {})
        match payload["type"]:
            # A reply is stopped when the user writes again, and the next one answers both.
            case "message.created" if not message.get("stopped"):
                speaker = f"{message['name']}: " if "name" in message else ""
                await self.post_once(user, id, speaker + message["content"])
            case "run.failed":
                await self.post_once(user, id, payload["data"]["error"]["message"])
            # Only an approval that the user can still answer has `review_configs`.
            case "approval.requested" if approval["review_configs"]:
                await self.post_once(user, approval["interrupt_id"], "Your approval is needed.", question(approval))
            case "approval.closed":
                channel, asked = await self.find_post(user, approval["interrupt_id"])
                if asked and asked["blocks"][-1]["type"] == "actions":
                    outcome = OUTCOMES.get(next(iter(approval["decisions"]), ""), "No longer open.")
                    blocks = [*asked["blocks"][:-1], section(outcome)]
                    await self.slack.chat_update(channel=channel, ts=asked["ts"], text=outcome, blocks=blocks)

    async def post_once(self, user: str, id: str, text: str, blocks: list[Any] | None = None) -> None:
        async with self.locks.setdefault(user, asyncio.Lock()):
            channel, earlier = await self.find_post(user, id)
            if not earlier:
                await self.slack.chat_postMessage(
                    channel=channel,
                    text=html.escape(text, quote=False),
                    blocks=blocks,
                    mrkdwn=False,
                    # A preview would fetch whatever address the model was talked into writing.
                    unfurl_links=False,
                    unfurl_media=False,
                    metadata={"event_type": "scrubjay_post", "event_payload": {"id": id}},
                )

    async def find_post(self, user: str, id: str) -> tuple[str, Any]:
        """The user's channel, and our post with this id if it is among the latest there."""
        opened: Any = await self.slack.conversations_open(users=user)
        channel = opened["channel"]["id"]
        history: Any = await self.slack.conversations_history(channel=channel, include_all_metadata=True, limit=100)
        ours = (each for each in history["messages"] if each.get("metadata", {}).get("event_payload") == {"id": id})
        return channel, next(ours, None)


def as_typed(text: str) -> str:
    """Slack turns an address into `<mailto:a@b.c|a@b.c>`, and escapes &, < and >."""
    return html.unescape(re.sub(r"<(?:mailto:|tel:)?([^@#!|>][^|>]*)(?:\|[^>]*)?>", r"\1", text))


def section(text: str) -> dict[str, Any]:
    return {"type": "section", "text": {"type": "plain_text", "text": html.escape(text, quote=False), "emoji": False}}


def question(approval: dict[str, Any]) -> list[dict[str, Any]]:
    requests = approval["action_requests"]
    text = "\n\n".join(f"{each['description']}\n{json.dumps(each['args'], ensure_ascii=False)}" for each in requests)
    parts, choices = [text[at : at + SECTION] for at in range(0, len(text), SECTION)], ["approve", "reject"]
    if len(parts) > MOST_SECTIONS:
        # Nobody may approve what they cannot read.
        parts, choices = ["The request is too long to be shown here."], ["reject"]
    value = f"{approval['interrupt_id']} {len(requests)}"
    buttons = [
        {"type": "button", "action_id": each, "text": {"type": "plain_text", "text": each.title()}, "value": value}
        for each in choices
    ]
    return [*map(section, parts), {"type": "actions", "elements": buttons}]


def create_app(env: Mapping[str, str] = os.environ) -> FastAPI:
    bridge, app = Bridge(env), FastAPI(openapi_url=None)
    app.post("/slack/events")(bridge.on_slack_event)
    app.post("/slack/clicks")(bridge.on_slack_click)
    app.post("/scrubjay")(bridge.on_scrubjay_event)
    return app
