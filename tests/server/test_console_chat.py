"""What people expect of a chat, and what goes wrong in one. The console and the widget share this code."""

import asyncio
import re

import pytest
from playwright.sync_api import expect
from support.browser import button, launch_browser, open_console, replies, say
from support.remembering import extractor, fact
from support.servers import wait_for
from support.tokens import token_for

from scrubjay.testing import call, fail, reply

browser = pytest.fixture(scope="module")(launch_browser)


@pytest.fixture
def page(browser, server, name):
    with open_console(browser, server.url, token_for(name), permissions=["clipboard-read", "clipboard-write"]) as page:
        yield page


def answered(page, text):
    expect(replies(page).last).to_have_text(text)
    expect(button(page.locator(".message").last, "Regenerate")).to_be_visible()


def test_retry_regenerate_edit_copy_rate_rename_and_search(page, model, user):
    user.post("/v1/memories", {"text": "I am allergic to peanuts", "standing": True})
    model.respond = lambda request: fail(400)
    say(page, "A box of 30*20*10")
    expect(page.locator(".warning")).to_contain_text("could not answer")
    page.reload()
    expect(page.locator(".message .tag")).to_have_text("Not answered")
    model.script(reply("Cut", finish=None), "First", "Second", "Third", "It holds **4*5*6**.")
    button(page, "Try again").click()
    expect(page.locator(".message .tag")).to_have_text("Failed")
    button(page, "Try again").click()
    answered(page, "First")
    button(page, "Regenerate").click()
    answered(page, "Second")
    say(page, "Thanks")
    answered(page, "Third")
    expect(page.locator(".bubble, .markdown")).to_have_text(["A box of 30*20*10", "Second", "Thanks", "Third"])
    page.locator(".chip").first.press("Enter")
    expect(page.locator(".panel")).to_contain_text(re.compile("For “Second”.*allergic to peanuts"))

    button(page, "Edit").first.press("Enter")
    page.get_by_label("Edit your message").fill("A crate")
    page.keyboard.press("Enter")
    answered(page, "It holds 4*5*6.")
    expect(page.locator(".bubble, .markdown")).to_have_text(["A crate", "It holds 4*5*6."])
    expect(page.locator("#announcer")).to_have_text("It holds 4*5*6.")
    button(page, "Copy").last.click()
    expect(page.locator(".toast")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "It holds **4*5*6**."

    button(page, "Not helpful").click()
    page.get_by_label("Tell us more").fill("Too short")
    button(page, "Submit").click()
    expect(page.locator(".comment")).to_be_hidden()
    rated = user.transcript(page.url.rpartition("/")[2])[-1]
    assert (rated["rating"], rated["comment"]) == ("down", "Too short")

    button(page, "Rename conversation").click()
    page.keyboard.insert_text("<b>Packing</b>")
    page.keyboard.press("Enter")
    expect(page.locator(".threads li")).to_have_text(["Today", "<b>Packing</b>"])
    page.get_by_label("Search conversations").fill("crate")
    expect(page.locator(".threads mark")).to_have_text("crate")


def test_the_panel_stays_on_a_chosen_reply_until_the_next_turn(page, model, user, go):
    user.post("/v1/memories", {"text": "I am allergic to peanuts", "standing": True})
    model.script("First", reply("Second reply", hold_after=1, until=go), "Third")
    say(page, "Hello")
    answered(page, "First")
    say(page, "Go on")
    expect(replies(page).last).to_have_text("Second")
    page.locator(".chip").first.press("Enter")
    expect(page.locator(".about-reply")).to_have_text("For “First”")
    go.set()
    answered(page, "Second reply")
    expect(page.locator(".chip")).to_have_count(2)
    expect(page.locator(".about-reply")).to_have_text("For “First”")
    say(page, "Thanks")
    answered(page, "Third")
    expect(page.locator(".about-reply")).to_have_count(0)


def test_a_slow_reply_says_so_and_its_mark_follows_it_when_it_is_left(page, model, go):
    page.clock.install()
    model.script(reply("One moment", hold_after=1, until=go, calls=[call("send_email", to="a@example.com")]))
    page.locator(".composer textarea").fill("Mail it")
    button(page, "Send").dblclick()
    expect(replies(page)).to_have_text("One")
    wait_for(lambda: page.locator(".slow").is_visible() or page.clock.run_for(16_000))
    expect(page.locator(".threads .dot")).to_have_accessible_name("Answering")

    page.get_by_role("link", name="New chat").click()
    go.set()
    expect(page.locator(".threads .dot")).to_have_accessible_name("Waiting for approval")
    page.context.set_offline(True)
    page.locator(".threads a").click()
    expect(button(page, "What can you do?")).to_have_count(0)
    page.locator(".composer textarea").fill("Still here")
    page.context.set_offline(False)
    expect(page.locator(".approval")).to_be_visible()
    expect(page.locator(".composer textarea")).to_have_value("Still here")


def test_a_reload_right_after_a_first_message_and_a_new_link_lose_nothing(page, model, server, name, user):
    def lose_the_answer(route):
        route.fetch()
        lost.append(route)

    lost = []
    model.script("Hello")
    page.route("**/messages", lose_the_answer, times=1)
    page.locator(".composer textarea").fill("Half a thought")
    button(page, "What can you do?").click()
    wait_for(lambda: page.evaluate("true") and lost)
    page.reload()
    answered(page, "Hello")
    expect(page.locator(".bubble")).to_have_text(["What can you do?"])
    assert len(model.requests) == len(user.get("/v1/threads")["items"]) == 1

    tab = page.context.new_page()
    tab.goto(f"{server.url}/#token={token_for(name, seconds=999)}")
    tab.locator(".threads a").click()
    expect(tab.locator(".composer textarea")).to_have_value("Half a thought")


def test_a_private_conversation_stays_private_whatever_another_tab_chooses(page, model, server, user):
    model.script("Noted", "Noted too")
    page.get_by_label("Memory mode").select_option("off")
    say(page, "I collect stamps")
    answered(page, "Noted")
    with page.context.new_page() as tab:
        tab.goto(server.url)
        tab.get_by_label("Memory mode").select_option("on")
    page.reload()
    say(page, "Rare stamps")
    answered(page, "Noted too")
    expect(page.locator(".private")).to_have_text(["Private", "Private"])
    assert user.post("/v1/memories/search", {"query": "stamps"}).json()["items"] == []


def test_the_memory_page_shows_a_fact_that_was_still_being_read(page, model, user, go):
    async def slowly(request):
        await asyncio.to_thread(go.wait)
        return extractor(fact("My dog is Zorblax", "dog", "Zorblax"))(request)

    model.on_structured("Extraction", slowly)
    model.script("Noted")
    user.say("t", "My dog is Zorblax")
    page.get_by_role("link", name="Memory").click()
    expect(page.get_by_text("Reading your latest messages…")).to_be_visible()
    go.set()
    expect(page.locator(".row")).to_contain_text("Zorblax")


def test_a_long_message_is_folded_until_it_is_asked_for(page, model):
    text = "😀 The kettle leaks. " * 200 + "The end."
    model.script("Oh dear.")
    say(page, text)
    answered(page, "Oh dear.")
    expect(page.locator(".bubble")).to_have_text(f"{text[:2000]}…")
    button(page.locator(".message.user"), "Show more").click()
    expect(page.locator(".bubble")).to_have_text(text)
