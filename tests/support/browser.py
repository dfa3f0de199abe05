"""A real Chromium, for tests of pages.

from tests.support.browser import chromium, page, sign_in  # in a conftest.py

def test_the_list_opens(page, live_server, admin_user):
    sign_in(page, f"{live_server}/admin/", "admin", "password")
    expect(page.get_by_role("heading", level=1)).to_have_text("Site administration")

The test fails if the page logs an error or a warning, throws, breaks its Content-Security-Policy or asks another host.
"""

import os
import shutil
from contextlib import contextmanager
from unittest import mock
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

DEADLINE_MS = 30_000
DESKTOP = {"width": 1360, "height": 860}
PHONE = {"width": 375, "height": 740}
STRICT_POLICY = "default-src 'self'; base-uri 'none'; form-action 'self'; object-src 'none'"


@contextmanager
def launched():
    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert executable, "Chromium is not on PATH. On Debian: apt-get install chromium"
    expect.set_options(timeout=DEADLINE_MS)
    # Playwright's blocking API runs an event loop in this thread, which Django takes for async code.
    with mock.patch.dict(os.environ, DJANGO_ALLOW_ASYNC_UNSAFE="1"), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def watched_page(browser, **options):
    """A page in a new profile. `page.complaints` must be empty at the end; a test may remove those it expects."""
    context = browser.new_context(**{"viewport": DESKTOP, **options})
    context.set_default_timeout(DEADLINE_MS)
    page = context.new_page()
    page.complaints = complaints = []

    def on_console(message):
        # The browser asks for an icon by itself, whatever the page says.
        if message.type in ("error", "warning") and not message.location["url"].endswith("/favicon.ico"):
            complaints.append(f"{message.text} ({message.location['url']})")

    def on_request(request):
        if urlsplit(request.url).hostname not in (None, "localhost", "127.0.0.1"):
            complaints.append(f"asked another host for {request.url}")

    page.on("console", on_console)
    page.on("request", on_request)
    page.on("pageerror", lambda error: complaints.append(f"uncaught: {error}"))
    try:
        yield page
    finally:
        context.close()
    assert complaints == []


@pytest.fixture(scope="module")
def chromium(processes):
    """For one module only: while it is open, this thread cannot run an event loop of its own."""
    with launched() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    with watched_page(chromium) as page:
        yield page


def sign_in(page, url, username, password):
    """Open `url`, which asks for a name and a password first."""
    page.goto(url)
    page.locator("[name=username]").fill(username)
    page.locator("[name=password]").fill(password)
    with page.expect_navigation():
        page.locator("[name=password]").press("Enter")


def strict_policy(get_response):
    """Middleware that allows no inline script or style, and nothing from another host."""

    def middleware(request):
        response = get_response(request)
        response["Content-Security-Policy"] = STRICT_POLICY
        return response

    return middleware
