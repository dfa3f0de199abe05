"""Jobs that code declares, through restarts and rolling deploys."""

from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.test import override_settings

from django_durable_sched import jobs, targets, testing
from django_durable_sched._core import clock, registry
from django_durable_sched.engine.maintenance import declarations
from django_durable_sched.engine.processes.heartbeat import Heartbeat, new_id
from django_durable_sched.exceptions import InvalidInput, InvalidSchedule
from django_durable_sched.models import Node
from django_durable_sched.schedules import Daily, Once
from django_durable_sched.store import database
from tests.support import registrations
from tests.support.stories import rows

from .helpers import HOURLY, actions, at, audit, writes_nothing

NINE, TEN = Daily("09:00"), Daily("10:00")


def digest(event):
    return "sent"


class Process:
    """A scheduler with code of its own, which declares a job for each keyword."""

    def __init__(self, version="", app="", options=None, **declared):
        self._settings, self._declared = {"APP_VERSION": version, "APP_NAME": app}, declared
        self._options = options or {}
        wait(1)
        with self._code():
            self._heartbeat = Heartbeat(database(), new_id(), Node.Role.TICK)
        self.review(leads=False)

    @contextmanager
    def _code(self):
        with registrations.isolated(), override_settings(DURABLE_SCHED=self._settings):
            for name, schedule in self._declared.items():
                jobs.scheduled(schedule, name=name, **self._options)(digest)
            yield

    def review(self, leads=True):
        with self._code():
            self._heartbeat.beat()
            declarations.review(database(), self._heartbeat, retire=leads)

    def stop(self):
        self._heartbeat.leave()


def wait(seconds, *running):
    for _ in range(0, seconds, 10):
        clock.hold_at(clock.simulated() + timedelta(seconds=min(seconds, 10)))
        for process in running:
            process.review()


@pytest.fixture(autouse=True)
def _held_clock(db):
    clock.hold_at(at())
    yield
    clock.hold_at(None)


def test_declaring_touches_no_table_and_a_start_creates_the_job(django_assert_num_queries):
    with django_assert_num_queries(0):
        declared = jobs.scheduled(NINE, priority=4, max_attempts=2)(digest)

    with testing.simulate(at()) as sim:
        sim.advance(days=1)

    job = jobs.get(f"{__name__}.digest")
    assert (declared(None), job.topic, job.priority) == ("sent", job.name, 4)
    assert (rows(), registry.handler_for(job.topic).max_attempts) == ([("done", "2026-10-05", 0)], 2)
    assert audit()[0].payload["actor"] == "scheduler"


def test_a_bad_declaration_fails_at_import():
    jobs.scheduled(NINE, name="digest")(digest)

    with pytest.raises(InvalidInput, match="declared twice"):
        jobs.scheduled(TEN, name="digest")(print)
    with pytest.raises(InvalidInput, match="Did you mean 'overlap'"):
        jobs.scheduled(TEN, overlaps="skip")
    with pytest.raises(InvalidInput, match="overlap='skip'"):
        jobs.scheduled(TEN, overlap="skip", missed="all")
    with pytest.raises(InvalidSchedule, match="schedule must be a Cron"):
        jobs.scheduled(digest)


def test_a_review_with_nothing_new_writes_nothing():
    jobs.scheduled(NINE)(digest)
    heartbeat = Heartbeat(database(), new_id(), Node.Role.TICK)
    heartbeat.join()
    declarations.review(database(), heartbeat, retire=True)

    with writes_nothing():
        declarations.review(database(), heartbeat, retire=True)


def test_an_edit_survives_until_the_declaration_changes_and_a_pause_always():
    Process("1", digest=NINE).stop()
    jobs.update("digest", schedule=HOURLY, paused=True)

    Process("2", digest=NINE, other=TEN).stop()
    assert jobs.get("digest").schedule == HOURLY
    Process("3", digest=TEN)
    assert (jobs.get("digest").schedule, jobs.get("digest").status) == (TEN, "paused")


@pytest.mark.parametrize("versions", [("", ""), ("1.9", "1.10"), ("2.0rc1", "2.0"), ("f00dfeed", "0badcafe")], ids=str)
def test_an_old_node_that_restarts_in_a_rolling_deploy_undoes_nothing(versions):
    old = Process(versions[0], digest=NINE, dropped=NINE)
    new = Process(versions[1], digest=TEN, added=TEN)

    old.stop()
    restarted = Process(versions[0], digest=NINE, dropped=NINE)
    wait(120, restarted, new)

    assert {job.name: job.schedule for job in jobs.find()} == {"digest": TEN, "dropped": NINE, "added": TEN}
    assert sorted(actions()) == ["created"] * 3 + ["updated"]


def test_a_higher_version_wins_although_the_lower_one_ran_later():
    Process("2", digest=TEN)

    Process("1", digest=NINE)

    assert jobs.get("digest").schedule == TEN


@pytest.mark.parametrize("versions", [("", ""), ("1", "2")], ids=str)
def test_a_rollback_takes_effect_when_the_new_nodes_have_gone(versions):
    old = Process(versions[0], digest=NINE)
    Process(versions[1], digest=TEN)

    wait(20, old)

    assert jobs.get("digest").schedule == NINE


def test_a_job_that_nobody_declares_is_retired_after_a_minute():
    Process(digest=NINE).stop()
    renamed = Process(summary=NINE)

    wait(60, renamed)
    assert jobs.get("digest")
    wait(10, renamed)
    assert [job.name for job in jobs.find()] == ["summary"]
    assert audit("deleted")[0].payload["retired"] is True


def test_a_node_that_does_not_lead_retires_nothing():
    Process(digest=NINE).stop()

    for _ in range(3):
        Process().stop()
        wait(60)

    assert jobs.get("digest")


def test_the_minute_starts_again_when_a_node_declares_it_meanwhile():
    Process(digest=NINE).stop()
    leader = Process()
    wait(50, leader)

    visitor = Process(digest=NINE)
    leader.review()
    visitor.stop()

    wait(50, leader)
    assert jobs.get("digest")


def test_a_retired_job_comes_back_as_it_was_and_owes_nothing_for_its_absence():
    Process(digest=NINE).stop()
    job = jobs.update("digest", priority=8, missed="all", paused=True)
    wait(70, Process())
    with testing.simulate(clock.simulated()) as sim:
        sim.advance(days=100)
    clock.hold_at(at(days=100))

    Process(digest=NINE)

    back = jobs.get("digest")
    assert (back.id, back.priority, back.status) == (job.id, 8, "paused")
    assert (back.next_fire_at, rows()) == (at(days=100, hours=9), [])


def test_a_declaration_takes_over_a_job_that_took_its_name():
    Process(digest=NINE).stop()
    wait(70, Process())
    namesake = jobs.create("digest", HOURLY, "elsewhere", app="crm")
    with override_settings(DURABLE_SCHED={"EXTERNAL_TOPICS": ["elsewhere"]}):
        jobs.update("digest", app="")

    Process(digest=NINE)

    assert [(job.id, job.schedule) for job in jobs.find()] == [(namesake.id, NINE)]


def test_a_declared_once_runs_once_however_long_it_stays_in_the_code():
    jobs.scheduled(Once(at(hours=1)), name="launch")(digest)

    for day in (0, 30):
        with testing.simulate(at(days=day)) as sim:
            sim.advance(days=30)

    assert (jobs.get("launch").status, jobs.get("launch").last_fired_at, rows()) == ("completed", at(hours=1), [])


def test_deleting_a_declared_job_is_refused():
    Process(digest=NINE)

    with pytest.raises(InvalidInput, match=f"is declared by {__name__}.digest"):
        jobs.delete("digest")


def test_an_application_retires_only_its_own():
    Process(app="crm", digest=NINE).stop()

    wait(120, Process(app="shop"))

    assert jobs.get("digest")


def test_a_name_that_another_application_holds_is_logged_and_stops_nothing_else(caplog):
    Process(app="crm", digest=NINE)

    Process(app="shop", digest=TEN, other=TEN)

    assert {job.name: job.app for job in jobs.find(app="*")} == {"digest": "crm", "other": "shop"}
    assert "The job 'digest' cannot be declared: job 'digest' belongs to application 'crm'" in caplog.text


def test_two_applications_that_declare_one_unowned_job_leave_its_edits_alone():
    both = [Process(app=app, options={"app": ""}, digest=NINE) for app in ("crm", "shop")]
    jobs.update("digest", schedule=TEN)

    wait(20, *both)

    assert jobs.get("digest").schedule == TEN


def test_declared_targets_take_their_topic_and_source_from_their_names():
    jobs.scheduled(NINE, name="clear")(targets.command("clearsessions"))
    jobs.scheduled(NINE, name="check")(targets.command("check"))
    jobs.scheduled(NINE, name="spread", topic="spread.all")(targets.fanout("a", "b"))
    assert [(each.spec.topic, each.source) for each in registry.declared.values()] == [
        ("clear", "jobs.scheduled(name='clear')"),
        ("check", "jobs.scheduled(name='check')"),
        ("spread.all", "jobs.scheduled(name='spread')"),
    ]
    assert registry.handler_for("clear").function is not registry.handler_for("check").function


@pytest.mark.parametrize("options", [{}, {"topic": "chore"}])
def test_a_declared_target_needs_a_name(options):
    with pytest.raises(InvalidInput, match="Give scheduled a name"):
        jobs.scheduled(NINE, **options)(targets.command("check"))
    assert not registry.declared


@pytest.mark.parametrize("options", [{"name": "clear*"}, {"name": "clear", "topic": "clear*"}])
def test_a_declared_job_does_not_become_the_handler_of_a_pattern(options):
    with pytest.raises(InvalidInput, match="pattern"):
        jobs.scheduled(NINE, **options)(targets.command("check"))
    assert registry.handler_for("clearance") is None


def test_unfinished_fires_follow_a_declaration_whose_function_is_renamed(db):
    def old_name(event):
        raise ConnectionError

    def new_name(event):
        pass

    for function, start in ((old_name, at(hours=8)), (new_name, at(hours=9, seconds=1))):
        with registrations.isolated():
            jobs.scheduled(NINE, name="digest", overlap="skip", backoff=7200)(function)
            with testing.simulate(start, raise_errors=False) as sim:
                sim.advance(hours=1 if function is old_name else 24)

    assert [state for state, _, _ in rows()] == ["done", "done"]
