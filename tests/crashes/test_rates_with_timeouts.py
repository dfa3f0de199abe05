from pathlib import Path

import pytest

from django_durable_sched import outbox
from tests.support.gate import Gate
from tests.support.notes import notes
from tests.support.waiting import wait_until

from .nodes import ended

pytestmark = [pytest.mark.once, pytest.mark.django_db(transaction=True)]


def test_calls_do_not_bunch_up_behind_subprocesses_that_are_slow_to_start(site):
    site.configure(Path(__file__).with_name("sitecode") / "rated.py", durable_sched={"POLL_INTERVAL": 0.1})
    site.start("runscheduler", "--threads", "16")
    ended(outbox.publish("marker"))
    starting = Gate("starting", site).close()
    events = [outbox.publish("call") for _ in range(8)]
    wait_until(starting.reached)

    ended(outbox.publish("marker", delay=1.3))  # By now the rate has had room for all.
    starting.open()

    assert ended(*events) == [("done", 1)] * 8
    # Only a least distance, with room for the time between a start and the handler's first line.
    calls = sorted(notes("calls", site))
    assert min(fifth - first for first, fifth in zip(calls, calls[4:], strict=False)) > 0.5
