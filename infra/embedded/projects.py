"""Keeping apart projects that name no data folder, and would otherwise share users and documents without meaning to."""

import json
import sys
from contextlib import suppress
from pathlib import Path

from ..settings import Settings
from ..settings.load import CONFIG_FILE
from ..settings.stores import OWN_DATA_DIR


def folder_of(settings: Settings) -> str | None:
    """A project that has no name is known by the folder of its files."""
    file = settings.prompt or next(iter(settings.tools), None)
    return file and str(file.expanduser().resolve().parent)


def with_own_data(settings: Settings) -> Settings:
    """For a server that starts. The first project to use the account's data folder keeps it.

    Any other gets `.scrubjay` in the current folder, where every later command finds it as its default.
    """
    if "data_dir" in settings.model_fields_set or settings.postgres_url or settings.project:
        return settings
    home = folder_of(settings) or (str(Path.cwd()) if CONFIG_FILE.exists() else None)
    if not home or OWN_DATA_DIR.is_dir() or sys.platform == "win32":
        return settings
    from .files import explained, locked  # Windows lacks what it imports.

    with explained("Cannot prepare a data folder", "Name one with --data-dir or SCRUBJAY_DATA_DIR."):
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        claim = settings.data_dir / "project.json"
        with locked(claim):
            # Data from before there were claims may be any project's, and each must still find its own.
            if not claim.stat().st_size and (settings.data_dir / "postgres").exists():
                return settings
            if not (other := _other_project(claim, home)):
                claim.write_text(json.dumps({"home": home, "started_in": str(Path.cwd())}))
                return settings
        OWN_DATA_DIR.mkdir(mode=0o700, exist_ok=True)
        (OWN_DATA_DIR / ".gitignore").write_text("*\n")
    print(
        f"{settings.data_dir} holds the data of the project in {other}, so this one gets its own in {OWN_DATA_DIR}. "
        "To use that data instead, name its folder as `data_dir`.",
        file=sys.stderr,
    )
    return settings.model_copy(update={"data_dir": OWN_DATA_DIR.absolute()})


def _other_project(claim: Path, home: str) -> str | None:
    """It is the same project if only its files, or only its command, have moved, or if its old folder is gone."""
    with suppress(ValueError):  # The file is empty until the first claim.
        owner = json.loads(claim.read_bytes())
        if owner["home"] != home and owner["started_in"] != str(Path.cwd()) and Path(owner["home"]).exists():
            return owner["home"]
    return None
