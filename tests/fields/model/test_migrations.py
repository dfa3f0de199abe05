"""The field in migrations."""

import pytest
from django.db import connection, migrations
from django.db.migrations.autodetector import MigrationAutodetector
from django.db.migrations.state import ModelState, ProjectState
from django.db.migrations.writer import MigrationWriter

from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.fields import ScheduleField, sync_jobs
from tests.jobs.helpers import snapshot

from .helpers import FIVE, NINE
from .reports.models import Customer, Export, Report


def written(field):
    source, imports = MigrationWriter.serialize(field)
    namespace = {}
    exec("\n".join([*imports, f"field = {source}"]), namespace)
    return source, namespace["field"]


def state_with(field):
    state = ProjectState()
    state.add_model(ModelState("reports", "Plan", [("schedule", field)]))
    return state


@pytest.mark.parametrize("options", [{}, {"null": False}, {"blank": False}, {"default": NINE}, {"db_default": NINE}])
def test_what_is_written_needs_no_second_migration_nor_does_a_change_to_the_job(options):
    source, field = written(ScheduleField("work", min_interval=60, **options))
    changed = ScheduleField("other", tenant="team", job_options={"priority": 1}, **options)

    assert source.startswith("django_durable_sched.fields.ScheduleField(")
    assert MigrationAutodetector(state_with(field), state_with(changed))._detect_changes() == {}


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("option", ["default", "db_default"])
def test_a_new_column_gives_old_rows_its_default(option):
    Customer.objects.create()
    _, field = written(ScheduleField(null=False, **{option: NINE}))
    operation, before = migrations.AddField("customer", "schedule", field), ProjectState()
    before.add_model(ModelState.from_model(Customer))
    operation.state_forwards("reports", after := before.clone())

    with connection.schema_editor() as editor:
        operation.database_forwards("reports", editor, before, after)
    try:
        assert after.apps.get_model("reports.Customer").objects.get().schedule == NINE
    finally:
        with connection.schema_editor() as editor:
            operation.database_backwards("reports", editor, after, before)


@pytest.mark.django_db
def test_a_data_migration_reads_and_writes_schedules_and_touches_no_job():
    Report.objects.create(schedule=NINE)
    before = snapshot()
    state = ProjectState()
    for model in (Customer, Report, Export):
        state.add_model(ModelState.from_model(model))
    reports = state.apps.get_model("reports.Report").objects

    old = reports.get(schedule=NINE)
    reports.create(schedule=FIVE)
    old.delete()

    assert (reports.get().schedule, snapshot()) == (FIVE, before)
    assert state.apps.get_model("reports.Export")().draft == Export().draft
    with pytest.raises(InvalidInput, match="after migrate"):
        sync_jobs(reports.all())
