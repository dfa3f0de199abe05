"""What the command of a crontab line becomes."""

import random
import shlex
import subprocess
from types import SimpleNamespace

import pytest

from django_durable_sched.importers import crontab

pytestmark = pytest.mark.once


def translate(text, **context):
    environment = {"DJANGO_SETTINGS_MODULE": "shop.settings"}
    return crontab.translate(text, crontab.CrontabContext("UTC", ["report", "clean"], environment, **context))


def registered(entry):
    """Run the printed registration, and return what it passes to `targets.command` and to `outbox.handler`."""
    names = {
        "targets": SimpleNamespace(command=lambda *arguments: list(arguments)),
        "outbox": SimpleNamespace(handler=lambda topic, **options: lambda arguments: (arguments, topic, options)),
    }
    arguments, topic, options = eval(entry.registration, names)
    assert topic == entry.topic
    return arguments, options


@pytest.mark.parametrize(
    "command",
    [
        "./manage.py report -d 7",
        "cd /srv/shop && python manage.py report -d 7 >> /var/log/report.log 2>&1",
        "cd /srv/shop; /srv/venv/bin/python3.12 -W ignore manage.py report -d 7 >/dev/null",
        "(cd '/srv/my shop' && ./manage.py report -d 7) &> /tmp/report.log",
        "www-data cd /srv && . venv/bin/activate && python manage.py report -d 7",
        "root /srv/venv/bin/django-admin report --settings=shop.settings -d 7",
        "DJANGO_SETTINGS_MODULE=shop.settings python -m django report -d 7 < /dev/null",
        "$HOME/venv/bin/python ~/shop/manage.py report -d 7 # weekly, 100% of shops",
        "$PYTHON $MANAGE report $OPTIONS",
        'bash -l -c "uv run --project $HOME/shop manage.py report $OPTIONS"',
        "cd /srv && nice -n 19 ionice -c3 uv run manage.py report -d 7 2>&1 | logger -t report",
        "/bin/bash -lc 'cd /srv && source venv/bin/activate && python manage.py report -d 7'",
        r"python manage.py report -d 7 >> /var/log/report-$(date +\%F).log || true",
        "chronic nice -19 setsid stdbuf -oL ./manage.py report -d 7",
        "sudo -Hu shop -- env -C /srv/shop python -Wignore manage.py report -d 7",
        "chpst -u shop:shop -n 5 /srv/manage.py report -d 7",
        "setuidgid shop conda run -n shop python manage.py report -d 7",
        "python -m shop report -d 7",
        "sh -c 'cd /srv && venv/bin/python3 -u -m shop.manage report -d 7'",
        "www-data [ -f /usr/bin/django-admin ] && django-admin report -d 7",
        "test -x /srv/venv/bin/python -a -d /srv/shop && cd /srv/shop && /srv/venv/bin/python manage.py report -d 7",
        "[[ -e /srv/shop/manage.py ]] && cd /srv/shop && ./manage.py report -d 7",
        "command -v django-admin >/dev/null 2>&1 && django-admin report -d 7",
        "root if [ -x /usr/bin/django-admin ]; then /usr/bin/django-admin report -d 7; fi",
        "[ ! -x /srv/manage.py ] || /srv/manage.py report -d 7",
        "[ -d /srv/shop ] || exit 0; { cd /srv/shop; ./manage.py report -d 7; } >> report.log",
        "./manage.py report -d 7 # made from {{ template }}",
    ],
)
def test_the_usual_ways_to_write_a_command_are_the_same_job(command):
    (entry,) = translate(f"PYTHON=/venv/bin/python\nMANAGE = '/srv/manage.py'\nOPTIONS=-d 7\n0 3 * * * {command}")
    assert entry.outcome == "imported", entry.reasons
    assert registered(entry) == (["report", "-d", "7"], {"max_attempts": 1, "own_process": True})
    assert entry.name == entry.topic == translate("@daily ./manage.py report -d 7")[0].name


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("./manage.py report && curl -fsS http://localhost/ping", "also runs 'curl"),
        ("test -e /run/primary && ./manage.py report", "also runs 'test"),
        ("./manage.py report | gzip > /backup/report.gz", "also runs 'gzip"),
        ("./manage.py report > /backup/report.json", "writes its output to '/backup/report.json'"),
        ("(cd /srv && ./manage.py report) > catalog.json", "writes its output to 'catalog.json'"),
        ("./manage.py report --settings other.settings", "'other.settings'"),
        ("DRY_RUN=1 ./manage.py report", "sets DRY_RUN"),
        ("export DRY_RUN=1; ./manage.py report", "sets DRY_RUN"),
        ("docker compose exec -T web python manage.py report", "runs through 'docker"),
        ("ssh other python manage.py report", "runs through 'ssh"),
        ("su shop -c './manage.py report'", "runs through 'su"),
        ("envdir /srv/shop/env python manage.py report", "environment from 'envdir /srv/shop/env'"),
        (
            "/usr/bin/envdir /srv/shop/env /srv/shop/manage.py report",
            "environment from '/usr/bin/envdir /srv/shop/env'",
        ),
        ("chpst -u shop -e /srv/shop/env ./manage.py report", "environment from '/srv/shop/env'"),
        ("dotenv -f prod.env run -- ./manage.py report", "environment from 'dotenv -f prod.env run --'"),
        ("python -m dotenv run python manage.py report", "environment from 'dotenv run'"),
        ("uv run --env-file=prod.env manage.py report", "environment from 'prod.env'"),
        ("set -a; . /srv/shop/env; ./manage.py report", "environment from '. /srv/shop/env'"),
        ("run-this-one ./manage.py report", "kills an earlier run"),
        ("keep-one-running ./manage.py report", "runs through 'keep-one-running'"),
        ("/usr/local/bin/guard ./manage.py report", "runs through '/usr/local/bin/guard'"),
        ("python manage_staging.py report", "other settings"),
        ("[ -f /srv/maintenance ] || /srv/manage.py report", "also runs '[ -f /srv/maintenance ]'"),
        ("[ -f /srv/manage.py ] || /srv/manage.py report", "also runs '[ -f"),
        ("[ -f /srv/manage.py ] && exit; /srv/manage.py report", "also runs '[ -f"),
        ("test -x /srv/manage.py -a ! -d /run/systemd/system && /srv/manage.py report", "also runs 'test"),
        ("if [ -f /srv/manage.py ]; then true; else /srv/manage.py report; fi", "runs through 'else'"),
        ("./manage.py report --to '{{ email }}'", "unrendered template"),
    ],
)
def test_a_line_that_does_more_than_its_job_would_is_imported_paused(command, reason):
    (entry,) = translate(f"0 3 * * * {command}")
    assert [spec.paused for spec in entry.specs] == [True], entry.reasons
    assert reason in " ".join(entry.reasons)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("0 3 * * * /usr/bin/certbot renew", "not a management command"),
        ("0 3 * * * cp manage.py report", "not a management command"),
        ("0 3 * * * python -m shop serve", "not a management command"),
        ("0 3 * * * python -m pip report", "not a management command"),
        ("CRON_TZ=Europe/Oslo 0 3 * * * ./manage.py report", "a line of its own"),
        ("9" * 5000 + " 3 * * * ./manage.py report", "over 4,000 characters"),
        (f"X={'x ' * 500}\n0 3 * * * ./manage.py report {'$X' * 500}", "over 4,000 characters"),
        ("0 3 * * * ./manage.py --version", "not a management command"),
        ("0 3 * * * ./manage.py reprot", "no command 'reprot'. Did you mean 'report'?"),
        ("0 3 * * * ./manage.py runscheduler --once", "the scheduler itself"),
        ("0 3 * * * ./manage.py report && ./manage.py clean", "several management commands"),
        ("0 3 * * * ./manage.py report%yes", "makes the rest its input"),
        ("0 3 * * * ./manage.py report --rate '5%'", "makes the rest its input"),
        ("0 3 * * * yes | ./manage.py report", "no input"),
        ("0 3 * * * ./manage.py report < answers", "no input"),
        (r"0 3 * * * ./manage.py report --day $(date +\%F)", "works out"),
        ("0 3 * * * ./manage.py report /in/*.csv", "works out"),
        ("0 3 * * * ./manage.py report ~/out", "works out"),
        ("""0 3 * * * sh -c "./manage.py report '$(date)'" """, "works out"),
        ("""X=sh -c "$X" # manage.py\n0 3 * * * sh -c "$X" """, "starts itself"),
        ("0 3 * * * echo python manage.py report", "not a management command"),
        ('0 3 * * * ./manage.py report "$UNSET"', "works out"),
        ("0 3 * * * ./manage.py report 'open", "never closed"),
        ("0 3 * * * ./manage.py report \0", "NUL"),
        ("0 0 30 2 * ./manage.py report", "never fires"),
        ("0 3 * * ./manage.py report", "day-of-week"),
        ("0 0 3 * * * ./manage.py report", "runs '*'"),
        ("./manage.py report", "not a crontab line"),
        ("CRON_TZ=Mars/Base\n0 3 * * * ./manage.py report", "invalid timezone"),
    ],
    ids=lambda text: text[-50:],
)
def test_a_line_whose_meaning_cannot_be_kept_is_left_out(line, reason):
    (entry,) = translate(line)
    assert (entry.outcome, entry.specs) == ("left out", [])
    assert reason in entry.reasons[0]


def test_locks_timeouts_and_random_delays_carry_over():
    skip, wait = translate(
        "RANDOM_DELAY=5\n@daily flock -xn /tmp/a timeout -k 5 10m ./manage.py report\n"
        "@daily flock /tmp/b -c './manage.py clean'"
    )
    assert (skip.specs[0].overlap, skip.specs[0].jitter, registered(skip)[1]["timeout"]) == ("skip", 300, 600)
    assert (wait.specs[0].overlap, wait.outcome) == ("queue", "imported")


def test_cron_tz_holds_for_the_lines_below_it_and_tz_for_none():
    text = "TZ=Asia/Dubai\n@daily {0} 1\nCRON_TZ = 'asia/tokyo'\n@daily {0} 2\nCRON_TZ=''\n@daily {0} 3"
    entries = translate(text.format("./manage.py report"))
    assert [entry.specs[0].schedule.timezone for entry in entries] == ["UTC", "Asia/Tokyo", "UTC"]


def test_a_variable_is_named_and_its_value_is_not():
    (entry,) = translate("API_KEY=hunter2\n@daily ./manage.py report")
    assert "API_KEY" in entry.reasons[0]
    assert "hunter2" not in repr(entry)


@pytest.mark.parametrize(
    ("other_lines", "context", "outcome"),
    [
        ("", {}, "imported paused"),
        ("", {"has_users": True}, "imported"),
        ("", {"accounts": ["shop"]}, "imported"),
        ("", {"accounts": ["shop"], "has_users": False}, "imported paused"),
        ("@daily root certbot renew", {}, "imported"),
        ("@daily shop cd /srv && ./backup", {}, "imported"),
        ("@daily root certbot renew\n@daily /srv/backup", {}, "imported paused"),
    ],
)
def test_an_unknown_word_is_a_user_only_if_something_shows_it(other_lines, context, outcome):
    entry, *_ = translate(f"@daily shop run-one python manage.py report\n{other_lines}", **context)
    assert (entry.outcome, entry.specs[0].overlap) == (outcome, "skip")
    assert "'shop'" in entry.reasons[0]


@pytest.mark.parametrize(
    ("wrapper", "overlap"),
    [
        ("run-one", "skip"),
        ("root nice run-one", "skip"),
        ("flock -xw 900 a.lock", "skip"),
        ("flock --timeout=900 a.lock", "skip"),
        ("flock -s a.lock", "allow"),
        ("setlock -n a.lock", "skip"),
        ("setlock a.lock", "queue"),
        ("chpst -L a.lock", "skip"),
        ("chpst -u shop -l a.lock", "queue"),
        ("lockf -kt 0 a.lock", "skip"),
        ("lckdo a.lock", "skip"),
        ("lockrun --lockfile=a.lock --wait --", "queue"),
    ],
)
def test_a_lock_of_its_own_becomes_the_jobs_overlap(wrapper, overlap):
    (entry,) = translate(f"*/5 * * * * {wrapper} /srv/shop/manage.py report")
    assert (entry.outcome, entry.specs[0].overlap) == ("imported", overlap)


@pytest.mark.parametrize(
    ("other", "is_shared"),
    [
        ("flock -w 900 /run/lock/stock ./manage.py clean", True),
        ("flock -w 900 /run/lock/stock ./manage.py report", True),
        ("cd /var/lock && sh -c 'setlock ./stock /srv/manage.py clean'", True),
        ("flock $LOCK rsync -a /srv/stock /backup", True),
        ("( flock -n 9 && /srv/restock ) 9> /run/lock/stock", True),
        ("flock /tmp/stock ./manage.py clean", False),
    ],
)
def test_a_line_that_shares_its_lock_is_imported_paused(other, is_shared):
    entries = translate(f"LOCK=/run/lock/stock\n@daily flock -w 900 $LOCK ./manage.py report\n@hourly {other}")
    assert {spec.paused for entry in entries for spec in entry.specs} == {is_shared}
    assert ("shares the lock '/run/lock/stock' with line 3" in entries[0].reasons[-1]) == is_shared


@pytest.mark.parametrize(
    "line",
    [
        *(f"0 3 * * * {manage} report" for manage in ("{{ manage }}", "{{.Values.manage}}", "<%= @manage %>")),
        *(f"0 3 * * * {manage} report" for manage in ("%(manage)s", "{manage}", "#{manage}", "${MANAGE}", "@MANAGE@")),
        "0 3 * * * sh -c '{{ manage }} report'",
        "0 3 * * * {{ user }} python __ROOT__/manage.py report",
        "0 3 * * * ./manage.py report --days {{days}}",
        "{{ 59 | random }} 3 * * * ./manage.py report",
        "{% if primary %}",
        "ROOT={{ root }}\n0 3 * * * $ROOT/manage.py report",
        "CRON_TZ={{ zone }}\n0 3 * * * ./manage.py report",
    ],
)
def test_a_template_is_called_one(line):
    (entry,) = translate(line)
    assert (entry.outcome, entry.specs) == ("left out", [])
    assert "unrendered template" in entry.reasons[0]


def test_lines_of_several_projects_are_pointed_out():
    for entry in translate("@daily cd /srv/a && ./manage.py report\n@daily /srv/b/manage.py clean"):
        assert "several projects" in entry.reasons[0]


def test_the_registration_passes_exactly_the_arguments_that_the_shell_would():
    rng = random.Random(3)
    characters = "ab '\"\\$`%#*?~;&|<>(){}[]=-é\u2028\x1b\t😀"

    def argument():
        text = "".join(rng.choices(characters, k=rng.randint(0, 6)))
        in_double_quotes = "".join("\\" + c if c in '$`"\\' else c for c in text)
        escaped = "".join("\\" + c for c in text) + "x"
        return rng.choice([shlex.quote(text), f'"{in_double_quotes}"', escaped, "$TWO", 'x"$TWO"', "${TWO}y", "$NONE"])

    # Cron itself would take a backslash before a percent sign.
    lines = [line for _ in range(300) if "\\%" not in (line := " ".join(argument() for _ in range(3)))]
    script = "".join(f"printf '%s\\0' report {line}; echo\n" for line in lines)
    shell = subprocess.run(["/bin/sh"], input=script.encode(), env={"TWO": " a  b", "NONE": ""}, capture_output=True)
    for line, printed in zip(lines, shell.stdout.decode().split("\n")[:-1], strict=True):
        (entry,) = translate('TWO=" a  b"\nNONE=""\n@daily ./manage.py report ' + line.replace("%", r"\%"))
        assert registered(entry)[0] == printed.split("\0")[:-1], line
        assert entry.registration.isascii()


def test_no_jumble_of_words_raises_or_gives_a_registration_that_is_not_python():
    rng = random.Random(4)
    words = (
        "manage.py ./manage.py report report python -m django sh -c flock timeout 5 cd && ; | ( ) > < & ' \" \\ % # $X"
    )
    words = [*words.split(), "--settings", "--settings=", "A=1", "export", "'./manage.py report'", "root", "\ud800"]
    words += ["./manage.py report"] * 4
    lines = (f"@daily {' '.join(rng.choices(words, k=rng.randint(1, 7)))}" for _ in range(5000))
    imported = [entry for line in lines for entry in translate(line) if entry.specs]
    assert len(imported) > 50
    assert all(registered(entry)[0][0] == "report" for entry in imported)
