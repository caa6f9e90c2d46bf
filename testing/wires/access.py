"""What each provider checks before it reads the body: the route, the key and the version."""

from aiohttp import web

from ..answers import Failure


def not_found(http: web.Request) -> Failure:
    if http.path.startswith("/openai/"):
        return Failure(404, "Resource not found", "404")
    return Failure(404, f"Invalid URL ({http.method} {http.path})")


def find_fault(http: web.Request, api: str, key: str | None) -> Failure | None:
    bearer = http.headers.get("Authorization", "").removeprefix("Bearer ")
    if api == "anthropic":
        if key and key != http.headers.get("x-api-key", bearer):
            return Failure(401, "invalid x-api-key")
        if "anthropic-version" not in http.headers:
            return Failure(400, "anthropic-version: header is required")
    elif http.path.startswith("/openai/"):
        if not http.path.startswith("/openai/v1/") and "api-version" not in http.query:
            return not_found(http)
        if key and key != http.headers.get("api-key", bearer):
            return Failure(401, "Access denied due to invalid subscription key or wrong API endpoint.", "401")
    elif key and key != bearer:
        # OpenAI echoes the key too, which is how it gets into logs.
        return Failure(401, f"Incorrect API key provided: {bearer}", "invalid_api_key")
    return None
