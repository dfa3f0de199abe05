"""The shop's price import on a simulated clock. `test_demo.py` tries it in a browser."""

import os
import sys

import pytest

from tests.support.process import Process
from tests.support.site import CHECKOUT


@pytest.mark.process
def test_a_price_list_is_applied_whole_and_only_once_it_is_approved(tmp_path):
    command = [sys.executable, "manage.py", "test", "tests.example.sitecode.price_lists"]
    variables = {
        "DJANGO_SETTINGS_MODULE": "example_project.settings",
        "DATABASE_URL": "sqlite://:memory:",
        "REPLICA_URL": "",
    }
    with Process(command, tmp_path / "test.log", cwd=CHECKOUT, env=os.environ | variables) as tests:
        assert tests.wait(120) == 0, tests.output
        assert "Ran 7 tests" in tests.output
