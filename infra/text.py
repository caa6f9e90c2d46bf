"""Outside text: making it safe to store, estimating what it costs a model, and telling its language."""

import re
from collections.abc import Sequence
from typing import Any

HAN = re.compile("[\u4e00-\u9fff]")
# Japanese has these beside the characters that it shares with Chinese.
_KANA = re.compile("[ぁ-ゖァ-ヺ]{2}|[はをがに]")
# Two words in Latin letters that are not a name like "Pixel Pro".
_LATIN_PHRASE = re.compile("[A-Za-zÀ-ɏ],? [a-zß-ÿ]")
_LONGEST_CHINESE_NAME = 4
_CONTEXT_TAG = re.compile(r"<(?=\s*/?\s*context\b)", re.IGNORECASE)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(value: Any) -> Any:
    """Replace NUL and lone surrogates, which Postgres and UTF-8 refuse, anywhere in a JSON value."""
    if isinstance(value, str):
        return _UNSTORABLE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {storable(key): storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [storable(item) for item in value]
    return value


def defused(text: str) -> str:
    """Nobody else's text may open or close a prompt's <context> block."""
    return _CONTEXT_TAG.sub("&lt;", text)


def estimate_tokens(text: str) -> int:
    """A high guess that needs no tokenizer: 3.5 ASCII characters to a token, and over one token per other character."""
    ascii_characters = len(text.encode("ascii", "ignore"))
    return int(ascii_characters / 3.5 + (len(text) - ascii_characters) * 1.2) + 1


def writes_chinese(texts: Sequence[str]) -> bool:
    """The best guess, by the latest of a user's messages that tells. An "ok", an order number or an emoji does not."""
    for text in reversed(texts):
        if first := HAN.search(text):
            # As in "Who is 陈静 to me?".
            only_a_name = (
                _LATIN_PHRASE.search(text, 0, first.start()) and len(HAN.findall(text)) <= _LONGEST_CHINESE_NAME
            )
            return not (only_a_name or _KANA.search(text))
        if len(text.split(maxsplit=2)) > 2:
            break
    return False
