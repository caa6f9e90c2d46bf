"""Dialogues as people write them, and what their words match."""

import json
import random

import pytest
from support.manual import ROOT

from scrubjay.cli.evaluation.names import unknown_names
from scrubjay.cli.evaluation.reading import read_dialogues
from scrubjay.cli.evaluation.words import Bare, fits, language_of, read_words
from scrubjay.infra.errors import SetupError
from scrubjay.infra.settings import Settings

DESK = ROOT / "examples/support_desk/dialogues.yaml"
TURN = "- id: a\n  turns:\n    - say: Hi\n      "


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, name="d.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [dialogue for dialogue, _ in read_dialogues([(tmp_path / name).relative_to(tmp_path)])]

    return read


def test_a_file_from_windows_means_the_same(read):
    text = DESK.read_text("utf-8")
    assert read(text.replace("\n", "\r\n").encode("utf-8-sig")) == read(text)


def test_words_stay_as_typed_and_data_gets_its_types(read):
    [dialogue] = read(
        "id: 007\nclaims: {country: no, staff: true, seats: 3, zip: 01234, code: '5'}\n"
        "turns:\n- say: yes\n  expect: [no, 42.00, 1e3, 12:30, null]  # a comment\n"
    )
    assert (dialogue.id, dialogue.turns[0].say) == ("007", "yes")
    assert [words.shown for words in dialogue.turns[0].expect] == ['"no"', '"42.00"', '"1e3"', '"12:30"', '"null"']
    assert dialogue.claims == {"country": "no", "staff": True, "seats": 3, "zip": "01234", "code": "5"}


@pytest.mark.parametrize(("name", "count"), [("tuning", 28), ("held_out", 44)])
def test_half_of_the_memory_dialogues_are_in_chinese(name, count):
    dialogues = [dialogue for dialogue, _ in read_dialogues([ROOT / f"benchmarks/memory/{name}.yaml"])]
    said = [each.turns[0].say if each.turns else each.sessions[0].messages[0].content for each in dialogues]
    assert sorted(map(language_of, said)) == ["Chinese"] * (count // 2) + ["English"] * (count // 2)


def test_only_json_without_turns_has_regular_expressions(read):
    memory = read_dialogues([ROOT / "benchmarks/memory_eval.json"])
    assert (len(memory), sum(len(dialogue.questions) for dialogue, _ in memory)) == (8, 14)
    assert memory[1][0].questions[1].expect[0].found_in("Your BROTHER")
    assert all(dialogue.allows_no_other_fact for dialogue, _ in memory)
    [dialogue] = read(json.dumps({"id": "a", "turns": [{"say": "Hi", "expect": ["$4.5", 7]}]}, indent="\t"), "d.json")
    assert [words.found_in("$4.5 for 7") for words in dialogue.turns[0].expect] == [True, True]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "d.yaml has no dialogues"),
        ("# later\n---\n", "d.yaml has no dialogues"),
        (TURN + "expcet: a", 'line 4: dialogue "a", turns #1, expcet: is not a field here. Did you mean `expect`?'),
        (TURN + "thread: b", 'line 1: dialogue "a": checks nothing'),
        (TURN + "expect: []", "checks nothing"),
        (TURN + "expect:", "expect #1: is empty"),
        (TURN + "expect: a\n      expect: b", "line 5: `expect` is given twice"),
        (TURN + "expect: a\n" + TURN + "expect: b", 'line 5: dialogue "a" has the same id as d.yaml, line 1'),
        (TURN + "expect: order #12", "line 4: YAML drops all that follows"),
        (TURN + "avoid: [1,000]", "a comma in a number"),
        (TURN + "avoid: [花生，芝麻]", "only an ASCII comma"),
        (TURN + "not_calls: {refund: {order_id: A1，amount：5}}", "only an ASCII comma"),
        (TURN + "avoid: !important news", "begins with `!`"),
        (TURN + "expect: Note: rice", "line 4: this is not valid YAML"),
        (TURN + "expect: {regex: '('}", "is not a regular expression"),
        (TURN + "calls: {refund: {why: {regex: '('}}}", "is not a regular expression"),
        (TURN + "language: fr", "must be `en` or `zh`"),
        (TURN + "approval: {by: staff}", "by: must be 'user' or 'operator'"),
        (TURN + "approval: {args: {amount: 1}}", "goes with `decision: edit`"),
        (TURN + "handoff: true\n    - say: Hello?", "turn 1 hands to a person"),
        (TURN + "expect: a\n  timezone: Beijing", 'line 5: dialogue "a", timezone: not a time zone'),
        ("- id: a\n  turns:\n    - say：你好", "ASCII colon"),
        ("{id: a, facts: b, sessions: [{at: 2 moons ago, messages: []}]}", "as in `3 days ago`"),
        ("- &loop [*loop]", "refers to itself"),
        ((TURN + "expect: 你好").encode("gbk"), "line 4: this is not UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_place(read, text, said):
    with pytest.raises(SetupError) as raised:
        read(text)
    assert said in str(raised.value)


def test_a_damaged_file_is_read_or_refused_with_its_name(read):
    rng = random.Random(1)
    texts = {
        "d.yaml": DESK.read_text("utf-8")[:900],
        "d.json": (ROOT / "benchmarks/memory_eval.json").read_text("utf-8"),
    }
    for name in [*texts] * 150:
        at = rng.randrange(900)
        try:
            read(texts[name][:at] + rng.choice(":-[]{}\"'#&*!\t\n0\0") + texts[name][at + rng.randrange(9) :], name)
        except SetupError as error:
            assert str(error).startswith(name)


def test_folders_and_choosing(tmp_path):
    with pytest.raises(SetupError, match="has no file"):
        read_dialogues([tmp_path])
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/one.YML").write_text(TURN + "expect: a")
    (tmp_path / "report.json").write_text('{\n "passed": true}')
    assert [dialogue.id for dialogue, _ in read_dialogues([tmp_path, tmp_path / "sub/one.YML"])] == ["a"]
    assert len(read_dialogues([DESK], ["zh-*", "en-help"])) == 7
    with pytest.raises(SetupError, match="Did you mean `en-help`"):
        read_dialogues([DESK], ["en-hepl"])


def test_names_that_the_agent_lacks_are_mistakes(tmp_path):
    (tmp_path / "d.yaml").write_text(TURN + "not_calls: {pay: {amont: 1}}\n      results: {py: a}\n      handoff: true")
    [found] = read_dialogues([tmp_path / "d.yaml"])
    problems = unknown_names(*found, {"pay": {"properties": {"amount": {}}}}, Settings())
    assert [problem.rpartition(": ")[2] for problem in problems] == [
        "the agent has no tool `py`. Did you mean `pay`?",
        "pay has no argument `amont`. Did you mean `amount`?",
        "needs `handoff = true` in the settings.",
    ]


@pytest.mark.parametrize(
    ("words", "found", "not_found"),
    [
        ("$42.00", ["It is $42.00."], ["42x00", "$42.001"]),
        ("42", ["42.00", "退款４２元", "41,42", "It is 42."], ["420", "142", "42.50", "1.42", "42,000"]),
        ("000", ["000"], ["9,000"]),
        ("no", ["No.", "他说no了"], ["I know", "not"]),
        ("30 days", ["**30**\ndays"], ["30 weeks"]),
        ("30天", ["签收后 30 天内"], ["130天"]),
        ("don't", ["I don’t"], ["I do"]),
        ("C++ (new)", ["c++ (new)"], ["CC new"]),
        ({"any": ["tea", {"regex": "^cof+ee"}]}, ["Tea", "Coffee"], ["steam", "no coffee"]),
    ],
)
def test_what_words_match(words, found, not_found):
    assert [text for text in found + not_found if read_words(words).found_in(text)] == found


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("You live in 杭州.", "English"),
        ("You have 30 days. [help/zh/退货与退款.md § 退货期限]", "English"),
        ("可以。[help/en/returns.md § Return window]", "Chinese"),
        ("订单 A1001 的 pour-over kettle 已送达。", "Chinese"),
        ("ご注文は発送されました。", "neither"),
        ("42", "neither"),
    ],
)
def test_the_language_of_a_reply(text, language):
    assert language_of(text) == language


@pytest.mark.parametrize(
    ("expected", "same", "different"),
    [
        (Bare("42"), [42, 42.0, "42"], [42.5, "42.0", True, None, [42]]),
        (Bare("true"), [True, "true"], [False, 1]),
        ("A1", ["A1"], ["a1", "A12"]),
        ({"to": {"contains": "york"}}, [{"to": "New York", "cc": 1}], [{"to": "Leeds"}, {}, "york"]),
        (["a", "b"], [["a", "b"]], [["b", "a"], ["a"]]),
    ],
)
def test_what_arguments_match(expected, same, different):
    assert [fits(expected, each) for each in same + different] == [True] * len(same) + [False] * len(different)


def test_a_chinese_sentence_between_braces_needs_no_quotes(read):
    [dialogue] = read("id: a\nturns: [{say: 你好，我想退款, expect: 好}]")
    assert dialogue.turns[0].say == "你好，我想退款"
