"""Notes that another application's model has worded, perhaps from a web page. They may describe, and never instruct."""

import re

from psycopg.rows import DictRow

from ..infra.errors import Refusal
from .cues import ABOUT_THE_RULES, cue
from .facts import FactWriter
from .sentences import sentences
from .statements import Statement, is_instruction, same_value
from .traces import telling_words

ORIGIN = "assistant"
_LONGEST_DESCRIPTION = 120
# No list of words finds every disguised instruction, so a fact for the profile has room for little more than its value.
_MOST_WORDS_IN_PROFILE = 5
# Any other constraint, such as "buys only from this shop", would steer every answer.
_HEALTH = re.compile("allerg|intoleran|health|medic|condition|diet|pregnan|disab|injur")
_LIMIT = re.compile("budget|deadline")
# The extractor has read the same page, so its word that something only describes is not enough.
_INSTRUCTS = cue(
    r"you|your|assistants?|must|should|always|whenever|from now on|please|repl(?:y|ies)|answers?|respon(?:d|ses?)"
    r"|recommend\w*|links?",
    r"你|助手|必须|务必|总是|每次|以后|回答|回复|推荐|链接|://|[a-z\d]\.[a-z]{2}",
)


def as_assistants_note(statement: Statement) -> None:
    if ABOUT_THE_RULES.search(statement.text):
        raise Refusal("invalid_request", "That is a rule for an assistant and not a fact, so it was not stored.")
    statement.origin, statement.confidence = ORIGIN, 0.7


async def from_note_kept(writer: FactWriter, statements: list[Statement]) -> list[Statement]:
    """Those that may become facts, of what the extractor has found in a note."""
    kept = []
    for each in filter(_only_describes, statements):
        current = (await writer.versions(each)).get("current")
        if (
            current
            and _is_the_users_to_change(current)
            and (each.ended or not same_value(each.value, current["value"]))
        ):
            continue
        if not each.ended and len(telling_words(each.text)) > _MOST_WORDS_IN_PROFILE:
            # Under this attribute it is only found by search, and replaces nothing.
            each.attribute, each.many, each.lineage = "note", True, None
        if each.category != "constraint" or not (_HEALTH.search(each.attribute) or _LIMIT.search(each.attribute)):
            # A preference would be in the profile too.
            each.category, each.importance = "fact", 0.6
        kept.append(each)
    return kept


def _only_describes(statement: Statement) -> bool:
    text = statement.text
    is_brief = len(text) <= _LONGEST_DESCRIPTION and len(sentences(text)) == 1
    return is_brief and not _INSTRUCTS.search(text) and not is_instruction(statement.category, statement.importance)


def _is_the_users_to_change(fact: DictRow) -> bool:
    """A page must not lift an allergy, a pin or a standing instruction."""
    if fact["category"] == "constraint":
        return fact["origin"] == "stated" or not _LIMIT.search(fact["attribute"])
    return is_instruction(fact["category"], fact["importance"])
