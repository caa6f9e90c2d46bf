"""Counting a model's tokens."""

from collections.abc import Mapping

# `cached_tokens` are a part of `input_tokens`, and `reasoning_tokens` a part of `output_tokens`.
Usage = dict[str, int]


def no_usage() -> Usage:
    return {"input_tokens": 0, "output_tokens": 0, "cached_tokens": 0, "reasoning_tokens": 0}


def add_usage(total: Usage, more: Mapping[str, int]) -> None:
    for name, count in more.items():
        total[name] += count


def total_tokens(usage: Usage) -> int:
    """What a budget is charged."""
    return usage["input_tokens"] + usage["output_tokens"]
