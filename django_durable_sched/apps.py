import sys
from importlib.util import find_spec

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _

from ._core import registry
from .task_backend import _install as tasks


class DurableSchedConfig(AppConfig):
    name = "django_durable_sched"
    label = "durable_sched"
    verbose_name = _("Scheduler")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from . import checks  # noqa: F401
        from .notifications import _builtin

        tasks.install()
        registry.discoverers.add(tasks.discover)
        autodiscover_modules("jobs")
        _builtin.install()
        # A site whose models have no ScheduleField imports nothing for it.
        if f"{self.name}.fields" in sys.modules and find_spec("rest_framework"):
            from .api import _schedule_field

            _schedule_field.install()
