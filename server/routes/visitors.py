"""Tokens for anonymous visitors."""

from contextlib import suppress
from ipaddress import IPv6Address, IPv6Network

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from ...infra.errors import Refusal
from ..identity import Identity
from .common import ERRORS, TheBackend, authority_of, meter_of

router = APIRouter(prefix="/v1", tags=["Identity"], responses=ERRORS)


class NewVisitor(BaseModel):
    user_id: str
    token: str


@router.post("/visitors")
async def create_visitor(request: Request, response: Response, backend: TheBackend) -> NewVisitor:
    """Make an anonymous visitor. It needs no token, but the setting `visitors`."""
    if not backend.settings.visitors:
        raise Refusal("visitors_off", "This server takes no anonymous visitors. Sign in, or set `visitors`.")
    authority = authority_of(request)
    network = authority.pseudonym(network_of(request.client.host if request.client else ""))
    meter_of(request).count(Identity(user=network))
    user = await backend.visitors.create(network)
    response.headers["Cache-Control"] = "no-store"
    return NewVisitor(user_id=user, token=authority.visitor_token(user))


def network_of(host: str) -> str:
    """One IPv6 subscriber may have a whole /48 to choose addresses from."""
    with suppress(ValueError):
        address = IPv6Address(host)
        return str(address.ipv4_mapped or IPv6Network((int(address), 48), strict=False))
    return host
