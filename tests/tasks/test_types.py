import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.site import CHECKOUT


@pytest.mark.once
@pytest.mark.process
@pytest.mark.timeout(600)
def test_mypy_finds_a_sites_slips_and_knows_what_a_task_returns(tmp_path):
    # Copied out of `tests`, whose errors mypy is told to ignore. With the project's settings, it shares their cache.
    site = shutil.copy(Path(__file__).with_name("sitecode") / "typed.py", tmp_path)
    checked = subprocess.run([sys.executable, "-m", "mypy", site], cwd=CHECKOUT, capture_output=True, text=True)
    assert "1 source file" in checked.stdout, checked.stdout + checked.stderr
    assert [line for line in checked.stdout.splitlines() if "typed.py" in line] == []
