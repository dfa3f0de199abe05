from datetime import timedelta

import pytest

from django_durable_sched._present.human_time import parse_duration, roughly, spelt
from django_durable_sched.exceptions import InvalidInput


@pytest.mark.parametrize(("text", "seconds"), [("45", 45), (" 1H 30 mins ", 5400), ("2w", 1_209_600), ("0.5s", 0.5)])
def test_a_duration_reads_as_people_type_it(text, seconds):
    assert parse_duration(text, "jitter").total_seconds() == seconds


@pytest.mark.parametrize("text", ["", "soon", "-1", "1h30", "1.2.3", "9999w"])
def test_one_that_is_unclear_or_too_long_is_refused(text):
    with pytest.raises(InvalidInput, match=r"^jitter "):
        parse_duration(text, "jitter")


@pytest.mark.parametrize(
    ("seconds", "typed", "words"),
    [
        (0, "0s", "0 seconds"),
        (0.25, "0.25s", "0.25 seconds"),
        (5400, "1h 30m", "1 hour and 30 minutes"),
        (90_061, "1d 1h 1m 1s", "1 day, 1 hour, 1 minute and 1 second"),
    ],
)
def test_a_duration_is_spelt_exactly_and_reads_back_in_its_short_form(seconds, typed, words):
    duration = timedelta(seconds=seconds)
    assert (spelt(duration), spelt(duration, in_words=True)) == (typed, words)
    assert parse_duration(typed, "jitter") == duration


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0, "0 seconds"), (1, "1 second"), (1.4, "1400 ms"), (1.6, "2 seconds"), (5400, "90 minutes"), (5401, "2 hours")],
)
def test_a_rounded_duration_takes_the_next_unit_beyond_one_and_a_half_of_it(seconds, words):
    assert roughly(timedelta(seconds=seconds)) == words
