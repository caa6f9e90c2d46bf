"""Telling an Azure OpenAI endpoint from others, since it takes its key in a header of its own."""

import re
from urllib.parse import SplitResult, urlsplit

_HOST = re.compile(r"\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)$")


def is_azure(url: SplitResult) -> bool:
    """Also behind a gateway, which keeps Azure's paths. Its /models path is another API, without Responses."""
    on_host = bool(_HOST.search(url.hostname or "")) and not url.path.startswith("/models")
    return on_host or ("/openai" in url.path and "api-version=" in url.query)


def key_headers(url: str, key: str | None) -> dict[str, str]:
    if not key:
        return {}
    # A token from Entra is a JWT, and goes only as a bearer.
    own = {"api-key": key} if is_azure(urlsplit(url)) and not key.startswith("eyJ") else {}
    return {"Authorization": f"Bearer {key}", **own}
