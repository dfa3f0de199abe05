"""Mailing alerts to `ADMINS`. One mail has all that is waiting, and none has a payload or an error's message."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from django.apps import apps
from django.conf import settings
from django.core.mail import mail_admins
from django.urls import NoReverseMatch, reverse
from django.utils.text import Truncator

from ... import conf
from ...models import Alert
from ...notifications._operate import one_line
from ...store import Database, alerts

#: If a mail server has not answered by then, the mail is tried again, and may arrive twice.
PATIENCE = timedelta(minutes=2)
_MOST_LISTED = 20
_LOCAL = ("localhost", "127.0.0.1", "[::1]", "testserver", "example.com")


def send_waiting(db: Database) -> None:
    """Call it with the turn to mail."""
    app, began, pause = conf.get().app_name, db.now(), timedelta(0)
    ours = db.objects(Alert).filter(app=app)
    waiting = ours.filter(unmailed__isnull=False, raised_at__lte=began).order_by("raised_at", "id")
    try:
        if not (listed := list(waiting[:_MOST_LISTED])):
            return
        last = waiting.values_list("raised_at", flat=True).last()
        mail_admins(*_compose(listed, waiting.count()))
        # Not one that was raised meanwhile: its mail has yet to go.
        waiting.filter(raised_at__lte=last).update(unmailed=None)
        # An outage may have thousands of jobs miss a run, one after another. Then mails come further apart.
        interval = conf.get().alert_interval
        pause = interval / 3 if ours.filter(raised_at__gt=began - interval)[_MOST_LISTED:].exists() else pause
    finally:
        alerts.end_mail_turn(db, app, pause)


def _compose(listed: Sequence[Alert], count: int) -> tuple[str, str]:
    site, paragraphs = _site_address(), []
    for alert in listed:
        assert alert.unmailed
        lines = [one_line(alert.unmailed["summary"])]
        if ids := alert.unmailed["event_ids"]:
            lines.append(f"Events: {', '.join(map(str, ids))}{', and more' * (alert.unmailed['count'] > len(ids))}")
        paragraphs.append("\n".join([*lines, *(site + path for path in _pages(alert, ids) if site)]))
    if count > len(listed):
        paragraphs.append(f"There are {count - len(listed):,} more alerts.")
    if not site:
        paragraphs.append(
            "To see more, run: manage.py sched status\nFor links to the admin, set DURABLE_SCHED['SITE_URL']."
        )
    # Break up "=?": the email package would decode an RFC 2047 encoded word, and it may hide a line break.
    first = Truncator(paragraphs[0].partition("\n")[0].replace("=?", "= ?")).chars(150)
    return first + (f" (and {count - 1:,} more)" if count > 1 else ""), "\n\n".join(paragraphs) + "\n"


def _pages(alert: Alert, event_ids: Sequence[int]) -> list[str]:
    with suppress(NoReverseMatch, ImportError, AttributeError):  # the site has no admin, or no URLs at all
        if alert.job_id:
            return [reverse("admin:durable_sched_job_change", args=[alert.job_id])]
        if event_ids:
            return [reverse("admin:durable_sched_outboxevent_change", args=event_ids[:1])]
        return [reverse("admin:app_list", args=["durable_sched"])]
    return []


def _site_address() -> str:
    if given := conf.get().site_url:
        return given.rstrip("/")
    hosts = list(settings.ALLOWED_HOSTS)
    if apps.is_installed("django.contrib.sites") and (site_id := getattr(settings, "SITE_ID", None)):
        sites = apps.get_app_config("sites").get_model("Site")._default_manager
        hosts[:0] = sites.filter(pk=site_id).values_list("domain", flat=True)
    return next((f"https://{host}" for host in hosts if "." in host and host[0] not in ".*" and host not in _LOCAL), "")
