"""The agents of one server. The top-level settings are the agent `default`."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from .knowledge import WebAddress
from .models import ModelChoice, ModelObject
from .tools import Conditions, McpServer, Policy

DEFAULT_AGENT = "default"

Name = Annotated[str, StringConstraints(pattern=r"^[\w-]{1,40}$")]


class AgentTable(BaseModel):
    """An `[agents.NAME]` table. What it leaves out the agent lacks, except the model, which is the chat model."""

    # A misspelt `allow` must not open the agent to everybody.
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    description: str = ""
    prompt: Path | None = None
    tools: list[Path] = []
    installed_tools: bool = False
    mcp_servers: dict[str, McpServer] = {}
    docs: Path | None = None
    docs_url: WebAddress | None = None
    model: str | ModelChoice | ModelObject | None = None
    policy: dict[str, Policy] = {}
    graph: str | None = None
    transfer_to: list[Name] = []
    allow: Conditions = {}
    # The agent `default` has this from the top-level setting, so it is open wherever there are visitors.
    visitors: bool = False


class AgentSettings(BaseModel):
    description: str = Field(default="", description="What the agent is for. Users and other agents read it.")
    graph: str | None = Field(default=None, description="FILE:NAME of your own graph, from `scrubjay.build_graph`.")
    transfer_to: list[Name] = Field(default=[], description="An agent to which this one may transfer a conversation.")
    allow: Conditions = Field(default={}, description="Tests on a caller's claims. Default: any signed-in user.")
    agents: dict[Name, AgentTable] = Field(default={}, description="Further agents, by name.")
    project: str | None = Field(
        default=None, max_length=200, description="Keeps this project's runs and jobs from others on the same stores."
    )

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if DEFAULT_AGENT in self.agents:
            raise ValueError(
                f"agents.{DEFAULT_AGENT}: the top-level settings are that agent, so put its settings there"
            )
        for name, table in ((DEFAULT_AGENT, self), *self.agents.items()):
            for target in table.transfer_to:
                if target == name or target not in (DEFAULT_AGENT, *self.agents):
                    raise ValueError(f"transfer_to of the agent {name} names {target!r}, which is no other agent")
        return self
