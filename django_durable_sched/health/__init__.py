"""Is scheduled work getting done? The dashboard, `sched health`, `health/` and `metrics/` all show `check()`."""

from ..store.monitoring.stats import Count
from ._backlogs import Backlog, backlogs
from ._check import check, has_leader
from ._figures import Bucket, Histogram, Totals, outcomes, totals
from ._report import LiveNode, LongRun, Parked, Queue, Report, UnhandledTopic

__all__ = ["backlogs", "check", "has_leader", "outcomes", "totals"]
__all__ += ["Count", "LiveNode", "LongRun", "Parked", "Queue", "Report", "UnhandledTopic"]
__all__ += ["Backlog", "Bucket", "Histogram", "Totals"]
