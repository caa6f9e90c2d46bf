"""Errors that are meant for a person, and so are shown without a traceback."""


class SetupError(Exception):
    """Something that whoever runs the command must mend. The message says what, and how."""


class Refusal(Exception):
    """A request that cannot be served. The server sends its code and message, with the status for that code."""

    def __init__(self, code: str, message: str, *, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.retry_after = retry_after


def not_found(what: str) -> Refusal:
    return Refusal("not_found", f"There is no such {what}.")
