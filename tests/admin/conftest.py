from types import SimpleNamespace

import pytest
from django.contrib.auth.models import Permission, User
from django.test import Client

from django_durable_sched import jobs, notifications, outbox
from django_durable_sched.models import Job, OutboxEvent, ParkedNotification
from django_durable_sched.schedules import Daily
from tests.admin.pages import DASHBOARD, EVENTS, JOBS, NOTIFICATIONS, corrupt_payload


@pytest.fixture
def operator(lenient_sim, runs, settings, client):
    """A superuser's client, at the start of a simulation in which the topic "work" has a handler."""
    settings.SESSION_COOKIE_AGE = 10**9
    client.force_login(User.objects.create_superuser("operator"))
    return client


@pytest.fixture
def staff(operator):
    """`staff("view_job", ...)` is the client of a new member of staff with just those permissions."""

    def sign_in(*codenames):
        user = User.objects.create_user(f"staff-{User.objects.count()}", is_staff=True)
        user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
        client = Client()
        client.force_login(user)
        return client

    return sign_in


@pytest.fixture
def populate(operator, lenient_sim):
    """`populate(word, tenant="")` adds a row of each kind, with `word` in all its texts, and names their pages."""

    @outbox.handler("fail.*", max_attempts=1)
    def fail(event):
        event.step(event.payload["word"], lambda: event.payload)
        raise ValueError(event.payload["word"])

    notifications.route("chat")(lambda notification: notifications.Offer.ABSENT)

    def add(word, tenant=""):
        options = {"tenant": tenant, "project": word}
        with jobs.acting_as(word):
            job = jobs.create(word, Daily("07:30"), f"fail.{word}", payload={"word": word}, **options)
            paused = jobs.create(f"{word}-paused", Daily("07:30"), "work", paused=True, **options)
            dead = jobs.trigger(word, tenant=tenant)
        lenient_sim.drain()
        pending = outbox.publish(f"unhandled.{word}", {"word": word}, **options)
        broken = outbox.publish(f"unhandled.{word}", ordering_key=word, **options)
        corrupt_payload(broken, "{" + word)
        parked, dropped = (
            notifications.send(f"chat:{word}", word, display_text=word, origin=word, meta={word: word}) for _ in "12"
        )
        ParkedNotification.objects.filter(pk__in=[parked.pk, dropped.pk]).update(tenant=tenant)
        notifications.drop([dropped.pk], word)
        past = {"start": "2026-10-01T00:00", "end": "2026-10-04T00:00"}
        single = [
            (JOBS, job, "trigger"),
            (JOBS, job, "pause"),
            (JOBS, paused, "resume"),
            (EVENTS, dead, "retry"),
            (EVENTS, pending, "cancel"),
            (NOTIFICATIONS, parked, "offer"),
            (NOTIFICATIONS, parked, "drop"),
            (NOTIFICATIONS, dropped, "restore"),
            (JOBS, paused, "delete"),
        ]
        edit = {"kind": "every", "every": "1h", "topic": "work"}
        return SimpleNamespace(
            job=job,
            dead=dead,
            broken=broken,
            lists=[DASHBOARD, JOBS, EVENTS, NOTIFICATIONS],
            details=[
                f"{JOBS}{job.pk}/",
                *(f"{EVENTS}{event.pk}/" for event in (dead, pending, broken)),
                *(f"{NOTIFICATIONS}{row.pk}/" for row in (parked, dropped)),
            ],
            forms=[
                *(f"{JOBS}{job.pk}/{name}/" for name in ("change", "delete")),
                f"{JOBS}{job.pk}/backfill/?start={past['start']}&end={past['end']}",
                f"{EVENTS}{broken.pk}/change/",
            ],
            # Every request that changes something: to one row, and to those ticked in a list.
            posts=[
                *((f"{url}{row.pk}/{action}/", {"post": "yes"}) for url, row, action in single),
                (f"{JOBS}{job.pk}/backfill/", past),
                (f"{JOBS}{job.pk}/change/", edit),
                (f"{EVENTS}{broken.pk}/change/", {"payload": "1"}),
            ],
            bulk_posts=[
                (
                    url,
                    {"action": action.replace("delete", "delete_selected"), "_selected_action": row.pk, "post": "yes"},
                )
                for url, row, action in single
            ],
        )

    return add


@pytest.fixture
def snapshot(lenient_sim):
    """Every column of every row. Time moves on, so that a write of the present time shows as a change too."""

    def take():
        lenient_sim.outage(seconds=1)
        return [list(model._base_manager.order_by("id").values()) for model in (Job, OutboxEvent, ParkedNotification)]

    return take
