"""A site's own `SERIALIZER`."""

import json
import zlib

from django_durable_sched import jobs
from django_durable_sched._core import codec
from tests.jobs.helpers import HOURLY, writes_nothing


class Compressed:
    def dumps(self, value):
        return zlib.compress(json.dumps(value).encode())

    def loads(self, data):
        return json.loads(zlib.decompress(data))


def test_one_that_gives_bytes_gets_bytes_back(settings, sim, runs):
    settings.DURABLE_SCHED = {"SERIALIZER": f"{__name__}.Compressed"}
    spec = jobs.Spec("sync", HOURLY, "work", payload={"a": [1, "é"]})
    jobs.apply([spec])

    with writes_nothing():
        jobs.apply([spec])
    sim.advance(hours=1)

    assert runs[0].payload == jobs.get("sync").payload == spec.payload


def test_what_an_earlier_serializer_wrote_is_listed_and_kept(settings, sim, runs):
    jobs.create("sync", HOURLY, "work", payload=[1])
    settings.DURABLE_SCHED = {"SERIALIZER": f"{__name__}.Compressed"}

    assert isinstance(jobs.update("sync", priority=1).payload, codec.Unreadable)

    settings.DURABLE_SCHED = {}
    assert jobs.get("sync").payload == [1]
