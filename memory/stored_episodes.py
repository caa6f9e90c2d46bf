"""Episodes as they are stored: a row of `episodes` for each stretch of a thread, and its text in `memories`.

An episode's text is its story, which is one line, and then a line of actions. Whatever writes needs the user's lock.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, LiteralString, Self
from uuid import UUID, uuid4

from psycopg.rows import DictRow
from psycopg.types.json import Jsonb

from ..infra.loops import paced
from ..infra.postgres import Params, Queries
from .episode_actions import actions_in, tell
from .recall.episode_text import ACTIONS
from .transcript.summaries import Stretch

# Stretches whose actions are read at once. A transaction must not be idle for long while they are worked through.
_STEP = 100


@dataclass
class Episode:
    thread: int
    first_seq: int
    last_seq: int
    agent: str
    state: Literal["open", "due", "written", "forgotten"]
    uses_model: bool
    borrowed: list[str] | None = None
    unsettled: bool = False
    memory: UUID | None = None
    # What its row in `memories` says now, if it has one.
    stored: str | None = None
    story: str = ""
    actions: str = ""

    @classmethod
    def of(cls, row: DictRow) -> Self:
        story, _, actions = f"\n{row['stored'] or ''}".partition(f"\n{ACTIONS}")
        episode = cls(**row, story=story.strip(), actions=actions)
        if episode.memory and episode.stored is None and episode.state != "open":
            episode.state = "forgotten"
        return episode

    @property
    def stretch(self) -> Stretch:
        return Stretch(self.thread, self.first_seq, self.last_seq)

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [as_story(self.story), self.actions and ACTIONS + self.actions]))


def as_story(text: str) -> str:
    """Only code may write a line of actions, so a text from elsewhere must not pass for one."""
    return " ".join(text.replace(ACTIONS, "Actions, it is said: ").split())


async def load(tx: Queries, where: LiteralString, params: Params) -> list[Episode]:
    rows = await tx.rows(
        f"""select e.*, (select text from memories where id = e.memory) as stored from episodes e
            where {where} order by thread, first_seq""",
        params,
    )
    return [Episode.of(row) async for row in paced(rows)]


async def read_actions(tx: Queries, episodes: Sequence[Episode], keeps: Callable[[str], bool] = lambda _: True) -> None:
    """Give the episodes their actions as the ledger and the messages now have them, with the values that `keeps`."""
    for start in range(0, len(episodes), _STEP):
        step = episodes[start : start + _STEP]
        found = await actions_in(tx, [episode.stretch for episode in step])
        async for episode, actions in paced(zip(step, found, strict=True)):
            if episode.state == "forgotten":
                actions = [replace(action, request="") for action in actions]
            episode.actions = tell(actions, keeps)
            episode.unsettled = any(action.unsettled for action in actions)


async def save(tx: Queries, user: str, episodes: Sequence[Episode], *, anew: bool = False) -> list[UUID]:
    """Returns the ids of the memories that went. With `anew`, an episode whose text has changed gets another id."""
    rows, gone = to_save(episodes, anew=anew)
    if episodes:
        await tx.execute("select save_episodes(%s, %s, %s)", [user, rows, gone])
    return gone


def to_save(episodes: Sequence[Episode], *, anew: bool = False) -> tuple[Jsonb, list[UUID]]:
    """The last two arguments of `save_episodes`. The episodes are changed to what they will be once it has run."""
    gone = []
    for episode in episodes:
        text = episode.text
        if episode.memory and (episode.stored is None or not text or (anew and text != episode.stored)):
            gone.append(episode.memory)
            episode.memory = None
        if text and not episode.memory:
            episode.memory = uuid4()
        episode.stored = text or None
    return Jsonb([vars(episode) | {"text": episode.stored} for episode in episodes]), gone


async def delete(tx: Queries, episodes: Sequence[Episode]) -> list[UUID]:
    """Returns the ids of their memories."""
    ids = [episode.memory for episode in episodes if episode.memory]
    if episodes:
        await tx.execute(
            "delete from episodes where (thread, first_seq) in (select * from unnest(%s::bigint[], %s::bigint[]))",
            [[episode.thread for episode in episodes], [episode.first_seq for episode in episodes]],
        )
        await tx.execute("delete from memories where id = any(%s)", [ids])
    return ids


async def update_thread(tx: Queries, thread: int, finished_through: int = 0) -> None:
    """All that code can do for a thread's episodes. Its stretches up to the `seq` `finished_through` are finished."""
    if user := await tx.value("select lay_out_episodes(%s, %s)", [thread, finished_through]):
        await settle(tx, user, thread)


async def settle(tx: Queries, user: str, thread: int) -> None:
    """Read the actions that are new, or whose outcome may have come since."""
    unsettled = await load(tx, "thread = %s and unsettled", [thread])
    await read_actions(tx, unsettled)
    await save(tx, user, unsettled)
