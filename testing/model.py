"""The scripted model's HTTP server."""

import asyncio
import inspect
import json
import re
import socket
import threading
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Any, Literal, Self

import orjson
import structlog
from aiohttp import web
from pydantic import BaseModel

from .answers import Answer, Call, Failure, Raw, Refusal, Reply, emptiest, fail, reply
from .cache import PromptCache
from .request import Request
from .sending import send_failure, send_raw, send_reply
from .wires import WIRES, Wire, access, chat

log = structlog.get_logger()


class ScriptedModel:
    """A server for OpenAI's and Anthropic's APIs on loopback, in a thread, for as long as the `with` block lasts.

    A chat request gets the next answer of the script or, once that is used up, what `respond` returns. If there is
    neither, or a rule raises, the request fails, and so does the `with` block when it ends.

    Like a provider, it refuses malformed requests and reports cached tokens. Those rules come from the providers' docs,
    SDKs and public error reports, and have not been compared with the live services.

    Args:
        port: A fixed port, in place of any free one.
        name: The name in `/v1/models`.
        api_key: Any other key gets 401.
        context_size: A longer prompt gets an overflow error.
        require_reasoning: On Chat Completions, tool calls must come back with `reasoning_content`.
        alternate_roles: The user and the assistant must take turns.
        unsupported: Request parameters, or types of `response_format`, that get 400.
        keep_requests: False for long runs. Nothing is then recorded or cached, and a failed rule is only logged.
        apis: The others of "chat", "responses" and "anthropic" get 404.
        tools_need_responses: Like current GPT models, refuse tools on Chat Completions and name `/v1/responses`.
        blocked: A prompt with one of these words gets DeepSeek's content filter error.
        truncate_at: Like Ollama, drop the oldest messages of a longer prompt, with no error.
        call_ids: With "kimi", ids look like `functions.recall:0`, and any other form is refused.
        most_images: A prompt with more is refused. 0 is a model without vision.
    """

    def __init__(
        self,
        *,
        port: int = 0,
        name: str = "scripted",
        api_key: str | None = None,
        context_size: int | None = None,
        require_reasoning: bool = False,
        alternate_roles: bool = False,
        unsupported: Collection[str] = (),
        keep_requests: bool = True,
        apis: Collection[str] = tuple(WIRES),
        tools_need_responses: bool = False,
        blocked: Collection[str] = (),
        truncate_at: int | None = None,
        call_ids: Literal["kimi"] | None = None,
        most_images: int | None = None,
    ) -> None:
        if unknown := set(apis) - WIRES.keys():
            raise ValueError(f"`apis` takes a list of names from {list(WIRES)}, not {sorted(unknown)}.")
        self.port = port
        self.name = name
        self.api_key = api_key
        self.context_size = context_size
        self.require_reasoning = require_reasoning
        self.alternate_roles = alternate_roles
        self.unsupported = unsupported
        self.keep_requests = keep_requests
        self.apis = apis
        self.tools_need_responses = tools_need_responses
        self.blocked = blocked
        self.truncate_at = truncate_at
        self.call_ids = call_ids
        self.most_images = most_images

        self.respond: Callable[[Request], Answer | Awaitable[Answer]] | None = None
        # From texts to their vectors, for `/v1/embeddings`.
        self.embed: Callable[[list[str]], Any] | None = None
        self.requests: list[Request] = []
        self.structured_requests: list[Request] = []
        # Why requests were refused. Those requests are in neither list above.
        self.refused: list[str] = []
        # How many requests the client hung up on.
        self.aborted = 0
        # How many Responses requests the provider would have stored.
        self.stored = 0

        self._cache = PromptCache()
        self._script: deque[Answer] = deque()
        self._structured: dict[str, Any] = {}
        self._mistakes: list[Exception] = []

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def script(self, *answers: Answer) -> None:
        """Add answers, one for each request to come."""
        self._script.extend(answers)

    def on_structured(self, name: str, rule: Any) -> None:
        """Answer calls for the schema class `name` with a value, or with what `rule(request)` returns."""
        self._structured[name] = rule

    def reset(self) -> None:
        """Forget the script, the rules, the requests and the cache, so that one model can serve many tests."""
        mistakes, self._mistakes = self._mistakes, []
        self.respond = None
        self.aborted = self.stored = 0
        self._cache = PromptCache()
        for kept in (self._script, self._structured, self.requests, self.structured_requests, self.refused):
            kept.clear()
        if mistakes:
            raise mistakes[0]

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", self.port), backlog=2048)
        self.port = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=[listener], name="scripted-model", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        if self._mistakes and kind is None:
            raise self._mistakes[0]

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        app = web.Application(client_max_size=64 << 20)
        for root in ("/v1", "/openai/v1", "/openai/deployments/{deployment}"):
            app.router.add_post(f"{root}/chat/completions", partial(self._complete, "chat"))
            app.router.add_post(f"{root}/embeddings", self._embeddings)
        for root in ("/v1", "/openai/v1", "/openai"):
            app.router.add_post(f"{root}/responses", partial(self._complete, "responses"))
            app.router.add_get(f"{root}/models", self._models)
        app.router.add_post("/v1/messages", partial(self._complete, "anthropic"))
        runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=2048).start()
        await self._stop.wait()
        await runner.cleanup()

    async def _models(self, http: web.Request) -> web.Response:
        api = "anthropic" if "anthropic-version" in http.headers else "chat"
        if failure := access.find_fault(http, api, self.api_key):
            return send_failure(WIRES[api], failure)
        return web.json_response({"object": "list", "data": [{"id": self.name, "object": "model"}]})

    async def _embeddings(self, http: web.Request) -> web.Response:
        if failure := access.find_fault(http, "chat", self.api_key):
            return send_failure(chat, failure)
        if self.embed is None:
            return send_failure(chat, fail(404, "Set `embed` on the ScriptedModel to serve embeddings."))
        given = (await http.json())["input"]
        texts = [given] if isinstance(given, str) else given
        if not all(isinstance(text, str) for text in texts):
            return send_failure(chat, fail(400, "'input' must be strings."))
        vectors = await _apply(self.embed, texts)
        if isinstance(vectors, Failure):
            return send_failure(chat, vectors)
        data = [
            {"object": "embedding", "index": index, "embedding": [float(number) for number in vector]}
            for index, vector in enumerate(vectors)
        ]
        return web.json_response({"object": "list", "model": self.name, "data": data})

    async def _complete(self, api: str, http: web.Request) -> web.StreamResponse:
        wire = WIRES[api]
        if api not in self.apis:
            return send_failure(WIRES[next(iter(self.apis), "chat")], access.not_found(http))
        request = access.find_fault(http, api, self.api_key) or self._read(api, http, await http.read())
        if isinstance(request, Failure):
            if self.keep_requests:
                self.refused.append(request.message)
            return send_failure(wire, request)
        self.stored += api == "responses" and request.body.get("store") is not False
        prefixes = {}
        if self.keep_requests:
            prefixes = self._cache.look_up(request, *wire.cache_points(request))
            (self.structured_requests if request.schema else self.requests).append(request)
        try:
            match answer := await self._answer(request):
                case Failure():
                    return send_failure(wire, answer)
                case Raw():
                    return await send_raw(http, wire, answer)
                case Reply():
                    self._cache.keep(prefixes)
                    return await send_reply(http, wire, request, answer, self._new_call_ids(wire, request, answer))
        except (asyncio.CancelledError, ConnectionError):
            if not self._stop.is_set():
                self.aborted += 1
            raise asyncio.CancelledError from None

    def _read(self, api: str, http: web.Request, body: bytes) -> Request | Failure:
        wire = WIRES[api]
        try:
            request = Request(orjson.loads(body), http.headers, api, http.path)
            wire.read(request)
            self._check_calls(wire, request)
            self._check_options(request)
            if self.truncate_at and request.tokens > self.truncate_at:
                request = request.truncated(self.truncate_at)
            if self.context_size and request.tokens > self.context_size:
                return wire.overflow(request.tokens, self.context_size)
        except Refusal as refusal:
            return refusal.failure
        except orjson.JSONDecodeError:
            return fail(400, "The body is not valid JSON.")
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            return fail(400, f"This is not a valid request: {error!r}")
        return request

    def _check_calls(self, wire: Wire, request: Request) -> None:
        for message in request.messages:
            for call in message.get("tool_calls") or ():
                if self.call_ids != "kimi":
                    wire.check_call_id(call["id"])
                elif not re.fullmatch(rf"functions\.{re.escape(call['function']['name'])}:\d+", call["id"]):
                    raise Refusal(f"Tool call id {call['id']!r} does not have the form functions.NAME:INDEX.")

    def _check_options(self, request: Request) -> None:
        if self.require_reasoning and request.api == "chat":
            chat.require_reasoning(request)
        if self.tools_need_responses and request.api == "chat":
            chat.refuse_tools(request)
        if self.alternate_roles:
            chat.require_alternation(request)
        for name in self.unsupported:
            if name in request.body or name == request.response_format.get("type"):
                raise Refusal(f"Unsupported parameter: '{name}'.", code="unsupported_parameter", param=name)
        if self.most_images is not None and len(request.images) > self.most_images:
            # As vLLM and OpenAI word these.
            too_many = f"At most {self.most_images} image(s) may be provided in one prompt."
            blind = "Invalid content type. image_url is only supported by certain models."
            raise Refusal(too_many if self.most_images else blind)
        if any(word in request.text for word in self.blocked):
            raise Refusal("Content Exists Risk", code="invalid_request_error")  # As DeepSeek words it.

    def _new_call_ids(self, wire: Wire, request: Request, answer: Reply) -> list[str]:
        if self.call_ids != "kimi":
            return [f"{wire.CALL_PREFIX}_{uuid.uuid4().hex[:24]}" for _ in answer.calls]
        # Kimi numbers a call by how many it can see before it.
        earlier = sum(len(message.get("tool_calls") or ()) for message in request.messages)
        return [f"functions.{each.name}:{index}" for index, each in enumerate(answer.calls, earlier)]

    async def _answer(self, request: Request) -> Reply | Failure | Raw:
        try:
            match answer := await self._choose(request):
                case str():
                    return reply(answer)
                case Call():
                    return reply(calls=[answer])
                case list():
                    return reply(calls=answer)
                case Reply() | Failure() | Raw():
                    return answer
            raise TypeError(f"An answer is text, call(), reply(), fail() or raw(), not {type(answer).__name__}.")
        except Exception as mistake:
            if self.keep_requests:
                self._mistakes.append(mistake)
            else:
                log.error("The scripted model has no answer", error=type(mistake).__name__)
            # A 400, so that the client does not retry.
            return fail(400, f"The scripted model has no answer: {mistake!r}")

    async def _choose(self, request: Request) -> Any:
        if schema := request.schema:
            if schema["title"] not in self._structured:
                return json.dumps(emptiest(schema, schema))
            value = await _apply(self._structured[schema["title"]], request)
            if isinstance(value, BaseModel):
                return value.model_dump_json()
            return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value
        if self._script:
            return await _apply(self._script.popleft(), request)
        if self.respond:
            return await _apply(self.respond, request)
        raise AssertionError(f"The script is used up, but the model was asked: {request.last_user_text[-200:]!r}")


async def _apply(rule: Any, argument: Any) -> Any:
    value = rule(argument) if callable(rule) else rule
    return await value if inspect.isawaitable(value) else value
