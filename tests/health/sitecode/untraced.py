from django.core.management import call_command

from django_durable_sched import outbox
from django_durable_sched._core import tracing

assert not tracing.enabled()
outbox.handler("work")(print)
outbox.publish("work")
call_command("runscheduler", "--once")
