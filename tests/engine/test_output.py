"""What each attempt prints and logs, and what is logged when many fail alike."""

import asyncio
import logging
import sys
import threading
import tracemalloc

import pytest
from asgiref.sync import sync_to_async

from django_durable_sched import outbox
from django_durable_sched.engine.processes import background
from tests.support.stories import reloaded, wait_for_states
from tests.support.waiting import join

logger = logging.getLogger("shop")


@pytest.mark.django_db(transaction=True)
def test_threads_and_coroutines_each_keep_only_their_own_lines(start_worker, capsys):
    threads, arrived = threading.Barrier(8, timeout=30), []

    @outbox.handler("thread", keep_output=True)
    def thread(event):
        print("before", event.id)
        threads.wait()
        logger.warning("after %s", event.id)

    @outbox.handler("task", keep_output=True)
    async def task(event):
        print("before", event.id, file=sys.stderr)
        arrived.append(event.id)
        for _ in range(3000 * (len(arrived) < 100)):
            await asyncio.sleep(0.01)
            if len(arrived) == 100:
                break
        await sync_to_async(logger.warning)("after %s", event.id)

    outbox.publish_many("thread", range(8)), outbox.publish_many("task", range(100))
    start_worker(threads=8)

    wait_for_states(done=108)
    assert [event.output for event in outbox.find()] == [
        f"before {event.id}\nWARNING shop: after {event.id}\n" for event in outbox.find()
    ]
    assert "".join(capsys.readouterr()).count("before") == 108


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize("keep", [False, True])
def test_the_setting_keeps_each_last_attempts_and_a_logged_line_once(lenient_sim, settings, monkeypatch, atomic, keep):
    settings.DURABLE_SCHED = settings.DURABLE_SCHED | {"KEEP_OUTPUT": keep}
    monkeypatch.setattr(logger, "propagate", False)  # so it goes to logging's last resort, which is standard error

    @outbox.handler("flaky", atomic=atomic)
    def flaky(event):
        logger.error("attempt %d\0", event.attempt)
        assert event.attempt == 2

    event = outbox.publish("flaky")
    lenient_sim.drain()
    assert reloaded(event).output == "ERROR shop: attempt 1\ufffd\n" * keep
    lenient_sim.advance(minutes=1)
    assert reloaded(event).output == "ERROR shop: attempt 2\ufffd\n" * keep


def test_a_gigabyte_leaves_its_last_16_kib_and_memory_flat(sim, monkeypatch):
    monkeypatch.setattr(sys, "stdout", type("Nowhere", (), {"write": staticmethod(len)})())
    line, peaks = "é" * 50_000, []

    @outbox.handler("loud", keep_output=True)
    def loud(event):
        tracemalloc.start()
        for _ in range(10_000):
            print(line)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        print("end")

    event = outbox.publish("loud")
    sim.drain()

    assert (reloaded(event).output[-7:], len(event.output.encode())) == ("éé\nend\n", 16 * 1024 - 1)
    assert peaks[0] < 1_000_000


@pytest.mark.django_db(transaction=True)
def test_events_that_fail_alike_log_one_traceback_and_then_a_count(start_worker, caplog):
    outbox.handler("bad.*", max_attempts=1)(lambda event: int(event.payload))
    outbox.publish_calls(outbox.Call(f"bad.{n % 3}", f"x{n}") for n in range(40)), outbox.publish("bad.0", [])

    join(start_worker(stop_when_idle=True))
    background.flush()

    errors = [record for record in caplog.records if record.levelname == "ERROR"]
    assert sorted(record.exc_info[0].__name__ for record in errors if record.exc_info) == ["TypeError", "ValueError"]
    assert sum(record.args[0] if "more event(s)" in record.msg else 1 for record in errors) == 41
    assert len(errors) < 15
