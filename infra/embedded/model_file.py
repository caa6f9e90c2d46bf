"""From what `--local` was given to a GGUF file on disk."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import platformdirs

from ..errors import SetupError
from .files import explained

DEFAULT_MODEL = "unsloth/Qwen3-4B-Instruct-2507-GGUF:Q4_K_M"
DEFAULT_QUANTIZATION = "Q4_K_M"
REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w.-]+))?", re.ASCII)
ENDING = re.compile(r"(-\d{5}-of-\d{5})?\.gguf$", re.IGNORECASE)
FORMS = "--local takes a GGUF file, or a Hugging Face repository as OWNER/REPO or OWNER/REPO:QUANT."


def model_file(model: str, mirror: str | None = None) -> Path:
    model = DEFAULT_MODEL if model == "default" else model
    with explained(f"Cannot read the model {model}", FORMS):
        path = Path(model).expanduser().absolute()
        repository = REPOSITORY.fullmatch(model)
        if repository and not path.is_file() and not ENDING.search(repository[1]):
            path = _from_hub(repository[1], repository[2], mirror)
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise SetupError(f"{path} is not a GGUF file. {FORMS}")
    return path


def choose_files(repository: str, names: list[str], quantization: str | None) -> list[str]:
    """The file of that quantization, or all its parts in order."""
    models: dict[str, list[str]] = {}
    for name in sorted(names):
        # An `mmproj` file is a model's vision encoder.
        if ENDING.search(name) and "mmproj" not in name.lower():
            models.setdefault(ENDING.sub("", name), []).append(name)
    if not models:
        raise SetupError(f"{repository} has no GGUF file. Repositories that do usually have a name ending in -GGUF.")
    if quantization is None and len(models) == 1:
        return next(iter(models.values()))
    wanted = quantization or DEFAULT_QUANTIZATION
    matches = [stem for stem in models if re.search(rf"(^|[-._/]){re.escape(wanted)}$", stem, re.IGNORECASE)]
    if not matches:
        offered = ", ".join(sorted({re.split(r"[-./]", stem)[-1] for stem in models}))
        raise SetupError(f"{repository} has no {wanted} file. Use --local {repository}:QUANT with one of: {offered}.")
    return models[min(matches, key=len)]


def _from_hub(repository: str, quantization: str | None, mirror: str | None) -> Path:
    # Remembering the choice spares later starts the network.
    note = platformdirs.user_cache_path("scrubjay") / "models" / quote(f"{repository}:{quantization or ''}", safe="")
    with suppress(FileNotFoundError):
        paths = [Path(line) for line in note.read_text().splitlines()]
        if paths and all(path.is_file() for path in paths):
            return paths[0]
    paths = _download(repository, quantization, mirror)
    note.parent.mkdir(parents=True, exist_ok=True)
    note.write_text("\n".join(map(str, paths)))
    return paths[0]


def _download(repository: str, quantization: str | None, mirror: str | None) -> list[Path]:
    from .hub import open_hub  # Slow to import.

    hub = open_hub(mirror)
    try:
        names = choose_files(repository, hub.list_repo_files(repository), quantization)
        print(f"Downloading {names[0]} from {repository} (first start only)", file=sys.stderr)
        return [Path(hub.hf_hub_download(repository, name)).absolute() for name in names]
    except SetupError:
        raise
    except Exception as error:  # The hub's client passes on the errors of several transports, with no common base.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise SetupError(
            f"Could not download {repository} from Hugging Face: {cause}\n"
            f"Check the name and the network. HF_TOKEN opens a gated model, and HF_ENDPOINT names a mirror. {FORMS}"
        ) from error
