"""One agent's resources, which all its runs share."""

from dataclasses import dataclass

from ..infra.postgres import Database
from ..infra.settings import Settings
from ..knowledge import Documents
from ..memory import Memory
from ..models import Models
from ..tools.toolbox import Toolbox
from .tool_choice import ToolChooser


@dataclass(frozen=True)
class Agent:
    name: str
    # The server's settings, with this agent's own in place of the top-level ones.
    settings: Settings
    db: Database
    models: Models
    memory: Memory
    knowledge: Documents
    toolbox: Toolbox
    tool_chooser: ToolChooser
    instructions: str

    @property
    def holds_text_back(self) -> bool:
        """Whether a reply must be checked whole before anybody sees a word of it."""
        return self.settings.review or self.toolbox.hooks.has_reply
