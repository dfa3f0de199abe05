"""A real SMTP server on loopback."""

import asyncio
import email
import email.policy

import django
from aiosmtpd.controller import Controller

from .ports import LOOPBACK, free_port

BACKEND = "django.core.mail.backends.smtp.EmailBackend"


class Smtp:
    """It is down until `start`. While it `stalls`, it takes a mail and does not answer."""

    def __init__(self):
        self.port, self.received, self._controller = free_port(), [], None
        self.stalls, self.offered = False, 0

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.stalls = False
        if self._controller:
            self._controller.stop()

    @property
    def settings(self):
        if django.VERSION >= (6, 1):
            return {"MAILERS": {"default": {"BACKEND": BACKEND, "OPTIONS": {"host": LOOPBACK, "port": self.port}}}}
        return {"EMAIL_BACKEND": BACKEND, "EMAIL_HOST": LOOPBACK, "EMAIL_PORT": self.port}

    def start(self):
        self._controller = Controller(self, hostname=LOOPBACK, port=self.port, ready_timeout=30)
        self._controller.start()

    async def handle_DATA(self, server, session, envelope):
        self.offered += 1
        while self.stalls:
            await asyncio.sleep(0.02)
        self.received.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.SMTP)))
        return "250 OK"
