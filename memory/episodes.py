"""The jobs that write a thread's episodes: their actions by code, and then their stories."""

import asyncio
from dataclasses import dataclass
from uuid import UUID

from psycopg.rows import DictRow

from ..infra.postgres import Database
from ..infra.text import estimate_tokens, writes_chinese
from ..infra.usage import used_for
from ..infra.users import lock_user
from ..models import Model
from . import stored_episodes, summary_prompts
from .batches import clip, cost, drain, fitting, room
from .stored_episodes import Episode
from .summary_turns import Turn, as_line, as_turns, says_something, shown, start_of

# In tokens: a story, the opening that stands in for one, and a conversation whose own messages tell it as briefly.
STORY, _OPENING, _TRIVIAL = 200, 50, 60


async def record_actions(db: Database, thread: int, *, idle: bool = False) -> None:
    """Make what the agent has done recallable. An `idle` thread's last stretch is finished too."""
    if user := await db.value("select lay_out_episodes(%s, %s)", [thread, None if idle else 0]):
        async with db.transaction() as tx:
            await lock_user(tx, user)
            await stored_episodes.settle(tx, user, thread)


@dataclass
class _Due:
    user: str
    timezone: str | None
    episode: Episode
    messages: list[DictRow]
    # Whether another is due after it.
    more: bool
    # Of all the above, to tell at the end whether it is still so.
    digest: str


class StoryWriting:
    """Writes the stories that are due in one thread. Each call sees its own stretch, and nothing else."""

    def __init__(self, db: Database, model: Model, thread: int) -> None:
        self.db = db
        self.model = model
        self.thread = thread
        self.room = room(model, summary_prompts.EPISODE)
        # The model's last answer and what it was shown. If only the actions have changed meanwhile, the story stands.
        self._told: tuple[list[DictRow], str] | None = None

    async def run(self, attempts: int = 0) -> None:
        await drain(self._load, self._digest, self._set_aside, attempts)

    async def _load(self, _: int) -> tuple[list[_Due], bool]:
        [row] = await self.db.rows("select due, md5(due::text) as digest from due_episode(%s) due", [self.thread])
        if (due := row["due"]) is None:
            return [], False
        stored = due.pop("episode")
        episode = Episode.of(stored | {"memory": stored["memory"] and UUID(stored["memory"])})
        return [_Due(**due, episode=episode, digest=row["digest"])], due["more"]

    async def _digest(self, batch: list[_Due]) -> bool:
        return await self._write(batch[0], with_model=batch[0].episode.uses_model)

    async def _set_aside(self, due: _Due) -> None:
        await self._write(due, with_model=False)

    async def _write(self, due: _Due, *, with_model: bool) -> bool:
        episode = due.episode
        if episode.state == "due":
            episode.story, episode.borrowed, episode.state = await self._story(due, with_model), [], "written"
        saving = [due.user, self.thread, due.digest, *stored_episodes.to_save([episode])]
        return await self.db.value("select save_due_episode(%s, %s, %s, %s, %s)", saving)

    async def _story(self, due: _Due, with_model: bool) -> str:
        if self._told and self._told[0] == due.messages:
            return self._told[1]
        opening, turns = await asyncio.to_thread(self._read, due)
        if not (with_model and turns):
            return opening
        with used_for("import" if due.messages[-1]["run"] is None else "episode"):
            question = {"turns": shown(turns)}
            answer = await self.model.structured_from(summary_prompts.EPISODE, question, summary_prompts.Episode)
        self._told = due.messages, as_line(answer.episode, STORY) or opening
        return self._told[1]

    def _read(self, due: _Due) -> tuple[str, list[Turn]]:
        """What stands in for a story, and the turns to show the model, if they are worth a call."""
        turns = as_turns(due.messages, due.timezone, self.room, for_episode=True)
        return _opening(turns), [] if _is_trivial(turns) else self._within_room(turns)

    def _within_room(self, turns: list[Turn]) -> list[Turn]:
        """If the stretch is too long for one call, each turn gets an equal share."""
        if cost(shown(turns)) > self.room:
            share = self.room // len(turns) // 3
            for turn in turns:
                turn.user = clip(turn.user[: 4 * share], share)
                turn.replies = [clip(reply, share) for reply in turn.replies[-1:]]
        return fitting(turns, lambda turn: cost([turn.user, turn.replies]) + 6, self.room)


def _is_trivial(turns: list[Turn]) -> bool:
    """Greetings, thanks and at most one short exchange."""
    telling = [turn for turn in turns if says_something(turn.user)]
    return len(telling) <= 1 and len(turns) <= 3 and sum(estimate_tokens(turn.user) for turn in telling) <= _TRIVIAL


def _opening(turns: list[Turn]) -> str:
    """What stands in for a story: the start of the first thing that the user had to say."""
    said = next((turn.user for turn in turns if says_something(turn.user) and not turn.first["outdated"]), "")
    if not said:
        return ""
    line = start_of(said, _OPENING)
    return (
        f"一段对话，用户先说：“{line}”"
        if writes_chinese([said])
        else f'A conversation that the user began with: "{line}"'
    )
