"""Who must approve a call, given its arguments. Policies are plain data: nothing here runs text as code."""

import hashlib
import operator
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from difflib import get_close_matches
from enum import Enum
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from ..infra.errors import SetupError
from ..infra.lookup import look_up
from ..infra.settings.tools import Bounds, Condition, Policy, Rule
from .binding import hide, places_of
from .definition import Tool

Level = Literal["none", "user", "operator", "deny"]
_STRICTNESS: list[Level] = ["none", "user", "operator", "deny"]
_BOUNDS = {"below": operator.lt, "at_most": operator.le, "at_least": operator.ge, "above": operator.gt}
_PLACEHOLDER = re.compile(r"\{([\w.-]+)\}")
_LISTS = (list, tuple, set, frozenset)
_MISSING = object()


@dataclass(frozen=True)
class PolicyResult:
    level: Level
    # Why it is denied, if the policy says.
    reason: str = ""
    # False if a rule could not be evaluated.
    certain: bool = True

    def exceeds(self, level: Level) -> bool:
        return _STRICTNESS.index(self.level) > _STRICTNESS.index(level)


@dataclass(frozen=True)
class EarlierCall:
    # In seconds.
    age: float
    amounts: dict[str, Decimal]
    # A fingerprint of each `when` that it surely fails, so that a total of dollars can leave out a call in yen.
    unmet: list[str]


def judge(
    policy: Policy, args: dict[str, Any], claims: dict[str, Any], earlier: Sequence[EarlierCall] | None = None
) -> PolicyResult:
    """The first rule that matches decides. Past one that cannot be evaluated, the strictest candidate is asked.

    A rule that would match but for case, width or spaces decides nothing. It counts only where it is the stricter.
    Without the user's `earlier` calls, no total can be evaluated.
    """
    candidates: list[Level] = []
    near_misses: list[PolicyResult] = []
    deciding: Rule | Policy = policy
    for rule in policy.rules:
        totals = _total_tests(rule, args, earlier)
        tests = [*_tests(rule, args, claims, loosely=False), *totals]
        if all(tests):
            deciding = rule
            break
        if False not in tests:
            candidates.append(_level(rule, policy))
        tests = [*_tests(rule, args, claims, loosely=True), *totals]
        if all(tests):
            near_misses.append(_result(rule, policy))
        elif False not in tests and _level(rule, policy) != "none":
            near_misses.append(_unsure([_level(rule, policy)]))
    result = _unsure([_level(deciding, policy), *candidates]) if candidates else _result(deciding, policy)
    return max([result, *near_misses], key=lambda each: _STRICTNESS.index(each.level))


def _result(source: Rule | Policy, policy: Policy) -> PolicyResult:
    return PolicyResult(_level(source, policy), source.deny if isinstance(source.deny, str) else "")


def _unsure(levels: list[Level]) -> PolicyResult:
    return PolicyResult("operator" if {"operator", "deny"} & set(levels) else "user", certain=False)


def _level(source: Rule | Policy, policy: Policy) -> Level:
    return "deny" if source.deny else source.approver or ("none" if policy.read_only else "user")


def _tests(rule: Rule, args: dict[str, Any], claims: dict[str, Any], *, loosely: bool) -> Iterator[bool | None]:
    # A claim that is absent is simply not held, whereas an absent argument could mean anything to the tool.
    for conditions, values, absent in ((rule.when, args, _MISSING), (rule.claims, claims, None)):
        for path, condition in conditions.items():
            value = look_up(values, path, absent)
            yield _holds(condition, absent if value is None else value, loosely)


def _total_tests(rule: Rule, args: dict[str, Any], earlier: Sequence[EarlierCall] | None) -> list[bool | None]:
    if not rule.period:
        return []
    if earlier is None:
        return [None]
    conditions = _fingerprint(rule)
    recent = [each.amounts for each in earlier if each.age < rule.period and conditions not in each.unmet]
    tests = _within(rule.calls, Decimal(len(recent) + 1)) if rule.calls else []
    for path, bounds in rule.total.items():
        amount = _amount(look_up(args, path, None))
        tests += _within(bounds, None if amount is None else sum((each.get(path, 0) for each in recent), amount))
    return tests


def as_earlier(policy: Policy, args: dict[str, Any]) -> EarlierCall:
    """What the policy's totals keep of a call. They outlive the user's erasure, so they keep no other argument."""
    amounts = {path: _amount(look_up(args, path, None)) for rule in policy.rules for path in rule.total}
    totals = (rule.model_copy(update={"claims": {}}) for rule in policy.rules if rule.period)
    unmet = [_fingerprint(rule) for rule in totals if False in _tests(rule, args, {}, loosely=True)]
    return EarlierCall(0, {path: amount for path, amount in amounts.items() if amount is not None}, unmet)


def _fingerprint(rule: Rule) -> str:
    return hashlib.blake2b(rule.model_dump_json(include={"when"}).encode(), digest_size=8).hexdigest()


def _amount(value: Any) -> Decimal | None:
    """A number, or the sum of a list. One below zero adds nothing, since it would make room for more."""
    numbers = [_comparable(each) for each in (value if isinstance(value, _LISTS) else [value])]
    if all(isinstance(number, Decimal) for number in numbers):
        return sum((max(number, 0) for number in numbers), Decimal())
    return None


def _holds(condition: Condition, value: Any, loosely: bool) -> bool | None:
    """None if it cannot be told: the value is missing or of another type, or a list's items disagree."""
    if value is _MISSING or isinstance(value, dict):
        return None
    if condition.includes is not None:
        wanted = Condition(one_of=[condition.includes])
        answers = {_holds(wanted, item, loosely) for item in (value if isinstance(value, _LISTS) else [value])}
        if True not in answers:
            return None if None in answers else False
        condition = condition.model_copy(update={"includes": None})
    if isinstance(value, _LISTS):
        answers = {_holds(condition, item, loosely) for item in value}
        return answers.pop() if len(answers) == 1 else None
    value = _comparable(value)
    tests = _within(condition, value)
    for listed, wanted in ((condition.one_of, True), (condition.none_of, False)):
        if listed is not None:
            alike = [each for each in map(_comparable, listed) if type(each) is type(value)]
            folds = loosely and wanted and isinstance(value, str)
            found = _folded(str(value)) in map(_folded, alike) if folds else value in alike
            tests.append(found == wanted if alike or value is None or not listed else None)
    if condition.matches:
        tests.append(_matches(condition.matches, value, loosely) if isinstance(value, str) else None)
    return False if False in tests else None if None in tests else True


def _within(bounds: Bounds, value: Any) -> list[bool | None]:
    return [
        compare(value, _comparable(bound)) if isinstance(value, Decimal) else None
        for name, compare in _BOUNDS.items()
        if (bound := getattr(bounds, name)) is not None
    ]


def _matches(pattern: re.Pattern[str], text: str, loosely: bool) -> bool:
    if pattern.fullmatch(text):
        return True
    spellings = (text, _plain(text), _folded(text)) if loosely else ()
    return any(re.fullmatch(pattern.pattern, each, pattern.flags | re.IGNORECASE) for each in spellings)


def _plain(text: str) -> str:
    """At its usual width, with single spaces between words and no invisible characters."""
    narrow = unicodedata.normalize("NFKC", text)
    return " ".join("".join(each for each in narrow if unicodedata.category(each) != "Cf").split())


def _folded(text: str) -> str:
    return _plain(text).replace(" ", "").casefold()


def _comparable(value: Any) -> Any:
    """Numbers of any type as decimals, so that 19.99 equals 19.99; dates, ids and the like as their text."""
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        number = Decimal(str(value))
        return number if number.is_finite() else _MISSING
    return to_jsonable_python(value, fallback=str)


def fill(template: str, args: dict[str, Any]) -> str:
    """Put arguments into a `target` or an `effect`. Unlike `str.format`, it reaches no attributes."""
    return _PLACEHOLDER.sub(
        lambda found: str(to_jsonable_python(look_up(args, found[1], "?"), fallback=str))[:200], template
    )


def configured(tool: Tool, *tables: Policy | None) -> Tool:
    """The tool under its final policy: each key of a table replaces the one before it, but `bind` adds to it."""
    policy = tool.policy
    for table in filter(None, tables):
        changes = {key: getattr(table, key) for key in table.model_fields_set}
        if table.deny:
            # Whoever switches a tool off does not mean "except where its author allowed it".
            changes.setdefault("rules", [])
        policy = policy.model_copy(update=changes | {"bind": policy.bind | table.bind})
    paths = [path for rule in policy.rules for path in (*rule.when, *rule.total)]
    paths += _PLACEHOLDER.findall(f"{policy.target or ''} {policy.effect or ''}")
    paths += [*policy.labels, *_PLACEHOLDER.findall(str(policy.explanation))]
    for path in paths:
        known = [*tool.parameters.get("properties", {}), *policy.bind]
        if path not in known and not _has_path(tool.parameters, path.split("."), tool.parameters):
            raise unknown_name(f"The policy of {tool.name} ({tool.origin}) names the argument", path, known)
    return _bound(replace(tool, policy=policy))


def fitted(shared: Policy, tool: Tool, own: Policy | None) -> Policy:
    """A whole server's policy for one of its tools. What it binds is bound wherever the tool has that argument."""
    bind: dict[str, str] = {}
    for path, source in shared.bind.items():
        places = places_of(tool.parameters, path)
        if places is None and not (own and own.deny and not own.rules):
            raise SetupError(
                f"{tool.origin} takes {path!r} where it cannot be bound, such as in one of several alternatives. "
                f'Switch the tool off with `deny` under [policy."{tool.origin}"].'
            )
        bind |= dict.fromkeys(places or (), source)
    return shared.model_copy(update={"bind": bind})


def _bound(tool: Tool) -> Tool:
    for path, source in tool.policy.bind.items():
        known = tool.parameters.get("properties", {})
        injected = {path: tool.injected[path]} if path in tool.injected else {}
        if not (found := hide(tool.parameters | {"properties": known | injected}, path, source)):
            lead = f"The policy of {tool.name} ({tool.origin}) binds the argument"
            raise unknown_name(lead, path, [*known, *tool.injected])
        tool = replace(tool, parameters=found[0], bindings=(*tool.bindings, found[1]))
    return tool


def _has_path(schema: Any, steps: list[str], root: dict[str, Any]) -> bool:
    if not steps or not isinstance(schema, dict):
        return not steps
    if reference := schema.get("$ref"):
        definitions = root.get("$defs") or root.get("definitions") or {}
        return _has_path(definitions.get(reference.rpartition("/")[2]), steps, root)
    if branches := [branch for key in ("anyOf", "oneOf", "allOf") for branch in schema.get(key, [])]:
        return any(_has_path(branch, steps, root) for branch in branches)
    if "properties" in schema:
        return steps[0] in schema["properties"] and _has_path(schema["properties"][steps[0]], steps[1:], root)
    return schema.get("type") == "object" and schema.get("additionalProperties") is not False


def unknown_name(lead: str, name: str, known: list[str]) -> SetupError:
    close = get_close_matches(name, known, 1)
    hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(known[:30]) or 'none'}."
    return SetupError(f"{lead} {name!r}, which does not exist. {hint}")
