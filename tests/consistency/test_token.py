import random
import subprocess
import sys
from datetime import datetime, timedelta, timezone

import pytest

from django_durable_sched.consistency import WriteReceipt, parse_lsn
from django_durable_sched.exceptions import InvalidInput
from tests.support.garble import garbled

pytestmark = pytest.mark.once

NOON = datetime(2026, 10, 5, 12, tzinfo=timezone.utc)
FIRST = WriteReceipt("0/FF", 7, (3, 7), "old", NOON)
SECOND = WriteReceipt("1/0", 5, (3, 5), "new", NOON + timedelta(seconds=1))


@pytest.mark.parametrize(
    ("text", "number"), [("0/16B3748", 0x16B3748), ("a/b", 0xA0000000B), ("0/0", 0), ("FFFFFFFF/FFFFFFFF", 2**64 - 1)]
)
def test_a_position_is_a_number(text, number):
    assert parse_lsn(text) == number


@pytest.mark.parametrize("text", ["", "0", "/", "0/", "0/1/2", "0/G", "-1/0", "0x1/0", "1_0/0", "0/123456789", None, 7])
def test_a_malformed_position_is_none(text):
    assert parse_lsn(text) is None


def test_merging_keeps_the_furthest_position_and_every_event_in_any_order():
    merged = WriteReceipt("1/0", 7, (3, 5, 7), "new", SECOND.written_at)
    assert FIRST.merge(SECOND) == SECOND.merge(FIRST) == merged.merge(FIRST) == merged


def test_the_empty_receipt_changes_nothing():
    empty = WriteReceipt.empty()
    assert empty.merge(FIRST) == FIRST.merge(empty) == FIRST
    assert WriteReceipt.from_token(empty.token()) == empty.merge() == empty


def test_a_token_stays_small_however_many_events_it_stands_for():
    ids = tuple(sorted(random.Random(1).sample(range(2**62), 20_000)))
    token = WriteReceipt("0/1", ids[-1], ids, "sum", NOON).token()
    assert len(token) < 1600
    assert WriteReceipt.from_token(token).token() == token


def test_every_truncated_or_altered_token_is_refused():
    token = FIRST.token()
    cut = [token[:length] for length in range(len(token))]
    altered = [token[:at] + "~" + token[at + 1 :] for at in range(len(token))]
    for bad in [*cut, *altered, token * 1000, "é:\ud800", None, token.encode()]:
        with pytest.raises(InvalidInput, match="not a receipt that this site signed"):
            WriteReceipt.from_token(bad)


def test_any_text_is_refused_unless_it_is_a_whole_token():
    receipts = {receipt.token(): receipt for receipt in (FIRST, FIRST.merge(SECOND), WriteReceipt.empty())}
    for text in garbled(list(receipts), 3000, seed=1):
        if text.isascii() and text.strip() in receipts:
            assert WriteReceipt.from_token(text) == receipts[text.strip()]
        else:
            with pytest.raises(InvalidInput, match=r"^token .{0,80} is not a receipt that this site signed"):
                WriteReceipt.from_token(text)


def test_a_token_outlives_a_key_rotation_only_through_the_fallbacks(settings):
    token, old = FIRST.token(), settings.SECRET_KEY
    settings.SECRET_KEY = "another"
    with pytest.raises(InvalidInput):
        WriteReceipt.from_token(token)
    settings.SECRET_KEY_FALLBACKS = [old]
    assert WriteReceipt.from_token(token) == FIRST


def test_the_router_imports_before_django_is_set_up():
    source = "from django_durable_sched.consistency import ReplicaRouter; print(ReplicaRouter.__name__)"
    assert subprocess.check_output([sys.executable, "-c", source], text=True).strip() == "ReplicaRouter"
