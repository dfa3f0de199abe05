from django_durable_sched import outbox

outbox.handler("work", max_attempts=1, timeout=60)(lambda event: None)

urlpatterns = []  # so that it can also be a site's URLconf
