import importlib
import pkgutil

from django.core.management import call_command
from django.utils import timezone

import django_durable_sched
from django_durable_sched import jobs, outbox, testing
from django_durable_sched.schedules import Daily

for module in pkgutil.walk_packages(django_durable_sched.__path__, "django_durable_sched."):
    if not module.name.startswith("django_durable_sched.api."):
        importlib.import_module(module.name)
call_command("check")
outbox.handler("work")(lambda event: print("the job ran"))
jobs.create("report", Daily("09:00"), "work")
jobs.trigger("report")
with testing.simulate(timezone.now()) as sim:
    sim.advance(minutes=1)
