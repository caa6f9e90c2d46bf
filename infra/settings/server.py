"""The server, identity and limits."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr, model_validator
from pydantic_settings import NoDecode


def _as_list(value: Any) -> Any:
    """A variable may give a list as JSON or with commas."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.startswith("[") else [item.strip() for item in value.split(",") if item.strip()]


def _as_origin(text: str) -> str:
    """In the form that a browser sends, since nothing else would ever match."""
    origin = re.sub(r"^(https://.+):443$|^(http://.+):80$", r"\1\2", text.strip().lower().removesuffix("/"))
    if not re.fullmatch(r"\*|null|[a-z][a-z\d+.-]*://([\w.-]+|\[[\da-f:]+\])(:\d+)?", origin, re.ASCII):
        raise ValueError("an origin is a scheme and a host with no path, such as https://shop.example")
    return origin


class ServerSettings(BaseModel):
    host: str = Field(default="127.0.0.1", description="The address to listen on.")
    port: int = Field(default=8000, ge=0, le=65535, description="The port to listen on.")
    prompt: Path | None = Field(default=None, description="A UTF-8 file with the agent's instructions.")
    workers: Annotated[int, Field(ge=1)] | Literal["auto"] = Field(
        default=1, description="Server processes that share the port, or `auto` for one on each core."
    )
    worker: bool = Field(default=True, description="Whether the server also runs background jobs.")
    worker_port: int | None = Field(
        default=None, ge=1, le=65535, description="Where `scrubjay worker` serves /metrics. If unset, it does not."
    )
    thread_retention_days: int | None = Field(
        default=None, ge=1, le=36_500, description="Delete threads that have been idle this long. If unset, none are."
    )
    drain_timeout: float = Field(default=20, ge=0, description="Seconds that runs get to finish here after SIGTERM.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="The least that is logged."
    )

    api_key: SecretStr | None = Field(
        default=None, min_length=1, description="The service key. If unset, one is made and kept in the data folder."
    )
    jwt_secret: SecretStr | None = Field(
        default=None,
        min_length=32,
        description="The secret of HS256 tokens. If unset, it is derived from the service key.",
    )
    jwks_url: str | None = Field(
        default=None, pattern="^https?://", description="Where your identity provider publishes its signing keys."
    )
    jwt_issuer: str = Field(default="scrubjay", description="The `iss` that a token must have.")
    jwt_audience: str = Field(default="scrubjay", description="The `aud` that a token must have.")
    jwt_clients: Annotated[list[str], NoDecode, BeforeValidator(_as_list)] = Field(
        default=[], description="For tokens without an `aud`: the values of `azp` or `client_id` that are accepted."
    )
    jwt_operator_claim: str = Field(
        default="role", min_length=1, description="Where a token lists its roles, such as realm_access.roles."
    )
    jwt_operator_role: str = Field(default="operator", min_length=1, description="The role that makes an operator.")
    show_internals: bool = Field(
        default=False, description="Whether end users see reasoning, tool arguments and results."
    )
    plain_model_for_users: bool = Field(
        default=False, description="Whether an end user's token may use scrubjay-plain, the bare chat model."
    )
    cors_origins: Annotated[list[Annotated[str, AfterValidator(_as_origin)]], NoDecode, BeforeValidator(_as_list)] = (
        Field(default=[], description="Origins whose pages may call the API and embed the widget.")
    )
    trusted_proxies: Annotated[list[str], NoDecode, BeforeValidator(_as_list)] = Field(
        default=[], description="Addresses or networks whose X-Forwarded-For is believed, or * for all."
    )

    max_body_bytes: int = Field(default=1_000_000, ge=1, description="The largest request body.")
    max_upload_bytes: int = Field(default=64_000_000, ge=1, description="The largest import or document.")
    max_message_chars: int = Field(default=100_000, ge=1, description="The longest message.")
    max_steps: int = Field(default=25, ge=1, description="Model calls in one run.")
    runs_per_minute: int = Field(default=120, ge=1, description="Runs a minute for a user with a token of their own.")
    service_runs_per_minute: int = Field(
        default=6000, ge=1, description="Runs a minute for a user behind the service key."
    )
    requests_per_minute: int = Field(
        default=1200, ge=1, description="Other requests a minute on one node, for a caller with a token of their own."
    )
    service_requests_per_minute: int = Field(
        default=60_000, ge=1, description="Other requests a minute on one node, for a caller behind the service key."
    )
    caller_share: float = Field(
        default=0.05,
        gt=0,
        le=1,
        description="The part of a busy node's time for one caller's costly requests. 1 is all.",
    )
    max_live_runs: int = Field(default=2000, ge=1, description="Runs at once on one node.")
    daily_token_budget: int | None = Field(
        default=None, ge=1, description="The model's tokens for each user in a UTC day, with background work."
    )

    window_turns: int = Field(default=20, ge=2, description="About how many turns the model sees word for word.")
    window_tokens: int = Field(
        default=16_000, ge=256, description="The most tokens that earlier turns take in a prompt."
    )

    handoff: bool = Field(default=False, description="Whether operators are there to take conversations.")
    handoff_timeout: float = Field(
        default=600,
        gt=0,
        description="Seconds without a word from an operator until the agent takes the conversation back.",
    )
    review: bool = Field(default=False, description="Whether a reviewer scores each reply before the user sees it.")
    review_threshold: float = Field(
        default=0.7, ge=0, le=1, description="A reply that scores less is held for an operator."
    )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.jwks_url and "jwt_issuer" not in self.model_fields_set:
            raise ValueError("jwks_url needs jwt_issuer, the `iss` of your provider's tokens")
        if self.review and not self.handoff:
            raise ValueError("review needs handoff, since a held reply goes to an operator")
        return self
