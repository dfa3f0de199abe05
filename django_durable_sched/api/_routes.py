from django.urls import path

from . import _events, _inbox, _index, _jobs, _monitoring, _pauses, _preview, _schema

# Not `<int:id>`: a malformed id would then get the site's HTML page instead of our 404.
urlpatterns = [
    path("jobs/", _jobs.JobListView.as_view(), name="job-list"),
    path("jobs/<id>/", _jobs.JobDetailView.as_view(), name="job-detail"),
    path("jobs/<id>/pause/", _jobs.PauseView.as_view(), name="job-pause"),
    path("jobs/<id>/resume/", _jobs.ResumeView.as_view(), name="job-resume"),
    path("jobs/<id>/trigger/", _jobs.TriggerView.as_view(), name="job-trigger"),
    path("jobs/<id>/backfill/", _jobs.BackfillView.as_view(), name="job-backfill"),
    path("events/", _events.EventListView.as_view(), name="event-list"),
    path("events/<id>/", _events.EventDetailView.as_view(), name="event-detail"),
    path("events/<id>/retry/", _events.RetryView.as_view(), name="event-retry"),
    path("events/<id>/cancel/", _events.CancelView.as_view(), name="event-cancel"),
    path("keys/resolve/", _events.ResolveView.as_view(), name="key-resolve"),
    path("pauses/", _pauses.PauseListView.as_view(), name="pause-list"),
    path("pauses/resume/", _pauses.ResumeView.as_view(), name="pause-resume"),
    path("preview/", _preview.PreviewView.as_view(), name="preview"),
    path("inbox/", _inbox.InboxView.as_view(), name="inbox"),
    path("inbox/ack/", _inbox.AckView.as_view(), name="inbox-ack"),
    path("inbox/stream/", _inbox.StreamView.as_view(), name="inbox-stream"),
    path("health/", _monitoring.HealthView.as_view(), name="health"),
    path("metrics/", _monitoring.MetricsView.as_view(), name="metrics"),
]
urlpatterns.append(path("schema/", _schema.SchemaView.as_view(routes=urlpatterns), name="schema"))
urlpatterns.append(_index.Index(urlpatterns))
