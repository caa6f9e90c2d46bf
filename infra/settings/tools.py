"""Tools and who may run them."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    model_validator,
)

Approver = Literal["none", "user", "operator"]
Risk = Literal["low", "medium", "high"]
Remember = Literal["never", "thread", "always"]
Scalar = bool | int | float | str
Seconds = Annotated[float, Field(gt=0, le=365 * 86400)]
# One text for every language, or a text for each.
Words = str | dict[Literal["en", "zh"], str]

_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}


def _names_the_caller(source: str) -> str:
    if not re.fullmatch(r"user_id|claims\..+", source):
        raise ValueError('it must be "user_id", or a claim such as "claims.email"')
    return source


# Something verified about the caller.
CallerValue = Annotated[str, AfterValidator(_names_the_caller)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class _Table(BaseModel):
    # A misspelt key must not quietly loosen a policy.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


class Bounds(_Table):
    """What a number must be like. Every test that is given must hold."""

    below: float | None = None
    at_most: float | None = None
    at_least: float | None = None
    above: float | None = None

    @model_validator(mode="after")
    def _tests_something(self) -> Self:
        if all(test is None for _, test in self):
            raise ValueError(f"a condition needs one of {', '.join(type(self).model_fields)}")
        return self


class Condition(Bounds):
    """The same for any value."""

    one_of: list[Scalar] | None = None
    none_of: list[Scalar] | None = None
    matches: re.Pattern[str] | None = None
    # For a list, such as a token's roles. The other tests must hold for each item.
    includes: Scalar | None = None


def _bare_value_means_equal(value: Any) -> Any:
    if isinstance(value, dict | Condition):
        return value
    return {"one_of": value if isinstance(value, list) else [value]}


Conditions = dict[str, Annotated[Condition, BeforeValidator(_bare_value_means_equal)]]


def _in_seconds(period: Any) -> Any:
    if not isinstance(period, str):
        return period
    if not (found := re.fullmatch(rf"\s*(\d+)\s*({'|'.join(_UNITS)})s?\s*", period, re.IGNORECASE)):
        raise ValueError('a period is a number of seconds, or text such as "30 minutes", "24 hours" or "7 days"')
    return int(found[1]) * _UNITS[found[2].lower()]


class Rule(_Table):
    when: Conditions = {}
    claims: Conditions = {}
    # Of this call and the user's others within `period`: the sums of arguments, and the number of calls.
    total: dict[str, Bounds] = {}
    calls: Bounds | None = None
    period: Annotated[Seconds, BeforeValidator(_in_seconds)] | None = None
    approver: Approver | None = None
    # True, or the reason that the model is given.
    deny: bool | str = False

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.when or self.claims or self.total or self.calls):
            raise ValueError("a rule needs `when` or `claims`, or keeps a `total` or counts `calls`")
        if (self.total or self.calls) and not self.period:
            raise ValueError('a rule with `total` or `calls` needs a `period`, such as "24 hours"')
        if self.period and not (self.total or self.calls):
            raise ValueError("a rule with a `period` needs `total` or `calls`")
        if (self.approver is not None) == bool(self.deny):
            raise ValueError("a rule needs either `approver` or `deny`")
        return self


class Policy(_Table):
    """How one tool is treated: the options of `@tool`, and the keys of a `[policy.NAME]` table."""

    read_only: bool = False
    # Unset, nobody approves a read and the user approves a write.
    approver: Approver | None = None
    deny: bool | str = False
    rules: list[Rule] = []
    remember: Remember = "never"
    risk: Risk | None = None
    target: str | None = None
    effect: str | None = None
    # What the widget shows to customers in place of the tool's name, its `effect` and its arguments' names.
    title: Words | None = None
    explanation: Words | None = None
    labels: dict[str, Words] = {}
    approval_timeout: Seconds | None = None
    timeout: Seconds | None = None
    idempotent: bool = False
    background: bool = False
    # Whether anonymous visitors are offered it.
    visitors: bool = False
    # Arguments that the server fills in from the caller's identity.
    bind: dict[str, CallerValue] = {}

    @property
    def longest_period(self) -> float:
        """0 if no rule keeps a total."""
        return max((rule.period or 0 for rule in self.rules), default=0)

    @property
    def repeatable(self) -> bool:
        """Whether a call that a crash interrupted may run again."""
        return self.idempotent or self.read_only

    @property
    def only_looks(self) -> bool:
        """A background tool does more, since its result opens a turn."""
        return self.read_only and not self.background


class McpServer(_Table):
    """One entry of `mcpServers`: a command to start, or a URL."""

    # The same file often serves other programs, which add keys of their own.
    model_config = ConfigDict(extra="ignore")

    command: str | None = None
    args: list[str] = []
    env: dict[str, SecretStr] = {}
    cwd: Path | None = None
    url: SecretStr | None = None
    headers: dict[str, SecretStr] = {}
    type: Literal["stdio", "http", "streamable-http", "streamable_http", "streamableHttp"] | None = None
    disabled: bool = False
    trust_hints: bool = False
    # What each call says about its user, as keys of `_meta` and as HTTP headers. By default, nothing.
    caller_meta: dict[str, CallerValue] = {}
    caller_headers: dict[HeaderName, CallerValue] = {}

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("an MCP server needs either `command` or `url`")
        if self.caller_headers and self.url is None:
            raise ValueError("a server on stdio gets no headers; use `caller_meta`")
        return self


class ToolSettings(BaseModel):
    tools: list[Path] = Field(default=[], description="A Python file of tools. Can be given more than once.")
    installed_tools: bool = Field(default=True, description="Load the tools and hooks that installed packages offer.")
    mcp_servers: dict[str, McpServer] = Field(
        default={},
        validation_alias=AliasChoices("SCRUBJAY_MCP_SERVERS", "mcpServers"),
        description="MCP servers by name, each with a `command` or a `url`.",
    )
    mcp_config: Path | None = Field(default=None, description="A JSON file with an `mcpServers` object.")
    policy: dict[str, Policy] = Field(default={}, description="Who approves what, by the tool's name or SERVER/TOOL.")
    approval_timeout: Seconds = Field(
        default=300, description="Seconds until an approval that the user has not answered is rejected."
    )
    operator_approval_timeout: Seconds = Field(
        default=8 * 3600, description="Seconds until an approval that no operator has answered is rejected."
    )
    hook_timeout: Seconds = Field(default=10, description="Seconds until a hook that has not returned has failed.")
    max_tool_result_chars: int = Field(default=16_000, ge=200, description="A longer tool result is cut, with a note.")
