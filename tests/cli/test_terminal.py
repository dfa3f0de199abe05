"""What reaches the person at the shell: errors, progress, and other people's text."""

import json
import shlex

import pytest

from django_durable_sched import jobs, outbox
from django_durable_sched.management.cli import SUBCOMMANDS, output
from django_durable_sched.schedules import Daily

HOSTILE = "a\x1b[2J\x9b1m\r\n\x07\x7f\u202e\u2066\u2028b"


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("", "required: SUBCOMMAND"),
        ("lsit", "invalid choice: 'lsit'"),
        ("show digets", "Did you mean 'digest'?"),
        ("add digest work --daily 07:30", "job 'digest' exists"),
        ("add x work", "one of the arguments --cron"),
        ("add x wrok --daily 07:30", "Did you mean 'work'?"),
        ("add x work --daily 25:00", "is not a time of day"),
        ("add x work --cron ''", "invalid cron schedule"),
        ("add x work --every soon", "Write it like 90s"),
        ("add x work --every 999999999999w", "at most 100 years"),
        ("add x work --monthly last 07:30", "'last'"),
        ("add x work --once tomorrow", "is not a time"),
        ("add x work --once 0001-01-01", "out of range"),
        ("add x work --once 2026-10-25T02:30 --timezone Europe/Berlin", "skipped or repeated"),
        ("add x work --daily 07:30 --timezone Europe/Berln", "Did you mean 'Europe/Berlin'?"),
        ("add x work --daily 07:30 --next-week", "only goes with --weekly"),
        ("add x work --daily 07:30 --payload {a}", "--payload is not JSON"),
        ("add x work --daily 07:30 --priority high", "'high' is not a whole number"),
        ("add \udcff work --daily 07:30", "lone surrogate"),
        ("backfill digest 2026-10-01 2027-01-01", "is in the future"),
        ("events --limit 0", "from 1 to"),
        ("events --topic \udcff", "lone surrogate"),
        ("events 99999999999999999999", "is not a whole number"),
        ("retry", "Give either event ids, or --all"),
        ("retry 1 --topic work", "only goes with --all"),
        ("cancel 999999", "does not exist"),
        ("apply /no/such/file", "No such file"),
    ],
)
def test_a_typing_mistake_gets_one_clear_line(sched, typed, said):
    jobs.create("digest", Daily("07:30"), "work")
    assert said in sched.refusal(*shlex.split(typed))


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_users_text_cannot_steer_the_terminal(sched, lenient_sim, form):
    @outbox.handler(HOSTILE, max_attempts=1, keep_output=True)
    def fail(event):
        print(HOSTILE)
        raise ValueError(HOSTILE)

    with jobs.acting_as(HOSTILE):
        jobs.create(HOSTILE, Daily("07:30"), HOSTILE, payload={HOSTILE: HOSTILE}, project=HOSTILE)
    event = jobs.trigger(HOSTILE)
    lenient_sim.drain()
    outbox.publish(f"unhandled {HOSTILE}")
    shows = [["list"], ["status"], ["export"], ["events"], ["events", event.id]]
    for arguments in [*shows, *([name, HOSTILE] for name in ("show", "pause", "resume", "trigger", "delete"))]:
        printed = sched(*arguments, *form)
        assert "[2J" in printed
        assert (printed + sched.stderr).replace("\n", "").isprintable()
    assert "[2J" in sched.refusal("apply", HOSTILE)
    assert "[2J" in sched.refusal("list", HOSTILE)


def test_ordinary_text_in_any_script_is_left_alone():
    text = "café 同期\u3000می\u200cشد 👩\u200d💻"
    assert output.escape(f"{text}\x1b") == f"{text}\\x1b"


def test_long_work_shows_progress_on_stderr_only(sched, monkeypatch):
    jobs.apply(jobs.Spec(name, Daily("07:30"), "work") for name in "abcd")
    monkeypatch.setattr(output, "PROGRESS_AFTER", 0)
    assert len(sched.json("export")) == 4
    assert sched.stderr == "Exporting: 25%\nExporting: 100%\n"
    sched("export", "--verbosity", 0)
    assert sched.stderr == ""


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_every_subcommand_has_help(sched, capsys, name):
    with pytest.raises(SystemExit, match="0"):
        sched(name, "--help")
    assert "--json" in capsys.readouterr().out


@pytest.mark.django_db(transaction=True)
def test_from_a_real_shell(site):
    site.configure(durable_sched={"EXTERNAL_TOPICS": ["work"]})
    job = {"name": "café", "schedule": {"kind": "daily", "at": "07:30"}, "topic": "work"}
    site.run("sched", "apply", "-", "--settings", "site_settings", input=json.dumps([job]))
    assert "caf\\xe9" in site.run("sched", "list", env={"PYTHONIOENCODING": "ascii"}).stdout
    for arguments, code in ((["list", "--bogus"], 2), (["health"], 1)):
        result = site.run("sched", *arguments, check=False)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (code, "", 1)
