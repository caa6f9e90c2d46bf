"""Why a model call failed, in words that say what to mend."""

import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import orjson

from ..infra.settings.models import ANTHROPIC_URL, ModelChoice, public_url
from ..infra.text import storable
from ..infra.usage import Usage


class ModelError(Exception):
    """`retryable` says whether the same request may succeed later. The message never holds a key."""

    def __init__(self, code: str, message: str, retryable: bool = False, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.retryable = retryable
        self.retry_after = retry_after
        # Whether the provider is at a limit or overloaded, so that a quick retry would fail too.
        self.busy = False
        # Set if the provider charges for the request all the same.
        self.usage: Usage | None = None


class ContextOverflow(ModelError):
    def __init__(self, message: str, limit: int | None = None) -> None:
        super().__init__("context_overflow", message)
        self.limit = limit


class ContentFiltered(ModelError):
    """The provider's filter refused the prompt or, if `mid_reply`, what the model had begun to say."""

    def __init__(self, message: str) -> None:
        super().__init__("content_filtered", message)
        self.mid_reply = False


class Garbled(Exception):
    """The bytes are not a stream of the wire's events."""


@dataclass(repr=False)
class Disconnected(Exception):
    """The connection could not be made or, if `answered`, broke within the reply."""

    answered: bool
    cause: str


@dataclass(repr=False)
class ProviderError(Exception):
    """What a provider said in place of a reply. It may echo a key, so it never leaves this package."""

    status: int
    body: str
    retry_after: str | None = None

    @classmethod
    def within_stream(cls, event: dict[str, Any]) -> Self:
        """An error that came after the status 200, so its own code must tell what kind it is."""
        error = event.get("error") or event
        code = (error.get("code") or error.get("type")) if isinstance(error, dict) else None
        named = 429 if "rate_limit" in str(code) else 529 if "overloaded" in str(code) else 500
        status = code if isinstance(code, int) and 400 <= code < 600 else named
        return cls(status, json.dumps(event, ensure_ascii=False))


_OVERFLOW = re.compile(
    r"context_(length|window)_exceeded|exceed_context_size|maximum (context|prompt|model) length"
    r"|(exceed\w*|longer than|greater than|too large for) (the |model'?s? |available |max\w* |allowed )*"
    r"(context|token limit|message tokens|input length)|context (size|length|window) (has been |is )?(exceed|only)"
    r"|(prompt|input)( is| token length)? too long|prompt exceeds max length|(input|prompt) token count.{0,20} exceeds"
    r"|range of input length|reduce the length of the messages|context length of only|`max_new_tokens` must be <="
    r"|prompt ?超长",
    re.IGNORECASE,
)
_LIMIT = re.compile(
    r"(?:(?:context|prompt|model|allowed input) length (?:is only|is|of only|of)?|n_ctx\W*|context size|should be \[1,"
    r"|token limit ?:?|tokens allowed|tokens >|limit of|must be <=) ?\(?(\d[\d,]{2,})|(\d{3,}) maximum context",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"api[ _]key not valid|(invalid|incorrect|valid)[ _-]api[ _-]?key", re.IGNORECASE)
# Providers report an empty account as 400, 402, 403 or 429.
_NO_CREDIT = re.compile(
    r"insufficient[ _]balance|arrearage|credit.balance|credits are depleted|exceeded_current_quota|billoverdue|欠费"
    r"|free (allocated quota|tier).{0,30}(exceeded|exhausted)|(spend|billing_hard)_limit|usage.limits?(_exceeded|\.)"
    # DashScope sends this code, and OpenAI's very sentence, for its limit of tokens a minute.
    r"|openai\.com.*insufficient_quota|insufficient_quota.*openai\.com",
    re.IGNORECASE | re.DOTALL,
)
_WAIT = re.compile(r"(?:try again|retry) (?:in|after) (\d+(?:\.\d+)?) ?s", re.IGNORECASE)
_NO_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|no such) model|not a valid model|supported (api )?model names|模型不存在"
    r"|\bmodel (\S+ )?(does not exist|not exist|(is )?not found)|models/\S+ is not found",
    re.IGNORECASE,
)
_FILTERED = re.compile(
    r"content[_ ](filter|policy|management policy)|data_?inspection_?failed|content exists risk|inappropriate content"
    r"|considered high risk|unsafe or sensitive content|不安全或敏感内容|flagged (as|for)|flagged_input"
    r"|new_sensitive|may contain sensitive information|censorship_blocked"
    r"|\b(invalid_prompt|bio_policy|cyber_policy)\b",
    re.IGNORECASE,
)
_NAMES_RESPONSES = re.compile(r"v1/responses|responses api", re.IGNORECASE)
# A field of the request, and the setting that fills it.
_FIELDS = {"temperature": "temperature", r"max_(\w+_)?tokens": "max_reply_tokens"}
_NO_TOOLS = re.compile(r"not support tools|enable-auto-tool-choice|requires --jinja", re.IGNORECASE)
# A key that the provider has half masked, one of a gateway's own, or the login in a proxy's URL.
_KEY_LIKE = re.compile(r"\bsk-[\w*.-]{6,}|[\w-]*\*{3,}[\w-]*|(?<=://)\S+(?=@)", re.ASCII)


class Diagnosis:
    """Words the failures of one endpoint. `table` is the setting that describes it, unless it is the chat model."""

    def __init__(self, choice: ModelChoice, table: str | None) -> None:
        url = choice.base_url or ""
        self.name = f"The model {choice.name!r}" + (f" at {public_url(url)}" if url else "")
        self._choice = choice
        self._table = table
        parts = urlsplit(url)
        credentials = [choice.model_api_key and choice.model_api_key.get_secret_value(), parts.password]
        # Short parts of a URL are words like "v1"; hiding them would only garble the message.
        others = [parts.username or "", *(value for _, value in parse_qsl(parts.query)), *parts.path.split("/")]
        secrets = [each for each in credentials if each and len(each) > 3] + [each for each in others if len(each) > 7]
        forms = {form for each in secrets for form in (each, unquote(each), quote(each, safe=""), quote(each))}
        self._secrets = sorted(forms, key=len, reverse=True)

    def setting(self, field: str) -> str:
        if self._table:
            return f"{field} in {self._table}"
        vendor = "ANTHROPIC" if self._choice.base_url == ANTHROPIC_URL else "OPENAI"
        usual = {"base_url": f"{vendor}_BASE_URL", "model_api_key": f"{vendor}_API_KEY"}
        return usual.get(field, f"SCRUBJAY_{field.upper()}")

    def quote(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return storable(_KEY_LIKE.sub("[hidden]", " ".join(text.split())[:400]))

    def error(self, code: str, what: str, retryable: bool = False, retry_after: float | None = None) -> ModelError:
        return ModelError(code, f"{self.name} {what}", retryable, retry_after=retry_after)

    def explain(self, complaint: ProviderError, tool: str | None = None) -> ModelError:
        """`tool` is the name of a tool that the complaint is about."""
        status, message = complaint.status, _message(complaint.body)
        said = f"It said: {self.quote(message)}" if message.strip() else ""
        # The message has its escapes undone; the body also has the error's code.
        body = f"{message}\n{complaint.body}"
        if tool:
            body = re.sub(rf"\b{re.escape(tool)}\b", "", body)

        def error(code: str, what: str, retryable: bool = False) -> ModelError:
            failure = self.error(code, f"{what} {said}".strip(), retryable, _seconds(complaint))
            failure.busy = status in (429, 503, 529)
            return failure

        if status == 401 or _BAD_KEY.search(body):
            return self.error("model_key_refused", f"refused the key. Check {self.setting('model_api_key')}.")
        if "in_flight_budget" in body:
            # OpenRouter holds credit back for open requests, and frees it when they end.
            status = 429
        if status == 402 or _NO_CREDIT.search(f"{body} {self.name}"):
            return error("model_quota", "is out of credit or quota. Check the account with the provider.")
        if status == 429:
            return error("model_rate_limited", "is limiting the rate of requests.", True)
        if status == 413 or _OVERFLOW.search(body):
            found = _LIMIT.search(body)
            limit = int((found[1] or found[2]).replace(",", "")) if found else None
            what = f"was sent more than fits its context. Check {self.setting('context_size')}."
            return ContextOverflow(f"{self.name} {what} {said}", limit)
        if names_responses(complaint):
            return error("model_bad_request", f"needs the Responses API. Check {self.setting('model_api')}.")
        if _NO_MODEL.search(body):
            return error("model_not_found", f"is not known there. Check {self.setting('model')}.")
        if _FILTERED.search(body):
            return ContentFiltered(f"{self.name} refused this with its content filter. {said}".strip())
        if _NO_TOOLS.search(body):
            return error("model_bad_request", f"is not set up for tool calls. Check {self.setting('model')}.")
        if status == 403:
            return error("model_key_refused", f"denied access. Check {self.setting('model_api_key')}.")
        if status in (404, 405) or status < 400:
            check = f"Check {self.setting('base_url')}, of which most end in /v1, and {self.setting('model_api')}."
            return error("model_not_found", f"gave no reply at this address (HTTP {status}). {check}")
        if status >= 500 or status in (408, 409):
            return error("model_unavailable", f"failed (HTTP {status}).", True)
        return error("model_bad_request", f"refused the request (HTTP {status}).{self._setting_named_in(body)}")

    def _setting_named_in(self, complaint: str) -> str:
        fields = dict.fromkeys(map(re.escape, self._choice.extra_body), "extra_body") | _FIELDS
        named = [setting for field, setting in fields.items() if re.search(rf"\b{field}\b", complaint)]
        return f" Check {self.setting(named[0])}." if named else ""


def names_responses(complaint: ProviderError) -> bool:
    """Whether this is Chat Completions sending us to the Responses API."""
    return bool(_NAMES_RESPONSES.search(complaint.body)) and "chat" in complaint.body.lower()


def _message(body: str) -> str:
    try:
        value = orjson.loads(body)
    except orjson.JSONDecodeError:
        return "(a web page)" if body.lstrip().startswith("<") else body
    if isinstance(value, list) and value:
        value = value[0]
    for key in ("error", "message", "detail"):
        if isinstance(value, dict) and value.get(key):
            value = value[key]
    return str(value)


def _seconds(complaint: ProviderError) -> float | None:
    """Retry-After is a number of seconds or a date. Gemini and Azure say it in the message."""
    if header := complaint.retry_after:
        with suppress(ValueError):
            return max(0.0, float(header))
        with suppress(ValueError):
            return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    # Kimi names one second for a limit that lasts a minute, so a short wait is not believed.
    said = _WAIT.search(complaint.body)
    return float(said[1]) if said and float(said[1]) > 2 else None
