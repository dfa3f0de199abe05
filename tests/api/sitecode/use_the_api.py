from django.core.management import call_command
from django.test import Client
from siteapp.models import Member

from django_durable_sched import notifications

for alias in ("default", "sched"):
    call_command("migrate", database=alias, run_syncdb=True, verbosity=0)
member, client = Member.objects.create(email="ops@example.com", is_superuser=True), Client()
client.force_login(member)
note = notifications.send(member, "Hello")
path = client.post("/api/events/", {"topic": "work"}, content_type="application/json")["Location"]
cancelled = client.post(path + "cancel/")
print(cancelled.json()["reason"], "X-Write-Receipt" in cancelled, len(client.get("/api/events/").json()["results"]))
print(client.get("/api/inbox/").json()["results"][0]["text"])
print(client.post("/api/inbox/ack/", {"ids": [note.id]}, content_type="application/json").json())
