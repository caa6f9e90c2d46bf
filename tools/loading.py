"""Finding tools and hooks in the user's files and in installed packages."""

import asyncio
import importlib.util
import inspect
import sys
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib.machinery import SourceFileLoader
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from ..infra.errors import SetupError
from ..infra.settings.tools import ToolSettings
from .definition import Tool
from .hook import kinds_of
from .langchain import from_langchain, is_langchain_tool
from .redaction import Redactor

ENTRY_POINT_GROUP = "scrubjay.tools"


@dataclass
class _Shared:
    stack: AsyncExitStack = field(default_factory=AsyncExitStack)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    users: int = 0
    opened: bool = False
    value: Any = None


# The files and lifespans that are open, by event loop. Like `sys.modules`, it belongs to the process.
_SHARED: dict[tuple[asyncio.AbstractEventLoop, Any], _Shared] = {}


@asynccontextmanager
async def _once(key: Any, open_it: Callable[[AsyncExitStack], Awaitable[Any]]) -> AsyncIterator[Any]:
    """Opened for the first file or agent that names it, and closed after the last."""
    key = (asyncio.get_running_loop(), key)
    shared = _SHARED.setdefault(key, _Shared())
    shared.users += 1
    try:
        async with shared.lock:
            if not shared.opened:
                shared.value, shared.opened = await open_it(shared.stack), True
        yield shared.value
    finally:
        shared.users -= 1
        if not shared.users:
            await _SHARED.pop(key).stack.aclose()


async def load_tools(
    settings: ToolSettings, stack: AsyncExitStack, redact: Redactor
) -> tuple[list[Tool], list[Callable[..., Any]]]:
    """The tools and the hooks of the files, then of the packages. Their lifespans stay open until `stack` closes."""
    files = await asyncio.to_thread(_resolve, settings.tools)
    packages = await asyncio.to_thread(entry_points, group=ENTRY_POINT_GROUP) if settings.installed_tools else ()
    sources: list[tuple[str, Any]] = []
    for path in files:
        with _explained(str(path), redact):
            sources.append((str(path), await stack.enter_async_context(_once(path, partial(_open_file, path)))))
    for package in sorted(packages, key=lambda each: each.name):
        origin = f"the entry point {package.name} ({package.value})"
        with _explained(origin, redact):
            sources.append((origin, package.load()))

    # By identity, since one file may import another's tool or hook.
    tools: dict[int, Tool] = {}
    hooks: dict[int, Callable[..., Any]] = {}
    for origin, source in sources:
        with _explained(origin, redact):
            if lifespan := getattr(source, "lifespan", None):
                await stack.enter_async_context(_once(lifespan, partial(_enter, lifespan)))
            found = {id(each): each if isinstance(each, Tool) else from_langchain(each, origin) for each in _in(source)}
        # Private names too: to skip a hook would switch a guard off.
        values = vars(source).values() if isinstance(source, ModuleType) else ()
        found_hooks = {id(each): each for each in values if kinds_of(each)}
        if not found and not found_hooks:
            raise SetupError(f"There are no tools in {origin}. Mark a function with @tool (from scrubjay import tool).")
        tools, hooks = tools | found, hooks | found_hooks
    return list(tools.values()), list(hooks.values())


async def import_graph_file(path: Path, stack: AsyncExitStack) -> ModuleType:
    """Like a tools file, which it may also be. It stays imported until `stack` closes."""
    path = await asyncio.to_thread(path.expanduser().resolve)
    with _explained(str(path), str, "the graph"):
        return await stack.enter_async_context(_once(path, partial(_open_file, path)))


def _resolve(paths: list[Path]) -> list[Path]:
    files = list(dict.fromkeys(path.expanduser().resolve() for path in paths))
    for path in files:
        if not path.is_file():
            raise SetupError(f"The tools file {path} {'is a folder' if path.is_dir() else 'does not exist'}.")
    return files


def _in(source: Any) -> list[Any]:
    if isinstance(source, ModuleType):
        public = [value for name, value in vars(source).items() if not name.startswith("_")]
        listed = getattr(source, "tools", None)
        candidates = [*public, *(listed if isinstance(listed, list | tuple) else [])]
    else:
        candidates = source if isinstance(source, list | tuple) else [source]
    return [each for each in candidates if isinstance(each, Tool) or is_langchain_tool(each)]


async def _open_file(path: Path, stack: AsyncExitStack) -> ModuleType:
    folder = str(path.parent)
    # Last, so that a neighbour called email.py or redis.py does not replace the real one for the whole server.
    sys.path.append(folder)
    before = set(sys.modules)

    @stack.callback
    def unload() -> None:
        sys.path.remove(folder)
        for name in set(sys.modules) - before:
            if Path(getattr(sys.modules[name], "__file__", None) or "/").parent == path.parent:
                del sys.modules[name]

    return _import(path)


def _import(path: Path) -> ModuleType:
    importlib.invalidate_caches()
    # Under its own name where that is free, so that a neighbour which imports it gets the same module.
    if path.stem.isidentifier() and path.stem != "__main__":
        spec = importlib.util.find_spec(path.stem)
        if spec and spec.origin == str(path):
            return importlib.import_module(path.stem)
    loader = SourceFileLoader(f"scrubjay_tools_{abs(hash(path))}", str(path))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


async def _enter(lifespan: Any, stack: AsyncExitStack) -> None:
    if inspect.isasyncgenfunction(lifespan):
        lifespan = asynccontextmanager(lifespan)
    elif inspect.isgeneratorfunction(lifespan):
        lifespan = contextmanager(lifespan)
    elif inspect.iscoroutinefunction(lifespan):
        raise TypeError("lifespan must `yield` once, between opening its resources and closing them")
    manager = lifespan()
    # Closed as after a clean stop, so that the code after a bare `yield` runs whatever ended the server.
    if isinstance(manager, AbstractAsyncContextManager):
        await manager.__aenter__()
        stack.push_async_callback(manager.__aexit__, None, None, None)
    else:
        manager.__enter__()
        stack.callback(manager.__exit__, None, None, None)


@contextmanager
def _explained(origin: str, redact: Redactor, what: str = "tools") -> Iterator[None]:
    """Turn a fault in the user's code into one line that says where it is."""
    try:
        yield
    except (Exception, SystemExit) as error:
        places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        problem = str(error).strip().partition("\n")[0]
        if isinstance(error, SyntaxError) and error.filename:
            places.append((error.filename, error.lineno or 1))
            problem = error.msg
        elif isinstance(error, ValidationError):
            problem = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        elif isinstance(error, ModuleNotFoundError):
            problem += ". Install its package where Scrubjay is, as with `uv tool install CLONE --with PACKAGE`."
        theirs = [place for place in places if Path(place[0]).parent == Path(origin).parent]
        where = "{}, line {}".format(*theirs[-1]) if theirs else origin
        raise SetupError(f"Cannot load {what} from {where}: {type(error).__name__}: {redact(problem)}") from None
