import ast
from collections import Counter

import pytest

from django_durable_sched.importers import crontab
from tests.support.garble import garbled

pytestmark = pytest.mark.once

CONTEXT = crontab.CrontabContext("Europe/Oslo", ["report", "clean"])
SAMPLES = [
    "*/5 1-3 1,15 jan-mar fri www-data cd /srv && run-one venv/bin/python manage.py report -d 7 >> a.log 2>&1",
    "CRON_TZ=Asia/Tokyo\nRANDOM_DELAY=5\nM='/srv/manage.py'\n@daily timeout -k 5 10m $M report \"${M}\" # 5%",
    "@hourly flock -w 9 a.lock -c './manage.py report'\n@daily chpst -e env -l a.lock python -m shop clean",
    "0 3 * * * if [ -x /bin/django-admin ]; then A=1 django-admin report --settings=a.b | logger; fi",
    r"0 3 * * * (command -v python && sudo -u a sh -c 'python manage.py clean') > $(date +\%F).log",
    "@weekly shop {{ manage }} report '<%= x %>'",
]


def outcomes(text):
    entries = crontab.translate(text, CONTEXT)
    for entry in entries:
        assert bool(entry.specs) == (entry.outcome != "left out"), text
        assert entry.reasons or entry.outcome == "imported", text
        if entry.specs:
            assert ast.parse(entry.registration).body[0].value.args[0].args[0].value in CONTEXT.commands, text
    names = [spec.name for entry in entries for spec in entry.specs]
    assert len(names) == len(set(names)), text
    return Counter(entry.outcome.value for entry in entries)


def test_any_text_gives_jobs_or_reasons():
    counts = sum(map(outcomes, garbled(SAMPLES, 1500, seed=1)), Counter())
    assert min(counts[outcome] for outcome in ("imported", "imported paused", "left out")) > 50


@pytest.mark.parametrize("piece", ["[", "{{", "$(", "<%", "'\"", "\\", "flock ", "-m ", "cd a;", "test -d a&&", " "])
@pytest.mark.parametrize("length", [3900, 200_000])
def test_a_long_run_of_one_thing_is_read_to_its_end(piece, length):
    run = piece * (length // len(piece))
    assert outcomes(f"X={run}\n@daily {run} ./manage.py report\n@daily $X ./manage.py clean\n{run}x").total() == 3


def test_a_variable_that_multiplies_itself_is_refused():
    assert outcomes('X=sh -c "$X;$X;$X;$X;$X;$X;$X;$X" # manage.py\n@daily sh -c "$X"') == {"left out": 1}
