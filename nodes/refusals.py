"""What a turn does when the provider's content filter refuses its prompt."""

from ..models import ContentFiltered
from .context import Context
from .prompt import TurnPrompt, text_of


async def can_go_on_without(refusal: ContentFiltered, context: Context, prompt: TurnPrompt) -> bool:
    """True if the cause is older text, such as a memory, which the next prompt will leave out.

    Otherwise the cause is what this turn has just added. The turn then fails, and that text is marked as refused.
    """
    screen, turn = context.agent.models.chat.screen, prompt.shown[-1]
    if refusal.mid_reply:
        context.refused += [context.partial["id"]] if context.partial else []
        return False
    # The prompt only grows within a turn, so everything before the last step has passed once.
    newest = turn[max((place for place, message in enumerate(turn) if message["role"] == "assistant"), default=0) :]
    suspects = [message for message in newest if message is turn[0] or screen.allows(text_of(message))]
    if await screen.find_refused(map(text_of, suspects)):
        context.refused += [message["id"] for message in suspects if not screen.allows(text_of(message))]
    elif await screen.find_refused(prompt.texts):
        return True
    elif not await screen.refuses([prompt.system]):
        # Nothing is refused by itself, so it was the newest text that tipped the balance.
        context.refused += [message["id"] for message in suspects]
    return False
