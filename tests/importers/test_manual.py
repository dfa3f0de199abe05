"""The two pages on moving, followed step by step in a real site, with the pages' own commands and code."""

import re
import shlex
import textwrap
from pathlib import Path

import pytest

from tests.support.redis import Redis
from tests.support.waiting import wait_until

pytestmark = pytest.mark.once
PAGES = Path(__file__).parents[2] / "docs" / "how-to"
SITECODE = Path(__file__).with_name("sitecode")


def blocks(page, language):
    found = re.findall(rf"```{language}\b.*\n((?:.*\n)*?) *```", (PAGES / page).read_text("utf-8"))
    return list(map(textwrap.dedent, found))


def commands(page):
    return [shlex.split(block.removeprefix("python manage.py")) for block in blocks(page, "sh")]


@pytest.fixture
def new_site(make_site, tmp_path):
    return make_site({"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / "site.sqlite3")})


def test_moving_from_django_celery_beat(new_site, settings):
    site, page = new_site, "move-from-celery-beat.md"
    migrate, dry_run, apply, runscheduler = commands(page)
    ran = site.write("ran.txt", "")

    with Redis() as redis:
        site.write("mysite/celery.py", SITECODE / "celery_app.py")
        site.write("siteapp/__init__.py", "import mysite.celery")
        site.write("siteapp/tasks.py", SITECODE / "celery_tasks.py")
        site.configure(
            INSTALLED_APPS=[*settings.INSTALLED_APPS, "django_celery_beat", "siteapp"],
            CELERY_BROKER_URL=redis.url,
            CELERY_BEAT_SCHEDULE={"from code": {"task": "siteapp.tasks.record", "schedule": 1, "args": ["code"]}},
        )
        site.run(*migrate)
        site.run(SITECODE / "seed_beat.py")
        worker = site.start(SITECODE / "run_celery.py", "worker", "-P", "solo", "--without-mingle")
        beat = site.start(SITECODE / "run_celery.py", "beat", "-S", "django")
        wait_until(lambda: "once" in ran.read_text(), 90, message=lambda: worker.output + beat.output)

        report = site.run(*dry_run).stdout
        (registration,), (sample,) = blocks(page, "py"), blocks(page, "text")
        assert registration in report
        assert sample in report
        site.configure(registration)
        beat.stop()
        assert "Done: 3 imported, 3 left out." in site.run(*apply).stdout

        ran.write_text("")
        scheduler = site.start(*runscheduler)
        wait_until(
            lambda: min(map(ran.read_text().count, ["UUID('", "'code'"])) >= 3,
            90,
            message=lambda: worker.output + scheduler.output,
        )
        assert "once" not in ran.read_text()
        assert "Done: 3 already imported, 3 left out." in site.run(*apply).stdout
        assert scheduler.stop() == 0
        worker.destroy()


def test_moving_from_crontab(new_site):
    site, page = new_site, "move-from-crontab.md"
    migrate, dry_run, apply, runscheduler = commands(page)
    (crontab,), (registration,) = blocks(page, "text"), blocks(page, "python")

    site.run(*migrate)
    site.write("crontab.txt", crontab)
    assert registration in site.run(*dry_run).stdout
    refused = site.run(*apply, check=False)
    assert (refused.returncode, "'crontab.clearsessions'" in refused.stderr) == (1, True)
    site.configure(registration)
    assert "Done: 1 imported, 1 left out." in site.run(*apply).stdout

    sessions = "from django.contrib.sessions.models import Session as S; "
    site.run("shell", "-c", sessions + "S.objects.create(session_key='old', expire_date='2020-01-01T00:00Z')")
    site.run(*runscheduler, "--once", prefix=["faketime", "-f", "+25h"])
    site.run("shell", "-c", sessions + "assert not S.objects.exists()")
