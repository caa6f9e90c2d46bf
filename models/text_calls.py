"""Tool calls that a model wrote as text, because its server has no parser for them."""

import json
import re
from contextlib import suppress
from typing import Any

from .calls import CallDrafts
from .history import History

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_FENCE = re.compile(r"^[ \t>]*(`{3,}|~{3,})(.*)$", re.MULTILINE)
_NAME = re.compile(r"""\s*\{\s*["']name["']\s*:\s*["']([^"']+)["']""")
# Newer Qwen models write tags in place of JSON.
_FUNCTION = re.compile(r"<function=([^>\s]+)>(.*?)</function>", re.DOTALL)
_PARAMETER = re.compile(r"\s*<parameter=([^>\s]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
# GLM writes the tool's bare name, and then other tags.
_GLM_CALL = re.compile(r"([\w-]+)\s*(<arg_key>.*?)?(?=</tool_call>|\Z)", re.DOTALL)
_GLM_ARGUMENT = re.compile(r"\s*<arg_key>([^<]+)</arg_key>\s*<arg_value>(.*?)</arg_value>", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
# A reply with more tags than this is no honest list of calls, and trying each of them would take quadratic time.
_MOST_TAGS = 64


class TextCalls:
    """Holds text back from the first likely call on. When the reply ends, that text is either calls or released."""

    def __init__(self, history: History, calls: CallDrafts) -> None:
        self._history = history
        self._calls = calls
        self._held = ""
        self._holding = False

    def sift(self, text: str, final: bool, released: list[str]) -> str:
        """The part of `text` that can be shown now. `released` is what has been shown."""
        if not self._held and "<" not in text and "{" not in text:
            return text
        self._held += text
        bare = not any(map(str.strip, released)) and self._may_be_bare_call()
        if final:
            text, self._held = self._held, ""
            if bare and self._take_calls(_OPEN + text, "") == "":
                return ""
            return self._take_calls(text, "".join(released))
        if self._holding or bare:
            return ""
        text, at = self._held, -1
        while (at := text.find("<", at + 1)) >= 0:
            if _OPEN.startswith(tag := text[at : at + len(_OPEN)]):
                self._held, self._holding = text[at:], tag == _OPEN
                return text[:at]
        self._held = ""
        return text

    def _may_be_bare_call(self) -> bool:
        """Llama writes no tags, and small models drop them. Then the whole reply is one call of a tool that it has."""
        start = "".join(self._held[:300].split())
        calls = (
            f'{{"name":"{tool["function"]["name"]}","{key}"'
            for tool in self._history.tools
            for key in ("arguments", "parameters")
        )
        return bool(start) and any(call.startswith(start[: len(call)]) for call in calls)

    def _take_calls(self, text: str, before: str) -> str:
        if self._calls or text.count(_OPEN) > _MOST_TAGS:
            return text
        for tag in re.finditer(_OPEN, text):
            calls = _calls_to_the_end(text[tag.start() :], self._history.tools)
            if calls and not _in_fence(before + text[: tag.start()]) and not self._copied([each[0] for each in calls]):
                for _, name, arguments in calls:
                    self._calls.add_written(name, arguments)
                return text[: tag.start()].rstrip()
        return text

    def _copied(self, sources: list[str]) -> bool:
        """A document, a result or a user may hold such markup, and a model that repeats it is only quoting."""
        prompt = _letters(self._history.system + "".join(entry.text for entry in self._history.entries))
        return any(_letters(source) in prompt for source in sources)


def _calls_to_the_end(text: str, tools: list[dict[str, Any]]) -> list[tuple[str, str, Any]]:
    """The source, name and arguments of each call, if `text` is calls and nothing else."""
    calls, schemas = [], {each["function"]["name"]: each["function"]["parameters"] for each in tools}
    while text := text.strip():
        if not text.startswith(_OPEN):
            return []
        text = text.removeprefix(_OPEN).lstrip()
        try:
            if tagged := _FUNCTION.match(text):
                name, end = tagged[1], tagged.end()
                arguments = _tagged_arguments(tagged[2], _PARAMETER, schemas.get(name, {}))
            elif (tagged := _GLM_CALL.match(text)) and (tagged[2] or tagged[1] in schemas):
                name, end = tagged[1], tagged.end()
                arguments = _tagged_arguments(tagged[2] or "", _GLM_ARGUMENT, schemas.get(name, {}))
            else:
                call, end = json.JSONDecoder(strict=False).raw_decode(text)
                name, arguments = call["name"], call.get("arguments", call.get("parameters"))
        except (ValueError, RecursionError, TypeError, KeyError):
            # A call with broken JSON is still a call, so that the model is told and can try again.
            end, named = text.find(_CLOSE), _NAME.match(text)
            if end < 0 or not named:
                return []
            name, arguments = named[1], text[:end] + " (not valid JSON)"
        if not isinstance(name, str):
            return []
        # A bare name is no quotation without its tag.
        calls.append((_OPEN + name if text[:end].strip() == name else text[:end], name, arguments))
        # Some servers take the closing tag for the end of the reply, and leave it out.
        text = text[end:].lstrip().removeprefix(_CLOSE)
    return calls


def _tagged_arguments(text: str, argument: re.Pattern[str], schema: dict[str, Any]) -> dict[str, Any] | str:
    """Tags do not tell the number 7 from the text "7", so the schema does. Broken ones stay text: a malformed call."""
    arguments, at = {}, 0
    while found := argument.match(text, at):
        name, at = found[1], found.end()
        arguments[name] = found[2]
        field = schema.get("properties", {}).get(name, {})
        if all(option.get("type") != "string" for option in field.get("anyOf", [field])):
            # Qwen's template spells these as Python does.
            with suppress(ValueError):
                arguments[name] = json.loads({"True": "true", "False": "false", "None": "null"}.get(found[2], found[2]))
    return f"{text} (not valid tags)" if text[at:].strip() else arguments


def _in_fence(text: str) -> bool:
    opened = ""
    for mark, rest in _FENCE.findall(text):
        if not opened and "`" not in rest:
            opened = mark
        elif opened and mark.startswith(opened) and not rest.strip():
            opened = ""
    return bool(opened)


def _letters(text: str) -> str:
    """Without spaces, punctuation and JSON's escapes, all of which change when text is quoted."""
    unescaped = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "", text)
    return _NOT_ALPHANUMERIC.sub("", unescaped)
