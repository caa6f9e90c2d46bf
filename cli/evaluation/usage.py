"""Counting model calls and tokens, from the metrics of this process."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from ...infra import metrics

# `model_calls`, `input_tokens`, `output_tokens`, and whichever parts of those the provider reports.
Usage = Counter[str]

_COUNTERS = {
    "scrubjay_model_requests_total": "model_calls",
    "scrubjay_cached_tokens_total": "cached_tokens",
    "scrubjay_reasoning_tokens_total": "reasoning_tokens",
}


@contextmanager
def counted_in(usage: Usage) -> Iterator[None]:
    """Exact only because turns and jobs run one at a time."""
    before = _so_far()
    try:
        yield
    finally:
        usage.update(_so_far() - before)


def _so_far() -> Usage:
    usage = Usage()
    for family in metrics.REGISTRY.collect():
        for sample in family.samples:
            if sample.name in _COUNTERS:
                usage[_COUNTERS[sample.name]] += int(sample.value)
            elif sample.name == "scrubjay_tokens_total":
                usage[f"{sample.labels['direction']}_tokens"] += int(sample.value)
    return usage


def describe(usage: Usage) -> str:
    def tokens(whole: str, part: str) -> str:
        within = f" ({usage[f'{part}_tokens']:,} {part})" if usage[f"{part}_tokens"] else ""
        return f"{usage[f'{whole}_tokens']:,} {whole} tokens{within}"

    calls = f"{usage['model_calls']:,} model call{'' if usage['model_calls'] == 1 else 's'}"
    return f"{calls}, {tokens('input', 'cached')}, {tokens('output', 'reasoning')}"
