"""Expressions that were written for another scheduler."""

import pytest

from django_durable_sched import jobs
from django_durable_sched.exceptions import InvalidSchedule
from django_durable_sched.schedules import Cron

from .instants import utc

pytestmark = pytest.mark.once


def refusal(expression):
    with pytest.raises(InvalidSchedule) as caught:
        Cron(expression)
    assert caught.value.field == "expression"
    return str(caught.value)


def warnings(expression):
    return jobs.preview(Cron(expression), after=utc("2026-01-01")).warnings


@pytest.mark.parametrize(
    ("expression", "whose", "ours"),
    [
        ("15 7 * * ? *", "AWS", "15 7 * * *"),
        ("cron(15 7 * * ? *)", "AWS", "15 7 * * *"),
        ("0 18 ? * MON-FRI *", "AWS", "0 18 * * mon-fri"),
        ("0 18 ? * 2-6 *", "AWS", "0 18 * * mon-fri"),
        ("0/15 8-17 1/2 * ? *", "AWS", "0-59/15 8-17 1-31/2 * *"),
        ("15 10 ? * 6L 2026-2028", "AWS", "15 10 * * fril"),
        ("0 9 ? * 3#2 *", "AWS", "0 9 * * tue#2"),
        ("0 9 ? * L *", "AWS", "0 9 * * sat"),
        ("0 9 ? * 2/2 *", "AWS", "0 9 * * mon-sat/2"),
        ("0 12 * * 1 2027", "AWS", "0 12 * * 1"),
        ("0 30 8 ? * 1,7 *", "Quartz", "0 30 8 * * sun,sat"),
        ("0 0/5 14 L * ? 2030", "Quartz", "0 0-59/5 14 l * *"),
    ],
)
def test_a_form_with_a_year_is_named_and_rewritten(expression, whose, ours):
    message = refusal(expression)
    assert f"{whose}'s form" in message
    assert f"Write {ours!r}." in message
    assert ("certain years" in message) == expression[-1].isdigit()
    assert warnings(ours) == []


@pytest.mark.parametrize(
    "expression",
    ["CRON_TZ=Europe/Oslo {}", "TZ=Europe/Oslo {}", "cron_tz = 'Europe/Oslo'\n{}", "{} Europe/Oslo"],
)
@pytest.mark.parametrize("fields", ["0 7 * * *", "0 0 7 * * *", "@daily"])
def test_a_zone_in_the_expression_is_pointed_to_its_own_argument(expression, fields):
    assert f"Give 'Europe/Oslo' as the timezone, and write {fields!r} alone." in refusal(expression.format(fields))


@pytest.mark.parametrize(
    ("expression", "kind"), [("rate(5 minutes)", "every"), ("@every 1h", "every"), ("at(2027-01-01T00:00:00)", "once")]
)
def test_what_is_not_cron_at_all_is_pointed_to_its_kind(expression, kind):
    assert f"{kind!r} schedule" in refusal(expression)


@pytest.mark.parametrize(
    ("expression", "quartz", "ours"),
    [
        ("0 30 8 ? * 2", "mon", "tue"),
        ("30 8 ? * 2-6", "mon-fri", "tue-sat"),
        ("0 30 8 ? * 1,7", "sun,sat", "mon,sun"),
        ("0 30 8 ? * 6L", "friL", "satL"),
        ("0 30 8 ? * 6#3", "fri#3", "sat#3"),
        ("0 30 8 ? * 2-6/2", "mon-fri/2", "tue-sat/2"),
    ],
)
def test_quartzs_weekday_numbers_are_read_as_ours_with_a_warning(expression, quartz, ours):
    (warning,) = warnings(expression)
    assert warning.endswith(f"Write the name that you mean: {quartz} or {ours}.")
    named = Cron(f"{expression.rpartition(' ')[0]} {ours}")
    assert named.upcoming(utc("2026-01-01"), 9) == Cron(expression).upcoming(utc("2026-01-01"), 9)


@pytest.mark.parametrize(
    "expression",
    ["0 30 8 * * 2", "30 8 * * 2", "0 30 8 ? * mon#2", "0 30 8 ? * 0-4", "0 30 8 ? * */2", "0 30 8 2 * ?", "@weekly"],
)
def test_an_expression_that_quartz_would_refuse_or_read_alike_has_no_warning(expression):
    assert warnings(expression) == []
