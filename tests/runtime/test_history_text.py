"""Seeded properties of the history's terms, snippets and saved dialogues."""

from random import Random

from scrubjay.cli.evaluation.reading import read_dialogues
from scrubjay.runtime.history.dialogue import as_dialogue
from scrubjay.runtime.history.secrecy import without_secrets
from scrubjay.runtime.history.words import excerpt, found_in, terms_of, wanted_terms

PIECES = [
    *[
        "kettle",
        "Leaking",
        "A-1001",
        "bo.li@example.com",
        "Zoë",
        "İ",
        "ﬁ",
        "ß",
        "水壶",
        "漏水了",
        "我的",
        "Ａ１",
        "すし",
        "🙂",
    ],
    *[
        "no",
        "null",
        "1e3",
        "0.50",
        "~",
        "? ",
        ": ",
        " #",
        "- ",
        "---",
        "'",
        '"',
        "\\",
        "{",
        "]",
        ",",
        "，",
        "&a",
        "!",
        "%",
    ],
    *[" ", " ", "\n", "\r\n", "\t", "\x85", "\u2028", "\ufeff", "\xa0", "\x1b", "\x7f", "\u0301", "\uffff"],
]


def texts(count, most=12):
    dice = Random(0)
    return ["".join(dice.choices(PIECES, k=dice.randint(1, most))) for _ in range(count)]


def test_whatever_stands_between_spaces_finds_its_text_and_the_snippet_is_part_of_it():
    for text in texts(200, most=150):
        for query in text.split()[-3:]:
            wanted = wanted_terms(query)
            assert wanted <= terms_of(text), (query, text)
            assert found_in(text, wanted | {"壶", "壶漏", "leak"}) == terms_of(text) & (wanted | {"壶", "壶漏", "leak"})
            snippet = excerpt(text, wanted)
            assert snippet["text"].strip("…") in " ".join(text.split()) and len(snippet["text"]) < 200
            assert any(part["match"] for part in snippet["parts"]) == bool(wanted), (query, text)


def test_any_text_comes_back_from_a_saved_dialogue(tmp_path):
    said, messages = [text for text in texts(150) if text.strip()], []
    for turn, text in enumerate(said):
        calls = [{"id": "c", "name": "find", "args": {"id": "007", "amount": 1e22, "urgent": True, "why": "any text"}}]
        messages += [
            {"turn": turn, "seq": seq, "id": f"{turn}-{seq}", "agent": "no", "content": text} | fields
            for seq, fields in enumerate(
                [
                    {"role": "user"},
                    {"role": "assistant", "tool_calls": calls},
                    {"role": "tool", "call_id": "c", "status": "ok"},
                    {"role": "assistant"},
                ]
            )
        ]
    (path := tmp_path / "saved.yaml").write_bytes(as_dialogue("saved", messages, {}, ["find"]).encode())
    [(dialogue, _)] = read_dialogues([path])
    assert [(turn.say, turn.results["find"]) for turn in dialogue.turns] == list(zip(said, said, strict=True))
    assert dialogue.agent == "no" and list(dialogue.turns[0].calls[0].args) == ["id", "amount", "urgent"]


def test_an_arguments_name_marks_a_secret_in_the_call_and_in_what_the_user_said():
    call = {"name": "sign_in", "args": {"login": {"password": "Zx81plum", "pin": 4821}, "tries": [2], "id": "A1001"}}
    messages = [{"seq": 1, "content": "It is Zx81plum"}, {"seq": 2, "content": "", "tool_calls": [call]}]
    said, called = without_secrets(messages)
    assert said["content"] == "It is [secret removed]"
    removed = {"password": "[secret removed]", "pin": "[secret removed]"}
    assert called["tool_calls"][0]["args"] == {"login": removed, "tries": [2], "id": "A1001"}
