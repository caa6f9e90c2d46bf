"""Real Chromium on the console. A page fails its test if it throws, breaks its policy or reaches another origin."""

import os
import shutil
import socket
import threading
from contextlib import contextmanager, suppress

import pytest
from playwright.sync_api import expect, sync_playwright

_WHOLE_BROWSERS = ("chromium", "chromium-browser", "google-chrome")


def launch_browser():
    """The body of a module's fixture. Not a session's: Playwright's event loop would be in async tests' way."""
    # The same engine without the browser's own interface, for a third of the CPU.
    yield from _launch("chromium-headless-shell", *_WHOLE_BROWSERS)


def launch_whole_browser():
    """For tests of notifications, which the headless shell lacks."""
    yield from _launch(*_WHOLE_BROWSERS)


def _launch(*names):
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"none of {', '.join(names)} is on PATH")
    # The limit only stops a hang.
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def open_console(browser, url, token=None, **options):
    faults = []
    with browser.new_context(**{"viewport": {"width": 1440, "height": 900}, "locale": "en-US", **options}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith((f"{url}/", "blob:")) or faults.append(request.url))
        page.goto(f"{url}/#token={token}" if token else f"{url}/")
        yield page
    assert not faults, faults


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def say(page, text):
    page.locator(".composer textarea").fill(text)
    button(page, "Send").click()


def replies(page):
    return page.locator(".message.assistant .markdown:not(:empty)")


class Proxy:
    """A loopback relay that serves a server under /support, and can drop every connection."""

    def __init__(self, port):
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/support"
        self.down = False

    def cut(self):
        self.down = True
        while self._sockets:
            with self._sockets.pop() as each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                if self.down:
                    client.close()
                    continue
                server = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [client, server]
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data.replace(b" /support/", b" /", 1))
            sink.shutdown(socket.SHUT_WR)
