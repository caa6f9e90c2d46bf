"""Front ends wrap the text of files and search results around the user's words. This takes the two apart again.

A file may hold any marker, so a wrapper runs from its first opening to its last closing: in doubt, text is the file's.
"""

import re
from collections.abc import Iterable

from ...runtime.client_history import EXCERPT_ENDING, GivenFile

# The name of a source, and its text.
Excerpt = tuple[str, str]
Unwrapped = tuple[str, list[Excerpt]]

_UNNAMED = "Sources"
_SOURCES = re.compile(r'<context>\s{0,9}(?=<source id="\d)')
_SOURCE = re.compile(r'<source id="\d+"(?: name="([^"\n]{0,500})")?[^>\n]{0,2000}>')
_FILE_LIST = re.compile(r"\s*<attached_files>\n(?:<file [^\n]*/>\n)+</attached_files>\s*")
_DOCUMENTS = "Attached document(s):\n```md"
_REFERENCES = "Please answer the question based on the reference materials"
_LOBECHAT = {
    "<!-- SYSTEM CONTEXT (NOT PART OF USER QUERY) -->": "<!-- END SYSTEM CONTEXT -->",
    "<knowledge_base_qa_info>": "</knowledge_base_qa_info>",
}
_FILE_NAME = re.compile(r"([^\n/]{1,200}\.(?:pdf|docx?|xlsx?|pptx?|od[tsp]|epub|txt|md|csv|json|html?|log))\n", re.I)
# Other front ends put a file between tags such as <ATTACHMENT_FILE>, <documents> or <search_results>.
_TAG = r"(?i:(?:[a-z]{1,20}[_-])?(?:attachment|file|document|source|context|knowledge|reference|search)[a-z_-]{0,20})"
_TAG_OPENS = re.compile(rf"^<{_TAG}(?: [^<>\n]{{0,2000}})?(?<!/)>", re.MULTILINE)
_TAG_CLOSES = re.compile(rf"</{_TAG}>")
# How the prompts begin with which Open WebUI asks for an emoji, a merged answer and a summary.
_OTHER_TASKS = (
    "Your task is to reflect the speaker's",
    "You have been provided with a set of responses",
    "### Task:\nSummarize the conversation history",
)


def unwrap(texts: Iterable[str]) -> Unwrapped:
    """The user's own words in the text parts of a message, and what their front end added."""
    own, added = list[str](), list[Excerpt]()
    for place, text in enumerate(texts):
        # Cherry Studio sends a file as a further part, under its name.
        if place and (named := _FILE_NAME.match(text)):
            added.append((named[1], text[named.end() :]))
            continue
        for opening in dict.fromkeys(_OPENING.findall(text)):
            if found := _WRAPPERS[opening](text):
                text = found[0].strip()
                added += found[1]
                break
        if listed := _FILE_LIST.match(text):
            text = text[listed.end() :]
        if found := _between_tags(text):
            text = found[0].strip()
            added += found[1]
        own += [text] if text else []
    return "\n".join(own), added


def sources_in(system_prompt: str) -> list[Excerpt]:
    """The rest of a client's system prompt is ignored."""
    found = _open_webui(system_prompt, keep_start=False) or _librechat(system_prompt[system_prompt.find(_DOCUMENTS) :])
    return found[1] if found else []


def as_files(excerpts: list[Excerpt]) -> tuple[GivenFile, ...]:
    """One file at most, since a search can have more sources than a message may have files."""
    if not (distinct := [each for each in dict.fromkeys(excerpts) if each[1].strip()]):
        return ()
    names = {name for name, _ in distinct}
    text = "\n\n".join(f"[{name}]\n{text.strip()}" for name, text in distinct)
    name = names.pop() if len(names) == 1 else _UNNAMED
    return (GivenFile(name + EXCERPT_ENDING, "text/plain", text.replace("\0", "").encode(errors="replace")),)


def is_background_task(system: str, spoken: list[str]) -> bool:
    """Unless it is told otherwise, Open WebUI asks the chat's own model for titles, tags, search queries and more."""
    if len(spoken) != 1:
        return False
    before, history, _ = (text := spoken[0]).partition("<chat_history>")
    return (
        (text.startswith("### Task:") and bool(history) and not _SOURCES.search(before))
        or text.startswith(_OTHER_TASKS)
        or (system.startswith("Available Tools:") and text.startswith(("Query: ", "History:\n")))
    )


def _open_webui(text: str, *, keep_start: bool = True) -> Unwrapped | None:
    if not (opening := _SOURCES.search(text)):
        return None
    sources, closing, words = text[opening.end() :].rpartition("</context>")
    if not closing:
        return None
    # Older templates repeat the question.
    if words.lstrip().startswith("<user_query>") and "</user_query>" in words:
        words = words.partition("</user_query>")[2]
    _, *fields = _SOURCE.split(sources)
    pairs = zip(fields[::2], fields[1::2], strict=True)
    excerpts = [(name or _UNNAMED, body.rstrip().removesuffix("</source>")) for name, body in pairs]
    if keep_start and not text.startswith("### Task:"):
        # It is a template of the admin's own, or the user pasted it, so its start is not thrown away.
        excerpts.append((_UNNAMED, text[: opening.start()]))
    return (words, excerpts) if fields else None


def _librechat(text: str) -> Unwrapped | None:
    if not text.startswith(_DOCUMENTS):
        return None
    documents, closing, words = text.removeprefix(_DOCUMENTS).rpartition("\n\n```\n")
    if not closing:
        documents, closing, words = words.rpartition("\n```")
    named = re.match(r'\s*# "([^"\n]{1,200})"', documents)
    return (words, [(named[1] if named else _UNNAMED, documents)]) if closing else None


def _cherry_studio(text: str) -> Unwrapped | None:
    if not text.startswith(_REFERENCES):
        return None
    words, closing, references = text.partition("## My question is:")[2].partition("## Reference Materials:")
    return (words, [(_UNNAMED, references)]) if closing else None


def _lobechat(text: str) -> Unwrapped | None:
    excerpts = list[Excerpt]()
    for opening, closing in sorted(_LOBECHAT.items(), key=lambda markers: text.find(markers[0])):
        before, _, rest = text.partition(opening)
        added, closed, after = rest.rpartition(closing)
        if closed:
            text = before + after
            excerpts.append((_UNNAMED, added))
    return (text, excerpts) if excerpts else None


def _between_tags(text: str) -> Unwrapped | None:
    """For a front end that we do not know. Tags in a code fence are the user's own."""
    if not (opening := _TAG_OPENS.search(text)) or text.count("```", 0, opening.start()) % 2:
        return None
    start, end = opening.start(), max((each.end() for each in _TAG_CLOSES.finditer(text, opening.end())), default=0)
    return (text[:start] + text[end:], [(_UNNAMED, text[start:end])]) if end else None


# The marker that comes first says whose wrapper it is. Any later one is inside a file.
_WRAPPERS = {
    "<context>": _open_webui,
    _DOCUMENTS: _librechat,
    _REFERENCES: _cherry_studio,
    **dict.fromkeys(_LOBECHAT, _lobechat),
}
_OPENING = re.compile("|".join(map(re.escape, _WRAPPERS)))
