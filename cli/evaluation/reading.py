"""From files to dialogues, with errors that name the file, the line and the field."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ...infra.errors import SetupError
from ...infra.settings.load import read_text
from .dialogues import Dialogue
from .words import Bare

SUFFIXES = (".yaml", ".yml", ".json")
# The steps from a dialogue to one of its values, such as ("turns", 0, "expect").
Steps = tuple[str | int, ...]

_MOST_ERRORS = 10
_QUOTE_IT = "Quote text that has a colon or begins with a symbol, and use plain spaces, not tabs or no-break ones."
_PROBLEMS = {
    "missing": "is missing",
    "model_type": "must be fields, written as `name: value` with an ASCII colon and a space",
    "dict_type": "must be fields, written as `name: value` with an ASCII colon and a space",
    "list_type": "must be a list, with `- ` before each item",
    "string_type": "must be text. Put quotes around text that has a colon or begins with a bracket",
    "bool_parsing": "must be true or false",
}


@dataclass(frozen=True)
class Source:
    """Where a dialogue is written."""

    path: Path
    name: str
    # Only YAML's parser tells the lines.
    lines: dict[Steps, int]

    def place(self, *steps: str | int) -> str:
        known = (self.lines[steps[:end]] for end in range(len(steps), -1, -1) if steps[:end] in self.lines)
        line = next((f", line {number}" for number in known), "")
        field = "".join(f" #{step + 1}" if isinstance(step, int) else f", {step}" for step in steps)
        return f"{self.path}{line}: dialogue {self.name}{field}"


def read_dialogues(paths: Sequence[Path], only: Sequence[str] = ()) -> list[tuple[Dialogue, Source]]:
    found: dict[str, tuple[Dialogue, Source]] = {}
    for path in {file.resolve(): file for given in paths for file in _files(given)}.values():
        for dialogue, source in _read(path):
            if dialogue.id in found:
                raise SetupError(f"{source.place()} has the same id as {found[dialogue.id][1].place()}. Rename one.")
            found[dialogue.id] = dialogue, source
    chosen: set[str] = set()
    for pattern in only:
        if not (named := {name for name in found if name == pattern or fnmatchcase(name, pattern)}):
            raise SetupError(f"There is no dialogue {pattern!r}. {did_you_mean(pattern, list(found))}")
        chosen |= named
    return [each for name, each in found.items() if name in chosen or not only]


def did_you_mean(name: str, known: list[str]) -> str:
    close = get_close_matches(name, known, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"There are: {', '.join(known[:30]) or 'none'}."


def is_report(path: Path) -> bool:
    """Whether `--json` wrote this file."""
    return path.is_file() and bool(re.match(r'\{\s*"passed":', read_text(path, "the file")))


def _files(given: Path) -> list[Path]:
    if not given.is_dir():
        return [given]
    files = [
        path
        for path in sorted(given.rglob("*"))
        if path.suffix.lower() in SUFFIXES and path.is_file()
        if not any(part.startswith(".") for part in path.relative_to(given).parts) and not is_report(path)
    ]
    if not files:
        raise SetupError(f"The folder {given} has no file that ends in {', '.join(SUFFIXES)}.")
    return files


def _read(path: Path) -> list[tuple[Dialogue, Source]]:
    text = read_text(path, "the dialogues in")
    try:
        written = list(_from_json(path, text) if path.suffix.lower() == ".json" else _from_yaml(path, text))
    except RecursionError:
        raise SetupError(f"{path} is nested too deeply, or refers to itself.") from None
    if not written:
        raise SetupError(f"{path} has no dialogues.")
    dialogues: list[tuple[Dialogue, Source]] = []
    problems: list[str] = []
    for number, (fields, lines) in enumerate(written, 1):
        name = fields.get("id") if isinstance(fields, dict) else None
        source = Source(path, f'"{name}"' if name and isinstance(name, str) else f"#{number}", lines)
        try:
            dialogues.append((Dialogue.model_validate(fields), source))
        except ValidationError as error:
            problems += [_explained(each, source) for each in error.errors()]
    if problems:
        raise SetupError("\n".join(problems[:_MOST_ERRORS]))
    return dialogues


def _explained(error: ErrorDetails, source: Source) -> str:
    steps = error["loc"]
    problem = _PROBLEMS.get(error["type"]) or error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if error["type"] == "unknown_field":
        steps = (*steps, error.get("ctx", {})["field"])
    return f"{source.place(*steps)}: {problem}{'' if problem.endswith(('.', '?')) else '.'}"


def _from_json(path: Path, text: str) -> Iterator[tuple[Any, dict[Steps, int]]]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        names = [name for name, _ in pairs]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise SetupError(f"{path}: `{repeated[0]}` is given twice in one object.")
        return dict(pairs)

    if not text.strip():
        return
    try:
        value = json.loads(text, parse_int=Bare, parse_float=Bare, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise SetupError(f"{path}, line {error.lineno}: this is not valid JSON: {error.msg}.") from None
    for fields in value if isinstance(value, list) else [value]:
        yield _memory_form(fields) if isinstance(fields, dict) and "turns" not in fields else fields, {}


def _memory_form(fields: dict[str, Any]) -> dict[str, Any]:
    """In a JSON dialogue without turns, words are regular expressions, and a fact that is not listed is a miss."""

    def as_regexes(value: Any, is_words: bool = False) -> Any:
        if isinstance(value, list):
            return [as_regexes(item, is_words) for item in value]
        if isinstance(value, dict) and not is_words:
            worded = ("facts", "optional", "traps", "old", "new", "expect", "avoid")
            return {name: as_regexes(item, name in worded) for name, item in value.items()}
        return {"regex": value} if is_words and isinstance(value, str) else value

    has_checks = any(fields.get(name) for name in ("facts", "traps", "conflicts", "questions"))
    return ({"optional": []} if has_checks else {}) | as_regexes(fields)


def _from_yaml(path: Path, text: str) -> Iterator[tuple[Any, dict[Steps, int]]]:
    """Every value is read as text, since YAML's own guesses would turn `no` into false and `42.00` into 42.0."""

    def mistake(node: yaml.Node, problem: str) -> SetupError:
        return SetupError(f"{path}, line {node.start_mark.line + 1}: {problem}")

    def convert(node: yaml.Node, steps: Steps, lines: dict[Steps, int], in_brackets: bool = False) -> Any:
        lines.setdefault(steps, node.start_mark.line + 1)
        if not node.tag.startswith("tag:yaml.org"):
            raise mistake(node, "put quotes around text that begins with `!`.")
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, (*steps, n), lines, bool(node.flow_style)) for n, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            fields: dict[str, Any] = {}
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise mistake(key, "a field's name must be text. Put quotes around text that begins with `{`.")
                if key.value in fields:
                    raise mistake(key, f"`{key.value}` is given twice. Is a `- ` missing before it?")
                lines[*steps, key.value] = key.start_mark.line + 1
                fields[key.value] = convert(value, (*steps, key.value), lines, bool(node.flow_style))
            return fields
        if isinstance(node, yaml.ScalarNode) and node.style:
            return node.value
        # These are valid YAML, but would silently mean something other than what was meant.
        rest = text[node.end_mark.index : node.end_mark.index + 80]
        if re.match(r" +#[^\s#]", rest):
            raise mistake(node, "YAML drops all that follows ` #`. Quote the text, or write a comment as `# …`.")
        if in_brackets and node.value[-1:].isdecimal() and re.match(r",\d{3}\b", rest):
            raise mistake(node, "a comma in a number splits it. Quote the number, or put a space after the comma.")
        # A field's value may be a Chinese sentence, unless what follows its comma reads like the next field.
        if in_brackets and re.search("[，、]" if isinstance(steps[-1], int) else "[，、] *[a-z_]+[:：]", node.value):
            raise mistake(node, "only an ASCII comma separates items. Use one, or quote the text.")
        return Bare(node.value)

    try:
        documents = list(yaml.compose_all(text, yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        began = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise SetupError(f"{path}, line {line}: this is not valid YAML: {error.problem}{began}. {_QUOTE_IT}") from None
    except yaml.YAMLError as error:
        raise SetupError(f"{path} is not valid YAML: {str(error).splitlines()[0]}.") from None
    for document in documents:
        for node in document.value if isinstance(document, yaml.SequenceNode) else [document]:
            if node.value != "":
                lines: dict[Steps, int] = {}
                yield convert(node, (), lines), lines
