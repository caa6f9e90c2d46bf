"""What a summary keeps, loses and reads again when a message behind it changes."""

import pytest
from support.episodes import change
from support.remembering import asked, summarizer

pytestmark = pytest.mark.asyncio(loop_scope="module")


def note_taker(request):
    """One fact for each turn, and a task for each that asks for one."""
    turns = asked(request)["turns"]
    return {
        "facts": [" ".join([turn["user"], *turn["replies"]]) for turn in turns],
        "open_tasks": [turn["user"] for turn in turns if "Please" in turn["user"]],
        "gist": "All of it: " + " ".join(turn["user"] for turn in turns),
        "episode": turns[0]["user"],
    }


async def stretches(person, *each):
    person.model.on_structured("Summary", note_taker)
    for said in each:
        for text in said:
            await person.say(text, "OK")
        await person.summarize()
    person.model.structured_requests.clear()


async def stored(person):
    return await person.db.value("select summary from summaries where thread = %s", [await person.thread("t")])


def read_again(person):
    summarizing = [request for request in person.model.structured_requests if request.schema["title"] == "Summary"]
    return [turn["user"] for request in summarizing for turn in asked(request)["turns"]]


async def test_notes_stay_until_the_model_drops_them(ann):
    await stretches(ann, ["trains", "Please call"], ["boats"])
    ann.model.on_structured("Summary", {"gist": "", "drop": [1, 4, 99], "facts": ["3. boats OK", "planes"]})
    await ann.say("planes")
    summary = await ann.summarize()
    assert (summary["facts"], summary["open_tasks"]) == (["Please call OK", "boats OK", "planes"], [])


async def test_only_the_changed_stretches_are_lost_and_read_again(ann):
    await stretches(ann, ["trains"], ["twin", "Please call"], ["boats"], ["my twin"], ["planes"])
    await change(ann, "twin")
    summary = await stored(ann)
    assert summary["facts"] == ["trains OK", "boats OK", "planes OK"]
    assert (summary["gist"], summary["open_tasks"]) == ("trains boats planes", [])
    assert "twin" not in await ann.db.value(
        "select s::text from summaries s where thread = %s", [await ann.thread("t")]
    )

    await ann.say("cars", "OK")
    summary = await ann.summarize()
    assert read_again(ann) == ["[forgotten]", "Please call", "my [forgotten]", "cars"]
    assert [line.removesuffix(" OK") for line in summary["facts"]] == [
        *("trains", "[forgotten]", "Please call", "boats", "my [forgotten]", "planes", "cars")
    ]
    assert summary["open_tasks"] == ["Please call"]


async def test_a_rebuild_waits_for_the_extraction_that_is_running(ann):
    await stretches(ann, ["twin"])
    thread, facts = await ann.thread("t"), f"facts:{ann.id}"
    await ann.db.execute("delete from procrastinate_jobs where lock = %s", [f"summary:{thread}"])
    await ann.db.execute("update procrastinate_jobs set status = 'doing' where lock = %s", [facts])
    await change(ann, "twin")
    waits = "select scheduled_at > now() from procrastinate_jobs where lock = %s"
    assert await ann.db.value(waits, [f"summary:{thread}"]) is True
    await ann.extract()
    assert await ann.db.value(waits, [f"summary:{thread}"]) is False


async def test_a_rebuild_revives_no_task_that_was_done(ann):
    await stretches(ann, ["twin", "Please call"])
    ann.model.on_structured("Summary", {"gist": "", "drop": [3]})
    await ann.say("Thanks for calling")
    await ann.summarize()
    await change(ann, "twin")
    ann.model.on_structured("Summary", note_taker)
    assert (await ann.summarize())["open_tasks"] == []
    assert "Please call" in read_again(ann)


async def test_a_retired_reply_leaves_the_summary_as_it_is_but_an_outdated_one_goes(ann):
    await stretches(ann)
    await ann.say("warranty", "Two years")
    before = await ann.summarize()
    await change(ann, "Two years", "retire")
    assert await stored(ann) == before
    await change(ann, "Two years", "outdate")
    assert "Two years" not in str(await stored(ann))
    assert (await ann.summarize())["facts"] == ["warranty"]


async def test_a_later_note_goes_if_it_borrowed_or_carries_what_has_gone(ann):
    await stretches(ann, ["My twin is Zed"])
    ann.model.on_structured("Summary", {"gist": "", "facts": ["A gift for Zed", "It is from 柏林", "It is a book"]})
    await ann.say("A gift for him")
    await ann.summarize()
    await change(ann, "My twin is Zed")
    assert (await stored(ann))["facts"] == ["It is from 柏林", "It is a book"]
    await change(ann, "柏林", carries=True)
    assert (await stored(ann))["facts"] == ["It is a book"]


@pytest.mark.parametrize(
    ("quote", "gone", "left"),
    [
        ("Never book Ryanair and never fly at night", "Ryanair", ["Never book … and never fly at night"]),
        ("不要香菜，也不要辣", "香菜", ["不要…，也不要辣"]),
        ("Never book Ryanair", "Ryanair", []),
    ],
)
async def test_a_constraint_is_cut_down_and_the_others_stay(ann, quote, gone, left):
    ann.model.on_structured("Summary", summarizer(budget=["at most $500"], **{gone: [quote]}))
    await ann.say(f"Spend at most $500. {quote}")
    await ann.summarize()
    await change(ann, gone)
    for summary in (await stored(ann), await ann.summarize()):
        assert [each["quote"] for each in summary["constraints"]] == ["at most $500", *left]
        assert gone not in str(summary)


async def test_a_reply_is_shown_without_its_padding_but_with_all_that_is_specific(ann):
    padding = " ".join(f"We do value your patience {word} much indeed." for word in ("so", "very", "that", "how") * 2)
    specific = ["It costs $240.", "The hotel is Casa Azul.", "I will call back.", "Shall I book it?", "订单已取消。"]
    await stretches(ann)
    await ann.say("Hello", f"{padding} It is a really rather long and winding road to get there. {' '.join(specific)}")
    await ann.summarize()
    [turn] = asked(ann.model.structured_requests[0])["turns"]
    assert all(sentence in turn["replies"][0] for sentence in specific)
    assert "winding" not in turn["replies"][0]
