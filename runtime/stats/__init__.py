"""The figures for a period. docs/figures.md defines each of them.

The history lists the conversations behind a count, given `inbound=true`, the step's `starts_at` and `ends_at` as
`since` and `until`, and the count's own filter, such as `status=missed`, `rating=up` or `unanswered=true`.
"""

from .period import Interval, Period
from .report import Stats, stats

__all__ = ["Interval", "Period", "Stats", "stats"]
