"""Random lives of one job name, compared step by step with the plain model in `reference`.

For a longer hunt, set SCHED_TEST_LIVES to the number of lives, and SCHED_TEST_SEED to any number.
"""

import os
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta

import hypothesis
import pytest
from django.db import transaction
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from django_durable_sched import jobs, outbox, testing
from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.models import Job, OutboxEvent
from django_durable_sched.schedules import (
    Cron,
    Daily,
    Every,
    Monthly,
    Once,
    RRule,
    Schedule,
    Weekly,
    Workdays,
    register,
)
from tests.support import registrations
from tests.support.stories import utc

from .reference import Reference, unwrapped

# A few days before a change of the clocks and the end of a month.
START = utc("2026-10-22")
KEEP = timedelta(days=3)
HOUR = timedelta(hours=1)
DAY = 24 * HOUR


@dataclass
class Sprint(Schedule):
    """A site's kind: once in every four days, with periods whose names do not sort in the order of time."""

    hour: int

    def next_after(self, moment):
        return Every(days=4, start=START - 40 * DAY + self.hour * HOUR).next_after(moment)

    def period(self, fire_time):
        return f"sprint-{(fire_time - START) // (4 * DAY) + 8}"

    def describe(self):
        return "Each sprint"

    def to_dict(self):
        return {"hour": self.hour}


zones = st.sampled_from(["UTC", "Europe/Berlin", "Pacific/Kiritimati", "Pacific/Pago_Pago"])
clocks = st.sampled_from(["00:00", "02:30", "23:00"])
days = st.integers(-4, 20).map(lambda count: START + timedelta(days=count))


def rrules(*rules):
    return st.builds(RRule, st.sampled_from(rules), st.just(START - 9 * DAY), zones)


weekly_or_rarer = st.one_of(
    st.builds(Weekly, st.sampled_from(["mon", "thu", "sun"]), clocks, zones, st.booleans()),
    st.builds(Monthly, st.sampled_from([1, 23, 31]), clocks, zones),
    rrules("FREQ=WEEKLY;BYDAY=SU;BYHOUR=2;BYMINUTE=30", "FREQ=MONTHLY;BYDAY=-1SA"),
)
oftener = st.one_of(
    st.builds(Daily, clocks, zones),
    st.sampled_from([Every(hours=12), Every(hours=24), Cron("0 2,14 * * *", "Europe/Berlin")]),
    rrules("FREQ=DAILY;INTERVAL=2;BYHOUR=23", "FREQ=DAILY;COUNT=14", "FREQ=DAILY;BYHOUR=2,14"),
    st.builds(Sprint, st.sampled_from([1, 50, 95])),
)
# Saxony has a holiday on 18 November. The longer closure makes two weeks' fires meet.
days_off = {
    "holidays": st.just("DE-SN"),
    "closed": st.sampled_from([0, 2, 9]).map(lambda length: [(START + n * DAY).date() for n in range(4, 4 + length)]),
}
shifts = st.sampled_from(["before", "after"])
schedules = st.one_of(
    weekly_or_rarer,
    oftener,
    st.builds(Once, days),
    st.builds(Workdays, weekly_or_rarer | oftener, **days_off),
    st.builds(Workdays, weekly_or_rarer | st.just(Cron("15 9 * * sun")), shift=shifts, **days_off),
)
limits = st.sampled_from([None, None, None, 1, 3, 6])
policies = st.fixed_dictionaries(
    {"missed": st.sampled_from(["latest", "all"]), "catch_up": st.sampled_from([None, None, 6 * HOUR, 50 * HOUR])}
)
windows = st.one_of(st.just((None, None)), st.tuples(days, st.none()), st.tuples(st.none(), days))
changes = policies | st.fixed_dictionaries({"schedule": schedules}) | st.fixed_dictionaries({"max_runs": limits})
with_a_job = precondition(lambda self: self.model.job)


class Life(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack, self.runs, self.rows = ExitStack(), [], {}
        self.stack.enter_context(transaction.atomic())
        self.stack.callback(transaction.set_rollback, True)
        self.stack.enter_context(registrations.isolated())
        outbox.handler("work")(lambda event: self.runs.append((event.period, event.missed_count)))
        self.sim, self.model = self.stack.enter_context(testing.simulate(START)), Reference(START, KEEP)

    def teardown(self):
        self.stack.close()

    @initialize(schedule=schedules, policy=policies, max_runs=limits)
    def begin(self, schedule, policy, max_runs):
        self.apply(schedule, policy, (None, None), max_runs)

    @rule(schedule=schedules, policy=policies, window=windows, max_runs=limits)
    def apply(self, schedule, policy, window, max_runs):
        options = {"schedule": schedule, "starts_at": window[0], "ends_at": window[1], "max_runs": max_runs, **policy}
        jobs.apply([jobs.Spec("job", topic="work", **options)])
        if self.model.job:
            self.model.update(False, **options)
        else:
            self.model.create(**options)

    @with_a_job
    @rule(changes=changes, cancel=st.booleans())
    def update(self, changes, cancel):
        jobs.update("job", cancel_pending=cancel, **changes)
        self.model.update(cancel, **changes)

    @precondition(lambda self: self.model.job and isinstance(self.model.job.schedule, Daily | Weekly | Monthly))
    @rule(zone=zones)
    def move_later_in_the_period(self, zone):
        later = {Daily: Daily("23:00", zone), Weekly: Weekly("sun", "23:00", zone), Monthly: Monthly(31, "23:00", zone)}
        self.update({"schedule": later[type(self.model.job.schedule)]}, cancel=False)

    @precondition(lambda self: self.model.job and isinstance(unwrapped(self.model.job.schedule), Weekly | Monthly))
    @rule(shift=shifts, **days_off)
    def change_the_days_off(self, **options):
        self.update({"schedule": Workdays(unwrapped(self.model.job.schedule), **options)}, cancel=False)

    @with_a_job
    @rule()
    def pause_or_resume(self):
        action = "resume" if self.model.job.paused_at else "pause"
        getattr(jobs, action)("job")
        getattr(self.model, action)()

    @with_a_job
    @rule(cancel=st.booleans())
    def delete(self, cancel):
        assert jobs.delete("job", cancel_pending=cancel)
        self.model.delete(cancel)

    @rule(hours=st.sampled_from([0, 5, 24, 60]))
    def advance(self, hours):
        """Less than KEEP, so that each row is seen before it is pruned."""
        self.sim.advance(hours=hours)
        self.model.advance(self.sim.now)
        if self.model.job and not jobs.get("job"):
            assert self.model.next_fire_at() is None, "only a completed job may be pruned"
            self.model.job = None

    @rule(hours=st.sampled_from([1, 13, 30, 100, 250]))
    def outage(self, hours):
        self.sim.outage(hours=hours)
        self.model.now = self.sim.now

    @with_a_job
    @rule(length=st.sampled_from([13, 30, 60, 200]), ago=st.sampled_from([0, 0, 20, 70]))
    def backfill(self, length, ago):
        model, end = self.model, self.sim.now - ago * HOUR
        start = end - length * HOUR
        times, since = model.between(start, end), model.same_rule_since
        try:
            events = jobs.backfill("job", start, end)
        except InvalidInput:
            assert (since and start < since) or self.sim.now - START > KEEP
            return
        assert not (since and times and times[0] < since)
        assert sorted(event.period for event in events) == [model.job.schedule.period(at) for at in times]
        model.backfill(times)

    @invariant()
    def agrees(self):
        self.sim.drain()
        assert max(Counter(period for period, _ in self.runs).values(), default=0) <= 1
        assert sorted(self.runs) == sorted(self.model.runs)
        for period, state in OutboxEvent.objects.exclude(period="").values_list("period", "state"):
            # An old Once that was pruned is recorded as missed when it is set again.
            if state != "missed" or period not in self.rows:
                self.rows[period] = state
        assert self.rows == self.model.used
        job = Job.objects.first()
        assert (job is None) == (self.model.job is None)
        if job:
            expected = self.model.next_fire_at()
            assert (job.next_fire_at, job.runs) == (expected, self.model.job.runs)
            assert job.status == ("paused" if self.model.job.paused_at else "active" if expected else "completed")


@pytest.mark.django_db
def test_no_period_runs_twice_and_none_that_was_owed_goes_without_a_row(settings):
    settings.DURABLE_SCHED = {"KEEP_FINISHED": KEEP}
    register("sprint")(Sprint)
    run_state_machine_as_test(
        hypothesis.seed(int(os.environ.get("SCHED_TEST_SEED", 1)))(Life),
        settings=hypothesis.settings(
            max_examples=int(os.environ.get("SCHED_TEST_LIVES", 25)),
            stateful_step_count=30,
            deadline=None,
            database=None,
            suppress_health_check=list(hypothesis.HealthCheck),
        ),
    )
