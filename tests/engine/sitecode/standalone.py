"""A program with no settings module and no app. Its argument is its database's settings, as JSON."""

import json
import sys

import django
from django.conf import settings
from django.core.management import call_command

from django_durable_sched import outbox

settings.configure(DATABASES={"default": json.loads(sys.argv[1])}, INSTALLED_APPS=["django_durable_sched"])
django.setup()
outbox.handler("work", max_attempts=1, timeout=60)(lambda event: None)
call_command("runscheduler")
