"""One attempt at a reply from one model."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import httpx2
import openai
import structlog
from langchain_openai import ChatOpenAI

from ..infra.settings.models import OPENAI_URL, ModelChoice, ModelSettings, public_url
from ..infra.text import estimate_tokens, storable
from .errors import Complaint, Diagnosis, ModelError
from .stream import Garbled, Listener, Reply, Stream
from .wire import Prompt, Quirk, encode, request_body, suspect_quirk

log = structlog.get_logger()

_DEFAULT_CONTEXT = 32_768
_CONNECT_SECONDS = 5
# After the finish reason only usage is still to come, and after [DONE] only the end of the response.
_USAGE_SECONDS = 2
_CLOSE_SECONDS = 0.1
_MAX_COMPLAINT_BYTES = 64 << 10
# Waking for every token of hundreds of replies would leave no time to begin the next. So a node with many open replies
# lets tokens gather, and reads about this often a second in all.
_READS_PER_SECOND = 1500
_SHORTEST_GATHERING, _LONGEST_GATHERING = 0.02, 0.25
# A read of this size has gathered already.
_LARGE_READ = 8192
_NETWORK_ERRORS = (httpx2.HTTPError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


class ByteStreamChat(ChatOpenAI):
    """ChatOpenAI that hands over the response's bytes.

    The stock `astream` repairs cut-off tool arguments into valid calls, drops reasoning and builds objects per token.
    """

    def sender(self, url: httpx2.URL) -> httpx2.AsyncBaseTransport:
        # The transport itself, proxy included. The client above it would log the URL, which may hold a key.
        http = self.root_async_client._client
        # A proxy from the environment cannot reach a model on this machine.
        return http._transport if url.host in ("localhost", "127.0.0.1", "::1") else http._transport_for_url(url)

    def headers(self, url: httpx2.URL, key: str | None) -> dict[str, str]:
        sdk = self.root_async_client
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity", "User-Agent": sdk.user_agent}
        if key and not url.userinfo:
            headers["Authorization"] = f"Bearer {key}"
        if url.host == urlsplit(OPENAI_URL).hostname:
            account = {"OpenAI-Organization": sdk.organization, "OpenAI-Project": sdk.project}
            headers |= {name: value for name, value in account.items() if value}
        return headers


class Endpoint:
    def __init__(
        self, choice: ModelChoice, table: str | None, settings: ModelSettings, http: httpx2.AsyncClient
    ) -> None:
        base_url = choice.base_url or OPENAI_URL
        key = choice.model_api_key.get_secret_value() if choice.model_api_key else None

        async def own_key() -> str:
            return key or ""

        # Given as a function, the key is never looked up in the environment, and no second, blocking client is built.
        chat = ByteStreamChat(
            model=choice.model, base_url=base_url, api_key=own_key, http_async_client=http, openai_proxy=None
        )
        parts = urlsplit(base_url)
        self._url = httpx2.URL(parts._replace(path=f"{parts.path}/chat/completions").geturl())
        self._transport = chat.sender(self._url)
        self._headers = httpx2.Headers(chat.headers(self._url, key))
        self._parameters = {
            "model": choice.model,
            "temperature": choice.temperature,
            "max_tokens": choice.max_reply_tokens,
            **choice.extra_body,
        }
        self._origin = hashlib.sha256(f"{public_url(base_url)} {choice.model}".encode()).hexdigest()[:12]
        self._quirks: frozenset[Quirk] = frozenset()
        self._settings = settings
        self._open_replies = 0

        self.name = choice.model
        self.diagnosis = Diagnosis(choice, table)
        self.context_size = choice.context_size or (chat.profile or {}).get("max_input_tokens") or _DEFAULT_CONTEXT
        self.max_reply_tokens = min(
            choice.max_reply_tokens or min(4096, self.context_size // 4), self.context_size // 2
        )
        # Until then, by the event loop's clock, a fallback model is asked first.
        self.rests_until = 0.0

    async def reply(self, prompt: Prompt, listener: Listener | None) -> Reply:
        quirks = self._quirks
        while True:
            body = request_body(prompt, self._parameters, self._origin, quirks)
            stream = Stream(listener, prompt.tools)
            try:
                await self._read(encode(body), stream)
                break
            except Complaint as complaint:
                error = self.diagnosis.explain(complaint)
                may_adapt = error.code in ("model_bad_request", "model_unavailable") and not stream.spoke
                quirk = suspect_quirk(complaint, body, quirks) if may_adapt else None
            # Raised out here, so that the provider's own words are not attached as its context.
            if quirk is None:
                raise error
            quirks |= {quirk}
        # Remembered only once it has worked: a guess from one odd request must not degrade all later ones.
        if learned := quirks - self._quirks:
            self._quirks |= learned
            log.info("Adapted to the model's endpoint", model=self.name, quirks=sorted(each.name for each in learned))
        return self._finish(stream, prompt, body)

    async def _read(self, content: bytes, stream: Stream) -> None:
        started = connected = False
        try:
            async with asyncio.timeout(self._settings.first_token_timeout) as clock, self._post(content) as body:
                connected, now = True, asyncio.get_running_loop().time
                async for data in body:
                    if stream.feed(data):
                        started, wait = True, self._settings.stall_timeout
                        if stream.done or stream.finish_reason:
                            wait = _CLOSE_SECONDS if stream.done else _USAGE_SECONDS
                        # Moving the timer costs as much as reading a token, so it may be a little late instead.
                        if not wait <= (clock.when() or 0) - now() <= wait * 1.1 and not clock.expired():
                            clock.reschedule(now() + wait * 1.1)
                        if stream.spoke and not (stream.done or stream.finish_reason) and len(data) < _LARGE_READ:
                            await self._let_tokens_gather(body, stream)
            return stream.end()
        except Garbled:
            failure = self.diagnosis.error("model_bad_response", "sent a stream that cannot be read.", True)
        except (TimeoutError, *_NETWORK_ERRORS) as error:
            if stream.finish_reason or stream.done:
                return stream.end()
            if type(error) is TimeoutError:
                name = "stall_timeout" if started else "first_token_timeout"
                what = f"was silent for {getattr(self._settings, name):g} s (SCRUBJAY_{name.upper()})."
                failure = self.diagnosis.error("model_timeout", what, True)
            elif connected:
                failure = self.diagnosis.error("reply_cut_off", "dropped the connection within its reply.", True)
            else:
                cause = self.diagnosis.quote(str(error) or type(error).__name__)
                what = (
                    f"cannot be reached. Check that it is running, and {self.diagnosis.setting('base_url')}. ({cause})"
                )
                failure = self.diagnosis.error("model_unreachable", what, True)
        raise failure

    async def _let_tokens_gather(self, body: Any, stream: Stream) -> None:
        seconds = min(self._open_replies / _READS_PER_SECOND, _LONGEST_GATHERING, self._settings.stall_timeout / 2)
        if seconds >= _SHORTEST_GATHERING:
            await asyncio.sleep(seconds)
            # Once a connection has broken, aiohttp hands out nothing more, though it may hold the rest of the reply.
            if (received := body._aiohttp_response.content).exception():
                stream.feed(b"".join(received._buffer))

    @asynccontextmanager
    async def _post(self, content: bytes) -> AsyncIterator[httpx2.AsyncByteStream]:
        extensions = {"timeout": {"connect": _CONNECT_SECONDS}}
        request = httpx2.Request("POST", self._url, headers=self._headers, content=content, extensions=extensions)
        response = await self._transport.handle_async_request(request)
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        self._open_replies += 1
        try:
            if response.status_code != 200:
                body, reads = b"", aiter(response.stream)
                while len(body) < _MAX_COMPLAINT_BYTES and (data := await anext(reads, b"")):
                    body += data
                raise Complaint(
                    response.status_code, body.decode(errors="replace"), response.headers.get("Retry-After")
                )
            yield response.stream
        finally:
            self._open_replies -= 1
            # Before the response has ended this closes the connection, which tells the provider to stop.
            await response.stream.aclose()

    def _finish(self, stream: Stream, prompt: Prompt, body: dict[str, Any]) -> Reply:
        if error := self._unfinished(stream.finish_reason):
            raise error
        calls = stream.calls.finish({call["id"] for each in prompt.messages for call in each.get("tool_calls") or ()})
        reply = Reply(stream.content, calls, stream.reasoning)
        if not calls and not reply.content.strip():
            raise self.diagnosis.error("empty_reply", "sent an empty reply.", True)
        if stream.reasoning_field or stream.private or any("provider" in call for call in calls):
            reply.provider = {"origin": self._origin}
            if stream.reasoning_field:
                reply.provider["reasoning_field"] = stream.reasoning_field
            if stream.private:
                reply.provider["fields"] = storable(stream.private)
        reply.usage = {
            "input_tokens": _count(stream.usage.get("prompt_tokens"), [body["messages"], prompt.tools]),
            "output_tokens": _count(stream.usage.get("completion_tokens"), [reply.content, reply.reasoning, calls]),
        }
        return reply

    def _unfinished(self, reason: str | None) -> ModelError | None:
        match reason:
            case "length" | "max_tokens" | "model_length" | "model_context_window_exceeded":
                setting = f"{self.diagnosis.setting('max_reply_tokens')}, or the context of the model's server"
                return self.diagnosis.error(
                    "reply_too_long", f"reached its length limit in mid-reply. Raise {setting}."
                )
            case "sensitive" | "safety" | "recitation" | "refusal":
                return self._unfinished("content_filter")
            case str() if reason.startswith("content_filter"):
                return self.diagnosis.error("content_filtered", "stopped the reply with its content filter.")
            case None | "error" | "abort" | "network_error" | "insufficient_system_resource":
                return self.diagnosis.error("reply_cut_off", "ended its stream before the reply was complete.", True)
        return None


def _count(reported: Any, value: Any) -> int:
    return reported if isinstance(reported, int) and 0 < reported < 1 << 31 else estimate_tokens(encode(value).decode())


def open_http() -> httpx2.AsyncClient:
    # Zero is aiohttp's "no limit"; None would give its default of 100 connections.
    return openai.DefaultAioHttpClient(limits=httpx2.Limits(max_connections=0, keepalive_expiry=30))
