import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.once
def test_every_file_and_folder_that_the_architecture_names_exists():
    named = re.findall(r"`([\w/]+(?:\.py|/))`", (CHECKOUT / "docs/explanation/architecture.md").read_text())

    missing = [name for name in named if not any((CHECKOUT / "django_durable_sched").rglob(name.rstrip("/")))]

    assert len(named) > 20
    assert missing == []
