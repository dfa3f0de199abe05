"""Create, change and inspect jobs. Every call joins the caller's transaction."""

from typing import TYPE_CHECKING

from .._core import lazy
from ..outbox._origin import acting_as

if TYPE_CHECKING:
    from ._apply import aapply, acreate, apply, create, differences
    from ._change import delete, pause, resume, update
    from ._find import declared_by, find, get, get_many, lock
    from ._preview import Fire, Preview, preview
    from ._run_now import Occurrence, backfill, preview_backfill, trigger
    from ._scheduled import scheduled
    from ._spec import Spec
    from ._timeline import Run, TimelineEntry, last_runs, timeline
else:
    __getattr__ = lazy.exports(
        __name__, "._spec", "._scheduled", "._apply", "._change", "._find", "._preview", "._run_now", "._timeline"
    )

__all__ = ["Spec", "aapply", "acreate", "acting_as", "apply", "create", "scheduled"]
__all__ += ["backfill", "delete", "lock", "pause", "resume", "trigger", "update"]
__all__ += ["declared_by", "differences", "find", "get", "get_many", "last_runs", "timeline"]
__all__ += ["Fire", "Occurrence", "Preview", "Run", "TimelineEntry", "preview", "preview_backfill"]
