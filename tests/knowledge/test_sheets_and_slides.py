"""Spreadsheets and decks, as people save them."""

import csv
import datetime
import io
import itertools
import random
import re

import openpyxl
import pptx
import pytest
from openpyxl.styles import Font
from PIL import Image
from support.documents import passages_of

from scrubjay.knowledge.formats.child import read

FAQ = [
    ["Question", "Answer"],
    ["Can I return it?", 'Yes, within 30 days; say "return".\n1. Pack it\n2. Send it'],
    ["运费多少", "满 59 元包邮，否则 6,5 元"],
]
ANSWERS = [f"Question: {question}\nAnswer: {answer}" for question, answer in FAQ[1:]]


def written(rows, **options):
    csv.writer(text := io.StringIO(), **options).writerows(rows)
    return text.getvalue()


def saved(file):
    file.save(packed := io.BytesIO())
    return packed.getvalue()


SAVED_AS = {
    "plain": written(FAQ),
    "semicolons": written(FAQ, delimiter=";"),
    "bars, all quoted": written(FAQ, delimiter="|", quoting=csv.QUOTE_ALL),
    "sep line": "sep=;\r\n" + written(FAQ, delimiter=";"),
    "Excel's Unicode text": written(FAQ, delimiter="\t").encode("utf-16"),
    "byte order mark": written(FAQ).encode("utf-8-sig"),
    "empty rows and columns": written([[], ["", "", ""], *(each for row in FAQ for each in (["", *row, ""], []))]),
    "repeated header": written([*FAQ[:2], FAQ[0], FAQ[2]]),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_each_question_is_a_passage_however_the_file_was_saved(way):
    assert passages_of(".csv", SAVED_AS[way]) == ANSWERS


SHEETS = {
    "Prices\nItem;Price\nKettle;1,5\nPan;2,5": "Prices\nItem: Kettle; Price: 1,5\nItem: Pan; Price: 2,5",
    "Saved,3 May\n\nItem,Price,Stock\nJug,9,\n\nPan,,4": "Saved | 3 May\nItem: Jug; Price: 9\nItem: Pan; Stock: 4",
    'Item,Code\nKettle,="007"': "Item: Kettle; Code: 007",
    "Item,Price\nKettle,9\n\nFees\nZone,Fee\nEU,4": "Item: Kettle; Price: 9\nFees\nZone: EU; Fee: 4",
    "Item,Lid,Size\nPan,no,L\n\nZone,Fee\nEU,4": "Item: Pan; Lid: no; Size: L\nZone: EU; Fee: 4",
    ",Basic,Pro\n\nLoaner,No,Yes\nCalls,No,Yes": "Loaner; Basic: No; Pro: Yes\nCalls; Basic: No; Pro: Yes",
    "Item,Price\n,EUR\nKettle,9": "Item: Kettle; Price / EUR: 9",
    "```csv\nItem,Price\nKettle,9\n```\n": "Item: Kettle; Price: 9",
    "Kettle,9\nPan,12": "Kettle | 9\nPan | 12",
    "Home,,,Abroad,\nZone,Fee,,Zone,Fee\nNorth,4,,EU,12\n,,,US,25": (
        "Home\nZone: North; Fee: 4\nAbroad\nZone: EU; Fee: 12\nZone: US; Fee: 25"
    ),
    "Company,Acme\nPhone,0800 123\nHours,Mon-Fri": "Company | Acme\nPhone | 0800 123\nHours | Mon-Fri",
    "Model,R5,Lid,glass\nPower,900W,Base,steel\nWeight,2kg,Plug,EU": (
        "Model | R5 | Lid | glass\nPower | 900W | Base | steel\nWeight | 2kg | Plug | EU"
    ),
    "Item,Price,Lid,Base\nJug,9,glass,steel\nPan,12,none,iron": (
        "Item: Jug; Price: 9; Lid: glass; Base: steel\nItem: Pan; Price: 12; Lid: none; Base: iron"
    ),
    "Room,Item,Years\nKitchen,Jug,1\n,Pan,2": (
        "Room: Kitchen; Item: Jug; Years: 1\nRoom: (below Kitchen); Item: Pan; Years: 2"
    ),
    "问题,答案\n怎么退货？,先打包\n,再寄出": "问题: 怎么退货？\n答案: 先打包\n答案: 再寄出",
    "Berlin\nParis": "Berlin\nParis",
}


@pytest.mark.parametrize(("source", "text"), SHEETS.items())
def test_titles_further_tables_and_missing_names(source, text):
    assert passages_of(".csv", source) == [text]


def test_rows_that_may_hold_the_names_begin_every_passage():
    passages = passages_of(".csv", "Zone,Fee,\n,Slow,Fast\n" + "".join(f"Z{n},4,9\n" for n in range(200)))
    assert len(passages) > 1 and all(text.startswith("Zone | Fee |\n| Slow | Fast\nZ") for text in passages)


def test_long_notes_above_a_table_are_given_once_and_its_title_always():
    passages = passages_of(".csv", "Mind this. " * 80 + "\nFees\nZone,Fee\n" + "".join(f"Z{n},4\n" for n in range(200)))
    assert sum("Mind" in text for text in passages) == 1 and all(text.startswith("Fees\nZone") for text in passages[1:])


def test_a_row_that_may_begin_another_table_is_named():
    assert "Zone | Fee" in read(".csv", b"Item,Price\nKettle,9\n\nZone,Fee\nEU,4", None).warnings[0]
    assert "Zone | Days" in read(".csv", b"Item,Lid,Price\nJug,red,9\nZone,Days,Fee\nEU,3,4", None).warnings[0]
    assert not read(".csv", b"Item,Lid,Price\nJug,red,9\nPan,blue,ask\nPot,red,4", None).warnings


def test_columns_that_may_be_another_table_are_named():
    assert "from “Zone” on" in read(".csv", b"Item,Price,,Zone,Fee\nKettle,9,,EU,4", None).warnings[0]


def test_any_separator_gives_the_same_cells():
    chance = random.Random(2)
    for _ in range(200):
        names = ["Item", "Note", "More"][: chance.randint(2, 3)]
        rows = [["x" + "".join(chance.choices('ab,;|"', k=4)) for _ in names] for _ in range(chance.randint(1, 4))]
        [table] = read(".csv", written([names, *rows], delimiter=chance.choice(",;\t|")).encode(), None).sections
        assert [row.cells for row in table.rows] == [list(zip(names, row, strict=True)) for row in rows]


def test_whatever_a_sheet_looks_like_no_value_is_lost():
    chance = random.Random(4)
    for _ in range(500):
        width, numbers = chance.randint(1, 4), itertools.count(1000)
        forms = ["", "", "{}", "word{}", "word{}", "word{}?"]
        rows = [[chance.choice(forms).format(next(numbers)) for _ in range(width)] for _ in range(chance.randint(1, 9))]
        source = written([["first"] * width, *(row if chance.random() < 0.8 else [] for row in rows)])
        shown = " ".join(section.all_text() for section in read(".csv", source.encode(), None).sections)
        # Words may be the names of empty columns, which are left out.
        assert set(re.findall(r"\b\d+", shown)) == set(re.findall(r"\b\d+", source)), source


def test_a_workbook_reads_as_it_is_shown_and_names_what_is_left_out():
    book = openpyxl.Workbook()
    prices = book.active
    prices.title = "Prices"
    for row in (
        ["Price list"],
        [],
        ["Item", "Price", "Off", "From", "Cost"],
        ["Kettle", 1299.5, 0.15, datetime.date(2027, 3, 1), 700],
        [None, 60, "=B5/100"],
        ["Prototype", 1],
        ["Pan", 42],
    ):
        prices.append(row)
    prices.merge_cells("A1:E1")
    prices.merge_cells("A4:A5")
    prices["B4"].number_format, prices["C4"].number_format = '"$"#,##0.00', "0%"
    prices["B5"].font, prices["A7"].hyperlink = Font(strike=True), "https://example.com/pan"
    prices.column_dimensions["E"].hidden = prices.row_dimensions[6].hidden = True
    margins, questions = book.create_sheet("Margins"), book.create_sheet("FAQ")
    margins.append(["Kettle", "46%"])
    margins.sheet_state = "hidden"
    book.create_sheet("Empty")
    for row in FAQ:
        questions.append(row)

    assert passages_of(".xlsx", saved(book)) == [
        "Price list\nItem: Kettle; Price: $1,299.50; Off: 15%; From: 2027-03-01\nItem: Kettle; Price: ~~60~~\n"
        "Item: Pan (https://example.com/pan); Price: 42",
        *ANSWERS,
    ]
    document = read(".xlsx", saved(book), None)
    assert [section.headings for section in document.sections] == [["Prices"], ["FAQ"]]
    formulas, hidden = document.warnings
    assert "Prices!C5" in formulas and "rows or columns of Prices, the sheet Margins" in hidden


def test_what_a_cells_font_or_colour_says_is_spelled_out():
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["Item", "Basic", "Pro", "Change", "Owed", "Due"])
    sheet.append(["Loaner", "û", "ü", -5, -6, -7])
    sheet["B2"].font = sheet["C2"].font = Font(name="Wingdings")
    for cell, negative in zip(sheet[2][3:], ("0", "(0)", "-0"), strict=True):
        cell.number_format = f"0;[Red]{negative}"
    assert passages_of(".xlsx", saved(book)) == ["Item: Loaner; Basic: ✗; Pro: ✓; Change: -5; Owed: (6); Due: -7"]


def test_a_slides_boxes_are_read_by_their_places():
    deck = pptx.Presentation()
    boxes = {"Basic": (0, 0), "$5": (0, 1), "Pro": (1, 0), "$20": (1, 1)}
    for added in (["$20", "$5", "Pro", "Basic"], ["Basic", "Pro", "$20", "$5"], list(boxes)):
        shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
        for text in added:
            shapes.add_textbox(*(1000 * at for at in boxes[text]), 900, 900).text_frame.text = text
    by_column, by_row = "Basic\n$5\nPro\n$20", "Basic\nPro\n$5\n$20"
    assert [each.text for each in read(".pptx", saved(deck), None).sections] == [by_column, by_row, by_column]


def test_a_deck_is_cited_by_slide_and_its_notes_are_in_no_passage():
    deck = pptx.Presentation()
    first, hidden, untitled = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (1, 1, 6))
    first.shapes.title.text, first.placeholders[1].text = "Returns", "Within 30 days"
    first.notes_slide.notes_text_frame.text = "Never mention\nthe 60 days."
    hidden.shapes.title.text = "Next year's prices"
    hidden.element.set("show", "0")
    table = untitled.shapes.add_table(2, 3, 0, 0, 900, 900).table
    for at, text in enumerate(["Plan", "Slow", "Fast", "Pro", "Free"]):
        table.cell(at // 3, at % 3).text = text
    table.cell(1, 1).merge(table.cell(1, 2))
    line = untitled.shapes.add_textbox(0, 0, 900, 900).text_frame.paragraphs[0]
    line.add_run().text = "10"
    line.add_run().text = "3"
    untitled.element.xpath("//a:r")[-1].get_or_add_rPr().set("baseline", "30000")

    assert passages_of(".pptx", saved(deck)) == [
        "- Within 30 days",
        "Plan: Pro; Slow: Free; Fast: Free\n10³",
    ]
    document = read(".pptx", saved(deck), None)
    assert [(each.page, each.headings) for each in document.sections] == [(1, ["Returns"]), (3, []), (3, [])]
    assert (document.title, document.warnings) == ("Returns", ["Hidden slides were left out: 2."])
    assert document.speaker_notes == [(1, "Never mention\nthe 60 days.")]


def test_a_slide_that_is_only_a_picture_is_named():
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "Returns"
    Image.new("L", (1, 1)).save(picture := io.BytesIO(), "PNG")
    deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_picture(picture, 0, 0)
    assert read(".pptx", saved(deck), None).warnings == ["Slides that are only pictures cannot be searched: 2."]


def test_a_number_that_its_comma_has_cut_in_two_is_named():
    assert "1,299" in read(".csv", b"Item,Price,Note\nKettle,39,\nStove,1,299,\nLamp,25,new\n", None).warnings[0]
    assert not read(".csv", b"Item,Stock,Price\nKettle,3,39\nStove,1,299\n", None).warnings
    assert not read(".csv", b"Item,Stock,Price\nKettle,3,139\nStove,1,299\n", None).warnings
