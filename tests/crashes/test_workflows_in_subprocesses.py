from pathlib import Path

import pytest

from django_durable_sched import outbox
from tests.support.notes import notes
from tests.support.stories import reloaded

from .nodes import ended

pytestmark = [pytest.mark.once, pytest.mark.django_db(transaction=True)]


def test_a_failure_is_replayed_in_a_new_process_and_a_timeout_after_progress_is_not_the_last(site):
    site.configure(Path(__file__).with_name("sitecode") / "branching.py", durable_sched={"POLL_INTERVAL": 0.1})
    site.start("runscheduler")
    order, slow = outbox.publish("order"), outbox.publish("slow")

    assert [state for state, _ in ended(order, slow)] == ["done", "done"]
    assert (reloaded(order).result, notes("charges", site)) == ([51, "declined with 51"], [1])
    assert len(reloaded(slow).errors) == 3
