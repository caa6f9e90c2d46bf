"""What every run of one process shares."""

from dataclasses import dataclass

from ..infra.postgres import Database
from ..infra.settings import Settings
from ..knowledge import Knowledge
from ..memory import Memory
from ..models import Models
from ..tools.toolbox import Toolbox
from .tool_choice import ToolChooser


@dataclass(frozen=True)
class Agent:
    settings: Settings
    db: Database
    models: Models
    memory: Memory
    knowledge: Knowledge
    toolbox: Toolbox
    tool_chooser: ToolChooser
    system_prompt: str
