"""Calling the user's own functions, which may be `def` or `async def`, and may raise or hang."""

import asyncio
import contextvars
import inspect
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import structlog

log = structlog.get_logger()

# A thread cannot be stopped, so a function that hangs may use up only so many.
THREADS_PER_FUNCTION = 64


async def call_user_code(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A plain `def` runs in a thread of its own, with the caller's context variables."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    future = Future[Any]()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function(*args, **kwargs))
        except StopIteration:
            # An asyncio future refuses this one, and would never finish.
            future.set_exception(RuntimeError("StopIteration"))
        except BaseException as error:
            future.set_exception(error)

    # Not an executor: Python joins its threads at exit, so a function that hangs would keep the server from stopping.
    threading.Thread(target=contextvars.copy_context().run, args=[work], name="user code", daemon=True).start()
    value = await asyncio.wrap_future(future)
    # An async function behind a plain decorator.
    return await value if inspect.isawaitable(value) else value


def places(error: BaseException) -> list[str]:
    """Where it was raised. Unlike the error's message, this holds no user's text, and so can be logged."""
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return [f"{file}:{line}" for file, line in frames if file != __file__][-8:]


class HookFailed(Exception):
    """A hook raised, hung or returned the wrong thing. The message names the hook and holds no user's text."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


def hook_failed(name: str, fault: str, frames: list[str] | None = None) -> HookFailed:
    log.error("hook_failed", hook=name, fault=fault, frames=frames or [])
    return HookFailed(f"The {name} {fault}.")


class HookRunner:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        # By hook, the calls that nobody waits for any more and that have not ended.
        self._abandoned = defaultdict[str, set[asyncio.Task[Any]]](set)

    async def call(
        self, name: str, function: Callable[..., Any], *args: Any, passing: tuple[type[Exception], ...] = ()
    ) -> Any:
        """The hook's result, or `HookFailed`. Exceptions of the types in `passing` are raised as they are."""
        abandoned = self._abandoned[name]
        if len(abandoned) >= THREADS_PER_FUNCTION:
            raise hook_failed(name, f"still hangs in {len(abandoned)} earlier calls")
        # In a task of its own, so that the deadline holds even if the hook swallows its cancellation.
        task = asyncio.create_task(_caught(function, *args))
        try:
            await asyncio.wait([task], timeout=self._timeout)
        finally:
            if not task.done():
                abandoned.add(task)
                task.add_done_callback(abandoned.discard)
                if inspect.iscoroutinefunction(function):
                    task.cancel()
        if not task.done():
            raise hook_failed(name, f"timed out after {self._timeout:g} s")
        value, error = task.result()
        if error is None:
            return value
        if isinstance(error, passing):
            raise error
        raise hook_failed(name, f"raised {type(error).__name__}", places(error))


async def _caught(function: Callable[..., Any], *args: Any) -> tuple[Any, BaseException | None]:
    try:
        return await call_user_code(function, *args), None
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        # Out of a task, a SystemExit would stop the whole event loop.
        return None, error
