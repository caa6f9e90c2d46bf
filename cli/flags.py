"""Every setting as a flag."""

import json
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Collection
from typing import Any, get_origin

from ..infra.settings import Settings
from ..infra.settings.load import load_settings


def add_setting_flags(parser: ArgumentParser, shown: Collection[str] | None = None) -> None:
    """All are accepted; `shown` keeps a small command's help small."""
    group = parser.add_argument_group("settings", "Also read from SCRUBJAY_* variables, .env and scrubjay.toml.")
    for name, field in Settings.model_fields.items():
        options: dict[str, Any] = {"metavar": "VALUE", "type": _text_or_table}
        if field.annotation is bool:
            options = {"action": BooleanOptionalAction}
        elif get_origin(field.annotation) is list:
            options["action"] = "append"
        elif name == "local":
            options = {"nargs": "?", "const": "default", "metavar": "MODEL"}
        text = (field.description or "").replace("%", "%%")
        if isinstance(field.default, str | int | float) and field.default != "":
            text += f" Default: {str(field.default).lower() if field.annotation is bool else field.default}."
        hidden = shown is not None and name not in shown
        group.add_argument(
            f"--{name.replace('_', '-')}", default=SUPPRESS, help=SUPPRESS if hidden else text, **options
        )


def _text_or_table(value: str) -> Any:
    return json.loads(value) if value.startswith("{") else value


def flags_of(arguments: Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in Settings.model_fields}


def settings_of(arguments: Namespace) -> Settings:
    """With `--demo`, the settings of the demo: its own data folder, prompt and tools."""
    if not getattr(arguments, "demo", False):
        return load_settings(**flags_of(arguments))
    from .demo import demo_settings

    return demo_settings(flags_of(arguments))


def add_demo_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--demo", action="store_true", help="Use the data of `scrubjay serve --demo`.")
