import pytest
from support.remembering import days_ago, fact, parrot, summarizer

from scrubjay.infra.errors import Refusal

pytestmark = pytest.mark.asyncio(loop_scope="module")

DOG = fact("My dog is called Rex", "dog_name", "Rex")


async def forget_fact(person, value):
    await person.memory.forget(person.id, next(each["id"] for each in await person.facts() if each["value"] == value))


async def test_a_forgotten_fact_comes_back_by_no_route_until_it_is_said_anew(ann):
    ann.model.on_structured("Summary", parrot)
    await ann.learn(DOG, "What a regal name.")
    await ann.learn(fact("I studied in Wrexham", "school", "Wrexham"))
    await ann.say("Any gift ideas?", "A bone for rex.")
    await ann.summarize()
    id = next(each["id"] for each in await ann.facts() if each["value"] == "Rex")
    await ann.say("And my pet?", "It is Latin for king.", thread="other", recalled=[id])
    await ann.add(
        "third",
        {"role": "user", "content": "Look it up"},
        {"role": "assistant", "content": "Searching", "tool_calls": [{"id": "c", "name": "recall", "args": {}}]},
        {"role": "tool", "content": f'[{{"id": "{id}"}}]', "call_id": "c"},
        {"role": "assistant", "content": "Three letters."},
    )
    await ann.say("Rex barks a lot", thread="not extracted yet")
    await ann.db.execute("""update threads set plan = '[{"step": "Walk Rex"}]' where user_id = %s""", [ann.id])
    transcript = [len(each["messages"]) for each in (await ann.export())["conversations"]]

    await ann.memory.forget(ann.id, id)
    await ann.extract(DOG, fact("Rex barks", "dog_name", "Rex"))
    assert "Wrexham" in (await ann.summarize())["gist"]
    reachable = (await ann.reachable()).replace("Wrexham", "")
    assert not any(word in reachable.lower() for word in ("rex", "regal", "latin", "searching", "letters"))
    assert await ann.values() == ["Wrexham"]
    assert [len(each["messages"]) for each in (await ann.export())["conversations"]] == transcript

    await ann.learn(DOG)
    assert await ann.values() == ["Rex", "Wrexham"]


async def test_forgetting_a_pinned_fact_spares_the_turns_that_did_not_use_it(ann):
    await ann.learn(fact("I'm allergic to peanuts", "allergy", "peanuts", category="constraint"))
    ids = [(await ann.facts())[0]["id"]]
    await ann.say("What is 2 + 2?", "Four.", recalled=ids)
    await ann.say("A snack?", "Anything peanut-free.", recalled=ids)
    await forget_fact(ann, "peanuts")
    assert {item.text for item in await ann.memories()} == {"What is 2 + 2?", "Four."}
    assert await ann.profile() == []


async def test_a_common_value_hides_no_other_turn(ann):
    await ann.learn(fact("My son is 5", "age", "5", subject="son"))
    await ann.say("Book a table for 5")
    await forget_fact(ann, "5")
    assert {item.text for item in await ann.memories()} == {"Book a table for 5", "Noted."}


async def test_a_rebuilt_summary_keeps_the_other_constraints_and_revives_none(ann):
    ann.model.on_structured("Summary", summarizer(budget=["at most $500", "make it $800"], taboo=["no pork"]))
    for text in ("Spend at most $500", "Remember, no pork", "Well, make it $800"):
        await ann.say(text)
        await ann.summarize()
    await ann.extract(fact("no pork", "taboo", "pork"))
    await forget_fact(ann, "pork")
    assert [each["quote"] for each in (await ann.summarize())["constraints"]] == ["make it $800"]


async def test_forgetting_a_message_takes_the_facts_that_rest_on_it_alone(ann):
    oboe = fact("I play the oboe", "instrument", "oboe")
    await ann.say("My dog is called Rex. I play the oboe")
    await ann.say("I play the oboe")
    await ann.extract(DOG, oboe)
    await ann.memory.forget(ann.id, next(item.id for item in await ann.memories("message") if "Rex" in item.text))
    (kept,) = await ann.facts()
    assert (kept["value"], len(kept["sources"])) == ("oboe", 1)
    assert "Rex" not in await ann.reachable()


async def test_forgetting_an_episode_takes_its_turns_and_no_others(ann):
    ann.model.on_structured("Summary", parrot)
    at = days_ago(1)
    for text in ("trains", "twin", "boats"):
        await ann.say(text, at=at)
        await ann.summarize()
    await ann.memory.forget(ann.id, next(item.id for item in await ann.memories("summary") if "twin" in item.text))
    await ann.summarize()
    assert "twin" not in await ann.reachable()
    assert {"trains", "boats"} < {item.text for item in await ann.memories("message")}


async def test_a_run_in_flight_cannot_bring_it_back(ann):
    await ann.learn(DOG)
    id = (await ann.facts())[0]["id"]
    await ann.add("elsewhere", {"role": "user", "content": "And my pet?"})
    await ann.add("t", {"role": "user", "content": "Is Rex a good name?"})
    await ann.memory.forget(ann.id, id)
    await ann.add("elsewhere", {"role": "assistant", "content": "Rex!", "recalled": [id]})
    await ann.add("t", {"role": "assistant", "content": "Rex is fine."})
    await ann.say("Next topic", "Gladly.")
    assert set((await ann.reachable()).splitlines()) == {"And my pet?", "Next topic", "Gladly."}


async def test_nobody_forgets_or_corrects_anothers_memory(ann, bob):
    await ann.learn(DOG)
    await bob.say("Hello")
    for item in await ann.memories():
        for attempt in (bob.memory.forget, bob.memory.history, lambda user, id: bob.memory.update(user, id, "Mine")):
            with pytest.raises(Refusal, match="no such"):
                await attempt(bob.id, item.id)
    assert len(await ann.memories()) == 3


async def test_deleting_a_thread_leaves_the_facts_as_if_it_had_never_been(ann):
    oboe = fact("I play the oboe", "instrument", "oboe")
    await ann.learn(oboe, thread="kept")
    await ann.learn(fact("I live in Leeds", "home_city", "Leeds"), thread="kept")
    for one in (oboe, DOG, fact("I moved to Mars", "home_city", "Mars")):
        await ann.learn(one, thread="deleted")
    await ann.db.execute("delete from threads where user_id = %s and name = 'deleted'", [ann.id])
    assert await ann.values() == ["Leeds", "oboe"]
    assert {(item.text, item.source["thread_id"]) for item in await ann.memories("fact")} == {
        ("home_city: Leeds", "kept"),
        ("instrument: oboe", "kept"),
    }
    assert not any(item.outdated for item in await ann.memories())
    export = str(await ann.export())
    assert not any(word in export for word in ("Mars", "Rex"))


async def test_a_common_word_in_a_pinned_fact_does_not_take_the_history_with_it(ann):
    stated = await ann.memory.store(ann.id, "Never talk about my divorce", pinned=True)
    for number in range(8):
        await ann.say("Go on", f"More about topic {number}.", recalled=[stated["id"]])
    await ann.say("And lawyers?", "I will keep the divorce out of it.", recalled=[stated["id"]])
    await ann.memory.forget(ann.id, stated["id"])
    assert "divorce" not in await ann.reachable()
    assert len(await ann.memories()) == 16


async def test_forgetting_one_constraint_of_a_message_keeps_the_other(ann):
    ann.model.on_structured("Summary", summarizer(budget=["at most $500"], party=["只有5个人"]))
    await ann.say("Spend at most $500, 我们只有5个人")
    await ann.summarize()
    await ann.extract(fact("我们只有5个人", "party", "5"))
    await forget_fact(ann, "5")
    assert [each["quote"] for each in (await ann.summarize())["constraints"]] == ["at most $500"]
