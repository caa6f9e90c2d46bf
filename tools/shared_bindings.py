"""A binding in one agent's policy holds for every agent that has the tool, since a forgotten one would leak data."""

from collections.abc import Iterable

from ..infra.settings.tools import McpServer, Policy, ToolSettings
from .binding import hide
from .definition import Tool
from .mcp_config import configured_servers


def shared_bindings(
    settings: ToolSettings, servers: dict[str, McpServer], agents: Iterable[ToolSettings]
) -> dict[str, Policy]:
    """What the agents bind, under each key for which this agent's policy has no `bind`. The first agent wins."""
    shared: dict[str, Policy] = {}
    for agent in agents:
        theirs = configured_servers(agent)
        for key, table in agent.policy.items():
            server, slash, tool = key.partition("/")
            address = _address(theirs[server]) if slash and server in theirs else None
            # This agent may know the same MCP server by another name.
            for name in (key, *(f"{name}/{tool}" for name, each in servers.items() if _address(each) == address)):
                if table.bind and "bind" not in settings.policy.get(name, Policy()).model_fields_set:
                    shared[name] = Policy(bind=table.bind | shared.get(name, Policy()).bind)
    return shared


def _address(server: McpServer) -> object:
    return server.url or (server.command, server.args)


def as_far_as_it_fits(shared: Policy | None, tool: Tool) -> Policy:
    """Another agent's tool of this name may be another function, with other arguments."""
    bind = {
        path: source
        for path, source in (shared.bind if shared else {}).items()
        if path in tool.injected or hide(tool.parameters, path, source)
    }
    return Policy(bind=bind | tool.policy.bind)
