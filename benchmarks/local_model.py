"""How fast `--local` reads a prompt and writes a reply, beside another build of llama.cpp on the same file.

    python benchmarks/to_gguf.py HuggingFaceTB/SmolLM3-3B Q4_0 SmolLM3-3B-Q4_0.gguf
    python benchmarks/local_model.py SmolLM3-3B-Q4_0.gguf [--other PATH/TO/llama-server]

The other build is conda-forge's unless one is named. The two take turns, and the figures are the servers' own timings.
"""

import argparse
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx

from scrubjay.infra.embedded.llama import Llama
from scrubjay.infra.embedded.programs import installed
from scrubjay.infra.settings.stores import MirrorSettings

PROMPT = "A customer writes that the kettle from order A1001 arrived with a cracked lid, and asks what to do next. " * 5
REPLY_TOKENS = 32


class OtherBuild(Llama):
    """A `llama-server` program, with the slots and the context that `--local` has."""

    program: Path

    def launch(self) -> None:
        sizes = ["--parallel", "2", "--ctx-size", str(2 * self.context_size), "--no-kv-unified"]
        command = [self.program, "--model", self.file, "--port", str(self.terms["port"]), *sizes]
        self.spawn(command, cwd=self.folder, env={"LLAMA_API_KEY": self.terms["key"]})


def timings(server: Llama) -> dict[str, float]:
    reply = httpx.post(
        f"http://127.0.0.1:{server.terms['port']}/completion",
        headers={"Authorization": f"Bearer {server.terms['key']}"},
        json={"prompt": PROMPT, "n_predict": REPLY_TOKENS, "ignore_eos": True, "cache_prompt": False, "temperature": 0},
        timeout=1800,
    )
    return reply.raise_for_status().json()["timings"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--other", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        ours = Llama(Path(folder, "ours"), MirrorSettings(), arguments.file, None)
        other = OtherBuild(Path(folder, "other"), MirrorSettings(), arguments.file, None)
        program = arguments.other or installed("llama.cpp", "llama.cpp 9222 cpu*", None) / "llama-server"
        other.program = program.absolute()
        for server in (ours, other):
            server.install()
            stack.enter_context(server.joined())
            server.wait_until_ready()
        rounds = [(timings(ours), timings(other)) for _ in range(arguments.rounds)]
    print(f"Tokens a second: the median of {arguments.rounds} rounds, then the lowest and the highest")
    for title, phase in (("Reading", "prompt"), ("Writing", "predicted")):
        sides = [[timing[f"{phase}_per_second"] for timing in side] for side in zip(*rounds, strict=True)]
        fast, slow = (f"{statistics.median(side):.2f} ({min(side):.2f}-{max(side):.2f})" for side in sides)
        ratio = statistics.median(sides[0]) / statistics.median(sides[1])
        print(f"{title} {rounds[0][0][f'{phase}_n']} tokens: --local {fast}, the other {slow}: {ratio:.1f} times")


if __name__ == "__main__":
    main()
