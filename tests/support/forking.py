"""`scrubjay` commands that start in a fraction of a second, as forks of a parent that has their imports (warm.py).

Each is a process of its own, which takes signals like any other. It differs from the installed command in two ways:
its libraries were imported before it had its environment, and it ends without running `atexit` functions.
"""

import multiprocessing
import multiprocessing.forkserver
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch


@cache
def _warm_context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["support.warm"])
    with patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[1]), PYTHONSAFEPATH="1"):
        multiprocessing.forkserver.ensure_running()
    return context


def _run(*arguments):
    from .warm import run_command  # Only the parent of the forks should pay for this import.

    run_command(*arguments)


class Forked:
    """`scrubjay WORDS`, with the methods of `subprocess.Popen`. It appends to the files `output` and `errors`."""

    def __init__(self, words, folder, env, output, errors):
        self.args = [str(word) for word in words]
        arguments = self.args, folder, {name: os.fspath(value) for name, value in env.items()}, output, errors
        self._process = _warm_context().Process(target=_run, args=arguments, daemon=True)
        self._process.start()
        self.pid = self._process.pid
        self._files = output, errors

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def communicate(self):
        self.wait()
        return [file.read_text("utf-8") for file in self._files]

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@contextmanager
def forked(*words, cwd, env):
    """A running command, which is stopped at the end of the block."""
    with tempfile.TemporaryDirectory() as folder:
        process = Forked(words, cwd, env, Path(folder, "output"), Path(folder, "errors"))
        try:
            yield process
        finally:
            process.terminate()
            process.wait()


def run_forked(*words, cwd, env):
    """Like `subprocess.run([SCRUBJAY, *words], capture_output=True, text=True)`."""
    with forked(*words, cwd=cwd, env=env) as process:
        texts = process.communicate()
        return subprocess.CompletedProcess(process.args, process.returncode, *texts)
