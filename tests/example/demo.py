"""The command behind `make demo`, as a real process."""

import os
import re
import sys

from tests.support import free_port
from tests.support.browser import sign_in
from tests.support.process import Process
from tests.support.site import CHECKOUT


class Demo(Process):
    """Keywords are environment variables. The database is a new SQLite file unless they name another."""

    def __init__(self, directory, port=None, **variables):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        defaults = {
            "DJANGO_SETTINGS_MODULE": "example_project.settings",
            "DATABASE_URL": f"sqlite:///{directory}/demo.sqlite3",
            "REPLICA_URL": "",
            "PASSWORD_FILE": str(directory / "password"),
            "REMIND_AFTER_SECONDS": "1",
            "PYTHONUNBUFFERED": "1",
        }
        command = [sys.executable, "manage.py", "demo", "--port", str(self.port)]
        super().__init__(command, directory / "demo.log", cwd=CHECKOUT, env=os.environ | defaults | variables)

    def sign_in(self, page):
        self.wait_for_output("Ctrl-C stops everything", timeout=90)
        sign_in(page, self.url, "demo", re.search(r"Password +(\w+)", self.output)[1])


def press(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button).click()


def order(page, product, quantity=1):
    page.get_by_role("link", name="The Tea Shop").click()
    page.get_by_label(f"Quantity of {product}").fill(str(quantity))
    press(page, f"Order {product}")
