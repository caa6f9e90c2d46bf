"""Taking secrets out of messages, also where one only repeats what another has shown to be a secret."""

from collections.abc import Iterator, Sequence
from typing import Any, LiteralString

from ...memory.secrets import REMOVED, redact_all
from .sizes import SIZE

# A message as `as_message` gives it, or at least its `seq`, `content` and `tool_calls`.
Stored = dict[str, Any]

# Of a row `m`, all that finding words and secrets needs.
BRIEF: LiteralString = """
    jsonb_build_object('seq', m.seq, 'id', m.id, 'role', m.role, 'content', m.content,
                       'tool_calls', m.details -> 'tool_calls')
"""
_TELLING_ROWS = """
    from messages m where m.thread = t.id and m.seq = any(array(
        select unnest(secrets) from conversation_words where thread = t.id))
    order by m.seq desc limit 200
"""
# The messages of the thread `t` that show something to be a secret, as they were written, even if they are private.
TELLING: LiteralString = f"array(select {BRIEF} {_TELLING_ROWS})"
TELLING_SIZE: LiteralString = f"(select coalesce(sum(size), 0) from (select {SIZE} as size {_TELLING_ROWS}) telling)"


def without_secrets(messages: Sequence[Stored], telling: Sequence[Stored] = ()) -> list[Stored]:
    """The same messages, in their order. `telling` are others of their thread, which are only read."""
    # An answer must stand right after its question, so a masked copy of a telling message goes to the end.
    written = {message["seq"]: message for message in (*messages, *telling)}
    spoken = [written[seq]["content"] for seq in sorted(written)]
    copies = [message["content"] for message in messages if message["content"] != written[message["seq"]]["content"]]
    arguments = (call.get("args") for message in (*telling, *messages) for call in message.get("tool_calls") or ())
    texts = [*spoken, *copies, *dict.fromkeys(text for args in arguments for text in _labelled(args))]
    clean: dict[str, str] = {}
    for text, redacted in zip(texts, redact_all(texts), strict=True):
        if redacted != text:
            clean[text] = redacted
    return [_cleaned(message, clean) for message in messages] if clean else list(messages)


def _labelled(value: Any, name: str = "") -> Iterator[str]:
    """Each value among a call's arguments with its name, which may be all that marks it as a secret."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _labelled(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _labelled(item, name)
    else:
        yield f"{name}: {value}"


def _cleaned(message: Stored, clean: dict[str, str]) -> Stored:
    def without(value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: without(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [without(item, name) for item in value]
        if (text := clean.get(f"{name}: {value}")) is None:
            return value
        return text.removeprefix(f"{name}: ") if text.startswith(f"{name}: ") else REMOVED

    message = message | {"content": clean.get(message["content"], message["content"])}
    if calls := message.get("tool_calls"):
        message["tool_calls"] = [call | {"args": without(call.get("args"))} for call in calls]
    return message
