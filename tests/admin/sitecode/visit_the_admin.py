from django.core.management import call_command
from django.test import Client
from siteapp.models import Member

for alias in ("default", "sched"):
    call_command("migrate", database=alias, run_syncdb=True, verbosity=0)
client, root = Client(SERVER_NAME="localhost"), "/admin/durable_sched/"
client.force_login(Member.objects.create(email="ops@example.com", is_superuser=True))
client.post(root + "job/add/", {"name": "digest", "topic": "work", "kind": "every", "every": "1h"})
client.post(root + "job/1/trigger/")
for page in ("dashboard/", "job/", "job/1/change/", "outboxevent/", "outboxevent/2/", "parkednotification/", "job/1/"):
    response = client.get(root + page)
    assert response.status_code == 200, page
print(response.content.decode())
