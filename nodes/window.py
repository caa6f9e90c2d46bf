"""Choosing the messages that the model sees word for word."""

from collections import deque

from ..infra.messages import Message, opens_turn
from ..infra.text import estimate_tokens

Turn = list[Message]

_CUT = "\n[… the rest is left out to fit the model's context]"
_NO_RESULT = "No result was recorded. Whether this call ran is unknown."


def split_into_turns(messages: list[Message]) -> list[Turn]:
    """Each call is followed at once by its result, as providers demand, even if the user wrote in between."""
    results = {message.get("call_id"): message for message in messages if message["role"] == "tool"}
    turns: list[Turn] = []
    for message in messages:
        if message["role"] == "tool":
            continue
        if opens_turn(message) or not turns:
            turns.append([])
        turns[-1].append(message)
        for call in message.get("tool_calls", ()):
            unknown = Message(id="", role="tool", content=_NO_RESULT, at=message["at"], call_id=call["id"])
            turns[-1].append(results.get(call["id"], unknown))
    return turns


def earlier_budget(room: int, window_tokens: int) -> int:
    """The tokens for the turns before this one. It does not hang on this turn, so the window's start stays put."""
    return min(room * 2 // 3, window_tokens)


def fit(turns: list[Turn], room: int, budget: int) -> list[Turn]:
    """The latest turns that fit `room` tokens. The last is always there; those before get `budget` at most."""
    kept: deque[tuple[Turn, int]] = deque()
    total = 0
    for turn in turns[:-1]:
        cost = _tokens(turn)
        if cost > budget // 2:
            # One pasted document should not push out everything before it.
            turn = _shrink(turn, budget // 2, roles=("tool", "system", "user", "assistant"))
            cost = _tokens(turn)
        kept.append((turn, cost))
        total += cost
        if total > budget:
            # Several go at once, so that the next prompts begin alike and the provider's cache hits.
            while kept and total > budget * 2 // 3:
                total -= kept.popleft()[1]
    current = _shrink(turns[-1], room, roles=("tool", "system"))
    left = room - _tokens(current)
    while kept and total > left:
        total -= kept.popleft()[1]
    return [*(turn for turn, _ in kept), current]


def summary_point(turns: list[Turn], shown: list[Turn], budget: int, window_turns: int) -> int | None:
    """The `seq` up to which to summarise now, if any. That begins early, so that it is done before a turn must go."""
    slack = window_turns // 4
    if len(shown) == len(turns) <= window_turns + slack and size(shown[:-1]) <= budget * 3 // 4:
        return None
    kept = shown[-max(window_turns - slack, 1) :]
    if size(kept[:-1]) > budget // 2:
        while len(kept) > 1 and size(kept[:-1]) > budget // 3:
            kept = kept[1:]
    return kept[0][0]["seq"] - 1 if "seq" in kept[0][0] else None


def size(turns: list[Turn]) -> int:
    return sum(_tokens(turn) for turn in turns)


def _tokens(turn: Turn) -> int:
    total = 0
    for message in turn:
        total += 5 + estimate_tokens(message["content"])
        if calls := message.get("tool_calls"):
            total += estimate_tokens(str(calls) + message.get("reasoning", ""))
    return total


def _shrink(turn: Turn, room: int, roles: tuple[str, ...]) -> Turn:
    """Cut the longest texts of these roles to a common length at which the turn fits, as far as that can do it."""
    shrunk = turn
    length = max(len(message["content"]) for message in turn)
    while _tokens(shrunk) > room and length > 100:
        length = length * 3 // 4
        shrunk = [
            Message(message, content=message["content"][:length] + _CUT)
            if message["role"] in roles and len(message["content"]) > length + len(_CUT)
            else message
            for message in turn
        ]
    return shrunk
