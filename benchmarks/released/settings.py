from benchmarks.site.settings import *  # noqa: F403

INSTALLED_APPS = ["django_durable_sched", "benchmarks.released"]
