"""What operators made of the agent's drafts, as training data."""

from collections.abc import AsyncGenerator
from typing import Annotated, Any, Literal

import orjson
from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from psycopg.rows import DictRow

from ...memory.secrets import redact
from .common import Operator, TheConversations, api_router

router = api_router("Inbox")


@router.get("/corrections", response_class=Response, responses={200: {"content": {"application/jsonl": {}}}})
async def export_corrections(
    operator: Operator,
    conversations: TheConversations,
    format: Annotated[
        Literal["preference", "chat"],
        Query(description="`preference` pairs each rewritten draft with its correction; `chat` has what was sent."),
    ] = "preference",
) -> Response:
    """The agent's drafts and the operators' answers, as JSON Lines for fine-tuning."""

    async def lines() -> AsyncGenerator[bytes]:
        after = 0
        while rows := await conversations.inbox.corrections(after):
            after = rows[-1]["seq"]
            for row in rows:
                if example := _training_example(row, format):
                    yield orjson.dumps(example) + b"\n"

    return StreamingResponse(lines(), media_type="application/jsonl")


def _training_example(row: DictRow, format: str) -> dict[str, Any] | None:
    if not row["messages"] or any(message["private"] for message in row["messages"]):
        return None
    messages = [{"role": message["role"], "content": redact(message["content"])} for message in row["messages"]]
    sent, draft = ({"role": "assistant", "content": redact(row[key])} for key in ("answer", "draft"))
    if format == "chat":
        return {"messages": [*messages, sent]}
    if not row["draft"] or sent == draft:
        return None
    return {"input": {"messages": messages}, "preferred_output": [sent], "non_preferred_output": [draft]}
