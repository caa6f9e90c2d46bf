"""Every failure as `{"error": {"code", "message"}}`."""

from http import HTTPStatus

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from psycopg import OperationalError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..infra.errors import Refusal
from ..infra.text import storable
from ..models import ModelError

log = structlog.get_logger()


def handle_errors(app: FastAPI) -> None:
    for kind in (
        Refusal,
        RequestValidationError,
        HTTPException,
        OperationalError,
        ModelError,
        ClientDisconnect,
        Exception,
    ):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    refusal = _as_refusal(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if refusal.retry_after is not None:
        headers["Retry-After"] = str(refusal.retry_after)
    if refusal.status == 500:
        headers["Connection"] = "close"  # uvicorn closes it anyway, under a client that would reuse it
    if refusal.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return JSONResponse(
        {"error": {"code": refusal.code, "message": storable(refusal.message)}}, refusal.status, headers
    )


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case RequestValidationError():
            # The place and the rule, but not the value, which may be a secret.
            problems = [
                f"{'.'.join(map(str, problem['loc'][1:] or problem['loc']))[:100]}: "
                + problem["msg"].removeprefix("Value error, ")
                for problem in error.errors()[:5]
            ]
            return Refusal(422, "invalid_request", "; ".join(problems) + ".")
        case HTTPException():
            return Refusal(error.status_code, HTTPStatus(error.status_code).name.lower(), f"{error.detail}.")
        case OperationalError():
            log.warning("Postgres is unavailable", error=type(error).__name__)
            return Refusal(503, "database_unavailable", "Postgres is unavailable. Try again shortly.", retry_after=2)
        case ModelError():
            return Refusal(502, error.code, error.message)
        case ClientDisconnect():
            return Refusal(400, "incomplete_body", "The connection closed before the body was complete.")
    return Refusal(500, "internal_error", "Something went wrong; see the server's log.")
