"""The check on the released API fails for each way of breaking a program, and for nothing else."""

import pytest

from .compatibility import breaks
from .releases import RELEASES

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("released", "current", "fault"),
    [
        ("f(a, b=1)", "f(a)", "f(): b is gone"),
        ("f(a, b=1)", "f(a, c=1)", "f(): b is gone"),
        ("f(*, a=1)", "f(**a)", "f(): a is gone"),
        ("f(a, **options)", "f(a, b=1)", "f(): **options is gone"),
        ("f(*topics)", "f()", "f(): *topics is gone"),
        ("f(a, /)", "f(*, a=1)", "f(): a is gone"),
        ("f(a=None)", "f(a)", "f(): a is now required"),
        ("f(a)", "f(a, *, b)", "f(): b is new and required"),
        ("f(a, b=1)", "f(a, *, b=1)", "f(): b is now keyword-only"),
        ("f(a)", "f(a, /)", "f(): a is now positional-only"),
        ("f(a, b=1)", "f(a, c=2, b=1)", "f(): b has moved"),
        ("f(*topics)", "f(first=None, *topics)", "f(): *topics has moved"),
        ("f(*, a='')", "f(*, a=None)", "f(): a now defaults to None"),
        ("f(a=0)", "f(a=False)", "f(): a now defaults to False"),
        ("f(a=1)", "f(a=<unset>)", "f(): a now defaults to '<unset>'"),
        ("Report.ok", "Report.ok()", "Report.ok is gone"),
        ("Report.as_dict()", "Report.as_dict", "Report.as_dict() is gone"),
        ("Bad extends SchedError ValueError", "Bad extends SchedError", "Bad extends: ValueError is gone"),
        ("route jobs/ as job-list", "route jobs/ as jobs", "route jobs/ as job-list is gone"),
        ("manage.py sched list --app --json", "manage.py sched list --json", "manage.py sched list: --app is gone"),
        ("manage.py sched show NAME", "manage.py sched show APP NAME", "manage.py sched show: NAME has moved"),
        (
            "manage.py go --app",
            "manage.py go --app\nmanage.py go requires --app",
            "manage.py go: --app is now required",
        ),
    ],
)
def test_a_break_is_named(released, current, fault):
    assert breaks(released.splitlines(), current.splitlines()) == [fault]


@pytest.mark.parametrize(
    ("released", "current"),
    [
        ("f(a)", "f(a)\ng(b)\nThing: class\nDURABLE_SCHED['NEW']\nroute new/ as new"),
        ("f(a, *, b=1)", "f(a, c=2, *more, d=<Offer.BUSY: 2>, b=1, **options)"),
        ("f(a)", "f(a=None)"),
        ("f(*, a=1)", "f(a=1)"),
        ("f(a, /, *args, **kwargs)", "f(b, *values, **options)"),
        ("Bad extends ValueError", "Bad extends SchedError ValueError"),
        ("manage.py sched show NAME --json", "manage.py sched show NAME MORE --app --json"),
        ("manage.py go NAME\nmanage.py go requires NAME", "manage.py go NAME"),
    ],
)
def test_an_addition_is_no_break(released, current):
    assert breaks(released.splitlines(), current.splitlines()) == []


def test_every_line_of_a_released_listing_is_missed_when_it_is_gone():
    released = (RELEASES[0].folder / "public_api.txt").read_text().splitlines()
    promises = [line for line in released if " requires " not in line]
    assert len(breaks(released, [])) == len(promises) > 300
