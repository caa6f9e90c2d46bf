"""What the client raises."""


class ScrubjayError(Exception):
    """The server refused a request. `code` is the API's, such as `thread_busy`, and `status` is HTTP's."""

    def __init__(self, code: str, message: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.status = status
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class Unreachable(ScrubjayError):
    """No server answered. A run that had begun goes on without its reader."""


class RunFailed(ScrubjayError):
    """The run ended with an `error` event. The user's message is stored."""

    retryable = False
