from django.contrib.auth.models import User
from django.test import Client

import django_durable_sched

client = Client(SERVER_NAME="localhost")
client.force_login(User.objects.create_superuser("operator"))
print(django_durable_sched.__file__, client.get("/admin/durable_sched/job/").text)
