"""What every run of one process shares."""

from dataclasses import dataclass

from ..infra.postgres import Database
from ..infra.settings import Settings
from ..memory import Memory
from ..memory.knowledge import Knowledge
from ..models import Models
from ..tools.toolbox import Toolbox


@dataclass(frozen=True)
class Agent:
    settings: Settings
    db: Database
    models: Models
    memory: Memory
    knowledge: Knowledge
    toolbox: Toolbox
    system_prompt: str
