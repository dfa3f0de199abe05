from django.db import connection

from django_durable_sched import jobs
from django_durable_sched.schedules import Daily

NINE, FIVE = Daily("09:00"), Daily("17:00")
GONE = '{"kind": "moonrise", "city": "<Oslo>"}'


def scheduled():
    """The schedule of each job, by its name, which no two share."""
    found = {job.name: job.schedule for job in jobs.find()}
    assert len(found) == jobs.find().count()
    return found


def name_of(report):
    return f"reports.report:{report.pk}:schedule"


def store_text(text):
    with connection.cursor() as cursor:
        cursor.execute("UPDATE reports_report SET schedule = %s", [text])


def stored_text():
    with connection.cursor() as cursor:
        cursor.execute("SELECT schedule FROM reports_report")
        return cursor.fetchone()[0]
