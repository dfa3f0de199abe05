"""A `Call` in the place of a job's topic and payload."""

import inspect
from dataclasses import replace
from datetime import timedelta
from typing import get_args

import pytest

from django_durable_sched import jobs, outbox, testing
from django_durable_sched._core import registry
from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.jobs import _types
from django_durable_sched.models import Job
from django_durable_sched.outbox import Call
from tests.support.stories import MONDAY, reloaded

from .helpers import HOURLY, at, writes_nothing

pytestmark = pytest.mark.usefixtures("db", "runs")

OPTIONS = {"tenant": "acme", "project": "crm", "queue": "mail", "priority": 3, "expires": timedelta(minutes=1)}


def create(call, **options):
    jobs.create("report", HOURLY, call, **options)


def apply(call, **options):
    jobs.apply([jobs.Spec("report", HOURLY, call, **options)])


def update(call, **options):
    jobs.create("report", HOURLY, "work", payload="old", tenant=getattr(call, "options", {}).get("tenant", ""))
    jobs.update("report", topic=call, **options)


def scheduled(call, **options):
    jobs.scheduled(HOURLY, name="report", **options)(call)


every_way = pytest.mark.parametrize("make", [create, apply, update, scheduled])


@every_way
def test_a_job_publishes_its_call_with_the_calls_options(sim, runs, make):
    make(Call("work", {"id": 7}, **OPTIONS), overlap="skip")
    sim.advance(hours=1)

    job = jobs.get("report", tenant="acme")
    assert {name: getattr(job, name) for name in OPTIONS} == OPTIONS
    assert job.overlap == "skip"
    assert [(run.payload, run.tenant) for run in runs] == [({"id": 7}, "acme")]


@every_way
def test_an_option_may_be_repeated_and_one_that_is_unset_is_no_option(sim, make):
    unset = {"key": None, "ordering_key": "", "delay": None, "run_at": None, "debounce": None}
    make(Call("work", **OPTIONS, **unset), **OPTIONS | {"expires": 60})
    sim.advance()
    assert jobs.get("report", tenant="acme").expires == timedelta(minutes=1)


@every_way
@pytest.mark.parametrize(
    ("own", "beside", "words"),
    [
        ({"key": "k"}, {}, "a job does not take"),
        ({"ordering_key": "k"}, {}, "overlap='queue'"),
        ({"delay": 0}, {}, "Its schedule says"),
        ({"run_at": at()}, {}, "Its schedule says"),
        ({"debounce": outbox.Debounce("k")}, {}, "overlap='replace'"),
        ({"expires": at()}, {}, "Give a duration"),
        ({"priority": "high"}, {}, "whole number"),
        ({}, {"payload": 0}, "has its own"),
        ({"priority": 1}, {"priority": 2}, "is 1 in the call, and 2 beside it"),
        ({"tenant": "acme"}, {"tenant": "globex"}, "Give it once"),
    ],
    ids=str,
)
def test_what_a_job_lacks_or_is_given_twice_is_refused(make, own, beside, words):
    with pytest.raises(InvalidInput, match=words) as refusal:
        make(Call("work", "new", **own), **beside)
    assert refusal.value.field == next(iter(own | beside))
    assert "new" not in [job.payload for job in jobs.find()]
    assert not registry.declared


def test_an_update_replaces_the_payload_and_keeps_what_the_call_does_not_name():
    job = jobs.create("report", HOURLY, "work", payload="old", queue="mail")
    jobs.update("report", topic=Call("work"))
    assert (reloaded(job).payload, job.queue) == (None, "mail")
    with writes_nothing():
        jobs.update("report", topic=Call("work"))


def test_a_spec_of_a_call_is_the_spec_of_its_parts():
    spec = jobs.Spec("report", HOURLY, Call("work", 7, queue="mail"))
    assert replace(spec) == spec == jobs.Spec("report", HOURLY, "work", payload=7, queue="mail")


def test_a_declared_call_is_named_after_its_topic_and_registers_no_handler():
    call, handlers = Call("work", 7), dict(registry.handlers)
    assert jobs.scheduled(HOURLY)(call) is call
    assert registry.handlers == handlers
    with pytest.raises(InvalidInput, match="'work' is declared twice"):
        jobs.scheduled(HOURLY)(Call("work", 8))
    with testing.simulate(MONDAY):
        assert jobs.declared_by(jobs.get("work")) == "a call of work"


@pytest.mark.parametrize("option", [{"max_attempts": 2}, {"keep_result": True}, {"topic": "other"}], ids=str)
def test_a_declared_call_takes_neither_a_handlers_option_nor_another_topic(option):
    with pytest.raises(InvalidInput, match=r"registers none|Give it once") as refusal:
        scheduled(Call("work"), **option)
    assert [refusal.value.field] == list(option)


def test_a_declared_function_can_keep_its_result(sim):
    jobs.scheduled(HOURLY, name="count", keep_result=True)(lambda event: 42)
    sim.advance(hours=1)
    assert jobs.get("count").events.get().result == 42


def test_the_types_name_just_what_is_accepted():
    of_job = set(inspect.signature(jobs.create).parameters) - {"name"}
    of_handler = set(inspect.signature(outbox.handler).parameters) - {"pattern"}
    assert set(_types.Changes.__annotations__) == of_job - {"tenant"}
    assert set(_types.ScheduledOptions.__annotations__) == of_job - {"schedule"} | of_handler
    for name in ("Missed", "Overlap", "Status"):
        words, _ = get_args(getattr(_types, name))
        assert list(get_args(words)) == getattr(Job, name).values
