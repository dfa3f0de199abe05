"""Users, a tenant resolver, a real server and a reader of event streams."""

import json
import re
from pathlib import Path
from uuid import uuid4

import httpx
from django.contrib.auth.models import Permission, User

from tests.support import free_port, wait_until
from tests.support.ports import LOOPBACK, is_listening

SITECODE = Path(__file__).with_name("sitecode")

DAILY = {"kind": "daily", "at": "09:00", "timezone": "UTC"}
VIEW = ("view_job", "view_outboxevent")
WRITE = ("add_job", "change_job", "delete_job", "add_outboxevent", "change_outboxevent")
PASSWORD = "for-tests-only"
RESOLVER = "tests.api.support.tenant_of"


def tenant_of(request):
    """A user's tenant is their last name."""
    return request.user.last_name or None


def sync_only_middleware(get_response):
    return lambda request: get_response(request)


def make_user(*codenames, tenant=""):
    user = User.objects.create_user(f"user-{uuid4().hex[:8]}", password=PASSWORD, last_name=tenant)
    user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
    return user


class Server:
    """A site behind uvicorn, or with `wsgi` behind runserver."""

    def __init__(self, site, *, wsgi=False, **settings):
        self.site, self.wsgi, self.port = site, wsgi, free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        site.write("siteapp/management/commands/serve.py", SITECODE / "serve.py")
        site.configure(ROOT_URLCONF="tests.api.urls", ALLOWED_HOSTS=[LOOPBACK], **settings)

    def start(self):
        command = ("runserver", "--noreload", f"{LOOPBACK}:{self.port}") if self.wsgi else ("serve", self.port)
        self.process = self.site.start(*command)
        wait_until(lambda: is_listening(self.port), 60, message=lambda: self.process.output)
        return self

    def client(self, user=None, **options):
        auth = (user.username, PASSWORD) if user else None
        return httpx.Client(base_url=f"{self.url}/api/", auth=auth, timeout=30, trust_env=False, **options)


def retry_after(opening):
    """The milliseconds after which a stream that has no messages asks the browser back."""
    return int(re.fullmatch(rb"retry: (\d+)\n\n", opening)[1])


def messages(lines):
    """The data of each server-sent event."""
    return (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: "))
