"""A traceback's frames are formatted once, and read as Python would print them."""

import sys
import traceback

import pytest

from django_durable_sched._core import tracebacks

pytestmark = pytest.mark.once


def caught(function, *args):
    try:
        function(*args)
    except BaseException as error:
        return error


def plain(n):
    if n % 2:
        raise ValueError(n)
    raise KeyError(n)


def caused(n):
    raise RuntimeError(n) from caught(plain, n)


def during(n):
    try:
        plain(n)
    finally:
        plain(n + 1)


def recursive(n):
    return recursive(n + 1) if n < 20 else plain(n)


def grouped(n):
    raise ExceptionGroup("several", [caught(caused, n), caught(plain, n + 1)])  # noqa: F821


def circular(n):
    first, second = caught(plain, n), caught(plain, n + 1)
    first.__cause__, second.__cause__ = second, first
    raise first


@pytest.mark.parametrize(
    "fail", [plain, caused, during, recursive, circular, *[grouped] * (sys.version_info >= (3, 11))]
)
def test_each_failure_in_one_place_has_its_own_message_and_lines(fail):
    for n in range(4):
        error = caught(fail, n)
        assert tracebacks.describe(error)["traceback"] == "".join(traceback.format_exception(error))
