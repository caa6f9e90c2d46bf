"""Text that arrives in pieces, which may split a character or a tag."""

from ..infra.text import storable


def join_surrogates(text: str) -> str:
    """Rejoin characters whose two halves came in separate chunks, and replace what cannot be stored."""
    return storable(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


class Pieces:
    def __init__(self) -> None:
        self.arrived: list[str] = []
        self.released: list[str] = []

    def release(self, final: bool) -> str:
        text = "".join(self.arrived)
        self.arrived.clear()
        if not text.isascii() or "\0" in text:
            if not final and "\ud800" <= text[-1] <= "\udbff":
                self.arrived.append(text[-1])
                text = text[:-1]
            text = join_surrogates(text)
        return text


class ThinkTags:
    """Without a reasoning parser, a server leaves the model's thoughts at the start of the text, in <think> tags."""

    def __init__(self) -> None:
        self.passed = False
        self._opened = self._closed = False
        self._held = ""

    def split(self, text: str, final: bool) -> tuple[str, str]:
        """The thoughts and the text that are certain so far."""
        text, self._held, thoughts = self._held + text, "", ""
        if not self._opened:
            start = text.lstrip()
            if start.startswith("<think>"):
                self._opened, text = True, start.removeprefix("<think>")
            elif "<think>".startswith(start) and not final:
                self._held = text
                return "", ""
            else:
                self.passed = True
                return "", text
        if not self._closed:
            thoughts, tag, text = text.partition("</think>")
            self._closed = bool(tag)
            if not (tag or final) and (at := thoughts.rfind("<")) >= 0 and "</think>".startswith(thoughts[at:]):
                thoughts, self._held = thoughts[:at], thoughts[at:]
        text = text.lstrip()
        self.passed = bool(text)
        return thoughts, text
