"""Is scheduled work getting done? The dashboard, `sched health`, `health/` and `metrics/` all show `check()`."""

from typing import TYPE_CHECKING

from .._core import lazy

if TYPE_CHECKING:
    from ..store.monitoring.stats import Count
    from ._backlogs import Backlog, backlogs
    from ._check import check, has_leader
    from ._figures import Bucket, Histogram, Totals, outcomes, totals
    from ._report import LiveNode, LongRun, Parked, Queue, Report, UnhandledTopic
else:
    __getattr__ = lazy.exports(__name__, "._backlogs", "._figures", "._report", "._check")

__all__ = ["backlogs", "check", "has_leader", "outcomes", "totals"]
__all__ += ["Count", "LiveNode", "LongRun", "Parked", "Queue", "Report", "UnhandledTopic"]
__all__ += ["Backlog", "Bucket", "Histogram", "Totals"]
