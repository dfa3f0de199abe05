"""Rules that say when a job fires. Pure calendar code: no Django, no database and no clock."""

from ._base import Schedule
from ._cron import Cron
from ._dated import Daily, Monthly, Weekly
from ._elapsed import Every, Once
from ._rrule import RRule
from ._workdays import Workdays
from ._zones import read_zone
from ._zones import zone_names as zone_names
from .kinds import from_dict, register

__all__ = ["Cron", "Daily", "Every", "Monthly", "Once", "RRule", "Schedule", "Weekly", "Workdays"]
__all__ += ["from_dict", "read_zone", "register"]
