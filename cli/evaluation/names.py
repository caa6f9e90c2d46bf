"""Checking the tools that dialogues name. A misspelt one under `not_calls` would be a check that cannot fail."""

from collections.abc import Iterable, Iterator
from typing import Any

from ...infra.settings import Settings
from .dialogues import Dialogue, Scene
from .reading import Source, Steps, did_you_mean


def unknown_names(dialogue: Dialogue, source: Source, tools: dict[str, Any], settings: Settings) -> Iterator[str]:
    """`tools` has the schema of each tool's arguments."""
    if dialogue.agent not in (agents := list(settings.of_each_agent())):
        yield f"{source.place('agent')}: there is no agent `{dialogue.agent}`. {did_you_mean(dialogue.agent, agents)}"
    for steps, tool, arguments in _named(dialogue):
        if tool not in tools:
            hint = "Expect a handoff with `handoff: true`." if tool == "handoff" else did_you_mean(tool, list(tools))
            yield f"{source.place(*steps)}: the agent has no tool `{tool}`. {hint}"
        elif not tools[tool].get("additionalProperties") and (known := list(tools[tool].get("properties", {}))):
            for name in arguments:
                if name not in known:
                    yield f"{source.place(*steps)}: {tool} has no argument `{name}`. {did_you_mean(name, known)}"
    for number, turn in enumerate(dialogue.turns):
        if turn.handoff and not settings.handoff:
            yield f"{source.place('turns', number, 'handoff')}: needs `handoff = true` in the settings."


def _named(dialogue: Dialogue) -> Iterator[tuple[Steps, str, Iterable[str]]]:
    yield from _stood_in_for(dialogue, ())
    for number, turn in enumerate(dialogue.turns):
        yield from _stood_in_for(turn, ("turns", number))
        for field in ("calls", "not_calls", "writes", "approval"):
            for each in getattr(turn, field) or []:
                if each.tool:
                    yield ("turns", number, field), each.tool, each.args


def _stood_in_for(scene: Scene, steps: Steps) -> Iterator[tuple[Steps, str, Iterable[str]]]:
    for field in ("results", "errors"):
        for tool in getattr(scene, field):
            yield (*steps, field, tool), tool, ()
