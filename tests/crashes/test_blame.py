from pathlib import Path

import pytest

from django_durable_sched import outbox
from tests.support.gate import Gate
from tests.support.notes import notes
from tests.support.stories import reloaded
from tests.support.waiting import wait_until

from .nodes import QUICK, ended

pytestmark = [pytest.mark.once, pytest.mark.django_db(transaction=True)]


def test_an_event_that_gets_its_whole_node_killed_each_time_takes_no_other_with_it(site):
    jobs = Path(__file__).with_name("sitecode") / "holding_the_lock.py"
    site.configure(jobs=jobs, durable_sched=QUICK | {"WORKER_LEASE": 0.6})
    slow, _ = Gate("slow", site).close(), Gate("never", site).close()
    killer, *innocent = events = [outbox.publish("mail", gate) for gate in ("never", "slow", "slow", "slow")]

    def runs(event):
        return len(notes(str(event.id), site))

    # As often as they have attempts, all go down together.
    for turn in (1, 2):
        with site.start("runscheduler"):
            wait_until(lambda turn=turn: all(runs(event) == turn for event in events))
    slow.open()
    while reloaded(killer).state != "dead":
        before = runs(killer)
        assert before < 6
        with site.start("runscheduler"):
            wait_until(lambda before=before: runs(killer) > before or reloaded(killer).state == "dead")
            if killer.state == "dead":
                ended(*innocent)

    assert ended(*events) == [("dead", 2), *[("done", 1)] * 3]
