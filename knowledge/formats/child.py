"""The process that parses: a line of JSON and a file come in, a line of JSON goes out. It ends with its input."""

import os
import resource
import signal
import sys
from contextlib import suppress

import orjson

from ...infra.text import storable
from .document import Document, Unreadable, check_length
from .garbling import check_legible
from .markup import read_docx, read_html, read_markdown, read_text
from .pdf import read_pdf

_MEMORY_BYTES = 1 << 30


def read(suffix: str, data: bytes, encoding: str | None) -> Document:
    if not data:
        raise Unreadable("it is empty.")
    if suffix == ".pdf":
        document = read_pdf(data)
    elif suffix == ".docx":
        document = read_docx(data)
    else:
        document = {".txt": read_text, ".html": read_html, ".htm": read_html}.get(suffix, read_markdown)(data, encoding)
    if not any(character.isalnum() for section in document.sections for character in section.text):
        raise Unreadable("it is empty: it holds no text.")
    check_length(sum(len(section.text) + sum(map(len, section.headings)) for section in document.sections))
    check_legible(document)
    return document


def main() -> None:
    os.nice(10)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    while line := sys.stdin.buffer.readline():
        request = orjson.loads(line)
        data = sys.stdin.buffer.read(request["size"])
        # The signal kills, even inside native code. It counts CPU time, so a busy machine refuses no honest file.
        signal.setitimer(signal.ITIMER_PROF, min(10 + 30 * len(data) / 1e6, 90))
        try:
            document = read(request["suffix"], data, request["encoding"])
            answer = vars(document) | {"sections": [list(section) for section in document.sections]}
        except Unreadable as error:
            answer = {"error": str(error)}
        except MemoryError:
            answer = {"error": "it takes too much memory to read. It is damaged, or too complex."}
        except Exception as error:
            answer = {"error": f"it is damaged, or not a {request['suffix']} file ({type(error).__name__})."}
        sys.stdout.buffer.write(orjson.dumps(storable(answer)) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
