import pytest

from django_durable_sched import jobs
from django_durable_sched.exceptions import InvalidSchedule
from django_durable_sched.schedules import Cron, from_dict
from tests.support.garble import garbled

from .instants import utc

pytestmark = pytest.mark.once

SAMPLES = [
    "*/15 9-17 * * mon-fri",
    "0 0 29 2 1#5",
    "5,10-50/20 0 0 L,LW,15W jan-dec/2 ?",
    "0 30 8 ? * 2-6,7L",
    "* * * * *",
    "@daily",
    "cron(0/15 7 ? * 2#1 2027)",
    "0 0 12 1/5 * ? *",
    "CRON_TZ=Europe/Oslo 0 7 * * *",
]


def test_any_text_is_a_schedule_that_fires_or_a_short_refusal():
    accepted, now = 0, utc("2026-01-01")
    for text in garbled(SAMPLES, 6000, seed=1):
        try:
            cron = Cron(text, "Europe/Oslo")
        except InvalidSchedule as error:
            field, message = error.field, str(error)
        else:
            accepted += 1
            assert jobs.preview(cron, 1, after=now)[0].at > now, text
            assert from_dict(cron.to_dict()).describe() == cron.describe(), text
            continue
        assert (field, message.isprintable(), len(message) < 2000) == ("expression", True, True), text
    assert 300 < accepted < 3000
