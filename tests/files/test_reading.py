"""Pictures and documents as people really save them, through the real child processes."""

import asyncio
import io
import random
import struct
import zlib

import openpyxl
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageDraw
from support.documents import docx, slide_with_notes
from support.pictures import RED, is_near, is_upright, opened, phone_photo, saved, scene

from scrubjay.files.reading import Reader, clean_name, name_to_save_as
from scrubjay.infra.errors import Refusal

pillow_heif.register_heif_opener()


@pytest.fixture(scope="module")
def read():
    with asyncio.Runner() as runner:
        reader = Reader()
        yield lambda name, data, **options: runner.run(reader.read(name, data, **options))
        runner.run(reader.close())


def refused(read, name, data):
    with pytest.raises(Refusal) as caught:
        read(name, data)
    assert caught.value.message.startswith(f"{name}: ")
    return caught.value.message


@pytest.mark.parametrize("kind", ["JPEG", "HEIF", "WEBP", "PNG", "AVIF", "TIFF"])
def test_a_photo_is_turned_upright_and_loses_its_metadata_whatever_it_is_called(read, kind):
    given = phone_photo(kind=kind)
    assert b"CanaryPhone" in given
    contents = read("scan.pdf", given)
    picture = opened(contents.data)
    assert (contents.type, contents.media_type) == ("image", Image.MIME[picture.format])
    assert picture.format in ("JPEG", "PNG") and picture.size == (400, 300) and is_upright(picture)
    assert b"Canary" not in contents.data and not picture.getexif()


@pytest.mark.parametrize(
    "data",
    [
        saved(scene().convert("CMYK")),
        saved(scene(), progressive=True),
        saved(scene(), "MPO", save_all=True, append_images=[Image.new("RGB", (40, 30))]),
        saved(scene().quantize(), "GIF", save_all=True, append_images=[Image.new("P", (400, 300))]),
        saved(scene().quantize(), "PNG"),
        saved(scene(), "BMP"),
        saved(scene(), icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()),
        saved(scene(), icc_profile=b"broken"),
        saved(scene(), exif=b"Exif\0\0broken"),
        saved(scene()) + b"the video of a motion photo",
    ],
    ids=["cmyk", "progressive", "mpo", "animated", "palette", "bmp", "profile", "bad-profile", "bad-exif", "motion"],
)
def test_other_kinds_of_picture_keep_their_colours(read, data):
    picture = opened(read("a", data).data)
    assert picture.mode == "RGB" and is_upright(picture) and "icc_profile" not in picture.info


def test_sixteen_bit_greys_are_not_clipped_to_white(read):
    picture = opened(read("scan.png", saved(Image.new("I;16", (50, 50), 0x8000), "PNG")).data)
    assert is_near(picture.getpixel((9, 9)), (128, 128, 128))


@pytest.mark.parametrize("ink", [(0, 0, 0), (255, 255, 255)])
def test_writing_on_a_transparent_ground_stays_legible(read, ink):
    drawing = Image.new("RGBA", (100, 100), (*ink, 0))
    ImageDraw.Draw(drawing).rectangle((40, 40, 60, 60), (*ink, 255))
    picture = opened(read("logo.png", saved(drawing, "PNG")).data)
    assert picture.getpixel((50, 50)) == ink and abs(picture.getpixel((5, 5))[0] - ink[0]) > 150


@pytest.mark.parametrize(("size", "scaled"), [((4032, 3024), (1264, 948)), ((500, 8000), (125, 2000))])
def test_a_large_picture_is_scaled_down(read, size, scaled):
    contents = read("a.jpg", phone_photo(size))
    assert opened(contents.data).size == scaled and is_upright(opened(contents.data)) and contents.tokens <= 1600


def test_a_photo_that_was_saved_as_png_becomes_a_small_jpeg(read):
    noise = Image.frombytes("RGB", (600, 600), random.Random(1).randbytes(600 * 600 * 3))
    contents = read("photo.png", saved(noise, "PNG"))
    assert contents.media_type == "image/jpeg" and name_to_save_as("photo.png", contents.media_type) == "photo.jpg"


def test_a_pixel_bomb_is_refused_from_its_header(read):
    small = saved(Image.new("1", (8, 8)), "PNG")
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + small[24:29]
    bomb = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    assert "60,000 × 60,000 pixels" in refused(read, "bomb.png", bomb)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "HEIF"])
def test_a_damaged_picture_is_read_or_refused_by_name(read, kind):
    whole, chance = saved(scene((120, 90)), kind), random.Random(kind)
    assert "cut off" in refused(read, "a.jpg", whole[: len(whole) * 9 // 10])
    for _ in range(20):
        damaged = bytearray(whole)
        damaged[chance.randrange(12, len(whole))] = chance.randrange(256)
        try:
            opened(read("a.jpg", bytes(damaged)).data).load()
        except Refusal as refusal:
            assert refusal.message.startswith("a.jpg: ")
    assert is_near(opened(read("a", whole).data).getpixel((5, 5)), RED)


def test_a_document_keeps_its_headings_and_each_value_its_column(read):
    assert read("notes.md", b"# Kettle\n\n## Fault\n\nIt leaks.").text == "# Kettle\n\n## Fault\n\nIt leaks."
    book = openpyxl.Workbook()
    for row in (["Item", "Price"], ["Kettle", 40], ["水杯", 5]):
        book.active.append(row)
    book.save(file := io.BytesIO())
    assert "Item: Kettle; Price: 40\nItem: 水杯; Price: 5" in read("Order.XLSX", file.getvalue()).text
    assert read("file", b"a,b\n1,2", media_type="text/csv").media_type == "text/csv"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("订单,金额\r\n水壶,40", "gb18030"),
        ("Item,Price\r\n水壶,40", "gb18030"),
        ("Item,Price\r\nKettle,£40", "windows-1252"),
        ("Item,Town\r\nKettle,Zürich", "windows-1252"),
        ("Item,Size\r\nKettle,Größe", "windows-1252"),
    ],
)
def test_a_table_is_read_as_excel_saves_it_on_windows(read, text, encoding):
    for rows in (0, 9000):
        found = read("order.csv", (text + ("\r\n" + text.split()[1]) * rows).encode(encoding)).text
        assert all(cell in found for cell in text.split()[1].split(",")) and f"read as {encoding}" in found


def test_a_scan_is_kept_for_staff_and_the_model_is_told(read):
    for name, scan in (("receipt.pdf", saved(scene(), "PDF")), ("receipt.docx", docx(picture=True))):
        contents = read(name, scan)
        assert (contents.data, "you cannot read it" in contents.text) == (scan, True)


def test_what_cannot_be_read_is_refused_with_advice_that_fits_a_chat(read):
    for text, encoding in (("訂單已經損壞，請退款。", "big5"), ("Чайник протекает, верните деньги.", "windows-1251")):
        assert "Save it as UTF-8" in refused(read, "a.txt", text.encode(encoding))
        assert read("a.txt", text.encode(encoding), encoding=encoding).text == text
    assert "Save it as UTF-8" in refused(read, "a.txt", random.Random(1).randbytes(3000))
    assert "empty" in refused(read, "a.pdf", b"")
    assert "not a picture" in refused(read, "a.jpg", b"<html><script>alert(1)</script>")
    assert "too long" in refused(read, "a.txt", b"word and word.\n" * 40_000)
    assert "cannot be read" in refused(read, "a.zip", b"PK\x03\x04")


def test_any_name_becomes_one_short_visible_line():
    chance = random.Random(2)
    for _ in range(300):
        name = clean_name("".join(chance.choices('a.发"/\\\r\n\0\u202e\ud800 \u2028', k=chance.choice([0, 3, 400]))))
        assert name and name.isprintable() and len(name) <= 150 and not set(name) & {"/", "\\"}
    assert clean_name("x" * 300 + ".pdf").endswith(".pdf")


def test_the_speaker_notes_of_a_users_own_deck_are_read(read):
    assert read("talk.pptx", slide_with_notes("Returns", "Smile.")).text.endswith("[Speaker notes of page 1]\nSmile.")
