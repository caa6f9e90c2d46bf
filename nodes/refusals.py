"""What a turn does when the provider's content filter refuses its prompt."""

from ..models import ContentFiltered, ModelError
from ..models.screen import Screen
from .prompt import TurnPrompt, text_of


class TurnRefused(ModelError):
    """The filter refuses what this turn has just added. The runtime marks those messages as it commits."""

    def __init__(self, refusal: ContentFiltered, message_ids: list[str]) -> None:
        super().__init__(refusal.code, refusal.message)
        self.message_ids = message_ids


async def leave_out_refused(refusal: ContentFiltered, screen: Screen, prompt: TurnPrompt, reply_id: str) -> None:
    """Returns if the cause is older text, such as a memory, which the next prompt will leave out."""
    if refusal.mid_reply:
        raise TurnRefused(refusal, [reply_id])
    turn = prompt.shown[-1]
    # The prompt only grows within a turn, so everything before the last step has passed once.
    newest = turn[max((place for place, message in enumerate(turn) if message["role"] == "assistant"), default=0) :]
    suspects = [message for message in newest if message is turn[0] or screen.allows(text_of(message))]
    if await screen.find_refused(map(text_of, suspects)):
        raise TurnRefused(refusal, [message["id"] for message in suspects if not screen.allows(text_of(message))])
    if not await screen.find_refused(prompt.texts):
        # Nothing is refused by itself. Unless our own instructions are, the newest text tipped the balance.
        raise TurnRefused(refusal, [] if await screen.refuses([prompt.system]) else [each["id"] for each in suspects])
