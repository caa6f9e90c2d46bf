"""`scrubjay serve`"""

import errno
import os
import socket
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

import uvloop

from ..infra.embedded.projects import with_own_data
from ..infra.errors import SetupError
from ..infra.settings import Settings
from ..infra.settings.models import require_model
from .flags import add_setting_flags, settings_of
from .serving import BACKLOG, HttpServer, opened_app
from .startup import started
from .welcome import welcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--demo", action="store_true", help="An example support desk, on a rule-based stand-in model.")
    add_setting_flags(parser)


def run(arguments: Namespace) -> None:
    if arguments.demo and "local" in arguments:
        raise SetupError("Choose --demo or --local: the demo has a stand-in for a model.")
    settings = settings_of(arguments)
    with ExitStack() as stack:
        if arguments.demo:
            from .demo import with_stand_in

            settings = stack.enter_context(with_stand_in(settings))
        elif not settings.local:
            require_model(settings)
        # Before anything slow, so that a taken port is reported at once.
        listener = stack.enter_context(_listen(settings.host, settings.port))
        settings = with_own_data(settings).model_copy(update={"port": listener.getsockname()[1]})

        def open_port(running: Settings) -> None:
            try:
                listener.listen(BACKLOG)
            except OSError as error:
                raise _cannot_listen(running.host, running.port, error) from None
            print(welcome(running, arguments.demo), flush=True)

        async def serve(running: Settings) -> None:
            async with opened_app(running, arguments.demo) as app:
                open_port(running)
                await HttpServer(app, running).serve([listener])

        if settings.workers == 1:
            uvloop.run(serve(stack.enter_context(started(settings))))
        else:
            from .workers.supervisor import supervise

            supervise(settings, arguments.demo, listener, open_port)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # Bound but not yet listening, so that a load balancer moves on while this node starts.
        listener.bind(address)
    except socket.gaierror:
        raise SetupError(f"{host} is not an address or a known name. Check --host.") from None
    except OSError as error:
        raise _cannot_listen(host, port, error) from None
    return listener


def _cannot_listen(host: str, port: int, error: OSError) -> SetupError:
    if error.errno == errno.EADDRINUSE:
        return SetupError(
            f"Port {port} on {host} is already in use. Stop what is using it, or choose another with --port."
        )
    return SetupError(f"Cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}.")
