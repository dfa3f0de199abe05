import json
import subprocess
import sys

import pytest

from tests.support.site import CHECKOUT


@pytest.mark.once
@pytest.mark.postgres
@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_isolation_levels_and_error_codes_are_read_alike_from_either_driver(driver):
    command = [sys.executable, "-m", "tests.host.sitecode.ask_the_driver", driver]

    said = json.loads(subprocess.run(command, cwd=CHECKOUT, check=True, stdout=subprocess.PIPE, timeout=60).stdout)

    assert (said["driver"], said["strict"]) == (driver, ["REPEATABLE_READ", "SERIALIZABLE"])
    assert said["explained"].endswith("Run: manage.py migrate")
