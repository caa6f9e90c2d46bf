"""Everything about one user: take it away, erase it, or add a visitor's to it."""

from typing import Any

from fastapi import Request
from fastapi.responses import StreamingResponse
from pydantic import Field

from ...infra.errors import Refusal
from ...runtime.exporting import export
from ...runtime.merging import Merged, Merging
from ..visibility import visible_memory, visible_message
from .common import Body, TheBackend, User, api_router, authority_of, identity_of

router = api_router("Memory")

# What an import needs, beside what the transcript shows.
_MEMORY_FIELDS = (
    *("turn", "agent", "memory", "replaced", "timezone", "parts", "aside", "carried"),
    *("recalled", "hidden", "outdated", "retired", "document_versions", "refused", "extraction", "memories"),
    *("rating", "comment", "client_id"),
)
# Named one by one, so that a new column is withheld from end users until somebody decides otherwise.
_OUTLINE_FIELDS = {
    *("id", "thread_id", "message_id", "position", "kind", "tool", "status", "approver", "decision", "scope"),
    *("created_at", "decided_at", "started_at", "finished_at", "expires_at", "closed_at"),
}
# Of a call that the user decided on: what they were shown, what they changed it to, and the reason that they gave.
_DECISION_FIELDS = {"decided_by", "proposed_args", "args", "note", "lesson"}


def _end_users_message(message: Any) -> dict[str, Any]:
    shown = visible_message(message, internals=False)
    if "aside" in message:
        # A node wrote it for the model, whatever its role.
        shown["content"] = ""
    for call in shown.get("tool_calls", ()):
        call.setdefault("args", {})
    if mask := message.get("masked"):
        shown["masked"] = {"content": mask["content"] if shown["content"] else ""}
    return shown | {field: message[field] for field in _MEMORY_FIELDS if field in message}


def _without_drafts(record: dict[str, Any]) -> dict[str, Any]:
    """An export is for the user, whoever fetches it, and a held reply must reach them by no route."""
    return {field: value for field, value in record.items() if field != "details"}


def _without_signed_copy(message: Any) -> dict[str, Any]:
    """The provider's copy of a reply has the text as the model wrote it, even where that was held back."""
    if "signed" not in (notes := message.get("provider") or {}):
        return message
    # An empty seal fits no prompt, so nothing looks for the copy after an import.
    return message | {"provider": {field: value for field, value in notes.items() if field != "signed"} | {"seal": ""}}


def _end_users_record(record: dict[str, Any]) -> dict[str, Any]:
    fields = _OUTLINE_FIELDS | _DECISION_FIELDS if record.get("decided_by") == "user" else _OUTLINE_FIELDS
    return {field: value for field, value in record.items() if field in fields}


@router.get("/me/export")
async def export_me(request: Request, user: User, backend: TheBackend) -> StreamingResponse:
    """Conversations, facts with their history, summaries, and the records of runs, approvals and tools.

    `POST /v1/memories/import` takes the answer as it is.
    """
    if identity_of(request).sees_internals:
        chunks = export(backend.db, user, message=_without_signed_copy, record=_without_drafts)
    else:
        chunks = export(
            backend.db,
            user,
            message=_end_users_message,
            episode=visible_memory,
            record=_end_users_record,
            results=False,
        )
    # Once the stream has begun, an outage can no longer be answered with a status.
    await backend.db.execute("select")
    headers = {"Content-Disposition": 'attachment; filename="scrubjay-export.json"', "Cache-Control": "no-store"}
    return StreamingResponse(chunks, media_type="application/json", headers=headers)


class Merge(Body):
    visitor_token: str = Field(max_length=2000)


@router.post("/me/merge")
async def merge_visitor(request: Request, body: Merge, user: User, backend: TheBackend) -> Merged:
    """Make a visitor's threads and memories the caller's. Ask the user first: it may be somebody else's browser."""
    if not (visitor := authority_of(request).visitor_of(body.visitor_token)):
        raise Refusal("invalid_visitor_token", "`visitor_token` is not a token from POST /v1/visitors of this server.")
    return await Merging(backend.runner, visitor, user, identity_of(request).claims).run()


@router.delete("/me", status_code=204)
async def erase_me(request: Request, user: User, backend: TheBackend) -> None:
    """Erase the user: threads, memories, checkpoints, event streams, approvals and the text in the audit trail."""
    if dict(request.scope["headers"]).get(b"x-user-id", user.encode()) != user.encode():
        # Elsewhere the header is ignored beside a token. Here that would erase the wrong person.
        raise Refusal("wrong_user", "A token can erase only its own user, and X-User-Id names another.")
    await backend.conversations.threads.erase_user(user)
