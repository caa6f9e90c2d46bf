"""Why a model call failed, in words that say what to mend."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import orjson

from ..infra.settings.models import OPENAI_URL, ModelChoice, public_url
from ..infra.text import storable


class ModelError(Exception):
    """`retryable` says whether the same request may succeed later. The message never holds a key."""

    def __init__(self, code: str, message: str, retryable: bool = False, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.retryable = retryable
        self.retry_after = retry_after


class ContextOverflow(ModelError):
    def __init__(self, message: str, limit: int | None = None) -> None:
        super().__init__("context_overflow", message)
        self.limit = limit


@dataclass(repr=False)
class Complaint(Exception):
    """What a provider said in place of a reply. It may echo a key, so it never leaves this package."""

    status: int
    body: str
    retry_after: str | None = None


_OVERFLOW = re.compile(
    r"context_(length|window)_exceeded|exceed_context_size|maximum (context|prompt|model) length"
    r"|(exceed\w*|longer than|greater than|too large for) (the |model'?s? |available |max\w* |allowed )*"
    r"(context|token limit|message tokens|input length)|context (size|length|window) (has been |is )?(exceed|only)"
    r"|(prompt|input) (is )?too long|prompt exceeds max length|(input|prompt) token count.{0,20} exceeds"
    r"|range of input length|reduce the length of the messages|context length of only|`max_new_tokens` must be <="
    r"|prompt ?超长",
    re.IGNORECASE,
)
_LIMIT = re.compile(
    r"(?:(?:context|prompt|model|allowed input) length (?:is only|is|of only|of)?|n_ctx\W*|context size|should be \[1,"
    r"|token limit:?|tokens allowed|tokens >|limit of|must be <=) ?\(?(\d[\d,]{2,})|(\d{3,}) maximum context",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"api[ _]key not valid|(invalid|incorrect|valid)[ _-]api[ _-]?key", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient[ _](quota|balance)|arrearage|credit balance", re.IGNORECASE)
_NO_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|no such) model|not a valid model|supported (api )?model names|模型不存在"
    r"|\bmodel (\S+ )?(does not exist|not exist|(is )?not found)|models/\S+ is not found",
    re.IGNORECASE,
)
_FILTERED = re.compile(r"content_filter|data_?inspection_?failed|content exists risk", re.IGNORECASE)
_NO_TOOLS = re.compile(r"not support tools|enable-auto-tool-choice|requires --jinja", re.IGNORECASE)
# A key that the provider has half masked, or one of a gateway's own.
_KEY_LIKE = re.compile(r"\bsk-[\w*.-]{6,}|[\w-]*\*{3,}[\w-]*", re.ASCII)


class Diagnosis:
    """Words the failures of one endpoint. `table` is the setting that describes it, unless it is the chat model."""

    def __init__(self, choice: ModelChoice, table: str | None) -> None:
        url = choice.base_url or OPENAI_URL
        self.name = f"The model {choice.model!r} at {public_url(url)}"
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
        usual = {"base_url": "OPENAI_BASE_URL", "model_api_key": "OPENAI_API_KEY"}
        return usual.get(field, f"SCRUBJAY_{field.upper()}")

    def quote(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return storable(_KEY_LIKE.sub("[hidden]", " ".join(text.split())[:400]))

    def error(self, code: str, what: str, retryable: bool = False, retry_after: float | None = None) -> ModelError:
        return ModelError(code, f"{self.name} {what}", retryable, retry_after=retry_after)

    def explain(self, complaint: Complaint) -> ModelError:
        status, message = complaint.status, _message(complaint.body)
        said = f"It said: {self.quote(message)}" if message.strip() else ""
        # The message has its escapes undone; the body also has the error's code.
        body = f"{message}\n{complaint.body}"

        def error(code: str, what: str, retryable: bool = False) -> ModelError:
            return self.error(code, f"{what} {said}".strip(), retryable, _seconds(complaint.retry_after))

        if status == 401 or _BAD_KEY.search(body):
            return self.error("model_key_refused", f"refused the key. Check {self.setting('model_api_key')}.")
        if status == 402 or _NO_CREDIT.search(body):
            return error("model_quota", "is out of credit or quota. Check the account with the provider.")
        if status == 429:
            return error("model_rate_limited", "is limiting the rate of requests.", True)
        if status == 413 or _OVERFLOW.search(body):
            found = _LIMIT.search(body)
            limit = int((found[1] or found[2]).replace(",", "")) if found else None
            what = f"was sent more than fits its context. Check {self.setting('context_size')}."
            return ContextOverflow(f"{self.name} {what} {said}", limit)
        if _NO_MODEL.search(body):
            return error("model_not_found", f"is not known there. Check {self.setting('model')}.")
        if _FILTERED.search(body):
            return error("content_filtered", "blocked the conversation with its content filter.")
        if _NO_TOOLS.search(body):
            return error("model_bad_request", f"is not set up for tool calls. Check {self.setting('model')}.")
        if status == 403:
            return error("model_key_refused", f"denied access. Check {self.setting('model_api_key')}.")
        if status in (404, 405) or status < 400:
            what = f"gave no chat completion (HTTP {status}). Check {self.setting('base_url')}: most end in /v1."
            return error("model_not_found", what)
        if status >= 500 or status in (408, 409):
            return error("model_unavailable", f"failed (HTTP {status}).", True)
        return error("model_bad_request", f"refused the request (HTTP {status}).")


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


def _seconds(retry_after: str | None) -> float | None:
    """Retry-After is a number of seconds or a date."""
    if retry_after:
        with suppress(ValueError):
            return max(0.0, float(retry_after))
        with suppress(ValueError):
            return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None
