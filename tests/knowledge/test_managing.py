"""A document's address and version, and what an operator does to a mirrored folder's files."""

from pathlib import PurePosixPath

import pytest
from pydantic import ValidationError
from support.documents import slide_with_notes

from scrubjay.infra.errors import Refusal
from scrubjay.infra.settings import Settings
from scrubjay.knowledge import open_knowledge
from scrubjay.knowledge.formats.folders import address_in
from scrubjay.models.embedder import open_embedder

SITE = "https://help.example.com/kb"


@pytest.fixture
async def documents(make_settings, db):
    async with open_embedder(Settings()) as embedder, open_knowledge(make_settings(), db, embedder) as knowledge:
        yield knowledge.of("default")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "help").mkdir()
    return tmp_path / "help"


async def texts(documents):
    names = [each["name"] for each in await documents.documents(100)]
    return {name: (await documents.passages(name, 1))[0]["text"] for name in names}


def test_a_files_address_follows_from_its_folders():
    for base, path, address in [
        (SITE, "en/returns.md", f"{SITE}/en/returns"),
        (f"{SITE}/", "en/index.md", f"{SITE}/en/"),
        (SITE, "50% 退.pdf", f"{SITE}/50%25%20%E9%80%80.pdf"),
        (SITE + "/{path}.html", "en/returns.md", f"{SITE}/en/returns.html"),
        (SITE + "/{path}.html", "en/terms.pdf", f"{SITE}/en/terms.pdf"),
    ]:
        assert address_in(base, PurePosixPath(path)) == address
    with pytest.raises(ValidationError, match="docs_url"):
        Settings(docs_url="javascript:alert(1)")


async def test_an_address_comes_from_the_upload_the_file_or_the_folder(documents, folder, db):
    files = {
        "a.md": "Kettles",
        "b.md": "---\nurl: 'https://example.com/b#top' # moved\n---\nPans",
        "c.md": '+++\npermalink = "/c/"\n+++\nLids',
        "d.html": "<link rel=canonical href=https://example.com/d><p>Cups",
        "e.md": "---\nurl: javascript:alert(1)\n---\nJugs",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    await documents.mirror(folder)
    stored = await documents.documents(10)
    assert [each["url"] for each in stored] == [None, "https://example.com/b#top", None, "https://example.com/d", None]
    assert "javascript" in stored[-1]["warning"]

    versions = await db.rows("select version from documents order by name")
    await documents.mirror(folder, SITE)
    urls = [each["url"] for each in await documents.documents(10)]
    assert urls[::2] == [f"{SITE}/a", "https://help.example.com/c/", f"{SITE}/e"]
    assert await db.rows("select version from documents order by name") == versions

    own = files["b.md"].encode()
    assert (await documents.put("b.md", own, url=SITE))["url"] == SITE
    assert (await documents.put("b.md", own + b" and pots"))["url"] == SITE
    assert (await documents.put("b.md", own, url=""))["url"] == "https://example.com/b#top"
    for bad in ("javascript:alert(1)", "//example.com", "https://", f"{SITE}\n"):
        with pytest.raises(Refusal, match="not a URL"):
            await documents.put("b.md", own, url=bad)


async def test_the_version_changes_when_the_passages_do(documents, db):
    versions = []
    for data in (b"Kettles", b"Kettles", b"Kettles\r\n", b"Pans"):
        await documents.put("a.md", data)
        versions.append(await db.value("select version from documents"))
    assert versions[0] == versions[1] == versions[2] < versions[3]
    assert [each.text for each in await documents.search("pans", 1)] == ["Pans"]


async def test_passages_are_read_in_the_order_of_the_latest_version(documents):
    await documents.put("a.md", b"## B\nb\n## C\nc")
    await documents.put("a.md", b"## C\nc\n## A\na\n## B\nb")
    assert [(each["number"], each["text"]) for each in await documents.passages("a.md", 5, 1)] == [(2, "a"), (3, "b")]


async def test_what_an_operator_deletes_or_replaces_stays_so_until_the_file_changes(documents, folder):
    for name in ("a.md", "b.md"):
        (folder / name).write_text("old")
    await documents.mirror(folder)
    await documents.remove("help/a.md")
    await documents.put("help/b.md", b"mine")
    await documents.mirror(folder)
    assert await texts(documents) == {"help/b.md": "mine"}
    await documents.remove("help/b.md")
    await documents.mirror(folder)
    assert await texts(documents) == {}

    for text in ("new", "old"):
        for name in ("a.md", "b.md"):
            (folder / name).write_text(text)
        await documents.mirror(folder)
        assert await texts(documents) == {"help/a.md": text, "help/b.md": text}


async def test_what_earlier_readers_stored_is_read_again_in_its_encoding(documents, folder, db):
    (folder / "a.md").write_bytes(data := "七天内退货".encode("gbk"))
    await documents.put("help/a.md", data, "gbk")
    await documents.put("b.md", b"Pans")
    await documents.put("c.txt", b"Lids")
    await db.execute("update documents set edition = 1")
    assert [each["outdated"] for each in await documents.documents(10)] == [True, False, True]
    await documents.mirror(folder)
    assert [each["outdated"] for each in await documents.documents(10)] == [True, False, False]
    assert not (await documents.put("b.md", b"Pans", replace=False))["outdated"]


async def test_speaker_notes_are_left_out_with_a_warning(documents):
    stored = await documents.put("talk.pptx", slide_with_notes("Returns", "Our margin is 60%."))
    assert stored["warning"] == "Speaker notes were left out. Slides: 1."
    assert [each["text"] for each in await documents.passages("talk.pptx", 10)] == ["Returns"]
