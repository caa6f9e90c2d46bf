"""The inbox in a real browser: missed items, notes, unread marks, and text that must not be lost."""

import re

import pytest
from playwright.sync_api import expect
from support.browser import button, launch_whole_browser, open_console, say
from support.desk import DRAFT, Desk, staff
from support.servers import wait_for
from support.tokens import token_for

from scrubjay.testing import call

browser = pytest.fixture(scope="module")(launch_whole_browser)

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def colleague(server):
    return staff(server, "op-lee", f"Lee {MARKUP}")


@pytest.fixture
def desk(shared_site, colleague, user, name):
    return Desk(shared_site, colleague, user, name)


@pytest.fixture
def page(browser, server, name):
    with open_console(browser, server.url, token_for(f"op-{name}", operator=True, name="Dana")) as opened:
        yield opened


def open_item(page, server, item):
    page.goto(f"{server.url}/#/inbox/{item.split('/')[-1]}")


def test_typed_text_outlives_editing_a_miss_and_a_colleague_and_typing_is_activity(
    page, server, desk, colleague, model
):
    item = desk.hand_over("When does my kettle ship?")
    deadline = colleague.get(item)["expires_at"]
    open_item(page, server, item)
    box = page.locator(".composer textarea")

    box.fill("It ships on Monday.")
    claimed = wait_for(lambda: (now := colleague.get(item))["claimed_name"] == "Dana" and now)
    assert claimed["expires_at"] > deadline
    button(page, "Edit").click()
    model.script("I cannot say.")
    desk.run_out(item)
    expect(page.locator(".outcome")).to_contain_text("Nobody answered in time")
    colleague.post(f"{item}/claim")
    expect(page.locator(".detail .top-bar")).to_contain_text(f"With Lee {MARKUP}")
    page.reload()
    expect(box).to_have_value(f"It ships on Monday.\n\n{DRAFT}")

    button(page, "Take over").click()
    expect(button(page, "Close item")).to_be_visible()
    button(page, "Note").click()
    say(page, f"Called before {MARKUP}")
    expect(page.locator(".staff-note p")).to_have_text(f"Called before {MARKUP}")
    button(page, "Reply").click()
    button(page, "Send").click()
    expect(page.locator(".outcome")).to_contain_text("Answered by Dana")
    assert desk.said()[-2:] == ["I cannot say.", f"It ships on Monday.\n\n{DRAFT}"]
    button(page, "Closed").click()
    expect(page.locator(".queue-item", has_text=desk.name)).to_contain_text("Answered by Dana")


def test_an_operator_who_looks_on_sees_later_messages_the_decision_and_its_end(page, server, desk, colleague, model):
    model.script(call("refund", amount=90, wait_for=desk.name), "Noted.", "It is refunded.")
    desk.user.say("t", "Refund me")
    [item] = desk.listed("open")
    open_item(page, server, item)
    page.get_by_label("Note for staff").fill("Half of a thought")
    button(page, "Reject").click()
    expect(page.get_by_label("Reason for the user")).to_be_visible()

    desk.user.say("t", "To my card")
    expect(page.locator(".bubble")).to_have_text(["Refund me", "To my card"])
    colleague.post(f"{item}/decide", {"decisions": [{"type": "approve", "note": "Photo checked"}]})
    expect(page.locator(".outcome")).to_contain_text(re.compile("Approved by Lee <img.*Running"))
    desk.site.open_gate(desk.name)

    expect(page.locator(".outcome .tag")).to_have_text("Done")
    expect(page.locator(".messages")).to_contain_text("It is refunded.")
    expect(page.locator(".staff-note p")).to_have_text("Photo checked")
    expect(page.locator(".composer.note textarea")).to_have_value("Half of a thought")


def test_news_is_marked_in_the_title_and_notified_on_any_page(page, server, desk, name):
    me = staff(server, f"op-{name}")
    for status in ("open", "missed"):
        for item in me.get("/v1/inbox", status=status, limit=1000)["items"]:
            me.post(f"/v1/inbox/{item['id']}/read")
    page.context.grant_permissions(["notifications"])
    # The real one still runs. A page cannot ask what it has shown, so that is noted on the way.
    page.add_init_script(
        """window.shown = [];
           window.Notification = class extends Notification {
               constructor(...all) { super(...all); shown.push(this); }
           }"""
    )
    page.clock.install()
    page.goto(f"{server.url}/#/inbox")
    page.reload()
    page.get_by_label("Notify me of new items").check()
    page.get_by_role("link", name="Memory").click()
    expect(page).to_have_title("Scrubjay")

    desk.hand_over(f"Help {MARKUP}")
    page.clock.fast_forward(5000)

    expect(page).to_have_title("(1) Scrubjay")
    assert page.evaluate("shown.map(each => each.body)") == [f"{name}: Help ‹img src=x onerror=alert(1)›"]
    page.evaluate("shown[0].dispatchEvent(new Event('click'))")
    expect(page.locator(".bubble")).to_have_text(f"Help {MARKUP}")
    expect(page).to_have_title("Scrubjay")
    page.get_by_role("link", name="Inbox").click()
    desk.user.say("t", "Are you there?")
    expect(page.locator(".queue-item.unread")).to_contain_text("Are you there?")
    expect(page).to_have_title("(1) Scrubjay")
