"""What the site has to do with: another application on its database, and the endpoint of a webhook."""

import os
from contextlib import contextmanager
from unittest import mock

from django.conf import settings
from django.test import override_settings

from django_durable_sched import outbox, targets
from tests.targets.receiver import Receiver


def as_the_warehouse():
    return override_settings(DURABLE_SCHED=settings.DURABLE_SCHED | {"APP_NAME": "warehouse"})


@contextmanager
def endpoint():
    """Register the webhook of the topic `hook`, and give the server on loopback that answers it.

    A cooldown is stored under the URL, which must therefore be the same in every run. So the server, whose port
    changes, is the webhook's proxy, and the URL's host is never looked up.
    """
    with Receiver() as receiver:
        with mock.patch.dict(os.environ, http_proxy=receiver.url, no_proxy=""):
            outbox.handler("hook")(targets.webhook("http://hooks.invalid/orders", secret=b"for-upgrade-tests-only"))
        yield receiver
