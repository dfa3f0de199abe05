import pytest

from django_durable_sched._present.human_time import parse_duration
from django_durable_sched.exceptions import InvalidInput


@pytest.mark.parametrize(("text", "seconds"), [("45", 45), (" 1H 30 mins ", 5400), ("2w", 1_209_600), ("0.5s", 0.5)])
def test_a_duration_reads_as_people_type_it(text, seconds):
    assert parse_duration(text, "jitter").total_seconds() == seconds


@pytest.mark.parametrize("text", ["", "soon", "-1", "1h30", "1.2.3", "9999w"])
def test_one_that_is_unclear_or_too_long_is_refused(text):
    with pytest.raises(InvalidInput, match=r"^jitter "):
        parse_duration(text, "jitter")
