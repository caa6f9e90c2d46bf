"""Real `scrubjay` processes, and a small client that reads their SSE by itself."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import httpx
from pydantic import SecretStr

from scrubjay.infra.embedded.sockets import free_port

from .forking import Forked

KEY = "canary-service-key-0123456789"
SCRUBJAY = str(Path(sys.executable).with_name("scrubjay"))


def wait_for(check, seconds=60):
    """The first true value of `check()`. The limit only stops a hang; it is no measure of speed."""
    give_up = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(0.05)
    return value


def as_environment(settings):
    def text(value):
        value = value.get_secret_value() if isinstance(value, SecretStr) else value
        return json.dumps(value, default=str) if isinstance(value, list | dict | bool) else str(value)

    return {f"SCRUBJAY_{name.upper()}": text(value) for name, value in settings.items() if value is not None}


class Server:
    """`scrubjay serve` in `folder`. It keeps its port across restarts. Keyword arguments are settings.

    It is forked, which is quick. With an `env`, even an empty one, it is the installed command.
    """

    def __init__(self, folder, *flags, command="serve", env=None, **settings):
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {"api_key": KEY, "data_dir": self.folder / "data", "port": self.port} | settings
        self.arguments = [SCRUBJAY, command, *map(str, flags)]
        self.env = env
        self.log_file = self.folder / f"{command}-{self.port}.log"
        self.process = None
        limits = httpx.Limits(max_connections=None)
        # There is no TLS here, and loading the certificates is slow.
        self.http = httpx.Client(base_url=self.url, timeout=60, limits=limits, verify=False)

    @property
    def log(self):
        return self.log_file.read_text()

    def launch(self):
        self._readied = self.log.count(" is ready") if self.log_file.exists() else 0
        with self.log_file.open("a") as log:
            env = os.environ | as_environment(self.settings) | (self.env or {})
            if self.env is None and self.arguments[0] == SCRUBJAY:
                self.process = Forked(self.arguments[1:], self.folder, env, self.log_file, self.log_file)
            else:
                self.process = subprocess.Popen(self.arguments, cwd=self.folder, env=env, stdout=log, stderr=log)
        return self

    def wait_until_ready(self):
        wait_for(lambda: self.log.count(" is ready") > self._readied or self.process.poll() is not None, 240)
        assert self.process.poll() is None, self.log
        return self

    def start(self):
        return self.launch().wait_until_ready()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """SIGTERM, as a supervisor would. Returns the exit code."""
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def __enter__(self):
        return self.start()

    def __exit__(self, kind, *_):
        self.stop()
        self.http.close()
        if kind:
            print(self.log)

    def user(self, name="ana"):
        return Caller(self.http, {"Authorization": f"Bearer {KEY}", "X-User-Id": name.encode()})

    def bearer(self, token=KEY):
        """With no token, the service key alone: an operator."""
        return Caller(self.http, {"Authorization": f"Bearer {token}"})


@dataclass
class Event:
    id: str
    name: str
    data: dict


class Stream:
    """An SSE response that is read as far as the test wants. `events` holds what has been read."""

    # Each is kept until its test ends. The garbage collector would close a dropped one at any moment, even while its
    # thread holds the lock of httpx's pool, and then wait for that lock forever.
    opened: ClassVar[list] = []

    def __init__(self, response, earlier=()):
        self.opened.append(self)
        self.response = response
        self.events = list(earlier)
        assert response.status_code == 200, response.read()
        self._source = self._parse()

    def _parse(self):
        fields, unfinished = {}, ""
        for text in self.response.iter_text():
            *lines, unfinished = (unfinished + text).split("\n")
            for line in lines:
                if line:
                    name, _, value = line.partition(": ")
                    fields[name] = value
                elif "data" in fields:
                    self.events.append(Event(fields["id"], fields["event"], json.loads(fields.pop("data"))))
                    yield self.events[-1]

    def until(self, name):
        """Read up to the next event of this name, or for which this function is true, and return its data."""
        for event in self._source:
            if name(event) if callable(name) else event.name == name:
                return event.data
        raise AssertionError(f"the stream ended without {name}: {self.events}")

    def until_text(self, text):
        self.until(lambda _: text in self.text)
        return self

    def finish(self):
        for _ in self._source:
            pass
        return self

    def close(self):
        self.response.close()
        return self

    def all(self, name):
        return [event.data for event in self.events if event.name == name]

    def one(self, name):
        assert len(self.all(name)) == 1, self.events
        return self.all(name)[0]

    @property
    def texts(self):
        """By message id, as a client assembles them."""
        texts = {}
        for event in self.events:
            if event.name == "message":
                texts[event.data["message_id"]] = texts.get(event.data["message_id"], "") + event.data["delta"]
            elif event.name == "reset":
                texts.pop(event.data["message_id"], None)
        return texts

    @property
    def text(self):
        return "".join(self.texts.values())

    @property
    def status(self):
        """The status of `done`, or the code of `error`."""
        last = self.events[-1].data
        return last.get("status") or last["code"]


class Caller:
    def __init__(self, http, headers):
        self.http = http
        self.headers = headers

    def request(self, method, path, headers=None, stream=False, **options):
        request = self.http.build_request(method, path, headers=self.headers | (headers or {}), **options)
        return self.http.send(request, stream=stream)

    def get(self, path, **params):
        """The JSON of a request that must succeed."""
        response = self.request("GET", path, params=params)
        assert response.is_success, response.text
        return response.json()

    def post(self, path, body=None, **options):
        return self.request("POST", path, json=body, **options)

    def begin(self, thread, message, headers=None, **options):
        body = json.dumps({"message": message, **options})
        return Stream(self.request("POST", f"/v1/threads/{thread}/messages", headers, content=body, stream=True))

    def say(self, thread, message, headers=None, **options):
        return self.begin(thread, message, headers, **options).finish()

    def begin_resume(self, thread, *decisions, interrupt_id=None):
        """A decision is a dict, or just its type."""
        body = {
            "interrupt_id": interrupt_id or self.thread(thread)["interrupt"]["interrupt_id"],
            "decisions": [{"type": each} if isinstance(each, str) else each for each in decisions],
        }
        return Stream(self.post(f"/v1/threads/{thread}/resume", body, stream=True))

    def resume(self, thread, *decisions, interrupt_id=None):
        return self.begin_resume(thread, *decisions, interrupt_id=interrupt_id).finish()

    def rejoin(self, thread, dropped=None, **params):
        """Goes on from a dropped stream, whose events it keeps."""
        earlier = dropped.events if dropped else []
        headers = {"Last-Event-ID": earlier[-1].id} if earlier else {}
        return Stream(self.request("GET", f"/v1/threads/{thread}/events", headers, params=params, stream=True), earlier)

    def thread(self, thread):
        return self.get(f"/v1/threads/{thread}")

    def transcript(self, thread):
        return self.get(f"/v1/threads/{thread}/messages", limit=1000)["items"]

    def replies(self, thread):
        """The transcript's assistant texts by id, to compare with `Stream.texts`."""
        return {m["id"]: m["content"] for m in self.transcript(thread) if m["role"] == "assistant" and m["content"]}
