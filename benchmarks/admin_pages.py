"""How long each admin page takes with N events, N / 10 jobs and N / 10 notifications.

    python -m benchmarks.admin_pages URL [N]

A page is requested through Django's whole stack, signed in, and the figure is the median of five after one to warm up.
"""

import json
from statistics import median
from time import perf_counter, time
from typing import Any

import psycopg
from django.urls import URLResolver

from . import common

urlpatterns: list[URLResolver] = []

JOBS = """
    INSERT INTO durable_sched_job (
        name, tenant, project, app, topic, payload, queue, priority, schedule_data, missed, overlap, status,
        next_fire_at, created_at
    ) SELECT 'job-' || n, 'tenant-' || mod(n, 100), '', '', 'topic.' || mod(n, 20), 'null', 'default', 0,
        jsonb_build_object('kind', 'cron', 'expression', mod(n, 60) || ' * * * *', 'timezone', 'Europe/Berlin'),
        'latest', 'allow', CASE WHEN mod(n, 50) = 0 THEN 'paused' ELSE 'active' END,
        now() + interval '1 hour' + mod(n, 3600) * interval '1 second', now() - interval '30 days'
    FROM generate_series(1, %(jobs)s::int) n
"""
# A day of events. The newest twentieth are pending and one in a hundred is dead. Job 1 has fired a tenth of them all.
EVENTS = """
    INSERT INTO durable_sched_outboxevent (
        uid, topic, payload, tenant, queue, job_id, job_name, scheduled_for, state, attempts, errors,
        run_at, created_at, started_at, finished_at
    ) SELECT gen_random_uuid(), CASE WHEN n = 1 THEN 'rare' ELSE 'topic.' || mod(n, 20) END,
        '{"order": ' || n || ', "items": [1, 2, 3], "note": "leave it at the door"}', 'tenant-' || mod(job, 100),
        'default', job, 'job-' || job, at, state, CASE WHEN state = 'pending' THEN 0 ELSE 1 END,
        CASE WHEN state = 'dead' THEN jsonb_build_array(jsonb_build_object(
            'attempt', 1, 'at', at, 'type', 'OSError', 'error', 'OSError: down', 'traceback', repeat('frame ', 200)
        )) ELSE '[]' END,
        at, at, CASE WHEN state <> 'pending' THEN at END, CASE WHEN state <> 'pending' THEN at END
    FROM generate_series(1, %(n)s::int) n, LATERAL (SELECT
        CASE WHEN mod(n, 10) = 0 THEN 1 ELSE 1 + mod(n, %(jobs)s::int) END AS job,
        now() - interval '1 day' * (1 - n::float / %(n)s::int) AS at,
        CASE WHEN n > 0.95 * %(n)s::int THEN 'pending' WHEN mod(n, 100) = 1 THEN 'dead' ELSE 'done' END AS state
    ) made
"""
# Event 6, which is tenant-7's, has gathered a tenth of all events. They are other tenants', and one is dead.
WORKFLOW = """
    WITH gather AS (
        INSERT INTO durable_sched_steprow (event_id, name, kind, state, tenant, key, total, finished, created_at)
        VALUES (6, 'all', 'gather', 'failed', '', '', %(jobs)s::int, %(jobs)s::int, now()) RETURNING id
    ) UPDATE durable_sched_outboxevent SET parent_id = 6, gather_id = (SELECT id FROM gather)
    WHERE mod(id, 10) = 3 OR id = 1
"""
NOTIFICATIONS = """
    INSERT INTO durable_sched_parkednotification (
        recipient, kind, text, display_text, origin, meta, state, created_at, finished_at
    ) SELECT 'user:' || mod(n, 1000), 'user', 'Order ' || n || ' has been shipped', '', 'orders', '{}',
        CASE WHEN mod(n, 10) = 0 THEN 'parked' ELSE 'delivered' END, now(), CASE WHEN mod(n, 10) <> 0 THEN now() END
    FROM generate_series(1, %(jobs)s::int) n
"""


def pages(n: int) -> list[str]:
    return [
        "dashboard/",
        *("topics/", "topics/?span=day", "coming/", "coming/?span=week"),
        *(f"coming/?span={span}&at={int(time()) + 7200}&minutes=60" for span in ("day", "week")),
        *(f"job/{query}" for query in ("", "?o=3", "?status=paused", "?q=nothing", "?tenant=tenant-7")),
        f"job/?p={max(n // 500, 1)}",
        *(f"job/{page}" for page in ("add/", "1/", "2/", "1/change/", "1/backfill/")),
        *(f"outboxevent/?state={state}" for state in ("", "pending", "running", "done", "dead", "missed")),
        *(f"outboxevent/?{query}" for query in ("topic=rare", "queue=none", "tenant=tenant-7", "job=1", "job=2")),
        *(f"outboxevent/?{query}" for query in ("q=nothing", "q=%231", "state=dead&topic=rare", "state=dead&q=none")),
        "outboxevent/?state=pending&topic=rare",
        *(f"outboxevent/?{query}" for query in ("state=retrying", "q=7", "q=%22order%22:+7", "parent=6")),
        "outboxevent/1/",
        "outboxevent/6/",
        f"outboxevent/{n}/",
        *(f"parkednotification/{page}" for page in ("", "?state=parked", "?q=nothing", "1/")),
    ]


def tenant_of(request: Any) -> str | None:
    return request.headers.get("Tenant")  # type: ignore[no-any-return]


def setup(url: str) -> None:
    processors = ("template.context_processors.request", "contrib.auth.context_processors.auth")
    middleware = ("sessions.middleware.Session", "auth.middleware.Authentication", "messages.middleware.Message")
    common.setup_django(
        url,
        [
            *(f"django.contrib.{app}" for app in ("admin", "auth", "contenttypes", "messages", "sessions")),
            "django_durable_sched",
        ],
        ALLOWED_HOSTS=["testserver"],
        DURABLE_SCHED={"TENANT_RESOLVER": f"{__name__}.tenant_of"},
        MIDDLEWARE=[f"django.contrib.{name}Middleware" for name in middleware],
        ROOT_URLCONF=__name__,
        STATIC_URL="/static/",
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "APP_DIRS": True,
                "OPTIONS": {"context_processors": [f"django.{name}" for name in processors]},
            }
        ],
    )


def measure(n: int) -> None:
    from django.contrib import admin
    from django.contrib.auth.models import User
    from django.test import Client
    from django.urls import path

    urlpatterns.append(path("admin/", admin.site.urls))
    client = Client()
    client.force_login(User.objects.create_superuser("operator"))
    scoped = ("dashboard/", "job/", "outboxevent/", "outboxevent/?state=dead", "outboxevent/?state=pending")
    for page, tenant in [
        *((page, None) for page in pages(n)),
        *((page, "tenant-7") for page in (*scoped, "outboxevent/6/", "topics/", "coming/?span=week")),
    ]:
        times = []
        for _ in range(6):
            start = perf_counter()
            response = client.get(f"/admin/durable_sched/{page}", headers={"Tenant": tenant} if tenant else {})
            times.append(perf_counter() - start)
            if response.status_code != 200:
                raise SystemExit(f"{page} answered {response.status_code}")
        work = f"admin: {page}{' for one tenant' if tenant else ''}"
        result = {"name": "django-durable-sched", "work": work, "n": n, "ms": round(1000 * median(times[1:]), 1)}
        print(json.dumps(result), flush=True)


def main() -> None:
    url, n = common.arguments(1_000_000)
    n = max(n, 100)
    setup(url)
    with psycopg.connect(url) as connection:
        for statement in (JOBS, EVENTS, WORKFLOW, NOTIFICATIONS):
            connection.execute(statement, {"n": n, "jobs": n // 10})
    common.analyze(url)
    measure(n)


if __name__ == "__main__":
    main()
