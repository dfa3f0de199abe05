from pathlib import Path

import pytest
from django.utils import timezone

from django_durable_sched import jobs
from django_durable_sched.schedules import Once
from tests.support import wait_until
from tests.support.redis import Redis
from tests.support.stories import reloaded
from tests.testapp.models import Ledger

SITECODE = Path(__file__).with_name("sitecode")
# It leaves `disable_existing_loggers` on, and Celery applies it a second time.
LOGGING = {"version": 1, "handlers": {"out": {"class": "logging.StreamHandler"}}, "root": {"handlers": ["out"]}}


@pytest.mark.once
@pytest.mark.django_db(transaction=True)
def test_a_fire_made_while_redis_is_down_arrives_when_it_returns(site, settings):
    settings.DURABLE_SCHED = {"EXTERNAL_TOPICS": ["celery.*"]}

    def fire(value):
        job = jobs.create(
            f"report-{value}", Once(timezone.now()), "celery.siteapp.tasks.report", payload={"args": [value]}
        )
        return wait_until(job.events.first, timeout=60)

    with Redis() as redis:
        site.write("siteapp/tasks.py", SITECODE / "celery_tasks.py")
        site.configure(
            SITECODE / "celery_jobs.py",
            CELERY_BROKER_URL=redis.url,
            LOGGING=LOGGING,
            durable_sched={"POLL_INTERVAL": 0.1},
        )
        scheduler = site.start("runscheduler")
        site.start(SITECODE / "run_celery_worker.py")
        before = fire(1)
        wait_until(Ledger.objects.exists, timeout=60)

        redis.kill()
        during = fire(2)
        wait_until(lambda: reloaded(during).errors, timeout=60)
        redis.start()
        wait_until(lambda: Ledger.objects.count() == 2, timeout=60)

        assert scheduler.stop() == 0
    assert list(Ledger.objects.order_by("id").values_list("label", "value")) == [
        (str(before.uid), 1),
        (str(during.uid), 2),
    ]
    assert reloaded(during).state == "done"
    assert "retrying in" in scheduler.output
