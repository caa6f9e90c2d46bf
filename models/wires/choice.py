"""Which wires an endpoint may speak, at which URL and with which headers."""

import os
import re
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

from ...infra.settings.models import ANTHROPIC_URL, OPENAI_URL, Api, ModelChoice
from ..azure import is_azure, key_headers
from ..transport import Route, Transport
from .anthropic import VERSION, AnthropicWire
from .base import Wire
from .chat import ChatWire
from .responses import ResponsesWire

_DEPLOYMENT = re.compile(r"/openai/deployments/([^/]+)$")
_ENDINGS: dict[str, Api] = {"responses": "responses", "messages": "anthropic"}


def likely_apis(choice: ModelChoice) -> list[Api]:
    """The best guess first. The others are tried if the endpoint has never taken that one."""
    if choice.model_api:
        return [choice.model_api]
    url = urlsplit(choice.base_url or OPENAI_URL)
    if named := _ENDINGS.get(url.path.rpartition("/")[2]):
        return [named]
    if url.hostname == urlsplit(ANTHROPIC_URL).hostname or url.path.removesuffix("/v1").endswith("/anthropic"):
        return ["anthropic"]
    if _is_openai(url) or is_azure(url):
        return ["responses", "chat"]
    # A gateway often passes Anthropic's own API through, and only that has signed thinking.
    return ["anthropic", "chat"] if choice.name.startswith("claude") else ["chat"]


def open_wire(api: Api, choice: ModelChoice, transport: Transport) -> Wire:
    url = urlsplit(choice.base_url or OPENAI_URL)
    path = url.path.removesuffix("/responses").removesuffix("/messages")
    key = choice.model_api_key.get_secret_value() if choice.model_api_key else None
    if api == "anthropic":
        headers = {"anthropic-version": VERSION} | ({"x-api-key": key} if key else {})
        url = url._replace(path=f"{path.removesuffix('/v1')}/v1/messages")
        return AnthropicWire(choice, Route(url.geturl(), headers), transport)

    headers = key_headers(url.geturl(), key)
    if _is_openai(url):
        account = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
        headers |= {header: os.environ[name] for header, name in account.items() if os.environ.get(name)}
    elif is_azure(url):
        deployment = _DEPLOYMENT.search(path)
        if deployment and api == "responses":
            choice, path = choice.model_copy(update={"model": deployment[1]}), path[: deployment.start()] + "/openai"
        if not path or path.endswith("/openai"):
            # The v1 API serves every deployment, and refuses a dated version.
            query = urlencode([pair for pair in parse_qsl(url.query) if pair[0] != "api-version"])
            url, path = url._replace(query=query), path.removesuffix("/openai") + "/openai/v1"
    if api == "responses":
        return ResponsesWire(choice, Route(url._replace(path=f"{path}/responses").geturl(), headers), transport)
    wire = ChatWire(choice, Route(url._replace(path=f"{path}/chat/completions").geturl(), headers), transport)
    wire.may_store = _is_openai(url)
    return wire


def _is_openai(url: SplitResult) -> bool:
    return f".{url.hostname}".endswith(".api.openai.com")
