from pathlib import Path

import pytest

from django_durable_sched import outbox

from .nodes import QUICK, ended

pytestmark = [pytest.mark.once, pytest.mark.django_db(transaction=True)]


def test_a_handler_that_leaves_an_event_loop_running_on_its_thread_fails_alone(site):
    site.configure(jobs=Path(__file__).with_name("sitecode") / "leaving_a_loop.py", durable_sched=QUICK)
    scheduler = site.start("runscheduler", "--threads", "1")

    for kind in ("thread", "sync_to_async", "subprocess"):
        before, scraper, *after = (outbox.publish(kind, what) for what in ("write", "scrape", "write", "write"))

        assert ended(before, scraper, *after) == [("done", 1), ("dead", 1), ("done", 1), ("done", 1)], kind
        assert "the page has changed" in scraper.reason
    assert "SynchronousOnlyOperation" not in scheduler.output
