"""A process imports what it uses. `benchmarks/startup.py` measures the time that this saves."""

from pathlib import Path

import pytest

from django_durable_sched.models import OutboxEvent

pytestmark = pytest.mark.once

SITECODE = Path(__file__).with_name("sitecode")
TASKS = {"default": {"BACKEND": "django_durable_sched.task_backend.DurableBackend"}}
PACKAGES = ("rest_framework.serializers", "opentelemetry", "croniter", "dateutil", "celery", "httpx", "sentry_sdk")
NOT_FOR_PUBLISHING = ("engine", "admin._pages.", "api", "fields", "schedules", "health._", "jobs._")
NOT_FOR_STARTING = (*NOT_FOR_PUBLISHING, "store.queue", "store.dialects.base", "task_backend._execute")


def output_of(site, code):
    return site.run(site.write("script.py", code)).stdout.split()


def loaded_after(site, code, ours):
    """Those of `PACKAGES`, and of our modules with the prefixes `ours`, that a new process has after the code."""
    modules = output_of(site, f"import sys\n{code}\nprint(*sys.modules)")
    assert "django_durable_sched.admin" in modules
    return [
        name for name in modules if name.startswith((*PACKAGES, *(f"django_durable_sched.{each}" for each in ours)))
    ]


@pytest.mark.parametrize("more", [{}, {"TASKS": TASKS}], ids=["plain", "tasks"])
def test_starting_imports_only_what_the_models_and_the_admins_classes_need(site, more):
    site.configure(**more)
    assert loaded_after(site, "", NOT_FOR_STARTING) == []


@pytest.mark.django_db(transaction=True)
def test_publishing_and_enqueuing_import_neither_the_engine_nor_any_page(site):
    site.configure(TASKS=TASKS, durable_sched={"EXTERNAL_TOPICS": ["work"]})
    site.write("siteapp/tasks.py", "from django_durable_sched.task_backend import task\n@task\ndef rest(): pass")
    code = "from django_durable_sched import outbox\nfrom siteapp.tasks import rest\n"
    assert loaded_after(site, code + "outbox.publish('work'), rest.enqueue()", NOT_FOR_PUBLISHING) == []
    assert OutboxEvent.objects.count() == 2


def test_a_model_with_a_schedule_imports_no_other_package(site):
    site.write("siteapp/models.py", SITECODE / "plans.py")
    assert loaded_after(site, "import siteapp.models", ["engine", "api"]) == []


@pytest.mark.parametrize(
    ("while_starting", "first"),
    [
        ("", ""),
        ("import rest_framework.serializers", ""),
        ("", "import rest_framework.viewsets"),
        ("", "import django_durable_sched.api.urls"),
        ("", "from django_durable_sched.api import ScheduleSerializerField"),
    ],
)
def test_a_model_serializer_gets_our_field_whatever_is_imported_first(site, while_starting, first):
    site.write("siteapp/models.py", SITECODE / "plans.py")
    site.configure(while_starting)
    code = f"""
        {first}
        from rest_framework.serializers import ModelSerializer
        from siteapp.models import Plan

        class PlanSerializer(ModelSerializer):
            serializer_field_mapping = dict(ModelSerializer.serializer_field_mapping)

            class Meta:
                model, fields = Plan, ["schedule"]

        print(type(PlanSerializer().fields["schedule"]).__name__)
    """
    assert output_of(site, code) == ["ScheduleSerializerField"]
