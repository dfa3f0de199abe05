"""A release's own processes, from git history, keep working on today's schema and beside today's nodes."""

from functools import cache

import pytest
from django.core.management import call_command

from django_durable_sched import jobs, outbox
from django_durable_sched.models import OutboxEvent, ParkedNotification
from tests.support.waiting import wait_until

from . import fleet, ledger, sites
from .releases import CHECKOUT, PACKAGE


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    return cache(lambda release: release.install(tmp_path_factory.mktemp(release.name)))


@pytest.fixture
def expected():
    """The labels that the ledger must come to hold."""
    return {}


@pytest.fixture
def versions(release, install, site_settings, empty_database, make_site, expected):
    if not release.in_history():
        pytest.skip(f"This checkout's git history does not have {release}, which is commit {release.commit}.")
    old, new = (
        sites.set_up(make_site(empty_database), fleet.APP, site_settings.LEDGER, package)
        for package in (install(release), None)
    )
    return {
        "old": fleet.Released(old, install(release), expected),
        "new": fleet.Version(new, (CHECKOUT / PACKAGE).resolve(), expected),
    }


def migrate():
    call_command("migrate", "durable_sched", verbosity=0)


def edit_the_declared_job():
    wait_until(lambda: jobs.get("declared"))
    jobs.update("declared", priority=42)


def seen_after(*batches):
    results = sorted(f"{batch} task {n}" for batch in batches for n in range(2))
    return {"results": results, "dead": sorted(f"{batch} hopeless" for batch in batches), "declared priority": 42}


def test_a_running_node_of_the_release_lives_through_migrate_and_does_everything_alone(versions, expected):
    old, new = versions["old"], versions["new"]
    old.site.run("migrate")
    node = old.start_node("default")
    old.publish("before", "default")
    fleet.wait_for(expected)  # Its connections are open, and have run every statement on the old schema.

    migrate()
    edit_the_declared_job()
    old.publish("after", "default")
    new.publish("newer", "default")
    fleet.wait_for_a_fire_of_each_job()
    fleet.settle(expected)
    old.stop(node)

    fleet.check(expected)
    assert old.did() == ledger.noted()
    assert old.look() == seen_after("before", "after", "newer")

    # It can still delete what either version wrote: nothing new refers to those rows with a constraint.
    old.site.configure(durable_sched={"KEEP_FINISHED": 0, "KEEP_DEAD": 0})
    old.site.run("runscheduler", "--once", "--only", "tick")
    assert {event.payload for event in OutboxEvent.objects.filter(job=None)} == {"next year"}
    assert not ParkedNotification.objects.exists()
    assert not jobs.find(status="completed").exists()


def test_old_and_new_nodes_share_the_work_and_the_new_one_takes_the_lead(versions, expected):
    old, new = versions["old"], versions["new"]
    migrate()
    old_leader = old.site.start("runscheduler", "--only", "tick")
    old_worker = old.start_node("default,old", "--only", "worker")
    fleet.wait_to_lead(old_leader)
    edit_the_declared_job()
    new_node = new.start_node("default,new")

    meetings = [f"meeting {n}" for n in range(6)]
    outbox.publish_many("meet", meetings)
    expected |= {label: {} for label in meetings}
    # Each line goes from a queue that one version serves to a queue of the other's, and then to one that they share.
    old.publish("first", "new", "old", "default")
    new.publish("second", "old", "new", "default")
    fleet.wait_for(expected)
    fleet.wait_for_a_fire_of_each_job()

    old.stop(old_leader)
    fleet.wait_to_lead(new_node)
    fleet.wait_for_a_fire_of_each_job()
    fleet.settle(expected)
    old.stop(old_worker)
    new.stop(new_node)

    fleet.check(expected)
    for version in (old, new):
        assert all(version.did(prefix) for prefix in ("meeting", "first line", "second line", "first limited"))
    assert jobs.get("declared").priority == 42


@pytest.mark.parametrize(("first", "second"), [("old", "new"), ("new", "old")])
def test_one_version_finishes_what_the_other_published_fired_and_died_in(versions, expected, first, second):
    first, second = versions[first], versions[second]
    migrate()
    first.site.configure(DOOMED=True, durable_sched={"WORKER_LEASE": 2, "LEADER_LEASE": 1})
    second.site.configure(durable_sched=sites.PROMPT_RESCUE)
    node = first.start_node("held")
    outbox.publish("held", queue="held", ordering_key="held")
    outbox.publish("plain", "behind it", queue="held", ordering_key="held")
    expected |= {"held step": {}, "held": {}, "held kept": {}, "behind it": {}}
    first.publish("left", "default")
    edit_the_declared_job()
    wait_until(lambda: "held" in ledger.noted() and jobs.get("left often").events.exists())
    node.destroy()

    node = second.start_node("default,held")
    fleet.wait_for_a_fire_of_each_job()
    fleet.settle(expected)
    second.stop(node)

    fleet.check(expected)
    assert first.did() == ["held step", "held"]
    assert second.did() == ledger.noted()[2:]
    assert ledger.noted().index("held kept") < ledger.noted().index("behind it")
    assert first.look() == seen_after("left")
